package congestion

import (
	"testing"
	"time"
)

const (
	packetSize = 1000
	ms         = time.Millisecond
)

// A path carries whole windows, one round trip at a time, and queues what exceeds its capacity.
type path struct {
	Controller
	now      time.Duration
	rtt      time.Duration
	capacity int // packets in a round trip
}

func newPath(rtt time.Duration, capacity int) *path {
	p := &path{now: time.Second, rtt: rtt, capacity: capacity}
	p.Reset(packetSize, 1, p.now)
	return p
}

// round sends what the window and the rate allow, and loses the first packets of that.
func (p *path) round(lose int) {
	count := p.Window() / packetSize
	if paced := p.pacer.rate.in(p.rtt) / packetSize; paced < count {
		count = max(paced, 1)
		p.OnPaced()
	} else {
		p.OnWindowFull()
	}
	p.send(count, lose)
}

func (p *path) send(count, lose int) {
	var stamp Stamp
	sentAt := p.now
	p.OnSent(&stamp, count*packetSize, packetSize, sentAt)
	rtt := max(p.rtt, p.rtt*time.Duration(count)/time.Duration(p.capacity))
	p.now += rtt
	p.OnDelivered(&Packets{Stamp: &stamp, SentAt: sentAt, Count: count - lose, Size: (count - lose) * packetSize}, p.now)
	for range lose {
		p.OnLost(&Packets{Stamp: &stamp, SentAt: sentAt, Count: 1, Size: packetSize}, false, p.now)
	}
	p.OnAck(RTT{Sample: rtt, Smoothed: rtt}, p.now)
}

// until runs rounds until a state is reached, and returns their number.
func (p *path) until(t *testing.T, s state) (rounds int) {
	t.Helper()
	for ; p.bbr.state != s; rounds++ {
		if rounds == 20_000 {
			t.Fatalf("the state is %d, and never became %d", p.bbr.state, s)
		}
		p.round(0)
	}
	return rounds
}

func TestTheStatesFollowInTheDraftsOrder(t *testing.T) {
	p := newPath(10*ms, 1000)
	if rounds := p.until(t, probeCruise); rounds > 12 {
		t.Errorf("Startup and Drain took %d rounds", rounds)
	}
	if bdp := p.bbr.bdpTimes(1) / packetSize; bdp < 990 || bdp > 1000 {
		t.Errorf("the BDP is %d packets", bdp)
	}
	if rounds := p.until(t, probeRefill); rounds < maxProbeRounds-2 || rounds > maxProbeRounds {
		t.Errorf("it cruised for %d rounds", rounds)
	}
	p.until(t, probeUp)
	p.until(t, probeRTT)
	if p.now < time.Second+minRTTLife || p.Window() > 500*packetSize {
		t.Errorf("ProbeRTT began at %v, with a window of %d", p.now, p.Window())
	}
	p.until(t, probeCruise)
}

func TestASenderThatNothingHoldsBackStaysInStartup(t *testing.T) {
	p := newPath(ms/100, 1000)
	for range 1000 {
		p.send(40, 0)
	}
	if p.bbr.state != startup || p.pacer.rate < 2*rateOf(40*packetSize, p.rtt) {
		t.Errorf("the state is %d, and the rate %v", p.bbr.state, p.pacer.rate)
	}
}

func TestALongerRoundTripIsMeasuredAtTheNextEpoch(t *testing.T) {
	p := newPath(ms, 200)
	p.until(t, probeCruise)
	p.OnEpoch()
	p.round(0)
	p.rtt *= 5
	p.capacity *= 5
	for range 2 * doubtRounds {
		p.round(0)
		if p.bbr.state == probeRTT {
			t.Fatal("it probes by itself")
		}
	}
	p.OnEpoch()
	if rounds := p.until(t, probeRTT) + p.until(t, startup); rounds > 6 || p.bbr.minRTT.value != p.rtt {
		t.Errorf("after %d rounds the least round trip is %v", rounds, p.bbr.minRTT.value)
	}
}

