package msg

import (
	"errors"
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Patience is how many calls of CheckProgress a peer may let pass without any.
const Patience = 8

// A closeWatch tells whether a peer that keeps a Shutdown waiting still gets on.
type closeWatch struct {
	peerProgress uint64 // from its last answer to a flush
	last         closeMark
	stalls       int // checks in a row that have found the same mark
}

// A closeMark is how far a peer has come. Any message that its program receives counts,
// whoever has sent it, since that brings the turn of ours nearer.
type closeMark struct {
	confirmed    channel.Position
	active       int
	peerProgress uint64
}

// Shutdown fails the pending operations and drops what has not been received. Each
// peer gets a goodbye as soon as it has all the sends that had completed.
func (e *Engine) Shutdown() {
	e.closed = true
	e.interruptAll(&e.listeners)
	e.interruptAll(&e.anyReceives)
	for _, p := range e.allPeers() {
		p.directBelow = 0
		e.interruptAll(&p.served)
		e.interruptAll(&p.queue)
		e.interruptAll(&p.passive)
		e.interruptAll(&p.active)
		p.purge(nil)
		if p.gone == nil && p.introduced && p.unsettled() {
			farewell := e.newOp(kindFarewell, nil)
			farewell.orphan = true
			p.submit(farewell)
		} else {
			p.goodbye(wire.ReasonClosed, ErrClosed)
		}
	}
}

// allPeers returns the peers, for a loop that may make some depart.
func (e *Engine) allPeers() []*Peer {
	peers := make([]*Peer, 0, e.known.Len())
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		peers = append(peers, p)
	}
	return peers
}

// interruptAll goes from the back, so that no flush finds its way cleared and succeeds.
func (e *Engine) interruptAll(ops *list.List[Op]) {
	var pending []*Op
	for op := ops.Front(); op != nil; op = op.node.Next() {
		if op.kind != kindHeld {
			pending = append(pending, op)
		}
	}
	for _, op := range slices.Backward(pending) {
		if !op.node.Linked() || op.Done() { // an earlier interruption has made room for it
			continue
		}
		err := ErrClosed
		if op.unsent() {
			err = errClosedUnsent
		}
		e.interrupt(op, err, wire.ReasonClosed)
	}
}

// CheckProgress gives up on the peers that keep a Shutdown waiting. It is to be
// called at even intervals.
func (e *Engine) CheckProgress() {
	for _, p := range e.allPeers() {
		if p.gone != nil {
			continue
		}
		p.checkProgress()
	}
}

func (p *Peer) checkProgress() {
	w := &p.closing
	mark := closeMark{confirmed: min(p.channel.Confirmed(), p.sentUpTo), active: p.active.Len(), peerProgress: w.peerProgress}
	w.stalls++
	if mark != w.last {
		w.last = mark
		w.stalls = 0
	}
	switch {
	case w.stalls >= Patience:
		p.goodbye(wire.ReasonClosed, p.errorf(ErrPeerLost, errNoProgress))
	case p.held > 0:
		p.control(wire.RecordFlush, 0) // Its answer says how the peer's program gets on.
	}
}

// Fail makes every peer lost, because nothing can be sent or received any more.
func (e *Engine) Fail(cause error) {
	e.failure = cause
	for _, p := range e.allPeers() {
		if p.gone == nil {
			p.Lose(cause)
		}
	}
	for op := e.anyReceives.Front(); op != nil; op = e.anyReceives.Front() {
		e.finish(op, cause)
	}
}

// Failed reports whether Fail has been called.
func (e *Engine) Failed() bool { return e.failure != nil }

// Undelivered returns the failures of completed sends that no flush has reported.
func (e *Engine) Undelivered() error {
	errs := []error{e.unreported}
	for _, p := range e.allPeers() {
		errs = append(errs, p.unreported())
	}
	return errors.Join(errs...)
}
