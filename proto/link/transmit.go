package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// Batch is the most packets that one Transmit sends, so that receiving goes on meanwhile.
	Batch = congestion.MaxBatch
	// HoldDelay is how long a record may wait for others to share its packet, and holdPackets
	// how many full packets may wait to share a system call.
	HoldDelay   = 100 * time.Microsecond
	holdPackets = 16
	// minGSOBatch is how many full packets a message must make to be faster with GSO.
	minGSOBatch = 4
)

// A sendQueue decides which connection sends next.
type sendQueue struct {
	ready     list.List[Conn] // those that may have something to send, in the order of their turns
	held      list.List[Conn] // those whose last records wait for more to share their packet
	blocked   *Conn           // the last whose window was full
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

// Blocked reports whether records wait for an ACK to open the window, on the connection that last found it full.
func (s *Station) Blocked() bool { return s.queue.blocked != nil && s.queue.blocked.out.ready() }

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
	if s.queue.ready.Len() == 1 && c.state == open && c.out.segments.Len() <= 2 && c.out.ready() && c.recovery.maySendOrdered() {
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

// transmit sends up to budget packets, and reports whether it could send more.
func (c *Conn) transmit(budget int, now time.Duration) (sent int, more bool) {
	if c.state == dialing && c.dial == nil {
		c.startDial(now)
		return 1, false // so that a Transmit starts no more than a batch of key exchanges
	}
	if c.session == nil {
		return 0, false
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
		if !ok || sent == budget {
			return sent, ok
		}
		var n int
		if c.wantsGSO(lane) && c.paths.gsoPath(now) != nil {
			n = p.sendGSO(c, lane, budget-sent)
		} else {
			n = p.sendBatch(c, lane, false, budget-sent)
		}
		if n == 0 {
			return sent, true
		}
		sent += n
	}
}

// nextLane picks the lane of the next packet. When both have data they alternate.
func (c *Conn) nextLane() (lane wire.Lane, ok bool) {
	switch {
	case c.acks.due || c.recovery.lanes[wire.Ordered].probeDue:
		return wire.Ordered, true
	case c.recovery.lanes[wire.Bulk].probeDue:
		return wire.Bulk, true
	}
	stream, bulk := c.out.ready(), c.bulk.ready()
	switch {
	case !stream && !bulk:
		return 0, false
	case c.recovery.windowFull():
		c.recovery.controller.OnWindowFull()
		c.station.queue.blocked = c
		return wire.Ordered, stream && c.recovery.maySendOrdered()
	case stream && (!bulk || c.lastLane == wire.Bulk):
		return wire.Ordered, true
	}
	return wire.Bulk, true
}

// hasNewData reports whether a lane's next packet has data that is not being resent, and room in the window.
func (c *Conn) hasNewData(lane wire.Lane) bool {
	switch {
	case c.recovery.lanes[lane].probeDue || c.recovery.windowFull():
		return false
	case lane == wire.Bulk:
		return c.bulk.ready() && c.bulk.lost.Len() == 0
	}
	return c.out.ready() && c.out.lost.Len() == 0
}

// wantsGSO reports whether a lane's next packets belong to a message that is long enough for GSO.
func (c *Conn) wantsGSO(lane wire.Lane) bool {
	if lane == wire.Ordered {
		return c.out.whole >= minGSOBatch && c.hasNewData(lane)
	}
	return c.hasNewData(lane) && len(c.bulk.Front().Data) > minGSOBatch*c.paths.mtu.maxSegment
}

// wantsAck reports whether the sender would stall if the ACK of its next packet were delayed.
// more says that other packets wait behind that one.
func (c *Conn) wantsAck(lane wire.Lane, more bool) bool {
	r := &c.recovery
	switch inFlight := r.inFlight() + 1; {
	case r.lanes[lane].probeDue || c.state == closing:
		return true
	case more && inFlight == r.window/2:
		// An ACK at half the window keeps the data flowing, if the rest may not fit in the window.
		return c.bulk.Front() != nil || c.bulk.lost.Len() > 0 || c.out.segments.Len()+r.lanes[wire.Bulk].inFlight >= r.window
	default:
		return more && inFlight >= r.window
	}
}
