package hwtest

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

var routeTo = newRole("network-route", func(a *agent, peer int) (xnic.Route, error) {
	route, ok := a.Route(peer)
	if !ok {
		return route, xnic.ErrUnknownPeer
	}
	return route, nil
})

// inBothFamilies runs a test with bridged labs of each IP version.
func inBothFamilies(t *testing.T, test func(*testing.T, lab.Config)) {
	t.Run("IPv4", func(t *testing.T) { test(t, lab.Config{Bridge: true}) })
	t.Run("IPv6", func(t *testing.T) { test(t, lab.Config{Bridge: true, IPv6: true}) })
}

// joinedOn opens and joins an end on each of the first two hosts.
func joinedOn(t *testing.T, hosts []*host, first, second settings) (a, b *end) {
	t.Helper()
	a, b = hosts[0].spawn(t).open(first), hosts[1].spawn(t).open(second)
	join(a, b)
	return a, b
}

// A dataPath says whether the datagrams of an AF_XDP device leave and arrive through AF_XDP or through the kernel.
type dataPath struct{ out, in xnic.Device }

var (
	xdpBothWays = dataPath{out: xnic.DeviceXDP, in: xnic.DeviceXDP}
	xdpInOnly   = dataPath{out: xnic.DeviceUDP, in: xnic.DeviceXDP}
)

// awaitPath returns once a's counters show that a round of short messages has gone
// by that path, and then sends messages of every class.
func awaitPath(a, b *end, want dataPath) {
	a.t.Helper()
	const messages = 50
	side := func(xdp, kernel uint64) xnic.Device {
		switch {
		case xdp >= messages && kernel == 0:
			return xnic.DeviceXDP
		case kernel >= messages && xdp == 0:
			return xnic.DeviceUDP
		}
		return ""
	}
	eventually(a.t, fmt.Sprintf("the traffic of %v takes the path %+v", a.info, want), func() bool {
		old := a.stats().Device
		exchange(a, b, slices.Repeat([]int{8}, messages), 1)
		s := a.stats().Device
		return want == dataPath{
			out: side(s.XDPSent-old.XDPSent, s.KernelSent-old.KernelSent),
			in:  side(s.XDPReceived-old.XDPReceived, s.KernelReceived-old.KernelReceived),
		}
	})
	exchange(a, b, []int{a.info.ShortLimit, a.info.EagerLimit, a.info.EagerLimit + 1}, 2)
}

func linkOf(t *testing.T, h *lab.Host, name string) netlink.Link {
	t.Helper()
	link, err := h.Netlink().LinkByName(name)
	check(t, err)
	return link
}

// inSubnet returns address n of a further subnet, in the family of the lab.
func inSubnet(l *lab.Lab, subnet, n byte) netip.Prefix {
	if l.Hosts[0].Addr.Is4() {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 78, subnet, n}), 24)
	}
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfd, 0x78, 0, subnet, 15: n}), 64)
}

func only(addr netip.Addr) *net.IPNet { return netlink.NewIPNet(addr.AsSlice()) }

func TestIPv6(t *testing.T) {
	native := settings{Device: xnic.DeviceXDP, Attach: xnic.AttachNative}
	for name, second := range map[string]settings{"generic": overXDP, "native": native, "kernel": overUDP} {
		t.Run(name, func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{IPv6: true})
			a, b := joinedOn(t, hosts, overXDP, second)
			exchangeBoundaries(a, b) // a kernel checks the checksum of every size
			a.wantCarriedBy(xnic.DeviceXDP)
			b.wantCarriedBy(second.Device)
		})
	}
}
