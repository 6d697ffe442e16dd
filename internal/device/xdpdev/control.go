package xdpdev

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// watchInterval spaces the checks for announced changes to the kernel's tables.
	watchInterval = 10 * time.Millisecond
	// removalInterval spaces the checks that the interface still exists.
	removalInterval = 100 * time.Millisecond
	// recountInterval spaces the readings of the queue count, whose changes are not announced.
	// They happen only while datagrams come through the kernel.
	recountInterval = time.Second
	// hopLifetime bounds the hops kept for peers that have gone, and the delay in
	// following what the kernel does not announce, such as an ICMP redirect.
	hopLifetime = 30 * time.Second
)

// reattachBackoff spaces the attempts of a device that has lost its queue.
var reattachBackoff = backoff.Policy{First: time.Second, Max: 16 * time.Second}

// control keeps a device attached to the right interface and queues, and its hops fresh. Its
// methods run on the data path, and never wait: whatever may block is a job for the worker.
type control struct {
	host   host
	info   device.Info
	config Config
	rings  *rings
	kernel *fallback

	worker     worker
	attachment attachment
	routes     *route.Table
	watch      *route.Watch
	hops       hopCache
	misses     missTracker

	bound      binding // the last that was tried
	reading    bool    // a job is reading the kernel's tables
	rebinding  bool    // a job is changing the attachment
	unsuited   bool    // the interface has changed, so that the sockets must be opened anew
	retryDelay backoff.Delay

	now, watchedAt, sweptAt, checkedAt, recountAt, retryAt time.Duration
}

// step is called whenever the kernel socket has been polled, with what that gave.
func (c *control) step(now time.Duration, fromKernel []device.Datagram) {
	if c.watch == nil {
		return // the device is closed
	}
	c.now = now
	c.worker.collect()
	for _, q := range c.rings.queues {
		q.renewQuota()
	}
	if c.markMisses(fromKernel) && now >= c.misses.lookAt && !c.config.Ntuple && !c.rebinding {
		c.followMisses()
	}
	if c.rings.retired.Load() > 0 {
		c.closeDrained()
	}
	if now-c.watchedAt >= watchInterval {
		c.watchedAt = now
		if c.watch.Pending() {
			c.readChanges(false)
		}
	}
	if now-c.sweptAt >= hopLifetime {
		c.sweptAt = now
		c.hops.expireAll()
	}
	if now-c.checkedAt >= removalInterval && c.rings.tx != nil {
		c.checkedAt = now
		_ = c.rings.tx.Check() // Err reports it
	}
	if !c.rebinding && c.needsReattach() {
		c.reattach()
	}
}

// readChanges follows the changes that the kernel has announced. With recount, it reads
// the interfaces even if there are none.
func (c *control) readChanges(recount bool) {
	if c.reading {
		return
	}
	host := c.host
	c.reading = c.worker.submit(func() func() {
		changes := c.watch.Poll()
		if changes.Links || recount {
			_ = host.reread(c.routes) // hasPort tells of a failure
		}
		return func() {
			c.reading = false
			c.host = host
			c.checkSockets()
			if host.port.Index == c.bound.port.Index {
				c.info.Queues = visibleQueues(host.port, c.bound.mode)
			}
			if changes.Routes {
				c.hops.expireAll()
			} else if len(changes.Neighbours) > 0 {
				c.hops.expireVia(changes.Neighbours)
			}
		}
	})
}

// checkSockets decides again, since the MTU or the card's ring may have changed.
func (c *control) checkSockets() {
	if c.rings.tx != nil && c.bound.mode == bpf.Native {
		c.unsuited = !c.bound.placement.sameSockets(place(c.config.Attach, c.host.port))
	}
}

// needsReattach reports whether the address has moved to another port, or whether it is time
// to replace a queue that is missing or no longer serves.
func (c *control) needsReattach() bool {
	port, bound := &c.host.port, &c.bound.port
	if port.Index != bound.Index || c.unsuited {
		return true
	}
	// On a member of a bond or bridge, the program takes only frames for the owner's MAC address.
	filterIsStale := port.IsMember() != bound.IsMember() || port.IsMember() && port.Owner.MAC != bound.Owner.MAC
	return c.now >= c.retryAt && (c.rings.tx == nil || c.lostMember() || filterIsStale)
}

// lostMember reports whether what was removed is only a member of the bond or the
// bridge that has our address, which may well have another.
func (c *control) lostMember() bool {
	return c.bound.port.IsMember() && errors.Is(c.rings.tx.Err(), xdp.ErrRemoved)
}

// reattach moves the device to the present port. Until that succeeds, the kernel socket
// carries everything, and Info says why.
func (c *control) reattach() {
	port := c.host.port
	letGo := c.attachment.unsteerAll
	if port.Index != c.bound.port.Index {
		letGo = c.attachment.detach
	}
	c.rebinding = c.worker.submit(func() func() {
		_ = letGo() // the old interface may be gone, with all that there was to undo
		var b binding
		err := c.attachment.net.Do(func() (err error) {
			b, err = c.attach(port, false)
			return err
		})
		return func() { c.reattached(port, b, err) }
	})
	if c.rebinding {
		// A driver in zero-copy mode fails a socket that sends once the program has gone.
		c.rings.transmitOn(nil)
	}
}

