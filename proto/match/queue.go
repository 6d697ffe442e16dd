package match

import (
	"iter"

	"github.com/xnic-net/xnic/internal/container/list"
)

// A Message is an envelope with the caller's Value. It stays in its peer's Queue from
// its arrival until it is freed, whether or not it waits for a receive. A million may
// exist at once, so every field counts.
type Message[T, P any] struct {
	Value T
	Tag   uint64
	Space uint32

	waiting    bool
	queue      *Queue[T, P]
	next, prev *Message[T, P]
	links      *link[Message[T, P]]
}

// Key returns what receives select the message on.
func (m *Message[T, P]) Key() Key { return Key{Peer: m.queue.Peer, Tag: m.Tag, Space: m.Space} }

// Sender returns the owner of the message's queue.
func (m *Message[T, P]) Sender() *P { return m.queue.Owner }

// Waiting reports whether a receive can find the message.
func (m *Message[T, P]) Waiting() bool { return m.waiting }

// A Queue holds the messages of one peer, in the order in which they were sent.
type Queue[T, P any] struct {
	// Peer and Owner are set before the first use, and never change.
	Peer  int
	Owner *P

	head, tail   *Message[T, P]
	firstWaiting *Message[T, P]
	turn         list.Node[Queue[T, P]] // in Messages.turns, while a message waits
}

// Front returns the oldest message, or nil.
func (q *Queue[T, P]) Front() *Message[T, P] { return q.head }

// All yields the messages in order. The loop may free the one at hand, but no other.
func (q *Queue[T, P]) All() iter.Seq[*Message[T, P]] {
	return func(yield func(*Message[T, P]) bool) {
		for m := q.head; m != nil; {
			next := m.next
			if !yield(m) {
				return
			}
			m = next
		}
	}
}

func (q *Queue[T, P]) push(m *Message[T, P]) {
	m.queue = q
	m.prev = q.tail
	if q.tail == nil {
		q.head = m
	} else {
		q.tail.next = m
	}
	q.tail = m
}

func (q *Queue[T, P]) remove(m *Message[T, P]) {
	if m.prev == nil {
		q.head = m.next
	} else {
		m.prev.next = m.next
	}
	if m.next == nil {
		q.tail = m.prev
	} else {
		m.next.prev = m.prev
	}
}

// waitingFrom returns the first message from m on that waits, or nil.
func waitingFrom[T, P any](m *Message[T, P]) *Message[T, P] {
	for m != nil && !m.waiting {
		m = m.next
	}
	return m
}

// waitingBefore returns the last message before m that waits with the same tag and
// space in all that the shape regards, or nil.
func (m *Message[T, P]) waitingBefore(shape Shape) *Message[T, P] {
	alike := Pattern{m.Key(), shape}
	for earlier := m.prev; earlier != nil; earlier = earlier.prev {
		if earlier.waiting && alike.Fits(earlier.Key()) {
			return earlier
		}
	}
	return nil
}

// anyWaitsBefore reports whether an earlier message of the peer waits.
func (m *Message[T, P]) anyWaitsBefore() bool {
	for earlier := m.prev; earlier != nil; earlier = earlier.prev {
		if earlier.waiting {
			return true
		}
	}
	return false
}
