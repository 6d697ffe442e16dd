package congestion

import "time"

const (
	// hostJitter is the delay that busy hosts add to a round trip, with no queue in the network.
	// Where the round trip is steady, they add no more than minJitter.
	hostJitter = 250 * time.Microsecond
	minJitter  = 8 * time.Microsecond
)

// A queueDetector tells whether packets are waiting in a queue, whoever has filled it.
type queueDetector struct {
	// base is the least round trip of the last one or two minRTTLife. It counts only if the
	// sample before was as low, since a process that loses its core may misread its clock.
	base, nextBase time.Duration
	expires        time.Duration
	last, lastAt   time.Duration

	smoothed, jitter time.Duration
}

func (q *queueDetector) onRTT(rtt RTT, now time.Duration) {
	q.smoothed = rtt.Smoothed
	q.jitter = min(minJitter+2*rtt.Variation, hostJitter)
	if rtt.Sample == 0 || now == q.lastAt {
		return
	}
	low := max(rtt.Sample, q.last)
	q.last = rtt.Sample
	q.lastAt = now
	if q.base == 0 {
		q.nextBase = low
	}
	if now >= q.expires {
		q.base = q.nextBase
		q.nextBase = low
		q.expires = now + minRTTLife
	}
	q.base = min(q.base, low)
	q.nextBase = min(q.nextBase, low)
}

// possible reports whether the round trip is a quarter above its base, and certain whether the hosts cannot be the cause.
func (q *queueDetector) possible() bool { return q.smoothed > q.base+q.base/4 }

func (q *queueDetector) certain() bool { return q.smoothed-q.jitter > q.base+q.base/4 }
