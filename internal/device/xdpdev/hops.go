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

// A hop is the result of one look-up, shared by all paths to a host. When anything that it
// rests on changes, it expires, and the next path to send has the worker look it up again.
//
// Unless it is direct, datagrams go through the kernel socket. If only the neighbour is
// unknown, that makes the kernel resolve it, and the hop expires after a delay.
type hop struct {
	direct, expired bool
	route.Hop
	to netip.Addr

	resolveDelay backoff.Delay // zero unless the neighbour is unknown
	resolving    bool          // a datagram has gone through the kernel, at resolvingAt
	resolvingAt  time.Duration
}

// A hopCache holds the hops that have not expired.
type hopCache struct {
	hops   map[netip.Addr]*hop // by destination
	host   *host
	routes *route.Table
	worker *worker
}

// get returns the hop to a host, and looks it up at once if need be. It is for OpenPath.
func (c *hopCache) get(to netip.Addr) *hop {
	if c.hops[to] == nil {
		c.hops[to] = lookUp(c.routes, *c.host, to, 0)
	}
	return c.hops[to]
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
	if h := c.hops[old.to]; h != nil {
		return h
	}
	interim := &hop{direct: old.direct, Hop: old.Hop, to: old.to}
	host, delay := *c.host, old.resolveDelay
	submitted := c.worker.submit(func() func() {
		fresh := lookUp(c.routes, host, old.to, delay)
		return func() {
			if !interim.expired { // or else the look-up may predate a change
				interim.expired = true
				c.hops[fresh.to] = fresh
			}
		}
	})
	if !submitted {
		return old
	}
	c.hops[old.to] = interim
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

// lookUp queries the kernel's tables. delay is that of the hop before.
func lookUp(routes *route.Table, host host, to netip.Addr, delay backoff.Delay) *hop {
	if !host.hasPort || to.Is4() != host.addr.Is4() {
		return &hop{to: to}
	}
	next, err := routes.NextHop(host.addr, to)
	h := &hop{Hop: next, to: to}
	// With no route, the kernel socket reports the error.
	if err != nil || h.Local || h.Tunnel || h.Index != host.port.Owner.Index {
		return h
	}
	h.direct = h.Resolved
	if !h.Resolved {
		delay.Next(resolveBackoff)
		h.resolveDelay = delay
	} else if h.Stale {
		confirm(routes, next)
	}
	return h
}

// confirm does what the kernel would if it saw the traffic. Without the privilege, the entry
// stays stale until it is collected, or until a connection falls back on the kernel.
func confirm(routes *route.Table, next route.Hop) { _ = routes.Confirm(next) }

// suspect has the neighbour confirmed and looked up again. The kernel never sees what
// goes directly, so by itself it would be slow to notice that an address has changed.
func (c *hopCache) suspect(h *hop) {
	if !h.direct || h.expired {
		return
	}
	c.expire(h)
	c.worker.submit(func() func() {
		confirm(c.routes, h.Hop)
		return func() {}
	})
}

func (c *hopCache) expire(h *hop) {
	h.expired = true
	delete(c.hops, h.to)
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
