// Package lab builds throw-away hosts for tests and benchmarks.
//
// A host is a network namespace with no name. Only descriptors and processes
// hold it, so nothing outlives its creator, however that ends.
package lab

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
)

// Interface is the name of every host's first Ethernet interface.
const Interface = "eth0"

const (
	subnetBits  = 16
	subnetBits6 = 64
	bridgeName  = "bridge"
	maxHosts    = 1023 // the ports of a Linux bridge

	// All namespaces share one neighbour table, which by default starts to evict at 512
	// entries and refuses more than 1024. Permanent entries do not count, so labs of these
	// sizes do without ARP. Beyond them, an entry for each pair would take too long.
	minStaticHosts, maxStaticHosts = 17, 256
)

// Config describes a lab. The zero value is two hosts on a veth pair.
type Config struct {
	Hosts  int  // default 2
	Queues int  // of each interface, in each direction; default 1
	MTU    int  // default 1500
	Bridge bool // join the hosts by a bridge; implied unless there are two
	IPv6   bool // give the hosts IPv6 addresses instead

	// Emulate joins the hosts by the emulator in place of a bridge, for SetPath. It carries only unicast frames.
	Emulate bool
}

// A Lab is a set of hosts on the subnet 10.77.0.0/16, or fd77::/64.
type Lab struct {
	Hosts []*Host

	mtu      int
	bridge   *namespace     // nil on a veth pair, and with the emulator
	emulator *switchProcess // nil without Config.Emulate
	reaper   *reaper
	scripts  []*os.File
}

// New builds a lab, and returns once its links carry traffic.
// Without privileges the error matches os.ErrPermission.
func New(cfg Config) (*Lab, error) {
	cfg.Hosts = cmp.Or(cfg.Hosts, 2)
	cfg.Queues = cmp.Or(cfg.Queues, 1)
	cfg.MTU = cmp.Or(cfg.MTU, 1500)
	if cfg.Hosts < 1 || cfg.Hosts > maxHosts {
		return nil, fmt.Errorf("lab: %d hosts asked for, but a lab has 1 to %d", cfg.Hosts, maxHosts)
	}
	if cfg.Emulate && (cfg.Bridge || cfg.Hosts > maxStaticHosts) {
		return nil, fmt.Errorf("lab: the emulator replaces the bridge, and joins at most %d hosts", maxStaticHosts)
	}
	l := &Lab{mtu: cfg.MTU}
	if err := l.build(cfg); err != nil {
		l.Close()
		return nil, fmt.Errorf("lab: %w", err)
	}
	return l, nil
}

// Close kills every process on the hosts and lets go of the namespaces.
func (l *Lab) Close() error {
	var err error
	if l.reaper != nil {
		err = l.reaper.close()
		l.reaper = nil
	}
	for _, script := range l.scripts {
		script.Close()
	}
	for _, h := range l.Hosts {
		err = errors.Join(err, h.ns.close())
	}
	if l.bridge != nil {
		err = errors.Join(err, l.bridge.close())
	}
	if l.emulator != nil {
		err = errors.Join(err, l.emulator.close())
	}
	return err
}

func hostAddr(index int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 77, byte((index + 1) >> 8), byte(index + 1)})
}

func hostAddr6(index int) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfd, 0x77, 14: byte((index + 1) >> 8), byte(index + 1)})
}

func (l *Lab) build(cfg Config) (err error) {
	for i := range cfg.Hosts {
		ns, err := newNamespace()
		if err != nil {
			return err
		}
		addr := hostAddr(i)
		mac := append(net.HardwareAddr{2, 0}, addr.AsSlice()...)
		if cfg.IPv6 {
			addr = hostAddr6(i)
		}
		l.Hosts = append(l.Hosts, &Host{Addr: addr, Interface: Interface, MAC: mac, ns: ns})
	}
	l.reaper, err = startReaper(l.Hosts)
	if err != nil {
		return err
	}
	wire := l.wirePair
	if cfg.Emulate {
		wire = l.wireEmulator
	} else if cfg.Bridge || cfg.Hosts != 2 {
		wire = l.wireBridge
	}
	if err := wire(cfg); err != nil {
		return err
	}
	for _, h := range l.Hosts {
		if err := h.near().set(true); err != nil {
			return err
		}
	}
	for _, h := range l.Hosts {
		if err := errors.Join(h.awaitLink(), h.assignAddr()); err != nil {
			return err
		}
		if cfg.Emulate || cfg.Hosts >= minStaticHosts && cfg.Hosts <= maxStaticHosts {
			if err := h.learnNeighbours(l.Hosts); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Lab) wirePair(cfg Config) error {
	a := l.Hosts[0]
	b := l.Hosts[1]
	a.far = b.near()
	b.far = a.near()
	return a.plug(cfg, b.MAC)
}

func (l *Lab) wireBridge(cfg Config) (err error) {
	l.bridge, err = newNamespace()
	if err != nil {
		return err
	}
	// Snooping would have the bridge send reports of its own.
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = bridgeName
	bridge.Flags = net.FlagUp
	if err := l.bridge.netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("create a bridge: %w", err)
	}
	for i, h := range l.Hosts {
		h.far = port{ns: l.bridge, name: fmt.Sprint("port", i)}
		if err := h.plug(cfg, nil); err != nil {
			return err
		}
		if err := l.bridge.netlink.LinkSetMaster(h.far.link(), bridge); err != nil {
			return fmt.Errorf("add %s to the bridge: %w", h.far.name, err)
		}
		if err := h.far.set(true); err != nil {
			return err
		}
	}
	return nil
}
