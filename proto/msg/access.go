package msg

import "github.com/xnic-net/xnic/proto/wire"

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
	op := e.ops.start(k, buf)
	op.status = Status{Peer: at.Peer, Len: len(buf)}
	op.more = at.More
	// A negative offset becomes a huge one, which the peer finds out of bounds.
	op.access = access{handle: at.Handle, offset: uint64(at.Offset), operands: [2]uint64{first, second}}
	if at.Peer == NoPeer {
		op.err = errNoMemory
	}
	return e.launch(op)
}

// startAccess writes the request for an access, or reports that it must wait.
func (s *sender) startAccess(op *Op) bool {
	if s.accesses == maxAccesses {
		return false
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
		}
	case kindGet:
		r.Kind = wire.RecordGet
		op.stage = fetching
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

func (s *sender) onAccessEnded() { s.accesses-- }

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
