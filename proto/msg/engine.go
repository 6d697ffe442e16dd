// Package msg is the message layer: short, eager and rendezvous messages, tag
// matching and credits, over any channel.Channel.
//
// It has no goroutines and no clock. Operations start with a call on the Engine, and
// finish in that call or in a later one from a channel. Nothing here is safe for
// concurrent use.
package msg

import (
	"math"
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/match"
)

// Special peer numbers and tags.
const (
	AnyPeer = math.MinInt
	NoPeer  = math.MinInt + 1
	AnyTag  = ^uint64(0)
)

// Limits bounds what an engine holds.
type Limits struct {
	Unexpected int // bytes for messages that have no receive yet, and credit for more
	Message    int // the size of the largest message that peers may send us
	Eager      int // the size of the largest message that is sent unasked
	Departed   int // bytes for the unread messages of departed peers, before those take from Unexpected
	Sends      int // the backlog for each peer
	Held       int // bytes of buffers for short messages that found no credit
	Envelopes  int // announced messages that have no receive yet
	Abandoned  int // abandoned receives that stay posted
	Discards   int // older ones that are remembered by a count; up to twice as many are

	// KeepMatches has a receive from AnyPeer wait for a peer that stalls or is slow.
	KeepMatches bool
}

// DefaultLimits returns the limits that the manual states.
func DefaultLimits() Limits {
	return LimitsFor(64 << 20)
}

// LimitsFor returns the default limits for a pool of the given size.
func LimitsFor(unexpected int) Limits {
	// No host has more memory than this, and the arithmetic of credit cannot overflow below it.
	unexpected = min(unexpected, 1<<56)
	return Limits{
		Unexpected: unexpected,
		Message:    math.MaxInt,
		Eager:      32 << 10,
		Departed:   max(4*unexpected, 16<<20),
		Sends:      1 << 20,
		Held:       8 << 20,
		Envelopes:  1 << 21,
		Abandoned:  1 << 14,
		Discards:   1 << 19,
	}
}

// An Envelope addresses a message.
type Envelope struct {
	Peer    int
	Tag     uint64
	Space   uint32
	Confirm bool
	Data    uint64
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

// A Claim stands for a message that has been taken out of matching. Zero is none.
type Claim uint64

// An Event is a peer's arrival or, if Err is set, its departure.
type Event struct {
	Peer int
	Addr string
	Err  error
}

// An Engine is the message layer of one endpoint.
type Engine struct {
	// OnNotice, if set, is told of each notice. It must not call the engine.
	OnNotice func(*Status)

	stats    Stats
	limits   Limits
	packets  Packets
	onEvent  func(Event)
	closed   bool
	retired  bool
	draining bool // Drain has been called
	band     band
	failure  error         // of the device
	clock    time.Duration // dates operations and unpaid messages
	// progress changes whenever the program receives, which a closing peer asks about.
	progress uint64

	peers    map[int]*Peer
	known    list.List[Peer] // the same, in order
	recent   *Peer           // the last that SendNow looked up
	nextPeer int
	departed fifo.Queue[*Peer]
	// departedWithMessages counts the departed peers whose messages have not all been received.
	departedWithMessages int
	unreported           error // the first undelivered message of a peer that has been forgotten

	expectation expectation
	posted      match.Receives[Op]
	unexpected  match.Messages[content, Peer]
	anyReceives list.List[Op] // those posted for AnyPeer
	abandoned   list.List[Op] // those posted to swallow a message, the oldest first
	discards    discards
	stalls      stalls
	completed   list.List[Op] // those for NextCompleted
	listeners   list.List[Op] // waiting for completed to hold something
	named       slot.Table[Op]
	claims      slot.Table[message]
	regions     slot.Table[region]
	keyed       map[uint64]*region
	loans       slot.Table[buffer]
	borrowers   int // posted receives that want a loan
	held        int

	reservedEnvelopes int
	creditors         list.List[Peer] // those that hold credit, the longest unchecked first
	starved           list.List[Peer] // those that were told that there is none

	ops     pool.Pool[Op]
	details pool.Pool[detail]
	cells   pool.Pool[cell]
	buffers pool.Pool[buffer]
}

// New returns an engine. onEvent must not call it.
func New(limits Limits, packets Packets, onEvent func(Event)) *Engine {
	return &Engine{limits: limits, packets: packets, onEvent: onEvent, peers: map[int]*Peer{}}
}

// Salt makes the claims and loans of other engines unlikely to be taken for ours.
func (e *Engine) Salt(random uint16) { e.claims.Salt, e.loans.Salt = random, random }

// Stats counts an engine's messages.
type Stats struct {
	ShortSent          uint64 `json:"short_sent"`
	EagerSent          uint64 `json:"eager_sent"`
	RendezvousSent     uint64 `json:"rendezvous_sent"`
	ShortReceived      uint64 `json:"short_received"`
	EagerReceived      uint64 `json:"eager_received"`
	RendezvousReceived uint64 `json:"rendezvous_received"`
	// Unexpected counts messages that arrived before their receive.
	Unexpected uint64 `json:"unexpected"`
	// CreditStalls counts the times that a sender had to ask for credit, and
	// Demoted the messages that went by rendezvous for lack of it.
	CreditStalls uint64 `json:"credit_stalls"`
	Demoted      uint64 `json:"demoted"`
	// Unpaid counts the short messages that left without credit. Each counts as short or as
	// demoted once the peer has answered.
	Unpaid uint64 `json:"unpaid"`
	// Revoked counts the receives from AnyPeer that were taken from a silent peer for another.
	Revoked uint64 `json:"revoked"`
	// Prefetched counts the messages of slow peers that were moved into the pool, to free such a receive.
	Prefetched uint64 `json:"prefetched"`
	// Accesses counts the operations on remote memory that we started, and
	// AccessesServed those that peers made on ours.
	Accesses       uint64 `json:"accesses"`
	AccessesServed uint64 `json:"accesses_served"`
	// SentInPlace and ReceivedInPlace count the loans that needed no copy.
	SentInPlace     uint64 `json:"sent_in_place"`
	ReceivedInPlace uint64 `json:"received_in_place"`

	// The rest are present amounts.
	Peers           int `json:"peers"`
	Requests        int `json:"requests"`         // operations, until their results are collected
	Sends           int `json:"sends"`            // sends and accesses that have not completed
	Buffers         int `json:"buffers"`          // loans, and copies of messages that wait for credit
	Queued          int `json:"queued"`           // messages that wait for a receive
	Envelopes       int `json:"envelopes"`        // those whose payload is still at the sender
	UnexpectedBytes int `json:"unexpected_bytes"` // the charge of the others
	DepartedBytes   int `json:"departed_bytes"`   // the part of that from peers that have gone
	PromisedBytes   int `json:"promised_bytes"`   // credit that peers hold
	CreditBytes     int `json:"credit_bytes"`     // credit that we hold
}

// Stats returns the counters.
func (e *Engine) Stats() Stats {
	stats := e.stats
	stats.Requests, stats.Queued, stats.Buffers = e.ops.Out, e.unexpected.Len(), e.buffers.Out
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		stats.CreditBytes += p.wallet.credit
	}
	return stats
}

// Peers returns the number of peers that have not departed.
func (e *Engine) Peers() int { return e.stats.Peers }
