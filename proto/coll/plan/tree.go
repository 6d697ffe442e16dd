package plan

// barrier is dissemination: in each round a rank signals the one twice as far ahead.
func (p *Plan) barrier(t *team) {
	for distance := 1; distance < t.size; distance *= 2 {
		p.exchange(t, t.me+distance, Span{}, t.me-distance, Span{})
	}
}

// In a binomial tree, a member's subtree is the members from it up to subtreeEnd. Its
// children lie at the powers of two below its reach, and its parent at its reach before it.
func (t *team) reach(i int) int {
	if i == 0 {
		return 2 * powerOfTwo(t.size)
	}
	return i & -i
}

func (t *team) subtreeEnd(i int) int { return min(i+t.reach(i), t.size) }

// broadcast sends from member 0.
func (p *Plan) broadcast(algorithm Algorithm, t team, data Span) {
	if algorithm == ScatterAllgather {
		b := evenBlocks(data, t.size, 1)
		p.scatter(&t, &b, 0)
		p.ringDoubling(&t, &b, true)
		return
	}
	if t.me > 0 {
		p.take(&t, t.me-t.reach(t.me), data)
	}
	for distance := t.reach(t.me) / 2; distance > 0; distance /= 2 {
		if t.me+distance < t.size {
			p.give(&t, t.me+distance, data)
		}
	}
}

// scatter hands each member its block from member 0. b starts with the block of first.
func (p *Plan) scatter(t *team, b *blocks, first int) {
	if t.me > 0 {
		p.take(t, t.me-t.reach(t.me), b.run(t.me-first, t.subtreeEnd(t.me)-first))
	}
	for distance := t.reach(t.me) / 2; distance > 0; distance /= 2 {
		if child := t.me + distance; child < t.size {
			p.give(t, child, b.run(child-first, t.subtreeEnd(child)-first))
		}
	}
}

// gather is the reverse. The children's blocks do not overlap, so they come at once.
func (p *Plan) gather(t *team, b *blocks, first int) {
	for distance := 1; distance < t.reach(t.me) && t.me+distance < t.size; distance *= 2 {
		child := t.me + distance
		p.recv(t, child, b.run(child-first, t.subtreeEnd(child)-first))
	}
	p.await()
	if t.me > 0 {
		p.give(t, t.me-t.reach(t.me), b.run(t.me-first, t.subtreeEnd(t.me)-first))
	}
}

// subtree returns room for the blocks of a member's subtree. A leaf needs only its own,
// and a root that is rank 0 has them in order in all.
func (p *Plan) subtree(t *team, own, all Span) blocks {
	count := t.subtreeEnd(t.me) - t.me
	switch {
	case t.me == 0 && t.shift == 0:
		return evenBlocks(all, count, 1)
	case count == 1:
		return evenBlocks(own, 1, 1)
	}
	return evenBlocks(p.scratch(count*own.Len), count, 1)
}

func (p *Plan) gatherTo(all team, root int, own, out Span) {
	t := all.rootedAt(root)
	b := p.subtree(&t, own, out)
	p.copy(b.at(0), own)
	p.gather(&t, &b, t.me)
	if t.me == 0 && root != 0 {
		p.rotate(out, b.whole, out.Len-root*own.Len)
	}
}

func (p *Plan) scatterFrom(all team, root int, in, own Span) {
	t := all.rootedAt(root)
	b := p.subtree(&t, own, in)
	if t.me == 0 && root != 0 {
		p.rotate(b.whole, in, root*own.Len)
	}
	p.scatter(&t, &b, t.me)
	p.copy(own, b.at(0))
}

// rotate copies from, starting at its byte first and wrapping round.
func (p *Plan) rotate(to, from Span, first int) {
	rest := from.Len - first
	p.copy(to.part(0, rest), from.part(first, rest))
	p.copy(to.part(rest, first), from.part(0, first))
}
