package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/match"
)

// A matcher holds the posted receives, probes and claims, and pairs them with messages.
//
// No posted receive fits a waiting message, with one exception. A receive from AnyPeer passes
// over a message that cannot be had now, as stall.go describes. That peer's later messages
// then wait behind it, and peerStall.skipped is set until they have been offered again.
type matcher struct {
	engine       *Engine
	posted       match.Receives[Op]
	fromAnyPeer  list.List[Op] // the posted ones that name no peer
	abandoned    list.List[Op] // the posted ones that only swallow a message, the oldest first
	discards     match.Discards
	expectation  expectation
	borrowers    int // posted receives that want a loan
	posts        uint64
	lastBlocking Match // what the last BlockingRecv wanted
	// progress changes whenever the program receives, which a closing peer asks about.
	progress uint64
}

// post gives an operation the oldest message that fits it, or has it wait for one.
func (x *matcher) post(op *Op, want Match) *Op {
	e := x.engine
	op.want = want
	op.status.Peer = want.Peer
	op.status.Tag = want.Tag
	switch {
	case e.spaceClosed(want.Space):
		return e.ops.finish(op, ErrClosed)
	case want.Peer == NoPeer:
		return e.ops.finish(op, nil)
	}
	x.posts++
	op.sequence = x.posts
	if e.store.AnyWaiting() {
		pattern := want.pattern()
		if m := x.find(&pattern); m != nil {
			x.pair(op, m)
			return op
		}
	}
	waiting, err := x.listFor(op)
	if err != nil {
		return e.ops.finish(op, err)
	}
	op.stage = posted
	op.entry = x.posted.Add(want.key(), want.shape(), op)
	waiting.PushBack(&op.node, op)
	if op.kind == kindRecvLoan {
		x.borrowers++
	}
	return op
}

// listFor returns the list in which an operation waits, or why its message can never come.
func (x *matcher) listFor(op *Op) (*list.List[Op], error) {
	e := x.engine
	if op.want.Peer == AnyPeer {
		if e.failure == nil && e.observer != nil {
			return &x.fromAnyPeer, e.observer.AdmitAnyPeer()
		}
		return &x.fromAnyPeer, e.failure
	}
	p, err := e.reach(op.want.Peer)
	if err != nil {
		return nil, err
	}
	if p.retired && op.want.Space != ClosingSpace {
		return nil, p.errorf(ErrPeerClosed, errRetired)
	}
	op.peer = p
	return &p.waiting, nil
}

func (x *matcher) unpost(op *Op) {
	x.releaseBuffer(op)
	if op.orphan {
		op.turn.Unlink()
	}
	x.posted.Remove(op.entry)
	op.entry = nil
}

// releaseBuffer sees to it that no message is put in a posted receive's buffer or loan from now on.
func (x *matcher) releaseBuffer(op *Op) {
	if op.fillsInPlace() {
		op.peer.receiver.partial.moveToCells(&x.engine.store.cells)
	}
	if op.kind == kindRecvLoan {
		x.borrowers--
	}
}

// failOrRepost fails an operation whose peer has gone. A receive from AnyPeer is posted
// again instead, so that no client can make a server's receive fail by leaving.
func (x *matcher) failOrRepost(op *Op, cause error) {
	if op.kind.isReceive() && op.want.Peer == AnyPeer {
		x.repost(op)
	} else {
		x.engine.ops.finish(op, cause)
	}
}

// repost starts a receive afresh that was waiting for payload, unless it has expired.
func (x *matcher) repost(op *Op) {
	if op.expired {
		x.cancelUnmatched(op)
		return
	}
	op.node.Unlink()
	x.engine.ops.unname(op)
	if op.buffer != nil {
		x.engine.loans.settle(op, ErrAborted)
	}
	op.peer = nil
	op.status = Status{}
	op.buf = op.buf[:op.room]
	x.post(op, op.want)
}

// cancelUnmatched ends a receive that has lost its message.
func (x *matcher) cancelUnmatched(op *Op) {
	op.status = Status{Peer: op.want.Peer, Tag: op.want.Tag}
	x.engine.ops.finish(op, ErrCanceled)
}

// abandon leaves a posted receive or claim to swallow its message, which may never come.
// So only the newest stay posted. The oldest shrinks to a count, if one can stand for it:
// that takes a receive for one peer and one tag, whose message no earlier receive would get.
func (x *matcher) abandon(op *Op) {
	limits := &x.engine.limits
	x.releaseBuffer(op)
	op.kind = kindRecv
	op.buf = nil
	x.abandoned.PushBack(&op.turn, op)
	if x.abandoned.Len() <= limits.Abandoned {
		return
	}
	oldest := x.abandoned.Front()
	want := oldest.want.pattern()
	if want.Shape == (match.Shape{}) && x.posted.Find(want.Key) == oldest {
		x.discards.Add(want.Key, limits.Discards)
	}
	x.engine.ops.finish(oldest, ErrCanceled)
}

