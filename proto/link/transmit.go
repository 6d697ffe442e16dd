package link

import (
	"crypto/aes"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// Batch is the most packets in a run. A Transmit starts no run once it has sent as many, so that
	// receiving goes on meanwhile.
	Batch = congestion.MaxBatch
	// HoldDelay is how long a record may wait for others to share its packet, and holdPackets
	// how many full packets may wait to share a system call.
	HoldDelay   = 100 * time.Microsecond
	holdPackets = 16
	// minGSOBatch is how many packets a run must have to cost less with GSO. On an idle connection
	// it is the time of arrival that counts, and the device may ask for more.
	minGSOBatch = 3
	// minGSORecord is the least mean size of records that go with GSO. For smaller ones the
	// packets are a small part of the cost, and they keep the shorter way.
	minGSORecord = 256
	// On an idle connection, splitRun packets or more go as two runs, so that the peer opens the first
	// while we seal the second. The first is the longer, since nothing overlaps the opening of the second.
	splitRun = 16
	// laneTurn is how many packets a lane sends in a row without GSO, while the other waits.
	laneTurn = 8
)

// A sendQueue decides which connection sends next.
type sendQueue struct {
	ready     list.List[Conn] // those that may have something to send, in the order of their turns
	held      list.List[Conn] // those whose last records wait for more to share their packet
	blocked   *Conn           // the last that its window or pacing held back
	releaseAt time.Duration
	// wantsTime says that a held packet has filled, so that a sender who never waits reads the clock.
	wantsTime bool
}

func (q *sendQueue) add(c *Conn) {
	if !c.links.ready.Linked() {
		q.ready.PushBack(&c.links.ready, c)
	}
}

// endTurn sends a connection to the back of the queue if it has more, and otherwise takes it out.
func (q *sendQueue) endTurn(c *Conn, more bool) {
	c.links.ready.Unlink()
	if more {
		q.add(c)
	}
}

func (q *sendQueue) remove(c *Conn) {
	c.links.ready.Unlink()
	c.links.held.Unlink()
	if q.blocked == c {
		q.blocked = nil
	}
}

// hold returns when release must be called.
func (q *sendQueue) hold(c *Conn, now time.Duration) time.Duration {
	q.held.PushBack(&c.links.held, c)
	q.releaseAt = min(q.releaseAt, now+HoldDelay)
	return q.releaseAt
}

func (q *sendQueue) askForTime() { q.wantsTime = true }

func (q *sendQueue) onTime(now time.Duration) {
	if q.wantsTime && now >= q.releaseAt {
		q.release()
	}
	q.wantsTime = false
}

func (q *sendQueue) release() {
	q.releaseAt = Never
	for c := q.held.Front(); c != nil; c = q.held.Front() {
		c.links.held.Unlink()
		if c.out.tail != nil {
			c.out.push()
			q.add(c)
		}
	}
}

// Pending reports whether Transmit has something to do.
func (s *Station) Pending() bool { return s.queue.ready.Len() > 0 || s.queue.wantsTime }

// Blocked reports whether records wait for the window or for pacing, on the connection that was last held back.
func (s *Station) Blocked() bool { return s.queue.blocked != nil && s.queue.blocked.out.ready() }

// MeasuresPaths reports whether congestion control has held a connection back. Receive then needs a time that
// was read after the datagrams were: an owner that lost its core in between would make paths look too fast.
func (s *Station) MeasuresPaths() bool { return s.queue.blocked != nil }

// Release lets the records go that were waiting for more to share their packet.
func (s *Station) Release() {
	if s.queue.releaseAt != Never {
		s.queue.release()
	}
}

// SendEarly sends a lone packet of records, if that is all there is to send, without waiting
// to be told the time. Transmit must follow at once, and sets the packet's send time.
func (s *Station) SendEarly() {
	c := s.queue.ready.Front()
	if s.queue.ready.Len() == 1 && c.state == open && c.out.unsentLen() <= c.paths.mtu.maxSegment && c.out.ready() && c.maySendOrdered() {
		s.packer.sendUntimed(c)
	}
}

// Transmit queues a batch of packets on the device, from the connections in turn,
// and returns their number.
func (s *Station) Transmit(now time.Duration) (sent int) {
	s.now = now
	s.queue.onTime(now)
	s.packer.onTime(now)
	for turns := s.queue.ready.Len(); turns > 0 && sent < Batch && s.queue.ready.Len() > 0; turns-- {
		c := s.queue.ready.Front()
		n, more := c.transmit(Batch-sent, now)
		sent += n
		s.queue.endTurn(c, more)
		if c.state == closing {
			c.finishClosing(now)
		}
	}
	return sent
}

// transmit sends runs until it has sent budget packets, and reports whether it could send more.
func (c *Conn) transmit(budget int, now time.Duration) (sent int, more bool) {
	if c.state == dialing && c.dial == nil {
		c.startDial(now)
		return 1, false // so that a Transmit starts no more than a batch of key exchanges
	}
	if c.session == nil {
		return 0, false
	}
	if c.recovery.inFlight() == 0 {
		c.recovery.peerWindow.onIdle(now)
	}
	p := &c.station.packer
	for {
		// An ACK goes first. Behind a round of path probes, it could find a short queue full every time.
		for c.paths.hasFrame() && !c.acks.due {
			queued := p.sendProbing(c)
			if !queued {
				return sent, true
			}
		}
		lane, ok := c.nextLane()
		if !ok || sent >= budget {
			return sent, ok
		}
		n := p.sendRun(c, lane, c.wantsGSO(lane) && c.paths.gsoPath(now) != nil)
		if n == 0 {
			return sent, true
		}
		sent += n
	}
}

