package msg

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

type kind uint8

const (
	kindSend kind = iota
	kindPut
	kindGet
	kindFetchAdd
	kindSwap
	kindHeld // a copy of a short message whose send has completed
	kindRecv
	kindLend // a receive into a loan
	kindProbe
	kindClaim
	kindFlush
	kindFarewell // the flush before a goodbye
	kindDrain    // a flush that passes the messages which no receive has matched
	kindPing
	kindTask
	kindWritten  // our side of a peer's put
	kindRead     // our side of a peer's get
	kindPrefetch // a transfer into the pool, for a message that still waits
	kindListen   // a wait for NextCompleted to have something
)

// outgoing reports whether the kind is a send or an access, which Limits.Sends counts.
func (k kind) outgoing() bool { return k <= kindSwap }

func (k kind) isAccess() bool { return k.outgoing() && k != kindSend }

func (k kind) isFlush() bool { return k == kindFlush || k == kindFarewell || k == kindDrain }

func (k kind) isReceive() bool { return k == kindRecv || k == kindLend }

type stage uint8

const (
	queued     stage = iota // in Peer.queue: nothing has been written
	announced               // in Peer.active: the peer knows of it, and has no payload
	sentUnpaid              // in Peer.active: it has left without credit, and the peer may keep only its envelope
	sending                 // in Peer.active: payload is on its way
	revoked                 // in Peer.active: the peer has taken its grant back, and may make another
	fetching                // in Peer.active: a get that waits for its bytes
	answered                // in Peer.active: a flush that waits for what is before it
	posted                  // in Peer.passive or Engine.anyReceives
	landing                 // in Peer.passive or Peer.served: matched, and waiting for payload
	serving                 // in Peer.served: a peer's get whose bytes are on their way
	done
)

// A Waiter is told when its operation finishes.
type Waiter interface{ Wake() }

// An Op is an operation. It belongs to the caller until Release, Notify or Abandon.
type Op struct {
	// Generation changes when the Op leaves its caller, so that a stale reference can tell.
	Generation uint64
	Waiter     Waiter

	kind     kind
	stage    stage
	orphan   bool // nobody wants its result
	notify   bool
	began    time.Duration
	confirm  bool // a send that completes when the peer has it
	more     bool // a send or an access that may wait to share a packet
	blocking bool // a receive whose caller waits for it from the start
	expired  bool // a receive whose caller's context has ended
	peer     *Peer
	status   Status
	buf      []byte
	err      error
	cookie   uint64
	name     slot.ID // by which the peer refers to it
	node     list.Node[Op]
	turn     list.Node[Op] // in Peer.unpaid, Peer.granted, Engine.abandoned or stalls.watched
	transfer channel.Transfer
	buffer   *buffer // that buf lies in, if it is ours
	access   access
	region   *region
	want     Match
	room     int // the length of a receive's buffer, of which buf is what the message fills
	entry    *match.Receive[Op]
	message  *message
	filled   ranges.Set
	task     Task

	// While it is watched: its peer's count of payloads, and for how many checks that has stood
	// still, and for how many it has been watched.
	payloadsSeen  uint64
	stalledChecks int
	heldChecks    int
}

// Done reports whether the operation has finished.
func (op *Op) Done() bool { return op.stage == done }

// Result returns the outcome of a finished operation.
// The status is good until the next call on the engine but Release.
func (op *Op) Result() (*Status, error) { return &op.status, op.err }

func (e *Engine) newOp(k kind, buf []byte) *Op {
	op := e.ops.Get()
	op.kind, op.buf, op.status, op.began = k, buf, Status{}, e.clock
	return op
}

// Release recycles a finished operation.
func (e *Engine) Release(op *Op) {
	// finish has cleared the rest, where it was used.
	op.Generation++
	op.Waiter, op.peer, op.err = nil, nil, nil
	op.stage, op.orphan, op.notify, op.confirm = queued, false, false, false
	op.blocking, op.expired = false, false
	e.ops.Put(op)
}

// finish ends an operation at any stage, and lets go of its buffer.
func (e *Engine) finish(op *Op, err error) *Op {
	op.node.Unlink()
	if len(e.stalls.newest) > 0 {
		e.stalls.noteFinish(op)
	}
	if op.entry != nil {
		e.unpost(op)
	}
	if op.name != 0 {
		e.unname(op)
	}
	if op.buffer != nil {
		e.settleBuffer(op, err)
	}
	if op.kind <= kindHeld {
		e.leaveBacklog(op)
	}
	op.stage, op.err, op.buf = done, err, nil
	switch {
	case op.orphan:
		e.finishOrphan(op)
	case op.notify:
		e.complete(op)
	case op.Waiter != nil:
		op.Waiter.Wake()
	}
	return op
}

// unname cuts the ties of an operation that the peer knows of.
func (e *Engine) unname(op *Op) {
	e.named.Remove(op.name)
	e.stalls.unwatch(op)
	op.turn.Unlink()
	if op.transfer != 0 && op.peer.channel != nil {
		op.peer.channel.StopTransfer(op.transfer)
	}
	if op.message != nil {
		e.free(op.message)
	}
	if op.kind.isAccess() {
		op.peer.accesses--
	}
	if op.region != nil {
		op.region.users--
	}
	op.name, op.transfer, op.message, op.region, op.filled = 0, 0, nil, nil, op.filled[:0]
}

func (e *Engine) finishOrphan(op *Op) {
	k, p, claim, err := op.kind, op.peer, op.status.Claim, op.err
	e.Return(op.status.Loan)
	e.Release(op)
	switch {
	case k == kindHeld:
		if err != nil {
			p.undelivered(err)
		}
	case k == kindFarewell:
		p.goodbye(wire.ReasonClosed, ErrClosed)
	case claim != 0:
		e.Abandon(e.RecvClaimed(claim, nil))
	}
}

// disown takes an operation from its caller, and wakes a waiter to find that out.
func (op *Op) disown() {
	op.Generation++
	if op.Waiter != nil {
		op.Waiter.Wake()
		op.Waiter = nil
	}
}

// Notify has NextCompleted return the operation's result, with cookie. The caller
// may still Cancel or Abandon it until then.
func (e *Engine) Notify(op *Op, cookie uint64) {
	op.notify, op.cookie = true, cookie
	if op.Done() {
		e.complete(op)
	}
}

func (e *Engine) complete(op *Op) {
	e.completed.PushBack(&op.node, op)
	for e.listeners.Len() > 0 {
		e.finish(e.listeners.Front(), nil)
	}
}

// Listen starts waiting until NextCompleted has something to return.
func (e *Engine) Listen() *Op {
	op := e.newOp(kindListen, nil)
	op.status.Peer = AnyPeer
	switch {
	case e.completed.Len() > 0:
		return e.finish(op, nil)
	case e.closed:
		return e.finish(op, ErrClosed)
	}
	e.listeners.PushBack(&op.node, op)
	return op
}

// Notified reports whether the result goes to NextCompleted.
func (op *Op) Notified() bool { return op.notify }

// NextCompleted returns a finished operation that was given to Notify, for the
// caller to Release, or nil.
func (e *Engine) NextCompleted() (op *Op, cookie uint64) {
	if op = e.completed.Front(); op == nil {
		return nil, 0
	}
	op.node.Unlink()
	return op, op.cookie
}
