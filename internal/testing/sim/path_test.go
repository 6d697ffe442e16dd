package sim_test

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// pingPongPair is two hosts with cards of so many queues, that keep a message going each way.
func pingPongPair(t *testing.T, queues int) (c *cluster, a, b *node, received *int) {
	config := sim.DefaultNode()
	config.Queues = queues
	c = newCluster(t, 2, config)
	received = new(int)
	c.Faults.Delay = 100 * time.Microsecond
	a = c.nodes[0]
	b = c.nodes[1]
	pingPong(a, b, received)
	return c, a, b, received
}

func pingPong(from, to *node, received *int) {
	from.send(to, 0, nil, nil)
	to.recv(from, 0, nil, func(msg.Status) { *received++; pingPong(to, from, received) })
}

func TestPortsAreTriedUntilOneHitsTheQueue(t *testing.T) {
	for _, queues := range []int{2, 8, 64} {
		c, a, b, received := pingPongPair(t, queues)
		for hash := range uint64(10) {
			a.Hash = hash + 1
			b.Hash = hash + 100
			c.RunFor(time.Second)
			a.RSSMiss = 0
			b.RSSMiss = 0
			*received = 0
			c.RunFor(100 * time.Millisecond)
			if a.RSSMiss+b.RSSMiss > 0 || *received < 900 {
				t.Fatalf("%d queues, hash %d: %d of %d messages missed the queue", queues, hash, a.RSSMiss+b.RSSMiss, *received)
			}
		}
		if a.Link.Stats.Steered == 0 || a.ExtraPorts > 1 {
			t.Errorf("%d queues: %d ports are held after %+v", queues, a.ExtraPorts, a.Link.Stats)
		}
	}
}

func TestASearchThatCannotSucceedGrowsRare(t *testing.T) {
	c, a, b, _ := pingPongPair(t, 8)
	b.Hash = 0
	c.RunFor(20 * time.Second)
	if probes := a.Link.Stats.Scouts; probes < 48 || probes > 7*48 || a.ExtraPorts != 0 {
		t.Errorf("%d path probes were sent, and %d ports are held", probes, a.ExtraPorts)
	}
}

// oneToMany is one endpoint that talks to many on another host, whose card has the hash.
func oneToMany(t *testing.T, size int, hash uint64) (c *cluster, a *node, others []*node) {
	config := sim.DefaultNode()
	config.Queues = size
	c = newCluster(t, 1, config)
	c.Faults.Delay = 5 * time.Millisecond
	for i := range size {
		b := c.add(netip.AddrPortFrom(sim.Addr(1).Addr(), uint16(7400+i)), config)
		b.Hash = hash
		pingPong(c.nodes[0], b, new(int))
	}
	return c, c.nodes[0], c.nodes[1:]
}

func TestManyPeersOnAHostThatIgnoresPortsCostNoMoreSearchesThanOne(t *testing.T) {
	const size, search = 32, 6 * 32
	c, a, others := oneToMany(t, size, 0)
	c.RunFor(5 * time.Second)
	if probes := a.Link.Stats.Scouts; probes < search || probes > 4*search {
		t.Errorf("%d path probes were sent, and a search takes %d", probes, search)
	}
	for _, b := range others {
		b.Hash = 1
	}
	c.RunFor(20 * time.Second)
	for _, b := range others {
		if route, _ := b.Route(b.PeerAt(a.Addr)); route.Astray {
			t.Errorf("%v is still missed, though its card now hashes on ports", b.Addr)
		}
	}
}

func TestAPeerThatNoPortReachesLeavesItsNeighboursTheirSearches(t *testing.T) {
	c, a, others := oneToMany(t, 8, 1)
	others[0].Hash = 0
	c.RunFor(2 * time.Second)
	for _, b := range others[1:] {
		if route, _ := b.Route(b.PeerAt(a.Addr)); route.Astray {
			t.Errorf("%v is still missed", b.Addr)
		}
	}
}

