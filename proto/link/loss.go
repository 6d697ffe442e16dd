package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

// onSent uses up the lane's next packet number.
func (c *Conn) onSent(lane wire.Lane, p *sentPacket) {
	c.station.Stats.PacketsSent++
	p.SentAt = c.station.now
	p.fallback = c.paths.options.ViaKernel
	c.recovery.onSent(lane, p)
	if p.inFlight {
		c.lastLane = lane
		c.wakeBy(c.recovery.deadline(lane))
	}
}

// receiveAck passes what an ACK frame shows from loss recovery to the other mechanisms.
func (c *Conn) receiveAck(lane wire.Lane, ack wire.Ack, now time.Duration) {
	s := c.station
	c.paths.gso.onAckFrame(lane, ack, c.recovery.lanes[lane].next())
	if !c.recovery.isNews(lane, ack) {
		return
	}
	s.acked = c.recovery.onAck(lane, ack, now, s.acked[:0])
	for _, p := range s.acked {
		c.out.onAcked(&s.segments, &p.content)
		c.paths.onAcked(p, now)
		c.liveness.onAcked()
	}
	clear(s.acked) // A pointer left here would keep a whole queue of sent packets alive after it is trimmed.
	c.detectLoss(lane, now)
}

func (c *Conn) detectLoss(lane wire.Lane, now time.Duration) {
	for p := c.recovery.nextLoss(lane, now); p != nil; p = c.recovery.nextLoss(lane, now) {
		c.station.Stats.Lost++
		c.resend(&p.content)
		c.paths.onLost(lane, p, c.recovery.lanes[lane].witness(p), lossWeight, now)
	}
	c.wakeBy(c.recovery.deadline(lane))
}

// resend queues a packet's content for a new packet, and reports whether any is still wanted.
func (c *Conn) resend(data *content) bool {
	if g := data.segment; g != nil {
		*data = content{resent: ranges.Range{Start: g.offset, End: g.end()}}
		c.out.resend(g)
		return true
	}
	wanted := c.bulk.resend(data.piece)
	data.piece = piece{}
	return wanted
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
		if c.resend(&p.content) {
			c.paths.onLost(lane, p, sent.witness(p), ptoWeight, now)
			break
		}
	}
	c.station.Stats.Probes++
	sent.onPTO()
	c.paths.onPTO(sent.ptoCount, sent.at(sent.base).Size)
}

// onMTUShrunk implements pathOwner. The losses that led here were no sign of congestion.
func (c *Conn) onMTUShrunk(payload int, now time.Duration) {
	c.recovery.restartCongestion(&c.session.peer)
	for lane := range wire.Lane(wire.Lanes) {
		c.recovery.lanes[lane].abandonLarger(payload, c.resend)
		c.detectLoss(lane, now)
	}
	c.makeReady()
}

// onGSOSuspended implements pathOwner.
func (c *Conn) onGSOSuspended() { c.recovery.controller.OnGSOSuspended() }
