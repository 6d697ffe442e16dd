package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// Receive handles datagrams, and may overwrite them. A bad one is counted and dropped.
func (s *Station) Receive(now time.Duration, datagrams []device.Datagram) {
	s.now = now
	for len(datagrams) > 0 {
		s.deferred.finish()
		s.arrivals++
		d := &datagrams[0]
		taken := 1
		switch kind := wire.KindOf(d.Payload); {
		case d.ICMP != device.NoICMP:
			s.receiveICMP(d)
		case kind == wire.KindOrdered || kind == wire.KindBulk:
			taken = s.receiveRun(datagrams)
		case kind == wire.KindHello:
			s.listener.receiveHello(d.Payload, addrsOf(d))
		default:
			s.receiveReply(d.Payload, addrsOf(d))
		}
		datagrams = datagrams[taken:]
	}
}

// receiveRun handles the first datagram, which is a packet, with those that continue it. It returns their number.
func (s *Station) receiveRun(datagrams []device.Datagram) (taken int) {
	a := &s.arrival
	d := &datagrams[0]
	parsed := a.header.Parse(d.Payload)
	if !parsed || len(d.Payload) > s.config.MaxPayload {
		s.Stats.Malformed++
		return 1
	}
	c := s.conns.find(a.header.Conn)
	if c == nil || c.session == nil {
		s.receiveUnconnected(d)
		return 1
	}
	received := &c.acks.lanes[a.header.Lane]
	body := c.session.opener.bodyOf(a.header.Lane, d.Payload)
	number, fresh := received.expand(a.header.Number)
	switch {
	case body == nil:
		s.Stats.Malformed++
		return 1
	case !fresh:
		s.Stats.Repeated++
		return 1
	case number < received.next(): // It fills a gap, so the next number may not be fresh.
		datagrams = datagrams[:1]
	}
	run := a.collect(datagrams, number, body)
	var opened int
	if a.header.Lane == wire.Bulk {
		opened = c.receiveBulk(run, d)
	} else {
		opened = c.openOrdered(run, d)
	}
	if opened < len(run) {
		s.Stats.Forged++
		return opened + 1
	}
	return opened
}

// receiveUnconnected handles a packet for no connection, which may confirm a half-open one.
func (s *Station) receiveUnconnected(d *device.Datagram) {
	header := &s.arrival.header
	h := s.listener.halfOpen.byID[header.Conn]
	if h == nil {
		s.Stats.Unknown++
		if s.conns.byID[header.Conn] == nil {
			s.listener.sendReset(header, addrsOf(d))
		}
		return
	}
	s.arrival.ecn = d.ECN
	none := ackRanges{floor: firstNumber}
	number, fresh := none.expand(header.Number)
	body := h.session.opener.bodyOf(header.Lane, d.Payload)
	run := []cipherJob{{Frame: d.Payload, Plain: body, Number: number}}
	authentic := body != nil && fresh && header.Lane == wire.Ordered && h.session.opener.open(wire.Ordered, run) == 1
	if !authentic {
		s.Stats.Forged++
		return
	}
	c := s.listener.confirm(h)
	if c != nil {
		c.receiveOrdered(run, d)
	}
}

// openOrdered takes a run of the ordered lane, and returns how many of its packets were authentic.
// d is the first of its datagrams, and says where they all came from.
func (c *Conn) openOrdered(run []cipherJob, d *device.Datagram) (opened int) {
	s := c.station
	// Writing to a frame would take its cache lines from the core that filled it.
	if !s.config.Trusted && !s.InPlace {
		layOut(run, s.arrival.plain)
	}
	opened = c.session.opener.open(wire.Ordered, run)
	next := c.in.next
	for rest := run[:opened]; len(rest) > 0 && c.state != gone; {
		rest = rest[c.receiveOrdered(rest, d):]
		if len(rest) > 0 {
			s.deferred.finish()
		}
	}
	if c.early.Len() > 0 && c.in.next != next {
		c.landEarlyPieces()
	}
	return opened
}

// receiveOrdered takes the first of some authentic packets, with those that only add to its stream
// data. It returns their number.
func (c *Conn) receiveOrdered(run []cipherJob, d *device.Datagram) (taken int) {
	s := c.station
	header := &s.arrival.header
	number := run[0].Number
	var frames wire.Frames
	parsed := frames.Parse(run[0].Plain)
	if !parsed {
		s.Stats.Malformed++
		return 1
	}
	if c.state == dialing {
		c.establish()
	}
	c.liveness.onPacket()
	// Path probes count as a move too: on a new path with a smaller MTU, they may be all that arrives.
	if d.Peer != c.Addr() && frames.Path == nil {
		c.onNewSource(header, number, d)
	}
	taken = 1
	switch {
	case frames.Path != nil:
		c.acks.lanes[wire.Ordered].add(number, 1, s.now)
		c.receivePathFrame(frames.Path, addrsOf(d))
	case frames.Probing != nil:
		c.acks.lanes[wire.Ordered].add(number, 1, s.now)
		c.paths.onFrame(frames.Probing, d.RSSMiss, s.now)
	default:
		if !header.ViaKernel { // a GSO batch comes through the kernel whatever its port
			c.paths.reporter.onPacket(d.RSSMiss)
			if header.RSSMiss {
				c.paths.onPeerRSSMiss(s.now)
			}
		}
		taken = c.receiveFrames(run, &frames)
	}
	s.countReceived(taken)
	return taken
}

