package progress

import "time"

// monitorPeriod is how often Go's monitor thread looks for goroutines to preempt.
const monitorPeriod = 10 * time.Millisecond

// A monitor sees to it that Go's monitor thread (sysmon) runs while the program does. That thread
// stops while the process is idle, until the next timer or the next system call that the scheduler
// knows of. The data path makes none, so a goroutine that computes after a sleep would never be preempted.
//
// A system call restarts the thread at its fastest pace, which takes a tenth of a core for some
// milliseconds. So a program that sleeps often and briefly keeps a timer pending instead.
type monitor struct {
	mayBeStopped bool
	timer        *time.Timer
	expiry       time.Duration
}

// keepRunning comes before a wait returns to the program. often says that the next is near.
func (m *monitor) keepRunning(now time.Duration, often bool) {
	m.mayBeStopped = false
	if now >= m.expiry {
		enterSystemCall()
	}
	if !often || now < m.expiry-monitorPeriod/2 {
		return
	}
	if m.timer == nil {
		m.timer = time.AfterFunc(Never, func() {}) // A timer with a channel counts only while somebody receives from it.
	}
	m.timer.Reset(monitorPeriod)
	m.expiry = now + monitorPeriod
}
