package credit

import "github.com/xnic-net/xnic/internal/container/list"

const (
	// departedPeerCharge covers what is kept of a departed peer while its messages wait.
	departedPeerCharge = 1 << 10
	// recallBatch is how many holders of credit are checked when a peer finds none.
	recallBatch = 8
)

// Limits gives the size of a Pool.
type Limits struct {
	Bytes     int // for stored messages and promised credit
	Departed  int // for the messages of departed peers, before those count against Bytes
	Envelopes int // of messages whose payload is at the sender
}

// Usage is what a Pool holds at present.
type Usage struct {
	Promised  int // credit that peers have not spent
	Stored    int // the charge of all stored messages
	Departed  int // the part of both that is for departed and closing peers
	Envelopes int
}

// A Pool is the memory that an endpoint has for the unexpected messages of all its peers.
type Pool struct {
	limits Limits
	usage  Usage

	departedPeers     int // that still have messages stored
	reservedEnvelopes int

	holders list.List[Receiver] // the peers that hold credit, the longest unchecked first
	starved list.List[Receiver] // the peers that were told that there is none
}

// Init gives an unused pool its size.
func (p *Pool) Init(limits Limits) { p.limits = limits }

// Usage returns what the pool holds.
func (p *Pool) Usage() Usage { return p.usage }

// AnyStarved reports whether a peer waits for credit, so that Relieve should be called now and then.
func (p *Pool) AnyStarved() bool { return p.starved.Len() > 0 }

// Relieve does for all starved peers what traffic does for a few at a time.
func (p *Pool) Relieve() {
	p.feedStarved(p.starved.Len())
	if r := p.starved.Front(); r != nil {
		p.recallFor(r, p.holders.Len())
	}
}

// free returns the bytes that are neither promised nor in use.
func (p *Pool) free() int {
	live := p.usage.Promised + p.usage.Stored - p.usage.Departed
	return p.limits.Bytes - live + min(0, p.departedRoom())
}

// departedRoom returns what is left of the allowance for departed peers, which is negative beyond it.
func (p *Pool) departedRoom() int {
	return p.limits.Departed - p.usage.Departed - p.departedPeers*departedPeerCharge
}

// countDeparted is told that what a departed peer holds has changed.
func (p *Pool) countDeparted(before, after int) {
	p.usage.Departed += after - before
	switch {
	case before == 0 && after > 0:
		p.departedPeers++
	case before > 0 && after == 0:
		p.departedPeers--
	}
}

// feedStarved offers credit that has come free to so many of the starved peers, in turn.
func (p *Pool) feedStarved(peers int) {
	for range min(peers, p.starved.Len()) {
		r := p.starved.Front()
		p.starved.PushBack(&r.starvedNode, r)
		r.Replenish()
	}
}

// recallFor takes credit back from the peers that have spent none since they were last
// checked, if such credit is what keeps a starved peer waiting.
func (p *Pool) recallFor(starved *Receiver, checks int) {
	promisedToOthers := p.usage.Promised - starved.promised
	if promisedToOthers <= p.limits.Bytes/8 {
		return
	}
	for range min(checks, p.holders.Len()) {
		holder := p.holders.Front()
		if holder == starved || holder.spending {
			holder.spending = false
			p.holders.PushBack(&holder.holderNode, holder)
		} else {
			holder.recall()
		}
	}
}
