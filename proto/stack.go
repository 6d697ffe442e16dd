// Package proto is xnic's protocol: the message layer of package msg on the
// connections of package link. It has no sockets, goroutines, clock or randomness
// of its own, so the same code runs on a NIC and in a simulation.
package proto

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/job"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/socket"
	"github.com/xnic-net/xnic/proto/stream"
)

// A Stack is the protocol of one endpoint.
//
// Its owner starts operations on Messages, and repeats: Receive with the datagrams
// that have arrived, Tick, Transmit. It calls Uncork whenever somebody waits, and may
// pause until Deadline while nothing arrives and nothing is Pending. To end, it calls
// Shutdown, and goes on until Finished.
type Stack struct {
	Messages    *msg.Engine
	Collectives coll.Executor
	Sockets     socket.Table
	Calls       call.Table
	Job         *job.Job // nil unless the endpoint is a rank
	Link        *link.Station
	Mux         stream.Mux
	Channels    stream.Set
	// Local, if set, reaches peers on this host without the network. It is tried first.
	Local Dialer
	// Manager, if set, leads to a node manager, and takes the place of Link.
	Manager Dialer
	// Keep is the device's, if it has frames to lend.
	Keep func(*device.Datagram) device.Hold

	addr      netip.AddrPort
	shared    netip.AddrPort // zero unless the endpoint is one of several on an address
	refusing  bool           // new peers
	maxRecord int
	peers     peerTable
	trunks    *stream.TrunkTable
	dials     dialTimer
	self      *msg.Peer
	selfPipe  channel.Pipe
	noChannel channel.Pipe     // a placeholder for the peers that have not been dialed yet
	lendable  *device.Datagram // the datagram being received, if a receive may borrow it

	carried            uint64 // counts the Transmits that had work besides the link's
	closing            bool
	progressCheckAt    time.Duration // when a shutdown next checks the peers' progress
	progressCheckEvery time.Duration
	stallsCheckedAt    time.Duration
}

// stallCheckEvery is how often the message layer looks for stalled peers, while it needs to.
const stallCheckEvery = 50 * time.Millisecond

// selfBurst is how much of a message to itself an endpoint copies at a time.
const selfBurst = 256 << 10

// New returns the stack for the address addr of a device. It sets config.Admit, Accept and Moved.
// A shutdown gives up on a peer that makes no progress for config.DialTimeout.
func New(addr netip.AddrPort, network device.Sender, config link.Config, limits msg.Limits, onEvent func(msg.Event)) (*Stack, error) {
	config.DialTimeout = cmp.Or(config.DialTimeout, config.PeerTimeout)
	s := &Stack{
		addr:               addr,
		maxRecord:          link.MaxRecord(config.MaxPayload),
		peers:              newPeerTable(config.MaxPeers),
		dials:              dialTimer{timeout: config.DialTimeout},
		progressCheckAt:    link.Never,
		progressCheckEvery: config.DialTimeout / msg.ShutdownChecks,
	}
	s.trunks = stream.NewTrunkTable(s.newTrunkSession)
	s.Channels.PeerTimeout = config.PeerTimeout
	s.Channels.DialTimeout = config.DialTimeout
	s.Mux = stream.Mux{Channels: &s.Channels, MaxRecord: s.maxRecord, Random: config.Random}
	packets := msg.Packets{Buffer: link.BufferSize(config.MaxPayload), Short: s.ShortLimit(), Keep: s.keep}
	s.Messages = msg.New(limits, packets, onEvent)
	s.Sockets.Init(s.Messages)
	s.Calls.Init(s.Messages)
	s.Collectives.Messages = s.Messages
	s.Messages.OnNotice = s.Collectives.Notice
	var salt [2]byte
	config.Random(salt[:])
	s.Messages.Salt(binary.LittleEndian.Uint16(salt[:]))
	config.MaxPeers = math.MaxInt // admit applies the limit
	config.Admit = s.admit
	config.Accept = s.accept
	config.Moved = s.moved
	var err error
	s.Link, err = link.NewStation(config, network)
	if err != nil {
		return nil, err
	}
	s.Messages.DialKey = s.Link.DialKey()
	return s, nil
}

// Addr returns the endpoint's address.
func (s *Stack) Addr() netip.AddrPort { return s.addr }

// MaxRecord returns the size of the largest record that fits one of our packets.
func (s *Stack) MaxRecord() int { return s.maxRecord }

// Self returns the number under which the endpoint is its own peer.
func (s *Stack) Self() int {
	if s.self == nil {
		s.self = s.Messages.AddPeer(&s.selfPipe, s.addr.String())
		s.selfPipe = channel.Pipe{Near: s.self, Far: s.self, Record: s.maxRecord, Room: selfBurst, Burst: selfBurst}
		s.self.Key = s.Link.DialKey()
		s.self.Opened()
		s.selfPipe.Deliver()
	}
	return s.self.Number()
}

// JoinJob makes the stations at addrs, this one among them, the only peers there will
// be, each numbered by its index. It comes before there is any peer.
func (s *Stack) JoinJob(addrs []netip.AddrPort) {
	for _, addr := range addrs {
		s.Peer(addr)
	}
	s.Job = job.New(s.Messages, len(addrs))
	s.peers.freeze()
}

