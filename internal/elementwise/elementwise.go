// Package elementwise has vector kernels for the operators of reductions, because Go's compiler
// does not vectorize loops. They give the same results as Go's own operators.
package elementwise

//go:generate go run -C gen . -out ../kernels_amd64.s

import (
	"reflect"
	"unsafe"
)

// An Operator combines two numbers.
type Operator uint8

// The operators.
const (
	Sum Operator = iota
	Product
	Min
	Max
)

// blockLen is how many bytes a kernel takes at a time.
const blockLen = 128

// kernels has those that this CPU runs. Each takes a size that is a positive multiple of blockLen.
var kernels [Max + 1][reflect.Complex128 + 1]func(to, a, b *byte, size int)

// Begin sets the first elements of to from those of a and b, and returns how many. The caller's
// loop does the rest, which is all of them if there is no kernel. T is a type of number, and to may be a or b.
func Begin[T any](op Operator, to, a, b []T) (done int) {
	element := int(unsafe.Sizeof(*new(T)))
	size := len(to) * element &^ (blockLen - 1)
	if size == 0 {
		return 0
	}
	kernel := kernels[op][reflect.TypeFor[T]().Kind()]
	if kernel == nil {
		return 0
	}
	kernel(firstByte(to), firstByte(a[:len(to)]), firstByte(b[:len(to)]), size)
	return size / element
}

func firstByte[T any](numbers []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(numbers))) }
