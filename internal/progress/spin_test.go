package progress

import (
	"testing"
	"time"
)

func wantLimits(t *testing.T, p *spinPolicy, now, wantYield, wantStop time.Duration) {
	t.Helper()
	if yield, stop := p.limits(now); yield != wantYield || stop != wantStop {
		t.Errorf("a wait yields after %v and stops after %v; want %v and %v", yield, stop, wantYield, wantStop)
	}
}

func TestWaitsYieldAtOnceOnASharedCore(t *testing.T) {
	p := &spinPolicy{limit: DefaultSpin}
	for range sharedCoreWaits {
		wantLimits(t, p, 0, yieldAfter, DefaultSpin)
		p.onWaitEnded(true)
	}
	if p.spinsFirst() {
		t.Error("waits would still poll inline")
	}
	for range retestEvery - sharedCoreWaits {
		wantLimits(t, p, 0, 0, DefaultSpin)
		p.onWaitEnded(true)
	}

	// One wait spins first. It needs no yield, so the next ones spin too.
	wantLimits(t, p, 0, yieldAfter, DefaultSpin)
	p.onWaitEnded(false)
	wantLimits(t, p, 0, yieldAfter, DefaultSpin)
}

func TestWaitsSleepForAWhileAfterALongYield(t *testing.T) {
	p := &spinPolicy{limit: DefaultSpin}
	p.onYield(0, longYield)
	wantLimits(t, p, longYield, yieldAfter, DefaultSpin)

	const end = 2 * longYield
	p.onYield(0, end)
	wantLimits(t, p, end, yieldAfter, yieldAfter)
	wantLimits(t, p, end+noYieldPeriod, yieldAfter, DefaultSpin)
}
