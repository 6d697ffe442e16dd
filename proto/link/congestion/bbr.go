package congestion

import (
	"math"
	"time"
)

// The draft's constants (section 2).
const (
	startupPacingGain = 2.77
	drainPacingGain   = 0.5
	downPacingGain    = 0.9
	upPacingGain      = 1.25
	pacingMargin      = 0.99

	defaultWindowGain  = 2
	upWindowGain       = 2.25
	probeRTTWindowGain = 0.5

	beta           = 0.7
	headroom       = 0.15
	minPipePackets = 4
	maxDrainRounds = 3
)

const (
	// quantumTime is a quarter of the draft's, since a datacentre's queues hold less than a millisecond.
	quantumTime = 250 * time.Microsecond
	maxQuantum  = MaxBatch * 1514
	// defaultRTT stands in until there is a sample (section 5.6.2).
	defaultRTT = time.Millisecond
)

type state uint8

// The states, of which the last four make up ProbeBW (section 5.1.1).
const (
	startup state = iota
	drain
	probeRTT
	probeDown
	probeCruise
	probeRefill
	probeUp
)

func (s state) inProbeBW() bool { return s >= probeDown }

func (s state) accelerates() bool { return s == startup || s >= probeRefill }

// gains has each state's factors for the rate and for the window (section 5.6.1).
var gains = [...]struct{ pacing, window float64 }{
	startup:     {startupPacingGain, defaultWindowGain},
	drain:       {drainPacingGain, defaultWindowGain},
	probeRTT:    {1, probeRTTWindowGain},
	probeDown:   {downPacingGain, defaultWindowGain},
	probeCruise: {1, defaultWindowGain},
	probeRefill: {1, defaultWindowGain},
	probeUp:     {upPacingGain, upWindowGain},
}

// bbr models a path by its bandwidth and its least round trip, and derives a rate and a window from those.
type bbr struct {
	state       state
	window      int
	pacingRate  rate
	packetSize  int
	smoothedRTT time.Duration
	reordering  time.Duration
	delivery    *delivery
	idleRestart bool

	round       round
	maxBW       maxBWFilter
	minRTT      minRTTFilter
	aggregation aggregation
	bounds      bounds
	lossRound   lossRound

	plateau    plateau
	filledPipe bool
	drainRound int64 // the round in which Drain began
	cycle      cycle
	rttProbe   rttProbe
	undo       undo
}

// A round is a round trip, as packets measure it (section 5.5.1).
type round struct {
	count   int64
	endsAt  int64 // a value of delivered
	started bool  // with the ACK frame at hand
	// These say what has held packets back in this round, and in the last.
	windowFull, paced      bool
	wasWindowFull, wasHeld bool
}

func (r *round) windowLimited() bool { return r.windowFull || r.wasWindowFull }

func (b *bbr) init(d *delivery, packetSize int, seed uint32, now time.Duration) {
	*b = bbr{
		window: InitialWindow * packetSize, packetSize: packetSize, smoothedRTT: defaultRTT, delivery: d,
		minRTT: minRTTFilter{value: noRTT, stamp: now}, bounds: noBounds(), cycle: cycle{random: seed | 1},
	}
	b.pacingRate = startupPacingGain * rateOf(b.window, defaultRTT)
	b.startRound()
}

func (b *bbr) startRound() { b.round.endsAt = b.delivery.delivered }

// onAck follows section 5.2.3.
func (b *bbr) onAck(s *rateSample, rtt RTT, now time.Duration) {
	if rtt.Smoothed > 0 {
		b.smoothedRTT = rtt.Smoothed
	}
	b.reordering = rtt.Reordering
	b.lossRound.onSample(s, b.delivery.delivered)
	b.updateRound(s)
	b.maxBW.onSample(s)
	b.adaptShortTermBounds()
	b.aggregation.onAck(b, s.newlyAcked, now)
	if b.round.started && !s.appLimited {
		b.plateau.onRound(s.rate)
		b.filledPipe = b.filledPipe || b.plateau.reached()
	}
	b.checkStartupDone(s)
	b.checkDrainDone(now)
	b.updateCycle(s, now)
	b.updateMinRTT(rtt.Sample, now)
	b.idleRestart = false
	b.lossRound.advance(s)
	b.setPacingRate(gains[b.state].pacing)
	b.setWindow(s.newlyAcked)
}

func (b *bbr) updateRound(s *rateSample) {
	r := &b.round
	r.started = s.priorDelivered >= r.endsAt
	if !r.started {
		return
	}
	held := r.windowFull || r.paced
	*r = round{count: r.count + 1, endsAt: b.delivery.delivered, started: true, wasWindowFull: r.windowFull, wasHeld: held}
	b.cycle.rounds++
	// On a fast path the sender's own core sets the rate. Such a round says as little of the path as one
	// that ran out of data. The gain therefore stays above one, and pacing holds nothing back.
	if !held {
		b.delivery.markAppLimited()
	}
}

func (b *bbr) checkStartupDone(s *rateSample) {
	if !b.filledPipe && b.lossRound.started && b.lossRound.events >= startupLosses && tooMuchLoss(s.lost, s.inFlight) {
		b.undo.state = undoStartup
		b.filledPipe = true
		b.bounds.longTerm = max(b.bdpTimes(1), b.lossRound.delivered)
	}
	if b.state == startup && b.filledPipe {
		b.state = drain
		b.drainRound = b.round.count
	}
}

