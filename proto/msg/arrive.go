package msg

import (
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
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
	if p.unpaidID != 0 {
		return p.onUnpaidShort(r)
	}
	return p.onWhole(r, &p.engine.stats.ShortReceived)
}

// onWhole takes a message that is all in one record and paid for, and counts it.
func (p *Peer) onWhole(r *wire.Record, class *uint64) violation {
	if fault := p.admitPaid(r, uint64(len(r.Payload))); fault != "" {
		return fault
	}
	*class++
	p.taken++
	p.deliver(r)
	return ""
}

// deliver copies a message that is all in one record to its receive, or stores it.
func (p *Peer) deliver(r *wire.Record) {
	e := p.engine
	if p.goesToOldestReceive(p.keyOf(r)) && p.deliverDirectly(r) {
		e.progress++
		p.replenish()
		return
	}
	m := p.newMessage(r, len(r.Payload))
	p.store(m, r.Payload)
	p.replenish()
	e.arrive(m)
}

// goesToOldestReceive reports whether a new message is sure to go to the oldest posted
// receive that it fits. Otherwise Engine.offer must decide.
func (p *Peer) goesToOldestReceive(key match.Key) bool {
	d := &p.engine.discards
	return !p.stall.skipped && (!d.any() || !d.has(key))
}

func (p *Peer) deliverDirectly(r *wire.Record) (delivered bool) {
	e, size := p.engine, len(r.Payload)
	var op *Op
	if !e.posted.Empty() {
		op = e.posted.Find(p.keyOf(r))
	}
	if op == nil {
		return e.expectation.take(p.number, r)
	}
	var err error
	switch {
	case op.kind == kindRecv:
		if copy(op.buf, r.Payload) < size {
			err = ErrTruncated
		}
	case op.kind != kindLend || !e.lendFrame(op, r.Payload):
		return false
	}
	p.describe(&op.status, r, size)
	e.stalls.noteOvertaking(p, op)
	e.finish(op, err)
	return true
}

// store starts keeping a message's payload, for which the pool has room, and returns the
// writer for the rest of it.
func (p *Peer) store(m *message, data []byte) payloadWriter {
	p.occupy(charge(m.Value.size))
	w := payloadWriter{payload: &m.Value.payload}
	w.write(&p.engine.cells, data)
	return w
}

// onEager starts a message that is matched only once it is whole, so that
// canceling a receive can never lose an eager message.
func (p *Peer) onEager(r *wire.Record) violation {
	if r.Words[1] == uint64(len(r.Payload)) {
		return p.onWhole(r, &p.engine.stats.EagerReceived)
	}
	if fault := p.admitPaid(r, r.Words[1]); fault != "" {
		return fault
	}
	p.partial = p.newMessage(r, int(r.Words[1]))
	p.partialWriter = p.store(p.partial, nil)
	p.landEarly()
	return p.onMore(r.Payload)
}

func (p *Peer) onMore(data []byte) violation {
	e, m, op := p.engine, p.partial, p.early.op
	if m == nil || p.partialWriter.size+p.early.size+len(data) > m.Value.size {
		return "payload beyond the end of a message"
	}
	if op != nil {
		p.early.size += copy(op.buf[p.early.size:], data)
	} else {
		p.partialWriter.write(&e.cells, data)
	}
	if p.partialWriter.size+p.early.size < m.Value.size {
		return ""
	}
	e.stats.EagerReceived++
	p.endPartial()
	p.taken++
	p.replenish() // no sooner, or the credit would leave alone instead of with the reply
	if op == nil {
		e.arrive(m)
		return ""
	}
	op.status = statusOf(m)
	e.progress++
	e.stalls.noteOvertaking(p, op)
	e.free(m)
	e.finish(op, nil)
	return ""
}

func (p *Peer) endPartial() {
	p.partial = nil
	p.partialWriter = payloadWriter{}
	p.early = earlyLanding{}
}