// nextLane picks the lane of the next packet. When both have data they take turns.
func (c *Conn) nextLane() (lane wire.Lane, ok bool) {
	switch {
	case c.acks.due || c.recovery.lanes[wire.Ordered].probeDue:
		return wire.Ordered, true
	case c.recovery.lanes[wire.Bulk].probeDue:
		return wire.Bulk, true
	}
	stream, bulk := c.out.ready(), c.bulkReady()
	switch {
	case !stream && !bulk:
		if !c.recovery.windowFull() {
			c.recovery.controller.OnNothingToSend()
		}
		return 0, false
	case !c.recovery.maySend(c.station.now):
		c.onHeldBack()
		return wire.Ordered, stream && c.maySendOrdered()
	case stream && (!bulk || !c.turns.bulkIsOwed()):
		return wire.Ordered, true
	}
	return wire.Bulk, true
}

// maySendOrdered lets the ordered lane have one packet in flight whatever the window and pacing say,
// unless it is its own backlog that they hold up. A short message then waits only for what is already on its way.
func (c *Conn) maySendOrdered() bool {
	r := &c.recovery
	l := &r.lanes[wire.Ordered]
	passes := l.inFlight == 0 && (c.out.unsentLen() <= c.paths.mtu.maxSegment || r.lanes[wire.Bulk].inFlight > 0)
	return passes || l.probeDue || r.maySend(c.station.now)
}

// onHeldBack tells the controller what packets wait for. An ACK or the timer will give the connection its next turn.
func (c *Conn) onHeldBack() {
	controller := &c.recovery.controller
	c.station.queue.blocked = c
	if c.recovery.windowFull() {
		controller.OnWindowFull()
		return
	}
	controller.OnPaced()
	if !c.paced {
		c.paced = true
		c.station.Stats.Paced++
	}
	c.wakeBy(controller.SendAt())
}

func (c *Conn) onPacingTimeout(now time.Duration) {
	if at := c.recovery.controller.SendAt(); now < at {
		c.wakeBy(at)
		return
	}
	c.paced = false
	c.makeReady()
}

func (c *Conn) bulkReady() bool { return c.bulk.ready(c.out.sent) }

// wantsGSO reports whether a lane's next run is new data, and long enough for GSO.
func (c *Conn) wantsGSO(lane wire.Lane) bool {
	r := &c.recovery
	unsent := c.batchableBytes(lane)
	fills := func(packets int) bool { return unsent > (packets-1)*c.paths.mtu.maxSegment }
	if !fills(minGSOBatch) || r.lanes[lane].probeDue || r.allowance(c.station.now) < minGSOBatch {
		return false
	}
	return r.inFlight() >= minGSOBatch || fills(c.paths.env.network.GSOThreshold())
}

// batchableBytes returns how much new data a lane has, or zero if its next run must go without GSO.
func (c *Conn) batchableBytes(lane wire.Lane) int {
	if lane == wire.Bulk {
		if c.bulk.lost.Len() > 0 {
			return 0
		}
		return c.bulk.Unsent()
	}
	unsent := c.out.unsentLen()
	if len(c.out.lost) > 0 || !c.out.ready() || unsent < minGSORecord*c.out.records {
		return 0
	}
	return unsent
}

// bulkStride returns the payload of a full bulk packet. Whole cipher blocks seal faster than the
// few more bytes that would fit.
func (c *Conn) bulkStride() int {
	return (c.paths.mtu.payload - wire.BulkHeaderLen - c.session.sealer.trailerLen()) &^ (aes.BlockSize - 1)
}

// paddingBeforeBulk returns the padding that makes an ordered packet with size bytes of frames the first
// of the GSO batch that follows it, or zero. On an idle lane the bytes cost less than a system call of its own.
func (c *Conn) paddingBeforeBulk(size int) int {
	if c.bulk.Front() == nil || c.recovery.lanes[wire.Bulk].inFlight > 0 || len(c.out.lost) > 0 {
		return 0
	}
	padding := wire.BulkHeaderLen + c.bulkStride() - wire.OrderedHeaderLen - size
	if padding < wire.MinPaddingLen || c.recovery.lanes[wire.Ordered].probeDue || !c.wantsGSO(wire.Bulk) || c.paths.gsoPath(c.station.now) == nil {
		return 0
	}
	return padding
}

// runLimit returns how many packets a lane's next run may have, of the size bytes that it could send.
func (c *Conn) runLimit(lane wire.Lane, gso bool, size, stride int) int {
	r := &c.recovery
	if size <= stride || r.lanes[lane].probeDue {
		return 1
	}
	packets := (size-1)/stride + 1
	switch {
	case !gso && c.out.ready() && c.bulkReady():
		packets = min(packets, laneTurn)
	case packets >= splitRun && r.inFlight() < minGSOBatch:
		packets = min(packets*5/8+1, Batch-1) // The batch may have begun with a padded packet.
	}
	return max(1, min(packets, Batch, r.allowance(c.station.now)))
}

// askForAcks sets the flag on those packets of a run whose ACK the sender would stall without.
// more says that other packets wait behind the run.
func (c *Conn) askForAcks(lane wire.Lane, packets [][]byte, more bool) {
	r := &c.recovery
	last := len(packets) - 1
	if r.lanes[lane].probeDue || c.state == closing {
		wire.SetAckNow(packets[last])
	}
	if !more {
		return
	}
	room := r.room()
	if len(packets) >= room {
		wire.SetAckNow(packets[last])
	}
	// An ACK at half the window keeps the data flowing, if the rest may not fit in the window.
	half := (room+r.inFlight())/2 - r.inFlight() - 1
	if half < 0 || half > last {
		return
	}
	if c.bulk.hasMore() || c.out.unsentLen() >= room*c.paths.mtu.maxSegment {
		wire.SetAckNow(packets[half])
	}
}
