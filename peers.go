package xnic

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// Special peer numbers. Real ones count from zero, and none is ever given to a second peer.
const (
	// AnyPeer in a receive fits a message from any peer. It is not -1, which is what
	// a careless rank-1 gives at the edge of a grid.
	AnyPeer = msg.AnyPeer
	// NoPeer is nobody: a send to it or a receive from it completes at once, with no
	// data. It is the neighbour beyond the edge of a grid.
	NoPeer = msg.NoPeer
)

// Connect returns the number of the peer at addr ("host:port"), once that peer has
// answered. Two addresses have one connection, whichever of them connects and
// however often. A peer that has restarted gets a new number. If the host has several
// addresses, each is tried in turn.
func (e *Endpoint) Connect(ctx context.Context, addr string) (peer int, err error) {
	if err := ctx.Err(); err != nil {
		return unknownPeer, fmt.Errorf("xnic: connect to %s: %w", addr, err)
	}
	to, err := resolvePeer(ctx, e.addr, addr)
	if err != nil {
		return unknownPeer, err
	}
	e.lock()
	defer e.unlock()
	peer, added, err := e.connect(ctx, to)
	if !added && (errors.Is(err, ErrPeerLost) || errors.Is(err, ErrPeerClosed)) {
		peer, _, err = e.connect(ctx, to) // the connection that we had was dead
	}
	switch {
	case err == nil:
		return peer, nil
	case errors.Is(err, ctx.Err()):
		return unknownPeer, fmt.Errorf("xnic: no answer from %s yet: %w", addr, err)
	}
	return unknownPeer, err
}

// unknownPeer is returned with errors. Using it is an error too.
const unknownPeer = -1

func (e *Endpoint) connect(ctx context.Context, to []netip.AddrPort) (peer int, added bool, err error) {
	if e.closing {
		return unknownPeer, false, ErrClosed
	}
	peer, added = e.stack.PeerAmong(to)
	return peer, added, e.complete(ctx, e.messages.Ping(peer), nil)
}

// AddPeer returns the number of the peer at addr without connecting. The first
// operation that names the peer connects, and reports any failure to do so.
func (e *Endpoint) AddPeer(ctx context.Context, addr string) (peer int, err error) {
	to, err := resolvePeer(ctx, e.addr, addr)
	if err != nil {
		return unknownPeer, err
	}
	e.lock()
	defer e.unlock()
	if e.closing {
		return unknownPeer, ErrClosed
	}
	peer, _ = e.stack.PeerAmong(to)
	return peer, nil
}

// Self returns the peer number under which the endpoint sends to itself.
func (e *Endpoint) Self() int {
	e.lock()
	defer e.unlock()
	if e.closing {
		return unknownPeer
	}
	return e.stack.Self()
}

// PeerAddr returns the address that a peer has now, or "" if it is unknown or left long ago.
func (e *Endpoint) PeerAddr(peer int) string {
	e.lock()
	defer e.unlock()
	return e.messages.Addr(peer)
}

// Gone reports whether a peer has closed or is lost, or the number names none.
func (e *Endpoint) Gone(peer int) bool {
	e.lock()
	defer e.unlock()
	return e.messages.Gone(peer)
}

// PeersAt returns the peers at addr from which a message can still be received, oldest
// first: those that have gone and left some, and then the live ones. There are
// several of those if addr has connected to several addresses of this endpoint.
func (e *Endpoint) PeersAt(addr netip.AddrPort) []int {
	e.lock()
	defer e.unlock()
	if e.closing {
		return nil
	}
	return e.stack.PeersAt(addr)
}

// A Route describes the way to a peer: the size of datagrams, the round trip, and
// whether they hit the queues that each end reads.
type Route = link.Route

// Route describes the connection to a peer, and reports false if none crosses a device.
func (e *Endpoint) Route(peer int) (Route, bool) {
	e.lock()
	defer e.unlock()
	return e.stack.Route(peer)
}

// Evict ends the connection to a peer, and drops the messages from it that have not
// been received. Operations that name the other side fail with ErrPeerClosed on both.
// If sends to it had completed and may not have arrived, Flush or Close says so.
// For a peer that has already gone, it only drops the messages.
func (e *Endpoint) Evict(peer int) error {
	e.lock()
	defer e.unlock()
	if e.stack.IsSelf(peer) {
		return fmt.Errorf("%w: an endpoint cannot evict itself", ErrInvalid)
	}
	err := e.messages.Evict(peer)
	e.push()
	return err
}
