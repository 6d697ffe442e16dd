//go:build dpdk

package portdev

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

var (
	drivers  = []string{"net_af_xdp", "net_af_packet"}
	families = map[string]bool{"IPv4": false, "IPv6": true}
)

func TestConformance(t *testing.T) {
	peers := map[string]func(*lab.Host) devicetest.Side{"UDP": udpSide, "XDP": xdpSide}
	for family, ipv6 := range families {
		for _, driver := range drivers {
			for name, peer := range peers {
				t.Run(family+"/"+driver+"/"+name, func(t *testing.T) {
					hosts := newLab(t, lab.Config{IPv6: ipv6})
					a, b := dpdkSide(driver, hosts[0]), peer(hosts[1])
					// The suite is lopsided. Each pair meets both ways round, once in each family.
					if ipv6 == (name == "UDP") {
						a, b = b, a
					}
					devicetest.Run(t, a, b)
				})
			}
		}
	}
}

// newLab's kernels cut what they send into frames, as a wire would make them.
func newLab(t *testing.T, config lab.Config) []*lab.Host {
	hosts := labtest.New(t, config).Hosts
	for _, h := range hosts {
		check(t, h.Netlink().LinkSetGSOMaxSegs(linkOf(t, h), 1))
	}
	return hosts
}

func linkOf(t *testing.T, h *lab.Host) netlink.Link {
	link, err := h.Netlink().LinkByName(h.Interface)
	check(t, err)
	return link
}

// portAddr is not the host's own address, which would have its kernel answer too.
func portAddr(h *lab.Host) netip.Addr {
	addr := h.Addr
	for range 100 {
		addr = addr.Next()
	}
	return addr
}

func portArgs(driver string, h *lab.Host) []string {
	return []string{"--no-pci", "--no-huge", "--vdev", driver + "0,iface=" + h.Interface}
}

func dpdkSide(driver string, h *lab.Host) devicetest.Side {
	side := sideOn(h, func(port uint16) (device.Device, error) {
		return OpenDPDK(portArgs(driver, h), Config{Addr: netip.AddrPortFrom(portAddr(h), port), DSCP: devicetest.DSCP})
	})
	side.DPDK = true
	return side
}

func udpSide(h *lab.Host) devicetest.Side {
	return sideOn(h, func(port uint16) (device.Device, error) {
		return udpdev.Open(netip.AddrPortFrom(h.Addr, port), devicetest.DSCP)
	})
}

func xdpSide(h *lab.Host) devicetest.Side {
	side := sideOn(h, func(port uint16) (device.Device, error) {
		return xdpdev.Open(xdpdev.Config{Addr: netip.AddrPortFrom(h.Addr, port), DSCP: devicetest.DSCP})
	})
	side.XDP = true
	return side
}

func sideOn(h *lab.Host, open func(port uint16) (device.Device, error)) devicetest.Side {
	return devicetest.Side{DSCP: devicetest.DSCP, Inside: h.Do, Open: func(port uint16) (d device.Device, err error) {
		err = h.Do(func() (err error) { d, err = open(port); return err })
		return devicetest.Steerable(d), err
	}}
}
