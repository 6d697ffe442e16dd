package progress

import (
	"testing"
	"time"
)

// besideCallers returns the state of a poller whose only P also runs callers, with no checkpoint due.
func besideCallers() *sharing {
	s := &sharing{checkpointAt: Never}
	s.onSendBesideWaiter()
	return s
}

func TestPollerWaitsBehindCallersThatWorkLong(t *testing.T) {
	s := besideCallers()
	for _, step := range []struct {
		why   string
		yield time.Duration
		want  yieldTo
	}{
		{"short yields", batchYield / 2, toGoroutines},
		{"long yields", 2 * batchYield, toNetpoller},
		{"empty yields, which change nothing", emptyYield / 2, toNetpoller},
		{"short yields again", batchYield / 2, toGoroutines},
	} {
		for range maxVotes {
			s.timeYield(step.yield)
		}
		if got := s.afterWork(time.Second, false); got != step.want {
			t.Errorf("after %s the poller yields to %d, want %d", step.why, got, step.want)
		}
	}
}

func TestPollerWithASparePLeavesTheNetpollerAlone(t *testing.T) {
	s := besideCallers()
	s.sparePs = 1
	for range maxVotes {
		s.timeYield(2 * batchYield)
	}
	if got := s.afterWork(time.Second, false); got != toGoroutines {
		t.Errorf("the poller yields to %d, want %d", got, toGoroutines)
	}
}

func TestPollerYieldsAgainOnceAfterGoroutinesRan(t *testing.T) {
	for _, c := range []struct {
		yield time.Duration
		want  bool
	}{
		{emptyYield / 2, false},
		{2 * emptyYield, true},
		{2 * computeYield, false},
	} {
		s := besideCallers()
		s.onYielded(time.Second, time.Second+c.yield)
		if got := s.yieldsAgain(); got != c.want {
			t.Errorf("after a yield of %v, yieldsAgain is %v", c.yield, got)
		}
		if s.yieldsAgain() {
			t.Errorf("one yield of %v causes two more", c.yield)
		}
	}
}
