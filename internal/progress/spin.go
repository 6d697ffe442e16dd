package progress

import "time"

// idleYield is how often a spinner that finds nothing lets others run. It is longer than a round
// trip, so a peer on another core answers before the first time.
const idleYield = 25 * time.Microsecond

// spin polls until w's wait is over, the policy says to sleep, or others take over.
func (l *Loop) spin(w *Waiter) {
	l.spinner = w
	now := l.Now()
	l.sharing.yieldedAt = now
	next := l.sharing.afterWork(now, false)
	for next != toSleep {
		othersSent := false
		if next != stay {
			now, othersSent = l.yield(w, next)
			if w.woken || l.stopped || l.spinner != w {
				break
			}
		}
		l.poller.onStep(now)
		outcome := l.task.Step(now)
		if outcome == Moved {
			l.policy.onMoved(now)
		}
		if w.woken {
			break
		}
		now = l.Now()
		l.watchOldWaits(now)
		// If goroutines are ready, the last of them will hand the polling on. So each gets its turn before any gets two.
		if w.over(now) || l.readyWillPoll() {
			break
		}
		if outcome == Moved || othersSent {
			next = l.sharing.afterWork(now, othersSent || l.contenders.Load() > 0)
		} else {
			next = l.afterIdle(w, now, outcome)
		}
	}
	if l.spinner == w {
		l.spinner = nil
	}
}

// afterIdle passes the time after a poll that has moved no data, and returns what the spinner does next.
func (l *Loop) afterIdle(w *Waiter, now time.Duration, outcome Outcome) yieldTo {
	limit := Never
	if w == l.background.waiter && !l.dedicated {
		limit = idleYield // The program is computing, and needs the core.
	}
	if outcome == Upkeep {
		l.policy.excuse(now)
	}
	gap, again := l.policy.onIdle(now, limit)
	if !again && outcome == Idle {
		return toSleep
	}
	next := l.sharing.checkpoint(now)
	switch {
	case next != stay:
		return next
	case l.contenders.Load() > 0 || l.sharing.sparePs < 0 && gap < idleYield || l.sharing.yieldsAgain():
		return toGoroutines
	case outcome == Upkeep:
	case min(gap, now-l.sharing.yieldedAt) >= idleYield:
		l.sharing.yieldedAt = now
		return l.idleYield()
	case l.policy.yieldsFirst:
		l.yieldCore()
	case !w.serving: // A server's next work is as likely to come from the other source.
		l.poller.pause()
	}
	return stay
}

// idleYield returns whom a spinner lets run when it has found nothing for a while.
func (l *Loop) idleYield() yieldTo {
	l.yieldCore()
	l.checkDevice()
	if l.sharing.socketsWait() && !l.dedicated {
		return toNetpoller
	}
	return stay
}

// yieldCore lets other processes run, since the peer may be waiting for this very core.
func (l *Loop) yieldCore() {
	if l.policy.mayYieldCore() {
		yieldCore()
		l.policy.onCoreYielded(l.Now())
	}
}

// yield releases the lock and lets others run. It returns the time afterwards, and whether any has sent.
func (l *Loop) yield(w *Waiter, to yieldTo) (now time.Duration, othersSent bool) {
	sends := l.sharing.sends
	dedicated := l.dedicated
	start := max(l.poller.polledAt, l.sharing.yieldedAt)
	l.mu.Unlock()
	if !dedicated { // Scheduling is slow for a goroutine that is locked to its thread.
		l.sharing.yield(to)
	}
	// The time limit keeps callers that ask for the lock again and again from starving the only poller.
	for dedicated && l.contenders.Load() > 0 && l.Now()-start < idleYield {
		yieldCore()
	}
	l.Lock()

	if l.spinner == nil { // A newer waiter took over, and has left already.
		l.spinner = w
	}
	now = l.Now()
	l.sharing.yieldedAt = now
	l.policy.excuse(now)
	othersSent = l.sharing.sends != sends
	l.sharing.timeYield(now - start)
	if !othersSent && l.sharing.onYielded(start, now) {
		l.policy.abandonGap() // Its length would say nothing of the traffic.
	}
	return now, othersSent
}
