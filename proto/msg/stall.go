package msg

import (
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// A receive that has matched an announcement depends on that one peer. If the payload
// stops coming, the match is undone and the message waits again, in two cases:
//
//   - The receive has expired: its caller's context has ended.
//   - The receive is from AnyPeer, and another peer's message fits it. It is then posted
//     afresh, which must not change the order of matching. So no later receive may have
//     been started that overlaps it, and no later message of the peer may have overtaken.
//     A rank of a job is waited for instead, since the job cannot end without it anyway.
//
// Peers often fail together. So one stall makes a suspect of every peer whose announcements
// wait, and receives from AnyPeer pass those over until the peer answers a ping.

const (
	// maxNewest is how many started receives are tracked: the newest of so many patterns.
	maxNewest = 8
	// stallChecks is how many calls of Tend a peer may send no payload for.
	stallChecks = 5
	// maxLeniency is how often that doubles for a peer that proves to be alive, so that a
	// path with a long round trip gets its message through in the end.
	maxLeniency = 4
	// A grant for noTransfer takes the last one back.
	noTransfer = 0
)

// stalls tracks the receives whose match may have to be undone.
type stalls struct {
	newest  []*Op         // started receives from AnyPeer that no later receive overlaps
	watched list.List[Op] // receives that wait for payload, in the order of their matches
	// unblocked holds the peers whose messages were passed over for a prefetch that has ended early.
	unblocked  list.List[Peer]
	prefetches int
	checks     int // counts the calls of Tend
}

// stallWatch is a peer's part of that.
type stallWatch struct {
	payloads uint64 // counts the pieces and records of payload that have come
	watched  int    // its receives in stalls.watched
	heldAt   int    // the last check at which one of those kept its match
	leniency int
	slow     bool            // its messages are prefetched without delay
	node     list.Node[Peer] // in stalls.unblocked

	suspect bool // it has been pinged, and has sent no record since
	undone  bool // a match has been undone since its last record
	skipped bool // a receive has passed over one of its messages meanwhile
}

func (m *Match) overlaps(other *Match) bool {
	return m.Space == other.Space && (m.Tag == AnyTag || other.Tag == AnyTag || (m.Tag^other.Tag)&^(m.Ignore|other.Ignore) == 0)
}

// idle reports whether no receive and no message needs more than ordinary matching.
func (s *stalls) idle() bool {
	return len(s.newest)+s.watched.Len()+s.unblocked.Len()+s.prefetches == 0
}

// notePost keeps the newest receives up to date for one that is being posted.
func (s *stalls) notePost(op *Op) {
	s.newest = slices.DeleteFunc(s.newest, func(older *Op) bool { return older.want.overlaps(&op.want) })
	if op.want.Peer != AnyPeer || !op.kind.isReceive() || op.blocking {
		return
	}
	if len(s.newest) == maxNewest {
		s.newest = slices.Delete(s.newest, 0, 1)
	}
	s.newest = append(s.newest, op)
}

func (s *stalls) noteFinish(op *Op) {
	if i := slices.Index(s.newest, op); i >= 0 {
		s.newest = slices.Delete(s.newest, i, i+1)
	}
}

// mayYield reports whether a receive that waits for payload could be posted afresh. A blocking
// call always could, since nobody can tell its order among the calls of other goroutines.
func (s *stalls) mayYield(op *Op) bool {
	return op.want.Peer == AnyPeer && !op.peer.keepsMatches() && (op.blocking || slices.Contains(s.newest, op))
}

// noteLanding is told of a receive that has started to wait for payload.
func (s *stalls) noteLanding(op *Op) {
	if s.mayYield(op) {
		s.watch(op)
	} else {
		s.noteOvertaking(op.peer, op)
	}
}

func (s *stalls) watch(op *Op) {
	if !op.turn.Linked() {
		s.watched.PushBack(&op.turn, op)
		op.peer.stall.watched++
		op.payloadsSeen = op.peer.stall.payloads
		op.stalledChecks = 0
		op.heldChecks = 0
	}
}

func (s *stalls) unwatch(op *Op) {
	if op.stage == landing && op.turn.Linked() {
		op.turn.Unlink()
		op.peer.stall.watched--
	}
}

// noteOvertaking is told that a receive has a message of a peer for good.
func (s *stalls) noteOvertaking(p *Peer, by *Op) {
	if p.stall.watched > 0 {
		s.keepMatches(p, by)
	}
}

// keepMatches stops watching the earlier receives whose message would then come out of order.
func (s *stalls) keepMatches(p *Peer, by *Op) {
	op := s.watched.Back()
	if by.stage == landing && by.turn.Linked() {
		op = by.turn.Prev()
	}
	pattern, overtaken := by.want.pattern(), false
	for op != nil {
		earlier := op.turn.Prev()
		if op.peer == p {
			overtaken = overtaken || pattern.Fits(op.message.Key())
			if overtaken && !op.expired {
				s.unwatch(op)
			}
		}
		op = earlier
	}
}

// Expire ends a receive whose caller no longer waits, and destroys no message. One that
// has matched goes on while payload keeps coming. Its result is ErrCanceled if it has none.
func (e *Engine) Expire(op *Op) {
	if op.stage != landing {
		e.Cancel(op)
		return
	}
	op.expired = true
	e.stalls.watch(op)
}

// NeedsTending reports whether Tend should be called now and then: a peer has been
// told that there is no credit, a watched receive depends on one, or all have retired.
func (e *Engine) NeedsTending() bool {
	return e.starved.Len() > 0 || e.stalls.watched.Len()+e.stalls.unblocked.Len() > 0 || e.Deserted()
}

// Tend does what no record will prompt, because peers have fallen silent.
func (e *Engine) Tend() {
	e.relieveAll()
	for p := e.stalls.unblocked.Front(); p != nil; p = e.stalls.unblocked.Front() {
		p.stall.node.Unlink()
		p.reconsider()
	}
	e.stalls.checks++
	suspicious := false
	for op := e.stalls.watched.Front(); op != nil; op = op.turn.Next() {
		op.checkPayload()
		suspicious = suspicious || op.stalledChecks == op.peer.stallLimit() && e.stalls.mayYield(op)
	}
	if suspicious {
		e.suspectAnnouncers()
	}
	// The newest match is undone first, so that the messages of a peer keep their order. A
	// receive that is posted afresh may end a watch, so the walk then starts again.
	for op := e.stalls.watched.Back(); op != nil; {
		if e.undoIfStalled(op) || e.prefetchIfSlow(op) {
			op = e.stalls.watched.Back()
		} else {
			op.peer.stall.heldAt = e.stalls.checks
			op = op.turn.Prev()
		}
	}
}

func (op *Op) checkPayload() {
	op.heldChecks++
	op.stalledChecks++
	if payloads := op.peer.stall.payloads; payloads != op.payloadsSeen {
		op.payloadsSeen = payloads
		op.stalledChecks = 0
	}
}

func (p *Peer) stallLimit() int { return stallChecks << p.stall.leniency }

func (e *Engine) undoIfStalled(op *Op) (undone bool) {
	p := op.peer
	switch {
	case op.stalledChecks < p.stallLimit():
		return false
	case op.expired:
	case !e.neededByOthers(op):
		return false
	default:
		e.stats.Revoked++
	}
	p.suspect()
	p.stall.undone = true
	m := e.unmatch(op)
	e.putBack(m)
	e.repost(op)
	return true
}

func (e *Engine) prefetchIfSlow(op *Op) (moved bool) {
	slow := op.heldChecks >= slowChecks && op.stalledChecks == 0
	if !slow || !op.peer.mayPrefetch(op) || !e.neededByOthers(op) {
		return false
	}
	op.peer.prefetch(op)
	return true
}

// neededByOthers reports whether a receive could be posted afresh, and would then get another peer's message.
func (e *Engine) neededByOthers(op *Op) bool {
	p := op.peer
	if op.expired || p.stall.heldAt == e.stalls.checks || !e.stalls.mayYield(op) {
		return false
	}
	pattern := op.want.pattern()
	m := e.findFromAny(&pattern)
	if m == nil || m.Sender() != p {
		return m != nil
	}
	e.unexpected.EndTurn(m, &pattern)
	return e.findFromAny(&pattern).Sender() != p
}

// unmatch parts a receive from the message whose payload it waits for.
func (e *Engine) unmatch(op *Op) *message {
	e.stalls.unwatch(op)
	m := op.message
	op.message = nil
	d := e.detail(m)
	d.taker = nil
	d.revoked = true
	return m
}

// putBack has a message that was matched wait again, or gives it to a posted receive.
func (e *Engine) putBack(m *message) {
	p, sendID := m.Sender(), m.Value.sendID
	switch {
	case p.underSuspicion():
		p.stall.skipped = true
		e.unexpected.Wait(m)
	case !e.offer(m):
		e.unexpected.Wait(m)
	case p.announcements[sendID] == nil || m.Value.state().taker != nil:
		return // The end of the message, or a new grant, has replaced the old grant.
	}
	p.control(wire.RecordGrant, sendID, noTransfer, 0)
}

func (e *Engine) suspectAnnouncers() {
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		if len(p.announcements) > 0 && !p.keepsMatches() {
			p.suspect()
		}
	}
}

