package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
)

// A flow is one stream through a bottleneck.
type flow struct {
	*cluster
	port     *sim.Bottleneck
	received int
}

// newFlow connects two hosts by a path whose queue holds packets for up to a time.
func newFlow(t *testing.T, gigabits float64, roundTrip, queue time.Duration) *flow {
	t.Helper()
	t.Parallel()
	rate := gigabits * 1e9 / 8
	f := &flow{cluster: newCluster(t, 2, trustedNode()), port: &sim.Bottleneck{BytesPerSecond: rate, QueueBytes: rate * queue.Seconds()}}
	f.GSO = true
	f.Faults.Delay = roundTrip / 2
	f.Bottlenecks[f.nodes[1].Addr] = f.port
	f.connect()
	return f
}

// start keeps 32 MiB on its way, in messages of a size.
func (f *flow) start(size int) { stream(f.nodes[0], f.nodes[1], size, 32<<20/size, &f.received) }

// share runs for a time, and returns the share of the link that the stream's payload has had meanwhile.
func (f *flow) share(d time.Duration) float64 {
	before := f.received
	f.RunFor(d)
	return float64(f.received-before) / d.Seconds() / f.port.BytesPerSecond
}

// wantShare checks the share after some time to settle. Headers take 6% of a full link.
func (f *flow) wantShare(settle, length time.Duration, least float64) {
	f.t.Helper()
	f.RunFor(settle)
	share := f.share(length)
	stats := &f.nodes[0].Link.Stats
	f.t.Logf("%.1f%% of the link; of %d packets %d were lost, %d of those late", 100*share, stats.PacketsSent, stats.Lost, stats.Late)
	if share < least {
		f.t.Errorf("want at least %.0f%%", 100*least)
	}
}

const ms = time.Millisecond

func TestTheWindowCoversLongAndFastPaths(t *testing.T) {
	for _, path := range []struct {
		gigabits  float64
		roundTrip time.Duration
		size      int
	}{{100, ms, 256 << 10}, {1, 100 * ms, 256 << 10}, {1, 100 * ms, 16 << 10}, {100, 10 * time.Microsecond, 256 << 10}} {
		t.Run(fmt.Sprint(path), func(t *testing.T) {
			f := newFlow(t, path.gigabits, path.roundTrip, max(path.roundTrip/2, ms/10))
			f.start(path.size)
			f.wantShare(25*max(path.roundTrip, ms/4), 15*max(path.roundTrip, ms/4), 0.85)
		})
	}
}

func TestAPortIsSharedWithCubic(t *testing.T) {
	for _, queue := range []time.Duration{ms, 2300 * time.Microsecond, 6 * ms, 21 * ms} {
		for _, lead := range []time.Duration{0, time.Second, -time.Second} {
			t.Run(fmt.Sprintf("queue %v, cubic leads by %v", queue, lead), func(t *testing.T) {
				f := newFlow(t, 0.2, 40*time.Microsecond, queue)
				var cubic *sim.Cubic
				f.At(f.Now+max(-lead, 0), func() { cubic = f.StartCubic(f.port) })
				f.RunFor(max(lead, 0))
				f.start(64 << 10)
				f.RunFor(3 * time.Second)
				cubic.Delivered = 0
				f.received = 0
				f.RunFor(12 * time.Second)
				share := float64(f.received) / float64(f.received+cubic.Delivered)
				t.Logf("%.0f%%", 100*share)
				if share < 0.3 || share > 0.7 {
					t.Error("want 30 to 70%")
				}
			})
		}
	}
}

func TestReorderingIsNotTakenForLoss(t *testing.T) {
	const us = time.Microsecond
	for name, test := range map[string]struct {
		gigabits  float64
		roundTrip time.Duration
		faults    sim.Faults
	}{
		"some are late":                 {1, 10 * ms, sim.Faults{Reordering: 0.03, Late: 200 * us}},
		"some are ten round trips late": {10, 20 * us, sim.Faults{Reordering: 0.03, Late: 200 * us}},
		"spraying":                      {25, 20 * us, sim.Faults{Routes: []time.Duration{0, 5 * us, 12 * us, 40 * us}}},
		"spraying at 100 Gbit/s":        {100, 20 * us, sim.Faults{Routes: []time.Duration{0, 5 * us, 12 * us, 40 * us}}},
		"jitter":                        {1, ms, sim.Faults{Reordering: 1, Jitter: 2 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(t, test.gigabits, test.roundTrip, max(test.roundTrip, ms))
			test.faults.Delay = f.Faults.Delay
			f.Faults = test.faults
			f.start(64 << 10)
			length := time.Duration(float64(time.Second) / test.gigabits)
			f.wantShare(length/2, length, 0.8)
			if stats := &f.nodes[0].Link.Stats; stats.Resent > stats.PacketsSent/50 {
				t.Errorf("%d packets were resent, want at most 2%%", stats.Resent)
			}
		})
	}
}

