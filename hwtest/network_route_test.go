package hwtest

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// routedLab puts the first two hosts on subnets of their own. The others are routers
// between those, and the first of them is in use.
func routedLab(t *testing.T, config lab.Config, routers int) (*lab.Lab, []*host) {
	config.Hosts = 2 + routers
	l, hosts := labHosts(t, config)
	for i, h := range l.Hosts[:2] {
		addr := inSubnet(l, byte(i), 100)
		check(t, h.AddAddr(h.Interface, addr))
		hosts[i].addr = netip.AddrPortFrom(addr.Addr(), labPort)
		for r, router := range l.Hosts[2:] {
			check(t, router.AddAddr(router.Interface, inSubnet(l, byte(i), byte(1+r))))
			check(t, router.Forward())
		}
	}
	useRouter(t, l, 0)
	return l, hosts
}

func useRouter(t *testing.T, l *lab.Lab, r byte) {
	for i, h := range l.Hosts[:2] {
		route := netlink.Route{Dst: only(inSubnet(l, byte(1-i), 100).Addr()), Gw: inSubnet(l, byte(i), 1+r).Addr().AsSlice()}
		check(t, h.Netlink().RouteReplace(&route))
	}
}

// neighbourOf returns a host's entry for addr, which is empty if it has none.
func neighbourOf(t *testing.T, h *lab.Host, addr netip.Addr) *netlink.Neigh {
	entries, err := h.Netlink().NeighList(0, netlink.FAMILY_ALL)
	check(t, err)
	if i := slices.IndexFunc(entries, func(n netlink.Neigh) bool { return n.IP.Equal(addr.AsSlice()) }); i >= 0 {
		return &entries[i]
	}
	return new(netlink.Neigh)
}

// The old gateway keeps working, so no loss gives the change away.
func TestNewGatewayIsFollowed(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, config lab.Config) {
		l, hosts := routedLab(t, config, 2)
		a, b := joinedOn(t, hosts, overXDP, overXDP)
		awaitPath(a, b, xdpBothWays)
		useRouter(t, l, 1)
		forwarded := func(r *lab.Host) uint64 { return linkOf(t, r, r.Interface).Attrs().Statistics.TxPackets }
		eventually(t, "only the new gateway forwards", func() bool {
			old, fresh := forwarded(l.Hosts[2]), forwarded(l.Hosts[3])
			awaitPath(a, b, xdpBothWays)
			return forwarded(l.Hosts[2])-old < 10 && forwarded(l.Hosts[3])-fresh > 100
		})
	})
}

// The gateway does not announce its new address, and has no cause to ask for ours.
func TestSilentChangeOfTheGatewaysMAC(t *testing.T) {
	l, hosts := routedLab(t, lab.Config{}, 1)
	a, b := joinedOn(t, hosts, overXDP, overXDP)
	awaitPath(a, b, xdpBothWays)
	router := l.Hosts[2]
	link := linkOf(t, router, router.Interface)
	check(t, router.Netlink().LinkSetHardwareAddr(link, net.HardwareAddr{2, 0xff, 0, 0, 0, 1}))
	for i, h := range l.Hosts[:2] {
		entry := netlink.Neigh{
			LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: hosts[i].addr.Addr().AsSlice(),
			HardwareAddr: h.MAC,
		}
		check(t, router.Netlink().NeighSet(&entry))
	}
	exchange(a, b, []int{8}, 1)
	awaitPath(a, b, xdpBothWays)
}

func TestNeighbourIsKeptFresh(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, config lab.Config) {
		l, hosts := labHosts(t, config)
		a, b := joinedOn(t, hosts, overXDP, overXDP)
		h := l.Hosts[0]
		peer := l.Hosts[1].Addr
		age := func(n *netlink.Neigh) error { n.State = netlink.NUD_STALE; return h.Netlink().NeighSet(n) }
		for _, invalidate := range []func(*netlink.Neigh) error{age, h.Netlink().NeighDel} {
			awaitPath(a, b, xdpBothWays)
			check(t, invalidate(neighbourOf(t, h, peer)))
			eventually(t, "the neighbour is confirmed", func() bool {
				exchange(a, b, []int{8}, 1)
				return neighbourOf(t, h, peer).State == netlink.NUD_REACHABLE
			})
		}
		awaitPath(a, b, xdpBothWays)
	})
}

// A rule for the endpoint's address sends its traffic out of another NIC, and replies
// still come to the first.
func TestRouteMovesToAnotherNIC(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, config lab.Config) {
		const table = 7
		l, hosts := labHosts(t, config)
		h, peer := l.Hosts[0], l.Hosts[1]
		check(t, l.AddInterface(h, "eth1"))
		check(t, h.AddAddr("eth1", inSubnet(l, 0, 1)))
		// In IPv4 either NIC would answer for the address.
		entry := netlink.Neigh{
			LinkIndex: linkOf(t, peer, peer.Interface).Attrs().Index, State: netlink.NUD_PERMANENT,
			IP: h.Addr.AsSlice(), HardwareAddr: h.MAC,
		}
		check(t, peer.Netlink().NeighSet(&entry))
		second := linkOf(t, h, "eth1").Attrs().Index
		entry = netlink.Neigh{LinkIndex: second, State: netlink.NUD_PERMANENT, IP: peer.Addr.AsSlice(), HardwareAddr: peer.MAC}
		check(t, h.Netlink().NeighSet(&entry))
		check(t, h.Netlink().RouteAdd(&netlink.Route{Dst: only(peer.Addr), LinkIndex: second, Table: table}))
		a, b := joinedOn(t, hosts, overXDP, overXDP)
		awaitPath(a, b, xdpBothWays)

		rule := netlink.NewRule()
		rule.Src = only(h.Addr)
		rule.Table = table
		check(t, h.Netlink().RuleAdd(rule))
		awaitPath(a, b, xdpInOnly)
		check(t, h.Netlink().RuleDel(rule))
		awaitPath(a, b, xdpBothWays)
	})
}

func TestEachNICHasItsOwnEndpoint(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Bridge: true, IPv6: true})
	a, b := joinedOn(t, hosts, overXDP, overXDP)
	for i, h := range l.Hosts {
		addr := inSubnet(l, 0, byte(1+i))
		check(t, l.AddInterface(h, "eth1"))
		check(t, h.AddAddr("eth1", addr))
		hosts[i].addr = netip.AddrPortFrom(addr.Addr(), labPort)
	}
	c, d := joinedOn(t, hosts, overXDP, overXDP)
	awaitPath(a, b, xdpBothWays)
	awaitPath(c, d, xdpBothWays)
	if a.info.Interface != "eth0" || c.info.Interface != "eth1" {
		t.Errorf("the endpoints are %v and %v", a.info, c.info)
	}
}

// The peer's kernel takes only frames for its own address, and a switch learns ours from our frames.
func TestOwnMACChanges(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Bridge: true})
	a, b := joinedOn(t, hosts, overXDP, overUDP)
	awaitPath(a, b, xdpBothWays)
	for i, h := range l.Hosts {
		mac := net.HardwareAddr{2, 0xff, 0, 0, 0, byte(i)}
		check(t, h.Netlink().LinkSetHardwareAddr(linkOf(t, h, h.Interface), mac))
		eventually(t, "the peer has learnt the address", func() bool {
			awaitPath(a, b, xdpBothWays)
			return slices.Equal(neighbourOf(t, l.Hosts[1-i], h.Addr).HardwareAddr, mac)
		})
	}
	b.wantCarriedBy(xnic.DeviceUDP)
}
