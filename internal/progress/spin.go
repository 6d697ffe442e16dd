package progress

import (
	"runtime"
	"time"
)

// DefaultSpin is how long a poller spins on an idle device before it sleeps.
const DefaultSpin = 200 * time.Microsecond

const (
	// yieldAfter is longer than a round trip, so a peer on another core answers before the first yield.
	yieldAfter = 25 * time.Microsecond
	// After sharedCoreWaits waits in a row have had to yield, the peer probably needs this core, so
	// waits yield from their start. One in retestEvery does not, to find out whether that still holds.
	sharedCoreWaits = 4
	retestEvery     = 128
	// A yield that lasts beyond longYield gave the core to a process that computes. The kernel returns
	// the core sooner to a sleeper, so for the next noYieldPeriod waits sleep where they would yield.
	longYield     = time.Millisecond
	noYieldPeriod = 20 * time.Millisecond
)

// A spinPolicy decides, from the outcome of earlier waits, how long an idle poller keeps its core.
type spinPolicy struct {
	limit        time.Duration // the longest that a wait spins
	yieldedWaits int           // how many waits in a row have had to yield
	noYieldUntil time.Duration
}

// limits returns the idle times after which a wait starts to yield, and stops spinning.
func (p *spinPolicy) limits(now time.Duration) (yield, stop time.Duration) {
	yield = yieldAfter
	if p.yieldedWaits >= sharedCoreWaits && p.yieldedWaits%retestEvery != 0 {
		yield = 0
	}
	if now < p.noYieldUntil {
		return yield, min(yield, p.limit)
	}
	return yield, p.limit
}

// spinsFirst reports whether waits spin at all, and do so before they yield.
func (p *spinPolicy) spinsFirst() bool { return p.limit > 0 && p.yieldedWaits < sharedCoreWaits }

func (p *spinPolicy) onWaitEnded(yielded bool) {
	if yielded {
		p.yieldedWaits++
	} else {
		p.yieldedWaits = 0
	}
}

func (p *spinPolicy) onYield(start, end time.Duration) {
	if end-start > longYield {
		p.noYieldUntil = end + noYieldPeriod
	}
}

// spin polls until w's wait is over, the task has been idle for too long, or another waiter takes
// over. Unless persist is set, it also stops if its first poll finds nothing. It returns how often
// it polled, and whether it was idle for long enough to yield.
func (l *Loop) spin(w *Waiter, persist bool) (polls int, yielded bool) {
	l.spinner = w
	now := l.Now()
	yieldAt, stopAt := l.policy.limits(now)
	if w == l.background.waiter && !l.dedicated {
		stopAt = min(stopAt, yieldAfter) // The program is computing, and needs the core.
	}
	movedAt := now
	for l.spinner == w {
		polls++
		moved := l.task.Step(now)
		if moved && w.serving {
			w.woken = true
		}
		if w.woken {
			break
		}
		now = l.Now()
		if moved {
			movedAt = now
			persist = true
		}
		idle := now - movedAt
		mustYield := !moved && idle >= yieldAt
		mustStop := !moved && (!persist || idle >= stopAt)
		yielded = yielded || mustYield
		if mustStop || w.over(now) {
			break
		}
		if mustYield || l.contenders.Load() > 0 {
			now = l.yield(w, now, mustYield)
			if w.woken || l.stopped {
				break
			}
		} else if !moved && !w.serving { // A server's next work is as likely to come from the other source.
			l.poller.pause()
		}
	}
	if l.spinner == w {
		l.spinner = nil
	}
	return polls, yielded
}

// yield lets other goroutines have the lock and, if core is set, other processes the core.
// It returns the time afterwards.
func (l *Loop) yield(w *Waiter, start time.Duration, core bool) time.Duration {
	dedicated := l.dedicated
	l.mu.Unlock()
	if !dedicated { // Gosched is slow for a goroutine that is locked to its thread.
		runtime.Gosched()
	}
	if core {
		yieldCore()
	}
	// The time limit keeps callers that ask for the lock again and again from starving the only poller.
	for dedicated && l.contenders.Load() > 0 && l.Now()-start < yieldAfter {
		yieldCore()
	}
	l.Lock()

	if l.spinner == nil { // A newer waiter took over, and has left already.
		l.spinner = w
	}
	now := l.Now()
	if core {
		l.policy.onYield(start, now)
	}
	return now
}
