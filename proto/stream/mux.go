package stream

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
)

// ackDelay is how long an acknowledgement waits for a frame to ride on.
const ackDelay = 500 * time.Microsecond

// A Conn carries the frames of many channels, reliably and in order.
type Conn interface {
	// Full reports that enough is queued. Mux.Writable is called when that is over.
	Full() bool
	// Send queues a copy of a frame for the endpoint at to, full or not.
	Send(to netip.AddrPort, f *Frame, when channel.Urgency)
}

// MuxConfig describes an endpoint's use of trunks.
type MuxConfig struct {
	Channels  *Set
	MaxRecord int
	Random    func([]byte)
	// Accept returns the handler of a channel that a peer opens, or nil to refuse it.
	Accept func(from netip.AddrPort, ch channel.Channel) channel.Handler
}

// A Mux holds an endpoint's channels, on any number of trunks.
type Mux struct {
	config   MuxConfig
	strands  map[strandKey]*stream
	recent   *stream
	staging  []byte // the payload being written
	outgoing Frame  // here, so that it does not escape to the heap

	stalled list.List[stream] // those that wait for room in their trunk
	owing   list.List[stream] // those that have consumed more than they have said
	ackAt   time.Duration
}

// A strandKey names a channel. An endpoint with several addresses has a trunk for each that a
// manager has dialed, and so may have as many channels to one peer.
type strandKey struct {
	trunk Conn
	addr  netip.AddrPort
}

// New returns a Mux with no channels.
func NewMux(config MuxConfig) *Mux {
	return &Mux{config: config, strands: map[strandKey]*stream{}, ackAt: never}
}

// Len returns the number of channels.
func (m *Mux) Len() int { return len(m.strands) }

// Dial opens a channel to the endpoint at addr.
func (m *Mux) Dial(trunk Conn, addr netip.AddrPort, handler channel.Handler) channel.Channel {
	s := m.add(trunk, addr)
	s.duct.Attach(handler)
	s.dialed = true
	s.sendOpen()
	return s.duct
}

func (m *Mux) add(trunk Conn, addr netip.AddrPort) *stream {
	if old := m.strands[strandKey{trunk, addr}]; old != nil {
		old.duct.Fail(errReplaced)
	}
	if m.staging == nil {
		m.staging = make([]byte, MaxPayload)
	}
	s := &stream{mux: m, trunk: trunk, addr: addr}
	var random [8]byte
	m.config.Random(random[:])
	s.nonce, s.duct = le.Uint64(random[:])|1, m.config.Channels.New(s)
	m.strands[strandKey{trunk, addr}] = s
	return s
}

// Receive takes a valid frame from the endpoint at from.
func (m *Mux) Receive(trunk Conn, from netip.AddrPort, f *Frame) {
	s := m.recent
	if s == nil || s.addr != from || s.trunk != trunk {
		s = m.strands[strandKey{trunk, from}]
		m.recent = s
	}
	switch {
	case f.Kind == KindOpen:
		m.receiveOpen(s, trunk, from, f)
	case s == nil:
	case f.Kind == KindClose:
		s.receiveClose(f)
	case s.open:
		s.receive(f)
	}
}

// Writable says that a trunk may have room again.
func (m *Mux) Writable() {
	for s := m.stalled.Front(); s != nil; s = m.stalled.Front() {
		s.stalledNode.Unlink()
		s.duct.Resume()
	}
}

// Fail ends the channels of a trunk that has failed.
func (m *Mux) Fail(trunk Conn, cause error) {
	for _, s := range m.on(trunk) {
		s.ended = true
		s.duct.Fail(cause)
	}
}

// on returns a trunk's channels in a fixed order, so that simulations replay.
func (m *Mux) on(trunk Conn) (found []*stream) {
	for _, s := range m.strands {
		if s.trunk == trunk {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *stream) int { return a.addr.Compare(b.addr) })
	return found
}

// Deadline returns when Tick must next be called.
func (m *Mux) Deadline() time.Duration {
	if m.ackAt == never && m.owing.Len() > 0 {
		return 0
	}
	return m.ackAt
}

// Tick sends the acknowledgements that have found nothing to ride on.
func (m *Mux) Tick(now time.Duration) {
	if now >= m.ackAt {
		for s := m.owing.Front(); s != nil; s = m.owing.Front() {
			s.send(KindAck, nil, channel.Now)
		}
		m.ackAt = never
	} else if m.ackAt == never && m.owing.Len() > 0 {
		m.ackAt = now + ackDelay
	}
}
