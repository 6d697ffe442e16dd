// Package fifo is a queue in a ring buffer that grows as needed.
package fifo

// A Queue is empty when zero.
type Queue[T any] struct {
	items     []T // its length is a power of two
	head, len int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.len }

// At returns the item i places from the front. The next Push may move it.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) { *q.Extend() = item }

// Extend adds a zero item at the back, for the caller to fill in. That spares a large item a copy.
func (q *Queue[T]) Extend() *T {
	if q.len == len(q.items) {
		q.grow()
	}
	q.len++
	return q.At(q.len - 1)
}

// Pop removes the front item of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	var zero T
	front := q.At(0)
	item := *front
	*front = zero
	q.head++
	q.len--
	return item
}

// Trim gives up the memory of an empty queue that has outgrown its first.
func (q *Queue[T]) Trim() {
	if q.len == 0 && len(q.items) > firstRoom {
		*q = Queue[T]{}
	}
}

const firstRoom = 4

func (q *Queue[T]) grow() {
	items := make([]T, max(firstRoom, 2*len(q.items)))
	for i := range q.len {
		items[i] = *q.At(i)
	}
	q.items = items
	q.head = 0
}
