package msg

import (
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A grant for noTransfer takes the last one back, or turns down an unpaid message.
const noTransfer = 0

func (s *sender) announce(op *Op) {
	r := wire.Record{Kind: wire.RecordAnnounce, Space: op.status.Space, Data: op.status.Data}
	if s.peer.engine.limits.Offer && !op.synchronous && !s.isShort(len(op.buf)) {
		r.Kind = wire.RecordOffer
	}
	r.Words = words{op.status.Tag, uint64(len(op.buf)), s.activate(op, announced)}
	early := s.follows(op)
	s.peer.write(&r, urgency(op.more))
	if early {
		s.startEarly(op)
	}
	s.peer.engine.stats.RendezvousSent++
}

// demote sends a message that found no credit by rendezvous, so that it blocks none behind it.
func (s *sender) demote(op *Op) {
	s.peer.engine.stats.Demoted++
	s.announce(op)
	s.pushWhenPaid(op)
}

// pushWhenPaid has a short message go out unasked when credit comes back.
func (s *sender) pushWhenPaid(op *Op) {
	if s.isShort(len(op.buf)) && !op.synchronous {
		s.unpaid.PushBack(&op.turn, op)
	}
}

// source returns the announced message or put that the peer names, or nil.
func (s *sender) source(name uint64) *Op {
	if op := s.peer.lookUp(name); op != nil && (op.kind == kindSend || op.kind == kindCopy || op.kind == kindPut) {
		return op
	}
	return nil
}

func (s *sender) onGrant(name, transfer, length uint64) violation {
	op := s.source(name)
	switch {
	case op == nil:
		return ""
	case length > uint64(op.status.Len):
		return "a grant for bytes that the message does not have"
	case transfer == noTransfer && op.kind == kindPut:
		return "a grant for a put that it takes back"
	}
	// A new grant replaces the last.
	op.stopTransfer()
	op.turn.Unlink()
	if transfer == noTransfer {
		s.onGrantTakenBack(op)
		return ""
	}
	op.stage = sending
	op.buf = op.buf[:length]
	s.supply(op, transfer)
	return ""
}

// onGrantTakenBack has a message wait for a receive again or, if it is short, for credit.
func (s *sender) onGrantTakenBack(op *Op) {
	if op.stage == sentUnpaid {
		op.stage = announced
		s.peer.engine.stats.Demoted++
		s.peer.engine.stats.RendezvousSent++
	} else {
		op.stage = revoked
		s.releaseFlushes(op)
	}
	op.buf = op.buf[:op.status.Len]
	s.pushWhenPaid(op)
	s.pump()
}

// supply sends the bytes that the peer has asked for, in a record if they fit one.
func (s *sender) supply(op *Op, transfer uint64) {
	if s.isShort(len(op.buf)) {
		s.granted.PushBack(&op.turn, op)
		s.pump()
	} else {
		op.transfer = s.peer.channel.StartTransfer(transfer, op.buf)
	}
}

func (s *sender) writePayload(op *Op, kind wire.RecordKind) {
	if op.kind == kindServeGet {
		s.peer.target.answerGet(op)
		return
	}
	op.turn.Unlink()
	op.stage = sending
	s.peer.write(&wire.Record{Kind: kind, Words: words{uint64(op.name)}, Payload: op.buf}, channel.Now)
}

func (s *sender) onDone(name uint64) {
	op := s.source(name)
	if op == nil {
		return
	}
	if op.stage == sentUnpaid {
		s.peer.engine.stats.ShortSent++
	}
	s.finish(op, nil)
}

func (s *sender) onAbort(name, reason uint64) {
	p := s.peer
	switch op := p.lookUp(name); {
	case op == nil || !op.kind.inBacklog():
	case reason == wire.ReasonLimit:
		s.finish(op, p.limitError("the number of messages that wait there", p.engine.limits.Envelopes, "have it receive some first"))
	case reason == wire.ReasonClosed:
		s.finish(op, p.errorf(ErrPeerClosed, errGoodbye))
	case accessRefusals[reason] != nil:
		s.finish(op, p.errorf(ErrAccess, accessRefusals[reason]))
	default:
		s.finish(op, ErrAborted)
	}
}
