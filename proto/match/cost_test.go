package match

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

const manyQueued = 100_000

// The low byte of each tag is noise, which the shapes disregard in different ways.
var shapes = []Shape{{}, {Ignore: 0xff}, {Ignore: 0x0f, AnyPeer: true}, {Ignore: 0xff << 56}}

func keyOf(i int) Key {
	return Key{Peer: i % 7, Tag: uint64(i)<<8 | uint64(i*31&0xff), Space: uint32(i % 3)}
}

func patternOf(i int) Pattern { return Pattern{keyOf(i), shapes[i%len(shapes)]} }

// A side is one of the queues, filled with entries that each fit only their own number.
type side interface {
	add(i int)
	// take finds and removes entry i, and reports whether it was the one found.
	take(i int) bool
	// hashed returns the number of links in the indexes, and steps what walking their chains costs.
	hashed() int
	steps() chainSteps
}

type messageSide struct {
	store
	entries []*message
}

func (s *messageSide) hashed() int { return s.views.links.Out }

func (s *messageSide) add(i int) { s.entries[i] = s.arrive(keyOf(i)) }

func (s *messageSide) take(i int) bool {
	found := s.find(patternOf(i))
	s.Free(s.entries[i])
	return found == s.entries[i]
}

func (s *messageSide) steps() (c chainSteps) {
	for _, v := range s.views.active {
		measure(&c, v.byPeer)
	}
	return c
}

type receiveSide struct {
	queue   Receives[receive]
	entries []receive
}

func (s *receiveSide) add(i int) {
	p := patternOf(i)
	s.entries[i].entry = s.queue.Add(p.Key, p.Shape, &s.entries[i])
}

func (s *receiveSide) hashed() int { return s.queue.hashed }

func (s *receiveSide) take(i int) bool {
	found := s.queue.Find(keyOf(i))
	s.queue.Remove(s.entries[i].entry)
	return found == &s.entries[i]
}

func (s *receiveSide) steps() (c chainSteps) {
	for _, x := range s.queue.indexes {
		measure(&c, x)
	}
	return c
}

// chainSteps sums, over all keys, the links that a search for that key visits.
type chainSteps struct{ indexes, keys, total, longest int }

func measure[E any](c *chainSteps, x *index[E]) {
	c.indexes++
	for _, l := range x.buckets {
		for depth := 1; l != nil; l, depth = l.chain, depth+1 {
			c.keys++
			c.total += depth
			c.longest = max(c.longest, depth)
		}
	}
}

func filledSides(n int) map[string]side {
	sides := map[string]side{
		"messages": &messageSide{entries: make([]*message, n)},
		"receives": &receiveSide{entries: make([]receive, n)},
	}
	for _, s := range sides {
		for i := range n {
			s.add(i)
		}
	}
	return sides
}

// A search costs a walk of one chain for each shape, plus the entries that it passes
// by. It hashes each of those, so counting links counts that work.
func TestWorkPerMatchIsConstant(t *testing.T) {
	for name, s := range filledSides(manyQueued) {
		t.Run(name, func(t *testing.T) {
			passed := 0
			for i := manyQueued - 1; i >= 0; i-- { // the worst order for a list
				before := s.hashed()
				if !s.take(i) {
					t.Fatalf("entry %d was not found", i)
				}
				passed += max(0, s.hashed()-before)
				if i == manyQueued-len(shapes) {
					checkChains(t, s.steps())
				}
			}
			if passed < manyQueued-len(shapes) || passed > manyQueued*(len(shapes)+1) {
				t.Errorf("%d matches hashed %d entries, want each once, or once for each mask and for the turns", manyQueued, passed)
			}
		})
	}
}

func checkChains(t *testing.T, c chainSteps) {
	t.Helper()
	if c.indexes != len(shapes) || c.keys < manyQueued-len(shapes) {
		t.Fatalf("%d keys in %d indexes, want all entries in %d", c.keys, c.indexes, len(shapes))
	}
	// A random hash gives a mean of 1.5 in a table that is about to grow.
	if mean := float64(c.total) / float64(c.keys); mean > 1.6 || c.longest > 12 {
		t.Errorf("a search visits %.2f links on average and %d at worst", mean, c.longest)
	}
}

func TestMatchingInOrderHashesNothing(t *testing.T) {
	for name, s := range filledSides(manyQueued) {
		for i := range manyQueued {
			if !s.take(i) || s.hashed() != 0 {
				t.Fatalf("%s: entry %d was not found, or %d are hashed", name, i, s.hashed())
			}
		}
	}
}

func TestSteadyMatchingDoesNotAllocate(t *testing.T) {
	const n = 1000
	for name, s := range filledSides(n) {
		round := func() {
			for i := n - 1; i >= 0; i-- {
				s.take(i)
			}
			for i := range n {
				s.add(i)
			}
		}
		round() // The first makes the indexes, and the list that keeps them.
		if allocs := testing.AllocsPerRun(5, round); allocs != 0 {
			t.Errorf("%s: %v allocations in %d matches", name, allocs, n)
		}
	}
}

// BenchmarkMatch takes entries at random, and replaces each.
func BenchmarkMatch(b *testing.B) {
	for _, name := range []string{"messages", "receives"} {
		for _, n := range []int{100, manyQueued} {
			b.Run(fmt.Sprintf("%s/queued=%d", name, n), func(b *testing.B) {
				s, random := filledSides(n)[name], rand.New(rand.NewPCG(1, 2))
				match := func() {
					i := random.IntN(n)
					if !s.take(i) {
						b.Fatalf("entry %d was not found", i)
					}
					s.add(i)
				}
				for range n { // until the indexes have grown
					match()
				}
				b.ReportAllocs()
				for b.Loop() {
					match()
				}
			})
		}
	}
}
