package progress

import "time"

const (
	// tick is how often the background goroutine checks whether callers are polling.
	tick = time.Millisecond
	// Once one caller has slept for idleTicks, the goroutine stops ticking until that caller leaves.
	idleTicks = 20
)

// A background is the goroutine that polls when no caller does. It also wakes a sleeping
// caller whose context has ended.
type background struct {
	idle     bool            // it does not tick, and waits only for a kick or for watching
	waiter   *Waiter         // set while it waits in the loop
	watching <-chan struct{} // the sleeper's cancel channel
	running  bool
	loop     *Loop
	kicks    chan struct{}

	calls      uint64 // Loop.calls at the last tick
	quietTicks int    // ticks since that last changed
}

// startBackground starts the goroutine. Given CPUs, it gets a thread on them and does all the polling.
func (l *Loop) startBackground(cpus []int) error {
	l.dedicated = len(cpus) > 0
	l.background = background{loop: l, running: true, kicks: make(chan struct{}, 1)}
	started := make(chan error)
	go func() {
		if len(cpus) > 0 {
			undo, err := dedicateThread(cpus)
			if err != nil {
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

// kick has the goroutine check the loop now.
func (b *background) kick() {
	b.idle = false
	notify(b.kicks)
}

func (b *background) onWaiterLeft() {
	if b.idle {
		b.kick()
	}
}

func (b *background) onSleep(cancel <-chan struct{}) {
	if b.idle && b.watching != cancel {
		b.kick()
	}
}

func (b *background) run() {
	l := b.loop
	timer := time.NewTimer(tick)
	defer timer.Stop()
	displaced := b.displaced // A method value allocates, so it is made once.
	l.Lock()
	defer l.Unlock()
	for !l.stopped {
		b.check(displaced)
		b.pause(timer)
	}
	b.running = false
	l.left.Broadcast()
}

// displaced reports whether the goroutine is to stop polling, because callers are back.
func (b *background) displaced() bool {
	l := b.loop
	return !l.dedicated && (l.calls != b.calls || l.parked.Len() > 0 || l.stopped)
}

// check does whatever callers have left undone since the last check.
func (b *background) check(displaced func() bool) {
	l := b.loop
	b.quietTicks++
	if l.calls != b.calls {
		b.calls = l.calls
		b.quietTicks = 0
	}
	b.idle = false
	b.watching = nil
	switch {
	case l.sleeper != nil && closed(l.sleeper.cancel):
		l.wakeSleeper()
	case l.sleeper != nil:
		b.idle = b.quietTicks >= idleTicks
		b.watching = l.sleeper.cancel
	case l.waiters.Out > 0 && !l.dedicated:
		// A caller is polling.
	case b.quietTicks == 0 && !l.dedicated:
		// A caller was here within the last tick and may be back soon, so one step will do.
		l.task.Step(l.Now())
	default:
		b.waiter = l.NewWaiter(nil, Never)
		b.waiter.until = displaced
		l.wait(b.waiter)
		b.waiter = nil
	}
}

// pause releases the lock until there is reason for another check.
func (b *background) pause(timer *time.Timer) {
	l := b.loop
	ticking := !b.idle
	watching := b.watching
	l.Unlock()
	for {
		timer.Stop()
		if ticking {
			timer.Reset(tick)
		}
		select {
		case <-timer.C:
			if l.mu.TryLock() {
				return
			}
			// Whoever holds the lock is polling. Only a context that needs watching is worth interrupting that.
			if !l.cancelable.Load() {
				continue
			}
		case <-watching:
		case <-b.kicks:
		}
		l.Lock()
		return
	}
}
