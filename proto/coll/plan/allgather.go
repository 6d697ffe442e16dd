package plan

// allgather starts with each member's own block in its place.
func (p *Plan) allgather(algorithm Algorithm, t team, b blocks) {
	switch algorithm {
	case Ring:
		p.ringAllgather(&t, &b)
	case Bruck:
		p.bruckAllgather(&t, &b)
	case RingDoubling:
		p.ringDoubling(&t, &b, false)
	default:
		p.foldedAllgather(algorithm, t, b)
	}
}

// ringAllgather passes each block round: P−1 rounds.
func (p *Plan) ringAllgather(t *team, b *blocks) {
	for round := range t.size - 1 {
		p.exchange(t, t.me+1, b.at(t.wrap(t.me-round)), t.me-1, b.at(t.wrap(t.me-round-1)))
	}
}

// ringDoubling starts with a step of the ring, and then sends all that it holds to the
// member twice as far on each time: ⌈log2 P⌉ rounds, with every block landing in its
// place. A run that wraps round the end goes as two messages. With rooted, member 0
// has everything already.
func (p *Plan) ringDoubling(t *team, b *blocks, rooted bool) {
	for held := 1; held < t.size; held *= 2 {
		count, to, from := min(held, t.size-held), t.wrap(t.me+held), t.wrap(t.me-held)
		for _, run := range b.endingWith(t.me, count, t.size) {
			if run.Len > 0 && (!rooted || to != 0) {
				p.send(t, to, run)
			}
		}
		for _, run := range b.endingWith(from, count, t.size) {
			if run.Len > 0 && (!rooted || t.me != 0) {
				p.recv(t, from, run)
			}
		}
		p.await()
	}
}

// endingWith returns count blocks of a ring, up to and including last.
func (b *blocks) endingWith(last, count, size int) [2]Span {
	first := last + 1 - count
	return [2]Span{b.run(max(first, 0), last+1), b.run(size+min(first, 0), size)}
}

// bruckAllgather doubles in the same way, in a buffer that starts with the member's own
// block. So each round is one message, and the blocks are put in order at the end
// (Bruck et al., 1997).
func (p *Plan) bruckAllgather(t *team, b *blocks) {
	rotated, origin := p.scratch(b.whole.Len), b.start(t.me)
	// bytes returns the size of the first n blocks from our own on.
	bytes := func(n int) int {
		if t.me+n > t.size {
			return b.whole.Len - origin + b.start(t.me+n-t.size)
		}
		return b.start(t.me+n) - origin
	}
	p.copy(rotated.part(0, bytes(1)), b.at(t.me))
	for held := 1; held < t.size; held *= 2 {
		count := min(held, t.size-held)
		p.exchange(t, t.me-held, rotated.part(0, bytes(count)), t.me+held, rotated.part(bytes(held), bytes(held+count)-bytes(held)))
	}
	p.rotate(b.whole, rotated, b.whole.Len-origin)
}

// foldedAllgather runs an algorithm that needs a power of two, or an even number. Any
// other costs two more rounds.
func (p *Plan) foldedAllgather(algorithm Algorithm, all team, b blocks) {
	size := powerOfTwo(all.size)
	if algorithm == NeighbourExchange {
		size = max(1, all.size&^1)
	}
	t := all.folded(size)
	if t.me < 0 {
		p.give(&all, all.me-1, b.at(all.me))
		p.take(&all, all.me-1, b.whole)
		return
	}
	if t.standsIn() {
		p.take(&all, all.me+1, b.at(all.me+1))
	}
	b = b.foldedAs(&t)
	if algorithm == NeighbourExchange {
		p.neighbourExchange(&t, &b)
	} else {
		p.doublingAllgather(&t, &b)
	}
	if t.standsIn() {
		p.give(&all, all.me+1, b.whole)
	}
}

// doublingAllgather swaps all that it holds with the member whose number differs in one bit.
func (p *Plan) doublingAllgather(t *team, b *blocks) {
	for held := 1; held < t.size; held *= 2 {
		partner := t.me ^ held
		ours, theirs := t.me&^(held-1), partner&^(held-1)
		p.exchange(t, partner, b.run(ours, ours+held), partner, b.run(theirs, theirs+held))
	}
}

// neighbourExchange swaps within pairs, and then passes two blocks at a time to the
// left and right neighbours in turn: P/2 rounds (Chen et al., 2005).
func (p *Plan) neighbourExchange(t *team, b *blocks) {
	if t.size == 1 {
		return
	}
	p.exchange(t, t.me^1, b.at(t.me), t.me^1, b.at(t.me^1))
	pair, outward := t.me&^1, t.me%2*2-1
	latest := pair
	for round := 1; round < t.size/2; round++ {
		side := outward * (round%2*2 - 1)
		next := t.wrap(pair + side*2*((round+1)/2))
		p.exchange(t, t.me+side, b.run(latest, latest+2), t.me+side, b.run(next, next+2))
		latest = next
	}
}

// rotate copies from, starting at its byte first and wrapping round.
func (p *Plan) rotate(to, from Span, first int) {
	rest := from.Len - first
	p.copy(to.part(0, rest), from.part(first, rest))
	p.copy(to.part(rest, first), from.part(0, first))
}
