package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	initialPTO = 10 * time.Millisecond
	// maxPTO bounds the back-off, and so how late a link's return is noticed.
	maxPTO = 200 * time.Millisecond
	// minRTTSlack keeps a peer's ordinary scheduling jitter from causing a PTO.
	minRTTSlack = 250 * time.Microsecond
	// maxRTTGrowth is how many times the smoothed RTT one sample may count for.
	maxRTTGrowth = 4
	// minLossDelay is the least time that a packet may arrive behind a later one.
	minLossDelay = 20 * time.Microsecond
)

// An rttEstimator follows RFC 9002, section 5.
type rttEstimator struct {
	latest, smoothed, variation time.Duration
}

func (r *rttEstimator) sample(d time.Duration) {
	r.latest = min(d, maxPTO)
	if r.smoothed == 0 {
		r.smoothed = r.latest
		r.variation = r.latest / 2
		return
	}
	// A peer that was stopped gives one huge sample, which says nothing of the path.
	d = min(r.latest, maxRTTGrowth*r.smoothed+minRTTSlack)
	r.variation += ((r.smoothed - d).Abs() - r.variation) / 4
	r.smoothed += (d - r.smoothed) / 8
}

// pto returns the probe time-out that follows count unanswered ones (RFC 9002, section 6.2.1).
func (r *rttEstimator) pto(count int) time.Duration {
	first := initialPTO
	if r.smoothed != 0 {
		first = r.smoothed + max(4*r.variation, minRTTSlack) + ackDelay
	}
	return backoff.Policy{First: first, Max: maxPTO}.After(count)
}

// lossDelay returns the age at which a packet is lost once a later one has arrived (RFC 9002, section 6.1.2).
func (r *rttEstimator) lossDelay() time.Duration {
	return max(max(r.latest, r.smoothed)*9/8, minLossDelay)
}

// recovery finds out which packets have arrived and which are lost, as RFC 9002 does, and tells
// the congestion controller. The lanes detect loss separately, and share the RTT and the window.
// After onAck, and when a lane's loss timer expires, the caller must drain nextLoss.
type recovery struct {
	lanes      [wire.Lanes]sentPackets
	rtt        rttEstimator
	window     int // a copy of the controller's, so that deciding to send takes no interface call
	controller congestion.Controller
}

// restartCongestion forgets all that the congestion controller has learned.
func (r *recovery) restartCongestion(peer *wire.Params) {
	r.controller = congestion.NewSwift(int(peer.Backlog))
	r.window = r.controller.Window()
}

func (r *recovery) inFlight() int {
	return r.lanes[wire.Ordered].inFlight + r.lanes[wire.Bulk].inFlight
}

func (r *recovery) windowFull() bool { return r.inFlight() >= r.window }

// maySendOrdered lets the ordered lane have one packet in flight even when bulk fills
// the window, so that a short message waits only for what is already on its way.
func (r *recovery) maySendOrdered() bool {
	l := &r.lanes[wire.Ordered]
	return l.inFlight == 0 || l.probeDue || !r.windowFull()
}

// deadline returns when a lane's loss timer or PTO expires.
func (r *recovery) deadline(lane wire.Lane) time.Duration { return r.lanes[lane].deadline(&r.rtt) }

// onSent gives a packet the lane's next number.
func (r *recovery) onSent(lane wire.Lane, p *sentPacket) {
	r.lanes[lane].add(p)
	if p.inFlight {
		r.controller.OnSent(p.Packet, r.inFlight())
	}
}

// isNews reports whether an ACK frame's largest number has been sent, and is not yet forgotten.
func (r *recovery) isNews(lane wire.Lane, ack wire.Ack) bool {
	l := &r.lanes[lane]
	largest := wire.Expand(ack.Largest(), l.next())
	return l.base <= largest && largest < l.next()
}

// onAck takes a frame that isNews, and appends to acked the packets that it acknowledges for the
// first time. They stay valid until the next call of onSent or nextLoss.
func (r *recovery) onAck(lane wire.Lane, ack wire.Ack, now time.Duration, acked []*sentPacket) []*sentPacket {
	l := &r.lanes[lane]
	end := wire.Expand(ack.Largest(), l.next()) + 1
	largest := l.at(end - 1)
	rtt := now - largest.SentAt - ack.Delay()
	if largest.inFlight && rtt > 0 && ack.Delay() < wire.LongAckDelay {
		r.rtt.sample(rtt)
		r.controller.OnSample(congestion.Sample{Now: now, SentAt: largest.SentAt, RTT: rtt})
	}
	for i := 0; i < ack.Runs() && end > l.base; i++ {
		gap, length := ack.Run(i)
		end -= gap
		for number := max(end-length, l.base); number < end; number++ {
			if p := l.acknowledge(number); p != nil {
				r.controller.OnAcked(p.Packet)
				acked = append(acked, p)
			}
		}
		end -= length
	}
	r.window = r.controller.Window()
	return acked
}

// nextLoss returns the oldest packet of a lane if that now counts as lost, and otherwise nil.
// The packet is no longer in flight, and stays valid until the next call.
func (r *recovery) nextLoss(lane wire.Lane, now time.Duration) *sentPacket {
	l := &r.lanes[lane]
	p := l.nextLoss(&r.rtt, now)
	if p != nil {
		r.controller.OnLost(p.Packet, l.batchLost)
		r.window = r.controller.Window()
	}
	return p
}

// onNewPath ends the PTO back-off and probes at once. The RTT and the window start afresh
// only for a new host, since a new port alone is a NAT's doing (RFC 9000, section 9.4).
func (r *recovery) onNewPath(newHost bool, peer *wire.Params) {
	for lane := range r.lanes {
		l := &r.lanes[lane]
		l.ptoCount = 0
		l.probeDue = l.probeDue || l.inFlight > 0
	}
	if newHost {
		r.rtt = rttEstimator{}
		r.restartCongestion(peer)
	}
}

// ping makes the ordered lane send a packet that the peer acknowledges at once.
func (r *recovery) ping() { r.lanes[wire.Ordered].probeDue = true }

// discard forgets the packets in flight. Packet numbers go on rising.
func (r *recovery) discard() {
	for lane := range r.lanes {
		r.lanes[lane] = sentPackets{base: max(r.lanes[lane].next(), firstNumber), lossAt: Never}
	}
}
