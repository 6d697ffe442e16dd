package ring

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A Layout says where the parts of a ring lie, in bytes from the start of its memory.
// The two indices should have a cache line each.
type Layout struct {
	Producer, Consumer, Flags uint64 // 32-bit words
	Slots                     uint64
	Size                      uint32 // the number of slots, a power of two
}

// Bytes returns how much memory a ring of T needs, if its slots come last.
func Bytes[T any](layout Layout) int {
	var slot T
	return int(layout.Slots) + int(layout.Size)*int(unsafe.Sizeof(slot))
}

func locate[T any](mem []byte, layout Layout) (shared[T], error) {
	if bits.OnesCount32(layout.Size) != 1 {
		return shared[T]{}, fmt.Errorf("ring: size %d is not a power of two", layout.Size)
	}
	producer, producerErr := view[atomic.Uint32](mem, "producer index", layout.Producer, 1)
	consumer, consumerErr := view[atomic.Uint32](mem, "consumer index", layout.Consumer, 1)
	flags, flagsErr := view[atomic.Uint32](mem, "flags", layout.Flags, 1)
	slots, slotsErr := view[T](mem, "slots", layout.Slots, layout.Size)
	if err := errors.Join(producerErr, consumerErr, flagsErr, slotsErr); err != nil {
		return shared[T]{}, err
	}
	return shared[T]{producer, consumer, flags, unsafe.Slice(slots, layout.Size), layout.Size - 1}, nil
}

// view returns the first of n values of T at offset, having checked that all lie in mem.
func view[T any](mem []byte, part string, offset uint64, n uint32) (*T, error) {
	var value T
	have := uint64(len(mem))
	if offset >= have || uint64(n)*uint64(unsafe.Sizeof(value)) > have-offset {
		return nil, fmt.Errorf("ring: no room for the %s at offset %d of %d bytes", part, offset, have)
	}
	at := unsafe.Pointer(&mem[offset])
	if uintptr(at)%unsafe.Alignof(value) != 0 {
		return nil, fmt.Errorf("ring: offset %d is misaligned for the %s", offset, part)
	}
	return (*T)(at), nil
}
