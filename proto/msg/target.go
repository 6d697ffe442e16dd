package msg

import (
	"sync/atomic"
	"unsafe"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/atomics"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A target serves one peer's accesses to our registered memory. It never waits for the program.
type target struct {
	peer    *Peer
	serving list.List[Op] // the accesses that take more than one record
	offered offeredAttachment
}

// permit returns the bytes that a request names, or refuses it and returns no region.
func (t *target) permit(r *wire.Record, length uint64, rights Rights) (*region, []byte) {
	e, offset := t.peer.engine, r.Words[3]
	g, refusal := e.regions.permit(r.Words[1], r.Words[2], offset, length, rights)
	if e.closed {
		refusal = wire.ReasonClosed
	}
	if refusal != 0 {
		t.peer.control(wire.RecordAbort, r.Words[0], refusal)
		return nil, nil
	}
	e.stats.AccessesServed++
	return g, g.memory[offset:][:length]
}

// serve starts our side of an access that takes more than one record. The access stands
// among the peer's announcements, so that the peer can withdraw it in the same way.
func (t *target) serve(r *wire.Record, k kind, g *region, memory []byte) (*Op, violation) {
	p, e, name := t.peer, t.peer.engine, r.Words[0]
	if !p.receiver.isFreeName(name) || t.serving.Len() == maxAccesses {
		return nil, "an access whose name is taken, or too many at once"
	}
	op := e.ops.start(k, memory)
	op.peer = p
	op.orphan = true
	op.region = g
	op.message = p.receiver.addAnnouncement(r, len(memory), name)
	e.store.detail(op.message).taker = op
	e.ops.name(op)
	if g != nil {
		g.users++
	}
	t.serving.PushBack(&op.node, op)
	return op, ""
}

func (t *target) onPut(r *wire.Record) violation {
	name, length := r.Words[0], r.Words[4]
	early := t.peer.receiver.early.begin()
	if len(r.Payload) > 0 && uint64(len(r.Payload)) != length {
		return "a put with part of its bytes"
	}
	g, memory := t.permit(r, length, Write)
	if g == nil {
		return ""
	}
	if len(r.Payload) == len(memory) {
		copy(memory, r.Payload)
		t.peer.control(wire.RecordDone, name)
		return ""
	}
	op, fault := t.serve(r, kindServePut, g, memory)
	if op == nil {
		return fault
	}
	t.land(op, early)
	return ""
}

// land has the bytes of a put or an attachment come.
func (t *target) land(op *Op, early bool) {
	op.stage = landing
	if early {
		t.peer.receiver.accept(op, op.message)
	} else {
		t.peer.control(wire.RecordGrant, op.message.Value.sendID, uint64(op.name), uint64(len(op.buf)))
	}
}

func (t *target) onGet(r *wire.Record) violation {
	g, memory := t.permit(r, r.Words[4], Read)
	if g == nil {
		return ""
	}
	op, fault := t.serve(r, kindServeGet, g, memory)
	if op != nil {
		op.stage = serving
		t.peer.sender.supply(op, r.Words[0])
	}
	return fault
}

// answerGet finishes a get whose bytes fit one record.
func (t *target) answerGet(op *Op) {
	t.writeResult(op.message.Value.sendID, 0, op.buf)
	t.peer.engine.ops.finish(op, nil)
}

// onAtomic applies a fetch-and-add or a compare-and-swap. The stream delivers each
// record once, however often it was sent.
func (t *target) onAtomic(r *wire.Record) {
	g, memory := t.permit(r, 8, Read|Write)
	if g == nil {
		return
	}
	name, operand, address := r.Words[0], r.Words[4], unsafe.Pointer(&memory[0])
	switch {
	case uintptr(address)%8 != 0:
		t.peer.control(wire.RecordAbort, name, wire.ReasonMisaligned)
	case r.Kind == wire.RecordFetchAdd:
		t.writeResult(name, atomic.AddUint64((*uint64)(address), operand)-operand, nil)
	default:
		t.writeResult(name, compareAndSwap((*uint64)(address), operand, r.Words[5]), nil)
	}
}

// onArrayAtomic applies an operation of package atomics.
func (t *target) onArrayAtomic(r *wire.Record) violation {
	operation, ok := atomics.Parse(r.Words[4])
	if !ok || len(r.Payload) != operation.OperandsSize() || atomicOverhead+operation.ResultSize() > t.peer.maxRecord {
		return "an atomic operation that is not defined, or does not fit its operands"
	}
	var rights Rights
	if operation.Op != atomics.Read {
		rights |= Write
	}
	if operation.Op == atomics.Read || operation.Fetch {
		rights |= Read
	}
	g, memory := t.permit(r, uint64(operation.Size()), rights)
	if g == nil {
		return ""
	}
	var old [atomics.MaxBytes]byte
	operation.Apply(memory, r.Payload, old[:len(memory)])
	t.writeResult(r.Words[0], 0, old[:operation.ResultSize()])
	return ""
}

// compareAndSwap returns what the word held at the moment that decided.
func compareAndSwap(word *uint64, old, replacement uint64) uint64 {
	for {
		found := atomic.LoadUint64(word)
		if found != old || atomic.CompareAndSwapUint64(word, old, replacement) {
			return found
		}
	}
}

func (t *target) writeResult(name, value uint64, data []byte) {
	t.peer.write(&wire.Record{Kind: wire.RecordResult, Words: words{name, value}, Payload: data}, channel.Now)
}

// revoke ends the transfers that use a region.
func (t *target) revoke(g *region) {
	for op := range t.serving.All() {
		if op.region == g {
			t.peer.control(wire.RecordAbort, op.message.Value.sendID, wire.ReasonRevoked)
			t.peer.engine.ops.finish(op, ErrAborted)
		}
	}
}
