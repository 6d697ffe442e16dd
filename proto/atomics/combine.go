package atomics

import "unsafe"

// An element holds the bytes of one number, and zeros after them.
type element [largestElement]byte

type (
	integer interface {
		int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
	}
	ordered interface{ integer | float32 | float64 }
	number  interface {
		ordered | complex64 | complex128
	}
)

func bytesOf[T number](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func valueOf[T number](e *element) (value T) {
	copy(bytesOf(&value), e[:])
	return value
}

func elementOf[T number](value T) (e element) {
	copy(e[:], bytesOf(&value))
	return e
}

// combine returns what an element is to hold next.
func (o Operation) combine(held, operand, second *element) element {
	switch o.Type {
	case Int8:
		return combineIntegers[int8](o.Op, held, operand, second)
	case Uint8:
		return combineIntegers[uint8](o.Op, held, operand, second)
	case Int16:
		return combineIntegers[int16](o.Op, held, operand, second)
	case Uint16:
		return combineIntegers[uint16](o.Op, held, operand, second)
	case Int32:
		return combineIntegers[int32](o.Op, held, operand, second)
	case Uint32:
		return combineIntegers[uint32](o.Op, held, operand, second)
	case Int64:
		return combineIntegers[int64](o.Op, held, operand, second)
	case Uint64:
		return combineIntegers[uint64](o.Op, held, operand, second)
	case Float32:
		return combineOrdered[float32](o.Op, held, operand, second)
	case Float64:
		return combineOrdered[float64](o.Op, held, operand, second)
	case Complex64:
		return combineNumbers[complex64](o.Op, held, operand, second)
	default:
		return combineNumbers[complex128](o.Op, held, operand, second)
	}
}

func combineIntegers[T integer](op Op, held, operand, second *element) element {
	a, b := valueOf[T](held), valueOf[T](operand)
	switch op {
	case Or:
		return elementOf(a | b)
	case And:
		return elementOf(a & b)
	case Xor:
		return elementOf(a ^ b)
	case SwapMasked:
		mask := valueOf[T](second)
		return elementOf(b&mask | a&^mask)
	}
	return combineOrdered[T](op, held, operand, second)
}

func combineOrdered[T ordered](op Op, held, operand, second *element) element {
	a, b, compare := valueOf[T](held), valueOf[T](operand), valueOf[T](second)
	switch op {
	case Min:
		return swapIf(b < a, held, operand)
	case Max:
		return swapIf(b > a, held, operand)
	case SwapIfLessOrEqual:
		return swapIf(compare <= a, held, operand)
	case SwapIfLess:
		return swapIf(compare < a, held, operand)
	case SwapIfGreaterOrEqual:
		return swapIf(compare >= a, held, operand)
	case SwapIfGreater:
		return swapIf(compare > a, held, operand)
	}
	return combineNumbers[T](op, held, operand, second)
}

func combineNumbers[T number](op Op, held, operand, second *element) element {
	a, b := valueOf[T](held), valueOf[T](operand)
	switch op {
	case Sum:
		return elementOf(a + b)
	case Product:
		return elementOf(a * b)
	case LogicalOr:
		return truth[T](a != 0 || b != 0)
	case LogicalAnd:
		return truth[T](a != 0 && b != 0)
	case LogicalXor:
		return truth[T]((a != 0) != (b != 0))
	case SwapIfEqual:
		return swapIf(valueOf[T](second) == a, held, operand)
	case SwapIfNotEqual:
		return swapIf(valueOf[T](second) != a, held, operand)
	}
	return swapIf(op == Write, held, operand)
}

func swapIf(swap bool, held, operand *element) element {
	if swap {
		return *operand
	}
	return *held
}

func truth[T number](holds bool) element {
	if holds {
		return elementOf[T](1)
	}
	return element{}
}
