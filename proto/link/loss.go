package link

import (
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// onSent records a run that is now in flight. overhead is what each of its packets adds to its data.
func (c *Conn) onSent(lane wire.Lane, data *span, overhead int, gso, unhurried bool) {
	run := c.recovery.onSent(lane, data, overhead, unhurried, c.station.now)
	run.gso = gso
	run.ecn = c.paths.options.ECN
	run.fallback = c.paths.options.ViaKernel
	if gso {
		c.station.Stats.InTrains += uint64(run.count)
	}
	c.turns.onSent(lane, run.count, c.bulk.hasMore())
	c.wakeBy(c.recovery.deadline(lane))
}

// receiveAck passes what an ACK frame shows from loss recovery to the other mechanisms.
func (c *Conn) receiveAck(lane wire.Lane, ack wire.Ack, now time.Duration) {
	s := c.station
	numbers := appendAcked(s.ackRanges[:0], ack, c.recovery.lanes[lane].next)
	c.paths.gso.onAckFrame(lane, numbers)
	if c.recovery.lanes[lane].lost.Len() > 0 {
		s.Stats.Late += uint64(c.recovery.findLate(lane, numbers, now))
	}
	if !c.recovery.isNews(lane, numbers) {
		return
	}
	s.acked = c.recovery.onAck(lane, numbers, ack.Delay(), now, s.acked[:0])
	for _, part := range s.acked {
		if lane == wire.Ordered && part.run.data.size > 0 {
			c.out.onAcked(&s.segments, &part.run.data, part.packets)
		}
		c.paths.onAcked(part, now)
		c.liveness.onAcked()
	}
	clear(s.acked) // A pointer left here would keep a whole queue of runs alive after it is trimmed.
	c.resendLost(lane, now)
	if len(s.acked) > 0 {
		c.recovery.endAck(now)
	}
	c.wakeBy(c.recovery.deadline(lane))
}

func (c *Conn) detectLoss(lane wire.Lane, now time.Duration) {
	c.resendLost(lane, now)
	c.wakeBy(c.recovery.deadline(lane))
}

func (c *Conn) resendLost(lane wire.Lane, now time.Duration) {
	for p, lost := c.recovery.nextLoss(lane, now); lost; p, lost = c.recovery.nextLoss(lane, now) {
		c.station.Stats.Lost++
		c.resend(p)
		c.paths.onLost(lane, p, lossWeight, now)
	}
}

// resend queues a packet's data for a new packet, once, and reports whether any is still wanted.
func (c *Conn) resend(p sentPacket) bool {
	run := p.run
	if run.data.size == 0 || run.requeued.has(p.index) {
		return false
	}
	run.requeued |= p.set()
	if run.data.transfer == 0 {
		return c.out.resend(p.bytes())
	}
	return c.bulk.resend(run.data.transfer, p.bytes())
}

// onLossTimeout handles a lane's loss timer or PTO. A PTO probe repeats the oldest data: if that
// was the only loss the probe repairs it, and its acknowledgement reveals any other (RFC 9002, section 6.2.4).
func (c *Conn) onLossTimeout(lane wire.Lane, now time.Duration) {
	sent := &c.recovery.lanes[lane]
	c.makeReady()
	if sent.lossAt != Never {
		c.detectLoss(lane, now)
		return
	}
	for p := range sent.outstanding() {
		if c.resend(p) {
			c.paths.onLost(lane, p, ptoWeight, now)
			break
		}
	}
	c.station.Stats.Probes++
	sent.onPTO()
	c.paths.onPTO(sent.ptoCount, sent.oldestSize(), now)
}

// onMTUShrunk implements pathOwner. The losses that led here were no sign of congestion.
func (c *Conn) onMTUShrunk(payload int, now time.Duration) {
	c.restartCongestion(payload)
	for lane := range wire.Lane(wire.Lanes) {
		abandoned := c.recovery.lanes[lane].abandonLarger(payload, c.resend)
		c.recovery.controller.OnAbandoned(abandoned)
		c.detectLoss(lane, now)
	}
	c.makeReady()
}

// onGSOSuspended implements pathOwner.
func (c *Conn) onGSOSuspended() { c.recovery.controller.OnGSOSuspended() }
