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

func testVariants(t *testing.T, a, b *end) {
	if a.side.Portable {
		return
	}
	first, second, shared := a.path.Variant(0), a.path.Variant(1), a.path.Variant(0)
	sent, received := a.carried()
	one, two := sourceOf(t, a, b, first), sourceOf(t, a, b, second)
	if one.Addr() != a.addr.Addr() || two.Addr() != a.addr.Addr() || one == two || one == a.addr || two == a.addr {
		t.Errorf("the variants of %v send from %v and %v", a.addr, one, two)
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

func testDetour(t *testing.T, a, b *end) {
	detour, before := a.path.Detour(), a.Stats()
	if (detour != nil) != a.side.XDP {
		t.Fatalf("the detour is %v, and only AF_XDP should have one", detour)
	}
	if detour == nil {
		return
	}
	if source := sourceOf(t, a, b, detour); source != a.addr || detour.Detour() != nil {
		t.Errorf("the detour of %v sends from %v, and its own detour is %v", a.addr, source, detour.Detour())
	}
	if after := a.Stats(); after.KernelSent != before.KernelSent+1 || after.XDPSent != before.XDPSent {
		t.Errorf("the kernel did not carry it: the counters went from %+v to %+v", before, after)
	}
}
