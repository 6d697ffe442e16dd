package match

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Few values, so that entries often fit one another, but masks enough for 2*maxViews shapes.
var (
	keys = rapid.Custom(func(t *rapid.T) Key {
		return Key{
			Peer:  rapid.IntRange(0, 2).Draw(t, "peer"),
			Tag:   rapid.Uint64Range(0, 7).Draw(t, "tag") | rapid.Uint64Range(0, 1).Draw(t, "top")<<63,
			Space: rapid.Uint32Range(0, 1).Draw(t, "space"),
		}
	})
	masks    = rapid.OneOf(rapid.Uint64Range(0, maxViews), rapid.SampledFrom([]uint64{0, 1 << 63, math.MaxUint64}))
	patterns = rapid.Custom(func(t *rapid.T) Pattern {
		return Pattern{keys.Draw(t, "key"), Shape{masks.Draw(t, "ignore"), rapid.Bool().Draw(t, "any peer")}}
	})
)

// fits is the rule, spelled out bit by bit.
func fits(p Pattern, k Key) bool {
	for bit := uint64(1); bit != 0; bit <<= 1 {
		if p.Ignore&bit == 0 && p.Tag&bit != k.Tag&bit {
			return false
		}
	}
	return p.Space == k.Space && (p.AnyPeer || p.Peer == k.Peer)
}

type message = Message[struct{}, struct{}]

// A store is Messages with the queues of a few peers.
type store struct {
	Messages[struct{}, struct{}]
	queues [7]Queue[struct{}, struct{}]
}

func (s *store) arrive(k Key) *message {
	s.queues[k.Peer].Peer = k.Peer
	m := s.New(&s.queues[k.Peer], k.Tag, k.Space)
	s.Wait(m)
	return m
}

func (s *store) find(p Pattern) *message {
	if p.AnyPeer {
		return s.FindAny(&p)
	}
	return s.Find(&s.queues[p.Peer], &p)
}

// messagesModel keeps Messages beside a plain list.
type messagesModel struct {
	store
	list []*message
}

func (m *messagesModel) add(t *rapid.T) {
	for _, k := range rapid.SliceOfN(keys, 1, 8).Draw(t, "keys") {
		m.list = append(m.list, m.arrive(k))
	}
}

// search checks that a pattern finds the oldest fitting message of some peer, if any has one.
func (m *messagesModel) search(t *rapid.T, p Pattern) int {
	found := m.find(p)
	want := slices.IndexFunc(m.list, func(e *message) bool {
		return e.waiting && fits(p, e.Key()) && (found == nil || e.queue == found.queue)
	})
	if got := slices.Index(m.list, found); got != want {
		t.Fatalf("%+v finds message %d, want %d", p, got, want)
	}
	return want
}

func (m *messagesModel) remove(i int) {
	if i >= 0 {
		m.Free(m.list[i])
		m.list = slices.Delete(m.list, i, i+1)
	}
}

func (m *messagesModel) hideOrPutBack(t *rapid.T) {
	switch i := rapid.IntRange(-1, len(m.list)-1).Draw(t, "message"); {
	case i < 0:
	case m.list[i].waiting:
		m.Take(m.list[i])
	default:
		m.Wait(m.list[i])
	}
}

// skipAll skips each peer that a pattern finds, which must be all that fit, once each.
func (m *messagesModel) skipAll(t *rapid.T) {
	p := patterns.Draw(t, "pattern")
	p.AnyPeer = true
	skipped := map[int]bool{}
	for found := m.FindAny(&p); found != nil; found = m.FindAny(&p) {
		if skipped[found.queue.Peer] {
			t.Fatalf("peer %d is found again", found.queue.Peer)
		}
		skipped[found.queue.Peer] = true
		m.Skip(found, &p)
	}
	for _, e := range m.list {
		if e.waiting && fits(p, e.Key()) && !skipped[e.queue.Peer] {
			t.Fatalf("peer %d was never found", e.queue.Peer)
		}
	}
	for peer := range skipped {
		m.Unskip(&m.queues[peer])
	}
}

