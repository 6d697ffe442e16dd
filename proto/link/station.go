// Package link turns datagrams into reliable, sealed channels: handshake, packet
// numbers, acknowledgement, loss recovery and congestion control.
//
// It has no sockets, goroutines, clock or randomness of its own. Packets and time
// go in; packets, calls to handlers and one deadline come out.
package link

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/flynn/noise"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Never is the deadline when there is none. Times count from any fixed moment.
const Never = time.Duration(math.MaxInt64)

// Config describes a station. Every field must be set, unless it says otherwise.
type Config struct {
	Key     Key  // the only one, until SetKeys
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
	// FakeKeyExchange is nil outside the simulator, where it takes the place of X25519 to save time.
	FakeKeyExchange func(private [32]byte) noise.DHFunc
	// Shard, which may be zero, is put in each connection id that the station picks.
	Shard wire.Shard
	// Taken, which may be nil, reports whether another station on the device uses an id.
	Taken func(wire.ConnID) bool
	// Admit, which may be nil, returns a further reason to refuse a peer, or zero.
	Admit func(Applicant) wire.Refusal
	// Accept returns the handler for a connection that a peer has made.
	Accept func(*Conn) channel.Handler
	// Moved, which may be nil, is told that an open connection has followed its peer from an address.
	Moved func(c *Conn, from netip.AddrPort)
}

