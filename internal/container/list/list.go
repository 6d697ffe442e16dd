// Package list is a doubly linked list whose nodes live inside their owners, so
// that no operation allocates.
package list

import "iter"

// A Node puts its owner in at most one List. The zero Node is in none.
type Node[T any] struct {
	next, prev *Node[T]
	list       *List[T]
	owner      *T
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.list != nil }

// Next returns the owner of the following node, or nil.
func (n *Node[T]) Next() *T {
	if n.next == nil {
		return nil
	}
	return n.next.owner
}

// Prev returns the owner of the preceding node, or nil.
func (n *Node[T]) Prev() *T {
	if n.prev == nil {
		return nil
	}
	return n.prev.owner
}

// Unlink takes n out of its list, if it is in one.
func (n *Node[T]) Unlink() {
	l := n.list
	if l == nil {
		return
	}
	if n.prev == nil {
		l.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	l.len--
	n.next = nil
	n.prev = nil
	n.list = nil
}

// A List is empty when zero, and must not be copied once used.
type List[T any] struct {
	head, tail *Node[T]
	len        int
}

// Len returns the number of nodes.
func (l *List[T]) Len() int { return l.len }

// Front returns the owner of the first node, or nil.
func (l *List[T]) Front() *T {
	if l.head == nil {
		return nil
	}
	return l.head.owner
}

// Back returns the owner of the last node, or nil.
func (l *List[T]) Back() *T {
	if l.tail == nil {
		return nil
	}
	return l.tail.owner
}

// All yields the owners in order. The loop may unlink or move the one at hand, but no other.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.head; n != nil; {
			next := n.next
			if !yield(n.owner) {
				return
			}
			n = next
		}
	}
}

// InsertAfter puts n, a node inside owner that is in no list, after mark, which is in l.
func (l *List[T]) InsertAfter(mark, n *Node[T], owner *T) {
	n.owner = owner
	n.list = l
	n.prev = mark
	n.next = mark.next
	mark.next = n
	if n.next == nil {
		l.tail = n
	} else {
		n.next.prev = n
	}
	l.len++
}

// PushBack moves n, a node inside owner, to the end of l from wherever it is.
func (l *List[T]) PushBack(n *Node[T], owner *T) {
	n.Unlink()
	n.owner = owner
	n.list = l
	n.prev = l.tail
	if l.tail == nil {
		l.head = n
	} else {
		l.tail.next = n
	}
	l.tail = n
	l.len++
}
