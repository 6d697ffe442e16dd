package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// A message has arrived, whole or as an announcement, and has not been received.
type message struct {
	status  Status
	peer    *Peer
	node    list.Node[message] // in Peer.messages
	entry   *match.Message[message]
	claim   slot.ID
	payload chain
	charge  int
	sendID  uint64 // while the payload is at the sender
	taker   *Op    // the receive that waits for that payload
	aside   bool   // out of matching, while its peer is silent
	revoked bool   // a grant for it has been taken back
	broken  error  // why the payload of a claimed message will never come
}

func (p *Peer) newMessage(r *wire.Record, size int) *message {
	m := p.engine.messages.Get()
	m.peer = p
	p.describe(&m.status, r, size)
	p.messages.PushBack(&m.node, m)
	return m
}

func (p *Peer) describe(s *Status, r *wire.Record, size int) {
	s.Peer, s.Tag, s.Len, s.Space, s.Data = p.number, r.Words[0], size, r.Space, r.Data
}

func (p *Peer) keyOf(r *wire.Record) match.Key {
	return match.Key{Peer: p.number, Tag: r.Words[0], Space: r.Space}
}

// free forgets a message, wherever it is.
func (e *Engine) free(m *message) {
	p, charge := m.peer, m.charge
	if m.entry != nil {
		e.unexpected.Remove(m.entry)
	}
	e.claims.Remove(m.claim)
	p.closeOffer(m)
	m.payload.free(&e.cells)
	m.node.Unlink()
	*m = message{}
	e.messages.Put(m)
	p.refund(charge)
	if p.gone != nil {
		p.forgetIfSpent()
	}
}

// discard drops a message that nobody will receive, and tells a sender that waits.
func (p *Peer) discard(m *message) {
	if m.sendID != 0 && p.gone == nil {
		p.control(wire.RecordAbort, m.sendID, wire.ReasonClosed)
	}
	p.engine.free(m)
}

// cellSize is the unit of storage, and of credit. With one size, memory that any
// message frees serves any other.
const cellSize = 256

type cell struct {
	next *cell
	data [cellSize]byte
}

// A chain stores the payload of an unexpected message.
type chain struct {
	first, last *cell
	size        int
}

func (c *chain) append(cells *pool.Pool[cell], data []byte) {
	for len(data) > 0 {
		if c.size%cellSize == 0 {
			next := cells.Get()
			if c.last == nil {
				c.first = next
			} else {
				c.last.next = next
			}
			c.last = next
		}
		n := copy(c.last.data[c.size%cellSize:], data)
		c.size, data = c.size+n, data[n:]
	}
}

// read fills buf, which is no longer than the chain.
func (c *chain) read(buf []byte) {
	for from := c.first; len(buf) > 0; from = from.next {
		buf = buf[copy(buf, from.data[:]):]
	}
}

func (c *chain) free(cells *pool.Pool[cell]) {
	for c.first != nil {
		first := c.first
		c.first, first.next = first.next, nil
		cells.Put(first)
	}
}
