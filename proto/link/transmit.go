package link

import (
	"crypto/aes"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// Batch is the most packets that one Transmit sends, so that receiving goes on
	// meanwhile. At an MTU of 1500 it is the longest train.
	Batch = 44
	// HoldDelay is how long a record may wait for others to share its packet, and holdPackets
	// how many full packets may wait to share a system call.
	HoldDelay   = 100 * time.Microsecond
	holdPackets = 16
)

// Pending reports whether Transmit has something to do.
func (s *Station) Pending() bool { return s.ready.Len() > 0 || s.wantsTime }

func (s *Station) hold(c *Conn) {
	s.held.PushBack(&c.heldNode, c)
	if s.releaseAt == Never {
		s.releaseAt = s.now + HoldDelay
		s.deadline = min(s.deadline, s.releaseAt)
	}
}

// Release lets the records go that were waiting for company.
func (s *Station) Release() {
	if s.releaseAt != Never {
		s.release()
	}
}

func (s *Station) release() {
	s.releaseAt = Never
	for c := s.held.Front(); c != nil; c = s.held.Front() {
		c.heldNode.Unlink()
		if c.out.tail != nil {
			c.out.push = true
			c.makeReady()
		}
	}
}

// Hurry sends a lone packet of records, if that is all there is to send, without
// waiting to be told the time. Transmit must follow at once, and dates the packet.
func (s *Station) Hurry() {
	c := s.ready.Front()
	if s.ready.Len() != 1 || c.state != open || c.out.segments.Len() > 2 || !c.out.ready() || !c.maySendStream() {
		return
	}
	if c.sendOn(c.path, singly, wire.Ordered) {
		s.hurried = &c.flights[wire.Ordered]
	}
}

// Transmit queues a batch of packets on the device, from the connections in turn,
// and returns their number.
func (s *Station) Transmit(now time.Duration) (sent int) {
	s.now = now
	if s.wantsTime {
		if s.wantsTime = false; now >= s.releaseAt {
			s.release()
		}
	}
	if s.hurried != nil {
		s.hurried.dateLast(now)
		s.hurried = nil
	}
	for turns := s.ready.Len(); turns > 0 && sent < Batch; turns-- {
		c := s.ready.Front()
		if c == nil {
			break
		}
		n, more := c.transmit(Batch - sent)
		sent += n
		if more {
			s.ready.PushBack(&c.readyNode, c)
		} else {
			c.readyNode.Unlink()
		}
		if c.state == closing {
			c.finishClosing()
		}
	}
	return sent
}

// transmit sends up to budget packets, and reports whether it could send more.
func (c *Conn) transmit(budget int) (sent int, more bool) {
	if c.state == dialing && c.dial == nil {
		c.startDial()
		return 1, false // so that a Transmit starts no more than a batch of key exchanges
	}
	if c.session == nil {
		return 0, false
	}
	for {
		// Behind a round of scouts, an acknowledgement could find a short queue full every time.
		if c.errand && !c.ackDue && !c.runErrands() {
			return sent, true
		}
		lane, ok := c.nextLane()
		if !ok || sent == budget {
			return sent, ok
		}
		n := 0
		if train := c.trainFor(lane); train != nil {
			n = c.sendTrain(train, lane, budget-sent)
		} else if c.sendOn(c.path, singly, lane) {
			n = 1
		}
		if sent += n; n == 0 {
			return sent, true
		}
	}
}

// sendOn sends a lane's next packet, unless the path has no frame for it.
func (c *Conn) sendOn(path device.Path, by way, lane wire.Lane) bool {
	switch frame := path.Frame(); {
	case frame == nil:
		return false
	case lane == wire.Bulk:
		c.sendBulk(path, by, frame)
	default:
		c.sendOrdered(path, by, frame)
	}
	return true
}

// maySendStream lets the ordered lane have one packet in flight even when bulk fills
// the window, so that a short message waits only for what is already on its way.
func (c *Conn) maySendStream() bool {
	f := &c.flights[wire.Ordered]
	return f.inFlight == 0 || f.probeDue || c.inFlight() < c.congestion.packets()
}

// nextLane picks the lane of the next packet. When both have data they alternate.
func (c *Conn) nextLane() (lane wire.Lane, ok bool) {
	switch {
	case c.ackDue || c.flights[wire.Ordered].probeDue:
		return wire.Ordered, true
	case c.flights[wire.Bulk].probeDue:
		return wire.Bulk, true
	}
	stream, bulk := c.out.ready(), c.bulk.ready()
	switch {
	case !stream && !bulk:
		return 0, false
	case c.inFlight() >= c.congestion.packets():
		c.congestion.limited = true
		return wire.Ordered, stream && c.maySendStream()
	case stream && (!bulk || c.lastLane == wire.Bulk):
		return wire.Ordered, true
	}
	return wire.Bulk, true
}

