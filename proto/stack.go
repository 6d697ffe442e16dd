// Package proto is xnic's protocol: the message layer of package msg on the
// connections of package link. It has no sockets, goroutines, clock or randomness
// of its own, so the same code runs on a NIC and in a simulation.
package proto

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
)

// A Stack is the protocol of one endpoint.
//
// Its owner starts operations on Messages, and repeats: Receive for each datagram
// that has arrived, Tick, Transmit. It calls Uncork whenever somebody waits, and may
// pause until Deadline while nothing arrives and nothing is Pending. To end, it calls
// Shutdown, and goes on until Finished.
type Stack struct {
	Messages    *msg.Engine
	Collectives coll.Executor
	Link        *link.Station
	Mux         *stream.Mux
	Channels    stream.Set
	// Local, if set, is tried first for each peer.
	Local Shortcut
	// Manager, if set, leads to a node manager, and takes the place of Link.
	Manager stream.Conn
	// Keep is the device's, if it has frames to lend.
	Keep func(*device.Datagram) device.Hold

	addr       netip.AddrPort
	maxRecord  int
	maxPeers   int
	banded     bool
	closing    bool
	nowhere    channel.Pipe     // behind the contacts that have no channel yet
	lendable   *device.Datagram // the one at hand, if a receive wants it
	self       *msg.Peer
	selfPipe   channel.Pipe
	checkAt    time.Duration // during a shutdown
	checkEvery time.Duration
	tendedAt   time.Duration

	contacts                 multimap.Map[netip.AddrPort, *contact]
	trunks                   multimap.Map[netip.AddrPort, *trunk]
	contactCount, trunkCount int
	fallbacks                fallbacks
}

// tendEvery is how often the message layer is tended, while it needs that.
const tendEvery = 50 * time.Millisecond

// selfBurst is how much of a message to itself an endpoint copies at a time.
const selfBurst = 256 << 10

// New returns the stack for the address addr of a device. It sets config.Admit, Accept and Moved.
// A shutdown gives up on a peer that makes no progress for config.DialTimeout.
func New(addr netip.AddrPort, network device.Sender, config link.Config, limits msg.Limits, onEvent func(msg.Event)) (*Stack, error) {
	config.DialTimeout = cmp.Or(config.DialTimeout, config.PeerTimeout)
	s := &Stack{
		addr: addr, maxRecord: link.MaxRecord(config.MaxPayload),
		checkAt: link.Never, checkEvery: config.DialTimeout / msg.Patience,
		maxPeers: config.MaxPeers, fallbacks: fallbacks{timeout: config.DialTimeout},
		contacts: multimap.Map[netip.AddrPort, *contact]{}, trunks: multimap.Map[netip.AddrPort, *trunk]{},
	}
	s.Channels.PeerTimeout = config.PeerTimeout
	s.Channels.DialTimeout = config.DialTimeout
	s.Mux = stream.NewMux(stream.MuxConfig{Channels: &s.Channels, MaxRecord: s.maxRecord, Random: config.Random, Accept: s.Accept})
	s.Messages = msg.New(limits, msg.Packets{Buffer: link.BufferSize(config.MaxPayload), Short: s.ShortLimit(), Keep: s.keep}, onEvent)
	s.Collectives.Messages, s.Messages.OnNotice = s.Messages, s.Collectives.Notice
	var salt [2]byte
	config.Random(salt[:])
	s.Messages.Salt(binary.LittleEndian.Uint16(salt[:]))
	config.Admit, config.Accept, config.MaxPeers = s.admit, s.accept, math.MaxInt
	config.Moved = s.moved
	var err error
	s.Link, err = link.NewStation(config, network)
	return s, err
}

// Addr returns the endpoint's address.
func (s *Stack) Addr() netip.AddrPort { return s.addr }

// MaxRecord returns the size of the largest record that fits one of our packets.
func (s *Stack) MaxRecord() int { return s.maxRecord }

// Peer returns the number of the peer at addr, and whether that is a new number.
// The connection is made when it is first needed.
func (s *Stack) Peer(addr netip.AddrPort) (number int, added bool) {
	if addr == s.addr {
		return s.Self(), false
	}
	c := s.contacts.First(addr)
	if c == nil {
		return s.newContact(addr).peer.Number(), true
	}
	c.endFallback() // the caller means this address, and no other that a name may have
	return c.peer.Number(), false
}

// PeersAt returns the departed peers at addr whose messages wait, and then the live ones.
func (s *Stack) PeersAt(addr netip.AddrPort) []int {
	numbers := s.Messages.Departed(addr.String())
	if addr == s.addr {
		return append(numbers, s.Self())
	}
	departed := len(numbers)
	for _, c := range s.contacts[addr] {
		numbers = append(numbers, c.peer.Number())
	}
	slices.Sort(numbers[departed:]) // one that has moved here may be older than the others
	return numbers
}

