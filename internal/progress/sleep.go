package progress

import "time"

// maxSleep bounds a sleep, since a device that has been removed wakes nobody.
const maxSleep = 500 * time.Millisecond

// sleep blocks on the device's descriptors.
func (l *Loop) sleep(w *Waiter) {
	now := l.Now()
	wasPending := l.task.Pending()
	l.task.Settle(now)
	if w.woken || l.task.Pending() && !wasPending {
		return
	}
	l.watchOldWaits(now)
	until := min(l.nextStep(now), w.deadline, now+maxSleep)
	if l.defersWatch(w) {
		until = min(until, w.watch.from)
	} else if done := w.watch.done; done != nil && done != l.watcher.cancel {
		l.watch(done)
	}
	if until <= now {
		return
	}
	defer l.poller.hub.Disarm()
	if !l.poller.hub.Arm() {
		return
	}
	if !l.policy.gapsAreShort() {
		l.background.clearAlarm()
	}
	l.sleeper = w
	l.sleepUntil = until
	l.poller.onSleep()
	l.background.onSleep()

	l.mu.Unlock()
	l.poller.device.Sleep(until - now)
	l.Lock()

	l.sleeper = nil
	l.poller.onWake()
	l.background.onWake()
	l.sharing.onWake()
	l.monitor.mayBeStopped = true
}

// shortenSleep has the sleeper wake in time for work that a caller has made.
func (l *Loop) shortenSleep() {
	if l.poller.hub.HasWork() { // A caller may have taken the doorbell, and not all the frames behind it.
		l.wakeSleeper()
		return
	}
	due := l.nextStep(l.poller.polledAt)
	if due >= l.sleepUntil {
		return
	}
	if l.dedicated && l.task.Pending() {
		l.wakeSleeper()
		return
	}
	l.sleepUntil = due
	l.poller.device.WakeAfter(max(due-l.Now(), shortAbsence))
}

func (l *Loop) wakeSleeper() {
	if l.sleepUntil != 0 {
		l.sleepUntil = 0
		l.poller.device.Wake()
	}
}
