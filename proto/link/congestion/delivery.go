package congestion

import "time"

// A Stamp is the state of delivery when some packets left (section 4.1).
type Stamp struct {
	delivered, lost int64
	deliveredAt     time.Duration
	firstSentAt     time.Duration
	inFlight        int // with these packets
	appLimited      bool
}

// delivery counts what is in flight and what has arrived, and samples the delivery rate (section 4.1).
type delivery struct {
	inFlight        int
	delivered, lost int64
	deliveredAt     time.Duration
	firstSentAt     time.Duration // of the newest packet that is acknowledged
	appLimitedUntil int64         // a value of delivered, or zero

	// The rest describe the ACK frame at hand.
	newlyAcked   int
	newest       Stamp
	newestSentAt time.Duration
}

// A rateSample is what an ACK frame shows of the path.
type rateSample struct {
	rate           rate // zero if the interval is too short to trust
	newlyAcked     int
	priorDelivered int64
	// delivered and lost count since the newest packet left, with inFlight.
	delivered, lost, inFlight int
	appLimited                bool
}

func (d *delivery) appLimited() bool { return d.appLimitedUntil != 0 }

func (d *delivery) markAppLimited() { d.appLimitedUntil = max(d.delivered+int64(d.inFlight), 1) }

func (d *delivery) onSent(stamp *Stamp, size int, now time.Duration) {
	if d.inFlight == 0 {
		d.firstSentAt = now
		d.deliveredAt = now
	}
	d.inFlight += size
	*stamp = Stamp{
		delivered: d.delivered, lost: d.lost, deliveredAt: d.deliveredAt, firstSentAt: d.firstSentAt,
		inFlight: d.inFlight, appLimited: d.appLimited(),
	}
}

func (d *delivery) onDelivered(p *Packets, now time.Duration) {
	d.inFlight -= p.Size
	d.delivered += int64(p.Size)
	d.deliveredAt = now
	if d.newlyAcked == 0 || p.SentAt >= d.newestSentAt {
		d.newest = *p.Stamp
		d.newestSentAt = p.SentAt
	}
	d.newlyAcked += p.Size
}

// sample ends an ACK frame.
func (d *delivery) sample(minRTT time.Duration) rateSample {
	if d.delivered > d.appLimitedUntil {
		d.appLimitedUntil = 0
	}
	d.firstSentAt = max(d.firstSentAt, d.newestSentAt)
	p := &d.newest
	s := rateSample{
		newlyAcked: d.newlyAcked, priorDelivered: p.delivered, delivered: int(d.delivered - p.delivered),
		lost: int(d.lost - p.lost), inFlight: p.inFlight, appLimited: p.appLimited,
	}
	d.newlyAcked = 0
	// ACKs may come in a burst, but the rate cannot be above that at which the packets left.
	interval := max(d.newestSentAt-p.firstSentAt, d.deliveredAt-p.deliveredAt)
	if interval > 0 && (interval >= minRTT || minRTT == noRTT) {
		s.rate = rateOf(s.delivered, interval)
	}
	return s
}
