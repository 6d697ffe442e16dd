package xdpdev

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/route"
)

// resolveBackoff is how long the kernel gets to resolve a neighbour before the next look-up.
// It starts short, since ARP takes one round trip.
var resolveBackoff = backoff.Policy{First: 500 * time.Microsecond, Max: 250 * time.Millisecond}

// A hopKey is the two ends of a path. from is not valid if the routing table picks it.
type hopKey struct{ from, to netip.Addr }

// A hop is the result of one look-up, shared by all paths with its key. When anything that it
// rests on changes, it expires, and the next path to send has the worker look it up again.
//
// Unless it is direct, datagrams go through the kernel socket. If only the neighbour is
// unknown, that makes the kernel resolve it, and the hop expires after a delay.
type hop struct {
	direct, expired bool
	nic             *nic // nil if there is none for it
	route.Hop
	key    hopKey
	source netip.Addr
	onWire bool // the kernel would hand the datagram as it is to an interface

	resolveDelay backoff.Delay // zero unless the neighbour is unknown
	resolving    bool          // a datagram has gone through the kernel, at resolvingAt
	resolvingAt  time.Duration
}

// A hopCache holds the hops that have not expired.
type hopCache struct {
	hops      map[hopKey]*hop
	carrierOf func(*hop) *nic
	noteUse   func(*hop) // is told of the worker's look-ups that lead to an interface
	routes    *route.Table
	worker    *worker
}

// get returns the hop to a host, and looks it up at once if need be. It is for OpenPath.
func (c *hopCache) get(key hopKey) *hop {
	if c.hops[key] == nil {
		c.add(c.lookUp(key), 0)
	}
	return c.hops[key]
}

// renew returns the hop to use in place of one that is expired or not direct, and never waits.
// Until the worker has a new one, a copy of the old serves. Most changes leave it right, and
// sending through the kernel meanwhile would reorder packets.
func (c *hopCache) renew(old *hop, now time.Duration) *hop {
	if !old.expired {
		if !old.resolutionIsOver(now) {
			return old
		}
		c.expire(old)
	}
	if h := c.hops[old.key]; h != nil {
		return h
	}
	// By now the NIC may have lost the address, or serve another interface.
	direct := old.direct && old.nic.carries(old)
	interim := &hop{direct: direct, nic: old.nic, Hop: old.Hop, key: old.key, source: old.source}
	delay := old.resolveDelay
	submitted := c.worker.submit(func() func() {
		fresh := c.lookUp(old.key)
		return func() {
			if fresh.onWire { // even if it is outdated, since the path may not send again soon
				c.noteUse(fresh)
			}
			if !interim.expired { // or else the look-up may predate a change
				interim.expired = true
				c.add(fresh, delay)
			}
		}
	})
	if !submitted {
		return old
	}
	c.hops[old.key] = interim
	return interim
}

// resolutionIsOver starts the delay of a hop whose neighbour is unknown, and reports its end.
func (h *hop) resolutionIsOver(now time.Duration) bool {
	if !h.resolving && h.resolveDelay > 0 {
		h.resolving = true
		h.resolvingAt = now
	}
	return h.resolving && now-h.resolvingAt >= h.resolveDelay.Last()
}

// lookUp queries the kernel's tables. If that fails, the kernel socket reports the error.
func (c *hopCache) lookUp(key hopKey) *hop {
	h := &hop{key: key, source: key.from}
	if !key.from.IsValid() {
		h.source, _ = c.routes.Source(key.to)
	}
	if !h.source.IsValid() || h.source.Is4() != key.to.Is4() {
		return h
	}
	next, err := c.routes.NextHop(h.source, key.to)
	h.Hop = next
	h.onWire = err == nil && !next.Local && !next.Tunnel
	return h
}

// add takes the result of a look-up into use. delay is that of the hop before.
func (c *hopCache) add(h *hop, delay backoff.Delay) {
	c.hops[h.key] = h
	if h.onWire {
		h.nic = c.carrierOf(h)
	}
	if h.nic == nil {
		return
	}
	h.direct = h.Resolved
	if !h.Resolved {
		delay.Next(resolveBackoff)
		h.resolveDelay = delay
	} else if h.Stale && h.nic.rings.tx != nil {
		c.confirm(h)
	}
}

// confirm does what the kernel would if it saw the traffic. Without the privilege, the entry
// stays stale until it is collected, or until a connection falls back on the kernel.
func (c *hopCache) confirm(h *hop) {
	c.worker.submit(func() func() {
		_ = c.routes.Confirm(h.Hop)
		return func() {}
	})
}

// suspect has the neighbour confirmed and looked up again. The kernel never sees what
// goes directly, so by itself it would be slow to notice that an address has changed.
func (c *hopCache) suspect(h *hop) {
	if !h.direct || h.expired {
		return
	}
	c.expire(h)
	c.confirm(h)
}

func (c *hopCache) expire(h *hop) {
	h.expired = true
	delete(c.hops, h.key)
}

func (c *hopCache) expireAll() {
	for _, h := range c.hops {
		c.expire(h)
	}
}

func (c *hopCache) expireVia(neighbours []netip.Addr) {
	slices.SortFunc(neighbours, netip.Addr.Compare)
	for _, h := range c.hops {
		if _, changed := slices.BinarySearchFunc(neighbours, h.Addr, netip.Addr.Compare); changed {
			c.expire(h)
		}
	}
}
