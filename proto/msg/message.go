package msg

import (
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/match"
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
	offer    *offer
	claim    slot.ID
	early    uint64 // the number of its early transfer, if that was accepted
	broken   error  // why the payload of a claimed message will never come
	revoked  bool   // a grant for it has been taken back
	unpaid   bool   // it came without credit, so its send may have completed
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

// announced reports whether the payload is still at the sender.
func (c *content) announced() bool { return c.sendID != 0 }

// prefetching reports whether the payload is on its way into the pool.
func (c *content) prefetching() bool {
	fetch := c.state().prefetch
	return fetch != nil && fetch.stage == landing
}

// buffered reports whether the whole payload of an offer has been fetched.
func (c *content) buffered() bool {
	o := c.state().offer
	return o != nil && o.bytes != nil && o.fetch == nil
}

// read fills buf from a stored message, which is no shorter.
func (c *content) read(buf []byte) {
	if c.buffered() {
		copy(buf, c.detail.offer.bytes)
	} else {
		c.payload.read(buf)
	}
}

// charge returns the credit that the message takes up.
func (c *content) charge() int {
	if c.announced() || c.state().broken != nil {
		return 0
	}
	return credit.Charge(c.size)
}

func statusOf(m *message) Status {
	return Status{Peer: m.Sender().number, Tag: m.Tag, Len: m.Value.size, Space: m.Space, Data: m.Value.data}
}

// A messageStore owns the memory of the messages of all peers, and the names of those that are claimed.
type messageStore struct {
	match.Messages[content, Peer]
	details pool.Pool[detail]
	offers  pool.Pool[offer]
	cells   pool.Pool[cell]
	claims  slot.Table[message]
}

// detail returns a message's detail, for writing.
func (s *messageStore) detail(m *message) *detail {
	if m.Value.detail == nil {
		m.Value.detail = s.details.Get()
	}
	return m.Value.detail
}

func (s *messageStore) claim(m *message) Claim {
	d := s.detail(m)
	d.claim = s.claims.Add(m)
	return Claim(d.claim)
}

// redeem ends a claim, and returns its message or nil.
func (s *messageStore) redeem(claim Claim) *message {
	m := s.claims.Get(slot.ID(claim))
	s.claims.Remove(slot.ID(claim))
	return m
}

func (s *messageStore) free(m *message) {
	if d := m.Value.detail; d != nil {
		s.claims.Remove(d.claim)
		s.freeOffer(d)
		*d = detail{}
		s.details.Put(d)
	}
	m.Value.payload.free(&s.cells)
	s.Free(m)
}

func (s *messageStore) freeOffer(d *detail) {
	if o := d.offer; o != nil {
		d.offer = nil
		o.node.Unlink()
		*o = offer{}
		s.offers.Put(o)
	}
}
