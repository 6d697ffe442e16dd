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

// admit checks the envelope of a new message.
func (p *Peer) admit(r *wire.Record, size uint64) violation {
	switch {
	case p.partial != nil:
		return "a message inside another"
	case size > uint64(p.engine.limits.Message):
		return "a message above MaxMessageSize"
	case r.Words[0] == AnyTag:
		return "a message with AnyTag"
	}
	return ""
}

// admitPaid checks the envelope of a message that travels on credit, and takes the credit.
func (p *Peer) admitPaid(r *wire.Record, size uint64) violation {
	if fault := p.admit(r, size); fault != "" {
		return fault
	}
	return p.debit(size)
}

func (p *Peer) onShort(r *wire.Record) violation {
	e, size := p.engine, len(r.Payload)
	if fault := p.admitPaid(r, uint64(size)); fault != "" {
		return fault
	}
	e.stats.ShortReceived++
	p.taken++
	op := e.posted.Find(p.keyOf(r))
	if op != nil && (op.kind == kindRecv || op.kind == kindLend && e.lendFrame(op, r.Payload)) {
		p.describe(&op.status, r, size)
		var err error
		if op.kind == kindRecv && copy(op.buf, r.Payload) < size {
			err = ErrTruncated
		}
		e.finish(op, err)
		p.replenish()
		return ""
	}
	m := p.newMessage(r, size)
	p.store(m, r.Payload)
	e.arrive(m)
	return ""
}

// store starts keeping a message's payload, for which credit has been debited.
func (p *Peer) store(m *message, data []byte) {
	m.charge = charge(m.status.Len)
	p.account.buffered += m.charge
	p.engine.stats.UnexpectedBytes += m.charge
	m.payload.append(&p.engine.cells, data)
	p.replenish()
}

// onEager starts a message that is matched only once it is whole. That costs a
// copy, and means that canceling a receive can never lose an eager message.
func (p *Peer) onEager(r *wire.Record) violation {
	if fault := p.admitPaid(r, r.Words[1]); fault != "" {
		return fault
	}
	p.partial = p.newMessage(r, int(r.Words[1]))
	p.store(p.partial, nil)
	return p.onMore(r.Payload)
}

func (p *Peer) onMore(data []byte) violation {
	e, m := p.engine, p.partial
	if m == nil || m.payload.size+len(data) > m.status.Len {
		return "payload beyond the end of a message"
	}
	m.payload.append(&e.cells, data)
	if m.payload.size == m.status.Len {
		e.stats.EagerReceived++
		p.partial = nil
		p.taken++
		e.arrive(m)
	}
	return ""
}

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
	case m.taker == nil || m.taker.stage != landing || len(data) != len(m.taker.buf):
		return "a payload that was not granted"
	default:
		copy(m.taker.buf, data)
		p.received(m.taker)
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
	op.filled.Add(offset, offset+uint64(size))
	switch {
	case !op.filled.Covers(0, uint64(len(op.buf))):
	case op.stage == fetching:
		p.fetched(op)
	default:
		p.received(op)
	}
}
