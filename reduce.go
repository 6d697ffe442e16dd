package xnic

import (
	"context"
	"errors"
	"reflect"
	"unsafe"

	"github.com/xnic-net/xnic/internal/elementwise"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// An Operator sets each to[i] from a[i] and b[i]. to may be a or b. Sum, Product, Min
// and Max are operators, and so is any function of the caller's that is associative and
// commutative, as far as rounding allows. It may run on any goroutine, with the endpoint
// locked, so it must not call xnic.
type Operator[T Number] func(to, a, b []T)

// Sum is an Operator.
func Sum[T Number](to, a, b []T) {
	a = a[:len(to)]
	b = b[:len(to)]
	for i := elementwise.Begin(elementwise.Sum, to, a, b); i < len(to); i++ {
		to[i] = a[i] + b[i]
	}
}

// Product is an Operator.
func Product[T Number](to, a, b []T) {
	a = a[:len(to)]
	b = b[:len(to)]
	for i := elementwise.Begin(elementwise.Product, to, a, b); i < len(to); i++ {
		to[i] = a[i] * b[i]
	}
}

// Min is an Operator. As with the built-in function, a NaN wins.
func Min[T Real](to, a, b []T) {
	a = a[:len(to)]
	b = b[:len(to)]
	for i := elementwise.Begin(elementwise.Min, to, a, b); i < len(to); i++ {
		to[i] = min(a[i], b[i])
	}
}

// Max is an Operator. As with the built-in function, a NaN wins.
func Max[T Real](to, a, b []T) {
	a = a[:len(to)]
	b = b[:len(to)]
	for i := elementwise.Begin(elementwise.Max, to, a, b); i < len(to); i++ {
		to[i] = max(a[i], b[i])
	}
}

// combiner is an Operator as a coll.Combiner.
type combiner[T Number] Operator[T]

func (op combiner[T]) Combine(to, a, b []byte) { op(numbers[T](to), numbers[T](a), numbers[T](b)) }

// Allreduce fills recv with the combination of every rank's send. Every rank gets the
// same bits, and so does every run with the same ranks, hosts and algorithm. send may be recv.
//
//	err := xnic.Allreduce(ctx, job.Group, residual, residual, xnic.Sum)
func Allreduce[T Number](ctx context.Context, g *Group, send, recv []T, op Operator[T]) error {
	return g.call(ctx, func() *msg.Op { return reduce(g, plan.Allreduce, 0, send, recv, op) })
}

// StartAllreduce is Allreduce that never blocks.
func StartAllreduce[T Number](g *Group, send, recv []T, op Operator[T]) Request {
	return g.begin(func() *msg.Op { return reduce(g, plan.Allreduce, 0, send, recv, op) })
}

// Reduce is Allreduce with a result only at the root. Other ranks' recv is ignored.
func Reduce[T Number](ctx context.Context, g *Group, root int, send, recv []T, op Operator[T]) error {
	return g.call(ctx, func() *msg.Op { return reduce(g, plan.Reduce, root, send, recv, op) })
}

// StartReduce is Reduce that never blocks.
func StartReduce[T Number](g *Group, root int, send, recv []T, op Operator[T]) Request {
	return g.begin(func() *msg.Op { return reduce(g, plan.Reduce, root, send, recv, op) })
}

// ReduceScatter combines every rank's send, which is Size blocks, and fills recv with
// this rank's block of the result. recv may lie in send.
func ReduceScatter[T Number](ctx context.Context, g *Group, send, recv []T, op Operator[T]) error {
	return g.call(ctx, func() *msg.Op { return reduce(g, plan.ReduceScatter, 0, send, recv, op) })
}

// StartReduceScatter is ReduceScatter that never blocks.
func StartReduceScatter[T Number](g *Group, send, recv []T, op Operator[T]) Request {
	return g.begin(func() *msg.Op { return reduce(g, plan.ReduceScatter, 0, send, recv, op) })
}

var errNoOperator = errors.New("the operator is nil")

func reduce[T Number](g *Group, o plan.Operation, root int, send, recv []T, op Operator[T]) *msg.Op {
	element := reflect.TypeFor[T]()
	data := coll.Data{In: Bytes(send), Out: Bytes(recv), Combiner: combiner[T](op), Kind: uint8(element.Kind())}
	c := plan.Call{Operation: o, Root: root, Size: len(data.In), Element: int(element.Size())}
	var fault error
	switch {
	case op == nil:
		fault = errNoOperator
	case o == plan.ReduceScatter:
		c.Size = len(data.Out)
		_, c.InPlace = offsetIn(data.In, data.Out)
		fault = wantLen("send", data.In, g.Size()*len(data.Out))
	case o == plan.Allreduce || root == g.Rank():
		c.InPlace, fault = placeOf(data.In, data.Out, 0, c.Size)
	}
	return g.start(c, data, fault)
}

// Real is the types of numbers that have an order.
type Real interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr | ~float32 | ~float64
}

// Number is the types whose slices [Bytes] and the reductions take.
type Number interface {
	Real | ~complex64 | ~complex128
}

// Bytes returns the memory of a slice of numbers, to send from or receive into. It
// makes no copy. Every platform that xnic runs on lays numbers out alike.
func Bytes[T Number](numbers []T) []byte {
	first := unsafe.SliceData(numbers)
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), len(numbers)*int(unsafe.Sizeof(*first)))
}

// numbers is the reverse, for bytes that are aligned.
func numbers[T Number](b []byte) []T {
	first := (*T)(unsafe.Pointer(unsafe.SliceData(b)))
	return unsafe.Slice(first, len(b)/int(unsafe.Sizeof(*first)))
}

// offsetIn returns where b starts, counted from the start of a, and whether they share a byte.
func offsetIn(a, b []byte) (offset int, overlap bool) {
	offset = int(uintptr(unsafe.Pointer(unsafe.SliceData(b))) - uintptr(unsafe.Pointer(unsafe.SliceData(a))))
	return offset, len(a) > 0 && len(b) > 0 && offset < len(a) && -offset < len(b)
}
