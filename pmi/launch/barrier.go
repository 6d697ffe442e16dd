package launch

import (
	"slices"

	"github.com/xnic-net/xnic/pmi"
)

// putsPerFrame keeps a frame of the longest keys and values far below maxGob.
const putsPerFrame = 1024

// A barrier is a subtree's progress through the current PMI barrier. Its parts are the
// node's children and, in an agent, its own ranks.
type barrier struct {
	parts, fenced int
	puts          []pmi.Pair

	// Each of these is told upwards only once, so that the launcher hears from its
	// children and not from every rank.
	entered  bool
	departed bool
}

func (b *barrier) collect(puts []pmi.Pair) { b.puts = append(b.puts, puts...) }

func (n *node) entered() {
	if !n.barrier.entered {
		n.barrier.entered = true
		n.up.waiting()
	}
}

func (n *node) departed(f *Failure) {
	if !n.barrier.departed {
		n.barrier.departed = true
		n.up.departed(f)
	}
}

func (n *node) partFenced() {
	n.barrier.fenced++
	if n.barrier.fenced == n.barrier.parts {
		n.up.fenced(n.barrier.puts)
	}
}

// release lets the children go, with everybody's values, and begins the next barrier.
func (n *node) release(frames []frame) {
	n.barrier = barrier{parts: n.barrier.parts, departed: n.barrier.departed}
	for _, c := range n.children {
		c.fenced = false
	}
	n.broadcast(frames...)
}

func barrierFrames(puts []pmi.Pair) (frames []frame) {
	for batch := range slices.Chunk(puts, putsPerFrame) {
		frames = append(frames, encode(kindPuts, batch))
	}
	return append(frames, frame{kind: kindBarrier})
}
