package match

import (
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
)

// Receives holds the receives that wait for a message. It is empty when zero.
type Receives[T any] struct {
	// Every hashed receive is older than every fresh one.
	indexes []*index[Receive[T]] // one for each shape
	fresh   list.List[Receive[T]]
	hashed  int
	posted  uint64
	pool    pool.Pool[Receive[T]]
}

// A Receive is an entry of Receives.
type Receive[T any] struct {
	Owner   *T
	pattern Pattern
	age     uint64
	node    list.Node[Receive[T]]
	link    link[Receive[T]]
}

func (r *Receive[T]) key() Key { return r.pattern.Key }

// spareIndexes is how many indexes may be kept although some are empty.
const spareIndexes = 8

// Add queues a receive.
func (q *Receives[T]) Add(key Key, shape Shape, owner *T) *Receive[T] {
	r := q.pool.Get()
	q.posted++
	r.Owner = owner
	r.pattern.Key = key
	r.pattern.Shape = shape
	r.age = q.posted
	q.fresh.PushBack(&r.node, r)
	return r
}

// Len returns how many receives wait.
func (q *Receives[T]) Len() int { return q.pool.Out }

// Empty reports whether no receive waits. Unlike Find, it is inlined.
func (q *Receives[T]) Empty() bool { return q.pool.Out == 0 }

// Find returns the owner of the oldest receive that k fits, or nil.
func (q *Receives[T]) Find(k Key) *T {
	if q.hashed > 0 {
		if r := q.findHashed(k); r != nil {
			return r.Owner
		}
	}
	for r := q.fresh.Front(); r != nil; r = q.fresh.Front() {
		if r.pattern.Fits(k) {
			return r.Owner
		}
		r.node.Unlink()
		q.indexFor(r.pattern.Shape).add(&r.link, r)
		q.hashed++
	}
	return nil
}

func (q *Receives[T]) findHashed(k Key) (oldest *Receive[T]) {
	for _, x := range q.indexes {
		if r := x.oldest(k); r != nil && (oldest == nil || r.age < oldest.age) {
			oldest = r
		}
	}
	return oldest
}

func (q *Receives[T]) indexFor(shape Shape) *index[Receive[T]] {
	for _, x := range q.indexes {
		if x.shape == shape {
			return x
		}
	}
	q.indexes = append(q.indexes, newIndex(shape, (*Receive[T]).key))
	return q.indexes[len(q.indexes)-1]
}

// Remove takes a receive out, and ends the life of r.
func (q *Receives[T]) Remove(r *Receive[T]) {
	if x := r.link.index; x != nil {
		x.remove(&r.link)
		q.hashed--
		if x.keys == 0 && len(q.indexes) > spareIndexes {
			i := slices.Index(q.indexes, x)
			q.indexes = slices.Delete(q.indexes, i, i+1)
		}
	}
	r.node.Unlink()
	r.Owner = nil
	q.pool.Put(r)
}
