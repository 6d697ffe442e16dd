package msg

import (
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// minFragment is the least payload worth a record of its own at the end of a packet. It is
// also more than a slot in shared memory holds, so that the room lent there is a large one.
const minFragment = 128

// ShortLimit returns the size of the largest short message on a channel.
func ShortLimit(maxRecord int) int { return maxRecord - wire.ShortOverhead }

// SendNow sends a short message if nothing stands in its way, which takes no Op.
// Otherwise it does nothing, and Send knows what to do.
func (e *Engine) SendNow(to Envelope, data []byte) (sent bool) {
	p := e.recent
	if p == nil || p.number != to.Peer {
		p = e.peers[to.Peer]
		e.recent = p
	}
	if p == nil || len(data) >= p.directBelow || p.queue.Len() > 0 || to.Tag == AnyTag || to.Confirm ||
		p.backlog.Sends >= e.limits.Sends || p.channel.Full() || !p.wallet.pay(len(data)) {
		return false
	}
	p.writeShort(&to, data)
	return true
}

// Send starts sending data.
func (e *Engine) Send(to Envelope, data []byte) *Op {
	op := e.newSend(&to, data)
	if e.SendNow(to, data) {
		op.stage, op.buf = done, nil
		return op
	}
	return e.launch(op)
}

func (e *Engine) newSend(to *Envelope, data []byte) *Op {
	op := e.newOp(kindSend, data)
	op.confirm = to.Confirm
	op.more = to.More
	s := &op.status
	s.Peer, s.Tag, s.Len, s.Space, s.Data = to.Peer, to.Tag, len(data), to.Space, to.Data
	return op
}

// launch starts a send or an access, unless op.err or anything else is against it.
func (e *Engine) launch(op *Op) *Op {
	e.stats.Sends++
	if op.err != nil {
		return e.finish(op, notSent(op.err))
	}
	if op.status.Peer == NoPeer && !e.closed {
		return e.finish(op, nil)
	}
	p, err := e.reach(op.status.Peer)
	switch {
	case err != nil:
		return e.finish(op, notSent(err))
	case e.shuns(op.status.Space):
		return e.finish(op, errClosedUnsent)
	case op.status.Tag == AnyTag:
		return e.finish(op, errSendAnyTag)
	case p.backlog.Sends >= e.limits.Sends:
		return e.finish(op, p.limitError("the number of sends that wait for it", e.limits.Sends, "wait for some first, or evict a peer that has stopped reading"))
	}
	p.backlog.add(op)
	p.submit(op)
	return op
}

// submit writes an operation after those before it.
func (p *Peer) submit(op *Op) {
	op.peer = p
	if p.queue.Len() > 0 || !p.introduced || !p.start(op) {
		p.queue.PushBack(&op.node, op)
	}
}

// pump writes what was waiting for room or credit, and finishes the flushes whose
// turn has come.
func (p *Peer) pump() {
	if p.gone != nil || !p.introduced {
		return
	}
	for op := p.granted.Front(); op != nil && !p.channel.Full(); op = p.granted.Front() {
		p.writePayload(op, wire.RecordPayload)
	}
	for op := p.unpaid.Front(); op != nil && !p.channel.Full(); op = p.unpaid.Front() {
		if !p.wallet.pay(len(op.buf)) {
			p.askCredit(len(op.buf))
			break
		}
		p.writePayload(op, wire.RecordPush)
	}
	for op := p.queue.Front(); op != nil && p.start(op); {
		op = p.queue.Front()
	}
	p.finishFlushes()
}

// start writes an operation's first record, or reports that it must wait.
func (p *Peer) start(op *Op) bool {
	switch {
	case p.channel.Full():
		return false
	case op.kind.isAccess():
		return p.startAccess(op)
	case op.kind != kindSend:
		p.askFlush(op)
		return true
	}
	e, size := p.engine, len(op.buf)
	switch {
	case size > p.maxMessage:
		e.finish(op, p.limitError("the size of a message to it", p.maxMessage, "send less, or raise its MaxMessageSize"))
	case size > max(e.limits.Eager, ShortLimit(p.maxRecord)):
		p.announce(op)
	case p.wallet.pay(size):
		p.writeWhole(op)
	case p.maySendUnpaid(size):
		p.sendUnpaid(op)
	case p.wallet.dry:
		p.demote(op)
	default:
		p.askCredit(size)
		return false
	}
	return true
}

func urgency(more bool) channel.Urgency {
	if more {
		return channel.Soon
	}
	return channel.Now
}

// envelope returns what a send was started with.
func (op *Op) envelope() *Envelope {
	return &Envelope{Tag: op.status.Tag, Space: op.status.Space, Data: op.status.Data, More: op.more}
}

// writeWhole copies a message that is paid for into the channel, which completes it.
func (p *Peer) writeWhole(op *Op) {
	to := *op.envelope()
	switch {
	case len(op.buf) > ShortLimit(p.maxRecord):
		p.writeEager(&to, op.buf)
	case op.buffer != nil && op.buffer.hold == nil:
		p.adopt(&to, op.buffer, len(op.buf))
	default:
		p.writeShort(&to, op.buf)
	}
	if op.confirm {
		p.askConfirmation(op)
	} else {
		p.engine.finish(op, nil)
	}
}

func (p *Peer) writeShort(to *Envelope, data []byte) {
	p.sentUpTo = p.putShort(to, data)
	p.sent++
	p.engine.stats.ShortSent++
}

func (p *Peer) putShort(to *Envelope, data []byte) channel.Position {
	room := p.channel.Reserve(wire.ShortLen(to.Space, to.Data, len(data)))
	n := wire.PutShortHead(room, to.Tag, to.Space, to.Data, len(data))
	return p.channel.Commit(n+copy(room[n:], data), urgency(to.More))
}

// writeEager fills packets with data, in an eager record and then in more records.
func (p *Peer) writeEager(to *Envelope, data []byte) {
	p.sent++
	p.engine.stats.EagerSent++
	r := wire.Record{Kind: wire.RecordEager, Space: to.Space, Data: to.Data}
	r.Words[0], r.Words[1] = to.Tag, uint64(len(data))
	for when := urgency(to.More); len(data) > 0; r = (wire.Record{Kind: wire.RecordMore}) {
		room := p.channel.Reserve(min(r.HeadLen()+min(len(data), minFragment), p.maxRecord))
		n := min(len(data), len(room)-r.HeadLen())
		r.Payload, data = data[:n], data[n:]
		p.sentUpTo = p.channel.Commit(r.Put(room), when)
	}
}
