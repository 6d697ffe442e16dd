package msg

import "github.com/xnic-net/xnic/proto/match"

// An abandoned receive waits to swallow a late reply, which may never come. The newest
// stay posted. An older one shrinks to a count under its peer, tag and space, and in the
// end is forgotten, so that calls to a server that never answers hold bounded memory.

// discards counts the messages that are to be swallowed before any posted receive sees them.
// The counts lie in two generations, and the old one is dropped when the young one is full.
type discards struct {
	young, old map[int]discardCounts // by peer
	added      int                   // to young
}

type discardCounts map[discardKey]uint32

// A discardKey is a tag in halves and a space, so that it takes 16 bytes with its count.
type discardKey [3]uint32

func discardKeyOf(k match.Key) discardKey {
	return discardKey{uint32(k.Tag), uint32(k.Tag >> 32), k.Space}
}

func (d *discards) add(k match.Key, generationSize int) {
	if d.young == nil || d.added >= generationSize {
		*d = discards{young: map[int]discardCounts{}, old: d.young}
	}
	if d.young[k.Peer] == nil {
		d.young[k.Peer] = discardCounts{}
	}
	d.young[k.Peer][discardKeyOf(k)]++
	d.added++
}

// any reports whether a count may be left.
func (d *discards) any() bool { return len(d.young)+len(d.old) > 0 }

func (d *discards) has(k match.Key) bool {
	key := discardKeyOf(k)
	return d.old[k.Peer][key] > 0 || d.young[k.Peer][key] > 0
}

// take uses up one count for a key, if there is one.
func (d *discards) take(k match.Key) bool {
	return takeDiscard(d.old, k) || takeDiscard(d.young, k)
}

func takeDiscard(generation map[int]discardCounts, k match.Key) bool {
	counts, key := generation[k.Peer], discardKeyOf(k)
	switch {
	case counts[key] == 0:
		return false
	case counts[key] > 1:
		counts[key]--
	case len(counts) > 1:
		delete(counts, key)
	default:
		delete(generation, k.Peer)
	}
	return true
}

func (d *discards) forget(peer int) {
	delete(d.young, peer)
	delete(d.old, peer)
}

// abandonPosted leaves a posted receive or claim to swallow its message.
func (e *Engine) abandonPosted(op *Op) {
	op.vacate()
	e.countBorrower(op, -1)
	op.kind = kindRecv
	op.buf = nil
	e.abandoned.PushBack(&op.turn, op)
	if e.abandoned.Len() > e.limits.Abandoned {
		e.shrink(e.abandoned.Front())
	}
}

// shrink ends an abandoned receive, and leaves a count in its place if one can stand for it.
// That takes a receive for one peer and one tag, whose message no earlier receive would get.
func (e *Engine) shrink(op *Op) {
	want := op.want.pattern()
	if want.Shape == (match.Shape{}) && e.posted.Find(want.Key) == op {
		e.discards.add(want.Key, e.limits.Discards)
	}
	e.finish(op, ErrCanceled)
}