// laterOverlaps reports whether an operation waits that was posted after op, and that a message for op could fit.
func (x *matcher) laterOverlaps(op *Op) bool {
	overlapsIn := func(ops *list.List[Op]) bool {
		for other := range ops.All() {
			if other.stage == posted && !other.orphan && other.sequence > op.sequence && other.want.overlaps(&op.want) {
				return true
			}
		}
		return false
	}
	for p := range x.engine.peers.all() {
		if overlapsIn(&p.waiting) {
			return true
		}
	}
	return overlapsIn(&x.fromAnyPeer)
}

// find returns the waiting message that a new receive takes, or nil.
func (x *matcher) find(pattern *match.Pattern) *message {
	if pattern.AnyPeer {
		return x.findFromAny(pattern)
	}
	p := x.engine.peers.find(pattern.Peer)
	if p == nil {
		return nil
	}
	m := x.engine.store.Find(&p.receiver.messages, pattern)
	if m != nil && x.isOwed(m) {
		return nil
	}
	return m
}

// findFromAny passes over the messages that cannot be had now.
func (x *matcher) findFromAny(pattern *match.Pattern) *message {
	e := x.engine
	for {
		m := e.store.FindAny(pattern)
		if m == nil || !e.stalls.isDelayed(m) && !x.isOwed(m) {
			return m
		}
		m.Sender().stall.skip()
		e.store.Skip(m, pattern)
	}
}

// isOwed reports whether a waiting message was passed over, and belongs to an earlier receive.
func (x *matcher) isOwed(m *message) bool {
	return m.Sender().stall.skipped && (x.posted.Find(m.Key()) != nil || x.discards.Has(m.Key()))
}

// directReceive returns the posted operation that a peer's next message goes to, if any. It
// reports false if that takes more than a look-up, so that the message must go through arrive.
func (x *matcher) directReceive(p *Peer, key match.Key) (op *Op, direct bool) {
	if p.stall.skipped || x.discards.Has(key) {
		return nil, false
	}
	if x.posted.Empty() {
		return nil, true
	}
	return x.posted.Find(key), true
}

// arrive gives a new message to a posted receive, or has it wait.
func (x *matcher) arrive(m *message) {
	e := x.engine
	switch {
	case x.offer(m):
	case m.Space == CollectiveSpace && m.Tag&NoticeBit != 0 && e.OnNotice != nil:
		e.OnNotice(new(statusOf(m)))
		m.Sender().receiver.swallow(m)
	default:
		x.expectation.open = false // Otherwise it might take a later message before this one.
		e.store.Wait(m)
		e.stats.Unexpected++
	}
}

// offer shows a message to the posted operations, and reports whether it need not wait.
func (x *matcher) offer(m *message) (taken bool) {
	p, key := m.Sender(), m.Key()
	if x.discards.Take(key) {
		x.engine.store.Take(m)
		p.receiver.swallow(m)
		return true
	}
	for op := x.posted.Find(key); op != nil; op = x.posted.Find(key) {
		if x.passesOver(op, m) {
			p.stall.skip()
			return false
		}
		x.unpost(op)
		if x.pair(op, m) {
			return true
		}
	}
	if x.engine.spaceClosed(key.Space) {
		p.receiver.refuse(m)
		return true
	}
	return false
}

// offerAgain shows the messages that were passed over to the posted operations, in their order.
func (x *matcher) offerAgain(p *Peer) {
	x.engine.store.Unskip(&p.receiver.messages)
	for m := range p.receiver.messages.All() {
		if x.posted.Empty() && x.discards.Empty() {
			return
		}
		if m.Waiting() {
			x.offer(m)
		}
	}
}

// passesOver reports whether a posted operation may not have a message yet, because that is being
// prefetched, or because an earlier one that fits is.
func (x *matcher) passesOver(op *Op, m *message) bool {
	p := m.Sender()
	if op.want.Peer == AnyPeer && x.engine.stalls.isDelayed(m) {
		return true
	}
	if !p.stall.skipped {
		return false
	}
	fromPeer := op.want
	fromPeer.Peer = p.number
	pattern := fromPeer.pattern()
	first := x.engine.store.Find(&p.receiver.messages, &pattern)
	return first != nil && first != m
}

// pair gives a message to an operation, and reports whether that has taken it.
func (x *matcher) pair(op *Op, m *message) (taken bool) {
	e, k := x.engine, op.kind
	if k != kindProbe {
		e.store.Take(m)
	}
	if k.isReceive() {
		m.Sender().receiver.read(op, m)
		return true
	}
	op.status = statusOf(m)
	if k == kindClaim {
		op.status.Claim = e.store.claim(m)
		e.stalls.onTaken(m.Sender(), op)
	}
	e.ops.finish(op, nil)
	return k == kindClaim
}
