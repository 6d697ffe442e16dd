package msg

import "github.com/xnic-net/xnic/proto/wire"

// Cancel finishes an operation now, unless it has finished.
func (e *Engine) Cancel(op *Op) {
	switch {
	case op.Done():
	case op.kind == kindTask:
		op.task.Cancel()
	case op.stage == landing && op.want.Peer != NoPeer && op.message.Value.state().unpaid:
		// The send may have completed, and a sender that has been told so is never let down.
		m := e.unmatch(op)
		e.endUnmatched(op)
		e.putBack(m)
	case op.stage == landing || op.confirming():
		e.interrupt(op, ErrAborted, wire.ReasonCanceled)
	case !op.kind.outgoing():
		e.interrupt(op, ErrCanceled, wire.ReasonCanceled)
	case op.unsent():
		e.interrupt(op, errCanceledUnsent, wire.ReasonCanceled)
	default:
		e.interrupt(op, ErrAborted, wire.ReasonCanceled)
	}
}

// Retract cancels a receive, probe or claim that no message has matched, or begun to fill.
func (e *Engine) Retract(op *Op) {
	if op.stage == posted && !op.landsEarly() {
		e.Cancel(op)
	}
}

// unsent reports whether a send is sure not to be delivered if it stops here.
func (op *Op) unsent() bool { return op.kind.outgoing() && op.stage <= announced }

// interrupt fails a pending operation, and tells the peer if it knows of it.
func (e *Engine) interrupt(op *Op, err error, reason uint64) {
	p := op.peer
	switch {
	case op.stage == landing || op.stage == serving:
		p.control(wire.RecordAbort, op.message.Value.sendID, reason)
	case op.kind.outgoing() && op.stage != queued:
		p.control(wire.RecordWithdraw, uint64(op.name), reason)
	}
	e.finish(op, err)
	if p != nil {
		p.pump()
	}
}

// Abandon takes an operation and its buffer off the caller's hands. A receive
// stays posted, to take its message and drop it. Anything else is canceled.
func (e *Engine) Abandon(op *Op) {
	op.disown()
	op.orphan = true
	switch {
	case op.Done():
		op.node.Unlink()
		e.finishOrphan(op)
	case op.stage == landing:
		op.peer.received(op)
	case op.kind.isReceive() || op.kind == kindClaim:
		e.abandonPosted(op)
	default:
		e.Cancel(op)
	}
}
