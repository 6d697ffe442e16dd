package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// maxStarted bounds the watched receives that are not blocking calls, since each message is compared with those.
	maxStarted = 64
	// stallChecks is how many calls of CheckStalls a peer may send no payload for.
	stallChecks = 5
	// maxLeniency is how often that doubles for a peer that proves to be alive, so that a
	// path with a long round trip gets its message through in the end.
	maxLeniency = 4
)

// A stallTracker keeps a peer that stalls from holding a receive.
//
// A receive that has matched an announcement depends on that one peer. If the payload
// stops coming, the match is undone and the message waits again, in two cases:
//
//   - The receive has expired: its caller's context has ended.
//   - The receive is from AnyPeer, and another peer's message fits it. It is then posted
//     afresh, which must not change the order of matching. So no later message of the peer
//     may have overtaken. Unless the receive is a blocking call, whose order among the calls of
//     other goroutines nobody can tell, no later receive may wait for or have a message that it fits.
//
// Peers often fail together. So one stall makes a suspect of every peer whose announcements
// wait, and receives from AnyPeer pass those over until the peer answers a ping.
type stallTracker struct {
	engine  *Engine
	watched list.List[Op] // receives that wait for payload, in the order of their matches
	started int           // those of them that are not blocking calls
	// deferred holds the peers whose messages are passed over until the pool has peerStall.room for them.
	deferred   list.List[Peer]
	prefetches int
	fetching   int // the prefetches that are not complete
	checks     int // counts the calls of CheckStalls
}

// peerStall is what the stallTracker knows of one peer.
type peerStall struct {
	payloads uint64 // counts the pieces and records of payload that have come
	watched  int    // its receives in stallTracker.watched
	keptAt   int    // the last check at which one of those kept its match
	leniency int
	node     list.Node[Peer] // in stallTracker.deferred
	room     int             // that its next message needs in the pool, or zero

	slow    bool // its messages are prefetched without delay
	suspect bool // it has been pinged, and has sent no record since
	undone  bool // a match has been undone since its last record
	skipped bool // a receive has passed over one of its messages
}

func (s *peerStall) skip() { s.skipped = true }

func (s *peerStall) limit() int { return stallChecks << s.leniency }

// payloadWatch is what the stallTracker knows of one receive.
type payloadWatch struct {
	payloads      uint64 // its peer's count at the last check
	checks        int
	stalledChecks int // in a row that have found the same count
}

func (w *payloadWatch) check(payloads uint64) {
	w.checks++
	w.stalledChecks++
	if payloads != w.payloads {
		w.payloads = payloads
		w.stalledChecks = 0
	}
}

// idle reports whether no receive and no message needs more than ordinary matching.
func (t *stallTracker) idle() bool { return t.prefetches == 0 && !t.needsChecks() }

func (t *stallTracker) needsChecks() bool { return t.watched.Len()+t.deferred.Len() > 0 }

// mayYield reports whether a receive that waits for payload could be posted afresh.
func (t *stallTracker) mayYield(op *Op) bool {
	e := t.engine
	return op.want.Peer == AnyPeer && !e.limits.KeepMatches && !op.overtaken && (op.blocking || !e.matcher.laterOverlaps(op))
}

// onGrant is told of a receive that has asked for its payload.
func (t *stallTracker) onGrant(op *Op) {
	op.overtaken = false
	if op.want.Peer != AnyPeer || t.engine.limits.KeepMatches || !op.blocking && t.started == maxStarted {
		op.overtaken = true
		t.onTaken(op.peer, op)
		return
	}
	if op.peer.stall.slow && t.mayYield(op) && t.moveAside(op) {
		return
	}
	if t.started > 0 {
		t.markOvertaken(op, false)
	}
	t.watch(op)
}

// onLanded is told of a receive that has all its payload.
func (t *stallTracker) onLanded(op *Op) { op.peer.stall.leniency = 0 }

func (t *stallTracker) watch(op *Op) {
	if !op.turn.Linked() {
		t.watched.PushBack(&op.turn, op)
		t.count(op, 1)
		op.watch = payloadWatch{payloads: op.peer.stall.payloads}
	}
}

func (t *stallTracker) unwatch(op *Op) {
	if op.stage == landing && op.turn.Linked() {
		op.turn.Unlink()
		t.count(op, -1)
	}
}

func (t *stallTracker) count(op *Op, change int) {
	op.peer.stall.watched += change
	if !op.blocking {
		t.started += change
	}
}

// onTaken is told that a receive or a claim has a message of a peer for good.
func (t *stallTracker) onTaken(p *Peer, by *Op) {
	if p.stall.watched+t.started > 0 {
		t.markOvertaken(by, true)
	}
}

