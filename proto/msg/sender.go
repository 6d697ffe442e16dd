package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/wire"
)

// minFragment is the least payload worth a record of its own at the end of a packet. It is
// also more than a slot in shared memory holds, so that the room lent there is a large one.
const minFragment = 128

// A sender writes the sends, accesses and flushes for one peer in order, and takes the answers.
type sender struct {
	peer       *Peer
	fastBelow  int // the sizes that SendNow may send: none, unless all is well
	maxMessage int // that the peer takes
	credit     credit.Sender
	backlog    Backlog
	delivery   delivery
	early      earlySender
	fences     fences

	queue  list.List[Op] // waiting, in order, for the channel or for credit
	active list.List[Op] // waiting, in order, for the peer's answer
	// These have a payload record to write: as granted, or unasked once there is credit.
	granted list.List[Op]
	unpaid  list.List[Op]

	accesses int // in active
	copies   int // in active
}

func (s *sender) pending() int { return s.queue.Len() + s.active.Len() }

func (s *sender) isShort(size int) bool { return size <= ShortLimit(s.peer.maxRecord) }

func (s *sender) closeFastPath() { s.fastBelow = 0 }

// openFastPath lets SendNow send, unless something is against that.
func (s *sender) openFastPath() {
	p, e := s.peer, s.peer.engine
	if !e.retired && !e.closed && p.gone == nil && !s.fences.holds(kindSend, e.limits.Order) {
		s.fastBelow = min(s.maxMessage, ShortLimit(p.maxRecord)) + 1
	}
}

func (s *sender) onOpen(maxMessage int, firstCredit uint64) violation {
	s.maxMessage = maxMessage
	s.openFastPath()
	return s.onCredit(firstCredit, wire.CreditUnasked, 0)
}

func (s *sender) onCredit(amount, occasion, envelopes uint64) violation {
	if !s.credit.Add(amount, occasion, envelopes) {
		return "more credit than can be counted"
	}
	s.pump()
	return ""
}

func (s *sender) onDeparture(cause error, delivered bool) {
	s.closeFastPath()
	s.credit.Surrender()
	if !delivered {
		s.delivery.fail(cause)
	}
}

func (s *sender) askCredit(size int) {
	if s.credit.Ask() {
		s.peer.control(wire.RecordWant, uint64(credit.Charge(size)))
		s.peer.engine.stats.CreditStalls++
	}
}

// askToLeave asks for room for the copies, which are all that a closing sender has left.
func (s *sender) askToLeave() {
	charge := 0
	for op := range s.active.All() {
		if op.kind == kindCopy {
			charge += credit.Charge(op.status.Len)
		}
	}
	if charge > 0 {
		s.peer.control(wire.RecordLeave, uint64(charge))
	}
}

func (s *sender) leaveBacklog(op *Op) {
	s.backlog.Sends--
	s.backlog.Bytes -= op.status.Len
	if op.kind == kindCopy {
		s.copies--
	}
}

// submit writes an operation after those before it.
func (s *sender) submit(op *Op) {
	op.peer = s.peer
	if s.queue.Len() > 0 || !s.peer.introduced || !s.start(op) {
		s.queue.PushBack(&op.node, op)
	}
}

// finish ends an operation that the peer has answered, which may let others go on.
func (s *sender) finish(op *Op, err error) {
	s.peer.engine.ops.finish(op, err)
	s.pump()
}

// pump writes what was waiting for room or credit, and finishes the flushes whose turn has come.
func (s *sender) pump() {
	p := s.peer
	if p.gone != nil || !p.introduced {
		return
	}
	for op := s.granted.Front(); op != nil && !p.channel.Full(); op = s.granted.Front() {
		s.writePayload(op, wire.RecordPayload)
	}
	for op := s.unpaid.Front(); op != nil && !p.channel.Full(); op = s.unpaid.Front() {
		if !s.credit.Pay(len(op.buf)) {
			s.askCredit(len(op.buf))
			break
		}
		s.writePayload(op, wire.RecordPush)
	}
	for op := s.queue.Front(); op != nil && s.start(op); {
		op = s.queue.Front()
	}
	s.finishFlushes()
	p.services.resumeSessions(0)
}

// start writes an operation's first record, or reports that it must wait.
func (s *sender) start(op *Op) bool {
	p, e, size := s.peer, s.peer.engine, len(op.buf)
	switch {
	case p.channel.Full() || s.fences != (fences{}) && s.fences.holds(op.kind, e.limits.Order):
		return false
	case op.kind.isAccess():
		return s.startAccess(op)
	case op.kind != kindSend:
		s.startFlush(op)
	case size > s.maxMessage:
		e.ops.finish(op, p.limitError("the size of a message to it", s.maxMessage, "send less, or raise its MaxMessageSize"))
	case op.synchronous || size > e.limits.Eager && !s.isShort(size):
		s.announce(op)
	case s.credit.Pay(size):
		s.writeWhole(op)
	case s.isShort(size) && s.credit.MaySendUnpaid(s.active.Len(), e.clock):
		// Every envelope of ours that the peer holds stands for an operation in active.
		s.sendUnpaid(op)
	case s.credit.Dry():
		s.demote(op)
	default:
		s.askCredit(size)
		return false
	}
	return true
}

