package msg

import (
	"math"

	"github.com/xnic-net/xnic/proto/wire"
)

// An attachment is a long payload that belongs to a service's record. It travels as a put does, to
// memory that the session names when the record arrives. So it is never copied, and needs no round trip.

// An AttachmentOwner is told once that an attachment has ended, and must then forget its Op. It
// may write no payload in that call. Engine.Cancel ends an attachment early, on either side.
type AttachmentOwner interface{ OnAttachmentEnd(err error) }

// An offeredAttachment is the one of the record at hand.
type offeredAttachment struct {
	sendID uint64 // zero if there is none
	early  bool
}

// MayAttach is HasRoom for Attach.
func (p *Peer) MayAttach() bool {
	if p.sender.accesses == maxAccesses {
		p.services.wantRoom = true
		return false
	}
	return p.HasRoom()
}

// BulkIsBelow reports whether less than so many bytes of transfers wait to be sent for the first time.
// If not, or if the channel cannot tell, OnWritable follows the end of an attachment.
func (p *Peer) BulkIsBelow(bytes int) bool {
	unsent := math.MaxInt
	if ch := p.sender.early.channel; ch != nil {
		unsent = ch.UnsentBulk()
	}
	p.services.wantRoom = p.services.wantRoom || unsent >= bytes
	return unsent < bytes
}

// Attach writes a record with a short prefix as its payload, and sends data behind it. It sets the first two words.
func (p *Peer) Attach(r *wire.Record, prefix string, data []byte, owner AttachmentOwner) *Op {
	e, s := p.engine, &p.sender
	op := e.ops.start(kindPut, data)
	op.status = Status{Peer: p.number, Len: len(data)}
	op.peer = p
	op.orphan = true
	op.owner = owner
	e.stats.Sends++
	e.stats.Attachments++
	s.backlog.add(op)
	s.accesses++
	r.Words[0] = s.activate(op, announced)
	r.Words[1] = uint64(len(data))
	early := s.follows(op)
	p.WriteParts(r, nil, prefix, nil, false)
	if early {
		s.startEarly(op)
	}
	return op
}

func (t *target) onAttachmentOffered(r *wire.Record) {
	early := t.peer.receiver.early.begin()
	if r.Kind.MayHaveAttachment() {
		t.offered = offeredAttachment{sendID: r.Words[0], early: early}
	}
}

// TakeAttachment has the attachment of the record at hand land in buf, which has its size and is not
// empty. It returns nil if the peer has broken the protocol. An attachment that is not taken is refused.
func (p *Peer) TakeAttachment(buf []byte, owner AttachmentOwner) *Op {
	t := &p.target
	offered := t.offered
	t.offered = offeredAttachment{}
	op, _ := t.serve(&wire.Record{Words: words{offered.sendID}}, kindServeAttachment, nil, buf)
	if op != nil {
		op.owner = owner
		t.land(op, offered.early)
	}
	return op
}

func (t *target) refuseAttachment() {
	if t.offered.sendID != 0 {
		t.peer.Control(false, wire.RecordAbort, t.offered.sendID, wire.ReasonCanceled)
		t.offered = offeredAttachment{}
	}
}
