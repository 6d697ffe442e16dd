package progress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/cpuquota"
)

// RetryDelay is how soon work that could not be finished is tried again.
const RetryDelay = 100 * time.Microsecond

// An Outcome is what a step has done.
type Outcome uint8

// The outcomes.
const (
	// Idle says that there was nothing to do.
	Idle Outcome = iota
	// Upkeep says that only the protocol's own traffic has moved, such as pings and ACKs. It starts no spin.
	Upkeep
	// Moved says that the program's data has.
	Moved
)

// OutcomeOf returns the outcome of a step that has moved the program's data, or any packets.
func OutcomeOf(data, packets bool) Outcome {
	switch {
	case data:
		return Moved
	case packets:
		return Upkeep
	}
	return Idle
}

// A Task is the work that a Loop repeats. The loop calls it with the lock held.
type Task interface {
	// Step handles what has arrived and sends what is due.
	Step(now time.Duration) Outcome
	// Deadline returns a time no later than the next timer.
	Deadline() time.Duration
	// Settle makes Deadline exact, so that the sleep which follows does not end for nothing.
	Settle(now time.Duration)
	// Pending reports whether something is ready to be sent.
	Pending() bool
}

// Config describes a Loop.
type Config struct {
	Device device.Device
	Hub    *Hub
	// Epoch is the time from which the loop's clock counts.
	Epoch time.Time
	// Spin is how long a waiter polls an idle task before it sleeps. If it is negative, no waiter
	// spins. If it is zero, waiters spin while that pays.
	Spin time.Duration
}

// A Loop runs a task on the goroutines that wait for it. Its lock guards the loop, the task
// and the device. The lock must be held for every method but Init, Lock, Now, At, Time and Serve.
type Loop struct {
	mu sync.Mutex
	// contenders counts the goroutines that wait for mu. The spinner keeps mu from one poll
	// to the next, and releases it while there are any.
	contenders atomic.Int32

	task      Task
	poller    poller
	epoch     time.Time
	policy    spinPolicy
	sharing   sharing
	followers sharing // of the callers of a dedicated loop
	monitor   monitor
	calls     uint64 // how often callers have polled or waited
	dedicated bool   // the background goroutine has a core of its own, and callers never poll
	stopped   bool   // the device may no longer be touched

	spinner    *Waiter
	sleeper    *Waiter
	sleepUntil time.Duration // zero once the sleeper has been woken
	parked     list.List[Waiter]
	unwatched  list.List[Waiter] // those of them whose contexts nobody watches yet, by age
	ready      int               // the waiters that were woken while parked, and have not run since
	successor  *Waiter           // the one that was unparked to take over the polling, and has not run since
	waiters    pool.Pool[Waiter]

	background    background
	watcher       cancelWatcher
	left          sync.Cond   // tells stop that a waiter or one of the loop's goroutines has left
	onDeviceError func(error) // nil once it has been called
}

// Init prepares a zero Loop, which must not be copied afterwards.
func (l *Loop) Init(task Task, config Config) {
	l.task = task
	l.poller = poller{device: config.Device, hub: config.Hub}
	l.epoch = config.Epoch
	l.policy = newSpinPolicy(config.Spin, cpuquota.Open().Spare)
	l.sharing.countBusy(1)
	l.background = background{loop: l, renewAt: Never}
	l.left.L = &l.mu
}

// Now returns the time on the loop's clock.
func (l *Loop) Now() time.Duration { return time.Since(l.epoch) }

// At converts a time to the loop's clock.
func (l *Loop) At(t time.Time) time.Duration { return t.Sub(l.epoch) }

// Time is the reverse of At.
func (l *Loop) Time(at time.Duration) time.Time { return l.epoch.Add(at) }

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

// Unlock releases the lock. It first sees to it that some goroutine makes the next step in time.
func (l *Loop) Unlock() {
	if l.sleeper != nil || l.poller.polledAt >= l.background.renewAt {
		l.arrangeNextStep()
	}
	l.mu.Unlock()
}

func (l *Loop) arrangeNextStep() {
	switch {
	case l.waiters.Out == 0:
		l.background.setAlarm()
	case l.sleeper != nil && l.spinner == nil:
		l.shortenSleep()
	}
}

// Flush starts the transmission of what the task has queued on the device. If the device
// cannot take it all, the next step comes within RetryDelay.
func (l *Loop) Flush() { l.poller.flush() }

// Stopped reports whether the loop has ended, so that nothing may touch the device.
func (l *Loop) Stopped() bool { return l.stopped }

// Calls counts the times that callers have polled or waited.
func (l *Loop) Calls() uint64 { return l.calls }

// nextStep returns when the next step is due if nothing arrives.
func (l *Loop) nextStep(now time.Duration) time.Duration {
	next := l.task.Deadline()
	if l.poller.unflushed || l.task.Pending() {
		next = min(next, now+RetryDelay)
	}
	if oldest := l.unwatched.Front(); oldest != nil {
		next = min(next, oldest.watch.from)
	}
	return next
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
	l.Lock()
	defer l.Unlock()
	w := l.NewWaiter(ctx, Never)
	w.serving = true
	w.watch.start()
	w.until = func() bool { return l.poller.device.Err() != nil }
	l.wait(w)
	l.stop()
	return l.poller.device.Err()
}

// stopAfter polls on the calling goroutine until finished reports true. It returns when no
// other goroutine will touch the device again.
func (l *Loop) stopAfter(finished func() bool) {
	l.dedicated = false
	w := l.NewWaiter(context.Background(), Never)
	w.until = finished
	l.wait(w)
	l.stop()
}

func (l *Loop) stop() {
	l.stopped = true
	l.background.stop()
	notify(l.watcher.changed)
	if l.sleeper != nil {
		l.poller.device.Wake()
	}
	for l.waiters.Out > 0 || l.background.running || l.watcher.running {
		l.left.Wait()
	}
	l.sharing.close()
	l.followers.close()
}
