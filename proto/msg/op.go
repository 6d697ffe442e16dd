package msg

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/match"
)

type kind uint8

const (
	kindSend kind = iota
	kindPut
	kindGet
	kindAtomic
	kindFetchAdd
	kindSwap
	kindCopy // a copy of a short message whose send has completed
	kindRecv
	kindRecvLoan
	kindProbe
	kindClaim
	kindFlush
	kindFinalFlush   // the flush before a goodbye
	kindFlushMatched // a flush that passes the messages which no receive has matched
	kindPing
	kindTask
	kindServePut // our side of a peer's put
	kindServeAttachment
	kindServeGet // our side of a peer's get
	kindPrefetch // a transfer into the pool, for a message that still waits
	kindBuffer   // the same, for an offered message, whose send then completes
	kindListen   // a wait for NextCompleted to have something
)

// isOutgoing reports whether the kind is a send or an access of the caller's.
func (k kind) isOutgoing() bool { return k <= kindSwap }

func (k kind) inBacklog() bool { return k <= kindCopy }

func (k kind) isAccess() bool { return k.isOutgoing() && k != kindSend }

func (k kind) isFlush() bool { return k == kindFlush || k == kindFinalFlush || k == kindFlushMatched }

func (k kind) isReceive() bool { return k == kindRecv || k == kindRecvLoan }

type stage uint8

const (
	queued     stage = iota // in sender.queue: nothing has been written
	announced               // in sender.active: the peer knows of it, and has no payload
	sentUnpaid              // in sender.active: it has left without credit, and the peer may keep only its envelope
	sending                 // in sender.active: payload is on its way
	revoked                 // in sender.active: the peer has taken its grant back, and may make another
	fetching                // in sender.active: a get that waits for its bytes
	answered                // in sender.active: a flush that waits for what is before it
	posted                  // in Peer.waiting or matcher.fromAnyPeer
	landing                 // in Peer.waiting or target.serving: matched, and waiting for payload
	serving                 // in target.serving: a peer's get whose bytes are on their way
	prefetched              // in no list: a prefetch that has all its bytes
	done
)

// A Waiter is told when its operation finishes.
type Waiter interface{ Wake() }

// An Op is an operation. It belongs to the caller until Release, Notify or Abandon.
type Op struct {
	// Generation changes when the Op leaves its caller, so that a stale reference can tell.
	Generation uint64
	Waiter     Waiter

	opState
	began  time.Duration
	peer   *Peer
	status Status
	buf    []byte
	buffer *buffer // that buf lies in, if it is ours
	err    error
	cookie uint64
	name   slot.ID       // by which the peer refers to it
	node   list.Node[Op] // in the list that its stage names
	turn   list.Node[Op] // in sender.unpaid, sender.granted, matcher.abandoned or stallTracker.watched

	// Of an operation whose bytes leave.
	transfer channel.Transfer
	access   access
	region   *region

	// Of an operation whose bytes arrive.
	want     Match
	sequence uint64 // counts the receives that were posted before it
	room     int    // the length of a receive's buffer, of which buf is what the message fills
	entry    *match.Receive[Op]
	message  *message
	filled   ranges.Set
	watch    payloadWatch

	task  Task
	owner AttachmentOwner
}

// opState is the part of an Op that every new operation starts afresh.
type opState struct {
	kind        kind
	stage       stage
	orphan      bool // nobody wants its result
	notify      bool // its result goes to NextCompleted
	confirm     bool // a send that completes when the peer has it
	synchronous bool // a send that completes when a receive has it
	fenced      bool // an access that sender.fences counts
	more        bool // a send or an access that may wait to share a packet
	blocking    bool // a receive whose caller waits for it from the start
	overtaken   bool // a receive that must keep its match, or the order would change
	expired     bool // a receive whose caller's context has ended
}

// Done reports whether the operation has finished.
func (op *Op) Done() bool { return op.stage == done }

// Result returns the outcome of a finished operation.
// The status is good until the next call on the engine but Release.
func (op *Op) Result() (*Status, error) { return &op.status, op.err }

// Notified reports whether the result goes to NextCompleted.
func (op *Op) Notified() bool { return op.notify }

// disown takes an operation from its caller, and wakes a waiter to find that out.
func (op *Op) disown() {
	op.Generation++
	op.orphan = true
	if op.Waiter != nil {
		op.Waiter.Wake()
		op.Waiter = nil
	}
}

// unsent reports whether a send is sure not to be delivered if it stops here.
func (op *Op) unsent() bool { return op.kind.isOutgoing() && op.stage <= announced }

// confirming reports whether a send has been written whole, and waits to hear that it has arrived.
func (op *Op) confirming() bool { return op.confirm && op.kind == kindPing }

// envelope returns what a send was started with.
func (op *Op) envelope() Envelope {
	return Envelope{Tag: op.status.Tag, Space: op.status.Space, Data: op.status.Data, More: op.more}
}

// truncation returns the error of a receive that has all that its buffer holds.
func (op *Op) truncation() error {
	if op.status.Len > len(op.buf) {
		return ErrTruncated
	}
	return nil
}
