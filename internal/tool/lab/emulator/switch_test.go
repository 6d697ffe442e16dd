package emulator

import (
	"container/heap"
	"testing"
)

func TestHeldFramesKeepTheirOrderWithNoAllocation(t *testing.T) {
	const frames = 100
	s := &Switch{byMAC: map[[6]byte]*egress{{}: {port: portWith(t, Path{Delay: ms})}}}
	for range frames {
		s.free = append(s.free, &frame{})
	}
	bytes := make([]byte, size)
	allocations := testing.AllocsPerRun(10, func() {
		for i := range byte(frames + 1) {
			bytes[size-1] = i
			s.admit(0, bytes)
		}
		for i := range byte(frames) {
			f := heap.Pop(&s.schedule).(*frame)
			if f.bytes[size-1] != i {
				t.Fatalf("frame %d left in place of %d", f.bytes[size-1], i)
			}
			s.free = append(s.free, f)
		}
	})
	// Each run, and the one that warms up, offers one frame more than there is room for.
	if allocations > 0 || s.missed != 11 {
		t.Errorf("a run made %v allocations, and %d frames were missed", allocations, s.missed)
	}
}