func TestALongerRouteIsFilledWithinASecond(t *testing.T) {
	for _, route := range [][2]time.Duration{{ms, 3 * ms}, {ms / 20, 5 * ms}, {5 * ms, ms / 20}} {
		t.Run(fmt.Sprint(route), func(t *testing.T) {
			f := newFlow(t, 1, route[0], 5*ms)
			f.start(64 << 10)
			f.RunFor(time.Second / 2)
			f.Faults.Delay = route[1] / 2
			f.wantShare(time.Second*3/4, time.Second/4, 0.85)
		})
	}
}

func TestOthersDelayIsNotTakenForOurQueue(t *testing.T) {
	t.Run("cubic fills the way back", func(t *testing.T) {
		f := newFlow(t, 0.2, ms/10, 5*ms)
		back := *f.port
		back.QueueBytes *= 4
		f.Bottlenecks[f.nodes[0].Addr] = &back
		f.start(64 << 10)
		f.RunFor(time.Second)
		f.StartCubic(&back)
		f.wantShare(time.Second, 8*time.Second, 0.8)
	})
	t.Run("the delay swings", func(t *testing.T) {
		f := newFlow(t, 0.2, ms, 10*ms)
		f.start(64 << 10)
		for step := range 8000 { // It rises and falls by 8 ms in a second, too gently to reorder packets.
			f.At(f.Now+time.Duration(step)*ms, func() { f.Faults.Delay = ms/2 + time.Duration(min(step%1000, 1000-step%1000))*ms/125 })
		}
		f.wantShare(time.Second, 6*time.Second, 0.8)
	})
	t.Run("the receiver pauses", func(t *testing.T) {
		f := newFlow(t, 1, ms/10, 2*ms)
		f.start(64 << 10)
		for step := range 300 {
			f.At(f.Now+time.Duration(step)*5*ms, func() { f.nodes[1].Pause(3 * ms) })
		}
		f.wantShare(time.Second/2, time.Second, 0.8)
	})
}

func TestAFloodLeavesUsTheRest(t *testing.T) {
	f := newFlow(t, 1, ms/10, ms)
	f.Flood(f.port, f.port.BytesPerSecond/2)
	f.start(64 << 10)
	f.wantShare(time.Second/4, time.Second, 0.4)
}

func TestAPolicerIsNotOverrun(t *testing.T) {
	for _, roundTrip := range []time.Duration{ms / 20, 10 * ms} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			f := newFlow(t, 0.2, roundTrip, 10*ms)
			f.port.Policer = true
			f.start(64 << 10)
			f.wantShare(time.Second, 4*time.Second, 0.7)
			if stats := &f.nodes[0].Link.Stats; stats.Lost == 0 || stats.Lost > stats.PacketsSent/10 {
				t.Error("want some loss, and at most 10%")
			}
		})
	}
}

func TestAPathThatBreaksECNIsUsedWithout(t *testing.T) {
	for name, fault := range map[string]sim.ECNFault{"bleached": sim.ECNBleached, "all marked": sim.ECNAllMarked, "dropped": sim.ECNDropped} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(t, 0.2, ms/10, 2*ms)
			a, b := f.nodes[0], f.nodes[1]
			f.Faults.ECN = fault
			f.start(64 << 10)
			f.wantShare(2*time.Second, 2*time.Second, 0.75)
			if a.Link.Stats.ECNSuspended == 0 {
				t.Error("ECN was never suspended")
			}
			f.Faults.ECN = sim.ECNCarried
			f.port.MarkBytes = 1
			marks := b.Link.Stats.MarksReceived
			if !f.RunUntil(f.Now+10*time.Second, func() bool { return b.Link.Stats.MarksReceived > marks }) {
				t.Error("ECN was not tried again")
			}
		})
	}
}
