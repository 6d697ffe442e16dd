package xdpdev

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/route"
)

const (
	// watchInterval spaces the checks for announced changes to the kernel's tables.
	watchInterval = 10 * time.Millisecond
	// recountInterval spaces the readings of the queue count, whose changes are not announced.
	// They happen only while datagrams come through the kernel.
	recountInterval = time.Second
	// hopLifetime bounds the hops kept for peers that have gone, and the delay in
	// following what the kernel does not announce, such as an ICMP redirect.
	hopLifetime = 30 * time.Second
)

// control follows the kernel's tables for a device's NICs and hops. Its methods run on the
// data path, and never wait: whatever may block is a job for the worker.
type control struct {
	config   Config // with the port that was picked
	wildcard bool
	info     device.Info // without what the NICs add
	kernel   *fallback

	nics     []*nic       // one, unless the address is a wildcard
	retired  atomic.Int32 // how many of their queues are; read by Sleep
	inDemand atomic.Bool  // a wildcard's peers may still want one of them; read by Sleep

	worker worker
	gro    groSwitch
	routes *route.Table
	watch  *route.Watch // nil once closed
	hops   hopCache
	local  []netip.Addr // what comes from these has not crossed a NIC

	reading   bool // a job is reading the kernel's tables
	rereadDue bool // the interfaces must be read, though no change may have been announced

	now, watchedAt, sweptAt, recountAt time.Duration
}

// step is called whenever the kernel socket has been polled, with what that gave.
func (c *control) step(now time.Duration, fromKernel []device.Datagram) {
	if c.watch == nil {
		return
	}
	c.now = now
	c.worker.collect()
	c.markMisses(fromKernel)
	for _, n := range c.nics {
		n.step()
	}
	if now-c.sweptAt >= hopLifetime {
		c.sweptAt = now
		c.hops.expireAll()
		c.forgetUnused()
	}
	if !c.reading && (c.rereadDue || c.changesPending()) {
		c.readChanges()
	}
}

// changesPending leaves the announcements unread while nothing rests on the tables.
func (c *control) changesPending() bool {
	if c.now-c.watchedAt < watchInterval || len(c.nics)+len(c.hops.hops) == 0 {
		return false
	}
	c.watchedAt = c.now
	return c.watch.Pending()
}

// readChanges follows the changes that the kernel has announced.
func (c *control) readChanges() {
	reread := c.rereadDue
	var readers []job
	for _, n := range c.nics {
		readers = append(readers, n.reader())
	}
	c.reading = c.worker.submit(func() func() {
		changes := c.watch.Poll()
		var results []func()
		if changes.Links || reread {
			results = append(results, c.readLocal())
			for _, read := range readers {
				results = append(results, read())
			}
		}
		return func() {
			c.reading = false
			for _, apply := range results {
				apply()
			}
			if changes.Routes {
				c.hops.expireAll()
			} else if len(changes.Neighbours) > 0 {
				c.hops.expireVia(changes.Neighbours)
			}
		}
	})
	if c.reading {
		c.rereadDue = false
	}
}

// readLocal is a job. If the addresses cannot be read, the earlier ones stay.
func (c *control) readLocal() (apply func()) {
	local, err := c.routes.LocalAddrs()
	return func() {
		if err == nil {
			c.local = local
		}
	}
}

// carrierOf returns the NIC that can put a hop's datagrams on the wire once it has a queue, or nil.
func (c *control) carrierOf(h *hop) *nic {
	for _, n := range c.nics {
		if n.carries(h) {
			return n
		}
	}
	return nil
}

// receiverOf returns the NIC whose program steers a local address to us, or nil.
func (c *control) receiverOf(local netip.Addr) *nic {
	for _, n := range c.nics {
		if n.rings.tx != nil && (!c.wildcard || slices.Contains(n.bound.addrs, local)) {
			return n
		}
	}
	return nil
}

// markMisses sets RSSMiss on the datagrams that another source port might have brought to a ring.
func (c *control) markMisses(fromKernel []device.Datagram) {
	for i := range fromKernel {
		d := &fromKernel[i]
		n := c.receiverOf(d.Local)
		steerable := n != nil && d.ICMP == device.NoICMP && len(d.Payload) > 0 && !meantForKernel(d.Payload)
		from := d.Peer.Addr().WithZone("")
		if !steerable || from.IsLoopback() || slices.Contains(c.local, from) {
			continue
		}
		if c.now >= c.recountAt {
			c.recountAt = c.now + recountInterval
			c.rereadDue = true
		}
		d.RSSMiss = n.queues > 1
		n.missed = d.RSSMiss
	}
}
