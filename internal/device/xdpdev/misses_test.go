package xdpdev

import (
	"slices"
	"testing"
	"time"
)

// watch gives a tracker the same traffic every millisecond, and returns when it
// wanted to move and, the first time, where to.
func watch(span time.Duration, traffic func(now time.Duration) (misses []uint64, hits uint64)) (times []time.Duration, first []int) {
	var o missTracker
	var hits uint64
	missed := make([]uint64, 4)
	for now := time.Duration(0); now < span; now += time.Millisecond {
		misses, n := traffic(now)
		hits += n
		for id, n := range misses {
			missed[id] += n
		}
		if now < o.lookAt {
			continue
		}
		wanted, ended := o.look(now, missed, hits, 0)
		if ended {
			hits = 0
		}
		if len(wanted) > 0 {
			times = append(times, now)
			if first == nil {
				first = wanted
			}
		}
	}
	return times, first
}

func TestMissTrackerWantsWhatOutweighsOurQueue(t *testing.T) {
	for _, test := range []struct {
		misses []uint64
		hits   uint64
		want   []int
	}{
		{[]uint64{0, 1, 0, 5}, 0, []int{3, 1}},
		{[]uint64{0, 1, 0, 5}, 2, []int{3}},
		{[]uint64{0, 5, 5, 5}, 5, nil},
	} {
		times, got := watch(time.Second, func(time.Duration) ([]uint64, uint64) { return test.misses, test.hits })
		if !slices.Equal(got, test.want) || got != nil && times[0] != 2*lookInterval {
			t.Errorf("%+v: wanted %v at %v", test, got, times)
		}
	}
}

func TestMissTrackerLetsThePortSearchGoFirst(t *testing.T) {
	times, _ := watch(time.Second, func(now time.Duration) ([]uint64, uint64) {
		if now < lookInterval {
			return []uint64{0, 100}, 0
		}
		return []uint64{0, 1}, 1
	})
	if len(times) > 0 {
		t.Errorf("misses that had passed caused moves at %v", times)
	}
}

func TestMissTrackerBacksOff(t *testing.T) {
	times, _ := watch(time.Minute, func(time.Duration) ([]uint64, uint64) { return []uint64{0, 1}, 0 })
	if len(times) < 2 || len(times) > maxDoublings+2 {
		t.Errorf("a queue that is never free was tried at %v", times)
	}
}
