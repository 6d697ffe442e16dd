package sim

import "time"

// A Cluster is hosts on a switch that never blocks or drops, each with one full-duplex
// port, and a core for each rank. It is simulated message by message, not packet by
// packet, so that it reaches hundreds of ranks. It shares nothing with package model:
// its times come from queues at cores and ports, and from who waits for whom.
type Cluster struct {
	BitsPerSecond float64
	// Network is the way between hosts, and Shared that within one.
	Network, Shared Way
	CopyPerByte     float64 // nanoseconds, to copy or to combine
	EagerLimit      int
}

// A Way is what a message costs, apart from its time in the ports.
type Way struct {
	Delay time.Duration
	// The core at each end pays these. PerByte is in nanoseconds.
	PerMessage time.Duration
	PerByte    float64
}

// A full packet has packetPayload bytes of a message, and packetOverhead of headers and tag.
const (
	packetPayload  = 1436
	packetOverhead = 1472 - packetPayload + frameOverhead
)

func scaled(size int, perByte float64) time.Duration { return time.Duration(float64(size) * perByte) }

func (w *Way) work(size int) time.Duration { return w.PerMessage + scaled(size, w.PerByte) }

func (c *Cluster) onWire(size int) time.Duration {
	packets := max(1, (size+packetPayload-1)/packetPayload)
	return scaled(size+packets*packetOverhead, 8e9/c.BitsPerSecond)
}

// A server is a core or one direction of a port. It takes messages in the order of their heads.
type server struct{ free time.Duration }

// A passage is when the first and the last packet of a message pass some point.
type passage struct{ head, tail time.Duration }

// serve passes a message on packet by packet. One takes it first, and all take it whole.
func (s *server) serve(in passage, first, whole time.Duration) passage {
	start := max(s.free, in.head)
	s.free = start + whole
	return passage{start + first, max(s.free, in.tail+min(first, whole-first))}
}

// spend has the server work for a while.
func (s *server) spend(now, work time.Duration) { s.free = max(s.free, now) + work }

// A transfer is a message that has been sent, or a receive that has been posted, or both.
type transfer struct {
	from, to *rank
	size     int
	posted   bool
	arrived  bool // an eager one's payload, or another's envelope
}

func (g *schedule) wayOf(p *transfer) *Way {
	if p.from.port == p.to.port {
		return &g.Shared
	}
	return &g.Network
}

// send starts a message. One that is not eager sends its envelope, and waits for a grant.
func (g *schedule) send(p *transfer) {
	if p.size <= g.EagerLimit {
		g.carry(p, func() { g.arrive(p) })
		return
	}
	p.from.unfinished++
	g.signal(p, p.from, p.to, func() { g.arrive(p) })
}

func (g *schedule) arrive(p *transfer) {
	p.arrived = true
	if p.posted {
		g.match(p)
	}
}

func (g *schedule) match(p *transfer) {
	if p.size <= g.EagerLimit {
		if p.size > packetPayload { // it was put together before it was matched
			p.to.core.spend(g.clock.Now, scaled(p.size, g.CopyPerByte))
		}
		g.finish(p.to)
		return
	}
	g.signal(p, p.to, p.from, func() {
		g.carry(p, func() {
			g.signal(p, p.to, p.from, func() { g.finish(p.from) })
			g.finish(p.to)
		})
	})
}

// signal sends a record with no payload. It costs both cores, but waits behind no transfer.
func (g *schedule) signal(p *transfer, from, to *rank, then func()) {
	way := g.wayOf(p)
	from.core.spend(g.clock.Now, way.PerMessage)
	g.clock.At(g.clock.Now+2*way.PerMessage+way.Delay, func() {
		to.core.spend(g.clock.Now-way.PerMessage, way.PerMessage)
		then()
	})
}

// carry takes a payload through the sender's core, both ports and the receiver's core.
func (g *schedule) carry(p *transfer, then func()) {
	way, packet := g.wayOf(p), min(p.size, packetPayload)
	land := func(at passage) {
		at = passage{at.head + way.Delay, at.tail + way.Delay}
		g.clock.At(at.head, func() { g.clock.At(p.to.core.serve(at, way.work(packet), way.work(p.size)).tail, then) })
	}
	sent := p.from.core.serve(passage{g.clock.Now, g.clock.Now}, way.work(packet), way.work(p.size))
	if way == &g.Shared {
		land(sent)
		return
	}
	first, whole := g.onWire(packet), g.onWire(p.size)
	g.clock.At(sent.head, func() {
		up := p.from.port.up.serve(sent, first, whole)
		g.clock.At(up.head, func() { land(p.to.port.down.serve(up, first, whole)) })
	})
}
