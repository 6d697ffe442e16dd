// Package ranges is a set of integers, kept as sorted runs. It is quickest when
// they come in ascending order, as packet numbers and offsets mostly do.
package ranges

import "slices"

// A Range is the integers from Start up to, and not including, End.
type Range struct{ Start, End uint64 }

// A Set holds ascending ranges that do not touch.
type Set []Range

// from returns the index of the first range that ends after n.
func (s Set) from(n uint64) int {
	i := len(s)
	for i > 0 && s[i-1].End > n {
		i--
	}
	return i
}

// Overlaps reports whether any of [start, end) is in the set.
func (s Set) Overlaps(start, end uint64) bool {
	i := s.from(start)
	return i < len(s) && s[i].Start < end
}

// Covers reports whether all of [start, end), which is not empty, is in the set.
func (s Set) Covers(start, end uint64) bool {
	i := s.from(start)
	return i < len(s) && s[i].Start <= start && end <= s[i].End
}

// Add puts [start, end), which is not empty, in the set.
func (s *Set) Add(start, end uint64) {
	set := *s
	if last := len(set) - 1; last >= 0 && set[last].End == start {
		set[last].End = end
		return
	}
	first := set.from(max(start, 1) - 1)
	after := first
	for ; after < len(set) && set[after].Start <= end; after++ {
		start = min(start, set[after].Start)
		end = max(end, set[after].End)
	}
	*s = slices.Replace(set, first, after, Range{start, end})
}

// Remove takes [start, end) out of the set.
func (s *Set) Remove(start, end uint64) {
	set := *s
	first := set.from(start)
	after := first
	for after < len(set) && set[after].Start < end {
		after++
	}
	if after == first {
		return
	}
	kept := make([]Range, 0, 2)
	if set[first].Start < start {
		kept = append(kept, Range{set[first].Start, start})
	}
	if set[after-1].End > end {
		kept = append(kept, Range{end, set[after-1].End})
	}
	*s = slices.Replace(set, first, after, kept...)
}