func (s *Station) countReceived(packets int) {
	s.Stats.PacketsReceived += uint64(packets)
	if s.arrival.header.ViaKernel {
		s.Stats.FromTrains += uint64(packets)
	}
}

// receiveFrames takes the ACK frames of a run's first packet, and its stream data or ping.
func (c *Conn) receiveFrames(run []cipherJob, frames *wire.Frames) (taken int) {
	s := c.station
	// The ACK that comes with a reply can wait if it frees nothing that the sender is short of.
	deferAck := len(frames.Acks[wire.Ordered]) == wire.MinAckLen && frames.Acks[wire.Bulk] == nil && frames.Data != nil &&
		frames.Feedback == nil && c.recovery.inFlight() == 1 && !c.recovery.windowFull() && c.out.segments.Len() == 1 && !c.out.wasFull
	if deferAck {
		s.deferred = deferredAck{conn: c, ack: [wire.MinAckLen]byte(frames.Acks[wire.Ordered]), at: s.now}
	}
	hasFeedback := frames.Feedback != nil && run[0].Number >= c.acks.lanes[wire.Ordered].next()
	if hasFeedback {
		c.receiveFeedback(frames.Feedback)
	}
	for lane, ack := range frames.Acks {
		if ack != nil && !deferAck {
			c.receiveAck(wire.Lane(lane), ack, s.now)
		}
	}
	if hasFeedback {
		c.validateECN(frames.Feedback)
	}
	taken = 1
	if frames.Data != nil {
		taken = c.receiveStream(run, frames)
	}
	if frames.Eliciting && taken > 0 {
		c.noteArrival(run[:taken])
	}
	switch {
	case taken == 0:
		s.Stats.Deferred++
	case frames.Unhurried:
		c.scheduleAck(wire.Ordered, run[:taken], unhurriedAckDelay)
	case frames.Eliciting:
		c.scheduleAck(wire.Ordered, run[:taken], ackDelay)
	default:
		c.acks.lanes[wire.Ordered].add(run[0].Number, 1, s.now)
	}
	if !deferAck {
		c.resume()
	}
	return max(taken, 1)
}

// receiveStream takes the stream data of a run's first packet, and of those that continue it.
// It returns how many packets it has accepted.
func (c *Conn) receiveStream(run []cipherJob, frames *wire.Frames) (accepted int) {
	s := c.station
	offset := wire.Expand(frames.Offset, c.in.next)
	for data := frames.Data; data != nil; {
		// A closing connection drops records, so it must not acknowledge those of a peer that still cares.
		refused := c.state == closing && !s.arrival.header.Closing && !c.Settled()
		if refused || !c.in.receive(&s.segments, offset, data) {
			break
		}
		accepted++
		if accepted == len(run) {
			break
		}
		offset += uint64(len(data))
		data = frames.StreamAfter(run[0].Plain, run[accepted].Plain, uint32(offset))
	}
	s.carried += uint64(accepted)
	return accepted
}

// scheduleAck has some packets with consecutive numbers acknowledged within a delay, or at once if they
// ask for that or are marked (RFC 9000, section 13.2.1).
func (c *Conn) scheduleAck(lane wire.Lane, run []cipherJob, delay time.Duration) {
	if c.station.arrival.ecn == device.CE {
		delay = 0
	}
	for i := range run {
		if wire.HasAckNow(run[i].Frame) {
			delay = 0
		}
	}
	c.acknowledge(lane, run[0].Number, len(run), delay)
}

func (c *Conn) acknowledge(lane wire.Lane, number packetNumber, count int, delay time.Duration) {
	switch c.state {
	case gone:
		return
	case closing:
		delay = 0
	}
	c.acks.onEliciting(lane, number, count, delay, c.station.now)
	if c.acks.due {
		c.makeReady()
	}
	c.wakeBy(c.acks.deadline)
}

// resume acts on the room that acknowledgements have made.
func (c *Conn) resume() {
	if c.out.end-c.out.confirmed > maxBacklog {
		c.fail(errBacklog)
		return
	}
	writable := c.handler != nil && c.out.becameWritable(&c.station.segments, &c.recovery.controller)
	if writable {
		c.handler.Writable()
	}
	if c.out.ready() || c.bulkReady() || c.state == closing {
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
