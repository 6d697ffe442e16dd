package proto

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Shortcut reaches some peers without the network.
type Shortcut interface {
	// Dial starts a channel, or returns nil if addr is not among those peers. It calls
	// no handler. If the channel goes down with ErrDeclined, the network is tried.
	Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel
}

// ErrDeclined is how a shortcut fails that the peer has not taken up.
var ErrDeclined = errors.New("the peer declined")

// maxRedials bounds how often a dial starts again because a trunk turned out to be dead.
const maxRedials = 2

// A contact finds the way to the peer at an address, when that is first needed. It
// tries the shortcut, and then a connection of its own; a node manager that holds the
// address refers that to a trunk. Until then it stands in for the peer's channel.
//
// Several contacts may have one address, as when a peer has dialed two of ours. The
// address then stands for the oldest.
type contact struct {
	channel.Channel
	stack    *Stack
	addr     netip.AddrPort
	peer     *msg.Peer
	conn     *link.Conn // the peer's channel, if that is a connection of its own
	fallback *fallback  // nil unless the peer has several addresses, and none has answered
	redials  int
	onTrunk  bool // that was open before the dial
	failed   bool // no way is left to try
}

func (s *Stack) newContact(addr netip.AddrPort) *contact {
	c := &contact{Channel: &s.nowhere, stack: s, addr: addr}
	c.peer = s.Messages.AddPeer(c, addr.String())
	c.peer.Router = c
	s.contacts.Add(addr, c)
	s.contactCount++
	return c
}

// bind gives the peer another channel, and returns the last.
func (c *contact) bind(ch channel.Channel) channel.Channel {
	c.conn, _ = ch.(*link.Conn)
	return c.peer.Rebind(ch)
}

// moveTo files the contact under another address.
func (c *contact) moveTo(addr netip.AddrPort) {
	c.stack.contacts.Remove(c.addr, c)
	c.addr = addr
	c.stack.contacts.Add(addr, c)
	c.peer.SetAddr(addr.String())
}

// Open implements channel.Channel.
func (c *contact) Open() {
	s := c.stack
	if c.fallback != nil {
		s.fallbacks.watch(c.fallback)
	}
	if s.Local != nil {
		if ch := s.Local.Dial(c.addr, c.peer); ch != nil {
			c.bind(ch)
			return
		}
	}
	c.dial()
}

func (c *contact) dial() {
	s := c.stack
	c.onTrunk = false
	if s.Manager != nil {
		c.bind(s.Mux.Dial(s.Manager, c.addr, c.peer))
		return
	}
	conn := s.Link.Add(c.addr, func(*link.Conn) channel.Handler { return c.peer })
	c.bind(conn)
	conn.Open()
}

// Reroute implements msg.Router.
func (c *contact) Reroute(cause error) bool {
	s := c.stack
	referral, referred := errors.AsType[link.Referral](cause)
	switch {
	case c.failed || s.Messages.Failed():
		return false
	case referred:
		t := s.trunkTo(netip.AddrPortFrom(c.addr.Addr(), referral.Port))
		c.onTrunk = t.opened
		c.bind(s.Mux.Dial(t, c.addr, c.peer))
	case errors.Is(cause, ErrDeclined):
		c.dial()
	case c.redials < maxRedials && (c.onTrunk && errors.Is(cause, errTrunk) || errors.Is(cause, stream.ErrBroken)):
		c.redials++
		c.dial()
	case c.fallback != nil:
		c.fallback.dropCurrent(c.explain(cause))
	default:
		c.giveUp(c.explain(cause))
	}
	return true
}

// explain adds to the failure of a dial what our own address may have to do with it.
func (c *contact) explain(cause error) error {
	own := c.stack.addr.Addr()
	answered := errors.Is(cause, link.ErrRefused) || errors.Is(cause, link.ErrWrongKey)
	if answered || !own.IsLoopback() || c.addr.Addr().IsLoopback() {
		return cause
	}
	return fmt.Errorf("this endpoint is on the loopback address %v, which reaches no other host: open it on another, or on a wildcard%.0w", own, cause)
}

// giveUp loses a peer whose channel has ended without opening.
func (c *contact) giveUp(cause error) {
	c.failed = true
	c.peer.Down(cause)
}

// Forget implements msg.Router.
func (c *contact) Forget() {
	c.endFallback()
	c.stack.contacts.Remove(c.addr, c)
	c.stack.contactCount--
}

// unopenedAt returns the contact at an address that still waits for its channel, or nil.
func (s *Stack) unopenedAt(addr netip.AddrPort) *contact {
	return s.contacts.Find(addr, func(c *contact) bool { return !c.peer.IsOpen() })
}

// objection returns the reason to refuse a channel from an address, or zero. replaces says
// that the channel would take the place of another.
func (s *Stack) objection(from netip.AddrPort, replaces bool) wire.Refusal {
	switch {
	case s.closing:
		return wire.RefusedClosing
	case s.unopenedAt(from) != nil:
		return 0
	case s.banded:
		return wire.RefusedStranger
	case s.contactCount >= s.maxPeers && !replaces:
		return wire.RefusedFull
	}
	return 0
}

// Accept returns the handler for a channel that the peer at an address has opened in shared
// memory or on a trunk, or nil to refuse it. The open channels to that address stay: each
// finds out by itself whether its peer has gone.
func (s *Stack) Accept(from netip.AddrPort, ch channel.Channel) channel.Handler {
	s.Link.Probe(from)
	if s.objection(from, false) != 0 {
		return nil
	}
	return s.attach(s.unopenedAt(from), from, ch)
}

// attach gives a channel to the contact that waits for one or, if that is nil, to a new one.
func (s *Stack) attach(c *contact, from netip.AddrPort, ch channel.Channel) channel.Handler {
	if c == nil {
		c = s.newContact(from)
	}
	c.bind(ch).Close(false)
	return c.peer
}

// admit, accept and moved serve the connections of the link.
func (s *Stack) admit(a link.Applicant) wire.Refusal {
	switch {
	case !a.Trunk:
		return s.objection(a.Addr, a.Replaces)
	case s.trunkCount >= s.maxPeers && !a.Replaces:
		return wire.RefusedFull
	}
	return 0
}

func (s *Stack) accept(conn *link.Conn) channel.Handler {
	if conn.Trunk {
		return s.newTrunk(conn).line
	}
	c := s.unopenedAt(conn.Addr())
	// The link would have used our own dial, unless that is on another path and goes on.
	if c != nil && c.conn != nil && !s.banded {
		c = nil
	}
	return s.attach(c, conn.Addr(), conn)
}

// moved finds no contact for a trunk, whose channels keep the addresses that they were opened with.
func (s *Stack) moved(conn *link.Conn, from netip.AddrPort) {
	if c := s.contacts.Find(from, func(c *contact) bool { return c.conn == conn }); c != nil {
		c.moveTo(conn.Addr())
	}
}

// Route describes the connection to a peer, and reports false if it has no open one of its own.
func (s *Stack) Route(peer int) (link.Route, bool) {
	addr, _ := netip.ParseAddrPort(s.Messages.Addr(peer)) // no address has no contact
	c := s.contacts.Find(addr, func(c *contact) bool { return c.peer.Number() == peer })
	if c == nil || c.conn == nil {
		return link.Route{}, false
	}
	return c.conn.Route()
}
