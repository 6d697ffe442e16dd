package plan

// A sum is a reduction under way at one member. Its value starts in the caller's input,
// which must not change, and moves to work with the first step that combines anything.
type sum struct {
	value, work Span
	incoming    Span // where the latest operand of a partner arrives
	spare       Span // room for that, once work is in use
}

func newSum(in, work Span) sum { return sum{value: in, work: work} }

// expect returns where to receive a partner's operand for a part of work. While the value is
// still in the input, that is the part itself, which keeps a third buffer out of the cache.
func (p *Plan) expect(s *sum, part Span) Span {
	s.incoming = part
	if s.value == s.work {
		if s.spare.Len < part.Len {
			s.spare = p.scratch(part.Len)
		}
		s.incoming = s.spare.part(0, part.Len)
	}
	return s.incoming
}

// within returns the part of s that lies where part does in whole.
func (s Span) within(whole, part Span) Span { return s.part(part.Offset-whole.Offset, part.Len) }

// absorb combines what has come in with a part of work. What lies outside that part is
// no longer this member's concern.
func (p *Plan) absorb(s *sum, part Span, oursFirst bool) {
	p.combine(part, s.value.within(s.work, part), s.incoming, oursFirst)
	s.value = s.work
}

// fold has the ranks beyond a power of two hand over their values.
func (p *Plan) fold(all *team, s *sum) team {
	t := all.folded(powerOfTwo(all.size))
	if t.me < 0 {
		p.give(all, all.me-1, s.value)
	} else if t.standsIn() {
		p.take(all, all.me+1, p.expect(s, s.work))
		p.absorb(s, s.work, true)
	}
	return t
}

// halve leaves each member of a power of two with one block of the result, by swapping
// half of what is left in each round (Rabenseifner, 2004).
func (p *Plan) halve(t *team, s *sum, b *blocks) {
	for half := t.size / 2; half > 0; half /= 2 {
		partner := t.me ^ half
		ours, theirs := b.run(t.me&^(half-1), t.me&^(half-1)+half), b.run(partner&^(half-1), partner&^(half-1)+half)
		p.exchange(t, partner, s.value.within(s.work, theirs), partner, p.expect(s, ours))
		p.absorb(s, ours, t.me < partner)
	}
}

// ringReduce leaves each member with one block of the result, after P−1 rounds.
func (p *Plan) ringReduce(t *team, s *sum, b *blocks) {
	input := s.value
	for round := 1; round < t.size; round++ {
		outgoing, next := b.at(t.wrap(t.me-round)), b.at(t.wrap(t.me-round-1))
		if round == 1 {
			outgoing = input.within(s.work, outgoing)
		}
		s.value = input
		p.exchange(t, t.me+1, outgoing, t.me-1, p.expect(s, next))
		p.absorb(s, next, false)
	}
}

func (p *Plan) allreduce(algorithm Algorithm, all team, in, out Span, element int) {
	if all.size == 1 {
		p.copy(out, in)
		return
	}
	s := newSum(in, out)
	if algorithm == Ring {
		b := evenBlocks(out, all.size, element)
		p.ringReduce(&all, &s, &b)
		p.ringAllgather(&all, &b)
		return
	}
	t := p.fold(&all, &s)
	switch b := evenBlocks(out, t.size, element); {
	case t.me < 0:
		p.take(&all, all.me-1, out)
	case algorithm == Rabenseifner:
		p.halve(&t, &s, &b)
		p.doublingAllgather(&t, &b)
	default:
		for bit := 1; bit < t.size; bit *= 2 {
			p.exchange(&t, t.me^bit, s.value, t.me^bit, p.expect(&s, out))
			p.absorb(&s, out, t.me&bit == 0)
		}
	}
	if t.standsIn() {
		p.give(&all, all.me+1, out)
	}
}

// reduce leaves the result at member 0, and touches out nowhere else.
func (p *Plan) reduce(algorithm Algorithm, all team, in, out Span, element int) {
	if all.me > 0 {
		out = p.scratch(in.Len)
	}
	switch s := newSum(in, out); {
	case all.size == 1:
		p.copy(out, in)
	case algorithm == Ring:
		b := evenBlocks(out, all.size, element)
		p.ringReduce(&all, &s, &b)
		p.gather(&all, &b, 0)
	case algorithm == Rabenseifner:
		if t := p.fold(&all, &s); t.me >= 0 {
			b := evenBlocks(out, t.size, element)
			p.halve(&t, &s, &b)
			p.gather(&t, &b, 0)
		}
	default:
		p.treeReduce(&all, &s)
	}
}

// treeReduce is recursive doubling without the half that leads away from member 0.
func (p *Plan) treeReduce(t *team, s *sum) {
	for distance := 1; distance < t.reach(t.me) && t.me+distance < t.size; distance *= 2 {
		p.take(t, t.me+distance, p.expect(s, s.work))
		p.absorb(s, s.work, true)
	}
	if t.me > 0 {
		p.give(t, t.me-t.reach(t.me), s.value)
	}
}

// reduceScatter writes out last, so that it may lie in in. inPlace says that it does.
func (p *Plan) reduceScatter(algorithm Algorithm, all team, in, out Span, element int, inPlace bool) {
	b := evenBlocks(p.scratch(in.Len), all.size, element)
	own := b.at(all.me)
	switch {
	case all.size == 1:
		own = in
	case algorithm == RecursiveDoubling:
		p.allreduce(algorithm, all, in, b.whole, element)
	case algorithm == Ring:
		s := newSum(in, b.whole)
		p.ringReduce(&all, &s, &b)
	default:
		p.halvingScatter(&all, newSum(in, b.whole), &b)
	}
	// A last step that combines the block can put it in its place, unless that would overwrite an operand.
	last := len(p.Steps) - 1
	if !inPlace && last >= 0 && p.Steps[last].Action == Combine && p.Steps[last].To == own {
		p.Steps[last].To = out
		return
	}
	p.copy(out, own)
}

func (p *Plan) halvingScatter(all *team, s sum, b *blocks) {
	t := p.fold(all, &s)
	if t.me < 0 {
		p.take(all, all.me-1, b.at(all.me))
		return
	}
	folded := b.foldedAs(&t)
	p.halve(&t, &s, &folded)
	if t.standsIn() {
		p.give(all, all.me+1, b.at(all.me+1))
	}
}
