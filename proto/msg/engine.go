// Package msg is the message layer: short, eager and rendezvous messages, tag matching and
// remote memory, over any channel.Channel.
//
// It has no goroutines and no clock. An operation starts with a call on the Engine, and
// finishes in that call or in a later one from a channel. Nothing here is safe for
// concurrent use.
//
// Each Peer has a sender for what we start, a receiver for its messages, and a target for its
// accesses to our memory. What all peers share lies in the Engine's parts.
package msg

import (
	"math"
	"time"

	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/wire"
)

// Special peer numbers and tags.
const (
	AnyPeer = math.MinInt
	NoPeer  = math.MinInt + 1
	AnyTag  = ^uint64(0)
)

// Matching spaces. Those above MaxSpace carry a job's own messages.
const (
	MaxSpace        = CollectiveSpace - 1
	CollectiveSpace = wire.ClosingSpace - 1
	ClosingSpace    = wire.ClosingSpace
)

// NoticeBit marks a tag of CollectiveSpace as that of a message for Engine.OnNotice.
const NoticeBit = 1 << 63

// An Envelope addresses a message.
type Envelope struct {
	Peer    int
	Tag     uint64
	Space   uint32
	Confirm bool
	// Synchronous has the send complete only when a receive has taken the message.
	Synchronous bool
	Data        uint64
	// More says that further messages follow at once, so that this one may wait to share a packet.
	More bool
}

// A Match selects messages.
type Match struct {
	Peer   int
	Tag    uint64
	Ignore uint64
	Space  uint32
}

// A Status describes a message.
type Status struct {
	Peer  int
	Tag   uint64
	Len   int
	Space uint32
	Data  uint64
	Claim Claim
	Loan  Loan
	Value uint64
}

// describe sets the fields that every message has. A composite literal would be built on the stack and
// copied in wider moves, which stall until its stores have retired: a tenth of a short message's cost.
func (s *Status) describe(peer int, tag uint64, size int, space uint32, data uint64) {
	s.Peer = peer
	s.Tag = tag
	s.Len = size
	s.Space = space
	s.Data = data
}

// A Claim stands for a message that has been taken out of matching. Zero is none.
type Claim uint64

// An Event is a peer's arrival or, if Err is set, its departure.
type Event struct {
	Peer int
	Addr string
	Err  error
}

// An Observer knows more of the peers than the engine does, as a job knows its ranks. It is
// called in the middle of the engine's work, and may call only Dial, WaitsForAnyPeer and FailAnyPeer.
type Observer interface {
	PeerDeparted(peer int, cause error)
	// PeerRetired says that a peer has called Retire.
	PeerRetired(peer int)
	// AdmitAnyPeer is asked before a receive from AnyPeer starts to wait. An error fails the receive.
	AdmitAnyPeer() error
	// ExplainUnknown returns the error for a number that was never a peer's.
	ExplainUnknown(peer int) error
	// ExplainDial returns a better error for a failed dial than the engine's, or nil.
	ExplainDial(peer int, addr string, cause error) error
}

// An Engine is the message layer of one endpoint.
type Engine struct {
	// DialKey is the key that a new channel would have.
	DialKey wire.KeyID
	// OnNotice, if set, is told of each notice. It must not call the engine.
	OnNotice func(*Status)

	stats    Stats
	limits   Limits
	onEvent  func(Event)
	observer Observer      // nil if there is none
	clock    time.Duration // dates operations and unpaid messages
	closed   bool
	retired  bool
	failure  error // of the device

	peers    peerTable
	ops      operations
	matcher  matcher
	stalls   stallTracker
	offers   offers
	pool     credit.Pool
	store    messageStore
	loans    loanTable
	regions  regionTable
	services [wire.Services]Service
	record   wire.Record // the one that a session is handling
	copies   int         // of short messages that wait for credit, for all peers
}

// New returns an engine. onEvent must not call it.
func New(limits Limits, packets Packets, onEvent func(Event)) *Engine {
	e := &Engine{limits: limits, onEvent: onEvent}
	e.peers.byNumber = map[int]*Peer{}
	e.regions.byKey = map[uint64]*region{}
	e.ops.engine = e
	e.matcher.engine = e
	e.stalls.engine = e
	e.offers.engine = e
	e.loans.packets = packets
	e.pool.Init(credit.Limits{Bytes: limits.Unexpected, Departed: limits.Departed, Envelopes: limits.Envelopes})
	return e
}

// Salt makes the claims and loans of other engines unlikely to be taken for ours.
func (e *Engine) Salt(random uint16) {
	e.store.claims.Salt = random
	e.loans.lent.Salt = random
}

// Observe gives the engine an observer.
func (e *Engine) Observe(o Observer) { e.observer = o }

// KeepMatches sets Limits.KeepMatches.
func (e *Engine) KeepMatches() { e.limits.KeepMatches = true }

// SetClock gives the time with which operations are dated until the next call.
func (e *Engine) SetClock(now time.Duration) { e.clock = now }

// NeedsStallChecks reports whether CheckStalls should be called now and then, because a peer waits for
// credit, an offer for room, or a receive for a peer that may stall.
func (e *Engine) NeedsStallChecks() bool { return e.LacksRoom() || e.stalls.needsChecks() }

// LacksRoom reports whether a peer's send waits that a larger pool would let complete.
func (e *Engine) LacksRoom() bool { return e.pool.AnyStarved() || e.offers.crowdedOut.Len() > 0 }

// CheckStalls does what no record will prompt, because peers have fallen silent.
func (e *Engine) CheckStalls() {
	e.pool.Relieve()
	e.stalls.check()
	e.offers.retry()
}
