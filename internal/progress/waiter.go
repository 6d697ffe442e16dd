package progress

import (
	"math"
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
)

// Never is the deadline of a wait that has none.
const Never time.Duration = math.MaxInt64

// maxSleep bounds a sleep, since a device that has been removed wakes nobody.
const maxSleep = 500 * time.Millisecond

// A Waiter is a goroutine that waits in a Loop.
type Waiter struct {
	waitState
	loop   *Loop
	op     *msg.Op           // for xnic stat; stale unless its Waiter is this one
	node   list.Node[Waiter] // in Loop.parked
	signal chan struct{}     // ends a park
	timer  *time.Timer       // ends a park at the deadline
}

// A waitState holds the conditions of which any one ends a wait.
type waitState struct {
	woken    bool
	serving  bool // the wait is Serve's, and ends with the first step that moves anything
	until    func() bool
	cancel   <-chan struct{}
	deadline time.Duration
}

// NewWaiter returns a waiter for one wait, which ends at the latest when cancel is closed or the deadline passes.
func (l *Loop) NewWaiter(cancel <-chan struct{}, deadline time.Duration) *Waiter {
	w := l.waiters.Get()
	if w.loop == nil {
		w.loop = l
		w.signal = make(chan struct{}, 1)
		w.timer = time.NewTimer(Never)
		w.timer.Stop()
	}
	w.waitState = waitState{cancel: cancel, deadline: deadline}
	return w
}

// Watch has the wait end when op finishes. The caller clears op.Waiter after the wait.
func (w *Waiter) Watch(op *msg.Op) {
	w.op = op
	op.Waiter = w
}

// Wake ends the wait. It implements msg.Waiter.
func (w *Waiter) Wake() {
	w.woken = true
	if w.node.Linked() {
		w.unpark()
	} else if w.loop.sleeper == w {
		w.loop.wakeSleeper()
	}
}

func (w *Waiter) unpark() {
	w.node.Unlink()
	notify(w.signal)
}

func (w *Waiter) over(now time.Duration) bool {
	if w.woken || now >= w.deadline {
		return true
	}
	return w.cancel != nil && closed(w.cancel) || w.until != nil && w.until()
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// wait polls, or parks behind the goroutine that does, until w's wait is over. It then recycles w.
// Unless w has been woken already, at least one step is made. The lock is released meanwhile.
func (l *Loop) wait(w *Waiter) {
	isCaller := w != l.background.waiter
	if isCaller {
		l.countCall()
	}
	// Behind a dedicated poller a caller spins on its signal before it parks, since waking a
	// goroutine takes longer than a round trip.
	for isCaller && l.dedicated && !w.over(l.Now()) {
		l.park(w, min(l.Now()+l.policy.limit, w.deadline))
	}
	if !isCaller || !l.dedicated {
		l.drive(w)
	}
	l.leave(w)
}

// drive takes w through spinning, sleeping and parking until its wait is over.
func (l *Loop) drive(w *Waiter) {
	for first := true; !w.woken; first = false {
		// A new waiter takes over the spinning, so that its reply needs no hand-off.
		if first || l.spinner == nil {
			_, yielded := l.spin(w, first)
			l.policy.onWaitEnded(yielded)
		}
		if w.woken || w.over(l.Now()) {
			return
		}
		if l.spinner == nil && l.sleeper == nil {
			l.checkDevice()
			l.sleep(w)
		} else {
			l.park(w, 0)
		}
		if l.stopped {
			return
		}
	}
}

// leave recycles w, and hands the polling over to a parked waiter if nobody else polls.
func (l *Loop) leave(w *Waiter) {
	l.waiters.Put(w)
	l.background.onWaiterLeft()
	next := l.parked.Front()
	if next != nil && l.spinner == nil && l.sleeper == nil {
		next.unpark()
	}
	if l.stopped {
		l.left.Broadcast()
	}
}

// sleep blocks on the device's descriptors. The background goroutine watches w.cancel meanwhile,
// since only a select can wait for a context without allocating.
func (l *Loop) sleep(w *Waiter) {
	if w.woken {
		return
	}
	l.background.onSleep(w.cancel)
	now := l.Now()
	until := min(l.nextStep(now), w.deadline, now+maxSleep)
	if until <= now {
		return
	}
	defer l.poller.hub.Disarm()
	if !l.poller.hub.Arm() {
		return
	}
	l.sleeper = w
	l.sleepUntil = until
	l.cancelable.Store(w.cancel != nil)

	l.mu.Unlock()
	l.poller.device.Sleep(until - now)
	l.Lock()

	l.sleeper = nil
	l.cancelable.Store(false)
	l.poller.onWake()
}

func (l *Loop) wakeSleeper() {
	if l.sleepUntil != 0 {
		l.sleepUntil = 0
		l.poller.device.Wake()
	}
}

// park waits for another goroutine to finish w's operation, or to hand over the polling.
// Until spinUntil it only yields.
func (l *Loop) park(w *Waiter, spinUntil time.Duration) {
	if l.sleeper != nil && l.sleeper == l.background.waiter && !l.dedicated {
		l.wakeSleeper() // The background goroutine leaves the device to callers.
	}
	l.parked.PushBack(&w.node, w)
	if w.deadline != Never {
		w.timer.Reset(w.deadline - l.Now())
	}

	l.Unlock()
	for spinUntil > 0 && len(w.signal) == 0 && l.Now() < spinUntil {
		runtime.Gosched()
	}
	select {
	case <-w.signal:
	case <-w.cancel:
	case <-w.timer.C:
	}
	w.timer.Stop()
	l.Lock()

	w.node.Unlink()
}

// CallerWaits reports whether any goroutine but the background one is waiting.
func (l *Loop) CallerWaits() bool {
	return l.waiters.Out > 1 || l.waiters.Out == 1 && l.background.waiter == nil
}

// Awaited returns the operations for which goroutines wait, or as many as a report to xnic stat holds.
func (l *Loop) Awaited() (ops []*msg.Op) {
	add := func(w *Waiter) {
		if w != nil && w.op != nil && w.op.Waiter == w {
			ops = append(ops, w.op)
		}
	}
	add(l.spinner)
	add(l.sleeper)
	for w := l.parked.Front(); w != nil && len(ops) < msg.MaxWaits; w = w.node.Next() {
		add(w)
	}
	return ops
}
