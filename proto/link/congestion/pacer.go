package congestion

import "time"

// A paced sender that wakes up late may make up for maxCatchUp, or for catchUpBytes if that is more.
// The latter is about an initial window, which RFC 9002, section 7.7 allows as a burst.
const (
	maxCatchUp   = time.Millisecond
	catchUpBytes = InitialWindow * 1500
)

// A pacer spaces quanta of packets (section 5.6.2). It costs a timer only while it holds packets back.
type pacer struct {
	rate    rate
	next    time.Duration
	passed  int  // the bytes that have put next off by leaving before it
	waiting bool // a packet has been held back, and the sender has not caught up since
}

// onSent lets a sender that has been idle send two quanta at once. Unlike a kernel, a process may be
// woken long after its timer, so a sender that has waited keeps more of the time that it has missed.
func (p *pacer) onSent(size, quantum int, now time.Duration) {
	if now < p.next {
		// A short message or a probe has passed. Those put the next packets off by a quantum at most,
		// or a long series of them would run up a debt of minutes.
		size = min(size, max(quantum-p.passed, 0))
		p.passed += size
	} else {
		p.passed = 0
	}
	perByte := 1 / float64(p.rate)
	credit := time.Duration(float64(quantum) * perByte)
	if p.waiting && now-p.next > credit {
		credit = max(maxCatchUp, time.Duration(catchUpBytes*perByte))
	} else {
		p.waiting = false
	}
	p.next = max(p.next, now-credit) + time.Duration(float64(size)*perByte)
}
