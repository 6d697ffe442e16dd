// Package buffer recycles byte slices of any size. The garbage collector takes back those that are not used for a while.
package buffer

import (
	"math/bits"
	"sync"
)

// Capacities are powers of two from 1<<minShift to 1<<maxShift. A larger buffer is not recycled.
const (
	minShift = 8
	maxShift = 26
)

var pools [maxShift + 1]sync.Pool

// A Buffer holds Bytes, which its owner may cut and extend within their capacity.
type Buffer struct{ Bytes []byte }

// Get returns a buffer of a size, whose content is whatever it last held.
func Get(size int) *Buffer {
	shift := bits.Len(uint(max(size, 1<<minShift) - 1))
	if shift > maxShift {
		return &Buffer{Bytes: make([]byte, size)}
	}
	b, ok := pools[shift].Get().(*Buffer)
	if !ok {
		b = &Buffer{Bytes: make([]byte, 1<<shift)}
	}
	b.Bytes = b.Bytes[:size]
	return b
}

// Release gives up a buffer, which may be nil.
func (b *Buffer) Release() {
	if b != nil && cap(b.Bytes) <= 1<<maxShift {
		pools[bits.Len(uint(cap(b.Bytes)-1))].Put(b)
	}
}
