// Package call carries requests and their replies on the channels of the message layer.
// It has no goroutines and no clock, and nothing here is safe for concurrent use. Package rpc does the waiting,
// and runs the handlers.
package call

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// MaxName is the length of the longest method name.
const MaxName = 255

// An Outcome is how a call has ended. Those up to Expired travel in replies.
type Outcome uint8

// The outcomes.
const (
	OK       Outcome = iota
	Failed           // the handler returned an error, whose text is the reply
	Panicked         // likewise
	UnknownMethod
	RequestTooLarge // the reply is the limit, in decimal
	Overloaded
	Unavailable // the endpoint has no server, or that is shutting down
	Expired     // the deadline passed while the request waited

	ReplyTooLarge
	NotSent // the peer has gone, or the caller gave up, before the request got there
	Lost    // the same afterwards
)

// MayHaveRun reports whether the handler may have been called.
func (o Outcome) MayHaveRun() bool { return o <= Panicked || o == ReplyTooLarge || o == Lost }

// A Table holds the calls of one endpoint: those that it makes, and those that it serves.
type Table struct {
	engine   *msg.Engine
	sessions list.List[Session]
	calls    slot.Table[Call]
	callPool pool.Pool[Call]
	server   *Server // nil if there is none
	stats    Stats
}

// Stats counts an endpoint's calls.
type Stats struct {
	Made        uint64 `json:"made"`
	LateReplies uint64 `json:"late_replies"` // that came after their callers had given up
	Served      uint64 `json:"served"`       // requests that were given to a handler
	Overloaded  uint64 `json:"overloaded"`   // those that were turned away for lack of room
	Expired     uint64 `json:"expired"`      // and those that were dropped because nobody waited for them any more

	// The rest are present amounts.
	Calling int `json:"calling"`
	Serving int `json:"serving"` // from a request's arrival until its reply has been sent
}

// Init makes a zero Table the engine's service for calls.
func (t *Table) Init(engine *msg.Engine) {
	t.engine = engine
	engine.Provide(wire.Calls, t)
}

// Stats returns the counters.
func (t *Table) Stats() Stats {
	stats := t.stats
	stats.Calling = t.callPool.Out
	return stats
}

// Tick reminds the server's owner of the requests that wait.
func (t *Table) Tick() {
	if s := t.server; s != nil && s.ready.Len() > 0 {
		s.owner.OnReady()
	}
}

// Session returns the session with a peer, and starts connecting if need be.
func (t *Table) Session(peer int) (*Session, error) {
	s, err := t.engine.Session(wire.Calls, peer)
	if err != nil {
		return nil, err
	}
	return s.(*Session), nil
}

// NewSession implements msg.Service.
func (t *Table) NewSession(peer *msg.Peer) msg.Session {
	s := &Session{table: t, peer: peer, requests: map[uint64]*Request{}}
	t.sessions.PushBack(&s.node, s)
	return s
}

// OnEnd implements msg.Service.
func (t *Table) OnEnd(cause error) {
	if t.server != nil {
		t.server.owner.OnEnd(cause)
	}
}
