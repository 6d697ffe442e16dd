package msg

import (
	"time"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A short message that finds no credit is sent all the same, marked as unpaid, and its
// sender keeps it until the receiver answers. The receiver takes it if a receive is posted
// or the pool has room, and otherwise keeps only the envelope. So a peer that seldom sends
// needs no credit, and the pool need not be promised to peers that are idle.

const (
	// Unpaid messages that are at most unpaidGap apart make a run. Credit is cheaper for a
	// busy peer, so it asks for some after askAfter of them, and waits for it after waitAfter.
	unpaidGap = 10 * time.Millisecond
	askAfter  = 8
	waitAfter = 32
)

// An unpaidRun counts the unpaid messages that have followed each other closely.
type unpaidRun struct {
	length int
	lastAt time.Duration
}

func (r *unpaidRun) lengthAt(now time.Duration) int {
	if now-r.lastAt > unpaidGap {
		return 0
	}
	return r.length
}

// maySendUnpaid reports whether a message that has found no credit goes without. Its send
// may then complete, so the peer must be sure to have room for its envelope.
func (p *Peer) maySendUnpaid(size int) bool {
	if size > ShortLimit(p.maxRecord) || !p.sureOfEnvelope() {
		return false
	}
	return p.wallet.dry || p.wallet.run.lengthAt(p.engine.clock) < waitAfter
}

func (p *Peer) sendUnpaid(op *Op) {
	e, size := p.engine, len(op.buf)
	if !op.confirm && p.mayHoldCopy() {
		op = p.holdCopy(op)
	}
	p.activate(op)
	op.stage = sentUnpaid
	p.write(&wire.Record{Kind: wire.RecordUnpaid, Words: [wire.MaxWords]uint64{uint64(op.name)}}, channel.Soon)
	p.putShort(op.envelope(), op.buf)
	e.stats.Unpaid++

	run := &p.wallet.run
	*run = unpaidRun{length: run.lengthAt(e.clock) + 1, lastAt: e.clock}
	if run.length >= askAfter {
		p.askCredit(size)
	}
}

// mayHoldCopy reports whether the peer's share of Limits.Held has room for one more copy.
func (p *Peer) mayHoldCopy() bool {
	e := p.engine
	free := e.limits.Held/e.packets.Buffer - e.held
	return p.held < shareFactor*free
}

// holdCopy completes a send, and returns an operation that takes its place with a copy.
func (p *Peer) holdCopy(op *Op) *Op {
	e := p.engine
	copied := e.newBuffer()
	held := e.newOp(kindHeld, copied.bytes[:copy(copied.bytes, op.buf)])
	held.peer = p
	held.status = op.status
	held.buffer = copied
	held.more = op.more
	held.orphan = true
	e.held++
	p.held++
	p.backlog.add(held)
	e.finish(op, nil)
	return held
}

// onDeclined handles the answer that the peer has kept only the envelope of an unpaid message.
func (p *Peer) onDeclined(op *Op) {
	p.engine.stats.Demoted++
	p.engine.stats.RendezvousSent++
	op.stage = announced
}

func (p *Peer) onUnpaid(sendID uint64) violation {
	if sendID == 0 || p.announcements[sendID] != nil {
		return "an unpaid message whose name is taken"
	}
	p.unpaidID = sendID
	return ""
}

// onUnpaidShort takes the short record that follows an unpaid one.
func (p *Peer) onUnpaidShort(r *wire.Record) violation {
	sendID, size := p.unpaidID, len(r.Payload)
	p.unpaidID = 0
	if fault := p.admit(r, uint64(size)); fault != "" {
		return fault
	}
	if !p.hasRoomFor(r) {
		if m := p.newAnnouncement(r, size, sendID); m != nil {
			p.engine.detail(m).unpaid = true
			p.control(wire.RecordGrant, sendID, noTransfer, 0)
			p.engine.arrive(m)
			p.relieve()
		}
		return ""
	}
	// The answer can ride on a reply, since the send has mostly completed.
	p.write(&wire.Record{Kind: wire.RecordDone, Words: [wire.MaxWords]uint64{sendID}}, channel.Soon)
	p.engine.stats.ShortReceived++
	p.deliver(r)
	return ""
}

// hasRoomFor reports whether an unpaid message can be received at once, or stored.
func (p *Peer) hasRoomFor(r *wire.Record) bool {
	e := p.engine
	if e.closed || e.shuns(r.Space) {
		return false
	}
	if charge(len(r.Payload)) <= p.share() {
		return true
	}
	op := e.posted.Find(p.keyOf(r))
	return op != nil && op.kind.isReceive() && !p.stall.skipped
}
