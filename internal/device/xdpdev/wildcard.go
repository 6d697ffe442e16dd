package xdpdev

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/route"
)

// A device on a wildcard address starts with no NIC. Each hop that the worker looks up for a path
// names the interface that leads to the peer and the local address in use. From those the device
// learns its NICs, which then attach as that of any device does after it has lost its queue.
// All hops expire once in each hopLifetime, so an address that none has named since is unused.

const (
	// maxNICs bounds the rings that one goroutine polls, and the memory that they lock.
	maxNICs = 16
	// maxWanted bounds the look-ups for one interface, on a host that answers for a whole subnet.
	maxWanted = 4 * bpf.MaxFlows
)

// A demand is what peers want of an interface, and why some of it cannot be met.
type demand struct {
	index   int
	name    string       // empty until the interface has been read
	wanted  []netip.Addr // the local addresses of the paths that leave by it
	refused []refusal
	removed bool
}

// A refusal says why the kernel keeps one of the wanted addresses.
type refusal struct {
	addr netip.Addr
	why  error
}

// learn notes that a path from a hop's local address leaves by its interface.
func (c *control) learn(h *hop) {
	if !c.wildcard {
		return
	}
	local := h.source
	n := c.nicFor(h.Index)
	if n == nil {
		return
	}
	if !slices.Contains(n.demand.wanted, local) {
		if len(n.demand.wanted) == maxWanted {
			return
		}
		n.demand.wanted = append(n.demand.wanted, local)
		c.rereadDue = true
	}
	if !slices.Contains(n.used, local) {
		n.used = append(n.used, local)
	}
	c.inDemand.Store(true)
}

// forgetUnused drops the addresses that no hop has named since the last call.
func (c *control) forgetUnused() {
	inDemand := false
	for _, n := range c.nics {
		before := len(n.demand.wanted)
		n.demand.wanted = slices.DeleteFunc(n.demand.wanted, func(addr netip.Addr) bool { return !slices.Contains(n.used, addr) })
		n.used = nil
		c.rereadDue = c.rereadDue || len(n.demand.wanted) < before
		inDemand = inDemand || len(n.demand.wanted) > 0
	}
	c.inDemand.Store(inDemand)
}

// nicFor returns nil if the device has no room for another interface. The NIC of one that it has
// left is used again, since its slots cannot be closed while another goroutine may sleep on them.
func (c *control) nicFor(index int) (n *nic) {
	for _, other := range c.nics {
		if other.demand.index == index {
			return other
		}
		if other.isSpare() {
			n = other
		}
	}
	if n == nil && len(c.nics) < maxNICs {
		n = c.addNIC()
	}
	if n != nil {
		n.demand = demand{index: index}
	}
	return n
}

func (n *nic) isSpare() bool {
	return len(n.demand.wanted) == 0 && !n.host.hasPort && n.bound.port.Index == 0 && !n.rebinding
}

// demandReader returns the job that finds out which of the wanted addresses the interface can serve.
func (n *nic) demandReader() job {
	c := n.control
	d := demand{index: n.demand.index, name: n.demand.name, wanted: slices.Clone(n.demand.wanted)}
	h := host{port: n.host.port}
	return func() func() {
		lost := d.read(c.routes, &h, c.config.addrsPerNIC())
		return func() {
			if n.demand.index != d.index {
				return
			}
			d.wanted = slices.DeleteFunc(n.demand.wanted, func(addr netip.Addr) bool { return slices.Contains(lost, addr) })
			n.demand = d
			if !slices.Equal(h.addrs, n.host.addrs) {
				c.hops.expireAll()
			}
			n.setHost(h)
			if h.hasPort || !n.hasQueue { // or else it is about to give up its queue, and will tell then
				n.announce()
			}
		}
	}
}

// read sorts the wanted addresses into those of h, those that are refused, and those that are lost.
func (d *demand) read(routes *route.Table, h *host, most int) (lost []netip.Addr) {
	name, up, whyNone := routes.NameOf(d.index)
	d.removed = errors.Is(whyNone, unix.ENODEV)
	if d.removed {
		return d.wanted
	}
	if whyNone == nil {
		d.name = name
	}
	if whyNone == nil && !up {
		whyNone = errors.New("the interface is down")
	}
	for _, addr := range d.wanted {
		port, err := routes.Port(addr)
		switch {
		case errors.Is(err, unix.EADDRNOTAVAIL):
			lost = append(lost, addr)
			continue
		case whyNone != nil:
			err = whyNone
		case err != nil:
		case port.Owner.Index != d.index:
			err = fmt.Errorf("the address is on %s, but the route to its peers leaves by %s", port.Owner.Name, name)
		case len(h.addrs) == most:
			err = fmt.Errorf("the interface's queue already takes as many addresses as it can, which is %d", most)
		default:
			h.addrs = append(h.addrs, addr)
			h.port = port
			h.hasPort = true
			continue
		}
		d.refused = append(d.refused, refusal{addr: addr, why: err})
	}
	return lost
}

// addrsPerNIC allows for an ntuple rule, which names one address.
func (c *Config) addrsPerNIC() int {
	if c.Ntuple {
		return 1
	}
	return bpf.MaxFlows
}

// leave gives up an interface that serves no address now. It keeps a program whose going
// might reset the link, for as long as there is a link.
func (n *nic) leave() {
	removed := n.demand.removed
	if n.bound.port.Index == 0 || n.onlyKeepsProgram && !removed {
		return
	}
	a := &n.attachment
	n.rebind(func() func() {
		keep := a.program != nil && a.placement.Resets && !removed
		letGo := a.detach
		if keep {
			letGo = a.unsteerAll
		}
		_ = letGo() // the interface may be gone, with all that there was to undo
		return func() {
			n.whyNoQueue = nil
			n.retryAt = n.control.now + 2*retireGrace // by then the old socket has let go of the queue
			n.onlyKeepsProgram = keep
			if !keep {
				n.bound = binding{}
			}
		}
	})
}

// place is the decision for a port. A device on a wildcard address comes to one while the
// host's traffic flows, so it does nothing there that would reset the link, in whichever mode.
func (c *Config) place(port route.Port) Placement {
	p := place(c.Attach, port)
	if !c.Addr.Addr().IsUnspecified() {
		return p
	}
	if p.Resets && port.Card.Attached == "" && len(p.Modes) > 0 {
		p.Modes = nil
		p.Declined = fmt.Sprintf("attaching to %s may reset its link, which only an endpoint that is opened on its address does", port.Name)
		p.Remedy = "xnic keep " + port.Name
	}
	if p.WhyCopy == "" && p.BindDropsCarrier {
		p.WhyCopy = fmt.Sprintf("%s may drop the carrier for each zero-copy socket, so that mode needs an endpoint on the address of %s",
			port.Card.Driver, port.Name)
	}
	return p
}

// checkCapabilities spares a process that could attach nowhere the attempt on each interface.
func checkCapabilities() error {
	const needed = 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	if err == nil && sets[0].Effective&needed != needed {
		return fmt.Errorf("%w; run as root or grant CAP_NET_ADMIN and CAP_NET_RAW", unix.EPERM)
	}
	return nil // If the kernel does not tell, the attempts will.
}
