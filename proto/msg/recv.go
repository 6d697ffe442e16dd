package msg

import (
	"cmp"

	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/match"
)

// Recv starts receiving the oldest message that fits m into buf.
func (e *Engine) Recv(m Match, buf []byte) *Op { return e.post(e.newOp(kindRecv, buf), m) }

// BlockingRecv is Recv for a caller that waits for the result before it does anything else.
func (e *Engine) BlockingRecv(m Match, buf []byte) *Op {
	op := e.newOp(kindRecv, buf)
	op.blocking = true
	return e.post(op, m)
}

// Probe starts waiting for a message that fits m, and leaves it where it is.
func (e *Engine) Probe(m Match) *Op { return e.post(e.newOp(kindProbe, nil), m) }

// Claim starts waiting for a message that fits m, and sets it aside for RecvClaimed.
func (e *Engine) Claim(m Match) *Op { return e.post(e.newOp(kindClaim, nil), m) }

// RecvClaimed starts receiving a claimed message into buf.
func (e *Engine) RecvClaimed(claim Claim, buf []byte) *Op {
	op := e.newOp(kindRecv, buf)
	op.want.Peer = NoPeer
	m := e.claims.Get(slot.ID(claim))
	switch {
	case e.closed:
		return e.finish(op, ErrClosed)
	case m == nil:
		return e.finish(op, errStaleClaim)
	}
	e.claims.Remove(slot.ID(claim))
	e.take(op, m)
	return op
}

func (m Match) pattern() match.Pattern {
	if m.Tag == AnyTag {
		m.Ignore = AnyTag
	}
	return match.Pattern{
		Key:   match.Key{Peer: m.Peer, Tag: m.Tag, Space: m.Space},
		Shape: match.Shape{Ignore: m.Ignore, AnyPeer: m.Peer == AnyPeer},
	}
}

func (e *Engine) post(op *Op, want Match) *Op {
	op.status.Peer, op.status.Tag, op.want = want.Peer, want.Tag, want
	switch {
	case e.closed || e.shuns(want.Space):
		return e.finish(op, ErrClosed)
	case want.Peer == NoPeer:
		return e.finish(op, nil)
	}
	if len(e.stalls.newest) > 0 || want.Peer == AnyPeer && !op.blocking {
		e.stalls.notePost(op)
	}
	pattern := want.pattern()
	if e.unexpected.AnyWaiting() {
		if m := e.find(&pattern); m != nil {
			e.meet(op, m)
			return op
		}
	}
	waiting := &e.anyReceives
	if want.Peer != AnyPeer {
		p, err := e.reach(want.Peer)
		if err == nil && p.retired && want.Space != ClosingSpace {
			err = p.errorf(ErrPeerClosed, errRetired)
		}
		if err != nil {
			return e.finish(op, err)
		}
		op.peer, waiting = p, &p.passive
	} else if err := cmp.Or(e.failure, e.band.broken); err != nil {
		return e.finish(op, err)
	} else if e.band.retired > 0 {
		e.canvass()
	}
	op.stage, op.entry = posted, e.posted.Add(pattern, op)
	waiting.PushBack(&op.node, op)
	e.countBorrower(op, 1)
	return op
}

// bereave fails an operation whose peer has gone. A receive from AnyPeer is posted
// again instead, so that no client can make a server's receive fail by leaving.
func (e *Engine) bereave(op *Op, cause error) {
	if !op.kind.isReceive() || op.want.Peer != AnyPeer {
		e.finish(op, cause)
		return
	}
	e.repost(op)
}

// repost starts a receive afresh that was waiting for payload, unless it has expired.
func (e *Engine) repost(op *Op) {
	if op.expired {
		e.endUnmatched(op)
		return
	}
	op.node.Unlink()
	if op.name != 0 {
		e.unname(op)
	}
	if op.buffer != nil {
		e.settleBuffer(op, ErrAborted)
	}
	op.peer, op.status, op.buf = nil, Status{}, op.buf[:op.room]
	e.post(op, op.want)
}

// endUnmatched cancels a receive that has lost its message.
func (e *Engine) endUnmatched(op *Op) {
	op.status = Status{Peer: op.want.Peer, Tag: op.want.Tag}
	e.finish(op, ErrCanceled)
}

func (e *Engine) unpost(op *Op) {
	if op.orphan {
		op.turn.Unlink()
	}
	op.vacate()
	e.posted.Remove(op.entry)
	op.entry = nil
	e.countBorrower(op, -1)
}

func (e *Engine) countBorrower(op *Op, change int) {
	if op.kind == kindLend {
		e.borrowers += change
	}
}

// arrive gives a new message to a posted receive, or has it wait.
func (e *Engine) arrive(m *message) {
	switch {
	case e.offer(m):
	case m.Space == CollectiveSpace && m.Tag&NoticeBit != 0 && e.OnNotice != nil:
		e.takeNotice(m)
	default:
		e.expectation.open = false // or it might take a later message before this one
		e.unexpected.Wait(m)
		e.stats.Unexpected++
	}
}

// offer shows a message to the posted receives, and reports whether it need not wait.
func (e *Engine) offer(m *message) (taken bool) {
	key := m.Key()
	if e.discards.any() && e.discards.take(key) {
		e.unexpected.Take(m)
		e.swallow(m)
		return true
	}
	for op := e.posted.Find(key); op != nil; op = e.posted.Find(key) {
		if e.passesOver(op, m) {
			m.Sender().stall.skipped = true
			return false
		}
		e.unpost(op)
		if e.meet(op, m) {
			return true
		}
	}
	if e.closed || e.shuns(key.Space) {
		m.Sender().discard(m)
		return true
	}
	return false
}

// meet gives a message to an operation, and reports whether that has taken it.
func (e *Engine) meet(op *Op, m *message) (taken bool) {
	k := op.kind
	if k != kindProbe {
		e.unexpected.Take(m)
	}
	if k.isReceive() {
		e.take(op, m)
		return true
	}
	op.status = statusOf(m)
	if k == kindClaim {
		claim := e.claims.Add(m)
		e.detail(m).claim = claim
		op.status.Claim = Claim(claim)
		e.stalls.noteOvertaking(m.Sender(), op)
	}
	e.finish(op, nil)
	return k == kindClaim
}

// take reads a message into a receive, or asks for its payload.
func (e *Engine) take(op *Op, m *message) {
	if op.kind == kindLend {
		op.buffer = e.newBuffer()
		op.buf = op.buffer.bytes
	}
	p, size := m.Sender(), min(len(op.buf), m.Value.size)
	op.status, op.peer, op.room, op.buf = statusOf(m), p, len(op.buf), op.buf[:size]
	e.progress++
	if !m.Value.announced() {
		err := m.Value.state().broken
		if err == nil {
			m.Value.payload.read(op.buf)
			err = op.truncation()
		}
		e.stalls.noteOvertaking(p, op)
		e.free(m)
		e.finish(op, err)
		return
	}
	op.stage, op.name, op.message = landing, e.named.Add(op), m
	e.detail(m).taker = op
	p.passive.PushBack(&op.node, op)
	// Even an empty payload is asked for, so that the sender may still withdraw it.
	if op.orphan {
		p.received(op)
		return
	}
	if !p.takePrefetched(op) {
		p.grant(op)
	}
}

// truncation returns the error of a receive that has all that its buffer holds.
func (op *Op) truncation() error {
	if op.status.Len > len(op.buf) {
		return ErrTruncated
	}
	return nil
}
