package xnic

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// yieldAfter is longer than a round trip, so a peer on another core answers first.
	yieldAfter = 25 * time.Microsecond
	// After crowdedStreak waits in a row that had to yield, the peer may well need our
	// core, so waits yield at once. Every recheckEvery-th finds out if that still holds.
	crowdedStreak = 4
	recheckEvery  = 128
	// A yield that lasts longer than hoggedYield went to something that does not give
	// the core back. A sleeper gets it back sooner, so for hoggedFor waits sleep instead.
	hoggedYield = time.Millisecond
	hoggedFor   = 20 * time.Millisecond
)

// A spinPolicy decides how long an idle spinner keeps its core.
type spinPolicy struct {
	limit       time.Duration
	streak      int
	hoggedUntil time.Duration
}

// patience returns the idle time after which to start yielding, and to stop spinning.
func (p *spinPolicy) patience(now time.Duration) (yield, stop time.Duration) {
	if yield = yieldAfter; p.streak >= crowdedStreak && p.streak%recheckEvery != 0 {
		yield = 0
	}
	if now < p.hoggedUntil {
		return yield, min(yield, p.limit)
	}
	return yield, p.limit
}

// spinFor polls until w is over, the device has been idle for long enough, or another
// waiter takes over. Unless eager, it stops at once if the first poll finds nothing.
func (d *driver) spinFor(w *waiter, eager bool) {
	d.spinner = w
	now := d.now()
	yieldAt, stopAt := d.spin.patience(now)
	if w == d.background.waiter && !d.dedicated {
		stopAt = min(stopAt, yieldAfter) // the core is the program's
	}
	movedAt, stalled := now, false
	for d.spinner == w {
		d.stack.Waited()
		moved := d.step(now)
		if w.woken {
			break
		}
		if now = d.now(); moved {
			movedAt, eager = now, true
		}
		giveWay := !moved && now-movedAt >= yieldAt
		stalled = stalled || giveWay
		if w.over(now) || !moved && (!eager || now-movedAt >= stopAt) {
			break
		}
		if giveWay || d.contenders.Load() > 0 {
			if now = d.yield(w, now, giveWay); w.woken || d.stopped {
				break
			}
		} else if !moved {
			d.device.Spin()
		}
	}
	if d.spinner == w {
		d.spinner = nil
	}
	if d.spin.streak++; !stalled {
		d.spin.streak = 0
	}
}

// yield lets other goroutines have the lock and, with core, other processes the core.
func (d *driver) yield(w *waiter, before time.Duration, core bool) (now time.Duration) {
	dedicated := d.dedicated
	d.mu.Unlock()
	if !dedicated { // for a thread that is locked to its goroutine, this is slow
		runtime.Gosched()
	}
	// Callers that keep asking for the lock must not keep the only driver from it.
	for again := core; again || dedicated && d.contenders.Load() > 0 && d.now()-before < yieldAfter; again = false {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	}
	d.lock()
	if d.spinner == nil { // a newcomer has come and gone
		d.spinner = w
	}
	if now = d.now(); core && now-before > hoggedYield {
		d.spin.hoggedUntil = now + hoggedFor
	}
	return now
}
