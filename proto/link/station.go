// Package link turns datagrams into reliable, sealed channels: handshake, packet
// numbers, acknowledgement, loss recovery and congestion control.
//
// It has no sockets, goroutines, clock or randomness of its own. Packets and time
// go in; packets, calls to handlers and one deadline come out.
package link

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Never is the deadline when there is none. Times count from any fixed moment.
const Never = time.Duration(math.MaxInt64)

// Config describes a station. Every field must be set, unless it says otherwise.
type Config struct {
	Key     [32]byte
	Trusted bool // check packets with a CRC instead of sealing them
	// Name differs between stations that share a key, and is the same after a restart.
	Name string
	// MaxPayload, Backlog and Queues are the device's.
	MaxPayload, Backlog, Queues int
	// MaxPeers is the number of connections at which new ones are refused.
	MaxPeers int
	// PeerTimeout is how long an open connection may go unanswered, and DialTimeout how long
	// a dial may. A DialTimeout of zero stands for PeerTimeout.
	PeerTimeout, DialTimeout time.Duration
	// Random fills its argument with secret random bytes.
	Random func([]byte)
	// Taken, which may be nil, reports whether another station on the device uses an id.
	Taken func(wire.ConnID) bool
	// Admit, which may be nil, returns a further reason to refuse a peer, or zero.
	Admit func(Applicant) wire.Refusal
	// Accept returns the handler for a connection that a peer has made.
	Accept func(*Conn) channel.Handler
	// Moved, which may be nil, is told that an open connection has followed its peer from an address.
	Moved func(c *Conn, from netip.AddrPort)
}

// A Station holds the connections of one port and key. A connection is its id: several may
// lead to one address, and each follows its peer to a new one.
//
// Its owner repeats: Receive for each datagram that has arrived, Tick, Transmit.
// It may pause until Deadline while nothing arrives and nothing is Pending.
type Station struct {
	Stats Stats
	// InPlace has Receive leave the records of a packet in the datagram that brought them.
	InPlace bool

	config      Config
	network     device.Sender
	keyID       wire.KeyID
	incarnation uint64
	tokens      tokenMaker
	shut        bool
	referral    uint16
	now         time.Duration
	arrivals    uint64 // counts datagrams

	conns  list.List[Conn]
	byID   map[wire.ConnID]*Conn
	recent *Conn // the last found in byID

	searches searches

	opened  []byte // the payload of the ordered packet at hand
	astray  bool   // the datagram at hand is
	late    lateAck
	hurried *flight // whose last packet has no date yet

	ready list.List[Conn] // those that may have something to send
	held  list.List[Conn] // those whose last records wait for company
	// wantsTime says that a held packet has filled, so that a sender who never waits reads the clock.
	wantsTime bool

	timers    timerHeap
	deadline  time.Duration // no later than any timer, releaseAt or the next sweep
	releaseAt time.Duration
	sweeper   sweeper

	// Segments are held by outgoing streams (sendSegments in all, but at least
	// minSegments each, plus answers) and by stashes of early arrivals (stashSegments).
	segments  pool.Pool[segment]
	stashed   int
	transfers pool.Pool[transfer]
	surveys   pool.Pool[survey]
	scratch   [32]byte // for refusals and resets

	wildcard device.Wildcard // network, if it is one
	// byAddr is for what names no id of ours: hellos, resets and ICMP errors.
	byAddr multimap.Map[netip.AddrPort, *Conn]

	hellos   helloQueue
	offers   offers
	welcomes map[wire.Token][]byte // of the connections that peers have made, by their hello's echo
	// Each has its own limit, so that a flood of stale packets does not hold up new dials.
	helloAnswers, resets rateLimit
}

// NewStation returns a station that sends through network.
func NewStation(config Config, network device.Sender) (*Station, error) {
	tokens, err := newTokenMaker(&config)
	if err != nil {
		return nil, err
	}
	config.DialTimeout = cmp.Or(config.DialTimeout, config.PeerTimeout)
	s := &Station{
		config: config, network: network, keyID: keyIDOf(&config.Key), tokens: tokens,
		byID: map[wire.ConnID]*Conn{}, byAddr: multimap.Map[netip.AddrPort, *Conn]{},
		offers: newOffers(), welcomes: map[wire.Token][]byte{}, searches: searches{},
		opened: make([]byte, config.MaxPayload), deadline: Never, releaseAt: Never, sweeper: sweeper{nextAt: Never},
	}
	s.wildcard, _ = network.(device.Wildcard)
	s.incarnation = s.random()
	return s, nil
}

