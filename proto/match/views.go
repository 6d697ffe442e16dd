package match

import (
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
)

// maxViews is how many masks the waiting messages are indexed by. Each costs memory
// for every message, so one more replaces the least recently used.
const maxViews = 32

// A view indexes all waiting messages for the receives with one mask.
type view[T, P any] struct {
	// byPeer holds every waiting message.
	byPeer *index[Message[T, P]]
	// turns holds the oldest message of each key in byPeer, in the order in which their
	// peers are to be served. It is filled only once a receive from any peer needs it.
	turns      *index[Message[T, P]]
	keepsTurns bool
}

// views holds the indexes of the waiting messages. A view is built when a search first
// has to look past the oldest message, and is kept until no message waits.
type views[T, P any] struct {
	active []*view[T, P] // the most recently used first
	spare  []*view[T, P] // empty ones, so that building a view allocates nothing
	links  pool.Pool[link[Message[T, P]]]
}

func (s *views[T, P]) position(ignore uint64) int {
	for i, v := range s.active {
		if v.byPeer.shape.Ignore == ignore {
			return i
		}
	}
	return -1
}

func (s *views[T, P]) keepsTurns(ignore uint64) bool {
	i := s.position(ignore)
	return i >= 0 && s.active[i].keepsTurns
}

// open returns the view for a mask, and builds it from the queues if need be.
func (s *views[T, P]) open(ignore uint64, queues *list.List[Queue[T, P]]) *view[T, P] {
	i := s.position(ignore)
	if i < 0 {
		s.build(ignore, queues)
		i = len(s.active) - 1
	}
	v := s.active[i]
	copy(s.active[1:], s.active[:i])
	s.active[0] = v
	return v
}

// openTurns is open for a receive from any peer.
func (s *views[T, P]) openTurns(ignore uint64, queues *list.List[Queue[T, P]]) *view[T, P] {
	v := s.open(ignore, queues)
	if !v.keepsTurns {
		v.keepsTurns = true
		for q := queues.Front(); q != nil; q = q.turn.Next() {
			s.addTurns(v, q)
		}
	}
	return v
}

func (s *views[T, P]) build(ignore uint64, queues *list.List[Queue[T, P]]) {
	if len(s.active) == maxViews {
		s.dropLast(queues)
	}
	v := s.takeSpare()
	v.byPeer.shape = Shape{Ignore: ignore}
	v.turns.shape = Shape{Ignore: ignore, AnyPeer: true}
	v.keepsTurns = false
	s.active = append(s.active, v)
	for q := queues.Front(); q != nil; q = q.turn.Next() {
		for m := q.firstWaiting; m != nil; m = waitingFrom(m.next) {
			s.link(m, v.byPeer)
		}
	}
}

func (s *views[T, P]) takeSpare() *view[T, P] {
	last := len(s.spare) - 1
	if last < 0 {
		keyOf := (*Message[T, P]).Key
		return &view[T, P]{byPeer: newIndex(Shape{}, keyOf), turns: newIndex(Shape{}, keyOf)}
	}
	v := s.spare[last]
	s.spare = s.spare[:last]
	return v
}

func (s *views[T, P]) dropLast(queues *list.List[Queue[T, P]]) {
	last := len(s.active) - 1
	v := s.active[last]
	s.active = slices.Delete(s.active, last, last+1)
	s.spare = append(s.spare, v)
	for q := queues.Front(); q != nil; q = q.turn.Next() {
		for m := q.firstWaiting; m != nil; m = waitingFrom(m.next) {
			s.unlink(m, v.turns)
			s.unlink(m, v.byPeer)
		}
	}
}

// retire gives up the views, which must be empty, so that traffic in order is not hashed.
func (s *views[T, P]) retire() {
	if len(s.active) > 0 {
		s.spare = append(s.spare, s.active...)
		s.active = s.active[:0]
	}
}

// addTurns gives a turn to each message of a queue that is the oldest of its key and has none.
func (s *views[T, P]) addTurns(v *view[T, P], q *Queue[T, P]) {
	for m := q.firstWaiting; m != nil; m = waitingFrom(m.next) {
		if v.byPeer.oldest(m.Key()) == m && *m.linkIn(v.turns) == nil {
			s.link(m, v.turns)
		}
	}
}

// add puts a message that has started to wait into every view.
func (s *views[T, P]) add(m *Message[T, P]) {
	for _, v := range s.active {
		alone := s.link(m, v.byPeer)
		switch {
		case alone && v.keepsTurns:
			s.link(m, v.turns)
		case !alone && m.next != nil:
			s.restoreOrder(v, m)
		}
	}
}

// restoreOrder moves a message that has been put back ahead of those sent after it.
func (s *views[T, P]) restoreOrder(v *view[T, P], m *Message[T, P]) {
	l := *m.linkIn(v.byPeer)
	if earlier := m.waitingBefore(v.byPeer.shape); earlier != nil {
		v.byPeer.move(l, *earlier.linkIn(v.byPeer))
		return
	}
	if v.keepsTurns {
		s.unlink(v.byPeer.oldest(m.Key()), v.turns)
		s.link(m, v.turns)
	}
	v.byPeer.move(l, nil)
}

// remove takes a message out of every view. The next of its key waits for a new turn.
func (s *views[T, P]) remove(m *Message[T, P]) {
	for _, v := range s.active {
		s.unlink(m, v.turns)
		successor := s.unlink(m, v.byPeer)
		if successor != nil && v.keepsTurns {
			s.link(successor, v.turns)
		}
	}
}

// link adds a message to an index, and reports whether it is the only one of its key.
func (s *views[T, P]) link(m *Message[T, P], x *index[Message[T, P]]) (alone bool) {
	l := s.links.Get()
	l.sibling = m.links
	m.links = l
	return x.add(l, m)
}

// unlink takes a message out of an index, if it is in it, and returns what index.remove does.
func (s *views[T, P]) unlink(m *Message[T, P], x *index[Message[T, P]]) (successor *Message[T, P]) {
	at := m.linkIn(x)
	l := *at
	if l == nil {
		return nil
	}
	*at = l.sibling
	l.sibling = nil
	successor = x.remove(l)
	s.links.Put(l)
	return successor
}

// linkIn returns the pointer that holds the message's link in an index, which is nil if it has none.
func (m *Message[T, P]) linkIn(x *index[Message[T, P]]) **link[Message[T, P]] {
	at := &m.links
	for *at != nil && (*at).index != x {
		at = &(*at).sibling
	}
	return at
}
