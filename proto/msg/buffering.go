package msg

import (
	"math"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// Many MPI programs send before they receive, and finish over TCP because it buffers long messages too.
// So a sender with Limits.Offer announces such a message in an offer record. If no receive takes the
// message soon, the receiver fetches it into the sender's share of the pool, which completes the send.

const (
	// offerPatience is how long an offer waits for its receive. Buffering costs an allocation and a
	// copy, which ranks that are only a little out of step should not pay.
	offerPatience = 2 * time.Millisecond
	// offerRetries bounds how many offers one call of CheckStalls looks for room for.
	offerRetries = 1024
)

// An offer is the state of a message that may be buffered, or has been.
type offer struct {
	message *match.Message[content, Peer]
	node    list.Node[offer] // in offers.fresh or offers.crowdedOut
	due     time.Duration    // zero until BufferOffers has seen it, since the clock may be old when it comes
	fetch   *Op              // while the payload is on its way
	bytes   []byte           // the payload, from the start of that fetch
}

// offers holds the offered messages whose payload has not been asked for.
type offers struct {
	engine     *Engine
	fresh      list.List[offer] // in the order in which they are due
	crowdedOut list.List[offer] // those that were due when the pool had no room
}

// onOffer is told what has become of an offer that has just come.
func (in *receiver) onOffer(sendID uint64) {
	e, m := in.peer.engine, in.announcements[sendID]
	if m == nil || !m.Waiting() || m.Value.state().prefetch != nil {
		in.sendsAhead = false
		return
	}
	if m.Value.size == 0 {
		return
	}
	o := e.store.offers.Get()
	o.message = m
	e.store.detail(m).offer = o
	if in.sendsAhead {
		e.offers.buffer(o)
	} else {
		e.offers.fresh.PushBack(&o.node, o)
	}
}

// OffersDueAt returns when BufferOffers must next be called.
func (e *Engine) OffersDueAt() time.Duration {
	if o := e.offers.fresh.Front(); o != nil {
		return o.due
	}
	return math.MaxInt64
}

// BufferOffers fetches the offered messages that have waited long enough for a receive.
func (e *Engine) BufferOffers() {
	for o := e.offers.fresh.Back(); o != nil && o.due == 0; o = o.node.Prev() {
		o.due = e.clock + offerPatience
	}
	for e.OffersDueAt() <= e.clock {
		e.offers.buffer(e.offers.fresh.Front())
	}
}

// retry looks for room for the offers that have found none.
func (f *offers) retry() {
	for range min(f.crowdedOut.Len(), offerRetries) {
		f.buffer(f.crowdedOut.Front())
	}
}

// buffer starts to fetch a payload, if the pool has room for it.
func (f *offers) buffer(o *offer) {
	e, p, size := f.engine, o.message.Sender(), o.message.Value.size
	// The size is the peer's word, and the charge of a huge one would overflow.
	if size > e.limits.Unexpected || credit.Charge(size) > p.receiver.credit.Share() {
		f.crowdedOut.PushBack(&o.node, o)
		return
	}
	o.node.Unlink()
	p.receiver.credit.Store(credit.Charge(size))
	o.bytes = make([]byte, size)
	o.fetch = e.ops.start(kindBuffer, o.bytes)
	o.fetch.peer = p
	o.fetch.stage = landing
	o.fetch.orphan = true
	o.fetch.message = o.message
	p.control(wire.RecordGrant, o.message.Value.sendID, e.ops.name(o.fetch), uint64(size))
}

// onBuffered turns an offered message into a stored one, which keeps the charge of its fetch.
func (in *receiver) onBuffered(m *message) {
	in.peer.engine.offers.endFetch(m.Value.detail.offer)
	in.peer.control(wire.RecordDone, m.Value.sendID)
	in.closeAnnouncement(m)
	in.sendsAhead = true
	in.peer.engine.stats.Buffered++
}

func (f *offers) endFetch(o *offer) {
	o.fetch.message = nil // The message outlives its fetch.
	f.engine.ops.finish(o.fetch, nil)
	o.fetch = nil
}

// dropOffer gives up buffering a message whose payload goes elsewhere, or will never come.
func (in *receiver) dropOffer(m *message) {
	e, o := in.peer.engine, m.Value.state().offer
	if o == nil || m.Value.buffered() {
		return
	}
	fetching := o.fetch != nil
	if fetching {
		e.offers.endFetch(o)
		in.sendsAhead = false
	}
	e.store.freeOffer(m.Value.detail)
	if fetching {
		in.credit.Release(credit.Charge(m.Value.size))
	}
}
