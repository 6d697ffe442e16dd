package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"time"

	"github.com/vishvananda/netlink"
)

const linkTimeout = 10 * time.Second

// A Host is a network namespace with loopback and one Ethernet interface.
type Host struct {
	Addr      netip.Addr
	Interface string
	MAC       net.HardwareAddr

	ns  *namespace
	far port // the other end of its cable
}

// Do calls f with the calling goroutine's thread inside the host. Sockets that f
// opens stay on the host, whoever uses them later. Goroutines that f starts are
// outside it.
func (h *Host) Do(f func() error) error { return h.ns.do(f) }

// Start starts cmd inside the host, and the caller waits for it as usual.
// It is killed when the lab closes or this process dies.
func (h *Host) Start(cmd *exec.Cmd) error { return h.ns.start(cmd) }

// Run starts cmd inside the host and waits for it.
func (h *Host) Run(cmd *exec.Cmd) error {
	if err := h.Start(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// SetLink takes the host's interface down, or brings it up and waits until it
// carries traffic, which on a veth pair needs the other host's to be up too.
func (h *Host) SetLink(up bool) error {
	if err := h.near().set(up); err != nil || !up {
		return err
	}
	return h.awaitLink()
}

func (h *Host) near() port { return port{h.ns, h.Interface} }

// plug creates the veth pair between the host and its far port.
func (h *Host) plug(cfg Config, farMAC net.HardwareAddr) error {
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.HardwareAddr, veth.MTU = h.Interface, h.MAC, cfg.MTU
	veth.NumRxQueues, veth.NumTxQueues = cfg.Queues, cfg.Queues
	veth.PeerName, veth.PeerHardwareAddr = h.far.name, farMAC
	veth.PeerNamespace = netlink.NsFd(h.far.ns.handle)
	if err := h.ns.netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("create a veth pair with MTU %d and %d queues: %w", cfg.MTU, cfg.Queues, err)
	}
	return nil
}

func (h *Host) assignAddr() error {
	bits := subnetBits
	if h.Addr.Is6() {
		bits = subnetBits6
	}
	return h.AddAddr(h.Interface, netip.PrefixFrom(h.Addr, bits))
}

func (h *Host) learnNeighbours(hosts []*Host) error {
	link, err := h.ns.netlink.LinkByName(h.Interface)
	if err != nil {
		return fmt.Errorf("find the interface of %v: %w", h.Addr, err)
	}
	for _, other := range hosts {
		if other == h {
			continue
		}
		entry := netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: other.Addr.AsSlice(), HardwareAddr: other.MAC}
		if err := h.ns.netlink.NeighAdd(&entry); err != nil {
			return fmt.Errorf("tell %v of %v: %w", h.Addr, other.Addr, err)
		}
	}
	return nil
}

func (h *Host) awaitLink() error { return errors.Join(h.near().await(), h.far.await()) }

// A port is one end of a cable.
type port struct {
	ns   *namespace
	name string
}

// link names the port to netlink, which looks up the index.
func (p port) link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: p.name}}
}

func (p port) set(up bool) error {
	change := p.ns.netlink.LinkSetDown
	if up {
		change = p.ns.netlink.LinkSetUp
	}
	if err := change(p.link()); err != nil {
		return fmt.Errorf("switch %s: %w", p.name, err)
	}
	return nil
}

// await waits until the kernel has acted on the carrier, up to a second after it
// came. Before that, the port drops what it is given and a bridge ignores it.
func (p port) await() error {
	for deadline := time.Now().Add(linkTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		link, err := p.ns.netlink.LinkByName(p.name)
		if err != nil {
			return fmt.Errorf("read the state of %s: %w", p.name, err)
		}
		if link.Attrs().OperState == netlink.OperUp {
			return nil
		}
	}
	return fmt.Errorf("%s has no carrier after %v", p.name, linkTimeout)
}