// IsSelf reports whether Self has returned peer.
func (s *Stack) IsSelf(peer int) bool { return s.self != nil && s.self.Number() == peer }

// ShortLimit returns the size of the largest message that fits one of our packets.
func (s *Stack) ShortLimit() int { return msg.ShortLimit(s.maxRecord) }

// Receive handles datagrams, and may overwrite them.
func (s *Stack) Receive(now time.Duration, datagrams []device.Datagram) {
	// A receive that may borrow a frame needs its message opened there, so those datagrams go one at a time.
	for s.Keep != nil && len(datagrams) > 0 && s.Messages.WantsFrames() {
		s.Link.InPlace = true
		s.lendable = &datagrams[0]
		s.Link.Receive(now, datagrams[:1])
		s.Link.InPlace = false
		s.lendable = nil
		datagrams = datagrams[1:]
	}
	s.Link.Receive(now, datagrams)
}

// keep holds the datagram being received, unless payload lies elsewhere, as in a reassembly buffer or a pipe.
func (s *Stack) keep(payload []byte) device.Hold {
	if d := s.lendable; d != nil && device.SameBuffer(payload, d.Payload) {
		return s.Keep(d)
	}
	return nil
}

// Uncork sends the messages that were held back because more would follow.
func (s *Stack) Uncork() {
	s.Mux.Release()
	s.Link.Release()
}

// Corks reports whether any peer gains by the holding of messages. Those in shared memory do not.
func (s *Stack) Corks() bool { return s.Link.Len() > 0 || s.Mux.Len() > 0 }

// FailWithoutSenders is Job.FailWithoutSenders, once all that the endpoint has sent to itself has arrived.
func (s *Stack) FailWithoutSenders(sought func(*msg.Op) bool) {
	if s.Job.NoSendersLeft() && !s.selfPipe.Pending() {
		s.Job.FailWithoutSenders(sought)
	}
}

// Tick runs the timers that are due.
func (s *Stack) Tick(now time.Duration) {
	s.Messages.SetClock(now)
	s.Link.Tick(now)
	s.Calls.Tick()
	if s.Channels.Len() > 0 {
		s.Channels.Tick(now)
		s.Mux.Tick(now)
	}
	if now >= s.dials.deadline() {
		s.dials.tick(now)
	}
	if s.closing && s.Mux.Len() == 0 {
		for t := range s.trunks.All() {
			t.Close()
		}
	}
	if now-s.stallsCheckedAt >= stallCheckEvery && (s.Messages.NeedsStallChecks() || s.Job.NoSendersLeft()) {
		s.stallsCheckedAt = now
		s.Messages.CheckStalls()
		s.FailWithoutSenders(s.Messages.Awaited)
	}
	s.Messages.BufferOffers()
	if now >= s.progressCheckAt {
		s.progressCheckAt = now + s.progressCheckEvery
		s.Messages.CheckProgress()
	}
}

// Deadline returns when Tick must next be called.
func (s *Stack) Deadline() time.Duration {
	deadline := min(s.Link.Deadline(), s.progressCheckAt, s.stallCheckAt(), s.Messages.OffersDueAt(), s.dials.deadline())
	if s.Channels.Len() > 0 {
		return min(deadline, s.Channels.Deadline(), s.Mux.Deadline())
	}
	if s.closing && s.trunks.Len() > 0 {
		return 0 // Tick has to close them
	}
	return deadline
}

func (s *Stack) stallCheckAt() time.Duration {
	if s.Messages.NeedsStallChecks() || s.Job.NoSendersLeft() {
		return s.stallsCheckedAt + stallCheckEvery
	}
	return link.Never
}

// Pending reports whether Transmit has something to do.
func (s *Stack) Pending() bool {
	return s.Link.Pending() || s.Collectives.Pending() || s.Channels.Pending() || s.selfPipe.Pending()
}

// Transmit queues a batch of packets on the device, and reports whether anything moved.
func (s *Stack) Transmit(now time.Duration) (moved bool) {
	if s.selfPipe.Pending() {
		s.selfPipe.Deliver()
		moved = true
	}
	if s.Collectives.Pending() {
		s.Collectives.Advance()
		moved = true
	}
	if s.Channels.Pending() {
		s.Channels.Transmit()
		moved = true
	}
	if moved {
		s.carried++
	}
	return s.Link.Transmit(now) > 0 || moved
}

// Carried returns a count that grows whenever data moves, and not with the link's own traffic.
func (s *Stack) Carried() uint64 { return s.carried + s.Link.Carried() }

// Shutdown starts closing.
func (s *Stack) Shutdown(now time.Duration) {
	s.closing = true
	s.StopAccepting()
	s.Messages.Shutdown()
	s.Collectives.Advance()
	s.progressCheckAt = now
}

// Finished reports whether a shutdown has nothing left to do.
func (s *Stack) Finished() bool {
	return s.Link.Len() == 0 && s.Channels.Len() == 0 && s.Messages.Peers() == 0
}
