package match

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
)

// Messages holds the messages of all peers, and finds those that wait for a receive.
// It is empty when zero.
type Messages[T, P any] struct {
	turns    list.List[Queue[T, P]] // the queues in which a message waits, the next to be served first
	views    views[T, P]
	messages pool.Pool[Message[T, P]]
}

// Len returns the number of messages, whether or not they wait.
func (s *Messages[T, P]) Len() int { return s.messages.Out }

// AnyWaiting reports whether a message waits.
func (s *Messages[T, P]) AnyWaiting() bool { return s.turns.Len() > 0 }

// New appends a message to a peer's queue. It does not wait yet.
func (s *Messages[T, P]) New(q *Queue[T, P], tag uint64, space uint32) *Message[T, P] {
	m := s.messages.Get()
	m.Tag = tag
	m.Space = space
	q.push(m)
	return m
}

// Free ends the life of a message.
func (s *Messages[T, P]) Free(m *Message[T, P]) {
	s.Take(m)
	m.queue.remove(m)
	*m = Message[T, P]{}
	s.messages.Put(m)
}

// Wait lets receives find a message. One that was taken earlier gets its old place
// back, ahead of all that its peer sent later.
func (s *Messages[T, P]) Wait(m *Message[T, P]) {
	q := m.queue
	switch {
	case q.firstWaiting == nil:
		q.firstWaiting = m
		s.turns.PushBack(&q.turn, q)
	case m.next != nil && !m.anyWaitsBefore():
		q.firstWaiting = m
	}
	m.waiting = true
	s.views.add(m)
}

// Take hides a message from receives, unless it is hidden, and ends its peer's turn.
func (s *Messages[T, P]) Take(m *Message[T, P]) {
	if !m.waiting {
		return
	}
	m.waiting = false
	s.views.remove(m)
	q := m.queue
	if q.firstWaiting == m {
		q.firstWaiting = waitingFrom(m.next)
	}
	if q.firstWaiting != nil {
		s.turns.PushBack(&q.turn, q)
		return
	}
	q.turn.Unlink()
	if s.turns.Len() == 0 {
		s.views.retire()
	}
}

// Find returns the oldest waiting message of a peer that fits p, or nil.
func (s *Messages[T, P]) Find(q *Queue[T, P], p *Pattern) *Message[T, P] {
	first := q.firstWaiting
	if first == nil || p.Fits(first.Key()) {
		return first
	}
	return s.views.open(p.Ignore, &s.turns).byPeer.oldest(p.Key)
}

// FindAny is Find for a pattern that fits any peer. The peers that have a fitting
// message take turns.
func (s *Messages[T, P]) FindAny(p *Pattern) *Message[T, P] {
	q := s.turns.Front()
	if q == nil {
		return nil
	}
	if !s.views.keepsTurns(p.Ignore) && p.Fits(q.firstWaiting.Key()) {
		return q.firstWaiting
	}
	return s.views.openTurns(p.Ignore, &s.turns).turns.oldest(p.Key)
}

// Skip has FindAny pass over the peer of a message that it has just returned for p. That
// lasts at most until Unskip, and holds only for patterns that select just what p does.
func (s *Messages[T, P]) Skip(m *Message[T, P], p *Pattern) {
	s.views.unlink(m, s.views.openTurns(p.Ignore, &s.turns).turns)
}

// EndTurn has FindAny return the messages of other peers before one that it has just returned for p.
func (s *Messages[T, P]) EndTurn(m *Message[T, P], p *Pattern) {
	turns := s.views.openTurns(p.Ignore, &s.turns).turns
	s.views.unlink(m, turns)
	s.views.link(m, turns)
}

// Unskip gives a peer back the turns that Skip has taken from it.
func (s *Messages[T, P]) Unskip(q *Queue[T, P]) {
	for _, v := range s.views.active {
		if v.keepsTurns {
			s.views.addTurns(v, q)
		}
	}
}