func TestLossesThatProveFalseAreUndone(t *testing.T) {
	const lost = 40
	for late, undone := range map[int]bool{lost: true, lost - 1: false} {
		p := newPath(10*ms, 1000)
		p.until(t, probeUp)
		p.round(lost)
		if p.bbr.bounds.longTerm == unbounded || p.bbr.state == probeUp {
			t.Fatalf("losses have left the state %d and the bounds %+v", p.bbr.state, p.bbr.bounds)
		}
		p.OnLateArrival(late, p.now)
		if got := p.bbr.bounds == noBounds() && p.bbr.state == probeRefill; got != undone {
			t.Errorf("with %d late packets, undone is %v", late, got)
		}
	}
}

func TestLightLossCountsOnlyBesideAQueue(t *testing.T) {
	for packets, counts := range map[int]bool{90: false, 150: true} {
		p := newPath(10*ms, 100)
		p.until(t, probeCruise)
		p.send(packets, 0)
		p.send(packets, 1)
		if got := p.delivery.lost > 0; got != counts {
			t.Errorf("with %d packets in flight, the loss counts: %v", packets, got)
		}
	}
}

func TestMarksTakeTheRateBelowAPacketARoundTrip(t *testing.T) {
	p := newPath(ms, 10)
	p.until(t, probeCruise)
	for range futileDecreases {
		if p.Exhausted() {
			t.Fatal("it gives up early")
		}
		p.OnMarked()
		p.round(0)
	}
	if p.Window() != packetSize || p.pacer.rate > rateOf(packetSize, 32*p.rtt) || !p.Exhausted() {
		t.Errorf("the window is %d, and the rate %v", p.Window(), p.pacer.rate)
	}
	for range 100 {
		p.round(0)
	}
	if p.Window() < p.capacity*packetSize {
		t.Errorf("the window has not come back: %+v", p.limit)
	}
}

func TestOnlyAPacketWithoutAMarkEndsAStreakOfMarks(t *testing.T) {
	for _, unmarked := range []bool{false, true} {
		p := newPath(ms, 10)
		for range futileDecreases {
			if unmarked {
				p.OnUnmarked()
			}
			p.round(0) // Its ACK brings no news of marks.
			p.OnMarked()
			p.round(0)
		}
		if p.Exhausted() == unmarked {
			t.Errorf("with unmarked packets: %v; the limit is %+v", unmarked, p.limit)
		}
	}
}

func TestALongPathKeepsALeastRate(t *testing.T) {
	p := newPath(100*ms, 10)
	for range futileDecreases {
		p.OnMarked()
		p.round(0)
	}
	if p.limit.packets > minMarkWindow || p.pacer.rate != rateOf(packetSize, MaxPacketGap) {
		t.Errorf("the rate is %v, and the limit %+v", p.pacer.rate, p.limit)
	}
}

func TestAGSOBatchLostWholeIsOneLoss(t *testing.T) {
	for withFirst, heavy := range map[bool]bool{true: false, false: true} {
		var f lossFilter
		if withFirst {
			f.onLost(BatchFirst, true)
		}
		for range MaxBatch - 1 {
			f.onLost(BatchRest, withFirst)
		}
		if got := f.rate() > lossThreshold; got != heavy {
			t.Errorf("lost with the first packet: %v; the rate is %v", withFirst, f.rate())
		}
	}
}

func TestGSOBatchesThatAreOftenLostWholeAreHeavyLoss(t *testing.T) {
	var c Controller
	for range lossMemory {
		for range 9 {
			c.losses.onDelivered(MaxBatch, BatchFirst)
		}
		c.losses.onLost(BatchFirst, true)
		c.losses.onDelivered(MaxBatch, NoBatch)
	}
	if c.losses.rate() <= noiseLoss {
		t.Errorf("the rate is %v", c.losses.rate())
	}
	c.OnGSOSuspended()
	if c.losses.rate() != 0 {
		t.Errorf("a suspension has left a rate of %v", c.losses.rate())
	}
}

func TestAPacerMakesUpForALateTimerButNotForIdleness(t *testing.T) {
	const quantum = 10 * packetSize
	for waiting, quanta := range map[bool]int{true: 11, false: 2} {
		p := pacer{rate: rateOf(quantum, maxCatchUp/10), waiting: waiting}
		sent := 0
		for now := time.Second; p.next <= now; sent++ {
			p.onSent(quantum, quantum, now)
		}
		if sent != quanta {
			t.Errorf("after a wait: %v; %d quanta left at once, want %d", waiting, sent, quanta)
		}
	}
}
