package plan

import "math/bits"

// A team is the ranks among which an algorithm runs, under the numbers that suit it.
type team struct {
	size, me int // me is -1 for a rank that sits out

	// A number is made a rank by these in turn.
	pairs        int // the first 2×pairs have been folded into their even members
	shift, whole int // the root has become 0
	ranks        []int
	// The root of a call takes the place of the member at displaced, as its host's leader.
	displaced, root int
}

func everyone(size, me int) team { return team{size: size, me: me, whole: size} }

func among(ranks []int, me int) team {
	return team{size: len(ranks), me: me, whole: len(ranks), ranks: ranks, displaced: -1}
}

// rank takes any number, as if the team stood in a ring.
func (t *team) rank(i int) int {
	i = (t.unfolded(t.wrap(i)) + t.shift) % t.whole
	switch {
	case t.ranks == nil:
		return i
	case i == t.displaced:
		return t.root
	}
	return t.ranks[i]
}

func (t *team) wrap(i int) int { return (i%t.size + t.size) % t.size }

func (t *team) unfolded(i int) int { return i + min(i, t.pairs) }

// rootedAt returns the team with root as its 0.
func (t team) rootedAt(root int) team {
	t.me = t.wrap(t.me - root)
	t.shift = root
	return t
}

// folded returns a smaller team, for an algorithm that needs a certain size. Each of
// the first odd ranks hands its part to the rank before it, and sits out.
func (t team) folded(size int) team {
	t.pairs = t.size - size
	t.size = size
	switch {
	case t.me >= 2*t.pairs:
		t.me -= t.pairs
	case t.me%2 == 0:
		t.me /= 2
	default:
		t.me = -1
	}
	return t
}

// standsIn reports whether this rank of a folded team also acts for the rank after it.
func (t *team) standsIn() bool { return t.me >= 0 && t.me < t.pairs }

// powerOfTwo returns the largest that is no more than n.
func powerOfTwo(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// blocks cuts a span into one block for each member of a team.
type blocks struct {
	whole   Span
	count   int
	element int   // no block splits one
	starts  []int // count+1 offsets, if the blocks are not as even as can be
	pairs   int   // as in a folded team
}

func evenBlocks(whole Span, count, element int) blocks {
	return blocks{whole: whole, count: count, element: element}
}

func (b blocks) foldedAs(t *team) blocks {
	b.pairs = t.pairs
	return b
}

func (b *blocks) start(i int) int {
	i += min(i, b.pairs)
	if b.starts != nil {
		return b.starts[i]
	}
	elements := b.whole.Len / b.element
	return (i*(elements/b.count) + min(i, elements%b.count)) * b.element
}

// run returns the blocks from i up to j.
func (b *blocks) run(i, j int) Span { return b.whole.part(b.start(i), b.start(j)-b.start(i)) }

func (b *blocks) at(i int) Span { return b.run(i, i+1) }
