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
	maxPTO = congestion.MaxPacketGap
	// minRTTSlack keeps a peer's ordinary scheduling jitter from causing a PTO.
	minRTTSlack = 250 * time.Microsecond
	// lossyRTTSlack takes its place on a path that loses packets, where silence more likely means a loss.
	lossyRTTSlack = 50 * time.Microsecond
	// minLossDelay is the least time that a packet may arrive behind a later one.
	minLossDelay = 20 * time.Microsecond
)

// An rttEstimator follows RFC 9002, section 5.
type rttEstimator struct {
	latest, smoothed, variation time.Duration
	lossy                       bool // packets have been lost lately
}

func (r *rttEstimator) sample(d time.Duration) {
	r.latest = min(d, maxPTO)
	if r.smoothed == 0 {
		r.smoothed = r.latest
		r.variation = r.latest / 2
		return
	}
	// A peer that was stopped gives one huge sample, which says nothing of the path.
	d = min(r.latest, congestion.MaxRTTGrowth*r.smoothed+minRTTSlack)
	r.variation += ((r.smoothed - d).Abs() - r.variation) / 4
	r.smoothed += (d - r.smoothed) / 8
}

// pto returns the probe time-out that follows count unanswered ones (RFC 9002, section 6.2.1).
func (r *rttEstimator) pto(count int) time.Duration {
	slack := minRTTSlack
	if r.lossy {
		slack = lossyRTTSlack
	}
	first := initialPTO
	if r.smoothed != 0 {
		first = r.smoothed + max(4*r.variation, slack) + ackDelay
	}
	return backoff.Policy{First: first, Max: maxPTO}.After(count)
}

// lossDelay returns the age at which a packet is lost once a later one has arrived (RFC 9002, section 6.1.2).
func (r *rttEstimator) lossDelay() time.Duration {
	return max(max(r.latest, r.smoothed)*9/8, minLossDelay)
}

// recovery finds out which packets have arrived and which are lost, as RFC 9002 does, and tells
// the congestion controller. The lanes detect loss separately, and share the RTT and the window.
// After onAck, and when a lane's loss timer expires, the caller must drain nextLoss. endAck then follows onAck.
type recovery struct {
	lanes      [wire.Lanes]sentPackets
	rtt        rttEstimator
	sample     time.Duration // from the ACK frame at hand, or zero
	reordering reorderWindow
	peerWindow peerWindow
	peerEpoch  uint8
	controller congestion.Controller
}

func (r *recovery) inFlight() int {
	return r.lanes[wire.Ordered].inFlight + r.lanes[wire.Bulk].inFlight
}

// room returns how many more full packets may be in flight. The peer's window does not limit those that
// the path itself holds: on a long path they would never all be in the peer's backlog while it runs.
func (r *recovery) room() int {
	c := &r.controller
	packetsTo := func(window int) int { return (window - c.InFlight() + c.PacketSize()/2) / c.PacketSize() }
	room := packetsTo(c.Window())
	if peer := r.peerWindow.packets - r.inFlight(); peer < room {
		return min(room, max(peer, packetsTo(c.PathWindow())))
	}
	return room
}

// windowFull is room() <= 0, mostly without a division.
func (r *recovery) windowFull() bool {
	c := &r.controller
	ample := c.Window()-c.InFlight() >= c.PacketSize() && r.inFlight() < r.peerWindow.packets
	return !ample && r.room() <= 0
}

// maySend reports whether the window and pacing both let a packet leave.
func (r *recovery) maySend(now time.Duration) bool {
	return now >= r.controller.SendAt() && !r.windowFull()
}

// allowance returns how many full packets may leave at once.
func (r *recovery) allowance(now time.Duration) int {
	c := &r.controller
	if now < c.SendAt() {
		return 0
	}
	return min(r.room(), max(c.Quantum()/c.PacketSize(), 1))
}