// Self returns the number under which the endpoint is its own peer.
func (s *Stack) Self() int {
	if s.self == nil {
		s.self = s.Messages.AddPeer(&s.selfPipe, s.addr.String())
		s.selfPipe = channel.Pipe{Near: s.self, Far: s.self, Record: s.maxRecord, Room: selfBurst, Burst: selfBurst}
		s.self.Opened()
		s.selfPipe.Deliver()
	}
	return s.self.Number()
}

// Band makes the stations at addrs, this one among them, the only peers there will
// be, each numbered by its index. It comes before there is any peer.
func (s *Stack) Band(addrs []netip.AddrPort) {
	for _, addr := range addrs {
		s.Peer(addr)
	}
	s.Messages.Band()
	s.banded = true
}

// IsSelf reports whether Self has returned peer.
func (s *Stack) IsSelf(peer int) bool { return s.self != nil && s.self.Number() == peer }

// ShortLimit returns the size of the largest message that fits one of our packets.
func (s *Stack) ShortLimit() int { return msg.ShortLimit(s.maxRecord) }

// Receive handles a datagram, and may overwrite it.
func (s *Stack) Receive(now time.Duration, d *device.Datagram) {
	if s.Keep == nil || !s.Messages.WantsFrames() {
		s.Link.Receive(now, d)
		return
	}
	s.Link.InPlace, s.lendable = true, d
	s.Link.Receive(now, d)
	s.Link.InPlace, s.lendable = false, nil
}

// keep holds the datagram at hand, unless payload came from a stash or a pipe instead.
func (s *Stack) keep(payload []byte) device.Hold {
	if d := s.lendable; d != nil && device.SameBuffer(payload, d.Payload) {
		return s.Keep(d)
	}
	return nil
}

// Uncork lets go of the messages that were held back because more would follow.
func (s *Stack) Uncork() { s.Link.Release() }

// FailDeserted is Messages.FailDeserted, once all that the endpoint has sent to itself has arrived.
func (s *Stack) FailDeserted(sought func(*msg.Op) bool) {
	if s.Messages.Deserted() && !s.selfPipe.Pending() {
		s.Messages.FailDeserted(sought)
	}
}

// Tick runs the timers that are due.
func (s *Stack) Tick(now time.Duration) {
	s.Messages.SetClock(now)
	if s.Link.Tick(now); s.Channels.Len() > 0 {
		s.Channels.Tick(now)
		s.Mux.Tick(now)
	}
	if s.fallbacks.dialing.Len() > 0 {
		s.fallbacks.tick(now)
	}
	if s.closing && s.Mux.Len() == 0 && len(s.trunks) > 0 {
		s.closeTrunks()
	}
	if now-s.tendedAt >= tendEvery && s.Messages.NeedsTending() {
		s.tendedAt = now
		s.Messages.Tend()
		s.FailDeserted(s.Messages.Awaited)
	}
	if now >= s.checkAt {
		s.checkAt = now + s.checkEvery
		s.Messages.CheckProgress()
	}
}

// Deadline returns when Tick must next be called.
func (s *Stack) Deadline() time.Duration {
	deadline := min(s.Link.Deadline(), s.checkAt, s.tendAt(), s.fallbacks.deadline())
	if s.Channels.Len() > 0 {
		return min(deadline, s.Channels.Deadline(), s.Mux.Deadline())
	} else if s.closing && len(s.trunks) > 0 {
		return 0
	}
	return deadline
}

func (s *Stack) tendAt() time.Duration {
	if s.Messages.NeedsTending() {
		return s.tendedAt + tendEvery
	}
	return link.Never
}

// Pending reports whether Transmit has something to do.
func (s *Stack) Pending() bool {
	return s.Link.Pending() || s.Collectives.Pending() || s.Channels.Pending() || s.selfPipe.Pending()
}

// Transmit queues a batch of packets on the device, and reports whether anything moved.
func (s *Stack) Transmit(now time.Duration) (moved bool) {
	if moved = s.selfPipe.Pending(); moved {
		s.selfPipe.Deliver()
	}
	if s.Collectives.Pending() {
		s.Collectives.Advance()
		moved = true
	}
	if s.Channels.Pending() {
		s.Channels.Transmit()
		moved = true
	}
	return s.Link.Transmit(now) > 0 || moved
}

// Shutdown starts closing.
func (s *Stack) Shutdown(now time.Duration) {
	s.closing = true
	s.Link.Shut()
	s.Messages.Shutdown()
	s.Collectives.Advance()
	s.checkAt = now
}

// Finished reports whether a shutdown has nothing left to do.
func (s *Stack) Finished() bool {
	return s.Link.Len() == 0 && s.Channels.Len() == 0 && s.Messages.Peers() == 0
}
