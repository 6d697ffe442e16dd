package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Receive handles one datagram, and may overwrite it. A bad one is counted and dropped.
func (s *Station) Receive(now time.Duration, d *device.Datagram) {
	s.deferred.finish()
	s.now = now
	s.arrivals++
	switch kind := wire.KindOf(d.Payload); {
	case d.ICMP != device.NoICMP:
		s.receiveICMP(d)
	case kind == wire.KindOrdered || kind == wire.KindBulk:
		s.receivePacket(d)
	case kind == wire.KindHello:
		s.listener.receiveHello(d.Payload, addrsOf(d))
	default:
		s.receiveReply(d.Payload, addrsOf(d))
	}
}

func (s *Station) receivePacket(d *device.Datagram) {
	var header wire.Header
	parsed := header.Parse(d.Payload)
	if !parsed || len(d.Payload) > s.config.MaxPayload {
		s.Stats.Malformed++
		return
	}
	if header.ViaKernel {
		s.Stats.FromTrains++
	}
	c := s.conns.find(header.Conn)
	if c == nil || c.session == nil {
		s.receiveUnconnected(&header, d)
		return
	}
	body := c.session.opener.bodyOf(header.Lane, d.Payload)
	number, fresh := c.acks.lanes[header.Lane].expand(header.Number)
	switch {
	case body == nil:
		s.Stats.Malformed++
	case !fresh:
		s.Stats.Repeated++
	case header.Lane == wire.Bulk:
		c.receiveBulk(&header, number, d, body)
	default:
		// Writing to the frame would take its cache lines from the core that filled it.
		if !s.config.Trusted && !s.InPlace {
			body = s.opened[:len(body)]
		}
		opened := c.session.opener.open(wire.Ordered, []cipherJob{{Frame: d.Payload, Plain: body, Number: number}})
		if opened == 0 {
			s.Stats.Forged++
			return
		}
		c.receiveOrdered(&header, number, d, body)
	}
}

// receiveUnconnected handles a packet for no connection, which may confirm a half-open one.
func (s *Station) receiveUnconnected(header *wire.Header, d *device.Datagram) {
	h := s.listener.halfOpen.byID[header.Conn]
	if h == nil {
		s.Stats.Unknown++
		if s.conns.byID[header.Conn] == nil {
			s.listener.sendReset(header.Conn, addrsOf(d))
		}
		return
	}
	none := ackRanges{floor: firstNumber}
	number, fresh := none.expand(header.Number)
	body := h.session.opener.bodyOf(header.Lane, d.Payload)
	authentic := body != nil && fresh && header.Lane == wire.Ordered &&
		h.session.opener.open(wire.Ordered, []cipherJob{{Frame: d.Payload, Plain: body, Number: number}}) == 1
	if !authentic {
		s.Stats.Forged++
		return
	}
	c := s.listener.confirm(h)
	if c != nil {
		c.receiveOrdered(header, number, d, body)
	}
}

// receiveOrdered takes an authentic packet of the ordered lane.
func (c *Conn) receiveOrdered(header *wire.Header, number packetNumber, d *device.Datagram, body []byte) {
	s := c.station
	var frames wire.Frames
	parsed := frames.Parse(body)
	if !parsed {
		s.Stats.Malformed++
		return
	}
	if c.state == dialing {
		c.establish()
	}
	s.Stats.PacketsReceived++
	c.liveness.onPacket()
	// Path probes count as a move too: on a new path with a smaller MTU, they may be all that arrives.
	if d.Peer != c.Addr() && frames.Path == nil {
		c.onNewSource(header, number, d)
	}
	switch {
	case frames.Path != nil:
		c.acks.lanes[wire.Ordered].add(number, s.now)
		c.receivePathFrame(frames.Path, addrsOf(d))
	case frames.Probing != nil:
		c.acks.lanes[wire.Ordered].add(number, s.now)
		c.paths.onFrame(frames.Probing, d.RSSMiss, s.now)
	default:
		if !header.ViaKernel { // a GSO batch comes through the kernel whatever its port
			c.paths.reporter.onPacket(d.RSSMiss)
			if header.RSSMiss {
				c.paths.onPeerRSSMiss(s.now)
			}
		}
		c.receiveFrames(header, number, &frames)
	}
}