// Add returns a new connection to addr, with the handler that attach returns.
// It lies dormant until it is opened, from either end.
func (s *Station) Add(addr netip.AddrPort, attach func(*Conn) channel.Handler) *Conn {
	c := &Conn{station: s, addr: addr, wakeAt: Never, ackAt: Never}
	c.init()
	s.conns.PushBack(&c.node, c)
	s.byAddr.Add(addr, c)
	c.liveness.checkedAt = s.sweeper.clock
	s.startSweeping()
	c.handler = attach(c)
	return c
}

// A Route describes the way to a peer.
type Route struct {
	// AgreedPayload is the largest datagram that both ends take, and Payload the
	// largest that the path between them is thought to carry.
	AgreedPayload int           `json:"agreed_payload"`
	Payload       int           `json:"payload"`
	RoundTrip     time.Duration `json:"round_trip_ns"`
	// Steered says that we send from another port than our own, to hit the peer's
	// queue, and Astray that the peer's packets miss ours.
	Steered bool `json:"steered"`
	Astray  bool `json:"astray"`
	// Detour says that we send through the kernel, since direct frames were found not to arrive.
	Detour bool `json:"detour"`
}

// Route describes the oldest connection to addr, and reports false if none is open.
func (s *Station) Route(addr netip.AddrPort) (Route, bool) {
	c := s.openTo(addr)
	if c == nil {
		return Route{}, false
	}
	return c.Route()
}

// Route describes the connection, and reports false unless it is open.
func (c *Conn) Route() (Route, bool) {
	if c.state != open {
		return Route{}, false
	}
	return Route{c.maxPayload, c.mtu.payload, c.rtt.smoothed, c.steered(), c.steering.astray == astrayRun, c.detour.needed}, true
}

// Len returns the number of connections, those that linger included.
func (s *Station) Len() int { return s.conns.Len() }

// Buffers returns the number of segments and transfers in use.
func (s *Station) Buffers() int { return s.segments.Out + s.transfers.Out }

// Shut makes the station refuse new connections.
func (s *Station) Shut() {
	s.shut = true
	s.offers = newOffers()
}

func (s *Station) random() uint64 {
	var b [8]byte
	s.config.Random(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// newID returns an id that is not in use. Zero is left for "none".
func (s *Station) newID() wire.ConnID {
	for {
		if id := wire.ConnID(s.random()); id != 0 && !s.UsesID(id) && (s.config.Taken == nil || !s.config.Taken(id)) {
			return id
		}
	}
}

// Stats counts a station's packets.
type Stats struct {
	PacketsSent     uint64 `json:"packets_sent"`
	PacketsReceived uint64 `json:"packets_received"`
	// BulkSent and AcksSent count those of PacketsSent that were on the bulk lane,
	// and that held only acknowledgements.
	BulkSent uint64 `json:"bulk_sent"`
	AcksSent uint64 `json:"acks_sent"`
	// InTrains counts those that were left to the kernel to segment, and FromTrains the
	// datagrams that peers sent so. TrainsSuspended counts the times that a connection gave
	// trains up for a while, since they did not arrive.
	InTrains        uint64 `json:"in_trains"`
	FromTrains      uint64 `json:"from_trains"`
	TrainsSuspended uint64 `json:"trains_suspended"`
	// Resent counts packets whose content had been sent before, Lost those that were
	// found to be missing, and Probes those sent because an answer was overdue.
	Resent uint64 `json:"resent"`
	Lost   uint64 `json:"lost"`
	Probes uint64 `json:"probes"`
	// Scouts counts those that explored a path. Steered counts the times that a
	// connection changed its source port to hit the peer's queue, Shrunk those that it
	// found a smaller MTU on the way, and Detours those that it found only the kernel's
	// packets to arrive.
	Scouts  uint64 `json:"scouts"`
	Steered uint64 `json:"steered"`
	Shrunk  uint64 `json:"shrunk"`
	Detours uint64 `json:"detours"`
	// Migrations counts the times that a connection followed its peer to a new address.
	Migrations uint64 `json:"migrations"`

	// The rest count datagrams that were dropped.
	Malformed uint64 `json:"malformed"` // junk, or cut short
	Unknown   uint64 `json:"unknown"`   // for no connection of ours
	Forged    uint64 `json:"forged"`    // failed its seal or checksum
	Repeated  uint64 `json:"repeated"`  // a duplicate or a replay
	Refused   uint64 `json:"refused"`   // a hello that was turned down
	Deferred  uint64 `json:"deferred"`  // an early packet or a hello that found no room, and will be sent again
}
