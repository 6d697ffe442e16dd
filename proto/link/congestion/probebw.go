package congestion

import "time"

// The pause between probes for bandwidth (section 5.3.3.8).
const (
	minProbeWait   = 2 * time.Second
	maxProbeRounds = 63
)

// A cycle is the progress of ProbeBW (section 5.3.3.9).
type cycle struct {
	probeAt time.Duration
	rounds  int // since the last probe
	random  uint32

	// While a probe raises the long-term bound, growth is the packets that this round adds.
	growth int
	acked  int // towards the next packet

	stopping      bool // the probe has ended, and its last packets are in flight
	judgesLoss    bool // losses now show that the probe has gone too far
	wasTooHigh    bool // the last probe did
	precautionary bool // so this one has stopped at the bound
}

// nextRandom is Marsaglia's xorshift.
func (c *cycle) nextRandom() uint32 {
	c.random ^= c.random << 13
	c.random ^= c.random >> 17
	c.random ^= c.random << 5
	return c.random
}

func (b *bbr) startDown(now time.Duration) {
	c := &b.cycle
	random := c.nextRandom()
	c.rounds = int(random & 1)
	c.probeAt = now + minProbeWait + time.Duration(random)%time.Second
	c.stopping = true
	b.lossRound = lossRound{endsAt: b.lossRound.endsAt}
	b.startRound()
	b.state = probeDown
}

func (b *bbr) startRefill() {
	b.bounds.resetShortTerm()
	b.cycle.precautionary = false
	b.cycle.stopping = false
	b.startRound()
	b.state = probeRefill
}

func (b *bbr) startUp(s *rateSample) {
	b.cycle.judgesLoss = true
	b.cycle.growth = 1
	b.cycle.acked = 0
	b.plateau = plateau{rate: s.rate}
	b.startRound()
	b.state = probeUp
}

func (b *bbr) updateCycle(s *rateSample, now time.Duration) {
	if !b.filledPipe {
		return
	}
	if b.cycle.stopping && b.round.started {
		again := b.endProbe(s)
		if again {
			b.startRefill()
			return
		}
	}
	b.raiseLongTermBound(s)
	switch b.state {
	case probeDown, probeCruise:
		if b.isTimeToProbe(now) {
			b.startRefill()
		} else if b.hasDrained() {
			b.state = probeCruise
		}
	case probeRefill:
		if b.round.started {
			b.startUp(s)
		}
	case probeUp:
		b.continueUp(s, now)
	}
}

// endProbe is called once the packets of a probe are acknowledged. It reports whether to probe again at once.
func (b *bbr) endProbe(s *rateSample) (again bool) {
	c := &b.cycle
	c.judgesLoss = false
	c.stopping = false
	if !b.state.inProbeBW() {
		return false
	}
	if !s.appLimited {
		b.maxBW.advance()
	}
	return c.precautionary && !c.wasTooHigh
}

func (b *bbr) targetInFlight() int { return min(b.bdpTimes(1), b.window) }

// isTimeToProbe waits about as long as Reno would take to win back what a loss costs it.
func (b *bbr) isTimeToProbe(now time.Duration) bool {
	renoRounds := min(b.targetInFlight()/b.packetSize, maxProbeRounds)
	return now > b.cycle.probeAt || b.cycle.rounds >= max(renoRounds, minPipePackets)
}

func (b *bbr) hasDrained() bool {
	return b.delivery.inFlight <= min(b.withHeadroom(), b.quantized(b.maxBW.value().in(b.minRTT.value)))
}

func (b *bbr) continueUp(s *rateSample, now time.Duration) {
	c := &b.cycle
	switch {
	case c.wasTooHigh && b.delivery.inFlight+s.newlyAcked >= b.bounds.longTerm:
		c.precautionary = true
	case b.atLongTermBound():
		b.plateau = plateau{rate: s.rate}
		return
	case !b.plateau.reached():
		return
	}
	c.wasTooHigh = false
	b.startDown(now)
}

func (b *bbr) atLongTermBound() bool { return b.round.windowLimited() && b.window >= b.bounds.longTerm }

// raiseLongTermBound adds 1, 2, 4 and so on packets in the rounds of a probe that the bound holds back.
func (b *bbr) raiseLongTermBound(s *rateSample) {
	if b.bounds.longTerm == unbounded || tooMuchLoss(s.lost, s.inFlight) {
		return
	}
	b.bounds.longTerm = max(b.bounds.longTerm, s.inFlight)
	if b.state != probeUp || !b.atLongTermBound() {
		return
	}
	c := &b.cycle
	perPacket := max(b.window/c.growth, b.packetSize)
	c.acked += s.newlyAcked
	b.bounds.longTerm += c.acked / perPacket * b.packetSize
	c.acked %= perPacket
	if b.round.started {
		c.growth = min(2*c.growth, MaxWindow)
	}
}
