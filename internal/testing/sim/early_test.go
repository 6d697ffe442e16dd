package sim_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// earlySize goes by rendezvous, and fits the first congestion window.
	earlySize = 40_000
	farAway   = time.Millisecond
)

// invited returns two distant nodes, of which the second has had a long message for a posted receive.
func invited(t *testing.T) (c *cluster, a, b *node) {
	config := trustedNode()
	config.Limits.Eager = 0
	c = newCluster(t, 2, config)
	c.Faults.Delay = farAway
	c.connect()
	a, b = c.nodes[0], c.nodes[1]
	if trips := c.crossings(a, b); trips != 3 {
		t.Fatalf("the first message takes %d crossings, want 3", trips)
	}
	return c, a, b
}

// crossings sends a long message to a posted receive, and returns how many one-way delays that takes.
func (c *cluster) crossings(from, to *node) (count int) {
	start := c.Now
	to.expect(from, 0, earlySize, func() { count = int((c.Now - start) / farAway) })
	flood(from, to, 1, earlySize)
	c.finish()
	return count
}

func TestAMessageForAPostedReceiveCrossesOnce(t *testing.T) {
	c, a, b := invited(t)
	if trips := c.crossings(a, b); trips != 1 || b.Messages.Stats().EarlyReceived != 1 {
		t.Errorf("%d crossings, with %+v", trips, b.Messages.Stats())
	}
}

func TestALongPutCrossesOnceEachWay(t *testing.T) {
	c, a, b := invited(t)
	memory := make([]byte, earlySize)
	handle, err := a.Messages.Register(memory, msg.Write, 1)
	if err != nil {
		t.Fatal(err)
	}
	start := c.Now
	b.do(b.Messages.Put(msg.Remote{Peer: b.PeerAt(a.Addr), Handle: handle}, sim.Content(7, earlySize)), nil)
	c.finish()
	if trips := (c.Now - start) / farAway; trips != 2 || string(memory) != string(sim.Content(7, earlySize)) {
		t.Errorf("%d crossings, want 2, or the bytes are wrong", trips)
	}
}

func TestAReceiverThatPostsLateGetsFewBytesInVain(t *testing.T) {
	const rounds = 100
	c, a, b := invited(t)
	perMessage := a.Link.Stats.BulkSent
	for range rounds {
		c.crossings(a, b)
		flood(a, b, 1, earlySize)
		c.RunFor(3 * farAway)
		b.expect(a, 0, earlySize, nil)
		c.finish()
	}
	if inVain := a.Link.Stats.BulkSent/perMessage - 1 - 2*rounds; inVain == 0 || inVain > 2 {
		t.Errorf("%d of %d messages were sent twice", inVain, 2*rounds)
	}
	for range 2 {
		c.crossings(a, b)
	}
	if trips := c.crossings(a, b); trips != 1 {
		t.Errorf("%d crossings once the receives are posted in time again", trips)
	}
}

func TestADeclinedMessageCanBeCanceledAsUnsent(t *testing.T) {
	c, a, b := invited(t)
	op := a.Messages.Send(msg.Envelope{Peer: a.PeerAt(b.Addr)}, make([]byte, earlySize))
	a.Poke()
	c.RunFor(3 * farAway)
	a.Messages.Cancel(op)
	if _, err := op.Result(); !errors.Is(err, msg.ErrNotSent) {
		t.Errorf("the send ended with %v", err)
	}
}

func TestAPayloadWaitsForItsLostAnnouncement(t *testing.T) {
	c, a, b := invited(t)
	c.RunFor(10 * farAway)
	dropped := false
	c.Filter = func(from, _ netip.AddrPort, datagram []byte) bool {
		drop := !dropped && from == a.Addr && wire.KindOf(datagram) == wire.KindOrdered
		dropped = dropped || drop
		return !drop
	}
	c.crossings(a, b)
	// Only the announcement and a PTO probe of the bulk lane are repeated.
	if !dropped || a.Link.Stats.Resent > 2 || b.Messages.Stats().EarlyReceived != 1 {
		t.Errorf("the sender has %+v, and the receiver %+v", a.Link.Stats, b.Messages.Stats())
	}
}
