package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/container/ranges"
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

// onSent gives a run the lane's next numbers, and returns it for the caller to describe.
func (r *recovery) onSent(lane wire.Lane, count int, unhurried bool, now time.Duration) *sentRun {
	run := r.lanes[lane].add(count, unhurried, now)
	r.controller.OnSent(r.inFlight())
	return run
}

// isNews reports whether the largest number that an ACK frame names is not yet forgotten.
func (r *recovery) isNews(lane wire.Lane, numbers []ranges.Range) bool {
	return len(numbers) > 0 && numbers[0].End > r.lanes[lane].oldest()
}

// onAck takes the ranges and the delay of a frame that isNews, and appends to acked the packets
// that it acknowledges for the first time.
func (r *recovery) onAck(lane wire.Lane, numbers []ranges.Range, delay, now time.Duration, acked []runPart) []runPart {
	acked = r.lanes[lane].acknowledge(numbers, acked)
	if len(acked) == 0 {
		return acked
	}
	last := acked[len(acked)-1]
	rtt := now - last.run.sentAt - delay
	isLargest := last.run.first+uint64(last.packets.end()) == numbers[0].End
	if isLargest && rtt > 0 && delay < wire.LongAckDelay {
		r.rtt.sample(rtt)
		r.controller.OnSample(congestion.Sample{Now: now, SentAt: last.run.sentAt, RTT: rtt})
	}
	for _, part := range acked {
		r.controller.OnAcked(part.packets.len(), position(part.run, part.packets.first()))
	}
	r.window = r.controller.Window()
	return acked
}

func position(run *sentRun, index int) congestion.Position {
	switch {
	case !run.gso:
		return congestion.NoBatch
	case index == 0:
		return congestion.BatchFirst
	}
	return congestion.BatchRest
}

// nextLoss returns the oldest packet of a lane if that now counts as lost. It is then no longer in flight.
func (r *recovery) nextLoss(lane wire.Lane, now time.Duration) (p sentPacket, lost bool) {
	p, lost = r.lanes[lane].nextLoss(&r.rtt, now)
	if lost {
		r.controller.OnLost(position(p.run, p.index), p.run.gso && p.lostWithFirst())
		r.window = r.controller.Window()
	}
	return p, lost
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
		r.lanes[lane] = sentPackets{next: max(r.lanes[lane].next, firstNumber), lossAt: Never}
	}
}
