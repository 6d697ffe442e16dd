package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

// All times here are virtual, so these tests do not depend on the machine.

func trustedNode() sim.NodeConfig {
	config := sim.DefaultNode()
	config.Trusted = true // the same protocol, quicker to simulate
	return config
}

func TestRandomLossIsNotTakenForCongestion(t *testing.T) {
	rate := func(loss float64) float64 {
		c := newCluster(t, 2, trustedNode())
		c.Bottlenecks[c.nodes[1].Addr] = &sim.Bottleneck{BytesPerSecond: 25e9 / 8, QueueBytes: 2 << 20}
		c.connect()
		c.Faults.Loss = loss
		received := 0
		stream(c.nodes[0], c.nodes[1], 1<<20, 4, &received)
		c.RunFor(40 * time.Millisecond)
		if (c.nodes[0].Link.Stats.Resent > 0) != (loss > 0) {
			t.Errorf("%d packets resent at a loss of %v", c.nodes[0].Link.Stats.Resent, loss)
		}
		return float64(received)
	}
	clean, lossy := rate(0), rate(0.01)
	t.Logf("%.0f%% of %.0f MB", 100*lossy/clean, clean/1e6)
	if lossy < 0.7*clean || clean < 100e6 {
		t.Error("want at least 70% of at least 100 MB")
	}
}

func TestLossCostsMicroseconds(t *testing.T) {
	c := newCluster(t, 2, trustedNode())
	c.connect()
	c.Faults.Loss = 0.01
	a, b := c.nodes[0], c.nodes[1]
	trips := make([]time.Duration, 20_000)
	for i := range trips {
		start := c.Now
		a.send(b, 0, nil, nil)
		b.recv(a, 0, nil, func(msg.Status) { b.send(a, 0, nil, nil) })
		a.recv(b, 0, nil, nil)
		c.finish()
		trips[i] = c.Now - start
	}
	slices.Sort(trips)
	tail := trips[len(trips)*999/1000]
	t.Logf("p99.9 %v", tail)
	if tail > 250*time.Microsecond || tail == trips[0] {
		t.Error("want a tail that shows the loss, of at most 250 µs")
	}
}

func TestAStoppedPeerLeavesNoLongTimeouts(t *testing.T) {
	c := newCluster(t, 2, trustedNode())
	c.connect()
	a, b := c.nodes[0], c.nodes[1]
	b.Pause(10 * time.Second)
	a.do(a.Messages.Ping(a.PeerAt(b.Addr)), nil)
	c.finish()
	c.RunFor(time.Millisecond)
	c.Faults.Loss = 1
	start := c.Now
	a.do(a.Messages.Ping(a.PeerAt(b.Addr)), nil)
	c.RunFor(oneWay)
	c.Faults.Loss = 0
	c.finish()
	if c.Now-start > 3*time.Millisecond {
		t.Errorf("one loss took %v to mend", c.Now-start)
	}
}

func TestShortMessagePassesAHugeOne(t *testing.T) {
	const rate, queue = 1e9 / 8, 256 << 10
	c := newCluster(t, 2, trustedNode())
	a, b := c.nodes[0], c.nodes[1]
	c.Bottlenecks[b.Addr] = &sim.Bottleneck{BytesPerSecond: rate, QueueBytes: queue}
	c.connect()
	huge := make([]byte, 1<<30) // only the pages that are sent get touched
	a.send(b, 1, huge, nil)
	b.recv(a, 1, huge, func(msg.Status) { t.Error("the huge message came first") })
	for range 20 {
		c.RunFor(3 * time.Millisecond)
		arrived, sent := false, a.Link.Stats.BulkSent
		a.send(b, 2, []byte("short"), nil)
		b.recv(a, 2, make([]byte, 5), func(msg.Status) { arrived = true })
		c.RunUntil(c.Now+time.Microsecond, func() bool { return false })
		if a.Link.Stats.BulkSent > sent+2 || sent == 0 {
			t.Fatalf("bulk packets went from %d to %d meanwhile", sent, a.Link.Stats.BulkSent)
		}
		drained := time.Duration(queue / rate * float64(time.Second))
		if !c.RunUntil(c.Now+drained+oneWay, func() bool { return arrived }) {
			t.Fatal("the short message waits for more than the queue can hold")
		}
	}
}

func TestAReceiverThatSeldomRunsIsNotTakenForAQueue(t *testing.T) {
	const slice, slices = 8 * time.Millisecond, 100
	c := newCluster(t, 2, trustedNode())
	c.connect()
	received := 0
	stream(c.nodes[0], c.nodes[1], 128<<10, 8, &received)
	for range slices {
		c.nodes[1].Pause(slice)
		c.RunFor(slice + oneWay/2)
	}
	if packets := received / 1400 / slices; packets < 8 {
		t.Errorf("%d packets came for each time that the receiver ran", packets)
	}
}