func TestMessagesBehaveLikeAList(t *testing.T) {
	mostViews := 0
	rapid.Check(t, func(t *rapid.T) {
		var m messagesModel
		t.Repeat(map[string]func(*rapid.T){
			"add":              m.add,
			"probe":            func(t *rapid.T) { m.search(t, patterns.Draw(t, "pattern")) },
			"take":             func(t *rapid.T) { m.remove(m.search(t, patterns.Draw(t, "pattern"))) },
			"remove":           func(t *rapid.T) { m.remove(rapid.IntRange(-1, len(m.list)-1).Draw(t, "message")) },
			"hide or put back": m.hideOrPutBack,
			"skip":             m.skipAll,
			"probe with too many masks": func(t *rapid.T) {
				p := patterns.Draw(t, "pattern")
				for i := range uint64(2 * maxViews) {
					m.search(t, Pattern{p.Key, Shape{i << 1, p.AnyPeer}})
				}
				mostViews = max(mostViews, len(m.views.active))
			},
		})
		for len(m.list) > 0 {
			m.remove(0)
		}
		if m.Len() != 0 || m.views.links.Out != 0 || m.AnyWaiting() {
			t.Fatalf("an empty queue holds %d entries and %d links", m.Len(), m.views.links.Out)
		}
	})
	if mostViews != maxViews {
		t.Errorf("there were up to %d views, want %d", mostViews, maxViews)
	}
}

func TestPeersTakeTurns(t *testing.T) {
	for name, unreadFirst := range map[string]bool{"in order": false, "behind messages that nobody reads": true} {
		t.Run(name, func(t *testing.T) {
			var s store
			for peer, count := range []int{100, 2, 1} {
				if unreadFirst {
					s.arrive(Key{Peer: peer, Tag: 9})
				}
				for range count {
					s.arrive(Key{Peer: peer, Tag: 1})
				}
			}
			var served []int
			for range 7 {
				m := s.find(Pattern{Key{Tag: 1}, Shape{AnyPeer: true}})
				served = append(served, m.queue.Peer)
				s.Free(m)
			}
			if want := []int{0, 1, 2, 0, 1, 0, 0}; !slices.Equal(served, want) {
				t.Errorf("the peers were served in the order %v, want %v", served, want)
			}
		})
	}
}

type receive struct {
	pattern Pattern
	entry   *Receive[receive]
}

// receivesModel keeps Receives beside a plain list.
type receivesModel struct {
	queue Receives[receive]
	list  []*receive
}

func (m *receivesModel) add(t *rapid.T) {
	for _, p := range rapid.SliceOfN(patterns, 1, 8).Draw(t, "patterns") {
		added := &receive{pattern: p}
		added.entry = m.queue.Add(p.Key, p.Shape, added)
		m.list = append(m.list, added)
	}
}

func (m *receivesModel) find(t *rapid.T, k Key) int {
	got := slices.Index(m.list, m.queue.Find(k))
	if want := slices.IndexFunc(m.list, func(e *receive) bool { return fits(e.pattern, k) }); got != want {
		t.Fatalf("%+v finds receive %d, want %d", k, got, want)
	}
	return got
}

func (m *receivesModel) remove(i int) {
	if i >= 0 {
		m.queue.Remove(m.list[i].entry)
		m.list = slices.Delete(m.list, i, i+1)
	}
}

func TestReceivesBehaveLikeAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m receivesModel
		t.Repeat(map[string]func(*rapid.T){
			"add":    m.add,
			"probe":  func(t *rapid.T) { m.find(t, keys.Draw(t, "key")) },
			"take":   func(t *rapid.T) { m.remove(m.find(t, keys.Draw(t, "key"))) },
			"remove": func(t *rapid.T) { m.remove(rapid.IntRange(-1, len(m.list)-1).Draw(t, "receive")) },
			"miss":   func(t *rapid.T) { m.find(t, Key{Space: 2}) },
		})
		for len(m.list) > 0 {
			m.remove(0)
		}
		if q := &m.queue; q.pool.Out != 0 || q.hashed != 0 || len(q.indexes) > spareIndexes {
			t.Fatalf("an empty queue holds %d entries, %d hashed, in %d indexes", q.pool.Out, q.hashed, len(q.indexes))
		}
	})
}