// markOvertaken is told of a match, and whether it is for good. It stops watching the receives
// that could now not be posted afresh without changing the order.
func (t *stallTracker) markOvertaken(by *Op, forGood bool) {
	op := t.watched.Back()
	if by.stage == landing && by.turn.Linked() {
		op = by.turn.Prev()
	}
	taken := match.Key{Peer: by.status.Peer, Tag: by.status.Tag, Space: by.status.Space}
	pattern, peerOvertaken := by.want.pattern(), false
	for op != nil {
		samePeer := op.peer.number == taken.Peer
		peerOvertaken = peerOvertaken || forGood && samePeer && pattern.Fits(op.message.Key())
		wanted := op.want.pattern()
		overtaken := samePeer && peerOvertaken || !op.blocking && op.sequence < by.sequence && wanted.Fits(taken)
		if overtaken && !op.overtaken {
			// It now has its message for good, so the peer's earlier messages must stay matched too.
			op.overtaken = true
			t.markOvertaken(op, true)
		}
		earlier := op.turn.Prev()
		if overtaken && !op.expired {
			t.unwatch(op)
		}
		op = earlier
	}
}

// check frees the receives that stalled or slow peers hold.
func (t *stallTracker) check() {
	t.resumeDeferred()
	t.checks++
	newStall := false
	for op := range t.watched.All() {
		op.watch.check(op.peer.stall.payloads)
		newStall = newStall || op.watch.stalledChecks == op.peer.stall.limit() && op.want.Peer == AnyPeer
	}
	if newStall && !t.engine.limits.KeepMatches {
		t.suspectAnnouncers()
	}
	// The newest match is undone first, so that the messages of a peer keep their order. A
	// receive that is posted afresh may end a watch, so the walk then starts again.
	for op := t.watched.Back(); op != nil; {
		if t.undoIfStalled(op) || t.moveAsideIfSlow(op) {
			op = t.watched.Back()
		} else {
			op.peer.stall.keptAt = t.checks
			op = op.turn.Prev()
		}
	}
}

func (t *stallTracker) undoIfStalled(op *Op) (undone bool) {
	p := op.peer
	if op.watch.stalledChecks < p.stall.limit() || !op.expired && !t.neededByOthers(op) {
		return false
	}
	if !op.expired {
		t.engine.stats.Revoked++
	}
	t.suspect(p)
	p.stall.undone = true
	t.putBack(t.unmatch(op))
	t.engine.matcher.repost(op)
	return true
}

// neededByOthers reports whether a receive could be posted afresh, and would then get another peer's message.
func (t *stallTracker) neededByOthers(op *Op) bool {
	e, p := t.engine, op.peer
	if op.want.Peer != AnyPeer || p.stall.keptAt == t.checks {
		return false
	}
	pattern := op.want.pattern()
	m := e.matcher.findFromAny(&pattern)
	if m != nil && m.Sender() == p {
		e.store.EndTurn(m, &pattern)
		m = e.matcher.findFromAny(&pattern)
	}
	return m != nil && m.Sender() != p && t.mayYield(op)
}

// unmatch parts a receive from the message whose payload it waits for.
func (t *stallTracker) unmatch(op *Op) *message {
	t.unwatch(op)
	m := op.message
	op.message = nil
	d := t.engine.store.detail(m)
	d.taker = nil
	d.claim = 0
	d.revoked = true
	return m
}

// putBack has a message that was matched wait again, or gives it to a posted receive.
func (t *stallTracker) putBack(m *message) {
	e, p, sendID := t.engine, m.Sender(), m.Value.sendID
	switch {
	case t.isDelayed(m):
		p.stall.skip()
		e.store.Wait(m)
	case !e.matcher.offer(m):
		e.store.Wait(m)
	case p.receiver.isFreeName(sendID) || m.Value.state().taker != nil || m.Value.prefetching():
		return // The end of the message, or a new grant, has replaced the old grant.
	}
	p.control(wire.RecordGrant, sendID, noTransfer, 0)
}

func (t *stallTracker) suspectAnnouncers() {
	for p := range t.engine.peers.all() {
		if len(p.receiver.announcements) > 0 {
			t.suspect(p)
		}
	}
}

func (t *stallTracker) suspect(p *Peer) {
	if !p.stall.suspect {
		p.stall.suspect = true
		p.ping()
	}
}

func (t *stallTracker) underSuspicion(p *Peer) bool {
	return p.stall.suspect && !t.engine.limits.KeepMatches
}

// isDelayed reports whether a receive from AnyPeer is to pass over a waiting message.
func (t *stallTracker) isDelayed(m *message) bool {
	p := m.Sender()
	lacksRoom := p.stall.room > 0 && m.Value.size >= minPrefetch && m.Value.state().prefetch == nil
	return m.Value.announced() && (t.underSuspicion(p) || m.Value.prefetching() || lacksRoom)
}

// onHeard ends the suspicion of a peer.
func (t *stallTracker) onHeard(p *Peer) {
	s := &p.stall
	if s.undone {
		s.leniency = min(s.leniency+1, maxLeniency)
	}
	s.suspect = false
	s.undone = false
	t.offerSkipped(p)
}

// onDeparture makes the whole messages of a peer available, now that its announcements have gone.
func (t *stallTracker) onDeparture(p *Peer) {
	p.stall.node.Unlink()
	p.stall.room = 0
	t.onHeard(p)
}

func (t *stallTracker) offerSkipped(p *Peer) {
	if p.stall.skipped && !t.underSuspicion(p) {
		p.stall.skipped = false
		t.engine.matcher.offerAgain(p)
	}
}
