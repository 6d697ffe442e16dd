package xnic

import (
	"log/slog"
	"sync"

	"github.com/xnic-net/xnic/proto/msg"
)

// A PeerEvent is a peer's arrival or departure.
type PeerEvent struct {
	Peer int
	Addr string
	// Err is nil for an arrival. For a departure it matches ErrPeerClosed or
	// ErrPeerLost, or ErrClosed if it is this endpoint that closes.
	Err error
}

// An eventQueue takes events out from under the endpoint's lock, so that a slow
// handler delays no packet and a handler may call the endpoint.
type eventQueue struct {
	onPeer func(PeerEvent)
	logger *slog.Logger

	mu       sync.Mutex
	pending  []PeerEvent
	draining bool
}

func newEventQueue(config *Config) *eventQueue {
	return &eventQueue{onPeer: config.OnPeer, logger: config.Logger}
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
	q.pending, q.draining = nil, len(events) > 0
	return events
}

func (q *eventQueue) drain() {
	for events := q.take(); len(events) > 0; events = q.take() {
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
