package progress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
)

// RetryDelay is how soon work that could not be finished is tried again.
const RetryDelay = 100 * time.Microsecond

// A Task is the work that a Loop repeats. The loop calls it with the lock held.
type Task interface {
	// Step handles what has arrived and sends what is due. It reports whether there was any.
	Step(now time.Duration) (moved bool)
	// Deadline returns when the next timer is due.
	Deadline() time.Duration
	// Pending reports whether something is ready to be sent.
	Pending() bool
}

// Config describes a Loop.
type Config struct {
	Device device.Device
	Hub    *Hub
	// Epoch is the time from which the loop's clock counts.
	Epoch time.Time
	// Spin is how long a waiter polls an idle task before it sleeps.
	Spin time.Duration
}

// A Loop runs a task on the goroutines that wait for it. Its lock guards the loop, the task
// and the device. The lock must be held for every method but Init, Lock, Now, At and Serve.
type Loop struct {
	mu sync.Mutex
	// contenders counts the goroutines that wait for mu. The spinner keeps mu from one poll
	// to the next, and releases it while there are any.
	contenders atomic.Int32
	// cancelable says that the sleeper has a context, which the background goroutine must watch.
	cancelable atomic.Bool

	task      Task
	poller    poller
	epoch     time.Time
	policy    spinPolicy
	calls     uint64 // how often callers have polled or waited
	dedicated bool   // the background goroutine has a core of its own, and callers never poll
	stopped   bool   // the device may no longer be touched

	spinner    *Waiter
	sleeper    *Waiter
	sleepUntil time.Duration // zero once the sleeper has been woken
	parked     list.List[Waiter]
	waiters    pool.Pool[Waiter]

	background    background
	left          sync.Cond   // tells stop that a waiter or the background goroutine has left
	onDeviceError func(error) // nil once it has been called
}

// Init prepares a zero Loop, which must not be copied afterwards.
func (l *Loop) Init(task Task, config Config) {
	l.task = task
	l.poller = poller{device: config.Device, hub: config.Hub}
	l.epoch = config.Epoch
	l.policy = spinPolicy{limit: config.Spin}
	l.left.L = &l.mu
}

// Now returns the time on the loop's clock.
func (l *Loop) Now() time.Duration { return time.Since(l.epoch) }

// At converts a time to the loop's clock.
func (l *Loop) At(t time.Time) time.Duration { return t.Sub(l.epoch) }

// Lock takes the lock, which a spinner gives up after its current poll.
func (l *Loop) Lock() {
	if !l.mu.TryLock() {
		l.lockContended()
	}
}

func (l *Loop) lockContended() {
	l.contenders.Add(1)
	l.mu.Lock()
	l.contenders.Add(-1)
}

// Unlock releases the lock. It first wakes the sleeper, if the caller has made work that is
// due before the sleep would end.
func (l *Loop) Unlock() {
	if l.sleeper != nil && l.spinner == nil && l.nextStep(l.poller.polledAt) < l.sleepUntil {
		l.wakeSleeper()
	}
	l.mu.Unlock()
}

// Flush starts the transmission of what the task has queued on the device. If the device
// cannot take it all, the next step comes within RetryDelay.
func (l *Loop) Flush() { l.poller.flush() }

// Stopped reports whether the loop has ended, so that nothing may touch the device.
func (l *Loop) Stopped() bool { return l.stopped }

// Calls counts the times that callers have polled or waited.
func (l *Loop) Calls() uint64 { return l.calls }

// countCall tells the background goroutine that callers are polling, so that it need not.
func (l *Loop) countCall() { l.calls++ }

// nextStep returns when the next step is due if nothing arrives.
func (l *Loop) nextStep(now time.Duration) time.Duration {
	if l.poller.unflushed || l.task.Pending() {
		return min(l.task.Deadline(), now+RetryDelay)
	}
	return l.task.Deadline()
}

// checkDevice reports a failure of the device, once.
func (l *Loop) checkDevice() {
	err := l.poller.device.Err()
	if err != nil && l.onDeviceError != nil {
		report := l.onDeviceError
		l.onDeviceError = nil
		report(err)
	}
}

// Serve runs the task on the calling goroutine until ctx ends, which is no error, or the device fails.
func (l *Loop) Serve(ctx context.Context) error {
	woken := make(chan struct{})
	cancelWake := context.AfterFunc(ctx, func() {
		l.poller.device.Wake()
		close(woken)
	})
	defer func() {
		if !cancelWake() {
			<-woken // The caller may close the device next.
		}
	}()

	l.Lock()
	defer l.Unlock()
	w := l.NewWaiter(nil, Never)
	defer l.leave(w)
	for ctx.Err() == nil {
		if err := l.poller.device.Err(); err != nil {
			return err
		}
		w.waitState = waitState{deadline: Never, serving: true}
		polls, yielded := l.spin(w, true)
		if polls > 1 { // Work that was ready at once says nothing about who else needs the core.
			l.policy.onWaitEnded(yielded)
		}
		if !w.woken {
			l.sleep(w)
		}
	}
	return nil
}

// stopAfter polls on the calling goroutine until finished reports true. It returns when no
// other goroutine will touch the device again.
func (l *Loop) stopAfter(finished func() bool) {
	l.dedicated = false
	w := l.NewWaiter(nil, Never)
	w.until = finished
	l.wait(w)

	l.stopped = true
	l.background.kick()
	if l.sleeper != nil {
		l.poller.device.Wake()
	}
	for l.waiters.Out > 0 || l.background.running {
		l.left.Wait()
	}
}
