package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

func TestAnIncastGoesOnAfterAPause(t *testing.T) {
	const senders, rate, pause = 32, 25e6, 5 * time.Second
	for name, test := range map[string]struct {
		markBytes   float64
		first, last int // of the nodes that pause
	}{
		"the receiver's, with drops": {0, 0, 0},
		"the receiver's, with marks": {8 << 10, 0, 0},
		"the senders', with drops":   {0, 1, senders},
		"the senders', with marks":   {8 << 10, 1, senders},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1+senders, trustedNode())
			c.Faults.Reordering = 1
			c.Faults.Jitter = 40 * time.Microsecond
			c.Bottlenecks[c.nodes[0].Addr] = &sim.Bottleneck{BytesPerSecond: rate, QueueBytes: 32 << 10, MarkBytes: test.markBytes}
			c.connect()
			received := make([]int, senders)
			for i, n := range c.nodes[1:] {
				stream(n, c.nodes[0], 64<<10, 8, &received[i])
			}
			c.RunFor(time.Second)
			for _, n := range c.nodes[test.first : test.last+1] {
				n.Pause(pause)
			}
			c.RunFor(pause + time.Second/2)
			clear(received)
			c.RunFor(time.Second)
			if share := float64(slices.Min(received)) * senders / rate; share < 0.25 {
				t.Errorf("one sender has %.2f of its share: %v", share, received)
			}
		})
	}
}

func TestAStreamRecoversFromABurstOfLoss(t *testing.T) {
	f := newFlow(t, 0.1, 50*ms, 25*ms)
	f.start(256 << 10)
	f.RunFor(2 * time.Second)
	f.Faults.Loss = 0.3
	f.RunFor(2 * time.Second)
	f.Faults.Loss = 0
	f.wantShare(3*time.Second, time.Second, 0.8)
}

// call sends a request of a size, and returns after how many round trips its short reply came.
func (f *flow) call(size int) float64 {
	client, server := f.nodes[0], f.nodes[1]
	start := f.Now
	server.recv(client, 0, make([]byte, size), func(msg.Status) { server.send(client, 0, make([]byte, 8), nil) })
	client.recv(server, 0, make([]byte, 8), nil)
	client.send(server, 0, make([]byte, size), nil)
	f.finish()
	return float64(f.Now-start) / float64(2*f.Faults.Delay)
}

func TestPastCongestionDoesNotSlowAnIdleConnection(t *testing.T) {
	for name, faults := range map[string]sim.Faults{"marks": {ECN: sim.ECNAllMarked}, "loss": {Loss: 0.2}} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(t, 10, 2*ms, 5*ms)
			faults.Delay = f.Faults.Delay
			f.Faults = faults
			for range 50 {
				f.call(1000)
			}
			f.Faults = sim.Faults{Delay: faults.Delay}
			f.RunFor(3 * time.Second)
			if trips := f.call(30_000); trips > 2 {
				t.Errorf("a call took %.1f round trips", trips)
			}
		})
	}
}

func TestShortMessagesRunUpNoDebtWithThePacer(t *testing.T) {
	f := newFlow(t, 10, 2*ms, 5*ms)
	for i := range 1000 {
		f.Faults.ECN = sim.ECNAllMarked
		if i%10 == 0 { // With marks alone, ECN would be given up.
			f.Faults.ECN = sim.ECNCarried
		}
		f.call(1000)
	}
	f.Faults.ECN = sim.ECNCarried
	const leastRate = 64 // round trips for each packet
	if trips := f.call(3000); trips > 5*leastRate || f.nodes[0].Link.Stats.Paced == 0 {
		t.Errorf("a call of three packets took %.0f round trips, or was not paced", trips)
	}
}
