package msg

import (
	"github.com/xnic-net/xnic/proto/atomics"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxAccesses is how many remote accesses may be under way to one peer. It bounds
// the state that they cost there. Others wait their turn, which needs no program.
const maxAccesses = 1024

// atomicOverhead is what an atomic record adds to its arrays.
const atomicOverhead = wire.RecordHeaderLen + 5*8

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
	arrays   []byte // the operands of an Atomic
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

// Atomic starts applying a valid operation to a remote array. operands and result have the sizes that it gives.
func (e *Engine) Atomic(at Remote, operation atomics.Operation, operands, result []byte) *Op {
	op := e.newAccess(kindAtomic, at, result, operation.Word(), 0)
	op.access.arrays = operands
	return e.launch(op)
}

func (e *Engine) access(k kind, at Remote, buf []byte, first, second uint64) *Op {
	return e.launch(e.newAccess(k, at, buf, first, second))
}

func (e *Engine) newAccess(k kind, at Remote, buf []byte, first, second uint64) *Op {
	op := e.ops.start(k, buf)
	op.status = Status{Peer: at.Peer, Len: len(buf)}
	op.more = at.More
	// A negative offset becomes a huge one, which the peer finds out of bounds.
	op.access = access{handle: at.Handle, offset: uint64(at.Offset), operands: [2]uint64{first, second}}
	if at.Peer == NoPeer {
		op.err = errNoMemory
	}
	return op
}

// startAccess writes the request for an access, or reports that it must wait.
func (s *sender) startAccess(op *Op) bool {
	if s.accesses == maxAccesses {
		return false
	}
	if op.kind == kindAtomic && atomicOverhead+max(len(op.access.arrays), len(op.buf)) > s.peer.maxRecord {
		const remedy = "apply the atomic operation to fewer elements, or raise the MTU"
		s.peer.engine.ops.finish(op, s.peer.limitError("the size of a record to it", s.peer.maxRecord, remedy))
		return true
	}
	s.accesses++
	region, secret := op.access.handle.split()
	r := wire.Record{Words: words{s.activate(op, sending), region, secret, op.access.offset, uint64(len(op.buf))}}
	switch op.kind {
	case kindPut:
		r.Kind = wire.RecordPut
		if r.HeadLen()+len(op.buf) <= s.peer.maxRecord {
			r.Payload = op.buf
		} else {
			op.stage = announced
			s.raiseFence(op)
		}
	case kindGet:
		r.Kind = wire.RecordGet
		op.stage = fetching
		s.raiseFence(op)
	case kindAtomic:
		r.Kind = wire.RecordAtomic
		r.Words[4] = op.access.operands[0]
		r.Payload = op.access.arrays
		op.access.arrays = nil
	case kindFetchAdd:
		r.Kind = wire.RecordFetchAdd
		r.Words[4] = op.access.operands[0]
	default:
		r.Kind = wire.RecordSwap
		copy(r.Words[4:], op.access.operands[:])
	}
	early := op.stage == announced && s.follows(op)
	s.peer.write(&r, urgency(op.more))
	if early {
		s.startEarly(op)
	}
	s.peer.engine.stats.Accesses++
	return true
}

func (s *sender) onAccessEnded(op *Op) {
	s.accesses--
	if op.fenced {
		s.lowerFence(op)
	}
}

func (s *sender) onResult(name, value uint64, data []byte) violation {
	op := s.peer.lookUp(name)
	if op == nil {
		return ""
	}
	if !op.kind.isAccess() || op.kind == kindPut || len(data) != len(op.buf) {
		return "a result that was not asked for"
	}
	copy(op.buf, data)
	op.status.Value = value
	s.finish(op, nil)
	return ""
}

// onFetched finishes a get whose bytes came on the bulk lane, and lets the peer stop.
func (s *sender) onFetched(op *Op) {
	s.peer.control(wire.RecordWithdraw, uint64(op.name), wire.ReasonCanceled)
	s.finish(op, nil)
}