func (c *Config) random() uint64 {
	var b [8]byte
	c.Random(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// A Station holds the connections of one port. A connection is its id: several may
// lead to one address, and each follows its peer to a new one.
//
// Its owner repeats: Receive with the datagrams that have arrived, Tick, Transmit.
// It may pause until Deadline while nothing arrives and nothing is Pending.
type Station struct {
	Stats Stats
	// InPlace has Receive leave the records of a packet in the datagram that brought them.
	InPlace bool
	// Unhurried lets peers hold their ACKs for milliseconds, so that their next data carries them. It suits
	// an owner that sleeps between frequent messages, and would be woken by each ACK that came alone.
	Unhurried bool

	config   Config
	network  device.Sender
	now      time.Duration
	arrivals uint64 // counts datagrams
	carried  uint64

	conns     connTable
	queue     sendQueue
	timers    timerQueue
	shares    backlogShares
	deferred  deferredAck
	segments  segmentPool
	transfers channel.TransferPool
	arrival   arrival
	acked     []runPart // the packets that the ACK frame being received acknowledges
	ackRanges [wire.MaxAckRuns]ranges.Range
	packer    packer

	sweeper    sweeper
	paths      pathEnv
	keys       keyRing
	handshaker handshaker
	listener   listener
}

// NewStation returns a station that sends through network.
func NewStation(config Config, network device.Sender) (*Station, error) {
	if !config.Shard.Valid() {
		return nil, fmt.Errorf("shard %+v needs at most %d bits, and an index that fits in them", config.Shard, wire.MaxShardBits)
	}
	config.DialTimeout = cmp.Or(config.DialTimeout, config.PeerTimeout)
	s := &Station{
		config:   config,
		network:  network,
		conns:    newConnTable(),
		queue:    sendQueue{releaseAt: Never},
		timers:   timerQueue{deadline: Never},
		shares:   backlogShares{backlog: config.Backlog},
		segments: segmentPool{bufferSize: BufferSize(config.MaxPayload)},
		arrival:  arrival{plain: make([]byte, max(config.MaxPayload, runBytes))},
		packer:   packer{head: make([]byte, config.MaxPayload)},
		sweeper:  sweeper{nextAt: Never},
	}
	s.paths = pathEnv{network: network, stats: &s.Stats, hosts: hostSearches{}, queues: config.Queues}
	s.listener = listener{station: s, halfOpen: newHalfOpenTable(), welcomes: map[wire.Token][]byte{}}
	s.handshaker = handshaker{config: &s.config, incarnation: config.random()}
	if err := s.SetKeys([]Key{config.Key}); err != nil {
		return nil, err
	}
	return s, nil
}

// Add returns a new connection to addr, with the handler that attach returns.
// It has the first key, and lies dormant until it is opened, from either end.
func (s *Station) Add(addr netip.AddrPort, attach func(*Conn) channel.Handler) *Conn {
	return s.add(addr, s.keys[0], attach)
}

func (s *Station) add(addr netip.AddrPort, key *stationKey, attach func(*Conn) channel.Handler) *Conn {
	c := &Conn{
		station: s, key: key, links: connLinks{wakeAt: Never}, sweptAt: s.sweeper.clock,
		out: newSendStream(firstOffset), acks: newAckState(), feedback: newFeedbackSender(&s.shares, s.now),
	}
	c.recovery.discard()
	c.paths = pathManager{options: device.PathOptions{To: addr, ECN: true}, owner: c, rtt: &c.recovery.rtt, env: &s.paths}
	s.conns.add(c)
	s.startSweeping()
	c.handler = attach(c)
	c.in = recvStream{next: firstOffset, consumer: c.handler}
	return c
}

// forget drops every reference to a connection that has ended.
func (s *Station) forget(c *Conn) {
	if s.deferred.conn == c {
		s.deferred = deferredAck{}
	}
	s.conns.remove(c)
	s.queue.remove(c)
	s.timers.cancel(c)
	s.listener.forget(c.answered)
}

// Len returns the number of connections, those that linger included.
func (s *Station) Len() int { return s.conns.all.Len() }

// Carried counts the packets sent and received that held data, and not only ACKs, pings or probes.
func (s *Station) Carried() uint64 { return s.carried }

// Buffers returns the number of segments and transfers in use.
func (s *Station) Buffers() int { return s.segments.Out + s.transfers.InUse() }

// InFlight returns how many bytes congestion control counts as in flight, on all connections.
func (s *Station) InFlight() (bytes int) {
	for c := range s.conns.all.All() {
		bytes += c.recovery.controller.InFlight()
	}
	return bytes
}

// Shut makes the station refuse new connections.
func (s *Station) Shut() { s.listener.shutDown() }

// ReferTo makes the station answer each hello for one of its keys with a referral.
func (s *Station) ReferTo(port uint16) { s.listener.referral = port }

// SetTimeouts replaces Config.PeerTimeout and Config.DialTimeout, for present connections too.
func (s *Station) SetTimeouts(peer, dial time.Duration) {
	s.config.PeerTimeout = peer
	s.config.DialTimeout = dial
}

// Probe pings the open connections to addr. It is for when a further channel comes from
// there: if the peer has forgotten the earlier ones, it answers with resets.
func (s *Station) Probe(addr netip.AddrPort) {
	for _, c := range s.conns.byAddr[addr] {
		if c.state == open {
			c.ping()
		}
	}
}

// UsesID reports whether a connection, which may be half-open, has the id.
func (s *Station) UsesID(id wire.ConnID) bool {
	return s.conns.byID[id] != nil || s.listener.halfOpen.byID[id] != nil
}

// newID returns an id that is not in use. Zero is left for "none".
func (s *Station) newID() wire.ConnID {
	for {
		id := wire.ConnID(s.config.random()).InShard(s.config.Shard)
		if id != 0 && !s.UsesID(id) && (s.config.Taken == nil || !s.config.Taken(id)) {
			return id
		}
	}
}

// Claims reports whether a datagram is surely for this one of several stations that share
// a device. ICMP errors and resets never are: each station checks them for itself.
func (s *Station) Claims(d *device.Datagram) bool {
	var header wire.Header
	var hello wire.Hello
	var reply wire.Reply
	switch {
	case d.ICMP != device.NoICMP:
		return false
	case header.Parse(d.Payload):
		return s.conns.find(header.Conn) != nil || s.UsesID(header.Conn)
	case hello.Parse(d.Payload):
		return s.HasKey(hello.Key)
	}
	return reply.Parse(d.Payload) && reply.Kind != wire.KindReset && s.conns.byID[reply.Conn] != nil
}

// IsHello reports whether a datagram asks for a connection.
func IsHello(d *device.Datagram) bool {
	return d.ICMP == device.NoICMP && wire.KindOf(d.Payload) == wire.KindHello
}
