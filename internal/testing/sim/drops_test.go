package sim_test

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

// exchange plays a connection's whole life, with a message each way, and drops the
// datagrams of the given numbers. It returns how many were sent.
func exchange(t *testing.T, size, unexpected int, class func(msg.Stats) uint64, first, second int) (sent int) {
	config := sim.DefaultNode()
	config.Limits.Eager, config.Limits.Unexpected = 3000, unexpected
	c := newCluster(t, 2, config)
	c.ICMPErrors = true
	c.Filter = func(_, _ netip.AddrPort, _ []byte) bool {
		sent++
		return sent != first && sent != second
	}
	a, b := c.nodes[0], c.nodes[1]
	request, reply := make([]byte, size), make([]byte, size)
	a.send(b, 1, sim.Content(1, size), nil)
	a.recv(b, 2, reply, func(msg.Status) { a.Close() })
	b.recv(nil, 1, request, func(msg.Status) {
		b.send(a, 2, sim.Content(2, size), func(msg.Status) { b.Close() })
	})
	if !c.RunUntil(sim.DefaultNode().PeerTimeout/10, func() bool { return a.Ended() && b.Ended() }) {
		t.Fatalf("dropping %d and %d: the exchange hangs", first, second)
	}
	if !bytes.Equal(request, sim.Content(1, size)) || !bytes.Equal(reply, sim.Content(2, size)) {
		t.Errorf("dropping %d and %d: a message is damaged", first, second)
	}
	for _, n := range c.nodes {
		stats := n.Messages.Stats()
		if err := n.Messages.Undelivered(); err != nil || class(stats) != 1 || stats.Requests+stats.Queued+n.Link.Buffers() != 0 {
			t.Errorf("dropping %d and %d: %v ends with %v, %d buffers and %+v", first, second, n.Addr, err, n.Link.Buffers(), stats)
		}
	}
	return sent
}

func TestEverySingleAndDoubleDrop(t *testing.T) {
	const plenty = 1 << 20
	for _, test := range []struct {
		name             string
		size, unexpected int
		class            func(msg.Stats) uint64
	}{
		{"short", 8, plenty, func(s msg.Stats) uint64 { return s.ShortReceived }},
		{"eager", 3000, plenty, func(s msg.Stats) uint64 { return s.EagerReceived }},
		{"rendezvous", 5000, plenty, func(s msg.Stats) uint64 { return s.RendezvousReceived }},
		{"eager without credit", 3000, 1, func(s msg.Stats) uint64 { return s.Demoted }},
		{"short without credit", 8, 1, func(s msg.Stats) uint64 { return s.Unpaid }},
	} {
		t.Run(test.name, func(t *testing.T) {
			runs := 0
			for first := range exchange(t, test.size, test.unexpected, test.class, 0, 0) {
				// The first drop changes what follows, so the second ranges over that run.
				sent := exchange(t, test.size, test.unexpected, test.class, first+1, 0)
				for second := first + 2; second <= sent; second++ {
					exchange(t, test.size, test.unexpected, test.class, first+1, second)
					runs++
				}
			}
			if t.Logf("%d double drops", runs); runs < 28 {
				t.Errorf("only %d double drops: the exchange has fewer than 8 datagrams", runs)
			}
		})
	}
}
