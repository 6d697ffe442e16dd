package msg

import (
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// A slow sender must not hold a receive from AnyPeer while other peers' messages wait for
// it. Undoing the match would start the transfer again, for ever. So the transfer goes on
// into the sender's share of the pool instead, and the receive is posted afresh. Receives
// from AnyPeer pass the message over until it is all there. It stays an announcement
// meanwhile, so its send still completes only when it has been received.

const (
	// slowChecks is how many calls of Tend a transfer may hold a receive that others need.
	slowChecks = 2
	// A peer stops counting as slow when a prefetch has taken less than fastPrefetch.
	fastPrefetch = 50 * time.Millisecond
	// minPrefetch is more than any payload record holds, so the bytes come on the bulk lane.
	minPrefetch = 16 << 10
)

// mayPrefetch reports whether the pool can take the message of a receive that waits for payload.
func (p *Peer) mayPrefetch(op *Op) bool {
	size := op.status.Len
	return size >= minPrefetch && size == len(op.buf) && size <= p.share()
}

// prefetch moves the transfer of a receive into the pool, and posts the receive afresh.
func (p *Peer) prefetch(op *Op) {
	e := p.engine
	fetch := e.newOp(kindPrefetch, make([]byte, len(op.buf)))
	fetch.peer = p
	fetch.stage = landing
	fetch.filled = append(fetch.filled, op.filled...)
	for _, r := range op.filled {
		copy(fetch.buf[r.Start:r.End], op.buf[r.Start:r.End])
	}
	// The sender knows the transfer by the receive's name.
	fetch.name = op.name
	e.named.Replace(op.name, fetch)
	op.name = 0
	op.filled = op.filled[:0]
	p.occupy(len(fetch.buf))

	m := e.unmatch(op)
	e.detail(m).prefetch = fetch
	e.unexpected.Wait(m)
	e.stats.Prefetched++
	e.stalls.prefetches++
	p.stall.slow = true
	p.stall.skipped = true
	e.repost(op)
}

// prefetching reports whether the payload is on its way into the pool.
func (c *content) prefetching() bool {
	fetch := c.state().prefetch
	return fetch != nil && fetch.stage == landing
}

// prefetched makes a message available whose payload is all in the pool.
func (p *Peer) prefetched(fetch *Op) {
	fetch.stage = answered
	p.stall.slow = p.stall.slow && p.engine.clock-fetch.began >= fastPrefetch
	p.reconsider()
}

// takePrefetched finishes a receive from the pool, or else ends any prefetch of its message.
func (p *Peer) takePrefetched(op *Op) (finished bool) {
	m := op.message
	fetch := m.Value.state().prefetch
	if fetch == nil {
		return false
	}
	if fetch.stage == landing {
		p.dropPrefetch(m)
		return false
	}
	copy(op.buf, fetch.buf)
	p.received(op)
	return true
}

func (p *Peer) dropPrefetch(m *message) {
	e, fetch := p.engine, m.Value.state().prefetch
	if fetch == nil {
		return
	}
	m.Value.detail.prefetch = nil
	e.stalls.prefetches--
	if fetch.stage == landing && p.gone == nil {
		// The caller may be in the middle of matching, so the messages behind it wait for Tend.
		e.stalls.unblocked.PushBack(&p.stall.node, p)
	}
	size := len(fetch.buf)
	e.named.Remove(fetch.name)
	fetch.name = 0
	fetch.buf = nil
	fetch.filled = nil
	e.Release(fetch)
	p.refund(size)
}

// grant asks for the payload of a receive's message.
func (p *Peer) grant(op *Op) {
	stalls := &p.engine.stalls
	p.control(wire.RecordGrant, op.message.Value.sendID, uint64(op.name), uint64(len(op.buf)))
	if p.stall.slow && stalls.mayYield(op) && p.mayPrefetch(op) {
		p.prefetch(op)
	} else {
		stalls.noteLanding(op)
	}
}