func (b *bbr) checkDrainDone(now time.Duration) {
	if b.state == drain && (b.delivery.inFlight <= b.quantized(b.bdpTimes(1)) || b.round.count > b.drainRound+maxDrainRounds) {
		b.startDown(now)
	}
}

// restartStartup searches for the bandwidth afresh.
func (b *bbr) restartStartup() {
	b.filledPipe = false
	b.plateau = plateau{}
	if b.state != probeRTT {
		b.state = startup
	}
}

// onRestartFromIdle follows section 5.4.1, but keeps the gain of a probe. The messages of a request
// and its reply would otherwise never be sent faster than the slowest of them once were.
func (b *bbr) onRestartFromIdle(now time.Duration) {
	b.idleRestart = true
	b.aggregation.start = now
	if b.state == probeRTT {
		b.checkProbeRTTDone(now)
	}
}

func (b *bbr) bandwidth() rate { return min(b.maxBW.value(), b.bounds.bandwidth) }

// bdpTimes returns a multiple of the bandwidth-delay product, which is zero until that is known.
func (b *bbr) bdpTimes(gain float64) int {
	if b.minRTT.value == noRTT {
		return 0
	}
	return (rate(gain) * b.bandwidth()).in(b.minRTT.value)
}

func (b *bbr) minPipe() int { return minPipePackets * b.packetSize }

// quantumAt follows section 5.6.3.
func (b *bbr) quantumAt(r rate) int { return max(min(r.in(quantumTime), maxQuantum), 2*b.packetSize) }

// quantized raises a window to what batches and delayed ACKs need (sections 5.5.8 and 5.6.4.2).
func (b *bbr) quantized(window int) int {
	delayed := min(AckEvery*b.packetSize, b.maxBW.value().in(AckDelay))
	window = max(window, 3*b.quantumAt(b.pacingRate)+delayed, b.minPipe())
	if b.state == probeUp {
		window += 2 * b.packetSize
	}
	return window
}

// setPacingRate follows section 5.6.2. A packet in each round trip keeps the samples coming.
func (b *bbr) setPacingRate(gain float64) {
	r := max(rate(gain*pacingMargin)*b.bandwidth(), rateOf(b.packetSize, b.smoothedRTT))
	if b.filledPipe || r > b.pacingRate {
		b.pacingRate = r
	}
}

// setWindow follows sections 5.6.4.6 and 5.6.4.7.
func (b *bbr) setWindow(newlyAcked int) {
	// Where packets take several routes, the least round trip is that of the shortest alone.
	detours := b.bandwidth().in(b.reordering)
	target := b.quantized(b.bdpTimes(gains[b.state].window) + b.aggregation.extra() + detours)
	if b.filledPipe {
		b.window = min(b.window+newlyAcked, target)
	} else if b.window < target {
		b.window += newlyAcked
	}
	limit := min(b.bounds.shortTerm, MaxWindow*b.packetSize)
	switch b.state {
	case startup, drain:
	case probeRTT:
		limit = min(limit, b.withHeadroom(), b.probeRTTWindow())
	case probeCruise:
		limit = min(limit, b.withHeadroom())
	default:
		limit = min(limit, b.bounds.longTerm)
	}
	b.window = max(min(b.window, limit), b.minPipe())
}

// A plateau notices when sending faster no longer delivers more (section 5.3.1.2).
type plateau struct {
	rate   rate
	rounds int
}

func (p *plateau) reached() bool { return p.rounds >= 3 }

func (p *plateau) onRound(r rate) {
	switch {
	case p.reached():
	case r >= p.rate*upPacingGain:
		*p = plateau{rate: r}
	default:
		p.rounds++
	}
}

// A maxBWFilter holds the highest delivery rates of this cycle and of the last (sections 5.5.5 and 5.5.6).
type maxBWFilter struct{ current, last rate }

func (f *maxBWFilter) value() rate { return max(f.current, f.last) }

func (f *maxBWFilter) onSample(s *rateSample) {
	if !s.appLimited || s.rate >= f.value() {
		f.current = max(f.current, s.rate)
	}
}

func (f *maxBWFilter) advance() {
	if f.current > 0 {
		*f = maxBWFilter{last: f.current}
	}
}

// aggregationRounds is half the length of the filter on extra acknowledged data.
const aggregationRounds = 5

// aggregation measures how far ACKs come in bursts (section 5.5.9).
type aggregation struct {
	start         time.Duration
	acked         int // since start
	current, last int // the largest excess in two spans of rounds
	spanEnd       int64
}

func (a *aggregation) extra() int { return max(a.current, a.last) }

func (a *aggregation) onAck(b *bbr, newlyAcked int, now time.Duration) {
	if b.round.count >= a.spanEnd {
		a.last = a.current
		a.current = 0
		a.spanEnd = b.round.count + 1
		if b.filledPipe {
			a.spanEnd = b.round.count + aggregationRounds
		}
	}
	expected := b.bandwidth().in(now - a.start)
	if a.acked <= expected {
		a.start = now
		a.acked = 0
		expected = 0
	}
	a.acked = min(a.acked+newlyAcked, unbounded)
	a.current = max(a.current, min(a.acked-expected, b.window))
}

func infiniteRate() rate { return rate(math.Inf(1)) }
