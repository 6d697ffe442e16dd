// Package atomics applies an atomic operation to an array of numbers in registered memory.
// The operations and types are those of libfabric, and have its numbers.
package atomics

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// MaxBytes is the size of the longest array. A record holds two of them.
const MaxBytes = 256

// A Type is that of an array's elements, which are in the target's byte order.
type Type uint8

// The types.
const (
	Int8 Type = iota
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	types
)

const largestElement = 16

var sizes = [types]int{1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, largestElement}

// An Op says what becomes of an element.
type Op uint8

// The operations. Those from SwapIfEqual on take a second array, which is the left side of their comparison.
const (
	Min Op = iota
	Max
	Sum
	Product
	LogicalOr
	LogicalAnd
	Or
	And
	LogicalXor
	Xor
	Read
	Write
	SwapIfEqual
	SwapIfNotEqual
	SwapIfLessOrEqual
	SwapIfLess
	SwapIfGreaterOrEqual
	SwapIfGreater
	SwapMasked // replaces the bits that are set in the second array
	ops
)

// An Operation is an Op on Count elements, each of which changes atomically.
type Operation struct {
	Op    Op
	Type  Type
	Count uint16
	Fetch bool // the initiator wants what the elements held
}

// Word returns the operation as a record carries it.
func (o Operation) Word() uint64 {
	word := uint64(o.Op) | uint64(o.Type)<<8 | uint64(o.Count)<<16
	if o.Fetch {
		word |= 1 << 32
	}
	return word
}

// Parse undoes Word, and reports whether the operation is valid.
func Parse(word uint64) (o Operation, ok bool) {
	o = Operation{Op: Op(word), Type: Type(word >> 8), Count: uint16(word >> 16), Fetch: word>>32 != 0}
	return o, o.Word() == word && o.Valid()
}

// Valid reports whether the Op is defined for the Type, and the array short enough. The other methods require that.
func (o Operation) Valid() bool {
	if o.Op >= ops || o.Type >= types || o.Size() > MaxBytes {
		return false
	}
	switch o.Op {
	case Or, And, Xor, SwapMasked:
		return o.Type <= Uint64
	case Min, Max, SwapIfLessOrEqual, SwapIfLess, SwapIfGreaterOrEqual, SwapIfGreater:
		return o.Type <= Float64
	}
	return true
}

// Size returns the size of the array.
func (o Operation) Size() int { return int(o.Count) * sizes[o.Type] }

// OperandsSize returns the size of what the initiator sends: no array, one, or two.
func (o Operation) OperandsSize() int {
	switch {
	case o.Op == Read:
		return 0
	case o.Op >= SwapIfEqual:
		return 2 * o.Size()
	}
	return o.Size()
}

// ResultSize returns the size of what the initiator gets back.
func (o Operation) ResultSize() int {
	if o.Fetch {
		return o.Size()
	}
	return 0
}

// Apply changes memory, and puts what it held in old. Both have the array's size.
func (o Operation) Apply(memory, operands, old []byte) {
	size := sizes[o.Type]
	for at := 0; at < len(memory); at += size {
		var operand, second element
		if o.Op != Read {
			copy(operand[:size], operands[at:])
			copy(second[:size], operands[min(len(memory)+at, len(operands)):])
		}
		held := o.update(memory[at:][:size], &operand, &second)
		copy(old[at:], held[:size])
	}
}

// unaligned guards the elements that the processor cannot update atomically. Several endpoints may serve one region.
var unaligned sync.Mutex

// update changes one element, and returns what it held. It never writes an element that stays the same.
func (o Operation) update(place []byte, operand, second *element) (held element) {
	address := unsafe.Pointer(&place[0])
	aligned := uintptr(address)%uintptr(len(place)) == 0
	switch {
	case aligned && len(place) == 4:
		for word := (*uint32)(address); ; {
			held = elementOf(atomic.LoadUint32(word))
			next := o.combine(&held, operand, second)
			if next == held || atomic.CompareAndSwapUint32(word, valueOf[uint32](&held), valueOf[uint32](&next)) {
				return held
			}
		}
	case aligned && len(place) == 8:
		for word := (*uint64)(address); ; {
			held = elementOf(atomic.LoadUint64(word))
			next := o.combine(&held, operand, second)
			if next == held || atomic.CompareAndSwapUint64(word, valueOf[uint64](&held), valueOf[uint64](&next)) {
				return held
			}
		}
	}
	unaligned.Lock()
	defer unaligned.Unlock()
	copy(held[:], place)
	if next := o.combine(&held, operand, second); next != held {
		copy(place, next[:])
	}
	return held
}