// receiveFrames takes the ACK frames of a packet, and its stream data or ping.
func (c *Conn) receiveFrames(header *wire.Header, number packetNumber, frames *wire.Frames) {
	s := c.station
	// The ACK that comes with a reply can wait if it frees nothing that the sender is short of.
	deferAck := len(frames.Acks[wire.Ordered]) == wire.MinAckLen && frames.Acks[wire.Bulk] == nil && frames.Data != nil &&
		c.recovery.inFlight() == 1 && c.recovery.window >= 2 && c.out.segments.Len() == 1 && !c.out.wasFull
	if deferAck {
		s.deferred = deferredAck{conn: c, ack: [wire.MinAckLen]byte(frames.Acks[wire.Ordered]), at: s.now}
	}
	for lane, ack := range frames.Acks {
		if ack != nil && !deferAck {
			c.receiveAck(wire.Lane(lane), ack, s.now)
		}
	}
	accepted := true
	if frames.Data != nil {
		s.carried++
		// A closing connection drops records, so it must not acknowledge those of a peer that still cares.
		refused := c.state == closing && !header.Closing && !c.Settled()
		accepted = !refused && c.in.receive(&s.segments, wire.Expand(frames.Offset, c.in.next), frames.Data)
	}
	switch {
	case !accepted:
		s.Stats.Deferred++
	case frames.Unhurried:
		c.scheduleAck(header, number, unhurriedAckDelay)
	case frames.Eliciting:
		c.scheduleAck(header, number, ackDelay)
	default:
		c.acks.lanes[wire.Ordered].add(number, s.now)
	}
	if !deferAck {
		c.resume()
	}
}

// receiveBulk opens a piece straight into the receive buffer where it can.
func (c *Conn) receiveBulk(header *wire.Header, number packetNumber, d *device.Datagram, body []byte) {
	s := c.station
	var place []byte
	verdict := channel.Discard
	if c.state == open && len(body) > 0 {
		place, verdict = c.handler.Landing(header.Transfer, header.Offset, len(body))
	}
	if verdict == channel.Later {
		s.Stats.Deferred++
		return
	}
	if verdict == channel.Direct {
		body = place
	}
	opened := c.session.opener.open(wire.Bulk, []cipherJob{{Frame: d.Payload, Plain: body, Number: number}})
	if opened == 0 {
		s.Stats.Forged++
		return
	}
	if verdict == channel.Verified {
		copy(place, body)
	}
	s.Stats.PacketsReceived++
	c.liveness.onPacket()
	if d.Peer != c.Addr() {
		c.onNewSource(header, number, d)
	}
	c.scheduleAck(header, number, ackDelay)
	if verdict != channel.Discard {
		s.carried++
		c.handler.Landed(header.Transfer, header.Offset, len(body))
	}
}

func (c *Conn) scheduleAck(header *wire.Header, number packetNumber, delay time.Duration) {
	if header.AckNow || c.state == closing {
		delay = 0
	}
	c.acks.onEliciting(header.Lane, number, delay, c.station.now)
	if c.acks.due {
		c.makeReady()
	}
	c.wakeBy(c.acks.deadline)
}

// resume acts on the room that acknowledgements have made.
func (c *Conn) resume() {
	if c.out.end-c.out.confirmed() > maxBacklog {
		c.fail(errBacklog)
		return
	}
	writable := c.handler != nil && c.out.becameWritable(&c.station.segments)
	if writable {
		c.handler.Writable()
	}
	if c.out.ready() || c.bulk.ready() || c.state == closing {
		c.makeReady()
	}
}

// A deferredAck is an ACK frame that came with a message, and that nothing waits for. It is
// handled at the station's next step, by which time the reply may be on its way.
type deferredAck struct {
	conn *Conn // nil if there is none
	ack  [wire.MinAckLen]byte
	at   time.Duration
}

// apply calls no handler, and does nothing the second time.
func (a *deferredAck) apply() { a.conn.receiveAck(wire.Ordered, a.ack[:], a.at) }

func (a *deferredAck) finish() {
	if a.conn != nil {
		a.applyAndResume() // apart, so that the test above is inlined
	}
}

func (a *deferredAck) applyAndResume() {
	c := a.conn
	a.apply()
	a.conn = nil
	c.resume()
}
