package progress

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
)

// Never is the deadline of a wait that has none.
const Never time.Duration = math.MaxInt64

// A Waiter is a goroutine that waits in a Loop.
type Waiter struct {
	waitState
	loop   *Loop
	op     *msg.Op           // for xnic stat; stale unless its Waiter is this one
	node   list.Node[Waiter] // in Loop.parked
	age    list.Node[Waiter] // in Loop.unwatched
	signal chan struct{}     // ends a park
	timer  *time.Timer       // ends a park at the deadline
}

// A waitState holds the conditions of which any one ends a wait.
type waitState struct {
	woken    bool
	serving  bool // the wait is Serve's
	inPark   bool // it is in park, and Loop.ready does not count it
	until    func() bool
	deadline time.Duration
	watch    contextWatch
}

// NewWaiter returns a waiter for one wait, which ends at the latest when ctx ends or the deadline passes.
func (l *Loop) NewWaiter(ctx context.Context, deadline time.Duration) *Waiter {
	w := l.waiters.Get()
	if w.loop == nil {
		w.loop = l
		w.signal = make(chan struct{}, 1)
	}
	w.waitState = waitState{watch: contextWatch{ctx: ctx}, deadline: deadline}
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
	if w.inPark {
		w.resume()
	} else if w.loop.sleeper == w {
		w.loop.wakeSleeper()
	}
}

// resume ends a park, and counts w as ready to run.
func (w *Waiter) resume() {
	w.inPark = false
	w.loop.ready++
	w.unpark()
}

func (w *Waiter) unpark() {
	w.node.Unlink()
	w.age.Unlink()
	notify(w.signal)
}

func (w *Waiter) over(now time.Duration) bool {
	if w.woken || now >= w.deadline {
		return true
	}
	return w.watch.ctx.Err() != nil || w.until != nil && w.until()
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
// The lock is released meanwhile.
//
// The collector scans the stack of each parked goroutine, and that shows in the tail latency of
// hundreds of callers. So few calls lie between the API and park.
func (l *Loop) wait(w *Waiter) {
	// A new waiter takes over the spinning, so that its reply needs no hand-off. But it does not
	// go ahead of goroutines that are ready to run, whose sends can then share a packet with its own.
	over := l.begin(w)
	for mayPoll := !l.othersWillPoll(); !over; mayPoll = l.spinner == nil {
		if mayPoll {
			l.spin(w)
		}
		if l.isOver(w) {
			break
		}
		if l.spinner == nil && l.sleeper == nil && !l.readyWillPoll() {
			l.checkDevice()
			l.sleep(w)
		} else {
			l.park(w, 0)
		}
		over = w.woken || l.stopped
	}
	l.leave(w)
}

// begin starts a wait, and reports whether it is over already.
func (l *Loop) begin(w *Waiter) (over bool) {
	switch {
	case w.woken:
		return true
	case l.dedicated && w != l.background.waiter:
		l.follow(w)
		return l.isOver(w)
	case w.deadline != Never && l.Now() >= w.deadline:
		now := l.Now()
		l.poller.onStep(now)
		l.task.Step(now)
		return true
	}
	if l.spinner == nil && l.parked.Len() == 0 {
		l.policy.abandonGap()
	}
	return false
}

// isOver is w.over, but reads the clock only if w has a deadline.
func (l *Loop) isOver(w *Waiter) bool {
	if w.deadline == Never {
		return l.stopped || w.over(0)
	}
	return l.stopped || w.over(l.Now())
}

// follow waits behind a dedicated poller. The caller spins on its signal before it parks, since
// waking a goroutine takes longer than a round trip. That spin serves no sockets and sees no
// context end, so it is short whatever the setting.
func (l *Loop) follow(w *Waiter) {
	for now := l.Now(); l.dedicated && !w.over(now); now = l.Now() {
		if l.followers.checkpoint(now) == toNetpoller {
			l.Unlock()
			l.followers.yield(toNetpoller)
			l.Lock()
			continue
		}
		l.park(w, min(now+min(l.policy.fixed, checkpointInterval), w.deadline))
	}
}

// othersWillPoll reports whether a goroutine that is ready to run will poll, or hand that on,
// once the goroutines ahead of it have run.
func (l *Loop) othersWillPoll() bool {
	return l.readyWillPoll() || l.spinner != nil && l.sharing.hasCompany() && !l.dedicated
}

func (l *Loop) readyWillPoll() bool { return l.ready > 0 && !l.dedicated }

// leave recycles w. If nobody else polls or is about to, it hands the polling over to a parked waiter.
func (l *Loop) leave(w *Waiter) {
	if w != l.background.waiter {
		l.onReturn()
	}
	w.watch.ctx = nil
	l.waiters.Put(w)
	next := l.parked.Front()
	if next != nil && l.sleeper == nil && !l.stepIsNear() {
		l.successor = next
		next.unpark()
	}
	if l.stopped {
		l.left.Broadcast()
	}
}

// onReturn comes before a wait returns to the program.
func (l *Loop) onReturn() {
	l.calls++
	if l.monitor.mayBeStopped {
		l.monitor.keepRunning(l.poller.polledAt, l.policy.gapsAreShort() || l.policy.sleepsOften)
	}
	if l.waiters.Out == 1 {
		l.sharing.onWaitEnded()
	}
}

// stepIsNear reports whether any goroutine that is not blocked has the duty to poll.
func (l *Loop) stepIsNear() bool { return l.spinner != nil || l.successor != nil || l.ready > 0 }

// park waits for another goroutine to finish w's operation, or to hand over the polling.
// Until spinUntil it only yields.
func (l *Loop) park(w *Waiter, spinUntil time.Duration) {
	l.parked.PushBack(&w.node, w)
	w.inPark = true
	if l.defersWatch(w) {
		l.unwatched.PushBack(&w.age, w)
	}

	l.Unlock()
	for spinUntil > 0 && len(w.signal) == 0 && l.Now() < spinUntil {
		runtime.Gosched()
	}
	if w.deadline == Never && w.watch.done == nil {
		<-w.signal // This is much cheaper than a select.
	} else {
		w.block()
	}
	l.Lock()

	w.node.Unlink()
	w.age.Unlink()
	if !w.inPark {
		l.ready--
	}
	w.inPark = false
	if l.successor == w {
		l.successor = nil
	}
}

// block returns when w is signaled, its context ends or its deadline passes.
func (w *Waiter) block() {
	var expired <-chan time.Time
	if w.deadline != Never {
		if w.timer == nil {
			w.timer = time.NewTimer(Never)
		}
		w.timer.Reset(w.deadline - w.loop.Now())
		defer w.timer.Stop()
		expired = w.timer.C
	}
	select {
	case <-w.signal:
	case <-w.watch.done:
	case <-expired:
	}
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
