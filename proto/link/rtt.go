package link

import "time"

const (
	initialProbeTimeout = 10 * time.Millisecond
	// minRTTSlack keeps a peer's ordinary scheduling jitter from provoking probes.
	minRTTSlack = 250 * time.Microsecond
	// maxProbeGap bounds the back-off, and so how late a link's return is noticed.
	maxProbeGap = 200 * time.Millisecond
	// outlier is how many times the average a sample may count for.
	outlier = 4
	// minLossDelay is the least time that a packet may arrive behind a later one.
	minLossDelay = 20 * time.Microsecond
)

// rtt estimates the round-trip time, as RFC 9002 section 5 does.
type rtt struct {
	latest, smoothed, variation time.Duration
}

func (r *rtt) sample(d time.Duration) {
	r.latest = min(d, maxProbeGap)
	if r.smoothed == 0 {
		r.smoothed, r.variation = r.latest, r.latest/2
		return
	}
	// A peer that was stopped gives one huge sample, which says nothing of the path.
	d = min(r.latest, outlier*r.smoothed+minRTTSlack)
	r.variation += ((r.smoothed - d).Abs() - r.variation) / 4
	r.smoothed += (d - r.smoothed) / 8
}

// probeTimeout returns how long to wait for an acknowledgement, after so many
// probes have had none.
func (r *rtt) probeTimeout(probes int) time.Duration {
	timeout := initialProbeTimeout
	if r.smoothed != 0 {
		timeout = r.smoothed + max(4*r.variation, minRTTSlack) + ackDelay
	}
	return min(timeout<<min(probes, 16), maxProbeGap)
}

// lossDelay returns the age at which a packet is lost, once a later one has arrived.
func (r *rtt) lossDelay() time.Duration {
	return max(max(r.latest, r.smoothed)*9/8, minLossDelay)
}
