package xdpdev

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// followMisses takes a free queue on which our datagrams keep arriving: as one more if the
// device may have it, and else in place of the one that gets least.
func (n *nic) followMisses() {
	active := n.rings.active()
	var weakest *queue
	var hits uint64
	if len(active) == n.control.config.Queues {
		weakest = slices.MinFunc(active, func(a, b *queue) int { return cmp.Compare(a.hits, b.hits) })
		hits = weakest.hits
	}
	wanted, ended := n.misses.look(n.control.now, n.attachment.counters(nil).MissedByQueue, hits, rand.Float64())
	if ended {
		for _, q := range active {
			q.hits = 0
		}
	}
	if len(wanted) > 0 {
		n.takeQueue(wanted, weakest)
	}
}

// takeQueue takes the first free queue of some, in place of old unless that is nil.
func (n *nic) takeQueue(ids []int, old *queue) {
	n.rebinding = n.control.worker.submit(func() func() {
		var q *queue
		_ = n.attachment.socket.Net().Do(func() error { // a failure leaves q nil
			q = n.attachment.takeAny(ids, old)
			return nil
		})
		return func() {
			n.rebinding = false
			if q == nil {
				return
			}
			n.rings.add(q)
			if old == nil {
				return
			}
			n.rings.retire(old, n.control.now)
			if n.rings.tx == old.socket {
				n.transmitOn(q)
			}
		}
	})
}

// closeDrained has the worker close a retired queue that has nothing more to receive or send.
func (n *nic) closeDrained() {
	var q *queue
	for _, other := range n.rings.queues {
		if other.advance(n.control.now) {
			q = other
		}
	}
	if q == nil || !n.control.worker.hasRoom() {
		return
	}
	n.rings.remove(q)
	framesHeld := q.held > 0
	n.control.worker.submit(func() func() {
		unmap, _ := q.close(framesHeld) // nothing more could be done about an error
		return func() { q.closed(unmap) }
	})
}
