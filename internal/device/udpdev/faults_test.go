package udpdev

import (
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// queue reports false if the device has no frame.
func queue(p device.Path, payload string) bool {
	frames := make([][]byte, 1)
	n := p.Reserve(frames, len(payload))
	copy(frames[0], payload)
	p.Commit(frames[:n])
	return n == 1
}

func TestUnreachable(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts
	labtest.Do(t, h[0], func() error {
		return os.WriteFile("/proc/sys/net/ipv4/neigh/"+h[0].Interface+"/retrans_time_ms", []byte("20"), 0)
	})
	a, b := open(t, h[0].Addr, h[0].Do), open(t, h[1].Addr, h[1].Do)
	for why, addr := range map[string]string{"no route": "10.99.0.1:7", "no ARP reply": "10.77.0.99:7", "other family": "[fd00::1]:7"} {
		lost := netip.MustParseAddrPort(addr)
		queue(a.OpenPath(device.PathOptions{To: lost}), why)
		queue(a.OpenPath(device.PathOptions{To: b.Info().Addr}), "behind "+why)
		a.Flush()
		want := device.NoRoute
		if why == "no ARP reply" {
			want = device.Unreachable
		}
		if got := next(t, a); got.ICMP != want || got.Peer != lost || string(got.Payload) != why {
			t.Errorf("%s: got %+v", why, got)
		}
		if got := next(t, b); string(got.Payload) != "behind "+why {
			t.Errorf("%s: the other peer got %+v", why, got)
		}
	}
}

func TestOversizeIsNeverFragmented(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts
	a, b := open(t, h[0].Addr, h[0].Do), open(t, h[1].Addr, h[1].Do)
	a.SendTo(b.Info().Addr, netip.Addr{}, make([]byte, a.Info().MaxPayload+1))
	if s, got := a.Stats(), a.Receive(0); s.SendDropped != 1 || s.KernelSent != 0 || len(got) != 0 {
		t.Errorf("counted %+v, received %+v", s, got)
	}
}

func TestTruncatedIsDroppedAndCounted(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	a.SendTo(b.Info().Addr, netip.Addr{}, make([]byte, b.Info().MaxPayload+1))
	a.SendTo(b.Info().Addr, netip.Addr{}, []byte("fits"))
	if got, s := next(t, b), b.Stats(); string(got.Payload) != "fits" || s.ReceiveDropped != 1 || s.KernelReceived != 1 {
		t.Errorf("got %d bytes, counted %+v", len(got.Payload), s)
	}
}

func TestOverflowIsCounted(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	if err := unix.SetsockoptInt(b.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4096); err != nil {
		t.Fatal(err)
	}
	for range 100 {
		a.SendTo(b.Info().Addr, netip.Addr{}, make([]byte, 1000))
	}
	if s := b.Stats(); s.ReceiveDropped == 0 {
		t.Errorf("counted %+v", s)
	}
}

func TestFullSendBufferLosesNothing(t *testing.T) {
	l := labtest.New(t, lab.Config{})
	h := l.Hosts
	a := open(t, h[0].Addr, h[0].Do)
	if err := unix.SetsockoptInt(a.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4096); err != nil {
		t.Fatal(err)
	}
	// Datagrams that wait for ARP stay charged to the socket.
	path := a.OpenPath(device.PathOptions{To: netip.MustParseAddrPort("10.77.0.99:7")})
	for queue(path, string(make([]byte, 1000))) {
		continue
	}
	if again, s := a.Flush(), a.Stats(); !again || s.KernelSent >= device.MaxBatch || s.SendDropped != 0 {
		t.Fatalf("Flush gave %v, and counted %+v", again, s)
	}
	if err := unix.SetsockoptInt(a.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20); err != nil {
		t.Fatal(err)
	}
	if again, s := a.Flush(), a.Stats(); again || s.KernelSent != device.MaxBatch || !queue(path, "") {
		t.Errorf("with room again, Flush gave %v, and counted %+v", again, s)
	}
}

func TestAnExtraPortsICMPErrorsComeWhenItIsReleased(t *testing.T) {
	a, gone := open(t, loopback, here), open(t, loopback, here)
	to := gone.Info().Addr
	gone.Close()
	path := a.OpenPath(device.PathOptions{To: to, SourcePort: 1})
	queue(path, "anyone?")
	a.Flush()
	path.Release()
	if got := next(t, a); got.ICMP != device.PortClosed || got.Peer != to || string(got.Payload) != "anyone?" {
		t.Errorf("got %+v", got)
	}
}
