package msg

import (
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// ownEnvelopes is how many announcements a peer may have queued even when others
	// have filled Limits.Envelopes.
	ownEnvelopes = 256
	// maxGaps bounds the holes that are tracked in one transfer.
	maxGaps = 1024
)

func (p *Peer) onAnnounce(r *wire.Record) violation {
	e, size, sendID := p.engine, r.Words[1], r.Words[2]
	if fault := p.admit(r, size); fault != "" {
		return fault
	}
	if sendID == 0 || p.offers[sendID] != nil {
		return "an announcement whose name is taken"
	}
	if e.stats.Envelopes >= e.limits.Envelopes && len(p.offers) >= ownEnvelopes && e.posted.Find(p.keyOf(r)) == nil {
		p.control(wire.RecordAbort, sendID, wire.ReasonLimit)
		return ""
	}
	e.stats.RendezvousReceived++
	m := p.newMessage(r, int(size))
	p.openOffer(m, sendID)
	e.arrive(m)
	p.relieve()
	return ""
}

func (p *Peer) openOffer(m *message, sendID uint64) {
	if p.offers == nil {
		p.offers = map[uint64]*message{}
	}
	m.sendID, p.offers[sendID] = sendID, m
	p.engine.stats.Envelopes++
}

// closeOffer notes that the sender no longer holds a message's payload.
func (p *Peer) closeOffer(m *message) {
	if m.sendID != 0 {
		delete(p.offers, m.sendID)
		m.sendID = 0
		p.engine.stats.Envelopes--
	}
}

func (p *Peer) onPayload(sendID uint64, data []byte) violation {
	m := p.offers[sendID]
	switch {
	case m == nil:
	case m.taker != nil && m.taker.stage == landing && len(data) == len(m.taker.buf):
		copy(m.taker.buf, data)
		p.received(m.taker)
	case !m.revoked:
		return "a payload that was not granted"
	}
	return ""
}

func (p *Peer) onPush(sendID uint64, data []byte) violation {
	if fault := p.debit(uint64(len(data))); fault != "" {
		return fault
	}
	m := p.offers[sendID]
	switch {
	case m == nil:
	case len(data) != m.status.Len || m.taker != nil && !m.taker.kind.isReceive():
		return "a push of something other than was announced"
	case m.taker != nil:
		copy(m.taker.buf, data)
		p.received(m.taker)
	default:
		p.control(wire.RecordDone, sendID)
		p.closeOffer(m)
		p.store(m, data)
	}
	p.replenish()
	return ""
}

// received finishes a receive that needs no more payload, and so the send as well.
func (p *Peer) received(op *Op) {
	p.control(wire.RecordDone, op.message.sendID)
	p.engine.finish(op, op.truncation())
}

func (p *Peer) onWithdraw(sendID, reason uint64) {
	switch m := p.offers[sendID]; {
	case m == nil:
	case reason != wire.ReasonClosed:
		p.breakOffer(m, ErrAborted)
	case m.taker == nil:
		p.breakOffer(m, p.errorf(ErrPeerClosed, errGoodbye))
	default:
		p.engine.bereave(m.taker, p.errorf(ErrPeerClosed, errGoodbye))
	}
}

// breakOffer disposes of a message whose payload will never come.
func (p *Peer) breakOffer(m *message, cause error) {
	switch {
	case m.taker != nil:
		p.engine.finish(m.taker, cause)
	case m.claim != 0:
		p.closeOffer(m)
		m.broken = cause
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
	p.silence = 0
	op.filled.Add(offset, offset+uint64(size))
	switch {
	case !op.filled.Covers(0, uint64(len(op.buf))):
	case op.stage == fetching:
		p.fetched(op)
	default:
		p.received(op)
	}
}
