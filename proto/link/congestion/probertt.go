package congestion

import (
	"math"
	"time"
)

const (
	noRTT = time.Duration(math.MaxInt64)
	// minRTTLife and maxProbeRTT are the draft's times (section 5.3.4).
	minRTTLife  = 10 * time.Second
	maxProbeRTT = 200 * time.Millisecond
	// After doubtRounds with no round trip near the least, that may be out of date.
	doubtRounds = 16
)

// A minRTTFilter holds the least round trip (section 5.5.7).
//
// The draft's ten seconds are a million round trips in a datacentre. For all that time a longer route,
// or a queue that others keep full, would leave the window far too small. So a value that recent rounds
// have not confirmed is measured again at the peer's next epoch. All senders to that peer then drain their
// queues together, and the delay that is left is not of their making.
type minRTTFilter struct {
	value       time.Duration
	stamp       time.Duration
	confirmedIn int64 // a round
	epochBegan  bool
}

func (f *minRTTFilter) onSample(rtt time.Duration, round int64, now time.Duration) {
	if rtt < f.value {
		f.value = rtt
		f.stamp = now
	}
	if rtt <= f.value+f.value/4+hostJitter {
		f.confirmedIn = round
	}
}

// An rttProbe is the progress of ProbeRTT (section 5.3.4.3).
type rttProbe struct {
	window, priorWindow int
	priorRTT            time.Duration
	length              time.Duration
	doneAt              time.Duration // zero until the queue has drained
	roundDone           bool
}

func (b *bbr) updateMinRTT(sample, now time.Duration) {
	f := &b.minRTT
	if sample > 0 {
		if !b.filledPipe && sample < f.value {
			b.onShorterRTT(sample)
		}
		f.onSample(sample, b.round.count, now)
		doubted := f.epochBegan && b.round.wasHeld && b.round.count-f.confirmedIn >= doubtRounds
		f.epochBegan = false
		if b.state != probeRTT && (doubted || now-f.stamp > minRTTLife) {
			b.expireMinRTT(sample, now)
		}
	}
	if b.state == probeRTT {
		b.continueProbeRTT(now)
	}
}

// onShorterRTT sets the initial rate (section 5.6.2). The first samples often include a peer's waking up.
func (b *bbr) onShorterRTT(rtt time.Duration) {
	initial := startupPacingGain * rateOf(InitialWindow*b.packetSize, rtt)
	if b.minRTT.value == noRTT || initial > b.pacingRate {
		b.pacingRate = initial
	}
}

func (b *bbr) expireMinRTT(sample, now time.Duration) {
	if !b.idleRestart {
		// Two round trips let the probes of senders overlap that learn of an epoch one round trip apart.
		b.rttProbe = rttProbe{
			window: b.bdpTimes(probeRTTWindowGain), priorWindow: b.window,
			priorRTT: b.minRTT.value, length: min(2*b.smoothedRTT, maxProbeRTT),
		}
		b.state = probeRTT
		b.cycle.stopping = true
		b.startRound()
	}
	b.minRTT.value = sample
	b.minRTT.stamp = now
	b.minRTT.confirmedIn = b.round.count
}

func (b *bbr) probeRTTWindow() int {
	return max(min(b.bdpTimes(probeRTTWindowGain), b.rttProbe.window), b.minPipe())
}

func (b *bbr) continueProbeRTT(now time.Duration) {
	p := &b.rttProbe
	b.delivery.markAppLimited()
	switch {
	case p.doneAt != 0:
		p.roundDone = p.roundDone || b.round.started
		if p.roundDone {
			b.checkProbeRTTDone(now)
		}
	case b.delivery.inFlight <= b.probeRTTWindow():
		p.doneAt = now + p.length
		b.startRound()
	}
}

func (b *bbr) checkProbeRTTDone(now time.Duration) {
	p := &b.rttProbe
	if p.doneAt == 0 || now <= p.doneAt {
		return
	}
	b.minRTT.stamp = now
	b.minRTT.confirmedIn = b.round.count
	b.window = max(b.window, p.priorWindow)
	b.bounds.resetShortTerm()
	// The old window was too small for this round trip, so the rates that it gave say nothing of the path.
	if b.minRTT.value > defaultWindowGain*p.priorRTT+hostJitter {
		b.bounds = noBounds()
		b.restartStartup()
	}
	// The draft starts a new cycle here. With frequent probes, none would then get as far as probing for bandwidth.
	b.state = startup
	if b.filledPipe {
		b.state = probeCruise
	}
}
