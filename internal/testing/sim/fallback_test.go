package sim_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

func corruptsAll(int) bool { return true }

func onFallback(from, to *node) bool {
	route, _ := from.Route(from.PeerAt(to.Addr))
	return route.Detour
}

// sendEachMillisecond sends a message each millisecond, to a peer that only acknowledges.
func (c *cluster) sendEachMillisecond(from, to *node, received *int) {
	from.send(to, 0, nil, nil)
	to.recv(from, 0, nil, func(msg.Status) { *received++ })
	c.At(c.Now+time.Millisecond, func() { c.sendEachMillisecond(from, to, received) })
}

func TestADriverThatCorruptsFramesCostsNoMessage(t *testing.T) {
	faults := map[string]func(int) bool{"all": corruptsAll, "short": func(size int) bool { return size < 1000 }}
	for sizes, corrupts := range faults {
		for hosts, faulty := range map[string][]int{"the sender": {0}, "the receiver": {1}, "both": {0, 1}} {
			for _, connected := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s frames of %s, connected %v", sizes, hosts, connected), func(t *testing.T) {
					c, received := newCluster(t, 2, sim.DefaultNode()), 0
					c.Faults.Delay = time.Millisecond
					if connected {
						c.connect()
					}
					for _, i := range faulty {
						c.nodes[i].Spoils = corrupts
					}
					c.sendEachMillisecond(c.nodes[0], c.nodes[1], &received)
					c.RunFor(3 * time.Second)
					received = 0
					probes := c.nodes[0].Link.Stats.Probes
					c.RunFor(time.Second)
					if received < 990 || c.nodes[0].Link.Stats.Probes != probes {
						t.Errorf("%d messages came in a second: %+v", received, c.nodes[0].Link.Stats)
					}
					for i, n := range c.nodes {
						if want := n.Spoils != nil; onFallback(n, c.other(n)) != want || (n.Link.Stats.Detours > 0) != want {
							t.Errorf("host %d: want the kernel fallback: %v, got %+v", i, want, n.Link.Stats)
						}
					}
				})
			}
		}
	}
}

// direct counts, for a while, what a node sends without its kernel.
func (c *cluster) direct(n *node, d time.Duration) (packets int) {
	n.Spoils = func(int) bool { packets++; return false }
	c.RunFor(d)
	return packets
}

func TestAKernelFallbackEndsWhenFramesArriveAgain(t *testing.T) {
	c, a, b, _ := pingPongPair(t, 8)
	c.Faults.Delay = time.Millisecond
	a.Spoils = corruptsAll
	c.RunFor(5 * time.Second)
	if !onFallback(a, b) || a.Link.Stats.Scouts > 500 {
		t.Fatalf("want the kernel fallback, and little path probing: %+v", a.Link.Stats)
	}
	a.Spoils = nil
	c.RunFor(5 * time.Second)
	b.RSSMiss = 0
	if sent := c.direct(a, time.Second); sent < 400 || onFallback(a, b) || b.RSSMiss > 0 || a.ExtraPorts > 1 {
		t.Errorf("%d packets went directly, %d missed the queue, and %d ports are held", sent, b.RSSMiss, a.ExtraPorts)
	}
}

func TestASilenceLeavesNoKernelFallback(t *testing.T) {
	for silence := 100 * time.Millisecond; silence < 2*time.Second; silence += 150 * time.Millisecond {
		for _, cause := range []string{"a pause", "an outage", "an outage and a small MTU"} {
			c, a, b, received := pingPongPair(t, 1)
			c.RunFor(10 * time.Millisecond)
			end := c.Now + silence
			if cause == "a pause" {
				b.Pause(silence)
			} else {
				c.Filter = func(_, _ netip.AddrPort, _ []byte) bool { return c.Now >= end }
			}
			if cause == "an outage and a small MTU" {
				c.MaxPayload = 700
			}
			c.RunFor(silence)
			*received = 0
			c.RunUntil(c.Now+time.Second, func() bool { return *received > 30 })
			if sent := c.direct(a, 10*time.Millisecond); sent < 40 || a.Link.Stats.Detours > 0 {
				t.Errorf("after %s of %v, %d packets went directly: %+v", cause, silence, sent, a.Link.Stats)
			}
			if cause == "a pause" && a.Link.Stats.Scouts > 0 {
				t.Errorf("a pause of %v started path probing, though what went directly arrived", silence)
			}
		}
	}
}

