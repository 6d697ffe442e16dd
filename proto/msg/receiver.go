package msg

import (
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// A receiver takes in the messages of one peer, and holds them until a receive has read them.
type receiver struct {
	peer     *Peer
	credit   credit.Receiver
	received uint64 // counts the whole messages that came on credit, for our goodbye
	unpaidID uint64 // the name of the short record that comes next, if that is unpaid
	partial  partialMessage
	early    earlyReceiver
	// sendsAhead says that the peer's last offer was buffered before its receive came. The next one then does not wait.
	sendsAhead bool

	messages          match.Queue[content, Peer]
	announcements     map[uint64]*message // by the sender's name for them
	mostAnnouncements int                 // that the map has held
}

func (in *receiver) init(p *Peer) {
	in.peer = p
	in.messages.Peer = p.number
	in.messages.Owner = p
	in.credit.Init(&p.engine.pool, in)
}

// SendCredit implements credit.Peer. Credit that was not asked for can ride on a reply.
func (in *receiver) SendCredit(amount int, occasion uint64, envelopes int) {
	when := urgency(occasion == wire.CreditUnasked)
	in.peer.controlWhen(when, wire.RecordCredit, uint64(amount), occasion, uint64(envelopes))
}

// SendRecall implements credit.Peer.
func (in *receiver) SendRecall() { in.peer.control(wire.RecordRecall) }

func (in *receiver) keyOf(r *wire.Record) match.Key {
	return match.Key{Peer: in.peer.number, Tag: r.Words[0], Space: r.Space}
}

// admit checks the envelope of a new message.
func (in *receiver) admit(r *wire.Record, size uint64) violation {
	switch {
	case in.partial.message != nil:
		return "a message inside another"
	case size > uint64(in.peer.engine.limits.Message):
		return "a message above MaxMessageSize"
	case r.Words[0] == AnyTag:
		return "a message with AnyTag"
	}
	return ""
}

const noCredit violation = "a message without credit"

// admitPaid checks the envelope of a message that travels on credit, and takes the credit.
func (in *receiver) admitPaid(r *wire.Record, size uint64) violation {
	if fault := in.admit(r, size); fault != "" {
		return fault
	}
	if !in.credit.Debit(size) {
		return noCredit
	}
	return ""
}

func (in *receiver) onShort(r *wire.Record) violation {
	if in.unpaidID != 0 {
		return in.onUnpaidShort(r)
	}
	return in.onWhole(r, &in.peer.engine.stats.ShortReceived)
}

// onWhole takes a message that is all in one record and paid for, and counts it.
func (in *receiver) onWhole(r *wire.Record, counter *uint64) violation {
	if fault := in.admitPaid(r, uint64(len(r.Payload))); fault != "" {
		return fault
	}
	*counter++
	in.received++
	in.deliver(r)
	return ""
}

// deliver copies a message that is all in one record to its receive, or stores it.
func (in *receiver) deliver(r *wire.Record) {
	x := &in.peer.engine.matcher
	op, direct := x.directReceive(in.peer, in.keyOf(r))
	if direct && in.deliverTo(op, r) {
		x.progress++
		in.credit.Replenish()
		return
	}
	m := in.newMessage(r, len(r.Payload))
	in.store(m, r.Payload)
	in.credit.Replenish()
	x.arrive(m)
}

// deliverTo finishes a receive straight from a record, if it can. A nil op stands for the expectation.
func (in *receiver) deliverTo(op *Op, r *wire.Record) (delivered bool) {
	p, e := in.peer, in.peer.engine
	var err error
	switch {
	case op == nil:
		return e.matcher.expectation.take(p.number, r)
	case op.kind == kindRecv:
		if linecopy.Copy(op.buf, r.Payload) < len(r.Payload) {
			err = ErrTruncated
		}
	case op.kind == kindRecvLoan:
		op.buffer = e.loans.keepFrame(r.Payload)
		if op.buffer == nil {
			return false
		}
		e.stats.ReceivedInPlace++
	default:
		return false
	}
	op.status.describe(p.number, r.Words[0], len(r.Payload), r.Space, r.Data)
	e.stalls.onTaken(p, op)
	e.ops.finish(op, err)
	return true
}

func (in *receiver) onUnpaid(sendID uint64) violation {
	if !in.isFreeName(sendID) {
		return "an unpaid message whose name is taken"
	}
	in.unpaidID = sendID
	return ""
}

// onUnpaidShort takes the short record that follows an unpaid one, or only its envelope.
func (in *receiver) onUnpaidShort(r *wire.Record) violation {
	sendID, size := in.unpaidID, len(r.Payload)
	in.unpaidID = 0
	if fault := in.admit(r, uint64(size)); fault != "" {
		return fault
	}
	if !in.hasRoomFor(r) {
		in.keepEnvelope(r, size, sendID)
		return ""
	}
	// The answer can ride on a reply, since the send has mostly completed.
	in.peer.controlWhen(channel.Soon, wire.RecordDone, sendID)
	in.peer.engine.stats.ShortReceived++
	in.deliver(r)
	return ""
}

// hasRoomFor reports whether an unpaid message can be stored, or received at once.
func (in *receiver) hasRoomFor(r *wire.Record) bool {
	e := in.peer.engine
	if e.spaceClosed(r.Space) {
		return false
	}
	if credit.Charge(len(r.Payload)) <= in.credit.Share() {
		return true
	}
	op, _ := e.matcher.directReceive(in.peer, in.keyOf(r))
	return op != nil && op.kind.isReceive()
}

func (in *receiver) newMessage(r *wire.Record, size int) *message {
	m := in.peer.engine.store.New(&in.messages, r.Words[0], r.Space)
	m.Value.size = size
	m.Value.data = r.Data
	return m
}

// store starts keeping a message's payload, for which the pool has room, and returns the
// writer for the rest of it.
func (in *receiver) store(m *message, data []byte) payloadWriter {
	in.credit.Store(credit.Charge(m.Value.size))
	w := payloadWriter{payload: &m.Value.payload}
	w.write(&in.peer.engine.store.cells, data)
	return w
}

// read copies a message into a receive, or asks for its payload.
func (in *receiver) read(op *Op, m *message) {
	e := in.peer.engine
	if op.kind == kindRecvLoan {
		op.buffer = e.loans.newBuffer()
		op.buf = op.buffer.bytes
	}
	op.peer = in.peer
	op.status = statusOf(m)
	op.room = len(op.buf)
	op.buf = op.buf[:min(len(op.buf), m.Value.size)]
	e.matcher.progress++
	if m.Value.announced() {
		in.fetch(op, m)
		return
	}
	err := m.Value.state().broken
	if err == nil {
		m.Value.read(op.buf)
		err = op.truncation()
	}
	e.stalls.onTaken(in.peer, op)
	in.free(m)
	e.ops.finish(op, err)
}

// swallow receives a message into nothing, so that its send succeeds.
func (in *receiver) swallow(m *message) {
	op := in.peer.engine.ops.start(kindRecv, nil)
	op.orphan = true
	op.want.Peer = NoPeer
	op.sequence = 0
	in.read(op, m)
}

// refuse drops a message that nobody will receive, and fails a send that waits.
func (in *receiver) refuse(m *message) {
	if m.Value.announced() && in.peer.gone == nil {
		in.peer.control(wire.RecordAbort, m.Value.sendID, wire.ReasonClosed)
	}
	in.free(m)
}

// free forgets a message, wherever it is.
func (in *receiver) free(m *message) {
	e, charge := in.peer.engine, m.Value.charge()
	in.closeAnnouncement(m)
	e.store.free(m)
	in.credit.Release(charge)
	e.peers.forgetIfSpent(in.peer)
}

// purge refuses the messages that no receive has begun to read, but for those that
// spare, unless it is nil, picks.
func (in *receiver) purge(spare func(*message) bool) {
	for m := range in.messages.All() {
		unread := m != in.partial.message && m.Value.state().taker == nil
		if unread && (spare == nil || !spare(m)) {
			in.refuse(m)
		}
	}
}

// onDeparture drops the waiting messages that can now never be whole.
func (in *receiver) onDeparture(cause error) {
	in.credit.Close()
	if m := in.partial.message; m != nil {
		in.partial = partialMessage{}
		in.free(m)
	}
	for m := range in.messages.All() {
		if m.Value.announced() && m.Value.state().taker == nil {
			in.breakAnnouncement(m, cause)
		}
	}
}
