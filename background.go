package xnic

import "time"

const (
	// tick is how often the background goroutine looks whether callers are driving.
	tick = time.Millisecond
	// After idleTicks of one caller's sleep it stops looking, until that caller leaves.
	idleTicks = 20
)

// background is the goroutine that drives the endpoint when no caller does, and
// that ends a sleeping caller's sleep when its context ends.
type background struct {
	running  bool
	waiter   *waiter // while it drives
	idle     bool    // it waits for a kick, and for watching
	watching <-chan struct{}
	kick     chan struct{}

	visits     uint64 // driver.visits when it last looked
	quietTicks int
}

// startBackground starts the goroutine, on a thread of its own if it is given CPUs.
func (d *driver) startBackground(cpus []int) error {
	d.background = background{running: true, kick: make(chan struct{}, 1)}
	started := make(chan error)
	go func() {
		if len(cpus) > 0 {
			undo, err := dedicate(cpus)
			if err != nil {
				started <- err
				return
			}
			defer undo()
		}
		close(started)
		d.runBackground()
	}()
	return <-started
}

func (d *driver) kickBackground() {
	d.background.idle = false
	notify(d.background.kick)
}

func (d *driver) runBackground() {
	b := &d.background
	timer := time.NewTimer(tick)
	defer timer.Stop()
	displaced := func() bool { return !d.dedicated && (d.visits != b.visits || d.parked.Len() > 0 || d.stopped) }
	for d.lock(); !d.stopped; {
		d.standIn(displaced)
		idle, watching := b.idle, b.watching
		d.unlock()
		d.pause(timer, idle, watching)
	}
	b.running = false
	d.lastLeft.Broadcast()
	d.mu.Unlock()
}

// standIn does whatever callers have left undone since the last look.
func (d *driver) standIn(displaced func() bool) {
	b := &d.background
	if b.quietTicks++; d.visits != b.visits {
		b.visits, b.quietTicks = d.visits, 0
	}
	b.idle, b.watching = false, nil
	switch s := d.sleeper; {
	case s != nil && closed(s.cancel):
		d.wakeSleeper()
	case s != nil:
		b.idle, b.watching = b.quietTicks >= idleTicks, s.cancel
	case d.waiters.Out > 0 && !d.dedicated: // a caller is driving
	case b.quietTicks == 0 && !d.dedicated:
		d.waited()
		d.step(d.now())
	default:
		b.waiter = d.newWaiter()
		b.waiter.until = displaced
		d.wait(b.waiter)
		b.waiter = nil
	}
}

// pause returns with the lock held, when there is reason to look again.
func (d *driver) pause(timer *time.Timer, idle bool, watching <-chan struct{}) {
	for {
		if timer.Stop(); !idle {
			timer.Reset(tick)
		}
		select {
		case <-timer.C:
			// Whoever holds the lock is driving, and is not to be disturbed.
			if d.mu.TryLock() {
				return
			}
			if !d.unwatched.Load() {
				continue
			}
		case <-watching:
		case <-d.background.kick:
		}
		d.lock()
		return
	}
}
