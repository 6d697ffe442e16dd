package udpdev

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func side(addr netip.Addr, inside func(func() error) error) devicetest.Side {
	return devicetest.Side{DSCP: devicetest.DSCP, Inside: inside, Open: func(port uint16) (d device.Device, err error) {
		err = inside(func() error {
			d, err = Open(netip.AddrPortFrom(addr, port), devicetest.DSCP)
			return err
		})
		return d, err
	}}
}

func here(f func() error) error { return f() }

func open(t *testing.T, addr netip.Addr, inside func(func() error) error) *Device {
	t.Helper()
	d, err := side(addr, inside).Open(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d.(*Device)
}

// next returns the first datagram of the next batch.
func next(t *testing.T, d *Device) device.Datagram {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); d.Sleep(time.Until(deadline)) {
		if got := d.Receive(0); len(got) > 0 {
			return got[0]
		}
	}
	t.Fatal("nothing arrived")
	return device.Datagram{}
}

func TestLoopback(t *testing.T) { devicetest.Run(t, side(loopback, here), side(loopback, here)) }

func TestIPv6(t *testing.T) {
	s := side(netip.IPv6Loopback(), labtest.New(t, lab.Config{}).Hosts[0].Do)
	devicetest.Run(t, s, s)
}

func TestVeth(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts
	devicetest.Run(t, side(h[0].Addr, h[0].Do), side(h[1].Addr, h[1].Do))
}

func TestDualStack(t *testing.T) {
	for name, config := range map[string]lab.Config{"IPv4": {}, "IPv6": {IPv6: true}} {
		t.Run(name, func(t *testing.T) {
			h := labtest.New(t, config).Hosts
			wildcard := side(netip.IPv6Unspecified(), h[0].Do)
			wildcard.Addr = h[0].Addr
			devicetest.Run(t, wildcard, side(h[1].Addr, h[1].Do))
		})
	}
}

func TestInfo(t *testing.T) {
	h := labtest.New(t, lab.Config{MTU: 4000}).Hosts[0]
	for addr, want := range map[netip.Addr]device.Info{
		h.Addr:                  {Interface: h.Interface, MaxPayload: 3972},
		loopback:                {Interface: "lo", MaxPayload: 8972},
		netip.IPv4Unspecified(): {MaxPayload: 1472},
		netip.IPv6Unspecified(): {MaxPayload: 1452},
	} {
		got := open(t, addr, h.Do).Info()
		if got.Addr.Addr() != addr || got.Interface != want.Interface || got.MaxPayload != want.MaxPayload {
			t.Errorf("%v: got %+v, want %+v", addr, got, want)
		}
	}
}

func TestWildcardsServeIPv4(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts
	for _, wildcard := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		server, client := open(t, wildcard, h[0].Do), open(t, h[1].Addr, h[1].Do)
		serverAddr, clientAddr := netip.AddrPortFrom(h[0].Addr, server.Info().Addr.Port()), client.Info().Addr
		client.SendTo(serverAddr, netip.Addr{}, []byte("question"))
		server.SendTo(next(t, server).Peer, netip.Addr{}, []byte("answer"))
		if got := next(t, client); got.Peer != serverAddr || string(got.Payload) != "answer" {
			t.Errorf("%v: the client got %+v", wildcard, got)
		}
		client.Close()
		server.SendTo(clientAddr, netip.Addr{}, []byte("late"))
		if got := next(t, server); got.Peer != clientAddr || got.ICMP != device.PortClosed {
			t.Errorf("%v: the server got %+v", wildcard, got)
		}
	}
}

func TestOpenErrors(t *testing.T) {
	taken := open(t, loopback, here).Info().Addr
	before, _ := os.ReadDir("/proc/self/fd")
	for _, c := range []struct {
		addr   netip.AddrPort
		cause  error
		remedy string
	}{
		{taken, unix.EADDRINUSE, "another port"},
		{netip.MustParseAddrPort("203.0.113.77:0"), unix.EADDRNOTAVAIL, "ip address"},
		{netip.MustParseAddrPort("[fe80::1%lo]:0"), unix.EINVAL, "link-local"},
		{netip.AddrPort{}, unix.EINVAL, "give an IPv4 address"},
	} {
		if _, err := Open(c.addr, 0); !errors.Is(err, c.cause) || !strings.Contains(err.Error(), c.remedy) {
			t.Errorf("%v: got %v, want %v and %q", c.addr, err, c.cause, c.remedy)
		}
	}
	open(t, loopback, here).Close()
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before) {
		t.Errorf("descriptors grew from %d to %d", len(before), len(after))
	}
}
