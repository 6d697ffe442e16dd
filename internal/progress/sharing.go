package progress

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A yieldTo says whom a poller lets run before its next poll.
type yieldTo uint8

const (
	stay         yieldTo = iota
	toGoroutines         // those that are ready
	toNetpoller          // those, and the ones whose sockets are ready
	toSleep              // everybody, until there is work
)

const (
	// checkpointInterval is how long a busy loop keeps Go's scheduler from the process's other sockets.
	checkpointInterval = 500 * time.Microsecond
	// A yield that lasts beyond computeYield has gone to a goroutine that computes, which keeps its P for
	// a whole timeSlice. The poller then keeps its own for as long, or it would get a twentieth of the time.
	computeYield = 2 * time.Millisecond
	timeSlice    = 10 * time.Millisecond
	// A yield that lasts beyond emptyYield has let some goroutine run.
	emptyYield = 1500 * time.Nanosecond
	// A yield that lasts beyond batchYield has gone to a batch of callers with much to do, as in gRPC.
	batchYield = 40 * time.Microsecond
	// companyWaits is for how many waits a sign of other goroutines counts.
	companyWaits = 4
)

// checkpoints counts the checkpoints of all loops. By how far it has grown since a loop's
// last one, that loop can tell how many are busy.
var checkpoints atomic.Int64

// sharing decides when a poller gives its P to the process's other goroutines.
//
// Go looks at sockets only when a P has nothing to run, so a poller that merely yields starves
// them. But if a P is idle, any yield wakes a thread, which costs more than a round trip.
// So a poller yields only if it has evidence that somebody waits for its P.
type sharing struct {
	company int    // for how many more waits other goroutines are taken to use the endpoint
	sends   uint64 // counts the sends that were made while somebody waited

	sparePs      int  // the Ps that busy loops leave; negative if those take turns
	slept        bool // since the last checkpoint
	othersRan    bool // in the last yield, briefly and without sending
	longYields   vote // recent yields in which goroutines ran lasted beyond batchYield
	yieldedAt    time.Duration
	keepUntil    time.Duration // it yields for no checkpoint before this
	checkpointAt time.Duration
	checkpoints  int64 // the global count at the last one

	gate netpollGate
}

func (s *sharing) hasCompany() bool { return s.company > 0 }

// othersWait reports whether other goroutines probably need this P at once.
func (s *sharing) othersWait() bool { return s.hasCompany() || s.sparePs < 0 }

// onSendBesideWaiter notes that one goroutine sends while another waits.
func (s *sharing) onSendBesideWaiter() {
	s.company = companyWaits
	s.sends++
}

func (s *sharing) onWaitEnded() { s.company = max(s.company-1, 0) }

// onWake notes that the poller has slept, so that the scheduler has looked at the sockets.
func (s *sharing) onWake() {
	s.slept = true
	s.checkpointAt = 0
}

// afterWork returns whom a spinner lets run at the start of a wait, and after a poll that may have
// given other goroutines work. wanted says that some are known to be waiting for their turn.
func (s *sharing) afterWork(now time.Duration, wanted bool) yieldTo {
	next := s.checkpoint(now)
	switch {
	case next != stay || !wanted && !s.othersWait():
		return next
	case s.callersWorkLong() && now >= s.keepUntil:
		// Gosched would queue the poller among the callers, and its next poll would add a second batch
		// to theirs. Batches would so merge until the two peers work in turn, and never at once.
		// The netpoller resumes it only when all have run, and costs little beside their work.
		return toNetpoller
	}
	return toGoroutines
}

// callersWorkLong reports whether the endpoint's other goroutines share this P, and keep it for long.
func (s *sharing) callersWorkLong() bool {
	return s.longYields > maxVotes/2 && s.sparePs == 0 && s.hasCompany()
}

// timeYield is told how long a yield has lasted. One in which next to nothing ran says nothing of the callers.
func (s *sharing) timeYield(took time.Duration) {
	if took > 4*emptyYield {
		s.longYields.add(took > batchYield)
	}
}

// checkpoint returns whom a busy loop must let run now.
func (s *sharing) checkpoint(now time.Duration) yieldTo {
	if now < s.checkpointAt {
		return stay
	}
	return s.passCheckpoint(now)
}

func (s *sharing) passCheckpoint(now time.Duration) yieldTo {
	justWoken := s.checkpointAt == 0
	s.checkpointAt = now + checkpointInterval
	if justWoken {
		s.checkpoints = checkpoints.Load()
		return stay
	}
	count := checkpoints.Add(1)
	s.countBusy(int(count - s.checkpoints))
	s.checkpoints = count
	slept := s.slept
	s.slept = false
	switch {
	case now < s.keepUntil:
	case s.sparePs <= 0:
		return toNetpoller
	case slept:
		// This thread was the one that waited for the sockets. A yield has an idle one take its place.
		return toGoroutines
	}
	return stay
}

// onYielded is told of a yield during which nobody sent, and reports whether that went to a computation.
func (s *sharing) onYielded(start, end time.Duration) (computed bool) {
	computed = end-start > computeYield
	s.othersRan = !computed && end-start > emptyYield
	if computed {
		s.keepUntil = end + min(end-start, timeSlice)
	}
	return computed
}

// yieldsAgain reports whether an idle poller is to yield because goroutines ran in its last yield. One of them may
// have yielded too, as gRPC's writer does before each flush, and then waits behind the poller.
func (s *sharing) yieldsAgain() bool {
	again := s.othersRan && s.hasCompany() && s.sparePs <= 0
	s.othersRan = false
	return again
}

// socketsWait reports whether an idle poller is to let the scheduler look at the sockets.
func (s *sharing) socketsWait() bool { return s.sparePs <= 0 && s.yieldedAt >= s.keepUntil }

func (s *sharing) countBusy(loops int) { s.sparePs = runtime.GOMAXPROCS(0) - loops }

// yield is called without the loop's lock.
func (s *sharing) yield(to yieldTo) {
	if to != toNetpoller || !s.gate.pass() {
		runtime.Gosched()
	}
}

func (s *sharing) close() { s.gate.close() }
