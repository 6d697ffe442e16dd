package credit

import (
	"math"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/wire"
)

// A peer is kept supplied with a window of credit, which doubles each time that it runs out.
const (
	firstWindow = 64 << 10
	maxWindow   = 32 << 20
)

// A Peer is where a Receiver sends its records. Its methods must not call this package.
type Peer interface {
	SendCredit(amount int, occasion uint64, envelopes int)
	SendRecall()
}

// A Receiver is the receive credit of one peer: the part of the Pool that is the peer's.
type Receiver struct {
	pool *Pool
	peer Peer

	promised int // credit that the peer has not spent, as far as we know
	stored   int // the charge of its stored messages
	window   int
	needed   int  // while it is starved: the charge that it could not pay
	spending bool // it has spent credit since it was last checked for a recall
	busy     bool // it has asked for credit since the last recall

	// A peer that has gone, or is closing, takes nothing from the pool. excluded is what it
	// holds, as Usage.Departed has last been told.
	departed bool
	excluded int

	envelopes         int
	reservedEnvelopes int

	holderNode  list.Node[Receiver]
	starvedNode list.Node[Receiver]
}

// Init joins an unused Receiver to a pool.
func (r *Receiver) Init(pool *Pool, peer Peer) {
	r.pool = pool
	r.peer = peer
}

// Open returns the first credit of a peer that has connected.
func (r *Receiver) Open() int {
	r.resetWindow()
	if r.affordable(r.window, 0) == r.window {
		r.promise(r.window)
	}
	return r.promised
}

// Close takes back the credit of a peer that has gone. Its stored messages stay, until each is released.
func (r *Receiver) Close() {
	r.promise(-r.promised)
	r.pool.reservedEnvelopes -= r.reservedEnvelopes
	r.depart()
}

// OnLeave hears that a closing peer has messages left that cost charge. They are about to be a
// departed peer's, so they get room among those, and its Close need not wait for our program.
func (r *Receiver) OnLeave(charge uint64) {
	room := r.pool.departedRoom() - departedPeerCharge - r.stored - r.promised
	if r.departed || room < 0 || charge > uint64(room) {
		return
	}
	r.give(int(charge), wire.CreditUnasked)
	r.depart()
}

func (r *Receiver) depart() {
	r.departed = true
	r.window = math.MaxInt // Every Replenish then reaches topUp, which keeps excluded up to date.
	r.holderNode.Unlink()
	r.starvedNode.Unlink()
	r.exclude()
	r.pool.feedStarved(recallBatch)
}

func (r *Receiver) exclude() {
	held := r.stored + r.promised
	r.pool.countDeparted(r.excluded, held)
	r.excluded = held
}

// Debit takes the credit for a message that has arrived, or reports that the peer had too little.
func (r *Receiver) Debit(size uint64) bool {
	cost := Charge(int(size))
	if size > uint64(r.promised) || cost > r.promised {
		return false
	}
	r.spending = true
	r.promised -= cost
	r.pool.usage.Promised -= cost
	return true
}

// Share returns how many more bytes of the pool the peer may have.
func (r *Receiver) Share() int { return shareOf(r.promised+r.stored, r.pool.free()) }

// Store takes room for something that was debited, or that fits the peer's Share.
func (r *Receiver) Store(bytes int) {
	r.stored += bytes
	r.pool.usage.Stored += bytes
}

// Release undoes a Store.
func (r *Receiver) Release(bytes int) {
	if bytes == 0 {
		return
	}
	r.Store(-bytes)
	r.Replenish()
	r.pool.feedStarved(1)
}

// Replenish tops the peer up once it has spent half its window. It is inlined, since it
// mostly has nothing to do.
func (r *Receiver) Replenish() {
	if r.promised <= r.window/2 || r.needed != 0 {
		r.topUp()
	}
}

// ReplenishAhead is Replenish from a quarter of the window on, for when a message to the peer can carry the record.
// An exchange of long messages then needs no packets for credit alone.
func (r *Receiver) ReplenishAhead() {
	if !r.departed && r.window-r.promised >= r.window/4 {
		r.topUp()
	}
}

func (r *Receiver) topUp() {
	if r.departed {
		r.exclude()
		return
	}
	amount := r.affordable(max(r.window, r.needed), r.needed)
	lump := min(r.window/4, r.window-r.promised)
	worthARecord := amount > 0 && (amount >= lump || r.needed != 0 && r.Share() >= lump)
	if worthARecord && r.promised+amount >= r.needed {
		r.give(amount, wire.CreditUnasked)
	}
}

