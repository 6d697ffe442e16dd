package progress

import "time"

// A cork decides whether a send is held back to share a packet and a system call with the next,
// as with TCP_CORK. A burst is the sends between two moments at which somebody waits or polls.
// A send is held if its burst has had an earlier one to the same peer, and leaves when the burst ends.
//
// That suits a Go program, which waits for its requests. A cautious cork is for a program whose
// sends need no wait, as with MPI: if that sends a little and then computes, it makes no call that
// would end the burst. So the first sends of a run are flushed one by one, where a run is the sends
// that follow each other closely with no poll between. Such a program may also say that more follows.
type cork struct {
	burst    uint64 // the number of the current burst, less one
	cautious bool

	// Only a cautious cork uses these four, and only within the program's own sends and polls.
	promised     bool // the program has said that another send follows the current one
	lastPromised bool // and likewise for the previous one
	runLength    int
	runEndsAt    time.Duration

	// last holds the latest send to each peer. Peers whose numbers collide only cost each other the corking.
	last [64]corkedSend
}

type corkedSend struct {
	peer  int
	burst uint64 // counts from one, so that the zero value stands for no send
}

const (
	// flushedSends is how many sends at the start of a run a cautious cork flushes.
	flushedSends = 3
	// A run ends if no send starts within flushedGap of the end of a flush.
	flushedGap = 5 * time.Microsecond
	// Later sends read the clock only as they start. So heldGap must also cover the send itself,
	// which may have transmitted a full packet.
	heldGap = 20 * time.Microsecond
)

func (c *cork) slot(peer int) *corkedSend { return &c.last[uint(peer)%uint(len(c.last))] }

// moreFollows reports whether a send to peer is to be held. It changes nothing, since the send may yet fail.
func (c *cork) moreFollows(peer int) bool {
	return c.promised || *c.slot(peer) == corkedSend{peer: peer, burst: c.burst + 1}
}

// needsTime reports whether onStart must come before moreFollows.
func (c *cork) needsTime() bool { return c.runLength > 0 && !c.lastPromised }

// onStart notes when a send starts.
func (c *cork) onStart(now time.Duration) {
	if now > c.runEndsAt {
		c.endRun()
	}
	c.runEndsAt = now + heldGap
}

// onSent counts a send. If it reports true, the caller ends the burst, polls, and calls onFlushed.
func (c *cork) onSent(peer int) (flush bool) {
	if c.cautious && c.extendRun() {
		return true
	}
	*c.slot(peer) = corkedSend{peer: peer, burst: c.burst + 1}
	return false
}

func (c *cork) extendRun() (flush bool) {
	if c.lastPromised && !c.promised { // The program has marked this send as the last of a batch.
		c.endRun()
	}
	c.lastPromised = c.promised
	c.promised = false
	c.runLength++
	return c.runLength <= flushedSends && !c.lastPromised
}

func (c *cork) onFlushed(now time.Duration) { c.runEndsAt = now + flushedGap }

func (c *cork) beCautious()       { c.cautious = true }
func (c *cork) promise(more bool) { c.promised = more }
func (c *cork) endBurst()         { c.burst++ }
func (c *cork) endRun()           { c.runLength = 0 }
