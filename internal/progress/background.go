package progress

import (
	"context"
	"time"
)

const (
	// The background goroutine takes over once no caller has polled for between half of absence and
	// all of it. A shorter time would cost a busy program more than 1%, for setting the alarm.
	absence = 2 * time.Millisecond
	// After steadyAlarms in a row were renewed on time with no send held, the program does nothing but
	// exchange messages, and longAbsence keeps the alarm out of its 99th percentile.
	longAbsence  = 10 * time.Millisecond
	steadyAlarms = 32
	// After a held send was left behind, the next hurriedAlarms alarms are set for shortAbsence.
	shortAbsence  = 100 * time.Microsecond
	hurriedAlarms = 8
	// closeAbsence is for WatchClosely.
	closeAbsence = 400 * time.Microsecond
	// The goroutine stays on through so many calls in one of its sleeps, as a lone request and its reply make.
	toleratedCalls = 4
)

// An alarm is a timer that one goroutine waits for.
type alarm interface {
	// set replaces the time at which it rings. Zero is never.
	set(after time.Duration)
	// wait returns when it rings or is closed.
	wait()
	close()
}

// A background is the goroutine that polls when no caller does. It waits for an alarm that
// callers keep putting off, so it costs a busy program no wake-ups.
type background struct {
	loop     *Loop
	alarm    alarm
	armed    bool
	long     bool          // the alarm was last set for more than absence
	renewAt  time.Duration // when callers next set the alarm
	steady   int           // how many alarms in a row were renewed on time
	hurried  int           // how many more alarms are short
	waiter   *Waiter       // set while it waits in the loop
	calls    uint64        // Loop.calls when it last fell asleep
	handOffs int           // how many of its sleeps in a row have ended with a caller parked
	patience patience
	closely  bool
	running  bool
}

// startBackground starts the goroutine. Given CPUs, it gets a thread on them and does all the polling.
func (l *Loop) startBackground(alarm alarm, cpus []int) error {
	l.dedicated = len(cpus) > 0
	if l.dedicated && l.policy.fixed == 0 {
		l.policy.fixed = maxSpin
	}
	l.background = background{loop: l, alarm: alarm, running: true}
	started := make(chan error)
	go func() {
		if len(cpus) > 0 {
			undo, err := dedicateThread(cpus)
			if err != nil {
				alarm.close()
				started <- err
				return
			}
			defer undo()
		}
		close(started)
		l.background.run()
	}()
	return <-started
}

func (b *background) setAlarm() {
	if b.renewAt == Never {
		return
	}
	now := b.loop.Now()
	b.steady++
	if now-b.renewAt > absence/4 {
		b.steady = 0
	}
	after := absence
	switch {
	case b.hurried > 0:
		b.hurried--
		after = shortAbsence
	case b.closely:
		after = closeAbsence
	case b.patience.holds(now):
		after = patientAbsence
	case b.steady > steadyAlarms:
		after = longAbsence
	}
	b.alarm.set(after)
	b.armed = true
	b.long = after > absence
	b.renewAt = now + after/2
}

// onHold notes that a send is held, which must not wait for a long alarm.
func (b *background) onHold() {
	if b.long {
		b.renewNow()
	}
	b.steady = 0
	b.patience.end()
}

func (b *background) renewNow() {
	if b.renewAt != Never {
		b.renewAt = 0
	}
}

// clearAlarm comes before a sleep that is likely to outlast the alarm.
func (b *background) clearAlarm() {
	if b.armed {
		b.alarm.set(0)
		b.armed = false
		b.renewAt = 0
	}
}

// hurry is for a program that has left a held send behind, and may well do so again.
func (b *background) hurry() {
	b.hurried = hurriedAlarms
	b.renewNow()
}

func (b *background) stop() {
	b.armed = false
	b.renewAt = Never
	if b.running {
		b.alarm.close()
	}
}

func (b *background) run() {
	l := b.loop
	displaced := b.displaced // A method value allocates, so it is made once.
	l.Lock()
	defer l.Unlock()
	for !l.stopped {
		b.armed = false
		b.renewAt = 0
		if l.waiters.Out == 0 || l.dedicated {
			b.takeOver(displaced)
		}
		l.Unlock()
		b.alarm.wait()
		l.Lock()
	}
	b.running = false
	l.left.Broadcast()
}

func (b *background) takeOver(displaced func() bool) {
	l := b.loop
	b.calls = l.calls
	b.handOffs = 0
	b.patience.onTakeover()
	b.waiter = l.NewWaiter(context.Background(), Never)
	b.waiter.until = displaced
	l.wait(b.waiter)
	b.waiter = nil
}

func (b *background) onSleep() { b.calls = b.loop.calls }

func (b *background) onWake() {
	b.handOffs++
	if b.loop.parked.Len() == 0 {
		b.handOffs = 0
	}
}

// displaced reports whether the goroutine is to stop polling, because callers would do it with less delay.
func (b *background) displaced() bool {
	l := b.loop
	othersPoll := l.parked.Len() > 0 || l.spinner != nil && l.spinner != b.waiter
	busy := l.calls-b.calls > toleratedCalls || b.handOffs > 1
	return l.stopped || (othersPoll || busy) && !l.dedicated
}

// A timerAlarm is an alarm on a timer of Go's, which an idle runtime rounds up to a millisecond.
type timerAlarm struct {
	timer  *time.Timer
	closed chan struct{}
}

func newTimerAlarm() *timerAlarm {
	return &timerAlarm{timer: time.NewTimer(Never), closed: make(chan struct{})}
}

func (a *timerAlarm) set(after time.Duration) {
	if after == 0 {
		a.timer.Stop()
	} else {
		a.timer.Reset(after)
	}
}

func (a *timerAlarm) wait() {
	select {
	case <-a.timer.C:
	case <-a.closed:
	}
}

func (a *timerAlarm) close() { close(a.closed) }
