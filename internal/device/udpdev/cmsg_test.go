package udpdev

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestAWildcardAnswersFromTheAddressThatWasDialed(t *testing.T) {
	for name, c := range map[string]struct {
		wildcard netip.Addr
		second   string
	}{
		"IPv4":         {netip.IPv4Unspecified(), "10.77.0.200/16"},
		"IPv4 on [::]": {netip.IPv6Unspecified(), "10.77.0.200/16"},
		"IPv6":         {netip.IPv6Unspecified(), "fd77::200/64"},
	} {
		t.Run(name, func(t *testing.T) {
			second := netip.MustParsePrefix(c.second)
			h := labtest.New(t, lab.Config{IPv6: second.Addr().Is6()}).Hosts
			if err := h[0].AddAddr(h[0].Interface, second); err != nil {
				t.Fatal(err)
			}
			server, client := open(t, c.wildcard, h[0].Do), open(t, h[1].Addr, h[1].Do)
			for _, ip := range []netip.Addr{h[0].Addr, second.Addr()} {
				dialed := netip.AddrPortFrom(ip, server.Info().Addr.Port())
				client.SendTo(dialed, netip.Addr{}, []byte("question"))
				question := next(t, server)
				if question.Local != ip {
					t.Fatalf("what was sent to %v came to %v", ip, question.Local)
				}
				server.SendTo(question.Peer, question.Local, []byte("1"))
				queue(server.OpenPath(device.PathOptions{To: question.Peer, Local: question.Local}), "2")
				gso := server.OpenPath(device.PathOptions{To: question.Peer, Local: question.Local, GSO: true})
				queue(gso, "3")
				queue(gso, "4")
				server.Flush()
				var sources []netip.AddrPort
				for range 100 {
					for _, d := range client.Receive(0) {
						sources = append(sources, d.Peer)
					}
					if len(sources) >= 4 {
						break
					}
					client.Sleep(100 * time.Millisecond)
				}
				if !slices.Equal(sources, slices.Repeat([]netip.AddrPort{dialed}, 4)) {
					t.Errorf("the answers to %v came from %v", dialed, sources)
				}
			}
		})
	}
}

func TestASourceThatTheHostLacksIsNamed(t *testing.T) {
	for lacking, config := range map[string]lab.Config{"10.77.0.200": {}, "fd77::200": {IPv6: true}} {
		h := labtest.New(t, config).Hosts
		d := open(t, netip.IPv6Unspecified(), h[0].Do)
		d.SendTo(netip.AddrPortFrom(h[1].Addr, 7), netip.MustParseAddr(lacking), []byte("lost"))
		if got := next(t, d); got.ICMP != device.NoSource {
			t.Errorf("from %s: got %+v", lacking, got)
		}
	}
}

func FuzzControl(f *testing.F) {
	for _, source := range []string{"192.0.2.1", "2001:db8::1"} {
		var c control
		at := c.putSource(netip.MustParseAddr(source))
		at = c.putClass(at, unix.AF_INET, 3)
		at = c.putClass(at, unix.AF_INET6, 3)
		_, end := c.put(at, unix.SOL_UDP, unix.UDP_GRO, mergedLen)
		f.Add(c[:end])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		info := parseControl(b)
		var c control
		if again := parseControl(c[:c.putSource(info.local)]); again.local != info.local || info.segment < 0 || info.ecn > device.CE {
			t.Errorf("%x parses as %+v, and its address then as %v", b, info, again.local)
		}
	})
}
