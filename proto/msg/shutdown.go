package msg

import (
	"errors"
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// ShutdownChecks is how many calls of CheckProgress a peer may let pass without any.
const ShutdownChecks = 8

// A closeWatch tells whether a peer that keeps a Shutdown waiting still gets on.
type closeWatch struct {
	peerProgress uint64 // from its last answer to a flush
	last         closeMark
	stalls       int // checks in a row that have found the same mark
}

// A closeMark is how far a peer has come. Any message that its program receives counts,
// whoever has sent it, since that brings the turn of ours nearer.
type closeMark struct {
	acknowledged channel.Position
	active       int
	peerProgress uint64
}

// stalled is told at each check how far our messages have come, and reports whether to give up.
func (w *closeWatch) stalled(acknowledged channel.Position, active int) bool {
	mark := closeMark{acknowledged: acknowledged, active: active, peerProgress: w.peerProgress}
	w.stalls++
	if mark != w.last {
		w.last = mark
		w.stalls = 0
	}
	return w.stalls >= ShutdownChecks
}

// Shutdown fails the pending operations and drops what has not been received. Each
// peer gets a goodbye as soon as it has all the sends that had completed.
func (e *Engine) Shutdown() {
	e.closed = true
	e.ops.interruptAll(&e.ops.listeners)
	e.ops.interruptAll(&e.matcher.fromAnyPeer)
	for _, p := range e.peers.snapshot() {
		p.sender.closeFastPath()
		for _, ops := range []*list.List[Op]{&p.target.serving, &p.sender.queue, &p.waiting, &p.sender.active} {
			e.ops.interruptAll(ops)
		}
		p.services.end(ErrClosed)
		p.receiver.purge(nil)
		if p.gone == nil && p.introduced && p.sender.unsettled() {
			p.sender.askToLeave()
			flush := e.ops.start(kindFinalFlush, nil)
			flush.orphan = true
			p.sender.submit(flush)
		} else {
			p.goodbye(wire.ReasonClosed, ErrClosed)
		}
	}
	e.endServices(ErrClosed)
}

// interruptAll spares the copies of completed sends. It goes from the back, so that no flush
// finds its way cleared and succeeds.
func (o *operations) interruptAll(ops *list.List[Op]) {
	for _, op := range slices.Backward(slices.Collect(ops.All())) {
		// An earlier interruption may have made room for an operation, which has then finished.
		if op.kind == kindCopy || !op.node.Linked() || op.Done() {
			continue
		}
		err := ErrClosed
		if op.unsent() {
			err = errClosedUnsent
		}
		o.interrupt(op, err, wire.ReasonClosed)
	}
}

// CheckProgress gives up on the peers that keep a Shutdown waiting. It is to be
// called at even intervals.
func (e *Engine) CheckProgress() {
	for _, p := range e.peers.snapshot() {
		switch s := &p.sender; {
		case p.gone != nil:
		case p.closing.stalled(min(p.channel.Confirmed(), s.delivery.end), s.active.Len()):
			p.goodbye(wire.ReasonClosed, p.errorf(ErrPeerLost, errNoProgress))
		case s.copies > 0:
			s.askToLeave()
			p.ping()
		}
	}
}

// Fail makes every peer lost, because nothing can be sent or received any more.
func (e *Engine) Fail(cause error) {
	e.failure = cause
	for _, p := range e.peers.snapshot() {
		if p.gone == nil {
			p.Lose(cause)
		}
	}
	e.FailAnyPeer(cause, func(*Op) bool { return true })
	e.endServices(cause)
}

// Failed reports whether Fail has been called.
func (e *Engine) Failed() bool { return e.failure != nil }

// Undelivered returns the failures of completed sends that no flush has reported.
func (e *Engine) Undelivered() error {
	errs := []error{e.peers.unreported}
	for p := range e.peers.all() {
		errs = append(errs, p.sender.delivery.unreported())
	}
	return errors.Join(errs...)
}
