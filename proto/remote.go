package proto

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
)

// A Dialer opens channels by other means than the stack's own connections.
type Dialer interface {
	// Dial starts a channel, and calls no handler. Stack.Local may leave the peer to the
	// network, by returning nil or by failing the channel with stream.ErrDeclined.
	Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel
}

// A remote is a peer's entry in the peer table, and the peer's msg.Router. It is the peer's
// channel until that is first opened. Then it dials, and goes on as its stream.Route decides.
type remote struct {
	channel.Channel
	stack     *Stack
	addr      netip.AddrPort
	shared    netip.AddrPort // the address that has referred us to addr, if any
	referrals int
	peer      *msg.Peer
	conn      *link.Conn // the peer's channel, if that is a connection of its own
	route     stream.Route
	multiDial *multiDial // nil unless the peer has several addresses, and none has answered
	timed     timedDial
	dialed    bool // this end has asked for the channel, whether or not the peer has too
	failed    bool // nothing is left to try
}

func (s *Stack) newRemote(addr netip.AddrPort) *remote {
	r := &remote{Channel: &s.noChannel, stack: s, addr: addr}
	r.peer = s.Messages.AddPeer(r, addr.String())
	r.peer.Router = r
	s.peers.add(r)
	return r
}

// bind gives the peer another channel, and returns the previous one.
func (r *remote) bind(ch channel.Channel) channel.Channel {
	r.conn, _ = ch.(*link.Conn)
	return r.peer.Rebind(ch)
}

func (r *remote) setAddr(addr netip.AddrPort) {
	r.moveTo(addr)
	r.peer.SetAddr(addr.String())
}

// moveTo is setAddr, but leaves the address that the program sees.
func (r *remote) moveTo(addr netip.AddrPort) {
	r.stack.peers.remove(r)
	r.addr = addr
	r.route = stream.Route{}
	r.stack.peers.add(r)
}

func (r *remote) Open() {
	s := r.stack
	r.dialed = true
	r.peer.Key = s.Link.DialKey()
	if r.multiDial != nil || r.shared.IsValid() {
		s.dials.start(r)
	}
	if s.Local != nil {
		if ch := s.Local.Dial(r.addr, r.peer); ch != nil {
			r.bind(ch)
			return
		}
	}
	r.dial(r.addr)
}

// dial reaches the peer across the network, at its own address or at its manager's.
func (r *remote) dial(addr netip.AddrPort) {
	s := r.stack
	r.peer.Key = s.Link.DialKey()
	switch {
	case addr != r.addr:
		t := s.trunks.Dial(s.Link, addr)
		r.route.Use(stream.ViaManager)
		if t.IsOpen() {
			r.route.Use(stream.ViaOpenTrunk)
		}
		r.bind(t.Handler.(*trunkSession).dial(r.addr.Port(), r.peer))
	case s.Manager != nil:
		r.bind(s.Manager.Dial(addr, r.peer))
	default:
		r.bind(s.Link.Add(addr, func(*link.Conn) channel.Handler { return r.peer }))
		r.conn.Open()
	}
}

func (r *remote) Reroute(cause error) bool {
	if r.failed || r.stack.Messages.Failed() {
		return false
	}
	if r.onSharedDial(cause) {
		return true
	}
	next, retry := r.route.Next(r.addr, cause)
	switch {
	case retry && r.overtaken():
		r.giveUp(errKnown)
	case retry:
		r.dial(next)
	case r.multiDial != nil:
		r.multiDial.dropCurrent(r.explain(cause))
	default:
		r.giveUp(r.explainShared(r.explain(cause)))
	}
	return true
}

// overtaken reports whether the keys have changed during the dial, and the address has got a peer with the new one.
// A node manager has one channel for each address and key, so to go on would end that peer's.
func (r *remote) overtaken() bool {
	key := r.stack.Link.DialKey()
	hasKey := func(other *remote) bool { return other.peer.Key == key }
	return r.peer.Key != key && r.stack.peers.byAddr.Find(r.addr, hasKey) != nil
}

// explain blames our own address for a dial that got no answer, if that address cannot reach the peer.
func (r *remote) explain(cause error) error {
	own := r.stack.addr.Addr()
	answered := errors.Is(cause, link.ErrRefused) || errors.Is(cause, link.ErrWrongKey)
	if answered || !own.IsLoopback() || r.addr.Addr().IsLoopback() {
		return cause
	}
	const remedy = "open it on another, or on a wildcard"
	return fmt.Errorf("this endpoint is on the loopback address %v, which reaches no other host: %s%.0w", own, remedy, cause)
}

func (r *remote) giveUp(cause error) {
	r.failed = true
	r.peer.Down(cause)
}

func (r *remote) Forget() {
	r.stopTiming()
	r.stack.peers.unshare(r)
	r.stack.peers.remove(r)
}

func (r *remote) endMultiDial() {
	if r.multiDial != nil {
		r.stopTiming()
	}
}

func (r *remote) stopTiming() {
	r.timed.node.Unlink()
	r.multiDial = nil
}
