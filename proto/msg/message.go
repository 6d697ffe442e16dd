package msg

import (
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// A message has arrived, whole or as an announcement, and has not been received.
type message = match.Message[content, Peer]

// content is what the message layer keeps of a message besides its tag and space. With
// those it takes 96 bytes, which is the whole cost of an unexpected message of 8.
type content struct {
	size    int
	data    uint64 // the side data
	sendID  uint64 // while the payload is at the sender
	payload payload
	detail  *detail // nil for most messages that wait
}

// detail is the state that only a few messages have at any one time.
type detail struct {
	taker    *Op // the receive that waits for the payload
	prefetch *Op // the transfer of the payload into the pool
	claim    slot.ID
	broken   error // why the payload of a claimed message will never come
	revoked  bool  // a grant for it has been taken back
	unpaid   bool  // it came without credit, so its send may have completed
}

// noDetail is read in place of a detail that a message lacks.
var noDetail detail

// state returns the message's detail, for reading only.
func (c *content) state() *detail {
	if c.detail == nil {
		return &noDetail
	}
	return c.detail
}

// detail returns a message's detail, for writing.
func (e *Engine) detail(m *message) *detail {
	if m.Value.detail == nil {
		m.Value.detail = e.details.Get()
	}
	return m.Value.detail
}

// announced reports whether the payload is still at the sender.
func (c *content) announced() bool { return c.sendID != 0 }

// charge returns the credit that the message takes up.
func (c *content) charge() int {
	if c.announced() || c.state().broken != nil {
		return 0
	}
	return charge(c.size)
}

func (p *Peer) newMessage(r *wire.Record, size int) *message {
	m := p.engine.unexpected.New(&p.messages, r.Words[0], r.Space)
	m.Value.size = size
	m.Value.data = r.Data
	return m
}

func statusOf(m *message) Status {
	return Status{Peer: m.Sender().number, Tag: m.Tag, Len: m.Value.size, Space: m.Space, Data: m.Value.data}
}

func (p *Peer) describe(s *Status, r *wire.Record, size int) {
	s.Peer, s.Tag, s.Len, s.Space, s.Data = p.number, r.Words[0], size, r.Space, r.Data
}

func (p *Peer) keyOf(r *wire.Record) match.Key {
	return match.Key{Peer: p.number, Tag: r.Words[0], Space: r.Space}
}

// free forgets a message, wherever it is.
func (e *Engine) free(m *message) {
	p := m.Sender()
	charge := m.Value.charge()
	p.closeAnnouncement(m)
	if d := m.Value.detail; d != nil {
		e.claims.Remove(d.claim)
		*d = detail{}
		e.details.Put(d)
	}
	m.Value.payload.free(&e.cells)
	e.unexpected.Free(m)
	if p.gone != nil && p.messages.Front() == nil {
		e.departedWithMessages--
		p.forgetIfSpent()
	}
	p.refund(charge)
}

// discard drops a message that nobody will receive, and tells a sender that waits.
func (p *Peer) discard(m *message) {
	if m.Value.announced() && p.gone == nil {
		p.control(wire.RecordAbort, m.Value.sendID, wire.ReasonClosed)
	}
	p.engine.free(m)
}

// swallow receives a message into nothing, so that its send succeeds.
func (e *Engine) swallow(m *message) {
	op := e.newOp(kindRecv, nil)
	op.orphan = true
	op.want.Peer = NoPeer
	e.take(op, m)
}
