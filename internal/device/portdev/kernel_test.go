//go:build dpdk

package portdev

import (
	"errors"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// echo opens a device that returns each datagram, until the test ends.
func echo(t *testing.T, driver string, h *lab.Host, config Config) {
	var d *Device
	labtest.Do(t, h, func() (err error) { d, err = OpenDPDK(portArgs(driver, h), config); return err })
	var poller sync.WaitGroup
	poller.Go(func() {
		for start := time.Now(); t.Context().Err() == nil; d.Sleep(time.Second) {
			for _, got := range d.Receive(time.Since(start)) {
				if got.ICMP == device.NoICMP {
					d.SendTo(got.Peer, netip.Addr{}, got.Payload)
				}
			}
		}
	})
	t.Cleanup(func() {
		poller.Wait()
		check(t, d.Close())
	})
}

// ask sends a datagram from the host's kernel, and waits for an answer or an error.
func ask(t *testing.T, h *lab.Host, to netip.AddrPort) error {
	var conn *net.UDPConn
	labtest.Do(t, h, func() (err error) { conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to)); return err })
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err := conn.Write([]byte("Hello"))
	check(t, err)
	_, err = conn.Read(make([]byte, 16))
	return err
}

func TestKernelIsAnswered(t *testing.T) {
	for family, ipv6 := range families {
		for _, driver := range drivers {
			t.Run(family+"/"+driver, func(t *testing.T) {
				hosts := newLab(t, lab.Config{IPv6: ipv6})
				ip, kernel := portAddr(hosts[0]), hosts[1]
				echo(t, driver, hosts[0], Config{Addr: netip.AddrPortFrom(ip, 7400)})

				var said strings.Builder
				ping := exec.Command("ping", "-n", "-c", "2", "-i", "0.01", "-s", "1401", "-w", "20", ip.String())
				ping.Stdout = &said
				ping.Stderr = &said
				if err := kernel.Run(ping); err != nil || strings.Contains(said.String(), "wrong") || strings.Contains(said.String(), "BAD") {
					t.Errorf("ping: %v\n%s", err, &said)
				}
				table, err := kernel.Netlink().NeighList(linkOf(t, kernel).Attrs().Index, netlink.FAMILY_ALL)
				check(t, err)
				if !slices.ContainsFunc(table, func(n netlink.Neigh) bool {
					return n.IP.Equal(ip.AsSlice()) && slices.Equal(n.HardwareAddr, hosts[0].MAC) && n.State == netlink.NUD_REACHABLE
				}) {
					t.Errorf("the kernel's neighbours are %v", table)
				}
				check(t, ask(t, kernel, netip.AddrPortFrom(ip, 7400)))
				if err := ask(t, kernel, netip.AddrPortFrom(ip, 7401)); !errors.Is(err, syscall.ECONNREFUSED) {
					t.Errorf("a closed port gives %v", err)
				}
			})
		}
	}
}

// The far host has no address in the port's subnet.
func TestGateway(t *testing.T) {
	for family, subnet := range subnets {
		t.Run(family, func(t *testing.T) {
			ipv6, bits := family == "IPv6", 24
			if ipv6 {
				bits = 64
			}
			hosts := newLab(t, lab.Config{Hosts: 3, IPv6: ipv6})
			router, far := hosts[1], hosts[2]
			addr, gateway := netip.AddrPortFrom(netip.MustParseAddr(subnet+"1"), 7400), netip.PrefixFrom(netip.MustParseAddr(subnet+"9"), bits)
			check(t, errors.Join(router.AddAddr(router.Interface, gateway), router.Forward()))
			check(t, far.Netlink().RouteAdd(&netlink.Route{Dst: netlink.NewIPNet(addr.Addr().AsSlice()), Gw: router.Addr.AsSlice()}))

			var d *Device
			labtest.Do(t, hosts[0], func() (err error) {
				d, err = OpenDPDK(portArgs("net_af_packet", hosts[0]), Config{Addr: addr, Gateway: gateway})
				return err
			})
			defer d.Close()
			to := netip.AddrPortFrom(far.Addr, 9)
			d.SendTo(to, netip.Addr{}, []byte("Hello"))
			var got []device.Datagram
			for start := time.Now(); len(got) == 0 && time.Since(start) < 20*time.Second; d.Sleep(time.Second) {
				got = d.Receive(time.Since(start))
			}
			if len(got) != 1 || got[0].ICMP != device.PortClosed || got[0].Peer != to || d.neighbours.known[far.Addr] != nil {
				t.Errorf("want the far host's refusal through the router; got %+v, with the neighbours %v", got, d.neighbours.known)
			}
		})
	}
}
