package progress

import "time"

const (
	// lateAfter is the pause after a send that shows the program to compute, and not to send or wait.
	lateAfter = 100 * time.Microsecond
	// directSends is how many sends after such a pause are not held. They cost about as long as the pause.
	directSends = 64
	// Bursts below minExpected cost little to send one by one, and often have the same length by chance.
	minExpected = 12
	// Where sends are gathered, a program that computes does so after each, so minUngathered will do.
	// That doubles up to maxUngathered while the first sends to be held again are left behind too.
	minUngathered = 8
	maxUngathered = 1024
	// maxGather is how long goroutines go on adding their sends to one batch. The peer works on
	// that batch while they make the next.
	maxGather = 150 * time.Microsecond
	// clockStride is how many of those sends share one reading of the clock.
	clockStride = 4
)

// A cork decides whether a send is held back to share a packet and a system call with the next,
// as with TCP_CORK. A send is a candidate for that in two cases:
//
//   - It continues a burst: there was an earlier one to the same peer since anybody waited or polled.
//   - It can be gathered with others, because goroutines are ready to run or requests wait to be received.
//
// Either is a guess that the program comes back soon. If it computes instead, the send waits for
// the background goroutine, and with a single P even for a preemption. So the cork measures the pause
// after its candidates. While long pauses recur, it holds only what it knows not to be a burst's end.
type cork struct {
	burst   uint64 // the number of the current burst, less one
	holding bool   // a send is held
	heldAt  time.Duration

	open     bool          // there has been a candidate, and no caller has waited since
	lastHeld bool          // that candidate was held
	seenAt   time.Duration // when a caller last read the clock, while open

	direct     int // how many more candidates in a burst are not held
	length     int // the candidates of the current burst
	lastLength int // and of the one before the last long pause
	expected   int // that length, if the burst before had it too

	ungathered int // how many more candidates for gathering are not held
	penalty    int // what a long pause sets that to
	gathered   int // the candidates that have been held since

	// Only the program's own sends use these two.
	promised     bool // the program has said that another send follows the current one
	lastPromised bool // and likewise for the previous one

	// last holds the latest send to each peer. Peers whose numbers collide only cost each other the corking.
	last [64]corkedSend
}

type corkedSend struct {
	peer  int
	burst uint64 // counts from one, so that the zero value stands for no send
}

// newCork returns a cork that takes the program to compute until it has shown otherwise.
func newCork() cork {
	return cork{direct: directSends, ungathered: minUngathered, penalty: minUngathered}
}

func (c *cork) slot(peer int) *corkedSend { return &c.last[uint(peer)%uint(len(c.last))] }

func (c *cork) inBurst(peer int) bool {
	return *c.slot(peer) == corkedSend{peer: peer, burst: c.burst + 1}
}

// extendBurst counts a candidate that continues a burst. It reports whether that is held like the
// one before it. If not, the caller reads the clock for onCall and holdInBurst.
func (c *cork) extendBurst() (held bool) {
	c.length++
	return c.holding && (c.direct <= 0 || c.length < c.expected)
}

func (c *cork) holdInBurst(now time.Duration) bool {
	if c.direct > 0 && c.length >= c.expected {
		c.direct--
		return c.decide(now, false)
	}
	return c.decide(now, true)
}

// extendGather is extendBurst for a send or a receive while sends are gathered.
func (c *cork) extendGather() (held bool) {
	c.gathered++
	return c.holding && c.gathered%clockStride != 0
}

func (c *cork) holdInGather(now time.Duration) bool {
	if c.ungathered > 0 {
		c.ungathered--
		c.gathered = 0
		return c.decide(now, false)
	}
	return c.decide(now, !c.holding || now-c.heldAt <= maxGather)
}

func (c *cork) decide(now time.Duration, hold bool) bool {
	if hold && !c.holding {
		c.heldAt = now
	}
	c.open = true
	c.holding = hold
	c.lastHeld = hold
	return hold
}

// onCall notes that a caller is here. It reports whether that caller has left a held send behind for long.
func (c *cork) onCall(now time.Duration) (late bool) {
	paused := c.open && now-c.seenAt > lateAfter
	c.seenAt = now
	if !paused {
		return false
	}
	c.onPause()
	return c.lastHeld
}

// excuse says that the time since the last call went to xnic's own work, and so was no pause.
func (c *cork) excuse(now time.Duration) { c.seenAt = now }

func (c *cork) onPause() {
	c.open = false
	c.direct = directSends
	c.expected = 0
	if c.length == c.lastLength && c.length >= minExpected {
		c.expected = c.length
	}
	c.lastLength = c.length
	c.length = 0

	switch {
	case c.gathered > minUngathered:
		c.penalty = minUngathered
	case c.gathered > 0:
		c.penalty = min(2*c.penalty, maxUngathered)
	}
	c.ungathered = c.penalty
	c.gathered = 0
}

// onSent counts a send, and reports whether the program has marked it as the last of a batch.
func (c *cork) onSent(peer int) (last bool) {
	*c.slot(peer) = corkedSend{peer: peer, burst: c.burst + 1}
	last = c.lastPromised && !c.promised
	c.lastPromised = c.promised
	c.promised = false
	return last
}

// onWait notes that a caller waits or polls, so that it leaves no send behind. onCall comes first.
func (c *cork) onWait() {
	c.open = false
	c.length = 0
}

func (c *cork) endBurst() {
	c.burst++
	c.holding = false
}
