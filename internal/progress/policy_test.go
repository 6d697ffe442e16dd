package progress

import (
	"testing"
	"time"
)

// A gapRunner takes a policy through gaps, as a poller that polls each microsecond would.
type gapRunner struct {
	spinPolicy
	now     time.Duration
	noQuota bool
}

func newGapRunner(fixed time.Duration) *gapRunner {
	r := &gapRunner{}
	r.spinPolicy = newSpinPolicy(fixed, func() bool { return !r.noQuota })
	return r
}

// gap returns for how much of a gap the poller spins.
func (r *gapRunner) gap(length time.Duration) (spun time.Duration) {
	for ; spun < length; spun += time.Microsecond {
		if _, again := r.onIdle(r.now+spun, Never); !again {
			break
		}
	}
	r.now += length
	r.onMoved(r.now)
	return spun
}

func (r *gapRunner) wantSpun(t *testing.T, length, want time.Duration) {
	t.Helper()
	if spun := r.gap(length); spun != want {
		t.Fatalf("at %v it spun %v of %v; want %v", r.now, spun, length, want)
	}
}

const (
	shortTestGap = 5 * time.Microsecond
	longTestGap  = 10 * time.Millisecond
)

func TestSparseTrafficEndsTheSpinningAndBusyTrafficStartsIt(t *testing.T) {
	r := newGapRunner(0)
	for range maxVotes {
		r.wantSpun(t, longTestGap, maxSpin)
	}
	for range 100 {
		r.wantSpun(t, longTestGap, 0)
	}
	if r.sleepsOften {
		t.Error("sparse traffic asks for unhurried ACKs")
	}
	r.wantSpun(t, shortTestGap, 0)
	r.wantSpun(t, shortTestGap, shortTestGap)
}

func TestFrequentSleepsAskForUnhurriedAcks(t *testing.T) {
	r := newGapRunner(0)
	for range 2 * maxVotes {
		r.gap(briefGap / 2)
	}
	if !r.sleepsOften {
		t.Error("a poller that sleeps between frequent messages does not")
	}
	r.gap(shortTestGap)
	r.gap(shortTestGap)
	if r.sleepsOften {
		t.Error("a poller that spins does")
	}
}

// The peer answers only once the poller has stopped.
func TestSpinsThatFailKeepToTheirShare(t *testing.T) {
	r := newGapRunner(0)
	var wasted time.Duration
	for r.now < 10*time.Second {
		for again := true; again; {
			_, again = r.onIdle(r.now, Never)
			if again {
				r.now += time.Microsecond
				wasted += time.Microsecond
			}
		}
		r.now += shortTestGap
		r.onMoved(r.now)
	}
	if limit := r.now/wasteShare + maxBudget; wasted == 0 || wasted > limit {
		t.Errorf("it wasted %v; want some tries, within %v", wasted, limit)
	}
}

func TestLosingTheCoreOftenEndsTheSpinning(t *testing.T) {
	r := newGapRunner(0)
	loseCore := func() {
		r.onIdle(r.now, Never)
		r.now += 3 * time.Millisecond
		r.onIdle(r.now, Never)
		r.onMoved(r.now)
	}
	loseCore()
	r.wantSpun(t, shortTestGap, shortTestGap)
	loseCore()
	r.wantSpun(t, shortTestGap, 0)
	r.now += wasteShare * maxBudget
	r.wantSpun(t, shortTestGap, shortTestGap)
}

func TestLongYieldStopsYieldsForAWhile(t *testing.T) {
	r := newGapRunner(0)
	r.onIdle(0, Never)
	r.onCoreYielded(longYield)
	if !r.mayYieldCore() {
		t.Fatal("a short yield has stopped the yields")
	}
	const end = longYield + 3*time.Millisecond
	r.onCoreYielded(end)
	if r.mayYieldCore() {
		t.Fatal("a long yield has not stopped them")
	}
	r.excuse(end + minYieldPause)
	if !r.mayYieldCore() {
		t.Fatal("they have not started again")
	}
	for range 10 {
		r.excuse(r.noYieldUntil)
		r.onCoreYielded(r.noYieldUntil + 2*longYield)
	}
	if r.yieldPause != maxYieldPause {
		t.Fatalf("long yields in a row pause them for %v; want %v", r.yieldPause, maxYieldPause)
	}
	r.excuse(r.noYieldUntil + time.Second)
	r.onCoreYielded(r.idleAt + 2*longYield)
	if r.yieldPause != minYieldPause {
		t.Fatalf("a lone one pauses them for %v; want %v", r.yieldPause, minYieldPause)
	}
}

func TestPeerOnTheSameCoreGetsItAtOnce(t *testing.T) {
	r := newGapRunner(0)
	yield := func(lasts time.Duration) (first bool) {
		r.onIdle(r.now, Never)
		r.now += lasts
		r.onCoreYielded(r.now)
		r.onMoved(r.now)
		return r.yieldsFirst
	}
	yield(shortTestGap)
	for range 1000 {
		if !yield(idleYield) || !r.spins {
			t.Fatal("it has stopped taking turns")
		}
	}
	yield(minSwitch)
	if yield(minSwitch) {
		t.Error("it yields first, though nobody takes the core")
	}
	for range 100 {
		yield(3 * idleYield)
	}
	if r.spins {
		t.Error("it spins on a crowded core")
	}
}

func TestCallerDoesNotInheritTheBackgroundsGap(t *testing.T) {
	p := newSpinPolicy(spinAlways, nil)
	p.onIdle(0, idleYield)
	if _, again := p.onIdle(time.Second, idleYield); again {
		t.Fatal("the background goroutine spins beyond its limit")
	}
	if _, again := p.onIdle(time.Second, Never); !again {
		t.Error("a caller that is to spin always does not")
	}
}

func TestQuotaStopsOnlyTheDefaultSpin(t *testing.T) {
	r := newGapRunner(0)
	r.noQuota = true
	r.wantSpun(t, shortTestGap, 0)
	r.noQuota = false
	r.wantSpun(t, shortTestGap, shortTestGap)

	r = newGapRunner(time.Millisecond)
	r.noQuota = true
	for range 100 {
		r.wantSpun(t, longTestGap, time.Millisecond)
	}
	newGapRunner(-1).wantSpun(t, shortTestGap, 0)
}