// deadline returns when a lane's loss timer or PTO expires.
func (r *recovery) deadline(lane wire.Lane) time.Duration { return r.lanes[lane].deadline(&r.rtt) }

// onSent gives a run the lane's next numbers, and returns it for the caller to describe further.
// overhead is what each of its packets adds to its data.
func (r *recovery) onSent(lane wire.Lane, data *span, overhead int, unhurried bool, now time.Duration) *sentRun {
	run := r.lanes[lane].add(data.packets(), unhurried, now)
	run.data = *data
	run.overhead = overhead
	r.controller.OnSent(&run.stamp, data.size+run.count*overhead, overhead+data.stride, now)
	return run
}

// findLate looks for lost packets in the ranges of an ACK frame, and returns how many have arrived after all.
func (r *recovery) findLate(lane wire.Lane, numbers []ranges.Range, now time.Duration) (late int) {
	lost := &r.lanes[lane].lost
	lost.forget(now - max(2*r.rtt.smoothed, maxLateness))
	for i := range lost.Len() {
		run := lost.At(i)
		arrived := run.takeArrived(numbers).len()
		if arrived == 0 {
			continue
		}
		if run.overtaken {
			r.reordering.onLate(run.sentAt, &r.rtt, now)
		} else {
			r.lanes[lane].queueSkew.onLate(run.sentAt, &r.rtt, now)
		}
		r.controller.OnLateArrival(arrived, run.lostAt)
		late += arrived
	}
	return late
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
	r.sample = 0
	if isLargest && rtt > 0 && delay < wire.LongAckDelay {
		r.rtt.sample(rtt)
		r.sample = rtt + delay // The least round trip does not rely on the peer's word (RFC 9002, section 5.2).
		if last.run.timedLate {
			r.sample = max(r.sample, r.rtt.smoothed)
		}
	}
	r.reordering.onTime(now)
	r.lanes[lane].queueSkew.onTime(now)
	for _, part := range acked {
		if part.overtaken {
			r.reordering.onLate(part.run.sentAt+delay, &r.rtt, now)
		}
		packets := part.describe()
		r.controller.OnDelivered(&packets, now)
	}
	return acked
}

// endAck follows an onAck that has acknowledged something.
func (r *recovery) endAck(now time.Duration) {
	r.controller.OnAck(congestion.RTT{Sample: r.sample, Smoothed: r.rtt.smoothed, Variation: r.rtt.variation, Reordering: r.reordering.delay}, now)
	r.rtt.lossy = r.controller.Lossy()
	r.peerWindow.onAck(now)
}

// nextLoss returns the oldest packet of a lane if that now counts as lost. It is then no longer in flight.
func (r *recovery) nextLoss(lane wire.Lane, now time.Duration) (p sentPacket, lost bool) {
	p, lost = r.lanes[lane].nextLoss(&r.rtt, r.reordering.delay, now)
	if lost {
		packets := runPart{run: p.run, packets: p.set()}.describe()
		r.controller.OnLost(&packets, p.run.gso && p.lostWithFirst(), now)
	}
	return p, lost
}

// onNewPath ends the PTO back-off and probes at once.
func (r *recovery) onNewPath(newHost bool) {
	for lane := range r.lanes {
		l := &r.lanes[lane]
		l.ptoCount = 0
		l.probeDue = l.probeDue || l.inFlight > 0
	}
	if newHost {
		r.rtt = rttEstimator{}
		r.reordering = reorderWindow{}
	}
}

// ping makes the ordered lane send a packet that the peer acknowledges at once.
func (r *recovery) ping() { r.lanes[wire.Ordered].probeDue = true }

// discard forgets the packets in flight. Packet numbers go on rising.
func (r *recovery) discard() {
	r.controller.OnAbandoned(r.controller.InFlight())
	for lane := range r.lanes {
		r.lanes[lane] = sentPackets{next: max(r.lanes[lane].next, firstNumber), lossAt: Never}
	}
}
