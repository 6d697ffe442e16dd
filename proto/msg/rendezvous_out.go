package msg

import (
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// demote sends a message that found no credit by rendezvous, so that it blocks none
// behind it. A short one goes out unasked when credit comes back.
func (p *Peer) demote(op *Op) {
	p.engine.stats.Demoted++
	p.announce(op)
	if len(op.buf) <= ShortLimit(p.maxRecord) {
		p.unpaid.PushBack(&op.turn, op)
	}
}

func (p *Peer) announce(op *Op) {
	p.activate(op)
	r := wire.Record{Kind: wire.RecordAnnounce, Space: op.status.Space, Data: op.status.Data}
	r.Words[0], r.Words[1], r.Words[2] = op.status.Tag, uint64(len(op.buf)), uint64(op.name)
	p.write(&r, urgency(op.more))
	p.engine.stats.RendezvousSent++
}

// activate names an operation, which now waits for the peer's answer.
func (p *Peer) activate(op *Op) {
	op.stage, op.name = announced, p.engine.named.Add(op)
	p.active.PushBack(&op.node, op)
}

// lookUp returns the operation that the peer names, if it is the peer's business.
func (p *Peer) lookUp(name uint64) *Op {
	if op := p.engine.named.Get(slot.ID(name)); op != nil && op.peer == p {
		return op
	}
	return nil
}

// source returns the announced message or put that the peer names, or nil.
func (p *Peer) source(name uint64) *Op {
	if op := p.lookUp(name); op != nil && (op.kind == kindSend || op.kind == kindHeld || op.kind == kindPut) {
		return op
	}
	return nil
}

func (p *Peer) onGrant(name, transfer, length uint64) violation {
	op := p.source(name)
	switch {
	case op == nil:
		return ""
	case length > uint64(op.status.Len):
		return "a grant for bytes that the message does not have"
	case transfer == noTransfer && op.kind == kindPut:
		return "a grant for a put that it takes back"
	case op.transfer != 0: // a new grant replaces the last
		p.channel.StopTransfer(op.transfer)
	}
	op.turn.Unlink()
	op.transfer = 0
	if transfer == noTransfer {
		p.onGrantTakenBack(op)
		return ""
	}
	op.stage, op.buf = sending, op.buf[:length]
	p.supply(op, transfer)
	return ""
}

// onGrantTakenBack has a message wait for a receive again or, if it is short, for credit.
func (p *Peer) onGrantTakenBack(op *Op) {
	if op.stage == sentUnpaid {
		p.onDeclined(op)
	} else {
		op.stage = revoked
		p.releaseDrains(op)
	}
	op.buf = op.buf[:op.status.Len]
	if len(op.buf) <= ShortLimit(p.maxRecord) {
		p.unpaid.PushBack(&op.turn, op)
	}
	p.pump()
}

// supply sends the bytes that the peer has asked for, in a record if they fit one.
func (p *Peer) supply(op *Op, transfer uint64) {
	if len(op.buf) <= ShortLimit(p.maxRecord) {
		p.granted.PushBack(&op.turn, op)
		p.pump()
	} else {
		op.transfer = p.channel.StartTransfer(transfer, op.buf)
	}
}

func (p *Peer) writePayload(op *Op, kind wire.RecordKind) {
	if op.kind == kindRead {
		p.writeResult(op.message.Value.sendID, 0, op.buf)
		p.engine.finish(op, nil)
		return
	}
	op.turn.Unlink()
	op.stage = sending
	r := wire.Record{Kind: kind, Payload: op.buf}
	r.Words[0] = uint64(op.name)
	p.write(&r, channel.Now)
}

func (p *Peer) onDone(name uint64) {
	if op := p.source(name); op != nil {
		if op.stage == sentUnpaid {
			p.engine.stats.ShortSent++
		}
		p.engine.finish(op, nil)
		p.pump()
	}
}

func (p *Peer) onAbort(name, reason uint64) {
	op := p.lookUp(name)
	if op == nil || !op.kind.outgoing() && op.kind != kindHeld {
		return
	}
	err := ErrAborted
	switch reason {
	case wire.ReasonLimit:
		err = p.limitError("the number of messages that wait there", p.engine.limits.Envelopes, "have it receive some first")
	case wire.ReasonClosed:
		err = p.errorf(ErrPeerClosed, errGoodbye)
	default:
		if cause := refusals[reason]; cause != nil {
			err = p.errorf(ErrAccess, cause)
		}
	}
	p.engine.finish(op, err)
	p.pump()
}
