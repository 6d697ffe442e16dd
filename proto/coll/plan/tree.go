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

// subtree returns room for the blocks of the subtree of a member that is not the root. A leaf needs only its own.
func (p *Plan) subtree(t *team, own Span) blocks {
	count := t.subtreeEnd(t.me) - t.me
	if count == 1 {
		return evenBlocks(own, 1, 1)
	}
	return evenBlocks(p.scratch(count*own.Len), count, 1)
}

// A branch is the blocks of one child's subtree in the root's buffer, where they lie in the order of the ranks.
// At most one branch wraps round the end, and only that one is copied through scratch.
type branch struct {
	message    Span
	tail, head Span // the two parts of one that wraps, at the end and the start of the buffer
}

func (p *Plan) branch(t *team, child int, all *blocks) branch {
	end := t.subtreeEnd(child)
	runs := all.endingWith(t.rank(end-1), end-child, t.size)
	if runs[1].Len == 0 {
		return branch{message: runs[0]}
	}
	return branch{message: p.scratch(runs[0].Len + runs[1].Len), tail: runs[1], head: runs[0]}
}

func (p *Plan) gatherTo(all team, root int, own Span, out *blocks) {
	t := all.rootedAt(root)
	if t.me > 0 {
		b := p.subtree(&t, own)
		p.copy(b.at(0), own)
		p.gather(&t, &b, t.me)
		return
	}
	var wrapped branch
	for child := 1; child < t.size; child *= 2 {
		b := p.branch(&t, child, out)
		p.recv(&t, child, b.message)
		if b.tail.Len > 0 {
			wrapped = b
		}
	}
	p.copy(out.at(root), own)
	p.await()
	p.copy(wrapped.tail, wrapped.message.part(0, wrapped.tail.Len))
	p.copy(wrapped.head, wrapped.message.part(wrapped.tail.Len, wrapped.head.Len))
}

func (p *Plan) scatterFrom(all team, root int, in *blocks, own Span) {
	t := all.rootedAt(root)
	if t.me > 0 {
		b := p.subtree(&t, own)
		p.scatter(&t, &b, t.me)
		p.copy(own, b.at(0))
		return
	}
	for child := powerOfTwo(t.size); child > 0; child /= 2 {
		if child < t.size {
			b := p.branch(&t, child, in)
			p.copy(b.message.part(0, b.tail.Len), b.tail)
			p.copy(b.message.part(b.tail.Len, b.head.Len), b.head)
			p.give(&t, child, b.message)
		}
	}
	p.copy(own, in.at(root))
}
