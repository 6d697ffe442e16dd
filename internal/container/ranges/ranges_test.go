package ranges

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// runsOf returns the runs of a bitmap whose first bit stands for base.
func runsOf(bitmap []bool, base uint64) (runs Set) {
	for i, in := range bitmap {
		switch n := base + uint64(i); {
		case !in:
		case i > 0 && bitmap[i-1]:
			runs[len(runs)-1].End++
		default:
			runs = append(runs, Range{n, n + 1})
		}
	}
	return runs
}

func TestSetBehavesLikeABitmap(t *testing.T) {
	const size = 64
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]uint64{0, 1<<32 - size/2, math.MaxUint64 - size}).Draw(t, "base")
		var set Set
		bitmap := make([]bool, size)
		span := func(t *rapid.T) (start, end uint64, bits []bool) {
			start = rapid.Uint64Range(0, size-1).Draw(t, "start")
			end = min(size, start+rapid.Uint64Range(1, 12).Draw(t, "length"))
			return base + start, base + end, bitmap[start:end]
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				start, end, bits := span(t)
				set.Add(start, end)
				for i := range bits {
					bits[i] = true
				}
				if want := runsOf(bitmap, base); !slices.Equal(set, want) {
					t.Fatalf("the set is %v, want %v", set, want)
				}
			},
			"remove": func(t *rapid.T) {
				start, end, bits := span(t)
				set.Remove(start, end)
				clear(bits)
				if want := runsOf(bitmap, base); !slices.Equal(set, want) {
					t.Fatalf("the set is %v, want %v", set, want)
				}
			},
			"ask": func(t *rapid.T) {
				start, end, bits := span(t)
				if got := set.Overlaps(start, end); got != slices.Contains(bits, true) {
					t.Fatalf("%v.Overlaps(%d, %d) = %v", set, start, end, got)
				}
				if got := set.Covers(start, end); got == slices.Contains(bits, false) {
					t.Fatalf("%v.Covers(%d, %d) = %v", set, start, end, got)
				}
			},
		})
	})
}
