package congestion

import "time"

const (
	// startupLosses in a round may end Startup (section 5.3.1.3).
	startupLosses = 6
	// Losses may be taken back for undoRounds.
	undoRounds = 4
)

// bounds are what losses have shown of the path (section 5.5.10).
type bounds struct {
	longTerm  int // on what is in flight, from probes that have gone too far
	shortTerm int // on the same, until the next probe
	bandwidth rate
}

func noBounds() bounds {
	return bounds{longTerm: unbounded, shortTerm: unbounded, bandwidth: infiniteRate()}
}

func (b *bounds) resetShortTerm() {
	b.shortTerm = unbounded
	b.bandwidth = infiniteRate()
}

// A lossRound is a round trip that starts with a loss, and what is delivered in it (section 5.5.10.3).
type lossRound struct {
	endsAt    int64 // a value of delivered
	started   bool  // with the ACK frame at hand
	lossy     bool
	events    int
	rate      rate
	delivered int
}

func (r *lossRound) onSample(s *rateSample, delivered int64) {
	r.rate = max(r.rate, s.rate)
	r.delivered = max(r.delivered, s.delivered)
	r.started = s.priorDelivered >= r.endsAt
	if r.started {
		r.endsAt = delivered
	}
}

func (r *lossRound) advance(s *rateSample) {
	if r.started {
		r.rate = s.rate
		r.delivered = s.delivered
		r.events = 0
	}
}

func tooMuchLoss(lost, inFlight int) bool { return float64(lost) > float64(inFlight)*lossThreshold }

// withHeadroom leaves room in the bottleneck's queue for other flows.
func (b *bbr) withHeadroom() int {
	if b.bounds.longTerm == unbounded {
		return unbounded
	}
	room := max(b.packetSize, int(headroom*float64(b.bounds.longTerm)))
	return max(b.bounds.longTerm-room, b.minPipe())
}

// adaptShortTermBounds slows down to what a round with loss has delivered.
func (b *bbr) adaptShortTermBounds() {
	r := &b.lossRound
	if !r.started {
		return
	}
	if r.lossy && !b.state.accelerates() {
		if b.bounds.shortTerm == unbounded {
			b.bounds.shortTerm = b.window
			b.bounds.bandwidth = b.maxBW.value()
		}
		b.bounds.shortTerm = max(r.delivered, int(beta*float64(b.bounds.shortTerm)))
		b.bounds.bandwidth = max(r.rate, beta*b.bounds.bandwidth)
	}
	r.lossy = false
}

// onLost follows section 5.5.10.2.
func (b *bbr) onLost(p *Packets, now time.Duration) {
	d := b.delivery
	d.lost += int64(p.Size)
	if !b.lossRound.lossy {
		b.lossRound.endsAt = d.delivered
	}
	b.lossRound.lossy = true
	b.lossRound.events++
	lost := int(d.lost - p.Stamp.lost)
	if !b.cycle.judgesLoss || !tooMuchLoss(lost, p.Stamp.inFlight) {
		return
	}
	b.cycle.wasTooHigh = true
	b.cycle.judgesLoss = false
	if !p.Stamp.appLimited {
		before := float64(p.Stamp.inFlight - p.Size)
		atLoss := before + (lossThreshold*before-float64(lost-p.Size))/(1-lossThreshold)
		b.bounds.longTerm = int(max(atLoss, beta*float64(b.targetInFlight())))
	}
	if b.state == probeUp {
		b.undo.state = undoProbe
		b.startDown(now)
	}
}

// An undo is the state before some losses, in case they all prove false (section 5.5.11).
type undo struct {
	losses int // that have not
	since  time.Duration
	round  int64
	window int
	bounds bounds
	state  undoState
}

// An undoState says what the losses have ended.
type undoState uint8

const (
	undoNothing undoState = iota
	undoStartup
	undoProbe
)

func (b *bbr) saveForUndo(now time.Duration) {
	if b.undo.losses == 0 || b.round.count > b.undo.round+undoRounds {
		b.undo = undo{since: now, round: b.round.count, window: b.window, bounds: b.bounds}
	}
	b.undo.losses++
}

// onLateArrival reports whether all the recent losses have now proved false.
func (b *bbr) onLateArrival(packets int, lostAt time.Duration) (undone bool) {
	u := &b.undo
	if u.losses == 0 || lostAt < u.since {
		return false
	}
	u.losses = max(u.losses-packets, 0)
	if u.losses > 0 {
		return false
	}
	b.window = max(b.window, u.window)
	b.lossRound.lossy = false
	b.lossRound.events = 0
	b.plateau = plateau{}
	b.bounds.longTerm = max(b.bounds.longTerm, u.bounds.longTerm)
	b.bounds.shortTerm = max(b.bounds.shortTerm, u.bounds.shortTerm)
	b.bounds.bandwidth = max(b.bounds.bandwidth, u.bounds.bandwidth)
	switch {
	case u.state == undoStartup:
		b.restartStartup()
	case u.state == undoProbe && b.state.inProbeBW() && b.state != probeUp:
		b.cycle.wasTooHigh = false
		b.startRefill()
	}
	return true
}
