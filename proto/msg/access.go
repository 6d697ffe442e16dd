package msg

import (
	"errors"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxAccesses is how many remote accesses may be under way to one peer. It bounds
// the state that they cost there. Others wait their turn, which needs no program.
const maxAccesses = 1024

// A Remote is a place in a peer's registered memory.
type Remote struct {
	Peer   int
	Handle Handle
	Offset int
	More   bool // as in an Envelope
}

// access is what an operation on remote memory asks for.
type access struct {
	handle   Handle
	offset   uint64
	operands [2]uint64
}

// Put starts writing data to remote memory. It finishes when the bytes are there.
func (e *Engine) Put(to Remote, data []byte) *Op { return e.access(kindPut, to, data, 0, 0) }

// Get starts reading remote memory into buf.
func (e *Engine) Get(from Remote, buf []byte) *Op { return e.access(kindGet, from, buf, 0, 0) }

// FetchAdd starts adding delta to a remote word. Status.Value is what it held.
func (e *Engine) FetchAdd(at Remote, delta uint64) *Op {
	return e.access(kindFetchAdd, at, nil, delta, 0)
}

// CompareAndSwap starts replacing a remote word if it holds old. Status.Value is what it held.
func (e *Engine) CompareAndSwap(at Remote, old, replacement uint64) *Op {
	return e.access(kindSwap, at, nil, old, replacement)
}

func (e *Engine) access(k kind, at Remote, buf []byte, first, second uint64) *Op {
	op := e.newOp(k, buf)
	op.status.Peer, op.status.Len = at.Peer, len(buf)
	// A negative offset becomes a huge one, which the peer finds out of bounds.
	op.access = access{at.Handle, uint64(at.Offset), [2]uint64{first, second}}
	op.more = at.More
	if at.Peer == NoPeer {
		op.err = errNoMemory
	}
	return e.launch(op)
}

// startAccess writes the request for an access, or reports that it must wait.
func (p *Peer) startAccess(op *Op) bool {
	if p.accesses == maxAccesses {
		return false
	}
	p.accesses++
	p.activate(op)
	region, secret := op.access.handle.split()
	r := wire.Record{Words: [wire.MaxWords]uint64{uint64(op.name), region, secret, op.access.offset, uint64(len(op.buf))}}
	switch op.kind {
	case kindPut:
		if r.Kind = wire.RecordPut; r.HeadLen()+len(op.buf) <= p.maxRecord {
			op.stage, r.Payload = sending, op.buf
		}
	case kindGet:
		op.stage, r.Kind = fetching, wire.RecordGet
	case kindFetchAdd:
		op.stage, r.Kind, r.Words[4] = sending, wire.RecordFetchAdd, op.access.operands[0]
	default:
		op.stage, r.Kind, r.Words[4], r.Words[5] = sending, wire.RecordSwap, op.access.operands[0], op.access.operands[1]
	}
	p.write(&r, urgency(op.more))
	p.engine.stats.Accesses++
	return true
}

func (p *Peer) onResult(name, value uint64, data []byte) violation {
	switch op := p.lookUp(name); {
	case op == nil:
	case op.kind != kindGet && op.kind != kindFetchAdd && op.kind != kindSwap || len(data) != len(op.buf):
		return "a result that was not asked for"
	default:
		copy(op.buf, data)
		op.status.Value = value
		p.engine.finish(op, nil)
		p.pump()
	}
	return ""
}

// fetched finishes a get whose bytes came on the bulk lane, and lets the peer stop.
func (p *Peer) fetched(op *Op) {
	p.control(wire.RecordWithdraw, uint64(op.name), wire.ReasonCanceled)
	p.engine.finish(op, nil)
	p.pump()
}

// writeResult answers an access. Like a grant, it goes at once.
func (p *Peer) writeResult(name, value uint64, data []byte) {
	r := wire.Record{Kind: wire.RecordResult, Payload: data}
	r.Words[0], r.Words[1] = name, value
	p.write(&r, channel.Now)
}

// refusals are the causes of ErrAccess, by the reason that the target gives.
var refusals = map[uint64]error{
	wire.ReasonNoRegion:   errors.New("it has no region with that handle; ask it for a current one"),
	wire.ReasonNoRight:    errors.New("the region was not registered with the right to do that; atomics need both rights"),
	wire.ReasonBounds:     errors.New("the access lies outside the region; check its offset and length"),
	wire.ReasonMisaligned: errors.New("the word is not aligned to 8 bytes in its memory; register a []uint64, and use a multiple of 8"),
	wire.ReasonRevoked:    errors.New("the region was deregistered in mid-transfer, so only some bytes have moved"),
}
