package stream

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// receiveOpen is a three-way handshake that both ends may start at once. A channel is
// open when the peer has echoed our nonce. Until then, the peer's latest nonce counts.
func (m *Mux) receiveOpen(s *stream, trunk Conn, from netip.AddrPort, f *Frame) {
	sender, receiver := f.Nonces()
	fits := s != nil && (!s.open || s.peerNonce == sender)
	switch {
	case sender == 0:
		return
	case receiver != 0 && (!fits || receiver != s.nonce):
		stale := CloseFrame(receiver, 0, ReasonClosed, "") // it answers a channel that has ended
		trunk.Send(from, &stale, channel.Now)
		return
	case !fits:
		if s = m.accept(trunk, from, sender); s == nil {
			return
		}
	case s.peerNonce != sender:
		s.peerNonce = sender
		s.sendOpen()
	}
	if receiver != 0 && !s.open {
		s.open = true
		s.duct.Opened(Sizes{Record: m.config.MaxRecord, Piece: maxPiece, PerFrame: FrameCost, PerByte: 1})
	}
}

func (m *Mux) accept(trunk Conn, from netip.AddrPort, peerNonce uint64) *stream {
	s := m.add(trunk, from)
	s.peerNonce = peerNonce
	handler := m.config.Accept(from, s.duct)
	if handler == nil {
		s.why = ReasonRefused
		s.duct.Close(false)
		return nil
	}
	s.duct.Attach(handler)
	s.sendOpen()
	return s
}

func (s *stream) receiveClose(f *Frame) {
	switch sender, receiver := f.Nonces(); {
	case receiver != s.nonce && (sender != s.peerNonce || sender == 0):
		return
	case receiver != s.nonce && s.dialed && !s.open:
		s.peerNonce = 0 // the peer gave up a dial of its own before it saw ours, which it will answer
		return
	case receiver == s.nonce && s.open && f.Reason() == ReasonClosed:
		s.acknowledge(f.Ack)
	}
	s.ended = true
	s.duct.Fail(closeError(f.Reason(), string(f.Payload[closeLen:])))
}

// ErrBroken says that a connection of our manager's has ended. A dial that it fails may
// well succeed if it is repeated.
var ErrBroken = errors.New("the node manager's connection to it has ended")

var errReplaced = errors.New("a new channel has come from its address: it has restarted, or given up on us")

func closeError(why Reason, cause string) error {
	var err error
	switch why {
	case ReasonNobody:
		err = fmt.Errorf("%w: %w", link.ErrRefused, channel.ErrNobody)
	case ReasonRefused:
		if err = link.ErrRefused; cause == "" {
			cause = "the peer is closing, has given up on us, or has reached its MaxPeers"
		}
	case ReasonWrongKey:
		err = fmt.Errorf("%w: the peer holds another; give both ends the same key", link.ErrWrongKey)
	case ReasonDied:
		err = errors.New("its process has ended without closing its endpoint")
	case ReasonLost:
		err = errors.New("the node manager cannot reach it")
	case ReasonBroken:
		err = ErrBroken
	case ReasonAbuse:
		err = errors.New("a node manager has cut the channel")
	default:
		err = errors.New("it has given up on us; connect again")
	}
	if cause == "" {
		return err
	}
	// The text comes from a peer, and may end up on a terminal.
	return fmt.Errorf("%w: %s", err, strings.Trim(strconv.Quote(cause), `"`))
}
