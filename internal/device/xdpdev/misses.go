package xdpdev

import (
	"cmp"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
)

const (
	// lookInterval is the least time between readings of the miss counters. A queue must
	// stand out in two intervals running, which gives the peers' port search its chance.
	lookInterval = 100 * time.Millisecond
	// Each attempt to take a queue doubles the interval, up to maxDoublings times, until
	// there has been none for resetAfter.
	maxDoublings = 7
	resetAfter   = time.Minute

	minMisses = 4 // an interval lasts until it has seen this many
	outweigh  = 2 // a queue is given up for one with more than this many times its frames
)

var lookBackoff = backoff.Policy{First: lookInterval, Max: lookInterval << maxDoublings}

// A missTracker decides, from the program's counts of RSS misses, which queues are worth taking.
type missTracker struct {
	lookAt     time.Duration
	missed     []uint64 // by queue, when the interval began; nil before the first
	candidates []int    // the queues that stood out in the last interval
	attempts   int
	triedAt    time.Duration
}

// look ends an interval in which the queue that we would give up had hits frames. It
// returns the queues worth more, best first, and false if the interval goes on.
//
// jitter, from 0 to 1, stretches the next interval. Where a frame arrives on the queue
// that sent it, two peers that moved in step would swap places for ever.
func (t *missTracker) look(now time.Duration, missed []uint64, hits uint64, jitter float64) (wanted []int, ended bool) {
	if now-t.triedAt >= resetAfter {
		t.attempts = 0
	}
	fresh, total := t.since(missed)
	ended = t.missed == nil || total >= minMisses
	if ended {
		var candidates []int
		for id, n := range fresh {
			if n > outweigh*hits {
				candidates = append(candidates, id)
			}
		}
		slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(fresh[b], fresh[a]) })
		wanted = slices.DeleteFunc(slices.Clone(candidates), func(id int) bool { return !slices.Contains(t.candidates, id) })
		t.missed = append([]uint64{}, missed...)
		t.candidates = candidates
	}
	if len(wanted) > 0 {
		t.attempts++
		t.triedAt = now
		t.candidates = nil
	}
	t.lookAt = now + time.Duration(float64(lookBackoff.After(t.attempts))*(1+jitter/2))
	return wanted, ended
}

// since returns the misses of this interval.
func (t *missTracker) since(missed []uint64) (fresh []uint64, total uint64) {
	if t.missed == nil {
		return nil, 0
	}
	fresh = slices.Clone(missed)
	for id := range fresh {
		if id < len(t.missed) {
			fresh[id] -= min(fresh[id], t.missed[id])
		}
		total += fresh[id]
	}
	return fresh, total
}
