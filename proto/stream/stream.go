package stream

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
)

// A stream is the Transport of one Channel on a shared connection.
type stream struct {
	mux     *Mux
	conn    Conn
	session *Session
	id      ID
	channel *Channel

	nonce, peerNonce uint64
	dialed, open     bool
	closeReason      Reason // to send when the stream ends; zero if the peer knows, or cannot be told

	// These are running totals of the frames' cost.
	sent, acked       channel.Position
	consumed, lastAck uint32
	unackedBlocks     int

	blockedNode, unackedNode list.Node[stream]
}

func (s *stream) Reserve(size int, bulk bool) []byte {
	m := s.mux
	room := Window - int(s.sent-s.acked) - FrameCost
	if bulk {
		room -= Window / 8
	}
	if m.holder == s && !bulk {
		if rest := min(room, MaxPayload-m.held); size <= rest {
			return m.staging[m.held:][:rest]
		}
	}
	m.Release()
	if room < size {
		return nil
	}
	if s.conn.Full() {
		m.blocked.PushBack(&s.blockedNode, s)
		return nil
	}
	return m.staging[:min(room, MaxPayload)]
}

func (s *stream) Consumed() channel.Position { return s.acked }

// Commit puts successive records in one frame, since a manager's work is by the frame.
func (s *stream) Commit(kind Kind, n int, when channel.Urgency) (joined bool) {
	m := s.mux
	joined = m.holder == s && kind == KindRecords
	s.sent += channel.Position(n)
	if !joined {
		s.sent += FrameCost
	}
	if kind != KindRecords {
		payload := m.staging[m.held:][:n]
		m.Release()
		s.send(kind, payload, when)
		return false
	}
	m.holder = s
	m.held += n
	if when == channel.Now {
		m.sendHeld(when)
	}
	return joined
}

func (s *stream) Close() {
	s.mux.Release()
	if s.closeReason != 0 {
		s.send(KindClose, CloseFrame(s.nonce, s.peerNonce, s.closeReason, "").Payload, channel.Now)
	}
	s.open = false
	s.blockedNode.Unlink()
	s.unackedNode.Unlink()
	s.session.remove(s)
}

// fail ends the stream without sending a close frame.
func (s *stream) fail(cause error) {
	s.closeReason = 0
	if s.mux.holder == s {
		s.mux.dropHeld()
	}
	s.channel.Fail(cause)
}

func (s *stream) send(kind Kind, payload []byte, when channel.Urgency) {
	s.lastAck = s.consumed
	s.unackedNode.Unlink()
	s.mux.outgoing = Frame{Kind: kind, Ack: s.consumed, Payload: payload}
	s.conn.Send(s.id, &s.mux.outgoing, when)
}

func (s *stream) sendOpen() {
	s.send(KindOpen, OpenFrame(s.nonce, s.peerNonce).Payload, channel.Now)
}

// accept answers the open frame that has made the stream, or refuses it.
func (s *stream) accept(peerNonce uint64) {
	s.peerNonce = peerNonce
	s.closeReason = ReasonRefused
	if s.channel.Accept(s.conn.Accept(s.id, s.channel)) {
		s.closeReason = ReasonClosed
		s.sendOpen()
	}
}

// receiveOpen opens the stream once the peer has echoed our nonce. Until then, the peer's latest nonce counts.
func (s *stream) receiveOpen(peerNonce, echo uint64) {
	if s.peerNonce != peerNonce {
		s.peerNonce = peerNonce
		s.sendOpen()
	}
	if echo != 0 && !s.open {
		s.open = true
		s.channel.Opened(Sizes{Record: s.mux.MaxRecord, Piece: maxPiece, PerFrame: FrameCost, PerByte: 1})
	}
}

func (s *stream) receiveClose(f *Frame) {
	_, receiver := f.Nonces()
	switch {
	case !f.Closes(s.nonce, s.peerNonce):
		return
	case receiver != s.nonce && s.dialed && !s.open:
		s.peerNonce = 0 // the peer gave up a dial of its own before it saw ours, which it will still answer
		return
	case receiver == s.nonce && s.open && f.Reason() == ReasonClosed:
		s.receiveAck(f.Ack)
	}
	s.fail(f.err())
}

func (s *stream) receiveAck(ack uint32) {
	if more := channel.Position(ack - uint32(s.acked)); more > 0 && more <= s.sent-s.acked {
		s.acked += more
		s.channel.Resume()
	}
}

func (s *stream) receive(f *Frame) {
	s.receiveAck(f.Ack)
	if f.Kind == KindBlockAck {
		s.receiveBlockAck()
		return
	}
	// A frame that a closing channel drops is not acknowledged, so the peer learns that it was lost.
	if f.Kind == KindAck || s.channel.Closing() {
		return
	}
	// The frame is counted before the handler runs, so that the handler's answer acknowledges it.
	s.consumed += uint32(FrameCost + len(f.Payload))
	if !s.unackedNode.Linked() {
		s.mux.unacked.PushBack(&s.unackedNode, s)
	}
	s.channel.Receive(f.Kind, f.Payload)
	if s.open && s.consumed-s.lastAck >= Window/4 {
		s.send(KindAck, nil, channel.Now)
	}
}
