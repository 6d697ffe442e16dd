package xdpdev

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/xdp"
)

// removalInterval spaces the checks that the interface still exists.
const removalInterval = 100 * time.Millisecond

// reattachBackoff spaces the attempts of a NIC that has no queue.
var reattachBackoff = backoff.Policy{First: time.Second, Max: 16 * time.Second}

// A nic is a device's use of one interface. It keeps the local addresses there steered to some
// queues of the right port. Its methods are part of the control plane, and never wait.
type nic struct {
	rings   rings
	host    host
	control *control

	// For a wildcard address only.
	demand           demand
	used             []netip.Addr // the wanted addresses that a hop has named since the last sweep
	onlyKeepsProgram bool         // it has left the interface, as far as that needs no reset

	attachment attachment
	bound      binding // the last that was tried
	doorbell   *bpf.Doorbell
	rebinding  bool // a job is changing the attachment
	unsuited   bool // the interface has changed, so that the sockets must be opened anew
	retryDelay backoff.Delay

	misses missTracker
	missed bool // the kernel socket's last batch had an RSS miss

	// For Info, which still tells after Close what the device had.
	hasQueue      bool
	queue, queues int
	zeroCopy      bool
	whyCopyMode   string
	whyNoQueue    error  // nil unless the last attempt has failed
	announced     string // what Config.OnInterface was last told

	checkedAt, retryAt time.Duration
}

func (c *control) addNIC() *nic {
	n := &nic{control: c, rings: rings{tellsLocal: c.wildcard, retired: &c.retired}}
	n.attachment = attachment{config: c.config, maxPayload: c.info.MaxPayload, socket: c.kernel.socket, routes: c.routes, gro: &c.gro}
	c.nics = append(c.nics, n)
	return n
}

func (n *nic) step() {
	c := n.control
	for _, q := range n.rings.queues {
		q.renewQuota()
	}
	if n.missed && c.now >= n.misses.lookAt && !c.config.Ntuple && !n.rebinding {
		n.followMisses()
	}
	n.missed = false
	if c.retired.Load() > 0 {
		n.closeDrained()
	}
	if c.now-n.checkedAt >= removalInterval && n.rings.tx != nil {
		n.checkedAt = c.now
		_ = n.rings.tx.Check() // Err reports it
	}
	switch {
	case n.rebinding:
	case c.wildcard && !n.host.hasPort:
		n.leave()
	case n.needsReattach():
		n.reattach()
	case n.rings.tx != nil && !slices.Equal(n.host.addrs, n.bound.addrs):
		n.resteer()
	}
}

// carries reports whether a hop's datagrams leave by this NIC.
func (n *nic) carries(h *hop) bool {
	return n.host.hasPort && n.host.port.Owner.Index == h.Index && slices.Contains(n.host.addrs, h.source)
}

// reader returns the job that reads the interface afresh.
func (n *nic) reader() job {
	if n.control.wildcard {
		return n.demandReader()
	}
	host := n.host
	return func() func() {
		_ = host.follow(n.control.routes) // hasPort tells of a failure
		return func() { n.setHost(host) }
	}
}

// setHost decides again, since the MTU or the card's ring may have changed.
func (n *nic) setHost(h host) {
	n.host = h
	if n.rings.tx != nil && n.bound.mode == bpf.Native {
		n.unsuited = !n.bound.placement.sameSockets(n.control.config.place(h.port))
	}
	if h.port.Index == n.bound.port.Index {
		n.queues = visibleQueues(h.port, n.bound.mode)
	}
}

// needsReattach reports whether the address has moved to another port, or whether it is time
// to replace a queue that is missing or no longer serves.
func (n *nic) needsReattach() bool {
	port, bound := &n.host.port, &n.bound.port
	if port.Index != bound.Index || n.unsuited {
		return true
	}
	// On a member of a bond or bridge, the program takes only frames for the owner's MAC address.
	filterIsStale := port.IsMember() != bound.IsMember() || port.IsMember() && port.Owner.MAC != bound.Owner.MAC
	return n.control.now >= n.retryAt && (n.rings.tx == nil || n.outlivesSocket() || filterIsStale)
}

// outlivesSocket reports whether the socket has failed and the device can do without it. A wildcard
// address is on other interfaces too, and a bond or a bridge may well have another member.
func (n *nic) outlivesSocket() bool {
	err := n.rings.tx.Err()
	return err != nil && (n.control.wildcard || n.bound.port.IsMember() && errors.Is(err, xdp.ErrRemoved))
}

