package proto

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// A peerTable finds peers by address, and decides whether another is admitted. Several peers
// may have one address, as when an endpoint has dialed two of ours. The address then stands for the oldest.
type peerTable struct {
	byAddr   multimap.Map[netip.AddrPort, *remote]
	byShared map[netip.AddrPort]*remote // the peers that shared addresses stand for
	len, max int
	frozen   bool // only the present peers are admitted, as in a job
}

func newPeerTable(maxPeers int) peerTable {
	return peerTable{byAddr: multimap.Map[netip.AddrPort, *remote]{}, byShared: map[netip.AddrPort]*remote{}, max: maxPeers}
}

func (t *peerTable) freeze() { t.frozen = true }

func (t *peerTable) add(r *remote) {
	t.byAddr.Add(r.addr, r)
	t.len++
}

func (t *peerTable) remove(r *remote) {
	t.byAddr.Remove(r.addr, r)
	t.len--
}

// find returns the peer that an address stands for, or nil.
func (t *peerTable) find(addr netip.AddrPort) *remote {
	if r := t.byShared[addr]; r != nil && !r.peer.Superseded() {
		return r
	}
	return t.byAddr.Find(addr, func(r *remote) bool { return !r.peer.Superseded() })
}

func (t *peerTable) share(addr netip.AddrPort, r *remote) {
	t.unshare(r)
	r.shared = addr
	t.byShared[addr] = r
}

func (t *peerTable) unshare(r *remote) {
	if t.byShared[r.shared] == r {
		delete(t.byShared, r.shared)
	}
}

// unopenedAt returns the peer at an address that still waits for its channel, or nil.
func (t *peerTable) unopenedAt(addr netip.AddrPort) *remote {
	return t.byAddr.Find(addr, func(r *remote) bool { return !r.peer.IsOpen() })
}

// awaiting is unopenedAt for a channel with a key. It passes over a peer that is being dialed with another: the two
// dials do not merge into one channel, so each end would close its own in favour of the one that the other closes.
func (t *peerTable) awaiting(addr netip.AddrPort, key wire.KeyID) *remote {
	return t.byAddr.Find(addr, func(r *remote) bool {
		return !r.peer.IsOpen() && (r.peer.Key == key || r.peer.Key == wire.KeyID{})
	})
}

// admit returns the reason to refuse a channel from an address, or zero. A channel
// that replaces another does not count against the limit.
func (t *peerTable) admit(from netip.AddrPort, replaces bool) wire.Refusal {
	switch {
	case t.unopenedAt(from) != nil:
		return 0
	case t.frozen:
		return wire.RefusedStranger
	case t.len >= t.max && !replaces:
		return wire.RefusedFull
	}
	return 0
}

// Peer returns the number of the peer at addr, and whether that is a new number.
// The connection is made when it is first needed.
func (s *Stack) Peer(addr netip.AddrPort) (number int, added bool) {
	return s.PeerAmong([]netip.AddrPort{addr})
}

// PeerAmong is Peer for a peer that may have several addresses. It returns one that is known at
// any of them, or else a new one whose first connection tries them in order.
func (s *Stack) PeerAmong(addrs []netip.AddrPort) (number int, added bool) {
	if slices.Contains(addrs, s.addr) || !s.refusing && slices.Contains(addrs, s.shared) {
		return s.Self(), false
	}
	for _, addr := range addrs {
		if r := s.peers.find(addr); r != nil {
			if len(addrs) == 1 {
				r.endMultiDial() // the caller means this address, and no other that a name may have
			}
			return r.peer.Number(), false
		}
	}
	r := s.newRemote(addrs[0])
	if len(addrs) > 1 {
		r.multiDial = &multiDial{remote: r, addrs: slices.Clone(addrs)}
	}
	return r.peer.Number(), true
}

// MaxDials bounds the attempts that DialAgain leads to.
const MaxDials = 4

// DialAgain reports whether an attempt to reach a peer from PeerAmong has failed for a reason that a second one
// will not meet: the known peer was dead, a new one was just closing, or the address has turned out to stand for another.
func DialAgain(added bool, err error) bool {
	closing := errors.Is(err, msg.ErrPeerClosed) || errors.Is(err, stream.ErrGivenUp) || link.HasEnded(err)
	return closing || errors.Is(err, errKnown) || !added && errors.Is(err, msg.ErrPeerLost)
}

// PeersAt returns the departed peers at addr whose messages wait, and then the live ones.
func (s *Stack) PeersAt(addr netip.AddrPort) []int {
	numbers := s.Messages.Departed(addr.String())
	if addr == s.addr {
		return append(numbers, s.Self())
	}
	departed := len(numbers)
	for _, r := range s.peers.byAddr[addr] {
		numbers = append(numbers, r.peer.Number())
	}
	if r := s.peers.byShared[addr]; r != nil && r.addr != addr {
		numbers = append(numbers, r.peer.Number())
	}
	slices.Sort(numbers[departed:]) // a peer that has migrated here may be older than the others
	return numbers
}

// Route describes the connection to a peer, and reports false if it has no open one of its own.
func (s *Stack) Route(peer int) (link.Route, bool) {
	r := s.remoteOf(peer)
	if r == nil || r.conn == nil {
		return link.Route{}, false
	}
	return r.conn.Route()
}

// Accept returns the handler for a channel that a peer has opened in shared memory or on a
// trunk, or nil to refuse it. Other channels to that address stay, and each finds out by
// itself whether its peer has gone.
func (s *Stack) Accept(from netip.AddrPort, key wire.KeyID, ch channel.Channel) channel.Handler {
	s.Link.Probe(from)
	if s.refusing || s.peers.admit(from, false) != 0 {
		return nil
	}
	return s.attach(s.peers.awaiting(from, key), from, key, ch)
}

// attach gives a channel to the peer that waits for one or, if that is nil, to a new peer.
func (s *Stack) attach(r *remote, from netip.AddrPort, key wire.KeyID, ch channel.Channel) channel.Handler {
	if r == nil {
		r = s.newRemote(from)
	}
	r.peer.Key = key
	r.bind(ch).Close(false)
	return r.peer
}

// admit, accept and moved are the link's callbacks.
func (s *Stack) admit(a link.Applicant) wire.Refusal {
	switch {
	case !a.Trunk && s.refusing:
		return wire.RefusedClosing
	case !a.Trunk:
		return s.peers.admit(a.Addr, a.Replaces)
	case s.trunks.Len() >= s.peers.max && !a.Replaces:
		return wire.RefusedFull
	}
	return 0
}

func (s *Stack) accept(conn *link.Conn) channel.Handler {
	if conn.Trunk {
		return s.trunks.Accept(conn)
	}
	r := s.peers.awaiting(conn.Addr(), conn.Key())
	// The link merges simultaneous dials on one path. So a dial of ours that is still under way
	// is on another path, and conn belongs to a new peer, unless there can be none.
	if r != nil && r.conn != nil && !s.peers.frozen {
		r = nil
	}
	return s.attach(r, conn.Addr(), conn.Key(), conn)
}

// moved finds no peer for a trunk, whose streams keep the addresses that they were opened with.
func (s *Stack) moved(conn *link.Conn, from netip.AddrPort) {
	if r := s.peers.byAddr.Find(from, func(r *remote) bool { return r.conn == conn }); r != nil {
		r.setAddr(conn.Addr())
	}
}