// OnWant answers a peer that cannot pay a charge. The answer never waits for our program.
func (r *Receiver) OnWant(charge uint64) {
	if r.departed {
		r.give(0, wire.CreditDry)
		return
	}
	size := r.pool.limits.Bytes
	r.busy = true
	r.window = min(2*r.window, maxWindow, size/2)
	needed := int(min(charge, maxWindow))
	amount := r.affordable(max(r.window, needed), needed)
	if uint64(r.promised+amount) >= charge {
		r.give(amount, wire.CreditAnswer)
		if r.promised < r.window/2 {
			r.pool.recallFor(r, recallBatch)
		}
		return
	}
	if needed > shareOf(0, size) {
		// Even an empty pool could not pay for this message, so wait only to pay for others.
		needed = min(envelopeSize, r.window)
	}
	r.reserveEnvelopes()
	r.give(0, wire.CreditDry)
	if r.promised < needed {
		r.needed = needed
		r.pool.starved.PushBack(&r.starvedNode, r)
		r.pool.recallFor(r, recallBatch)
	}
	r.Replenish()
}

// OnReturn takes the answer to a recall, or reports that the peer does not hold so much.
func (r *Receiver) OnReturn(amount uint64) bool {
	if amount > uint64(r.promised) {
		return false
	}
	r.promise(-int(amount))
	if r.departed {
		r.exclude()
	}
	r.pool.feedStarved(recallBatch)
	return true
}

// Relieve looks for credit for a starved peer that goes on sending without any.
func (r *Receiver) Relieve() {
	if r.starvedNode.Linked() {
		r.Replenish()
		r.pool.recallFor(r, recallBatch)
	}
}

// HasRoomForEnvelope reports whether one more announcement of the peer's is within its share.
func (r *Receiver) HasRoomForEnvelope() bool {
	free := r.pool.limits.Envelopes - r.pool.usage.Envelopes
	return r.envelopes < max(ownEnvelopes, r.reservedEnvelopes) || MayGrow(r.envelopes, free)
}

// CountEnvelopes adds to the number of the peer's announcements that are kept.
func (r *Receiver) CountEnvelopes(change int) {
	r.envelopes += change
	r.pool.usage.Envelopes += change
}

// reserveEnvelopes promises the peer more room, unless half of the envelopes are promised.
func (r *Receiver) reserveEnvelopes() {
	p := r.pool
	if r.reservedEnvelopes == 0 && p.reservedEnvelopes+reservedEnvelopes <= p.limits.Envelopes/2 {
		r.reservedEnvelopes = reservedEnvelopes
		p.reservedEnvelopes += reservedEnvelopes
	}
}

func (r *Receiver) resetWindow() { r.window = min(firstWindow, r.pool.limits.Bytes/4) }

func (r *Receiver) promise(amount int) {
	r.promised += amount
	r.pool.usage.Promised += amount
	if amount > 0 {
		r.pool.holders.PushBack(&r.holderNode, r)
	}
}

func (r *Receiver) give(amount int, occasion uint64) {
	r.promise(amount)
	r.needed = 0
	r.starvedNode.Unlink()
	r.peer.SendCredit(amount, occasion, r.reservedEnvelopes)
}

func (r *Receiver) recall() {
	r.holderNode.Unlink()
	r.busy = r.starvedNode.Linked()
	r.resetWindow()
	r.peer.SendRecall()
}

// affordable returns how much the peer may have of what would bring its credit up to target.
// What a waiting message needs will be spent at once, so only the peer's share limits that.
func (r *Receiver) affordable(target, needed int) int {
	return max(0, min(target-r.promised, r.Share(), max(r.promisable(), needed-r.promised)))
}

// promisable returns how much more credit the peer may be promised. Credit may lie unused,
// so only half of the pool is ever promised, and only a quarter to peers that have not
// asked. The rest is for the messages themselves.
func (r *Receiver) promisable() int {
	size, promised := r.pool.limits.Bytes, r.pool.usage.Promised
	switch {
	case promised == r.promised: // The peer takes nothing from others, and a small pool must serve too.
		return size
	case !r.busy:
		return size/4 - promised
	default:
		return shareOf(r.promised, size/2-promised)
	}
}
