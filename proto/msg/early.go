package msg

import (
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// An early transfer is a payload that follows its announcement without a grant, which spares a
// message whose receive is posted the round trip. If none is posted, the receiver drops the bytes
// and declines, and the message goes on as any rendezvous does. So that little is sent in vain, a
// sender starts one only while it is invited. A put needs no receive, and so no invitation.
//
// Both ends count the early transfers, and the low bits of that count are the transfer's id. The ids
// that a receiver picks are slot.IDs, whose high bits are never zero.

// maxPatience bounds how many announcements in a row must find their receive to earn an invitation.
const maxPatience = 64

func isEarly(transfer uint64) bool { return transfer>>32 == 0 }

// An earlySender starts the early transfers to one peer.
type earlySender struct {
	channel channel.EarlySender // nil if the channel has none
	invited bool
	started uint32
}

// follows reports whether the payload of the announcement or put that is about to be written goes
// early. If so it says that to the peer, and startEarly must follow the record.
func (s *sender) follows(op *Op) bool {
	early := s.early.channel != nil && !s.isShort(len(op.buf)) && (s.early.invited || op.kind == kindPut)
	if early {
		s.peer.controlWhen(channel.Soon, wire.RecordEarly)
	}
	return early
}

func (s *sender) startEarly(op *Op) {
	s.early.started++
	op.stage = sending
	op.transfer = s.early.channel.StartEarlyTransfer(uint64(s.early.started), op.buf)
}

// onDecline has a message wait for its grant.
func (s *sender) onDecline(name uint64) {
	s.early.invited = false
	op := s.source(name)
	if op != nil && op.kind == kindSend && op.transfer != 0 {
		op.stopTransfer()
		op.stage = announced
	}
}

// An earlyReceiver takes the early transfers of one peer, and decides when to invite them.
type earlyReceiver struct {
	announced uint64             // how many have been
	pending   bool               // the last record was an early one
	arriving  uint64             // the send id of the announcement at hand, while its early transfer has no taker
	takers    map[uint32]slot.ID // the operations that transfers go to

	invited  bool
	streak   int // announcements in a row that have found their receive
	patience int // how long a streak must be, beyond one, to earn the next invitation
}

// begin counts an early transfer if the record before the announcement or put at hand was an early one.
func (r *earlyReceiver) begin() (early bool) {
	early = r.pending
	if early {
		r.pending = false
		r.announced++
	}
	return early
}

// takerOf returns the name of the operation that an early transfer goes to, which is zero if there is
// none. It reports false if the transfer has not been announced yet.
func (r *earlyReceiver) takerOf(transfer uint64) (name slot.ID, announced bool) {
	return r.takers[uint32(transfer)], wire.Expand(uint32(transfer), r.announced) <= r.announced
}

// accept has the latest early transfer, whose message is m, go to an operation.
func (in *receiver) accept(op *Op, m *message) {
	r := &in.early
	if r.takers == nil {
		r.takers = map[uint32]slot.ID{}
	}
	r.takers[uint32(r.announced)] = op.name
	r.arriving = 0
	in.peer.engine.store.detail(m).early = r.announced
	in.peer.engine.stats.EarlyReceived++
}

// forget is told that a message's announcement has ended.
func (r *earlyReceiver) forget(m *message) {
	if r.arriving == m.Value.sendID {
		r.arriving = 0
	}
	if number := m.Value.state().early; number != 0 {
		delete(r.takers, uint32(number))
	}
}

// onPosted hears that an announcement has found its receive, and reports whether to invite the peer now.
func (r *earlyReceiver) onPosted() (invite bool) {
	r.streak++
	if r.streak > maxPatience {
		r.patience = 0
	}
	invite = !r.invited && r.streak > r.patience
	r.invited = r.invited || invite
	return invite
}

// onUnexpected hears that an announcement has found none, and whether its early transfer is declined.
func (r *earlyReceiver) onUnexpected(declined bool) {
	r.streak = 0
	if declined && r.invited {
		r.invited = false
		r.patience = min(2*r.patience+1, maxPatience)
	}
}
