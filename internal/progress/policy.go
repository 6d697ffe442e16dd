package progress

import "time"

const (
	// maxSpin is the longest that a wait spins, unless the program has set a time.
	maxSpin = 200 * time.Microsecond
	// wakeCost is about what a sleep would have added to a gap that was spun to its end.
	wakeCost = 10 * time.Microsecond
	// The budget for spinning in vain grows by one part in wasteShare of the time that passes.
	wasteShare = 100
	maxBudget  = 10 * maxSpin
	// If two idle polls lie further apart than lostCore, another thread has had the core between them.
	lostCore = 8 * time.Microsecond
	// A yield that lasts beyond minSwitch has let another thread run. Up to idleYield, that is taken
	// for a peer on the same core, with which yields are a cheaper way to take turns than sleeps.
	minSwitch = 1200 * time.Nanosecond
	// A yield that lasts beyond longYield gave a whole time slice to a thread that computes.
	longYield     = 500 * time.Microsecond
	minYieldPause = 10 * time.Millisecond
	maxYieldPause = time.Second
	// Gaps below briefGap mean that the next message comes before an unhurried ACK is due.
	briefGap = 2 * time.Millisecond
)

// A vote remembers whether something has held lately. It follows a change within maxVotes samples.
type vote int

const maxVotes = 4

func (v *vote) add(held bool) {
	if held {
		*v = min(*v+1, maxVotes)
	} else {
		*v = max(*v-1, 0)
	}
}

// A spinPolicy decides how long an idle poller keeps its core. Like Linux's haltpoll governor, it
// spins only while that pays. A gap is the time from the first idle poll until data next moves.
//
// A gap is spun if three things hold:
//
//   - Recent gaps were short enough for a spin to cover. That rules out sparse traffic.
//   - Spins have saved more than they wasted. A spin is wasted if it ends in a sleep, or if another
//     thread needed the core meanwhile. That rules out a crowded host.
//   - The container's CPU quota has room.
type spinPolicy struct {
	fixed    time.Duration // Config.Spin, which overrides all three
	cpuSpare func() bool   // reports whether the quota has room

	shortGaps    vote
	briefGaps    vote
	budget       time.Duration
	refilledAt   time.Duration
	yieldPause   time.Duration
	noYieldUntil time.Duration

	spins       bool // the last gap was spun
	sleepsOften bool // it was not, though gaps are brief

	switched    bool // a yield in the last gap let another thread run
	yieldsFirst bool // so this gap yields from its start

	inGap    bool
	gapStart time.Duration
	window   time.Duration // how much of the gap is spun; zero once the spin has failed
	limit    time.Duration // on the window, as onIdle was told
	idleAt   time.Duration // when the spinner was last seen to have the core
}

func newSpinPolicy(fixed time.Duration, cpuSpare func() bool) spinPolicy {
	return spinPolicy{fixed: min(fixed, spinAlways), cpuSpare: cpuSpare, shortGaps: maxVotes, budget: maxBudget, spins: fixed >= 0}
}

func (p *spinPolicy) gapsAreShort() bool { return p.shortGaps > 0 }

// onIdle is told of a poll that has moved no data. It returns the length of the gap so far, and
// whether to poll again. limit caps the spin of a gap that starts now.
func (p *spinPolicy) onIdle(now, limit time.Duration) (gap time.Duration, again bool) {
	if !p.inGap || limit > p.limit { // The background goroutine's gap does not count for a caller.
		p.startGap(now, limit)
	}
	p.chargeLostCore(now)
	gap = now - p.gapStart
	if gap < p.window {
		return gap, true
	}
	p.charge(p.window)
	p.window = 0
	return gap, false
}

func (p *spinPolicy) startGap(now, limit time.Duration) {
	p.budget = min(p.budget+(now-p.refilledAt)/wasteShare, maxBudget)
	p.refilledAt = now
	p.inGap = true
	p.gapStart = now
	p.limit = limit
	p.idleAt = now
	p.yieldsFirst = p.switched
	p.switched = false
	switch {
	case p.fixed != 0:
		p.window = max(p.fixed, 0)
	case p.gapsAreShort() && p.budget >= maxSpin && p.cpuSpare():
		p.window = maxSpin
	default:
		p.window = 0
	}
	p.window = min(p.window, limit)
	p.spins = p.window > 0
	p.sleepsOften = !p.spins && p.briefGaps > 0
}

// charge takes at most half the budget, so that one hiccup of the host does not end the spinning.
func (p *spinPolicy) charge(waste time.Duration) {
	p.budget = max(p.budget-min(waste, maxBudget/2), -maxBudget/2)
}

func (p *spinPolicy) chargeLostCore(now time.Duration) {
	if lost := now - p.idleAt; p.window > 0 && lost > lostCore {
		p.charge(lost + idleYield)
	}
	p.idleAt = now
}

// excuse says that the time since the last idle poll went to useful work of this process.
func (p *spinPolicy) excuse(now time.Duration) { p.idleAt = now }

func (p *spinPolicy) mayYieldCore() bool { return p.idleAt >= p.noYieldUntil }

// onCoreYielded stops the yields after a long one. The pause doubles for as long as they keep being
// long, so that a passing crowd, as at the start of a job, does not stop them for much longer than it stays.
func (p *spinPolicy) onCoreYielded(now time.Duration) {
	lost := now - p.idleAt
	if lost > longYield {
		if p.idleAt-p.noYieldUntil > 2*minYieldPause {
			p.yieldPause = 0
		}
		p.yieldPause = min(max(2*p.yieldPause, minYieldPause), maxYieldPause)
		p.noYieldUntil = now + p.yieldPause
	}
	p.switched = p.switched || lost > minSwitch
	if lost <= idleYield {
		p.excuse(now)
	}
	p.chargeLostCore(now)
}

// onMoved ends the gap, if there is one.
func (p *spinPolicy) onMoved(now time.Duration) {
	if !p.inGap {
		return
	}
	p.inGap = false
	if p.window > 0 {
		p.budget += wakeCost
	}
	p.shortGaps.add(now-p.gapStart < maxSpin)
	p.briefGaps.add(now-p.gapStart < briefGap)
}

// abandonGap forgets a gap that began before the wait which now starts.
func (p *spinPolicy) abandonGap() { p.inGap = false }
