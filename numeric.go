package xnic

import "unsafe"

// Number is the types whose slices [Bytes] takes.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Bytes returns the memory of a slice of numbers, to send from or receive into. It
// makes no copy. Every platform that xnic runs on lays numbers out alike.
func Bytes[T Number](numbers []T) []byte {
	first := unsafe.SliceData(numbers)
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), len(numbers)*int(unsafe.Sizeof(*first)))
}