func TestAFirewallAgainstTheKernelFallbackCostsNoMessage(t *testing.T) {
	for _, needed := range []bool{false, true} {
		c, a, b, received := pingPongPair(t, 1)
		c.Faults.Delay = time.Millisecond
		if needed {
			a.Spoils = corruptsAll
		}
		c.RunFor(3 * time.Second)
		if onFallback(a, b) != needed {
			t.Fatalf("want the kernel fallback: %v, got %+v", needed, a.Link.Stats)
		}
		end, direct := c.Now+time.Second, false
		a.Spoils = func(int) bool { direct = true; return false }
		c.Filter = func(from, _ netip.AddrPort, _ []byte) bool {
			defer func() { direct = false }()
			return c.Now >= end && (direct || from == b.Addr)
		}
		c.RunFor(3 * time.Second)
		*received = 0
		c.RunFor(100 * time.Millisecond)
		if *received < 80 {
			t.Errorf("%d messages came: %+v", *received, a.Link.Stats)
		}
	}
}

func TestAKernelFallbackLastsForTheSizeThatWasLost(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	a, b := c.nodes[0], c.nodes[1]
	a.Spoils = func(size int) bool { return 1000 <= size && size < 1100 }
	c.carry(a, b, 1000)
	c.RunFor(time.Second)
	probes := a.Link.Stats.Probes
	for range 100 {
		c.carry(a, b, 1000)
		c.RunFor(50 * time.Millisecond)
	}
	if !onFallback(a, b) || a.Link.Stats.Probes != probes {
		t.Errorf("want the kernel fallback, and no probe after the first %d: %+v", probes, a.Link.Stats)
	}
}

func TestASmallMTUStartsNoKernelFallback(t *testing.T) {
	for _, delay := range []time.Duration{time.Microsecond, 5 * time.Millisecond, 20 * time.Millisecond} {
		c := newCluster(t, 2, sim.DefaultNode())
		c.Faults.Delay = delay
		c.connect()
		a, direct := c.nodes[0], uint64(0)
		before := a.Link.Stats.PacketsSent
		c.MaxPayload = 1000
		a.Spoils = func(int) bool { direct++; return false }
		if route := c.carry(a, c.nodes[1], 1400); route.Payload != 1000 || direct != a.Link.Stats.PacketsSent-before {
			t.Errorf("a delay of %v: %d packets went directly, on %+v: %+v", delay, direct, route, a.Link.Stats)
		}
	}
}

func TestAGSOBatchThatArrivesEndsNoKernelFallback(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	c.connect()
	a, b := c.nodes[0], c.nodes[1]
	c.GSO = true
	a.Spoils = corruptsAll
	b.Pause(250 * time.Millisecond)
	c.carry(a, b, 10_000)
	c.RunFor(time.Millisecond)
	probes := a.Link.Stats.Probes
	c.carry(a, b, 8)
	if a.Link.Stats.Probes != probes {
		t.Errorf("the next message went directly, and took %d probes", a.Link.Stats.Probes-probes)
	}
	c.RunFor(400 * time.Millisecond)
	if a.Link.Stats.InTrains == 0 || !onFallback(a, b) {
		t.Errorf("want GSO batches, and the kernel fallback: %+v", a.Link.Stats)
	}
}

func TestLossIsNotBlamedOnTheDriver(t *testing.T) {
	c, a, b, _ := pingPongPair(t, 1)
	c.Faults.Delay = 5 * time.Millisecond
	c.Faults.Loss = 0.3
	for range 100 {
		end := c.Now + time.Second
		c.Filter = func(_, _ netip.AddrPort, _ []byte) bool { return c.Now >= end }
		c.RunFor(3 * time.Second)
	}
	if s := a.Link.Stats; s.Scouts < 50*8 || s.Detours+b.Link.Stats.Detours > 0 {
		t.Errorf("want much path probing, and no fallback found needed: %+v and %+v", s, b.Link.Stats)
	}
}