func TestAFirewallAgainstOtherPortsCostsNoMessage(t *testing.T) {
	config := sim.DefaultNode()
	config.Queues = 64
	c := newCluster(t, 2, config)
	c.Faults.Delay = time.Millisecond
	a, b, received := c.nodes[0], c.nodes[1], 0
	a.do(a.Messages.Ping(a.PeerAt(b.Addr)), nil)
	stream(a, b, 16<<20, 1, &received) // for long stretches, b only acknowledges
	for _, blocked := range []*node{b, a} {
		c.Filter = nil
		if !c.RunUntil(c.Now+5*time.Second, func() bool { route, _ := blocked.Route(blocked.PeerAt(c.other(blocked).Addr)); return route.Steered }) {
			t.Fatalf("%v never changed its port", blocked.Addr)
		}
		c.RunFor(5 * time.Millisecond)
		c.Filter = func(from, _ netip.AddrPort, _ []byte) bool {
			return from.Addr() != blocked.Addr.Addr() || from == blocked.Addr
		}
		want := received + 32<<20
		if !c.RunUntil(c.Now+3*time.Second, func() bool { return received >= want }) {
			t.Fatalf("the stream stalled when the other ports of %v were blocked", blocked.Addr)
		}
	}
}

func (c *cluster) other(n *node) *node {
	if n == c.nodes[0] {
		return c.nodes[1]
	}
	return c.nodes[0]
}

func TestAKilledPeerIsNoticedFromAnotherPort(t *testing.T) {
	c, a, b, _ := pingPongPair(t, 64)
	c.ICMPErrors = true
	c.RunFor(100 * time.Millisecond)
	if route, _ := a.Route(a.PeerAt(b.Addr)); !route.Steered {
		t.Fatal("the port was never changed")
	}
	a.Program = nil
	b.Kill()
	if !c.RunUntil(c.Now+time.Second, func() bool { return a.Messages.Peers() == 0 }) || a.ExtraPorts != 0 {
		t.Errorf("after a second there are %d peers and %d ports", a.Messages.Peers(), a.ExtraPorts)
	}
}

func (c *cluster) carry(from, to *node, size int) link.Route {
	c.t.Helper()
	data, buf := bytes.Repeat([]byte("0123456"), size)[:size], make([]byte, size)
	from.send(to, 0, data, nil)
	to.recv(from, 0, buf, nil)
	c.finish()
	if !bytes.Equal(data, buf) {
		c.t.Fatalf("a message of %d bytes is damaged", size)
	}
	route, _ := from.Route(from.PeerAt(to.Addr))
	return route
}

func TestASmallerMTUOnTheWayIsFoundToTheByte(t *testing.T) {
	for _, limit := range []int{548, 549, 1000, 1252, 1400} {
		for _, size := range []int{1411, 20_000, 1 << 20} {
			c := newCluster(t, 2, sim.DefaultNode())
			c.connect()
			c.MaxPayload = limit
			start := c.Now
			if route := c.carry(c.nodes[1], c.nodes[0], size); route.Payload != limit || c.Now-start > 100*time.Millisecond {
				t.Errorf("a limit of %d, a message of %d: found %+v in %v", limit, size, route, c.Now-start)
			}
		}
	}
}

func TestPacketsGrowAgainWhenThePathDoes(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	for _, limit := range []int{1200, 700, 1300, 1472} {
		c.MaxPayload = limit
		var route link.Route
		for range 30 {
			route = c.carry(c.nodes[0], c.nodes[1], 100_000)
			c.RunFor(time.Second)
		}
		if route.Payload != limit {
			t.Errorf("with a limit of %d, packets have %d bytes", limit, route.Payload)
		}
	}
}

func TestRandomLossShrinksNoPacket(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	c.Faults.Loss = 0.1
	for range 200 {
		c.carry(c.nodes[0], c.nodes[1], 100_000)
	}
	if stats := c.nodes[0].Link.Stats; stats.Shrunk > 0 || stats.Lost == 0 {
		t.Errorf("%+v", stats)
	}
}
