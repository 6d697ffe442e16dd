// Package ring implements single-producer, single-consumer rings in memory that
// is shared with the kernel or with another process.
//
// A ring is an array of slots and two free-running 32-bit indices, each written
// by one side only. Each end works on private copies of the indices: it stores
// its own once for a batch, and loads the other's only when its copy has run out.
// Whatever the other side writes to the indices, an end stays inside the array.
//
// An end is for one goroutine at a time, and must not be copied once in use.
package ring

import "sync/atomic"

// shared points into the memory that both sides see.
type shared[T any] struct {
	// producer counts the slots filled. Only the producer stores it, after it has
	// written them, so the load in Consumer.Next makes their contents visible.
	producer *atomic.Uint32
	// consumer counts the slots given back. Only the consumer stores it, after it
	// has read them, so the load in Producer.Reserve makes them safe to overwrite.
	consumer *atomic.Uint32
	// flags is written by the other side, and orders nothing.
	flags *atomic.Uint32
	slots []T
	mask  uint32
}

// Flags returns the word in which the other side asks for attention.
func (s *shared[T]) Flags() uint32 { return s.flags.Load() }

// A Producer is the end of a ring that fills slots.
type Producer[T any] struct {
	shared[T]
	next      uint32 // the slot that Reserve returns
	published uint32 // what the producer index holds
	limit     uint32 // the first slot not known to be free
}

// NewProducer returns the producing end of the ring in mem, and carries on from
// the index that it finds there. T must not contain pointers.
func NewProducer[T any](mem []byte, layout Layout) (Producer[T], error) {
	s, err := locate[T](mem, layout)
	if err != nil {
		return Producer[T]{}, err
	}
	at := s.producer.Load()
	return Producer[T]{shared: s, next: at, published: at, limit: at}, nil
}

// Reserve returns the next slot, to be filled before Publish, or nil if the ring is full.
func (p *Producer[T]) Reserve() *T {
	if p.next == p.limit {
		p.limit = p.consumer.Load() + p.mask + 1
		if p.next == p.limit {
			return nil
		}
	}
	p.next++
	return &p.slots[(p.next-1)&p.mask]
}

// Written returns what was last written to the slot of a position in the sequence.
func (p *Producer[T]) Written(position uint32) T { return p.slots[position&p.mask] }

// Publish hands all reserved slots to the consumer. With none, it stores nothing.
func (p *Producer[T]) Publish() {
	if p.published != p.next {
		p.published = p.next
		p.producer.Store(p.next)
	}
}

// Unpublished returns how many slots have been reserved since the last Publish.
func (p *Producer[T]) Unpublished() int { return int(p.next - p.published) }

// Unconsumed returns how many published slots the consumer has yet to release.
func (p *Producer[T]) Unconsumed() int { return int(p.published - p.consumer.Load()) }

// A Consumer is the end of a ring that reads slots.
type Consumer[T any] struct {
	shared[T]
	next     uint32 // the slot that Next returns
	released uint32 // what the consumer index holds
	limit    uint32 // the first slot not known to be filled
}

// NewConsumer returns the consuming end of the ring in mem, and carries on from
// the index that it finds there. T must not contain pointers.
func NewConsumer[T any](mem []byte, layout Layout) (Consumer[T], error) {
	s, err := locate[T](mem, layout)
	if err != nil {
		return Consumer[T]{}, err
	}
	at := s.consumer.Load()
	return Consumer[T]{shared: s, next: at, released: at, limit: at}, nil
}

// Next lends the oldest unread slot until Release, or returns nil if there is none.
func (c *Consumer[T]) Next() *T {
	if c.next == c.limit {
		c.limit = c.producer.Load()
		if c.next == c.limit {
			return nil
		}
	}
	c.next++
	return &c.slots[(c.next-1)&c.mask]
}

// Ready reports whether Next has a slot to give.
func (c *Consumer[T]) Ready() bool {
	if c.next == c.limit {
		c.limit = c.producer.Load()
	}
	return c.next != c.limit
}

// Unread returns how many slots the producer has published that Next has not given.
func (c *Consumer[T]) Unread() int { return int(c.producer.Load() - c.next) }

// Upcoming returns the slot that Next will give, and its position in the sequence.
// The producer may be writing it, so it is only good for warming the cache.
func (c *Consumer[T]) Upcoming() (slot *T, position uint32) { return &c.slots[c.next&c.mask], c.next }

// Release gives all slots read so far back to the producer. With none, it stores nothing.
func (c *Consumer[T]) Release() {
	if c.released != c.next {
		c.released = c.next
		c.consumer.Store(c.next)
	}
}

// Unreleased returns how many slots have been read since the last Release.
func (c *Consumer[T]) Unreleased() int { return int(c.next - c.released) }
