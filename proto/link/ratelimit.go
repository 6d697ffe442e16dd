package link

import "time"

// Anyone can provoke a reset, a refusal or a repeated welcome, so their rate is limited. None
// is much larger than the datagram that it answers, so the limit only has to bound the work.
// The burst lets all the clients of a restarted server learn of it in one round.
const (
	strangerGap   = 20 * time.Microsecond
	strangerBurst = 8192
)

// A rateLimit is a token bucket that allows one event in each strangerGap, in bursts of strangerBurst.
type rateLimit struct {
	spentUntil time.Duration
}

// allow reports whether an event may happen now, and counts it if so.
func (r *rateLimit) allow(now time.Duration) bool {
	if r.spentUntil >= now+strangerBurst*strangerGap {
		return false
	}
	r.spentUntil = max(r.spentUntil, now) + strangerGap
	return true
}
