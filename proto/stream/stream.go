package stream

import (
	"net/netip"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
)

// A stream is one channel's share of a trunk, and its duct's Transport.
type stream struct {
	mux   *Mux
	trunk Conn
	addr  netip.AddrPort
	duct  *Channel

	nonce, peerNonce uint64
	dialed, open     bool
	ended            bool   // the peer knows, or cannot be told
	why              Reason // to tell it

	// Costs of frames, in all.
	sent, acked    channel.Position
	consumed, told uint32

	stalledNode, owingNode list.Node[stream]
}

// Reserve implements Transport.
func (s *stream) Reserve(size int, bulk bool) []byte {
	room := Window - int(s.sent-s.acked) - FrameCost
	if bulk {
		room -= Window / 8
	}
	if room < size {
		return nil
	}
	if s.trunk.Full() {
		s.mux.stalled.PushBack(&s.stalledNode, s)
		return nil
	}
	return s.mux.staging[:min(room, MaxPayload)]
}

// Fill implements Transport.
func (s *stream) Fill(room, piece []byte) { copy(room, piece) }

// Commit implements Transport.
func (s *stream) Commit(kind Kind, n int, when channel.Urgency) {
	s.sent += channel.Position(FrameCost + n)
	s.send(kind, s.mux.staging[:n], when)
}

// Consumed implements Transport.
func (s *stream) Consumed() channel.Position { return s.acked }

// Close implements Transport.
func (s *stream) Close() {
	if !s.ended {
		s.send(KindClose, CloseFrame(s.nonce, s.peerNonce, max(s.why, ReasonClosed), "").Payload, channel.Now)
	}
	s.open, s.ended = false, true
	s.stalledNode.Unlink()
	s.owingNode.Unlink()
	delete(s.mux.strands, strandKey{s.trunk, s.addr})
	if s.mux.recent == s {
		s.mux.recent = nil
	}
}

func (s *stream) send(kind Kind, payload []byte, when channel.Urgency) {
	s.told = s.consumed
	s.owingNode.Unlink()
	s.mux.outgoing = Frame{kind, s.consumed, payload}
	s.trunk.Send(s.addr, &s.mux.outgoing, when)
}

func (s *stream) sendOpen() {
	s.send(KindOpen, OpenFrame(s.nonce, s.peerNonce).Payload, channel.Now)
}

func (s *stream) acknowledge(ack uint32) {
	if more := channel.Position(ack - uint32(s.acked)); more > 0 && more <= s.sent-s.acked {
		s.acked += more
		s.duct.Resume()
	}
}

func (s *stream) receive(f *Frame) {
	// What a closing duct drops is not acknowledged, so the peer learns that it was lost.
	if s.acknowledge(f.Ack); f.Kind == KindAck || s.duct.Closing() {
		return
	}
	// The count comes first, so that an answer vouches for its question.
	s.consumed += uint32(f.Cost())
	if !s.owingNode.Linked() {
		s.mux.owing.PushBack(&s.owingNode, s)
	}
	if s.duct.Receive(f.Kind, f.Payload); s.open && s.consumed-s.told >= Window/4 {
		s.send(KindAck, nil, channel.Now)
	}
}
