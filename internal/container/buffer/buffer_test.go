package buffer

import "testing"

func TestABufferHasItsSizeAndLessThanTwiceTheMemory(t *testing.T) {
	for _, size := range []int{0, 1, 256, 257, 4096, 100_000, 1<<maxShift + 1, 256, 1} {
		b := Get(size)
		if len(b.Bytes) != size || cap(b.Bytes) >= 2*max(size, 1<<minShift) {
			t.Errorf("for %d bytes, the length is %d and the capacity %d", size, len(b.Bytes), cap(b.Bytes))
		}
		b.Release()
	}
}
