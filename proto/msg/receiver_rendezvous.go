package msg

import "github.com/xnic-net/xnic/proto/wire"

// keptAnnouncements is the most that a peer's empty table of them keeps room for.
const keptAnnouncements = 4096

func (in *receiver) isFreeName(sendID uint64) bool {
	return sendID != 0 && in.announcements[sendID] == nil
}

func (in *receiver) onAnnounce(r *wire.Record) violation {
	size, sendID := r.Words[1], r.Words[2]
	if fault := in.admit(r, size); fault != "" {
		return fault
	}
	if !in.isFreeName(sendID) {
		return "an announcement whose name is taken"
	}
	in.keepEnvelope(r, int(size), sendID)
	return ""
}

// keepEnvelope takes in a message whose payload stays at the sender: an announced one, or
// an unpaid one without room. It refuses one that would wait beyond the peer's share.
func (in *receiver) keepEnvelope(r *wire.Record, size int, sendID uint64) {
	p, e := in.peer, in.peer.engine
	early := in.early.begin()
	if !in.credit.HasRoomForEnvelope() && e.matcher.posted.Find(in.keyOf(r)) == nil {
		p.control(wire.RecordAbort, sendID, wire.ReasonLimit)
		return
	}
	e.stats.RendezvousReceived++
	m := in.addAnnouncement(r, size, sendID)
	if r.Kind == wire.RecordShort {
		e.store.detail(m).unpaid = true
		p.control(wire.RecordGrant, sendID, noTransfer, 0)
	}
	if early {
		in.early.arriving = sendID
	}
	e.matcher.arrive(m)
	if r.Kind.Announces() && p.sender.early.channel != nil {
		in.judgeArrival(sendID)
	}
	if r.Kind == wire.RecordOffer {
		in.onOffer(sendID)
	}
	in.credit.Relieve()
}

// judgeArrival declines or invites early transfers, by what has become of an announcement that has just come.
func (in *receiver) judgeArrival(sendID uint64) {
	m := in.announcements[sendID]
	declined := m != nil && in.early.arriving == sendID && !m.Value.state().revoked
	in.early.arriving = 0
	switch {
	case m == nil: // It has been answered for good.
	case m.Value.state().taker == nil:
		in.early.onUnexpected(declined)
		if declined {
			in.peer.control(wire.RecordDecline, sendID)
		}
	case in.early.onPosted():
		in.peer.control(wire.RecordInvite)
	}
}

func (in *receiver) addAnnouncement(r *wire.Record, size int, sendID uint64) *message {
	if in.announcements == nil {
		in.announcements = map[uint64]*message{}
	}
	m := in.newMessage(r, size)
	m.Value.sendID = sendID
	in.announcements[sendID] = m
	in.mostAnnouncements = max(in.mostAnnouncements, len(in.announcements))
	in.credit.CountEnvelopes(1)
	return m
}

// closeAnnouncement notes that the sender no longer holds a message's payload.
func (in *receiver) closeAnnouncement(m *message) {
	if !m.Value.announced() {
		return
	}
	in.peer.engine.stalls.dropPrefetch(m)
	in.dropOffer(m)
	in.early.forget(m)
	delete(in.announcements, m.Value.sendID)
	m.Value.sendID = 0
	in.credit.CountEnvelopes(-1)
	// A map never shrinks, so one that a burst has grown is given up.
	if len(in.announcements) == 0 && in.mostAnnouncements > keptAnnouncements {
		in.announcements = nil
		in.mostAnnouncements = 0
	}
}

// fetch has a receive wait for the payload of an announced message.
func (in *receiver) fetch(op *Op, m *message) {
	p, e := in.peer, in.peer.engine
	in.dropOffer(m)
	op.stage = landing
	op.message = m
	name := e.ops.name(op)
	e.store.detail(m).taker = op
	p.waiting.PushBack(&op.node, op)
	if op.orphan || e.stalls.readPrefetched(op) {
		in.complete(op)
		return
	}
	if in.early.arriving == m.Value.sendID && len(op.buf) == m.Value.size {
		in.accept(op, m)
	} else {
		// Even an empty payload is asked for, so that the sender may still withdraw it.
		p.control(wire.RecordGrant, m.Value.sendID, name, uint64(len(op.buf)))
	}
	e.stalls.onGrant(op)
}

// complete finishes a receive or a put that needs no more payload, and so the peer's side as well.
func (in *receiver) complete(op *Op) {
	p := in.peer
	// No call waits for an attachment's done record, so that can ride on a reply.
	p.controlWhen(urgency(op.kind == kindServeAttachment), wire.RecordDone, op.message.Value.sendID)
	if op.kind.isReceive() {
		p.engine.stalls.onLanded(op)
	}
	p.engine.ops.finish(op, op.truncation())
}

func (in *receiver) onPayload(sendID uint64, data []byte) violation {
	m := in.announcements[sendID]
	if m == nil {
		return ""
	}
	in.peer.stall.payloads++
	switch d := m.Value.state(); {
	case d.taker != nil && d.taker.stage == landing && len(data) == len(d.taker.buf):
		copy(d.taker.buf, data)
		in.complete(d.taker)
	case !d.revoked:
		return "a payload that was not granted"
	}
	return ""
}

func (in *receiver) onPush(sendID uint64, data []byte) violation {
	if !in.credit.Debit(uint64(len(data))) {
		return noCredit
	}
	if m := in.announcements[sendID]; m != nil {
		in.peer.stall.payloads++
		switch taker := m.Value.state().taker; {
		case len(data) != m.Value.size || taker != nil && !taker.kind.isReceive():
			return "a push of something other than was announced"
		case taker != nil:
			copy(taker.buf, data)
			in.complete(taker)
		default:
			in.peer.control(wire.RecordDone, sendID)
			in.closeAnnouncement(m)
			in.store(m, data)
		}
	}
	in.credit.Replenish()
	return ""
}

func (in *receiver) onWithdraw(sendID, reason uint64) {
	p := in.peer
	switch m := in.announcements[sendID]; {
	case m == nil:
	case reason != wire.ReasonClosed:
		in.breakAnnouncement(m, ErrAborted)
	case m.Value.state().taker == nil:
		in.breakAnnouncement(m, p.errorf(ErrPeerClosed, errGoodbye))
	default:
		p.engine.matcher.failOrRepost(m.Value.state().taker, p.errorf(ErrPeerClosed, errGoodbye))
	}
}

// breakAnnouncement disposes of a message whose payload will never come.
func (in *receiver) breakAnnouncement(m *message, cause error) {
	switch d := m.Value.state(); {
	case d.taker != nil:
		in.peer.engine.ops.finish(d.taker, cause)
	case d.claim != 0:
		in.closeAnnouncement(m)
		d.broken = cause
	default:
		in.free(m)
	}
}
