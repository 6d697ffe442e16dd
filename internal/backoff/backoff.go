// Package backoff is exponential back-off: a delay that doubles with each attempt, up to a limit.
package backoff

import (
	"errors"
	"time"
)

// A Policy gives the first delay and the longest. Each mechanism declares one.
type Policy struct {
	First time.Duration
	Max   time.Duration
}

// After returns the delay that follows so many earlier ones.
func (p Policy) After(attempts int) time.Duration {
	if p.First > p.Max>>attempts {
		return p.Max
	}
	return p.First << attempts
}

// A Delay is the state of one back-off. It is zero before the first attempt, and
// setting it to zero starts again.
type Delay time.Duration

// Next returns the next delay, which is twice the last.
func (d *Delay) Next(p Policy) time.Duration {
	*d = Delay(min(max(2*d.Last(), p.First), p.Max))
	return d.Last()
}

// Last returns what Next returned last, or zero.
func (d Delay) Last() time.Duration { return time.Duration(d) }

// Retry repeats attempt, and sleeps in between, while it fails with transient. The last
// attempt begins after the deadline.
func (p Policy) Retry(deadline time.Time, transient error, attempt func() error) error {
	var pause Delay
	for {
		late := !time.Now().Before(deadline)
		if err := attempt(); late || !errors.Is(err, transient) {
			return err
		}
		time.Sleep(pause.Next(p))
	}
}