// activate names an operation, which now waits for the peer's answer, and returns the name.
func (s *sender) activate(op *Op, at stage) uint64 {
	op.stage = at
	s.active.PushBack(&op.node, op)
	return s.peer.engine.ops.name(op)
}

func urgency(more bool) channel.Urgency {
	if more {
		return channel.Soon
	}
	return channel.Now
}

// writeWhole copies a message that is paid for into the channel, which completes it.
func (s *sender) writeWhole(op *Op) {
	to := op.envelope()
	switch {
	case !s.isShort(len(op.buf)):
		s.writeEager(&to, op.buf)
	case op.buffer != nil && op.buffer.hold == nil:
		s.writeLoan(&to, op.buffer, len(op.buf))
	default:
		s.writeShort(&to, op.buf)
	}
	if op.confirm {
		s.askConfirmation(op)
	} else {
		s.peer.engine.ops.finish(op, nil)
	}
}

func (s *sender) writeShort(to *Envelope, data []byte) {
	s.delivery.add(s.putShort(to, data))
	s.peer.engine.stats.ShortSent++
}

func (s *sender) putShort(to *Envelope, data []byte) channel.Position {
	ch := s.peer.channel
	room := ch.Reserve(wire.ShortLen(to.Space, to.Data, len(data)))
	n := wire.PutShortHead(room, to.Tag, to.Space, to.Data, len(data))
	return ch.Commit(n+linecopy.Copy(room[n:], data), urgency(to.More))
}

// writeLoan gives the channel the memory that a message was built in, with its record's
// head put before it, and takes other memory in exchange.
func (s *sender) writeLoan(to *Envelope, b *buffer, size int) {
	start := payloadAt + size - wire.ShortLen(to.Space, to.Data, size)
	wire.PutShortHead(b.memory[start:], to.Tag, to.Space, to.Data, size)
	spare, end := s.peer.channel.Adopt(b.memory, start, payloadAt+size, urgency(to.More))
	b.memory = spare
	s.delivery.add(end)
	s.peer.engine.stats.ShortSent++
	s.peer.engine.stats.SentInPlace++
}

// writeEager fills packets with data, in an eager record and then in more records.
func (s *sender) writeEager(to *Envelope, data []byte) {
	p := s.peer
	p.receiver.credit.ReplenishAhead()
	first := wire.Record{Kind: wire.RecordEager, Space: to.Space, Data: to.Data, Words: words{to.Tag, uint64(len(data))}}
	s.delivery.add(p.WriteParts(&first, &wire.Record{Kind: wire.RecordMore}, "", data, to.More))
	p.engine.stats.EagerSent++
}

type words = [wire.MaxWords]uint64

// sendUnpaid sends a short message that has found no credit, and keeps it until the answer.
// The receiver takes it if a receive is posted or the pool has room, and otherwise keeps only
// the envelope. So a peer that seldom sends needs no credit promised to it.
func (s *sender) sendUnpaid(op *Op) {
	e, size := s.peer.engine, len(op.buf)
	if !op.confirm && s.mayCopy() {
		op = s.replaceByCopy(op)
	}
	to := op.envelope()
	s.peer.controlWhen(channel.Soon, wire.RecordUnpaid, s.activate(op, sentUnpaid))
	s.putShort(&to, op.buf)
	e.stats.Unpaid++
	if s.credit.SentUnpaid(e.clock) {
		s.askCredit(size)
	}
}

// sendCopyUnpaid is sendUnpaid for a caller that does not wait. If the send cannot complete
// at once, it asks for the credit with which a later attempt will.
func (s *sender) sendCopyUnpaid(to Envelope, data []byte) (sent bool) {
	e := s.peer.engine
	if !s.mayCopy() || !s.credit.MaySendUnpaid(s.active.Len(), e.clock) {
		s.askCredit(len(data))
		return false
	}
	op := e.ops.startSend(&to, data)
	op.orphan = true
	e.launch(op)
	return true
}

func (s *sender) mayCopy() bool {
	e := s.peer.engine
	return credit.MayGrow(s.copies, e.limits.Held/e.loans.packets.Buffer-e.copies)
}

// replaceByCopy completes a send, and returns an operation that takes its place with a copy.
func (s *sender) replaceByCopy(op *Op) *Op {
	e := s.peer.engine
	b := e.loans.newBuffer()
	copied := e.ops.start(kindCopy, b.bytes[:copy(b.bytes, op.buf)])
	copied.peer = s.peer
	copied.status = op.status
	copied.buffer = b
	copied.more = op.more
	copied.orphan = true
	e.copies++
	s.copies++
	s.backlog.add(copied)
	e.ops.finish(op, nil)
	return copied
}
