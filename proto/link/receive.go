package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Receive handles one datagram, and may overwrite it. A bad one is counted and dropped.
func (s *Station) Receive(now time.Duration, d *device.Datagram) {
	s.catchUp()
	s.now, s.astray = now, d.RSSMiss
	s.arrivals++
	if d.ICMP != device.NoICMP {
		s.receiveBounce(d)
		return
	}
	switch wire.KindOf(d.Payload) {
	case wire.KindOrdered, wire.KindBulk:
		s.receivePacket(d)
	case wire.KindHello:
		s.receiveHello(d.Payload, addrsOf(d))
	default:
		s.receiveReply(d.Payload, addrsOf(d))
	}
}

func (s *Station) receivePacket(d *device.Datagram) {
	packet := d.Payload
	var header wire.Header
	if !header.Parse(packet) || len(packet) > s.config.MaxPayload {
		s.Stats.Malformed++
		return
	}
	if header.ViaKernel {
		s.Stats.FromTrains++
	}
	c := s.recent
	if c == nil || c.id != header.Conn {
		if c = s.byID[header.Conn]; c == nil || c.session == nil {
			s.receiveStray(&header, d)
			return
		}
		s.recent = c
	}
	payload, ok := c.session.payloadOf(&header, packet)
	if !ok {
		s.Stats.Malformed++
		return
	}
	number, fresh := c.histories[header.Lane].expand(header.Number)
	switch {
	case !fresh:
		s.Stats.Repeated++
	case header.Lane == wire.Bulk:
		c.receiveBulk(&header, number, d, payload)
	default:
		// Writing to the frame would take its cache lines from the core that filled it.
		if !s.config.Trusted && !s.InPlace {
			payload = s.opened[:len(payload)]
		}
		if c.session.opener.open(payload, packet, wire.OrderedHeaderLen, wire.Ordered, number) {
			c.receiveOrdered(&header, number, d, payload)
		} else {
			s.Stats.Forged++
		}
	}
}

// payloadOf returns what lies between a packet's header and trailer.
func (s *session) payloadOf(header *wire.Header, packet []byte) ([]byte, bool) {
	end := len(packet) - s.opener.trailerLen()
	if end < header.Len() {
		return nil, false
	}
	return packet[header.Len():end], true
}

// receiveStray handles a packet for no connection, which may confirm an offer.
func (s *Station) receiveStray(header *wire.Header, d *device.Datagram) {
	packet := d.Payload
	o := s.offers.byID[header.Conn]
	if o == nil {
		s.Stats.Unknown++
		if s.byID[header.Conn] == nil {
			s.sendReset(header.Conn, addrsOf(d))
		}
		return
	}
	first := history{floor: firstNumber}
	number, fresh := first.expand(header.Number)
	payload, ok := o.session.payloadOf(header, packet)
	if !ok || !fresh || header.Lane != wire.Ordered ||
		!o.session.opener.open(payload, packet, wire.OrderedHeaderLen, wire.Ordered, number) {
		s.Stats.Forged++
		return
	}
	if c := s.confirm(o); c != nil {
		c.establish()
		c.receiveOrdered(header, number, d, payload)
	}
}

func (c *Conn) receiveOrdered(header *wire.Header, number packetNumber, d *device.Datagram, payload []byte) {
	s := c.station
	var frames wire.Frames
	if !frames.Parse(payload) {
		s.Stats.Malformed++
		return
	}
	if c.state == dialing {
		c.establish()
	}
	s.Stats.PacketsReceived++
	c.liveness.heard = true
	if frames.Path != nil {
		c.record(header, number, false)
		c.receivePathFrame(frames.Path, addrsOf(d))
		return
	}
	// Scouts count too: on a new path with a smaller MTU, they may be all that arrives.
	if d.Peer != c.addr {
		c.noteSource(header, number, d)
	}
	if frames.Survey != nil {
		c.record(header, number, false)
		c.receiveSurvey(frames.Survey)
		return
	}
	if (s.astray || header.RSSMiss || c.steering.astray != 0) && !header.ViaKernel {
		c.noteSteering(header)
	}
	late := c.putOff(&frames)
	for lane, ack := range frames.Acks {
		if ack != nil && !late {
			c.receiveAck(&c.flights[lane], ack)
		}
	}
	// Records that no handler will see are not acknowledged while the peer still cares.
	unwelcome := c.state == closing && !header.Closing && c.out.segments.Len() > 0
	if frames.Data == nil || !unwelcome && c.receiveStream(wire.Expand(frames.Offset, c.in.next), frames.Data) {
		c.record(header, number, frames.Eliciting)
	} else {
		s.Stats.Deferred++
	}
	if !late {
		c.resume()
	}
}

// A lateAck is an acknowledgement that came with a message, and that nothing waits
// for. It is dealt with after the step, by which time the reply may be on its way.
type lateAck struct {
	conn *Conn
	ack  [wire.MinAckLen]byte
	at   time.Duration
}

func (c *Conn) putOff(frames *wire.Frames) bool {
	ack := frames.Acks[wire.Ordered]
	if len(ack) != wire.MinAckLen || frames.Acks[wire.Bulk] != nil || frames.Data == nil ||
		c.inFlight() != 1 || c.out.segments.Len() != 1 || c.out.wasFull || c.congestion.window < 2 {
		return false
	}
	c.station.late = lateAck{c, [wire.MinAckLen]byte(ack), c.station.now}
	return true
}

func (s *Station) catchUp() {
	if s.late.conn != nil {
		s.receiveLateAck()
	}
}

func (s *Station) receiveLateAck() {
	c := s.late.conn
	s.applyLateAck()
	s.late.conn = nil
	c.resume()
}

// applyLateAck calls no handler, and does nothing the second time.
func (s *Station) applyLateAck() {
	c, now := s.late.conn, s.now
	s.now = s.late.at
	c.receiveAck(&c.flights[wire.Ordered], s.late.ack[:])
	s.now = now
}

// resume acts on the room that acknowledgements have made.
func (c *Conn) resume() {
	o := &c.out
	if o.end-o.confirmed() > maxBacklog {
		c.fail(errHoarding)
		return
	}
	if o.wasFull && c.handler != nil && !c.Full() {
		o.wasFull = false
		c.handler.Writable()
	}
	if o.ready() || c.bulk.ready() || c.state == closing {
		c.makeReady()
	}
}

// receiveBulk opens a piece straight into the receive buffer where it can.
func (c *Conn) receiveBulk(header *wire.Header, number packetNumber, d *device.Datagram, payload []byte) {
	s := c.station
	place, verdict := []byte(nil), channel.Discard
	if c.state == open && len(payload) > 0 {
		place, verdict = c.handler.Landing(header.Transfer, header.Offset, len(payload))
	}
	if verdict == channel.Later {
		s.Stats.Deferred++
		return
	}
	if verdict == channel.Direct {
		payload = place
	}
	if !c.session.opener.open(payload, d.Payload, wire.BulkHeaderLen, wire.Bulk, number) {
		s.Stats.Forged++
		return
	}
	if verdict == channel.Verified {
		copy(place, payload)
	}
	s.Stats.PacketsReceived++
	c.liveness.heard = true
	if d.Peer != c.addr {
		c.noteSource(header, number, d)
	}
	c.record(header, number, true)
	if verdict != channel.Discard {
		c.handler.Landed(header.Transfer, header.Offset, len(payload))
	}
}
