package congestion

import (
	"math"
	"time"
)

const (
	// The target for the RTT is a quarter above its base, plus queueTarget, plus
	// fairnessTarget/√window. The last term gives small windows more room than large
	// ones, so that competing flows converge.
	queueTarget    = 200 * time.Microsecond
	fairnessTarget = 1500 * time.Microsecond
	// baseLife is how long a low RTT is remembered, in case the route changes.
	baseLife = 10 * time.Second
	noSample = time.Duration(math.MaxInt64)

	// Loss below toleratedLoss, averaged over lossMemory packets, is taken for noise.
	toleratedLoss = 0.02
	lossMemory    = 256
	lossBackOff   = 0.6
	// minLossWindow is how far loss shrinks the window when there is no sign of a queue.
	minLossWindow = 4

	// A delay of more than slowPacket for each of our packets, with no loss, comes from a
	// host whose cores are all busy rather than from a queue. Fewer packets would not
	// shorten it, so it shrinks no window below InitialWindow.
	slowPacket = 250 * time.Microsecond
	noLoss     = 1e-4

	// lossyIncrease is the growth, in packets a round, while loss is above toleratedLoss.
	// It is the same for every window, since only additive growth makes flows converge.
	lossyIncrease = 0.1

	// After calmRounds with no sign of a queue, the window's growth doubles with each round.
	// A queue that has overflowed gives no such sign, so then it takes overflowRounds more.
	calmRounds     = 3
	overflowRounds = 64
)

// Swift is a Controller that sizes the window once a round trip by delay, after Kumar et al.,
// SIGCOMM 2020. It uses the least RTT of each round, since a queue delays every packet and a
// busy peer only some. Where a queue overflows before it shows as delay, the loss rate takes over.
type Swift struct {
	window, limit float64
	calm          int // rounds with no sign of a queue
	round         round
	// A GSO batch that is lost whole is one event, and would look like heavy loss if its
	// packets were counted. Such losses therefore have a rate of their own, among batches.
	packetLoss, batchLoss lossRate

	base, nextBase time.Duration // the least RTT, and the least since base last expired
	baseExpires    time.Duration
}

// A round ends when a packet that was sent after its start is acknowledged.
type round struct {
	start   time.Duration
	minRTT  time.Duration
	peak    int // the most packets in flight
	lossy   bool
	limited bool // the window has held a packet back
}

// A lossRate is an exponential moving average.
type lossRate float64

func (r *lossRate) onArrival(weight lossRate) {
	if *r > 1e-6 { // subnormal numbers are slow
		*r -= *r * (weight / lossMemory)
	}
}

func (r *lossRate) onLoss() { *r += (1 - *r) / lossMemory }

// NewSwift returns a controller for a peer that can queue backlog packets.
func NewSwift(backlog int) *Swift {
	limit := float64(min(backlog, MaxWindow))
	return &Swift{
		window: min(InitialWindow, limit), limit: limit, calm: calmRounds + 4,
		base: noSample, nextBase: noSample, round: round{minRTT: noSample},
	}
}

// Window implements Controller.
func (s *Swift) Window() int { return int(s.window) }

// OnSent implements Controller.
func (s *Swift) OnSent(inFlight int) { s.round.peak = max(s.round.peak, inFlight) }

// OnWindowFull implements Controller.
func (s *Swift) OnWindowFull() { s.round.limited = true }

// OnGSOSuspended implements Controller.
func (s *Swift) OnGSOSuspended() { s.batchLoss = 0 }

// OnAcked implements Controller.
func (s *Swift) OnAcked(packets int, first Position) {
	s.packetLoss.onArrival(lossRate(packets))
	switch first {
	case BatchFirst:
		s.batchLoss.onArrival(1)
	case NoBatch: // otherwise a connection that sends no more batches would keep their loss rate
		s.batchLoss.onArrival(lossRate(packets) / MaxBatch)
	}
}

// OnLost implements Controller.
func (s *Swift) OnLost(p Position, withFirst bool) {
	s.round.lossy = true
	if p == BatchFirst {
		s.batchLoss.onLoss()
	} else if !withFirst {
		s.packetLoss.onLoss()
	}
}

// OnSample implements Controller. It ignores ECN.
func (s *Swift) OnSample(sample Sample) {
	rtt := min(s.round.minRTT, sample.RTT)
	s.round.minRTT = rtt
	if sample.SentAt < s.round.start {
		return
	}
	s.base = min(s.base, rtt)
	s.nextBase = min(s.nextBase, rtt)
	if sample.Now >= s.baseExpires {
		s.base = s.nextBase
		s.nextBase = rtt
		s.baseExpires = sample.Now + baseLife
	}
	s.adjust(rtt)
	s.round = round{start: sample.Now, minRTT: noSample}
}

// adjust sets the window at the end of a round.
func (s *Swift) adjust(rtt time.Duration) {
	used := min(s.window, float64(max(s.round.peak, 1)))
	if s.round.limited {
		used = s.window
	}
	queued := rtt - s.base
	loss := max(s.packetLoss, s.batchLoss)
	allowance := s.base/4 + queueTarget + time.Duration(float64(fairnessTarget)/math.Sqrt(used))
	switch {
	// A few packets cannot build a queue, so their delay is put down to a busy peer.
	case queued > allowance && (s.round.limited || used > InitialWindow):
		s.shrink(used*max(0.5, 1-0.8*float64(queued-allowance)/float64(rtt)), 1)
		if loss < noLoss {
			s.window = max(s.window, min(float64(queued/slowPacket), InitialWindow))
		}
	case s.round.lossy && loss > toleratedLoss:
		floor := float64(minLossWindow)
		if queued > s.base {
			floor = 1
		}
		s.shrink(used*lossBackOff, floor)
		s.calm = -overflowRounds
	case !s.round.limited: // a window that was not filled does not grow (RFC 9002, section 7.8)
	case loss > toleratedLoss:
		s.window += lossyIncrease
	case s.round.lossy || loss > toleratedLoss/2 || queued > allowance/2:
		s.window += min(1, s.window/8)
		s.calm = min(s.calm, 0)
	default:
		s.calm = min(s.calm+1, calmRounds+10)
		s.window += min(s.window/2, float64(int(1)<<max(0, s.calm-calmRounds)))
	}
	s.window = min(s.window, s.limit)
}

func (s *Swift) shrink(window, floor float64) {
	s.window = max(window, min(s.window, floor))
	s.calm = min(s.calm, 0)
}