// sendOrdered sends what is due on the ordered lane. All that the packet does not
// need is done after it has left, since a reply's latency ends there.
func (c *Conn) sendOrdered(path device.Path, by way, frame []byte) {
	s, f := c.station, &c.flights[wire.Ordered]
	body := frame[wire.OrderedHeaderLen : c.mtu.payload-sealLen]
	n, g, eliciting := c.putAcks(body), (*segment)(nil), true
	if n == 0 && by == byTrain { // so that all of its packets have the size of the first
		n = len(c.histories[wire.Ordered].appendLastRun(body[:0], wire.Ordered, s.now))
	}
	if c.out.ready() && c.maySendStream() {
		if g = c.out.peek(); len(g.data) > c.mtu.cut {
			c.split(g)
		}
	}
	switch head := n + wire.StreamHeaderLen; {
	case g != nil && head <= channel.Headroom && head+len(g.data) <= len(body):
		body = g.framed(body[:n])
	case g == nil && f.probeDue:
		body = body[:n+wire.PutPing(body[n:])]
	default: // any segment follows in a packet of its own
		body, g, eliciting = body[:n], nil, false
		s.Stats.AcksSent++
	}
	more := g != c.out.tail || c.bulk.unsent.Len() > 0
	header := wire.Header{Lane: wire.Ordered, AckNow: eliciting && c.wantsAck(f, more), ViaKernel: by == byTrain, OtherPort: c.steered()}
	size := c.seal(frame, &header, body)
	path.Send(size)
	if !more && s.ready.Len() == 1 {
		s.network.Flush()
	}
	c.acknowledged()
	if g != nil && c.out.take() {
		s.Stats.Resent++
	}
	c.track(wire.Ordered, sentPacket{inFlight: eliciting, way: by, size: size, segment: g})
}

// sendBulk sends a piece or, as a probe with nothing to repeat, an empty packet.
func (c *Conn) sendBulk(path device.Path, by way, frame []byte) {
	header, packet := wire.Header{Lane: wire.Bulk, ViaKernel: by == byTrain, OtherPort: c.steered()}, sentPacket{inFlight: true, way: by}
	var payload []byte
	if c.bulk.ready() {
		// Whole cipher blocks seal faster than the few more bytes that would fit.
		size := (c.mtu.payload - wire.BulkHeaderLen - c.session.sealer.trailerLen()) &^ (aes.BlockSize - 1)
		t, p, again := c.bulk.take(size)
		header.Transfer, header.Offset = t.id, uint64(p.offset)
		packet.piece, payload = p, t.data[p.offset:][:p.size]
		if again {
			c.station.Stats.Resent++
		}
	}
	c.station.Stats.BulkSent++
	header.AckNow = c.wantsAck(&c.flights[wire.Bulk], c.bulk.ready() || c.out.ready())
	packet.size = c.seal(frame, &header, payload)
	path.Send(packet.size)
	c.track(wire.Bulk, packet)
}

// wantsAck reports whether the sender would stall if the acknowledgement of its next
// packet were delayed. more says that others wait behind that packet.
func (c *Conn) wantsAck(f *flight, more bool) bool {
	inFlight, window := c.inFlight()+1, c.congestion.packets()
	return f.probeDue || c.state == closing || more && (inFlight >= window || inFlight == window/2 && c.outgrows(window))
}

// outgrows reports whether what is queued may not all go before an acknowledgement comes.
func (c *Conn) outgrows(window int) bool {
	return c.bulk.unsent.Len() > 0 || c.bulk.lost.Len() > 0 || c.out.segments.Len()+c.flights[wire.Bulk].inFlight >= window
}

// seal builds a packet under the lane's next number, which track must then use up.
func (c *Conn) seal(frame []byte, header *wire.Header, payload []byte) (size int) {
	number := c.flights[header.Lane].next()
	header.Conn, header.Number, header.Closing = c.session.peer.Conn, uint32(number), c.state == closing
	header.RSSMiss = c.steering.astray == astrayRun
	header.Put(frame)
	return c.session.sealer.seal(frame, header.Len(), payload, header.Lane, number)
}

func (c *Conn) track(lane wire.Lane, packet sentPacket) {
	f := &c.flights[lane]
	packet.sentAt, packet.detoured = c.station.now, c.detoured()
	f.add(packet)
	if packet.inFlight {
		f.probeDue, c.lastLane = false, lane
		c.congestion.peak = max(c.congestion.peak, c.inFlight())
		c.wakeBy(f.deadline(&c.rtt))
	}
	c.station.Stats.PacketsSent++
}
