package rpc

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/container/buffer"
)

func TestAHugeReplyDoesNotMakeLaterCallsAllocate(t *testing.T) {
	m := method{probation: minProbation}
	m.onRun(0, 100<<20)
	// Only a recycled buffer has a capacity that is rounded up.
	if room := buffer.Get(m.replySize - 1); cap(room.Bytes) != m.replySize {
		t.Errorf("the next reply gets %d bytes, which are not recycled", m.replySize)
	}
}

func TestAMethodCountsAsSlowInProportionToItsSlowRuns(t *testing.T) {
	const runs = 100_000
	for name, c := range map[string]struct {
		every       int
		took        time.Duration
		least, most int
	}{
		"preempted now and then": {every: 2000, took: 3 * time.Millisecond, least: 1, most: runs / 10},
		"a few large requests":   {every: 100, took: 60 * time.Microsecond, least: 1, most: runs / 5},
		"often blocked":          {every: 50, took: 10 * time.Millisecond, least: runs, most: runs},
	} {
		m := method{probation: minProbation}
		handOffs := 0
		for run := range runs {
			if m.mayBeSlow() {
				handOffs++
			}
			took := time.Microsecond
			if run%c.every == 0 {
				took = c.took
			}
			m.onRun(took, 0)
		}
		if handOffs < c.least || handOffs > c.most {
			t.Errorf("%s: %d runs had a hand-off, want %d to %d", name, handOffs, c.least, c.most)
		}
	}
}
