package call

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxInline is the largest body that travels in records. A larger one is an attachment.
const maxInline = 24 << 10

// A Session holds the calls to and from one peer.
type Session struct {
	table *Table
	peer  *msg.Peer
	node  list.Node[Session]
	err   error // why it has ended

	// These wait for room. A long body must not hold up the short ones.
	short, long list.List[body]
	position    channel.Position // after the last body that was written
	partial     partial

	calls   list.List[Call]
	written uint64 // counts our requests

	requests map[uint64]*Request
	ready    list.List[Request] // those that wait for a handler
	turn     list.Node[Session] // in Server.ready
	bytes    int                // that the requests hold
	unsent   int                // how many of them hold a reply
}

// A body is a request or a reply on its way out.
type body struct {
	kind        wire.RecordKind
	call, extra uint64 // the third and the fourth word
	name        string
	data        []byte
	attachment  *msg.Op
	written     bool
	number      uint64 // of a request, among those written
	node        list.Node[body]
	owner       bodyOwner
}

// A bodyOwner is told when a body's data is no longer needed, unless it has stopped the body itself.
type bodyOwner interface{ onBodySent() }

// OnAttachmentEnd implements msg.AttachmentOwner. A failure shows in another way too: as a reply, a cancellation or a departure.
func (b *body) OnAttachmentEnd(error) {
	b.attachment = nil
	if b.owner != nil {
		b.owner.onBodySent()
	}
}

// A partial is the inline body whose parts are arriving.
type partial struct {
	missing int
	rest    []byte // where they go; nil if they are dropped
	owner   msg.AttachmentOwner
}

// Err returns nil until the peer has gone or the endpoint has closed.
func (s *Session) Err() error { return s.err }

// Peer returns the peer.
func (s *Session) Peer() *msg.Peer { return s.peer }

func (s *Session) send(b *body, more bool) {
	queue := &s.short
	if len(b.data) > maxInline {
		queue = &s.long
	}
	if queue.Len() > 0 || !s.write(b, more) {
		queue.PushBack(&b.node, b)
	}
}

// write reports false if there is no room.
func (s *Session) write(b *body, more bool) bool {
	attach := len(b.data) > maxInline
	if attach && !s.peer.MayAttach() || !s.peer.HasRoom() {
		return false
	}
	b.node.Unlink()
	b.written = true
	if b.kind == wire.RecordRequest {
		s.written++
		b.number = s.written
	}
	r := wire.Record{Kind: b.kind}
	r.Words[1] = uint64(len(b.data))
	r.Words[2] = b.call
	r.Words[3] = b.extra
	if attach {
		b.attachment = s.peer.Attach(&r, b.name, b.data, b)
		return true
	}
	s.position = s.peer.WriteParts(&r, &wire.Record{Kind: wire.RecordPart}, b.name, b.data, more)
	b.owner.onBodySent()
	return true
}

// stop sees to it that a body's data is read no more.
func (s *Session) stop(b *body) {
	b.node.Unlink()
	b.owner = nil
	if b.attachment != nil {
		s.table.engine.Cancel(b.attachment)
	}
}

// OnWritable implements msg.Session.
func (s *Session) OnWritable() {
	for _, queue := range [...]*list.List[body]{&s.long, &s.short} {
		for b := queue.Front(); b != nil && s.write(b, false); {
			b = queue.Front()
		}
	}
}

// An arrival is a request or a reply whose first record has come.
type arrival struct {
	attached bool
	size     int
	first    []byte // the bytes that came with it
}

// receive has an arrival's bytes go to buf, and tells owner when they are there. If buf is nil they
// are dropped. It returns the attachment, while there is one.
func (s *Session) receive(a *arrival, buf []byte, owner msg.AttachmentOwner) (attachment *msg.Op, violation string) {
	switch {
	case !a.attached:
		s.partial = partial{missing: a.size, rest: buf, owner: owner}
		return nil, s.onPart(a.first)
	case owner == nil:
		return nil, ""
	}
	attachment = s.peer.TakeAttachment(buf, owner)
	if attachment == nil {
		return nil, "a body whose name is taken, or too many at once"
	}
	return attachment, ""
}

// stopReceiving sees to it that no more bytes go to an owner's buffer. It may call the owner.
func (s *Session) stopReceiving(owner msg.AttachmentOwner, attachment *msg.Op) {
	if s.partial.owner == owner {
		s.partial = partial{missing: s.partial.missing}
	}
	if attachment != nil {
		s.table.engine.Cancel(attachment)
	}
}

func (s *Session) onPart(data []byte) (violation string) {
	p := &s.partial
	if len(data) > p.missing {
		return "bytes beyond the end of a body"
	}
	p.missing -= len(data)
	p.rest = p.rest[copy(p.rest, data):]
	if owner := p.owner; p.missing == 0 && owner != nil {
		*p = partial{}
		owner.OnAttachmentEnd(nil)
	}
	return ""
}

// OnRecord implements msg.Session.
func (s *Session) OnRecord(r *wire.Record) (violation string) {
	w := &r.Words
	switch {
	case r.Kind == wire.RecordPart:
		return s.onPart(r.Payload)
	case s.partial.missing > 0:
		return "a record inside a body"
	case r.Kind == wire.RecordCancel:
		s.onCancel(w[0])
		return ""
	}
	nameLen := 0
	if r.Kind == wire.RecordRequest {
		nameLen = int(w[3] & MaxName)
	}
	attached := w[0] != 0
	if nameLen > len(r.Payload) || attached != (w[1] > maxInline) || attached && len(r.Payload) > nameLen || w[1] > maxBody {
		return "a body of the wrong size"
	}
	a := arrival{attached: attached, size: int(w[1]), first: r.Payload[nameLen:]}
	if r.Kind == wire.RecordRequest {
		return s.onRequest(w[2], r.Payload[:nameLen], w[3]>>timeoutShift, &a)
	}
	return s.onReply(w[2], w[3], &a)
}

// maxBody is more than any host has, and keeps sums of sizes from overflowing.
const maxBody = 1 << 48

// Waiting implements msg.Session.
func (s *Session) Waiting() bool { return s.calls.Len() > 0 || len(s.requests) > 0 }

// OnEnd implements msg.Session.
func (s *Session) OnEnd(cause error) {
	s.err = cause
	s.node.Unlink()
	for c := s.calls.Front(); c != nil; c = s.calls.Front() {
		c.abandon(cause)
	}
	for _, r := range s.requests {
		r.cancel()
	}
	if server := s.table.server; server != nil {
		server.owner.OnDeparture(s.peer.Number())
	}
}
