package msg

import (
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// maxNewest is how many started receives are tracked: the newest of so many patterns.
	maxNewest = 8
	// stallChecks is how many calls of Tend a peer may send no payload for.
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
//     afresh, which must not change the order of matching. So no later receive may have
//     been started that overlaps it, and no later message of the peer may have overtaken.
//
// Peers often fail together. So one stall makes a suspect of every peer whose announcements
// wait, and receives from AnyPeer pass those over until the peer answers a ping.
type stallTracker struct {
	engine  *Engine
	newest  []*Op         // started receives from AnyPeer that no later receive overlaps
	watched list.List[Op] // receives that wait for payload, in the order of their matches
	// unblocked holds the peers whose messages were passed over for a prefetch that has ended early.
	unblocked  list.List[Peer]
	prefetches int
	checks     int // counts the calls of Tend
}

// peerStall is what the stallTracker knows of one peer.
type peerStall struct {
	payloads uint64 // counts the pieces and records of payload that have come
	watched  int    // its receives in stallTracker.watched
	keptAt   int    // the last check at which one of those kept its match
	leniency int
	node     list.Node[Peer] // in stallTracker.unblocked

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
func (t *stallTracker) idle() bool { return len(t.newest)+t.prefetches == 0 && !t.needsChecks() }

func (t *stallTracker) needsChecks() bool { return t.watched.Len()+t.unblocked.Len() > 0 }

// onPost keeps the newest receives up to date for one that is being posted.
func (t *stallTracker) onPost(op *Op) {
	if len(t.newest) > 0 || op.want.Peer == AnyPeer && !op.blocking {
		t.updateNewest(op)
	}
}

func (t *stallTracker) updateNewest(op *Op) {
	t.newest = slices.DeleteFunc(t.newest, func(older *Op) bool { return older.want.overlaps(&op.want) })
	if op.want.Peer != AnyPeer || !op.kind.isReceive() || op.blocking {
		return
	}
	if len(t.newest) == maxNewest {
		t.newest = slices.Delete(t.newest, 0, 1)
	}
	t.newest = append(t.newest, op)
}

func (t *stallTracker) onFinish(op *Op) {
	if len(t.newest) > 0 {
		t.dropNewest(op)
	}
}

func (t *stallTracker) dropNewest(op *Op) {
	if i := slices.Index(t.newest, op); i >= 0 {
		t.newest = slices.Delete(t.newest, i, i+1)
	}
}

// mayYield reports whether a receive that waits for payload could be posted afresh. A blocking
// call always could, since nobody can tell its order among the calls of other goroutines.
func (t *stallTracker) mayYield(op *Op) bool {
	return op.want.Peer == AnyPeer && !t.engine.limits.KeepMatches && (op.blocking || slices.Contains(t.newest, op))
}

// onGrant is told of a receive that has asked for its payload.
func (t *stallTracker) onGrant(op *Op) {
	switch {
	case !t.mayYield(op):
		t.onTaken(op.peer, op)
	case op.peer.stall.slow && mayPrefetch(op):
		t.prefetch(op)
	default:
		t.watch(op)
	}
}

// onLanded is told of a receive that has all its payload.
func (t *stallTracker) onLanded(op *Op) {
	op.peer.stall.leniency = 0
	t.onTaken(op.peer, op)
}

func (t *stallTracker) watch(op *Op) {
	if !op.turn.Linked() {
		t.watched.PushBack(&op.turn, op)
		op.peer.stall.watched++
		op.watch = payloadWatch{payloads: op.peer.stall.payloads}
	}
}

func (t *stallTracker) unwatch(op *Op) {
	if op.stage == landing && op.turn.Linked() {
		op.turn.Unlink()
		op.peer.stall.watched--
	}
}

// onTaken is told that a receive or a claim has a message of a peer for good.
func (t *stallTracker) onTaken(p *Peer, by *Op) {
	if p.stall.watched > 0 {
		t.keepOvertaken(p, by)
	}
}

// keepOvertaken stops watching the earlier receives whose message would come out of order if it were put back.
func (t *stallTracker) keepOvertaken(p *Peer, by *Op) {
	op := t.watched.Back()
	if by.stage == landing && by.turn.Linked() {
		op = by.turn.Prev()
	}
	pattern, overtaken := by.want.pattern(), false
	for op != nil {
		earlier := op.turn.Prev()
		if op.peer == p {
			overtaken = overtaken || pattern.Fits(op.message.Key())
			if overtaken && !op.expired {
				t.unwatch(op)
			}
		}
		op = earlier
	}
}

// check frees the receives that stalled or slow peers hold.
func (t *stallTracker) check() {
	for p := t.unblocked.Front(); p != nil; p = t.unblocked.Front() {
		p.stall.node.Unlink()
		t.offerSkipped(p)
	}
	t.checks++
	newStall := false
	for op := range t.watched.All() {
		op.watch.check(op.peer.stall.payloads)
		newStall = newStall || op.watch.stalledChecks == op.peer.stall.limit() && t.mayYield(op)
	}
	if newStall {
		t.suspectAnnouncers()
	}
	// The newest match is undone first, so that the messages of a peer keep their order. A
	// receive that is posted afresh may end a watch, so the walk then starts again.
	for op := t.watched.Back(); op != nil; {
		if t.undoIfStalled(op) || t.prefetchIfSlow(op) {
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
	if op.expired || p.stall.keptAt == t.checks || !t.mayYield(op) {
		return false
	}
	pattern := op.want.pattern()
	m := e.matcher.findFromAny(&pattern)
	if m == nil || m.Sender() != p {
		return m != nil
	}
	e.store.EndTurn(m, &pattern)
	return e.matcher.findFromAny(&pattern).Sender() != p
}

// unmatch parts a receive from the message whose payload it waits for.
func (t *stallTracker) unmatch(op *Op) *message {
	t.unwatch(op)
	m := op.message
	op.message = nil
	d := t.engine.store.detail(m)
	d.taker = nil
	d.revoked = true
	return m
}

// putBack has a message that was matched wait again, or gives it to a posted receive.
func (t *stallTracker) putBack(m *message) {
	e, p, sendID := t.engine, m.Sender(), m.Value.sendID
	switch {
	case t.underSuspicion(p):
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
	return m.Value.announced() && (t.underSuspicion(m.Sender()) || m.Value.prefetching())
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
	t.onHeard(p)
}

func (t *stallTracker) offerSkipped(p *Peer) {
	if p.stall.skipped && !t.underSuspicion(p) {
		p.stall.skipped = false
		t.engine.matcher.offerAgain(p)
	}
}
