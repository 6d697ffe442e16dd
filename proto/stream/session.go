package stream

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/proto/channel"
)

var errReplaced = errors.New("a new channel has come from its address: it has restarted, or given up on us")

// An ID names a stream within its connection, for as long as the stream lasts. The
// connection's framing chooses it, and a Session only compares it.
type ID struct {
	// Number is the far endpoint's port, on the connections of node managers.
	Number uint64
	// Host is zero except between a client and its manager, where one connection leads to many hosts.
	Host netip.Addr
}

func (id ID) compare(other ID) int {
	return cmp.Or(id.Host.Compare(other.Host), cmp.Compare(id.Number, other.Number))
}

// A Conn carries the frames of a Session, reliably and in order.
type Conn interface {
	// Full reports that enough is queued. The Conn calls Mux.Writable when that is over.
	Full() bool
	// Send queues a copy of a frame, full or not.
	Send(id ID, f *Frame, when channel.Urgency)
	// BlockRoom says whether SendBlock may follow.
	BlockRoom(id ID) Room
	// SendBlock queues a copy of a block, and names it. It arrives after the frames that were sent before.
	SendBlock(id ID, b Block, data []byte)
	// Accept returns the handler for a stream that the peer opens, or nil to refuse it.
	Accept(id ID, ch channel.Channel) channel.Handler
}

// A Session holds the streams of one connection.
type Session struct {
	mux     *Mux
	conn    Conn
	streams map[ID]*stream
	recent  *stream // spares the look-up while frames come for one stream
}

// NewSession returns a session with no streams.
func (m *Mux) NewSession(conn Conn) *Session {
	if m.staging == nil {
		m.staging = make([]byte, MaxPayload)
	}
	return &Session{mux: m, conn: conn, streams: map[ID]*stream{}}
}

// Dial opens a stream, which replaces any other with that ID.
func (s *Session) Dial(id ID, handler channel.Handler) channel.Channel {
	st := s.add(id, handler)
	st.dialed = true
	st.sendOpen()
	return st.channel
}

func (s *Session) add(id ID, handler channel.Handler) *stream {
	if old := s.streams[id]; old != nil {
		old.channel.Fail(errReplaced)
	}
	var random [8]byte
	s.mux.Random(random[:])
	st := &stream{mux: s.mux, conn: s.conn, session: s, id: id, nonce: le.Uint64(random[:]) | 1, closeReason: ReasonClosed}
	st.channel = s.mux.Channels.New(st, handler)
	st.channel.stream = st
	s.streams[id] = st
	s.mux.streams++
	return st
}

func (s *Session) remove(st *stream) {
	delete(s.streams, st.id)
	s.mux.streams--
	s.recent = nil
}

// Receive takes a valid frame.
func (s *Session) Receive(id ID, f *Frame) {
	if s.recent == nil || s.recent.id != id {
		s.recent = s.streams[id]
	}
	switch st := s.recent; {
	case f.Kind == KindOpen:
		s.receiveOpen(st, id, f)
	case st == nil:
	case f.Kind == KindClose:
		st.receiveClose(f)
	case st.open:
		st.receive(f)
	}
}

// receiveOpen runs a three-way handshake that both ends may start at once, like TCP's
// simultaneous open (RFC 9293, section 3.5). st is the stream that has the ID, or nil.
func (s *Session) receiveOpen(st *stream, id ID, f *Frame) {
	sender, echo := f.Nonces()
	current := st != nil && (!st.open || st.peerNonce == sender)
	switch {
	case sender == 0:
	case current && (echo == 0 || echo == st.nonce):
		st.receiveOpen(sender, echo)
	case echo != 0: // the frame answers a stream that has ended
		s.conn.Send(id, CloseFrame(echo, 0, ReasonClosed, ""), channel.Now)
	default:
		s.add(id, nil).accept(sender)
	}
}

// Fail ends the streams of a connection that has failed, in a fixed order so that simulations replay.
func (s *Session) Fail(cause error) {
	byID := func(a, b *stream) int { return a.id.compare(b.id) }
	for _, st := range slices.SortedFunc(maps.Values(s.streams), byID) {
		st.fail(cause)
	}
}