// attach is for Open and for jobs. After an error it has left no queue taken. It keeps the
// program, or each further attempt would reset the link twice.
func (c *control) attach(port route.Port, mayWait bool) (binding, error) {
	// A NIC below the program would merge short datagrams too, which the program would take for one.
	if err := c.kernel.socket.SetGRO(!port.GenericOnly); err != nil {
		return binding{}, err
	}
	b, err := c.attachment.attach(port, mayWait)
	if err == nil {
		return b, nil
	}
	_ = c.attachment.unsteerAll() // the first error is the one worth reporting
	if b.queue != nil {
		_, _ = b.queue.close(false)
	}
	return binding{}, err
}

func (c *control) reattached(port route.Port, b binding, err error) {
	c.rebinding = false
	c.unsuited = false
	c.misses = missTracker{}
	for _, q := range c.rings.active() {
		c.rings.retire(q, c.now)
	}
	if err == nil {
		c.bind(b)
		c.readChanges(true) // what changed during the job has not been compared with b
		c.retryDelay = 0
		c.retryAt = c.now + reattachBackoff.First
		return
	}
	if port.Index != c.bound.port.Index {
		c.retryDelay = 0
	}
	c.retryAt = c.now + c.retryDelay.Next(reattachBackoff)
	c.bound.port = port
	c.kernel.setDoorbell(nil)
	c.info.ZeroCopy = false
	c.info.WhyCopyMode = fmt.Sprintf("the kernel carries everything for now: %s: %v", port.Name, err)
}

func (c *control) bind(b binding) {
	c.bound = b
	c.info.Attach = string(b.mode)
	c.info.Queues = visibleQueues(b.port, b.mode)
	c.kernel.setDoorbell(b.doorbell)
	c.rings.add(b.queue)
	c.transmitOn(b.queue)
}

// transmitOn makes q the queue that sends, and the one that Info tells of.
func (c *control) transmitOn(q *queue) {
	c.rings.transmitOn(q.socket)
	c.info.Queue = q.id
	c.info.ZeroCopy, c.info.WhyCopyMode = q.socket.ZeroCopy()
	if c.bound.mode == bpf.Generic {
		c.info.WhyCopyMode = "the program is attached in generic mode: " + c.bound.whyGeneric
	} else if c.bound.placement.WhyCopy != "" {
		c.info.WhyCopyMode = c.bound.placement.WhyCopy
	}
}

// markMisses sets RSSMiss on the datagrams that another source port might have brought to
// a ring, and reports whether there are any.
func (c *control) markMisses(fromKernel []device.Datagram) (missed bool) {
	for i := range fromKernel {
		d := &fromKernel[i]
		steerable := c.rings.tx != nil && d.ICMP == device.NoICMP && len(d.Payload) > 0 && !meantForKernel(d.Payload)
		from := d.Peer.Addr().WithZone("")
		if !steerable || from.IsLoopback() || slices.Contains(c.host.local, from) {
			continue
		}
		if c.now >= c.recountAt {
			c.recountAt = c.now + recountInterval
			c.readChanges(true)
		}
		d.RSSMiss = c.info.Queues > 1
		missed = d.RSSMiss
	}
	return missed
}

// followMisses takes a free queue on which our datagrams keep arriving: as one more if the
// device may have it, and else in place of the one that gets least.
func (c *control) followMisses() {
	active := c.rings.active()
	var weakest *queue
	var hits uint64
	if len(active) == c.config.Queues {
		weakest = slices.MinFunc(active, func(a, b *queue) int { return cmp.Compare(a.hits, b.hits) })
		hits = weakest.hits
	}
	wanted, ended := c.misses.look(c.now, c.attachment.counters(nil).MissedByQueue, hits, rand.Float64())
	if ended {
		for _, q := range active {
			q.hits = 0
		}
	}
	if len(wanted) > 0 {
		c.takeQueue(wanted, weakest)
	}
}

// takeQueue takes the first free queue of some, in place of old unless that is nil.
func (c *control) takeQueue(ids []int, old *queue) {
	c.rebinding = c.worker.submit(func() func() {
		var q *queue
		_ = c.attachment.net.Do(func() error { // a failure leaves q nil
			q = c.attachment.takeAny(ids, old)
			return nil
		})
		return func() {
			c.rebinding = false
			if q == nil {
				return
			}
			c.rings.add(q)
			if old == nil {
				return
			}
			c.rings.retire(old, c.now)
			if c.rings.tx == old.socket {
				c.transmitOn(q)
			}
		}
	})
}

// closeDrained has the worker close a retired queue that has nothing more to receive or send.
func (c *control) closeDrained() {
	var q *queue
	for _, other := range c.rings.queues {
		if other.advance(c.now) {
			q = other
		}
	}
	if q == nil || !c.worker.hasRoom() {
		return
	}
	c.rings.remove(q)
	framesHeld := q.held > 0
	c.worker.submit(func() func() {
		unmap, _ := q.close(framesHeld) // nothing more could be done about an error
		return func() { q.closed(unmap) }
	})
}
