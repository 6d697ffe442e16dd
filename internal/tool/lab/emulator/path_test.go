package emulator

import (
	"math"
	"testing"
	"time"
)

const (
	us = time.Microsecond
	ms = time.Millisecond

	// A frame of this size takes a millisecond at this rate.
	size = 1000
	rate = 8_000_000
)

func portWith(t *testing.T, path Path) *port {
	t.Helper()
	if err := path.Check(); err != nil {
		t.Fatal(err)
	}
	p := newPort(1)
	p.setPath(0, path)
	return p
}

func expect(t *testing.T, p *port, now time.Duration, ecnCapable bool, want verdict) {
	t.Helper()
	if got := p.admit(now, size, ecnCapable); got != want {
		t.Errorf("at %v the verdict is %+v, want %+v", now, got, want)
	}
}

func TestQueueDelaysMarksAndOverflows(t *testing.T) {
	p := portWith(t, Path{Rate: rate, Queue: 3 * ms, MarkAbove: ms, Delay: 10 * ms})
	expect(t, p, 0, true, verdict{due: 11 * ms})
	expect(t, p, 0, true, verdict{due: 12 * ms})
	expect(t, p, 0, true, verdict{due: 13 * ms, mark: true})
	expect(t, p, 0, false, verdict{due: 14 * ms})
	expect(t, p, 0, true, verdict{drop: true})
	expect(t, p, 20*ms, true, verdict{due: 31 * ms}) // An idle link saves nothing up.
	want := Counters{Arrived: 6, Overflowed: 1, Passed: 5, Marked: 1, Queued: 6 * ms, Delayed: 61 * ms}
	if p.counters != want {
		t.Errorf("the counters are %+v, want %+v", p.counters, want)
	}
}

func TestPolicerPassesABurstAndThenItsRate(t *testing.T) {
	p := portWith(t, Path{Policer: Flow{Rate: rate, Burst: 2 * size}})
	for _, start := range []time.Duration{0, time.Second} {
		expect(t, p, start, false, verdict{due: start})
		expect(t, p, start, false, verdict{due: start})
		expect(t, p, start+999*us, false, verdict{drop: true})
		expect(t, p, start+ms, false, verdict{due: start + ms})
		expect(t, p, start+ms, false, verdict{drop: true})
	}
}

func TestCrossTrafficTakesTheQueue(t *testing.T) {
	p := portWith(t, Path{Rate: rate, Queue: 10 * ms, Cross: Flow{Rate: rate / 4, Burst: 5 * size}})
	expect(t, p, ms, false, verdict{due: 6 * ms})
	expect(t, p, 10*ms, false, verdict{due: 11 * ms})
	expect(t, p, 42*ms, false, verdict{due: 46 * ms})

	overloaded := portWith(t, Path{Rate: rate, Queue: 10 * ms, Cross: Flow{Rate: 2 * rate, Burst: size}})
	expect(t, overloaded, time.Second, false, verdict{due: time.Second + 11*ms})
}

func TestChangeOfDelayKeepsTheOrder(t *testing.T) {
	p := portWith(t, Path{Delay: ms})
	expect(t, p, 0, false, verdict{due: ms})
	p.setPath(0, Path{Delay: 3 * ms})
	expect(t, p, 0, false, verdict{due: 3 * ms})
	p.setPath(0, Path{})
	expect(t, p, ms, false, verdict{due: 3 * ms})
	expect(t, p, 4*ms, false, verdict{due: 4 * ms})
}

// offer admits many frames at even gaps. It returns the share of them that got each delay.
func offer(p *port, gap time.Duration) map[time.Duration]float64 {
	const frames = 100_000
	shares := map[time.Duration]float64{}
	for i := range time.Duration(frames) {
		if v := p.admit(i*gap, size, false); !v.drop {
			shares[v.due-i*gap] += 1.0 / frames
		}
	}
	return shares
}

func TestLossAndRoutesTakeTheirShares(t *testing.T) {
	p := portWith(t, Path{Loss: 0.2, Routes: []Route{{Share: 0.25, Delay: 100 * us}, {Share: 0.5, Delay: 200 * us}}})
	shares := offer(p, 10*us)
	for delay, want := range map[time.Duration]float64{0: 0.2, 100 * us: 0.2, 200 * us: 0.4} {
		if math.Abs(shares[delay]-want) > 0.01 {
			t.Errorf("%v of the frames took %v, want %v", shares[delay], delay, want)
		}
	}
	if c := p.counters; c.Reordered == 0 || c.Lost+c.Passed != c.Arrived {
		t.Errorf("the counters are %+v", c)
	}
}

func TestJitterIsBoundedAndKeepsTheOrder(t *testing.T) {
	p := portWith(t, Path{Delay: ms, Jitter: 2 * ms})
	for delay := range offer(p, 10*us) {
		if delay < ms || delay > 3*ms {
			t.Fatalf("a frame took %v", delay)
		}
	}
	c := p.counters
	if mean := c.Delayed / time.Duration(c.Passed); c.Reordered > 0 || mean < 1900*us || mean > 2300*us {
		t.Errorf("the mean delay is %v, and the counters are %+v", mean, c)
	}
}

func TestCheckRefusesImpossiblePaths(t *testing.T) {
	for _, path := range []Path{
		{Loss: 1.5}, {Loss: math.NaN()}, {Delay: -1}, {Queue: ms}, {Policer: Flow{Rate: rate}}, {Rate: rate, Cross: Flow{Rate: rate}},
		{Routes: []Route{{Share: 0.6}, {Share: 0.6}}}, {Routes: []Route{{Share: 0.5, Delay: -1}}},
	} {
		if path.Check() == nil {
			t.Errorf("%+v passes", path)
		}
	}
}
