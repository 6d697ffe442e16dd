package msg

import "github.com/xnic-net/xnic/proto/wire"

// Cancel finishes an operation now, unless it has finished.
func (e *Engine) Cancel(op *Op) {
	switch {
	case op.Done():
	case op.kind == kindTask:
		op.task.Cancel()
	case op.stage == landing && op.message.Value.state().unpaid:
		// The send may have completed, so the message must stay receivable.
		m := e.stalls.unmatch(op)
		e.matcher.cancelUnmatched(op)
		e.stalls.putBack(m)
	case op.unsent():
		e.ops.interrupt(op, errCanceledUnsent, wire.ReasonCanceled)
	case op.stage == landing || op.confirming() || op.kind.isOutgoing():
		e.ops.interrupt(op, ErrAborted, wire.ReasonCanceled)
	default:
		e.ops.interrupt(op, ErrCanceled, wire.ReasonCanceled)
	}
}

// Retract cancels a receive, probe or claim that no message has matched, or begun to fill.
func (e *Engine) Retract(op *Op) {
	if op.stage == posted && !op.fillsInPlace() {
		e.Cancel(op)
	}
}

// Expire ends a receive whose caller no longer waits, and destroys no message. One that
// has matched goes on while payload keeps coming. Its result is ErrCanceled if it has none.
func (e *Engine) Expire(op *Op) {
	if op.stage != landing {
		e.Cancel(op)
		return
	}
	op.expired = true
	e.stalls.watch(op)
}

// Abandon takes an operation and its buffer off the caller's hands. A receive
// stays posted, to take its message and drop it. Anything else is canceled.
func (e *Engine) Abandon(op *Op) {
	op.disown()
	switch {
	case op.Done():
		op.node.Unlink()
		e.ops.finishOrphan(op)
	case op.stage == landing:
		op.peer.receiver.complete(op)
	case op.kind.isReceive() || op.kind == kindClaim:
		e.matcher.abandon(op)
	default:
		e.Cancel(op)
	}
}

// Detach lets a send go on that nobody will wait for. Its data must not change.
func (e *Engine) Detach(op *Op) {
	op.disown()
	if op.Done() {
		e.ops.finishOrphan(op)
	}
}

// interrupt fails a pending operation, and tells the peer if it knows of it.
func (o *operations) interrupt(op *Op, err error, reason uint64) {
	p := op.peer
	switch {
	case op.stage == landing || op.stage == serving:
		p.control(wire.RecordAbort, op.message.Value.sendID, reason)
	case op.kind.isOutgoing() && op.stage != queued:
		p.control(wire.RecordWithdraw, uint64(op.name), reason)
	}
	o.finish(op, err)
	if p != nil {
		p.sender.pump()
	}
}
