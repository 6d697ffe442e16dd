package elementwise

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

type ordered interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr | ~float32 | ~float64
}

// draw returns numbers of random bits, with special ones among them.
func draw[T comparable](random *rand.Rand, count int, special []T) []T {
	numbers := make([]T, count)
	memory := unsafe.Slice(firstByte(numbers), count*int(unsafe.Sizeof(*new(T))))
	for i := range memory {
		memory[i] = byte(random.Uint32())
	}
	for i := range numbers {
		if random.IntN(2) == 0 {
			numbers[i] = special[random.IntN(len(special))]
		}
	}
	return numbers
}

// compare checks a kernel against Go's operator, at odd addresses and in place. Numbers are
// compared as text, which tells the zeros apart and makes all NaNs equal.
func compare[T comparable](t *testing.T, op Operator, oracle func(a, b T) T, special ...T) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	kind := reflect.TypeFor[T]().Kind()
	perBlock := blockLen / int(unsafe.Sizeof(*new(T)))
	for _, count := range []int{0, perBlock - 1, perBlock, 2*perBlock - 1, 500} {
		for place := range 3 {
			var buffers [3][]T
			for i := range buffers {
				buffers[i] = draw(random, i+count+perBlock, special)[i:]
			}
			a := slices.Clone(buffers[0])
			b := slices.Clone(buffers[1])
			to := buffers[place]
			want := slices.Clone(to)
			done := Begin(op, to[:count], buffers[0], buffers[1])
			for i := range done {
				want[i] = oracle(a[i], b[i])
			}
			if fmt.Sprint(to) != fmt.Sprint(want) {
				t.Fatalf("operator %d on %d of %v, into buffer %d:\ngot  %v\nwant %v", op, count, kind, place, to, want)
			}
			if done > count || kernels[op][kind] != nil && count-done >= perBlock {
				t.Fatalf("operator %d did %d of %d of %v", op, done, count, kind)
			}
		}
	}
}

func compareAll[T ordered](t *testing.T, special ...T) {
	t.Helper()
	special = append(special, 0, 1)
	compare(t, Sum, func(a, b T) T { return a + b }, special...)
	compare(t, Product, func(a, b T) T { return a * b }, special...)
	compare(t, Min, func(a, b T) T { return min(a, b) }, special...)
	compare(t, Max, func(a, b T) T { return max(a, b) }, special...)
}

func TestKernelsAgreeWithGo(t *testing.T) {
	type celsius float32
	minusZero := math.Copysign(0, -1)
	compareAll[int](t, math.MinInt, math.MaxInt)
	compareAll[int8](t, math.MinInt8, math.MaxInt8)
	compareAll[int16](t, math.MinInt16, math.MaxInt16)
	compareAll[int32](t, math.MinInt32, math.MaxInt32)
	compareAll[int64](t, math.MinInt64, math.MaxInt64)
	compareAll[uint](t, math.MaxUint)
	compareAll[uint8](t, math.MaxUint8)
	compareAll[uint16](t, math.MaxUint16)
	compareAll[uint32](t, math.MaxUint32)
	compareAll[uint64](t, math.MaxUint64)
	compareAll[uintptr](t)
	compareAll(t, celsius(minusZero), celsius(math.NaN()), celsius(math.Inf(1)), celsius(math.Inf(-1)))
	compareAll(t, minusZero, math.NaN(), math.Inf(1), math.Inf(-1))
	compare(t, Sum, func(a, b complex64) complex64 { return a + b }, 1i)
	compare(t, Sum, func(a, b complex128) complex128 { return a + b }, 1i)
}
