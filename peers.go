package xnic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/proto"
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
// however often. A peer that has restarted gets a new number, and so may one after SetKeys.
// If the host has several addresses, each is tried in turn.
func (e *Endpoint) Connect(ctx context.Context, addr string) (peer int, err error) {
	if err := ctx.Err(); err != nil {
		return unknownPeer, fmt.Errorf("xnic: connect to %s: %w", addr, err)
	}
	to, err := address.ResolvePeer(ctx, e.stack.Addr(), addr)
	if err != nil {
		return unknownPeer, err
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	peer, added, err := e.connect(ctx, to)
	for dials := 1; dials < proto.MaxDials && proto.DialAgain(added, err); dials++ {
		peer, added, err = e.connect(ctx, to)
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
	to, err := address.ResolvePeer(ctx, e.stack.Addr(), addr)
	if err != nil {
		return unknownPeer, err
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	if e.closing {
		return unknownPeer, ErrClosed
	}
	peer, _ = e.stack.PeerAmong(to)
	return peer, nil
}

// Self returns the peer number under which the endpoint sends to itself.
func (e *Endpoint) Self() int {
	e.driver.Lock()
	defer e.driver.Unlock()
	if e.closing {
		return unknownPeer
	}
	return e.stack.Self()
}

// PeerAddr returns the address that a peer has now, or "" if it is unknown or left long ago.
func (e *Endpoint) PeerAddr(peer int) string {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.messages.Addr(peer)
}

// Gone reports whether a peer has closed or is lost, or the number names none.
func (e *Endpoint) Gone(peer int) bool {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.messages.Gone(peer)
}

// PeersAt returns the peers at addr from which a message can still be received, oldest first.
// Those that have gone and left messages come before the live ones. There are several live
// ones if addr has connected to several addresses of this endpoint.
func (e *Endpoint) PeersAt(addr netip.AddrPort) []int {
	e.driver.Lock()
	defer e.driver.Unlock()
	if e.closing {
		return nil
	}
	return e.stack.PeersAt(addr)
}

// A Route describes the network path to a peer.
type Route struct {
	// AgreedPayload is the largest UDP payload that both ends accept.
	AgreedPayload int `json:"agreed_payload"`
	// Payload is the largest that the path between them is thought to carry, by path MTU discovery.
	Payload int `json:"payload"`
	// RoundTrip is the smoothed round-trip time.
	RoundTrip time.Duration `json:"round_trip_ns"`
	// Steered says that this end sends from another port than its own, so that receive-side
	// scaling (RSS) puts its packets on the queue that the peer reads.
	Steered bool `json:"steered"`
	// Astray reports RSS misses: the peer's packets land on another queue than ours, and come through the kernel.
	Astray bool `json:"astray"`
	// Detour reports the kernel fallback: this end sends through the kernel, since its own frames did not arrive.
	Detour bool `json:"detour"`
	// Window is how many bytes congestion control lets be in flight.
	Window int `json:"window"`
	// PacingRate is how many bytes it lets leave in a second.
	PacingRate float64 `json:"pacing_rate"`
	// ECN says that this end's packets ask switches to mark them rather than drop them.
	ECN bool `json:"ecn"`
}

// Route describes the connection to a peer. It reports false if there is none on the endpoint's own device.
func (e *Endpoint) Route(peer int) (Route, bool) {
	e.driver.Lock()
	defer e.driver.Unlock()
	route, ok := e.stack.Route(peer)
	return Route(route), ok
}

// Evict ends the connection to a peer, and drops the peer's messages that have not been received.
// If the peer has already gone, Evict only drops the messages. The peer may connect again, and then
// gets a new number.
//
// On both sides, operations that name the other side fail with ErrPeerClosed. If completed sends
// to the peer may not have arrived, Flush or Close reports that. A Close that is waiting for the
// peer stops waiting.
func (e *Endpoint) Evict(peer int) error {
	e.driver.Lock()
	defer e.driver.Unlock()
	if e.stack.IsSelf(peer) {
		return fmt.Errorf("%w: an endpoint cannot evict itself", ErrInvalid)
	}
	err := e.messages.Evict(peer)
	e.driver.Push()
	return err
}

// A PeerEvent is a peer's arrival or departure.
type PeerEvent struct {
	Peer int
	Addr string
	// Err is nil for an arrival. For a departure it matches ErrPeerClosed or
	// ErrPeerLost, or ErrClosed if it is this endpoint that closes.
	Err error
}

// An eventQueue delivers events without the endpoint's lock, so that a slow
// handler delays no packet and a handler may call the endpoint.
type eventQueue struct {
	onPeer func(PeerEvent)
	logger *slog.Logger

	mu       sync.Mutex
	pending  []PeerEvent
	draining bool
}

func (q *eventQueue) add(event msg.Event) {
	if q.onPeer == nil && q.logger == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, PeerEvent(event))
	if !q.draining {
		q.draining = true
		go q.drain()
	}
}

func (q *eventQueue) take() []PeerEvent {
	q.mu.Lock()
	defer q.mu.Unlock()
	events := q.pending
	q.pending = nil
	q.draining = len(events) > 0
	return events
}

func (q *eventQueue) drain() {
	for {
		events := q.take()
		if len(events) == 0 {
			return
		}
		for _, event := range events {
			q.log(event)
			if q.onPeer != nil {
				q.onPeer(event)
			}
		}
	}
}

func (q *eventQueue) log(event PeerEvent) {
	switch {
	case q.logger == nil:
	case event.Err == nil:
		q.logger.Debug("xnic: peer arrived", "peer", event.Peer, "addr", event.Addr)
	default:
		q.logger.Info("xnic: peer left", "peer", event.Peer, "addr", event.Addr, "cause", event.Err)
	}
}
