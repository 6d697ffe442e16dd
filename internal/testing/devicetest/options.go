package devicetest

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/device"
)

// sourceOf sends a datagram on a path, and returns where it seems to come from.
func sourceOf(t *testing.T, from, to *end, path device.Path) (source netip.AddrPort) {
	t.Helper()
	from.queue(t, path, []byte("Who?"))
	from.flush(t)
	await(t, "the datagram to arrive", func() bool {
		for _, d := range to.receive() {
			source = d.Peer
		}
		return source.IsValid()
	})
	return source
}

func testSourcePorts(t *testing.T, a, b *end) {
	from := func(port int) device.Path { return a.OpenPath(device.PathOptions{To: b.addr, SourcePort: port}) }
	first, second, shared := from(1), from(2), from(1)
	if (first == nil) != a.side.Portable {
		t.Fatalf("the path from an extra port is %v", first)
	}
	if first == nil {
		return
	}
	sent, received := a.carried()
	one, two := sourceOf(t, a, b, first), sourceOf(t, a, b, second)
	if one.Addr() != a.addr.Addr() || two.Addr() != a.addr.Addr() || one == two || one == a.addr || two == a.addr {
		t.Errorf("the extra ports of %v send from %v and %v", a.addr, one, two)
	}
	if !a.carriedSince(sent, received, 2, 0) {
		t.Errorf("they took another way than the path itself: %+v", a.Stats())
	}
	first.Release()
	if got := sourceOf(t, a, b, shared); got != one {
		t.Errorf("a port that two paths share went from %v to %v", one, got)
	}
	a.queue(t, second, []byte("Last"))
	second.Release()
	shared.Release()
	a.flush(t)
	await(t, "what a released path had queued", func() bool { return len(b.receive()) > 0 })
	deliver(t, a, b, []byte("Home"))
}

func testViaKernel(t *testing.T, a, b *end) {
	kernel := a.OpenPath(device.PathOptions{To: b.addr, ViaKernel: true})
	before := a.Stats()
	if (kernel != nil) != a.side.XDP {
		t.Fatalf("the kernel path is %v, and only AF_XDP should have one", kernel)
	}
	if kernel == nil {
		return
	}
	if source := sourceOf(t, a, b, kernel); source != a.addr {
		t.Errorf("the kernel path of %v sends from %v", a.addr, source)
	}
	if after := a.Stats(); after.KernelSent != before.KernelSent+1 || after.XDPSent != before.XDPSent {
		t.Errorf("the kernel did not carry it: the counters went from %+v to %+v", before, after)
	}
}
