package manager

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/ring"
)

func (m *mock) ringDoorbells(count int) {
	for range count {
		check(m.rig.t, shm.Send(m.socket, []byte{1}, -1))
	}
}

func TestClientsThatFloodAndDieCannotPileUpMemory(t *testing.T) {
	r := newRig(t)
	_, sink := r.pair(jobKey)
	r.near.limits.bytes = 2 << 20
	r.near.card.rate = 0
	for port := uint16(100); port < 200; port++ {
		c, refusal := r.near.enrol(jobKey, port)
		if c == nil {
			held := r.near.Stats().QueuedBytes
			if !strings.Contains(refusal, "2 MiB") || held > r.near.limits.bytes+fairBytes+2*ring.FramesBytes {
				t.Errorf("with %d bytes held, it is told %q", held, refusal)
			}
			return
		}
		c.send(sink.addr, stream.OpenFrame(1, 0))
		c.floodWith(sink, stream.MaxPayload)
		for range 5 {
			r.step()
		}
		c.die()
		r.until("it has gone", func() bool { return r.near.Stats().Clients == 1 })
	}
	t.Errorf("none is refused, with %d bytes held", r.near.Stats().QueuedBytes)
}

func TestTheClientWithMostUnreadIsCutOff(t *testing.T) {
	r := newRig(t)
	r.near.limits.bytes = 4 << 20
	worst := r.near.client(jobKey)
	slow := r.near.client(jobKey)
	// Each sender keeps within its window.
	fill := func(to *mock) {
		from := r.near.client(jobKey)
		from.send(to.addr, stream.OpenFrame(1, 0))
		for range 15 {
			from.send(to.addr, records(make([]byte, stream.MaxPayload)))
		}
		for range 5 {
			r.step()
		}
	}
	worst.out.Conn.Pause(true)
	slow.out.Conn.Pause(true)
	for r.near.Stats().QueuedBytes < 3<<20 {
		fill(worst)
	}
	for range 8 {
		fill(slow)
	}
	r.until("the worst client is cut off", func() bool { return worst.down != nil })
	if s := r.near.Stats(); s.CutOff != 1 || slow.down != nil || s.QueuedBytes > r.near.limits.bytes {
		t.Errorf("the slow client has %v, and the manager %+v", slow.down, s)
	}
}

func TestEachLimitRefuses(t *testing.T) {
	r := newRig(t)
	r.near.limits = limits{clients: 3, keys: 1, trunks: 2, relays: 5, clientRelays: 3, bytes: 1 << 20}
	a := r.near.client(jobKey)
	b := r.near.client(jobKey)
	if _, refusal := r.near.enrol(otherKey, 100); !strings.Contains(refusal, "1 keys") {
		t.Errorf("a second key is told %q", refusal)
	}
	r.near.client(jobKey)
	if _, refusal := r.near.enrol(jobKey, 100); !strings.Contains(refusal, "3 clients") {
		t.Errorf("a fourth client is told %q", refusal)
	}

	silent := netip.MustParseAddr("192.0.2.9")
	// dial opens channels to ports, of which only the last must be refused.
	dial := func(c *mock, ip netip.Addr, channels int, ports ...uint16) {
		t.Helper()
		var last netip.AddrPort
		for _, port := range ports {
			last = netip.AddrPortFrom(ip, port)
			c.send(last, stream.OpenFrame(1, 0))
		}
		r.until("the last is refused", func() bool { return c.from(last).closed == stream.ReasonRefused })
		if got := r.near.Stats().Channels; got != channels {
			t.Fatalf("there are %d channels, want %d", got, channels)
		}
	}
	dial(a, silent, 2, 1, 2, 3) // trunks
	r.near.limits.trunks = 100
	dial(a, silent, 3, 4, 5)    // a client's channels
	dial(b, silent, 5, 1, 2, 3) // the user's

	r.near.limits.trunks = 0
	caller := r.far.client(jobKey)
	caller.send(a.addr, stream.OpenFrame(1, 0))
	r.until("a connection from outside is refused", func() bool { return caller.from(a.addr).closed == stream.ReasonRefused })
}
