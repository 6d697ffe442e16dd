package bench

import "testing"

func TestJainIndex(t *testing.T) {
	for want, shares := range map[float64][]float64{1: {3, 3, 3}, 0.25: {0, 7, 0, 0}, 0.8: {1, 3}, 0: {0, 0}} {
		if got := jainIndex(shares); got != want {
			t.Errorf("%v: got %v, want %v", shares, got, want)
		}
	}
}

func TestIntervalsToReach(t *testing.T) {
	for want, goodput := range map[int][]float64{0: {9, 9, 9, 0, 9, 9, 9}, 4: {9, 9, 9, 9}, 6: {0, 1, 8, 9, 9, 9, 9}} {
		if got := intervalsToReach(8, goodput); got != want {
			t.Errorf("%v: got %v, want %v", goodput, got, want)
		}
	}
}
