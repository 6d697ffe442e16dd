package portdev

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The scripted port receives nothing, so the question can have come only through the kernel's interface.
func TestASharedPortHearsTheKernelsNeighbours(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		hosts := labtest.New(t, lab.Config{IPv6: ipv6}).Hosts
		link, err := hosts[0].Netlink().LinkByName(hosts[0].Interface)
		check(t, err)
		wire := &scriptedPort{}
		config := Config{
			Addr: netip.AddrPortFrom(hosts[1].Addr.Next(), 7400), MAC: packet.MAC(hosts[0].MAC), MTU: 1500, SharedWith: link.Attrs().Index,
		}
		var d *Device
		labtest.Do(t, hosts[0], func() (err error) { d, err = Open(wire, config); return err })
		var conn *net.UDPConn
		labtest.Do(t, hosts[1], func() (err error) {
			conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(config.Addr))
			return err
		})
		_, err = conn.Write([]byte{1})
		check(t, err)

		answer := packet.AppendAdvertisement(nil, d.self, packet.Host{MAC: packet.MAC(hosts[1].MAC), Addr: hosts[1].Addr})
		isAnswer := func(frame []byte) bool { return bytes.Equal(frame, answer) }
		for start := time.Now(); !slices.ContainsFunc(wire.out, isAnswer); d.Sleep(time.Second) {
			if time.Since(start) > 20*time.Second {
				t.Fatalf("%v was not advertised", config.Addr)
			}
			d.Receive(time.Since(start))
		}
		check(t, conn.Close())
		check(t, d.Close())
	}
}
