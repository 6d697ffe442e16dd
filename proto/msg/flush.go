package msg

import (
	"iter"

	"github.com/xnic-net/xnic/proto/wire"
)

// Flush starts waiting until all that was started for a peer has reached its
// message layer. It fails if a send that had completed may not have.
func (e *Engine) Flush(peer int) *Op {
	op := e.ops.startFor(kindFlush, peer)
	switch p := e.peers.byNumber[peer]; {
	case e.closed:
	case peer == NoPeer:
		return e.ops.finish(op, nil)
	case p != nil && p.gone != nil:
		return e.ops.finish(op, p.sender.delivery.reportAfter(p.gone))
	case p != nil && p.sender.pending() == 0:
		p.sender.delivery.forgetReported()
	}
	return e.ask(op)
}

// FlushAll starts a flush for each peer that needs one.
func (e *Engine) FlushAll() (ops []*Op) {
	if e.closed {
		return []*Op{e.Refuse(ErrClosed)}
	}
	if e.peers.unreported != nil {
		ops = append(ops, e.Refuse(e.peers.unreported))
		e.peers.unreported = nil
	}
	for p := range e.peers.all() {
		if p.sender.unsettled() {
			ops = append(ops, e.Flush(p.number))
		}
	}
	return ops
}

// FlushMatched is like Flush, but leaves out the messages that arrive only when they are
// received, unless that has begun. It reports no earlier failure.
func (e *Engine) FlushMatched(peer int) *Op { return e.ask(e.ops.startFor(kindFlushMatched, peer)) }

// Unsettled yields the live peers for which something that was started may not have arrived.
func (e *Engine) Unsettled() iter.Seq[int] {
	return func(yield func(int) bool) {
		for p := range e.peers.all() {
			if p.gone == nil && (p.sender.unsettled() || p.sender.awaitsConfirmation()) && !yield(p.number) {
				return
			}
		}
	}
}

// Ping starts waiting for an answer from a peer, after connecting if need be.
func (e *Engine) Ping(peer int) *Op { return e.ask(e.ops.startFor(kindPing, peer)) }

func (e *Engine) ask(op *Op) *Op {
	p, err := e.reach(op.status.Peer)
	if err != nil {
		return e.ops.finish(op, err)
	}
	p.sender.submit(op)
	return op
}

func (s *sender) startFlush(op *Op) {
	s.peer.controlWhen(urgency(op.more), wire.RecordFlush, s.activate(op, announced))
	if op.kind == kindPing {
		s.peer.waiting.PushBack(&op.node, op)
	}
}

// askConfirmation turns a send that has been written whole into a ping, whose answer
// shows that the peer has the message.
func (s *sender) askConfirmation(op *Op) {
	s.peer.engine.leaveBacklog(op)
	op.kind = kindPing
	s.startFlush(op)
}

func (s *sender) onFlushed(name uint64) {
	switch op := s.peer.lookUp(name); {
	case op == nil:
	case op.kind == kindPing:
		s.peer.engine.ops.finish(op, nil)
	case op.kind.isFlush():
		op.stage = answered
		if op.kind == kindFinalFlush {
			s.delivery.end = 0 // The peer has everything, whatever the channel has heard so far.
		}
		if op.kind == kindFlushMatched {
			s.passUnmatched(op)
		}
		s.finishFlushes()
	}
}

// finishFlushes finishes the answered flushes that have nothing left before them.
func (s *sender) finishFlushes() {
	for op := s.active.Front(); op != nil && op.stage == answered; op = s.active.Front() {
		var err error
		if op.kind == kindFlush {
			err = s.delivery.report()
		}
		s.peer.engine.ops.finish(op, err)
	}
}

// passUnmatched puts behind a FlushMatched what it does not wait for. Its answer has come,
// and so has the grant for each earlier message that a receive had matched.
func (s *sender) passUnmatched(flush *Op) {
	last := flush
	for op := range s.active.All() {
		if op == flush {
			return
		}
		unmatched := op.stage == revoked || op.stage == announced && !op.kind.isAccess()
		if unmatched || op.kind.isFlush() {
			op.node.Unlink()
			s.active.InsertAfter(&last.node, &op.node, op)
			last = op
		}
	}
}

// releaseFlushes has each FlushMatched stop waiting for a message whose match has been undone.
func (s *sender) releaseFlushes(message *Op) {
	for op := s.active.Back(); op != message; op = op.node.Prev() {
		if op.kind == kindFlushMatched && op.stage == answered {
			s.passUnmatched(op)
			return
		}
	}
}

// allAcknowledged reports whether the channel knows that every completed send has arrived.
func (s *sender) allAcknowledged() bool { return s.delivery.end <= s.peer.channel.Confirmed() }

// unsettled reports whether a flush would have anything to wait for, or to report.
func (s *sender) unsettled() bool {
	return s.delivery.unreported() != nil || s.peer.gone == nil && (s.pending() > 0 || !s.allAcknowledged())
}

func (s *sender) awaitsConfirmation() bool {
	for op := range s.peer.waiting.All() {
		if op.confirming() {
			return true
		}
	}
	return false
}
