package xnic

import (
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
)

// maxSleep bounds a sleep, since a device that has gone wakes nobody.
const maxSleep = 500 * time.Millisecond

// A waiter is a goroutine in driver.wait.
type waiter struct {
	driver *driver
	// The wait ends when any of these says so.
	woken    bool
	until    func() bool
	cancel   <-chan struct{}
	deadline time.Duration

	op     *msg.Op           // for xnic stat; stale unless its Waiter is this one
	node   list.Node[waiter] // in driver.parked
	signal chan struct{}     // ends a park
	timer  *time.Timer
}

func (d *driver) newWaiter() *waiter {
	w := d.waiters.Get()
	if w.driver == nil {
		w.driver, w.signal, w.timer = d, make(chan struct{}, 1), time.NewTimer(never)
		w.timer.Stop()
	}
	w.woken, w.until, w.cancel, w.deadline = false, nil, nil, never
	return w
}

// Wake implements msg.Waiter.
func (w *waiter) Wake() {
	w.woken = true
	if w.node.Linked() {
		w.unpark()
	} else if w.driver.sleeper == w {
		w.driver.wakeSleeper()
	}
}

func (w *waiter) unpark() {
	w.node.Unlink()
	notify(w.signal)
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (w *waiter) over(now time.Duration) bool {
	return w.woken || now >= w.deadline || w.cancel != nil && closed(w.cancel) || w.until != nil && w.until()
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// wait drives the endpoint, or parks behind whoever does, until w is over. It makes
// at least one step, and then recycles w. The lock is held, though not throughout.
func (d *driver) wait(w *waiter) {
	if w != d.background.waiter {
		d.visits++
		d.stack.FailDeserted(d.stack.Messages.Awaited)
		d.follow(w)
	}
	// A newcomer takes over the spinning, so that its reply needs no hand-off.
	for eager := true; !w.woken && (!d.dedicated || w == d.background.waiter); eager = false {
		if eager || d.spinner == nil {
			d.spinFor(w, eager)
		}
		if w.woken || w.over(d.now()) {
			break
		}
		if d.spinner == nil && d.sleeper == nil {
			d.sleep(w)
		} else {
			d.park(w, 0)
		}
		if d.stopped {
			break
		}
	}
	d.leave(w)
}

func (d *driver) leave(w *waiter) {
	d.waiters.Put(w)
	if d.background.idle {
		d.kickBackground()
	}
	if next := d.parked.Front(); next != nil && d.spinner == nil && d.sleeper == nil {
		next.unpark()
	}
	if d.stopped {
		d.lastLeft.Broadcast()
	}
}

// sleep waits on the device's descriptor. The background goroutine watches w.cancel
// meanwhile, since a context can be waited for with no allocation only by a select.
func (d *driver) sleep(w *waiter) {
	if d.checkDevice(); w.woken {
		return
	}
	if d.background.idle && d.background.watching != w.cancel {
		d.kickBackground()
	}
	now := d.now()
	until := min(d.nextDuty(now), w.deadline, now+maxSleep)
	if until <= now {
		return
	}
	defer d.hub.Disarm()
	if !d.hub.Arm() {
		return
	}
	d.sleeper, d.sleepUntil = w, until
	d.unwatched.Store(w.cancel != nil)
	d.mu.Unlock()
	d.device.Sleep(until - now)
	d.lock()
	d.sleeper, d.askedAt = nil, -strangerGap
	d.unwatched.Store(false)
}

// park waits for another goroutine to finish w's operation, or to hand over the device.
// It spins until spinUntil first.
func (d *driver) park(w *waiter, spinUntil time.Duration) {
	if d.sleeper != nil && d.sleeper == d.background.waiter && !d.dedicated {
		d.wakeSleeper() // it makes way for a caller
	}
	d.parked.PushBack(&w.node, w)
	if w.deadline != never {
		w.timer.Reset(w.deadline - d.now())
	}
	d.unlock()
	for spinUntil > 0 && len(w.signal) == 0 && d.now() < spinUntil {
		runtime.Gosched()
	}
	select {
	case <-w.signal:
	case <-w.cancel:
	case <-w.timer.C:
	}
	w.timer.Stop()
	d.lock()
	w.node.Unlink()
}

// anyCallerWaits reports whether a goroutine other than the background one is in wait.
func (d *driver) anyCallerWaits() bool {
	return d.waiters.Out > 1 || d.waiters.Out == 1 && d.background.waiter == nil
}
