package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const linkTimeout = 10 * time.Second

// A Host is a network namespace with loopback and one Ethernet interface.
type Host struct {
	Addr      netip.Addr
	Interface string
	MAC       net.HardwareAddr

	ns  *namespace
	far port // the other end of its veth pair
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

func (h *Host) near() port { return port{ns: h.ns, name: h.Interface} }

// plug creates the veth pair between the host and its far port.
func (h *Host) plug(cfg Config, farMAC net.HardwareAddr) error {
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name = h.Interface
	veth.HardwareAddr = h.MAC
	veth.MTU = cfg.MTU
	veth.NumRxQueues = cfg.Queues
	veth.NumTxQueues = cfg.Queues
	veth.PeerName = h.far.name
	veth.PeerHardwareAddr = farMAC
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
		entry := netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: other.Addr.AsSlice(),
			HardwareAddr: other.MAC}
		if err := h.ns.netlink.NeighAdd(&entry); err != nil {
			return fmt.Errorf("tell %v of %v: %w", h.Addr, other.Addr, err)
		}
	}
	return nil
}

func (h *Host) awaitLink() error { return errors.Join(h.near().await(), h.far.await()) }

// A port is one end of a veth pair.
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

// Netlink returns the means to change the host's links and routes, until the lab closes.
func (h *Host) Netlink() *netlink.Handle { return h.ns.netlink }

// AddInterface gives a host a further interface on the bridge, with no address.
func (l *Lab) AddInterface(h *Host, name string) error {
	if l.bridge == nil {
		return errNoBridge
	}
	nic := Host{Interface: name, ns: h.ns, far: port{ns: l.bridge, name: fmt.Sprintf("%x-%s", []byte(h.MAC[4:]), name)}}
	if err := nic.plug(Config{MTU: l.mtu, Queues: 1}, nil); err != nil {
		return fmt.Errorf("lab: %w", err)
	}
	if err := l.bridge.netlink.LinkSetMaster(nic.far.link(), port{ns: l.bridge, name: bridgeName}.link()); err != nil {
		return fmt.Errorf("lab: add %s to the bridge: %w", nic.far.name, err)
	}
	return errors.Join(nic.far.set(true), nic.SetLink(true))
}

// AddAddr gives an interface of the host an address, and returns once that can be used.
func (h *Host) AddAddr(name string, addr netip.Prefix) error {
	ip := addr.Addr()
	entry := &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(addr.Bits(), ip.BitLen())}}
	if ip.Is6() {
		entry.Flags = unix.IFA_F_NODAD
		conf := "ipv6/conf/" + name
		if err := h.ns.sysctl(conf+"/accept_dad=0", conf+"/router_solicitations=0", conf+"/disable_ipv6=0"); err != nil {
			return err
		}
	}
	if err := h.ns.netlink.AddrAdd(port{ns: h.ns, name: name}.link(), entry); err != nil {
		return fmt.Errorf("assign %v: %w", addr, err)
	}
	// The kernel takes up an IPv6 address in the background.
	for deadline := time.Now().Add(linkTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if routes, err := h.ns.netlink.RouteGet(ip.AsSlice()); err == nil && routes[0].Type == unix.RTN_LOCAL {
			return nil
		}
	}
	return fmt.Errorf("%v is not in use after %v", addr, linkTimeout)
}

// Forward makes the host a router. It sends no IPv4 redirects.
func (h *Host) Forward() error {
	return h.ns.sysctl("ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1",
		"ipv4/conf/all/send_redirects=0", "ipv4/conf/"+h.Interface+"/send_redirects=0")
}

// Sysctl applies settings of the form PATH=VALUE under /proc/sys/net, of which each host has its own.
func (h *Host) Sysctl(settings ...string) error { return h.ns.sysctl(settings...) }

func (ns *namespace) sysctl(settings ...string) error {
	return ns.do(func() (err error) {
		for _, s := range settings {
			path, value, _ := strings.Cut(s, "=")
			err = errors.Join(err, os.WriteFile("/proc/sys/net/"+path, []byte(value), 0))
		}
		return err
	})
}