func (p *Peer) suspect() {
	if !p.stall.suspect {
		p.stall.suspect = true
		p.control(wire.RecordFlush, 0) // Its answer is the sign of life.
	}
}

// underSuspicion reports whether receives may pass over the peer's messages.
func (p *Peer) underSuspicion() bool { return p.stall.suspect && !p.keepsMatches() }

func (p *Peer) keepsMatches() bool { return p.engine.limits.KeepMatches || p.isRank() }

// acquit ends the suspicion.
func (p *Peer) acquit() {
	w := &p.stall
	if w.undone {
		w.leniency = min(w.leniency+1, maxLeniency)
	}
	w.suspect = false
	w.undone = false
	p.reconsider()
}

// reconsider offers the messages that were passed over to the posted receives, in their order.
func (p *Peer) reconsider() {
	e := p.engine
	if !p.stall.skipped || p.underSuspicion() {
		return
	}
	p.stall.skipped = false
	e.unexpected.Unskip(&p.messages)
	for m := p.messages.Front(); m != nil && (!e.posted.Empty() || e.discards.any()); {
		next := m.Next()
		if m.Waiting() {
			e.offer(m)
		}
		m = next
	}
}

// passesOver reports whether a posted receive may not have a message yet, because that is being
// prefetched, or because an earlier one that fits is.
func (e *Engine) passesOver(op *Op, m *message) bool {
	p := m.Sender()
	if op.want.Peer == AnyPeer && m.Value.prefetching() {
		return true
	}
	if !p.stall.skipped {
		return false
	}
	pattern := op.want.pattern()
	pattern.Peer = p.number
	pattern.AnyPeer = false
	first := e.unexpected.Find(&p.messages, &pattern)
	return first != nil && first != m
}

// find returns the waiting message that a new receive takes, or nil.
func (e *Engine) find(pattern *match.Pattern) *message {
	if pattern.AnyPeer {
		return e.findFromAny(pattern)
	}
	p := e.peers[pattern.Peer]
	if p == nil {
		return nil
	}
	m := e.unexpected.Find(&p.messages, pattern)
	if m != nil && p.stall.skipped && e.promised(m) {
		return nil
	}
	return m
}

// findFromAny passes over the messages that cannot be had now.
func (e *Engine) findFromAny(pattern *match.Pattern) *message {
	for {
		m := e.unexpected.FindAny(pattern)
		if m == nil {
			return nil
		}
		p := m.Sender()
		delayed := m.Value.announced() && (p.underSuspicion() || m.Value.prefetching())
		if !delayed && (!p.stall.skipped || !e.promised(m)) {
			return m
		}
		p.stall.skipped = true
		e.unexpected.Skip(m, pattern)
	}
}

// promised reports whether a message that was passed over belongs to an earlier receive.
func (e *Engine) promised(m *message) bool {
	return e.posted.Find(m.Key()) != nil || e.discards.has(m.Key())
}
