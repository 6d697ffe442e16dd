package hwtest

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A stack builds interfaces on top of each other, on a host that has the NICs eth1 and eth2.
type stack struct {
	t    *testing.T
	host *lab.Host
}

func named(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

func (s stack) link(name string) netlink.Link { return linkOf(s.t, s.host, name) }

// add skips the test if the kernel lacks the type of link. The guests' kernel has them all.
func (s stack) add(link netlink.Link, members ...string) string {
	h := s.host.Netlink()
	err := h.LinkAdd(link)
	if errors.Is(err, unix.EOPNOTSUPP) {
		s.t.Skipf("this kernel has no %s interfaces: make test-all runs the test in a guest", link.Type())
	}
	check(s.t, err)
	for _, name := range members {
		member := s.link(name)
		check(s.t, errors.Join(h.LinkSetDown(member), h.LinkSetMaster(member, link), h.LinkSetUp(member)))
	}
	check(s.t, h.LinkSetUp(link))
	return link.Attrs().Name
}

func (s stack) bridge(members ...string) string {
	return s.add(&netlink.Bridge{LinkAttrs: named("br0")}, members...)
}

func (s stack) vlan(parent string) string {
	vlan := &netlink.Vlan{LinkAttrs: named(parent + ".7"), VlanId: 7}
	vlan.ParentIndex = s.link(parent).Attrs().Index
	return s.add(vlan)
}

func (s stack) bond(mode netlink.BondMode, members ...string) string {
	bond := netlink.NewLinkBond(named("bond7"))
	bond.Mode = mode
	bond.Miimon = 10
	return s.add(bond, members...)
}

func (s stack) failoverBond() string { return s.bond(netlink.BOND_MODE_ACTIVE_BACKUP, "eth1", "eth2") }

// addUnconnected adds an interface that leads nowhere, like the port of an idle guest.
func (s stack) addUnconnected() string {
	veth := netlink.NewVeth(named("guest0"))
	veth.PeerName = "guest1"
	return s.add(veth)
}

// awaitProgramOn returns once that interface, and no other, has a program.
func (s stack) awaitProgramOn(name string) {
	s.t.Helper()
	eventually(s.t, "the program is on "+name+" alone", func() bool {
		links, err := s.host.Netlink().LinkList()
		for _, link := range links {
			if attrs := link.Attrs(); (attrs.Xdp != nil && attrs.Xdp.Attached) != (attrs.Name == name) {
				return false
			}
		}
		return err == nil
	})
}

// stackedPair builds a stack on two hosts, and joins ends on the interfaces that build
// names. The second uses the kernel, which takes only frames that are right in every field.
func stackedPair(t *testing.T, config lab.Config, first settings, build func(stack) string) (s stack, a, b *end) {
	l, hosts := labHosts(t, config)
	for i, h := range l.Hosts {
		check(t, errors.Join(l.AddInterface(h, "eth1"), l.AddInterface(h, "eth2"), h.SetLink(false)))
		top := build(stack{t: t, host: h})
		addr := inSubnet(l, 0, byte(1+i))
		eventually(t, top+" is up", func() bool { return linkOf(t, h, top).Attrs().RawFlags&unix.IFF_RUNNING != 0 })
		check(t, h.AddAddr(top, addr))
		hosts[i].addr = netip.AddrPortFrom(addr.Addr(), labPort)
	}
	a, b = joinedOn(t, hosts, first, overUDP)
	return stack{t: t, host: l.Hosts[0]}, a, b
}

// wantFastPath checks that a stack takes AF_XDP on the given interface.
func wantFastPath(t *testing.T, port string, build func(stack) string) {
	inBothFamilies(t, func(t *testing.T, config lab.Config) {
		s, a, b := stackedPair(t, config, settings{}, build)
		awaitPath(a, b, xdpBothWays)
		s.awaitProgramOn(port)
	})
}

func TestAddressOnABridge(t *testing.T) {
	wantFastPath(t, "eth1", func(s stack) string { return s.bridge("eth1") })
}

func TestAddressOnABridgeWithSeveralPorts(t *testing.T) {
	wantFastPath(t, "br0", func(s stack) string { return s.bridge("eth1", s.addUnconnected()) })
}

func TestBridgeGainsAndLosesAPort(t *testing.T) {
	s, a, b := stackedPair(t, lab.Config{Bridge: true}, overXDP, func(s stack) string { return s.bridge("eth1") })
	// Unless its MAC address is set, a bridge takes the lowest of those of its ports.
	check(t, s.host.Netlink().LinkSetHardwareAddr(s.link("br0"), s.link("br0").Attrs().HardwareAddr))
	awaitPath(a, b, xdpBothWays)
	check(t, s.host.Netlink().LinkSetMaster(s.link(s.addUnconnected()), s.link("br0")))
	s.awaitProgramOn("br0")
	awaitPath(a, b, xdpBothWays)
	check(t, s.host.Netlink().LinkDel(s.link("guest0")))
	s.awaitProgramOn("eth1")
	awaitPath(a, b, xdpBothWays)
}

func TestTunnelGetsUDPAndTheReason(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{})
	addr := inSubnet(l, 0, 1)
	check(t, l.Hosts[0].AddAddr(stack{t: t, host: l.Hosts[0]}.add(&netlink.Vxlan{LinkAttrs: named("overlay"), VxlanId: 7}), addr))
	info := hosts[0].spawn(t).open(settings{Addr: netip.AddrPortFrom(addr.Addr(), labPort).String()}).info
	wantMention(t, info.Reason, "overlay is a vxlan interface")
	if info.Device != xnic.DeviceUDP {
		t.Errorf("the endpoint is %v", info)
	}
}

func TestGuestVLAN(t *testing.T) {
	wantFastPath(t, "eth1", func(s stack) string { return s.vlan("eth1") })
}

func TestGuestVLANOnABridgeOnABond(t *testing.T) {
	wantFastPath(t, "eth1", func(s stack) string { return s.vlan(s.bridge(s.failoverBond())) })
}

func TestGuestVLANOnAVLAN(t *testing.T) {
	wantFastPath(t, "eth1.7.7", func(s stack) string { return s.vlan(s.vlan("eth1")) })
}

func TestGuestBalancingBond(t *testing.T) {
	wantFastPath(t, "bond7", func(s stack) string { return s.bond(netlink.BOND_MODE_BALANCE_XOR, "eth1") })
}

func TestGuestBondFailover(t *testing.T) {
	s, a, b := stackedPair(t, lab.Config{Bridge: true}, overXDP, stack.failoverBond)
	awaitPath(a, b, xdpBothWays)
	for _, step := range []struct{ fails, takesOver string }{{"eth1", "eth2"}, {"eth2", "eth1"}} {
		s.awaitProgramOn(step.fails)
		check(t, s.host.Netlink().LinkSetDown(s.link(step.fails)))
		exchange(a, b, mixedSizes(a), 2)
		awaitPath(a, b, xdpBothWays)
		s.awaitProgramOn(step.takesOver)
		check(t, s.host.Netlink().LinkSetUp(s.link(step.fails)))
	}
}
