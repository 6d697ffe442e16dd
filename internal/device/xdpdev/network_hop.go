package xdpdev

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/route"
)

// An inquiry starts short, since ARP takes one round trip, and doubles while the
// look-up that ends it finds no neighbour.
const (
	firstInquiry = 500 * time.Microsecond
	longInquiry  = 250 * time.Millisecond
)

// A hop is the result of one look-up, shared by all paths to a host. When anything
// that it rests on changes, it expires, and the next path to send makes another.
//
// Unless it is direct, datagrams go through the kernel socket. If only the neighbour
// is unknown, that is an inquiry: it makes the kernel ask, and ends with a new look-up.
type hop struct {
	route.Hop
	to              netip.Addr
	direct, expired bool

	inquiry time.Duration // how long it lasts from its first datagram, or 0 for no inquiry
	started bool
	startAt time.Duration
}

// hopTo returns the hop to a host. A new one that needs an inquiry gets the given one.
func (n *network) hopTo(to netip.Addr, inquiry time.Duration) *hop {
	h := n.hops[to]
	if h == nil {
		h = n.lookUp(to, inquiry)
		n.hops[to] = h
	}
	return h
}

func (n *network) lookUp(to netip.Addr, inquiry time.Duration) *hop {
	h := &hop{to: to}
	if n.adrift || to.Is4() != n.addr.Is4() {
		return h
	}
	var err error
	// With no route, the kernel socket reports the bounce.
	if h.Hop, err = n.routes.NextHop(n.addr, to); err != nil || h.Local || h.Tunnel || h.Index != n.port.Owner.Index {
		return h
	}
	if h.direct = h.Resolved; !h.direct {
		h.inquiry = inquiry
	} else if h.Stale {
		n.confirm(h)
	}
	return h
}

// confirm does what the kernel would if it saw the traffic. Without the privilege, the
// entry stays stale until it is collected, or a connection that has no answer sends through the kernel.
func (n *network) confirm(h *hop) { _ = n.routes.Confirm(h.Hop) }

func (n *network) expire(h *hop) {
	h.direct, h.expired = false, true
	delete(n.hops, h.to)
}

// noteInquiry records that a datagram has gone through the kernel.
func (h *hop) noteInquiry(now time.Duration) {
	if !h.started && h.inquiry > 0 {
		h.started, h.startAt = true, now
	}
}

func (h *hop) inquiryIsOver(now time.Duration) bool { return h.started && now-h.startAt >= h.inquiry }
