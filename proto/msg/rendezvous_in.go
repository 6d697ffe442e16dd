package msg

import (
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// keptAnnouncements is the most that a peer's empty table of them keeps room for.
	keptAnnouncements = 4096
	// maxGaps bounds the holes that are tracked in one transfer.
	maxGaps = 1024
)

func (p *Peer) onAnnounce(r *wire.Record) violation {
	size, sendID := r.Words[1], r.Words[2]
	if fault := p.admit(r, size); fault != "" {
		return fault
	}
	if sendID == 0 || p.announcements[sendID] != nil {
		return "an announcement whose name is taken"
	}
	if m := p.newAnnouncement(r, int(size), sendID); m != nil {
		p.engine.arrive(m)
		p.relieve()
	}
	return ""
}

// newAnnouncement keeps the envelope of a message whose payload is at the sender. If the peer
// has used up its share of Limits.Envelopes, it refuses the message and returns nil.
func (p *Peer) newAnnouncement(r *wire.Record, size int, sendID uint64) *message {
	e := p.engine
	if !p.hasRoomForEnvelope() && e.posted.Find(p.keyOf(r)) == nil {
		p.control(wire.RecordAbort, sendID, wire.ReasonLimit)
		return nil
	}
	e.stats.RendezvousReceived++
	m := p.newMessage(r, size)
	p.openAnnouncement(m, sendID)
	return m
}

func (p *Peer) openAnnouncement(m *message, sendID uint64) {
	if p.announcements == nil {
		p.announcements = map[uint64]*message{}
	}
	m.Value.sendID = sendID
	p.announcements[sendID] = m
	p.mostAnnouncements = max(p.mostAnnouncements, len(p.announcements))
	p.engine.stats.Envelopes++
}

// closeAnnouncement notes that the sender no longer holds a message's payload.
func (p *Peer) closeAnnouncement(m *message) {
	if !m.Value.announced() {
		return
	}
	p.dropPrefetch(m)
	delete(p.announcements, m.Value.sendID)
	m.Value.sendID = 0
	p.engine.stats.Envelopes--
	// A map never shrinks, so one that a burst has grown is given up.
	if len(p.announcements) == 0 && p.mostAnnouncements > keptAnnouncements {
		p.announcements = nil
		p.mostAnnouncements = 0
	}
}

func (p *Peer) onPayload(sendID uint64, data []byte) violation {
	m := p.announcements[sendID]
	if m == nil {
		return ""
	}
	p.stall.payloads++
	switch d := m.Value.state(); {
	case d.taker != nil && d.taker.stage == landing && len(data) == len(d.taker.buf):
		copy(d.taker.buf, data)
		p.received(d.taker)
	case !d.revoked:
		return "a payload that was not granted"
	}
	return ""
}

func (p *Peer) onPush(sendID uint64, data []byte) violation {
	if fault := p.debit(uint64(len(data))); fault != "" {
		return fault
	}
	if m := p.announcements[sendID]; m != nil {
		p.stall.payloads++
		switch taker := m.Value.state().taker; {
		case len(data) != m.Value.size || taker != nil && !taker.kind.isReceive():
			return "a push of something other than was announced"
		case taker != nil:
			copy(taker.buf, data)
			p.received(taker)
		default:
			p.control(wire.RecordDone, sendID)
			p.closeAnnouncement(m)
			p.store(m, data)
		}
	}
	p.replenish()
	return ""
}

// received finishes a receive that needs no more payload, and so the send as well.
func (p *Peer) received(op *Op) {
	p.control(wire.RecordDone, op.message.Value.sendID)
	if op.kind.isReceive() {
		p.stall.leniency = 0
		p.engine.stalls.noteOvertaking(p, op)
	}
	p.engine.finish(op, op.truncation())
}

func (p *Peer) onWithdraw(sendID, reason uint64) {
	switch m := p.announcements[sendID]; {
	case m == nil:
	case reason != wire.ReasonClosed:
		p.breakAnnouncement(m, ErrAborted)
	case m.Value.state().taker == nil:
		p.breakAnnouncement(m, p.errorf(ErrPeerClosed, errGoodbye))
	default:
		p.engine.bereave(m.Value.state().taker, p.errorf(ErrPeerClosed, errGoodbye))
	}
}

// breakAnnouncement disposes of a message whose payload will never come.
func (p *Peer) breakAnnouncement(m *message, cause error) {
	switch d := m.Value.state(); {
	case d.taker != nil:
		p.engine.finish(d.taker, cause)
	case d.claim != 0:
		p.closeAnnouncement(m)
		d.broken = cause
	default:
		p.engine.free(m)
	}
}

// Landing implements channel.Handler.
func (p *Peer) Landing(name, offset uint64, size int) ([]byte, channel.Landing) {
	op, end := p.lookUp(name), offset+uint64(size)
	switch {
	case op == nil || op.stage != landing && op.stage != fetching || end < offset || end > uint64(len(op.buf)) || op.filled.Covers(offset, end):
		return nil, channel.Discard
	case len(op.filled) >= maxGaps && !op.filled.Overlaps(max(offset, 1)-1, end+1) && offset > 0:
		return nil, channel.Later
	case op.kind == kindWritten || op.filled.Overlaps(offset, end):
		return op.buf[offset:end:end], channel.Verified
	}
	return op.buf[offset:end:end], channel.Direct
}

// Landed implements channel.Handler.
func (p *Peer) Landed(name, offset uint64, size int) {
	op := p.lookUp(name)
	p.stall.payloads++
	if op.kind.isReceive() {
		p.engine.progress++
	}
	op.filled.Add(offset, offset+uint64(size))
	switch {
	case !op.filled.Covers(0, uint64(len(op.buf))):
	case op.kind == kindPrefetch:
		p.prefetched(op)
	case op.stage == fetching:
		p.fetched(op)
	default:
		p.received(op)
	}
}