// reattach moves to the present port. Until that succeeds, the kernel socket carries
// everything, and Info says why.
func (n *nic) reattach() {
	a := &n.attachment
	port, addrs := n.host.port, n.host.addrs
	letGo := a.unsteerAll
	if port.Index != n.bound.port.Index {
		letGo = a.detach
	}
	n.rebind(func() func() {
		_ = letGo() // the old interface may be gone, with all that there was to undo
		var b binding
		err := a.socket.Net().Do(func() (err error) {
			b, err = a.attach(port, addrs, false)
			return err
		})
		return func() { n.reattached(port, b, err) }
	})
}

// rebind submits a job that unsteers all queues, and retires those once it has run.
func (n *nic) rebind(j job) {
	n.rebinding = n.control.worker.submit(func() func() {
		apply := j()
		return func() {
			n.rebinding = false
			n.unsuited = false
			n.onlyKeepsProgram = false
			n.misses = missTracker{}
			n.hasQueue = false
			n.zeroCopy = false
			n.setDoorbell(nil)
			n.retireAll()
			apply()
			n.announce()
		}
	})
	if n.rebinding {
		// A driver in zero-copy mode fails a socket that sends once the program has gone.
		n.rings.transmitOn(nil)
	}
}

func (n *nic) reattached(port route.Port, b binding, err error) {
	c := n.control
	n.whyNoQueue = err
	if err == nil {
		n.bind(b)
		c.rereadDue = true // what changed during the job has not been compared with b
		c.hops.expireAll() // nobody has confirmed their neighbours
		n.retryDelay = 0
		n.retryAt = c.now + reattachBackoff.First
		return
	}
	if port.Index != n.bound.port.Index {
		n.retryDelay = 0
	}
	n.retryAt = c.now + n.retryDelay.Next(reattachBackoff)
	n.bound.port = port
}

// resteer has the queues take the addresses that the interface is now used for.
func (n *nic) resteer() {
	if n.control.config.Ntuple { // the rule names the address too
		n.reattach()
		return
	}
	addrs := n.host.addrs
	n.rebinding = n.control.worker.submit(func() func() {
		err := n.attachment.resteer(addrs)
		return func() {
			n.rebinding = false
			n.unsuited = n.unsuited || err != nil
			n.bound.addrs = addrs
			n.announce()
		}
	})
}

func (n *nic) bind(b binding) {
	n.bound = b
	n.hasQueue = true
	n.queues = visibleQueues(b.port, b.mode)
	n.setDoorbell(b.doorbell)
	n.rings.add(b.queue)
	n.transmitOn(b.queue)
}

func (n *nic) setDoorbell(doorbell *bpf.Doorbell) {
	n.control.kernel.replaceDoorbell(n.doorbell, doorbell)
	n.doorbell = doorbell
}

// transmitOn makes q the queue that sends, and the one that Info tells of.
func (n *nic) transmitOn(q *queue) {
	n.rings.transmitOn(q.socket)
	n.queue = q.id
	n.zeroCopy, n.whyCopyMode = q.socket.ZeroCopy()
	if n.bound.mode == bpf.Generic {
		n.whyCopyMode = "the program is attached in generic mode: " + n.bound.whyGeneric
	} else if n.bound.placement.WhyCopy != "" {
		n.whyCopyMode = n.bound.placement.WhyCopy
	}
}

func (n *nic) retireAll() {
	for _, q := range n.rings.active() {
		n.rings.retire(q, n.control.now)
	}
}

// close needs the worker to have stopped.
func (n *nic) close() error {
	n.rings.transmitOn(nil)
	n.setDoorbell(nil)
	n.host.hasPort = false
	err := n.attachment.detach()
	n.retireAll()
	for _, q := range slices.Clone(n.rings.queues) {
		n.rings.remove(q)
		unmap, closeErr := q.close(q.held > 0)
		q.closed(unmap)
		err = errors.Join(err, closeErr)
	}
	for _, s := range n.attachment.slots {
		err = errors.Join(err, s.close())
	}
	return err
}

// A host is what a NIC has last read of its host's interfaces. Its slices are never changed.
type host struct {
	addrs   []netip.Addr // those to steer
	port    route.Port
	hasPort bool // if not, port is the last that they had
}

// follow finds the port of the one address, on whichever interface that is now.
func (h *host) follow(routes *route.Table) error {
	port, err := routes.Port(h.addrs[0])
	h.hasPort = err == nil
	if h.hasPort {
		h.port = port
	}
	return err
}

func (h *host) mtu() int { return min(h.port.MTU, h.port.Owner.MTU) }
