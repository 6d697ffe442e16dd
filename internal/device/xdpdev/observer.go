package xdpdev

import (
	"cmp"
	"slices"
	"time"
)

const (
	// lookInterval is the least time between readings of the miss counters. A queue must
	// stand out in two intervals running, which gives the peers' port search its chance.
	lookInterval = 100 * time.Millisecond
	// Each attempt to take a queue doubles the interval, up to maxDoublings times, until
	// there has been none for calmAfter.
	maxDoublings = 7
	calmAfter    = time.Minute

	minMisses = 4 // an interval lasts until it has seen this many
	outweigh  = 2 // a queue is given up for one with more than this many times its frames
)

// An observer decides, from the program's miss counters, which queues are worth taking.
type observer struct {
	lookAt    time.Duration
	missed    []uint64 // by queue, when the interval began; nil before the first
	suspects  []int    // the queues that stood out in the last interval
	doublings int
	triedAt   time.Duration
}

// look ends an interval in which the queue that we would give up had hits frames. It
// returns the queues worth more, best first, and false if the interval goes on.
//
// luck, from 0 to 1, stretches the next interval. Where a frame arrives on the queue
// that sent it, two peers that moved in step would swap places for ever.
func (o *observer) look(now time.Duration, missed []uint64, hits uint64, luck float64) (wanted []int, ended bool) {
	if now-o.triedAt >= calmAfter {
		o.doublings = 0
	}
	fresh, total := o.since(missed)
	if ended = o.missed == nil || total >= minMisses; ended {
		var suspects []int
		for id, n := range fresh {
			if n > outweigh*hits {
				suspects = append(suspects, id)
			}
		}
		slices.SortStableFunc(suspects, func(a, b int) int { return cmp.Compare(fresh[b], fresh[a]) })
		wanted = slices.DeleteFunc(slices.Clone(suspects), func(id int) bool { return !slices.Contains(o.suspects, id) })
		o.missed, o.suspects = append([]uint64{}, missed...), suspects
	}
	if len(wanted) > 0 {
		o.doublings, o.triedAt, o.suspects = min(o.doublings+1, maxDoublings), now, nil
	}
	o.lookAt = now + time.Duration(float64(lookInterval<<o.doublings)*(1+luck/2))
	return wanted, ended
}

// since returns the misses of this interval.
func (o *observer) since(missed []uint64) (fresh []uint64, total uint64) {
	if o.missed == nil {
		return nil, 0
	}
	fresh = slices.Clone(missed)
	for id := range fresh {
		if id < len(o.missed) {
			fresh[id] -= min(fresh[id], o.missed[id])
		}
		total += fresh[id]
	}
	return fresh, total
}
