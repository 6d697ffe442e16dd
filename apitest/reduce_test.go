package apitest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
)

func BenchmarkOperators(b *testing.B) {
	benchmarkOperator(b, "Sum", xnic.Sum[uint8])
	benchmarkOperator(b, "Sum", xnic.Sum[int64])
	benchmarkOperator(b, "Sum", xnic.Sum[float32])
	benchmarkOperator(b, "Sum", xnic.Sum[float64])
	benchmarkOperator(b, "Product", xnic.Product[int64])
	benchmarkOperator(b, "Min", xnic.Min[int64])
	benchmarkOperator(b, "Max", xnic.Max[float32])
	benchmarkOperator(b, "Max", xnic.Max[float64])
}

func benchmarkOperator[T xnic.Number](b *testing.B, name string, op xnic.Operator[T]) {
	b.Helper()
	for _, size := range []int{64 << 10, 1 << 20} {
		b.Run(fmt.Sprintf("%s/%T/%d", name, T(0), size), func(b *testing.B) {
			count := size / len(xnic.Bytes([]T{0}))
			ours := slices.Repeat([]T{1}, count)
			theirs := slices.Repeat([]T{1}, count)
			b.SetBytes(int64(size))
			for b.Loop() {
				op(theirs, ours, theirs)
			}
		})
	}
}
