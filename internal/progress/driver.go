package progress

import (
	"context"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/msg"
)

const (
	// senderPollInterval is how long a caller that only sends goes without polling for acknowledgements.
	senderPollInterval = 20 * time.Microsecond
	// maxInlinePolls is how many inline polls may follow each other before the timers and the device get a step.
	maxInlinePolls = 255
)

// A Driver is the Loop of an endpoint, whose task is a protocol stack.
//
// With the lock held, a caller starts an operation on the stack and then calls Push or, for a
// send that it does not wait for, Sent. It gets results with Await, Wait or Poll.
type Driver struct {
	Loop
	stack        *proto.Stack
	inlinePolls  int // since the last step
	cork         cork
	windowIsSlow bool // see awaitWindow
}

// Start starts a zero Driver. With cpus, a thread on those does all the polling.
func (d *Driver) Start(stack *proto.Stack, config Config, cpus []int) error {
	d.stack = stack
	d.Init(d, config)
	d.onDeviceError = func(err error) {
		stack.Messages.Fail(fmt.Errorf("the device of %v has failed: %w", stack.Addr(), err))
	}
	d.cork = newCork()
	alarm, err := newAlarm()
	if err != nil {
		return fmt.Errorf("xnic: %w", err)
	}
	if err := d.startBackground(alarm, cpus); err != nil {
		return fmt.Errorf("%w: EngineCPUs: %w", msg.ErrInvalid, err)
	}
	return nil
}

// Shutdown runs the stack's shutdown to its end. It returns when no other goroutine will touch the device again.
func (d *Driver) Shutdown() {
	d.stack.Shutdown(d.Now())
	d.stopAfter(d.stack.Finished)
}

// Step implements Task. The loop steps only for a goroutine that waits, so this ends the burst.
func (d *Driver) Step(now time.Duration) Outcome {
	if d.cork.open && d.background.waiter == nil {
		d.onCall(now)
		d.cork.onWait()
	}
	d.uncork()
	d.stack.Link.Unhurried = d.policy.sleepsOften
	if d.background.patience.judging {
		return d.judgedStep(now)
	}
	return d.step(now)
}

func (d *Driver) judgedStep(now time.Duration) Outcome {
	before := d.stack.Link.Stats
	outcome := d.step(now)
	d.background.patience.onStep(now, outcome, &before, &d.stack.Link.Stats)
	return outcome
}

// Settle implements Task.
func (d *Driver) Settle(now time.Duration) { d.stack.Link.Settle(now) }

// Deadline implements Task.
func (d *Driver) Deadline() time.Duration { return d.stack.Deadline() }

// Pending implements Task.
func (d *Driver) Pending() bool { return d.stack.Pending() }

// stepOutside is a step for a caller that is not waiting in the loop.
func (d *Driver) stepOutside(now time.Duration) Outcome {
	d.poller.onStep(now)
	return d.step(now)
}

func (d *Driver) step(now time.Duration) Outcome {
	d.inlinePolls = 0
	carried := d.stack.Carried()
	shared := d.poller.hub.Poll(now)
	packets := false
	if d.stack.Link.Len() > 0 || d.poller.receiveDue(now) {
		datagrams := d.poller.receive(now)
		packets = len(datagrams) > 0
		if packets {
			if d.stack.Link.MeasuresPaths() {
				now = d.Now()
			}
			d.stack.Receive(now, datagrams)
		}
	}
	d.stack.Tick(now)
	packets = d.transmit(now) || packets
	return OutcomeOf(shared || d.stack.Carried() != carried, packets)
}

func (d *Driver) transmit(now time.Duration) (moved bool) {
	if d.stack.Pending() {
		moved = d.stack.Transmit(now)
	} else if !d.poller.unflushed {
		return false
	}
	d.Flush()
	return moved
}

// Push transmits what the caller has just made ready. It is too large to be inlined, so the
// other methods that run for each message repeat its test.
func (d *Driver) Push() {
	if d.stack.Pending() {
		d.push()
	}
}

func (d *Driver) push() {
	if d.stopped {
		return
	}
	d.stack.Link.SendEarly() // A lone packet leaves before the clock is read.
	now := d.Now()
	if d.cork.open {
		d.onCall(now)
	}
	d.transmit(now)
	if now-d.poller.polledAt > senderPollInterval && d.senderMustPoll() {
		d.stepOutside(now)
		d.calls++
	}
	if d.cork.open {
		d.cork.excuse(d.Now())
	}
}

// senderMustPoll reports whether nobody else is about to. A poll would also cut a gathered batch short.
func (d *Driver) senderMustPoll() bool {
	gathering := d.cork.holding && d.callerWillFlush()
	return !d.dedicated && !gathering
}

// Poll makes one step for a caller that does not wait. sought tells the operations that the caller asks about.
func (d *Driver) Poll(sought func(*msg.Op) bool) {
	d.endBurst()
	d.pollOnce()
	d.stack.FailWithoutSenders(sought)
}

func (d *Driver) pollOnce() {
	d.calls++
	if d.dedicated {
		d.Push()
	} else if !d.stopped {
		now := d.Now()
		d.background.patience.onPoll(now)
		outcome := d.stepOutside(now)
		if outcome == Moved {
			d.policy.onMoved(now)
		}
		d.checkDevice()
	}
}

// KeepPolling is for a caller that waits outside the loop, and whose last Poll has found nothing.
// It reports whether that caller is to poll again, rather than sleep. It takes the lock itself.
func (d *Driver) KeepPolling() bool {
	d.Lock()
	defer d.Unlock()
	_, again := d.policy.onIdle(d.Now(), Never)
	return again
}

// Wait blocks until w's wait is over, and then recycles w. It releases the lock meanwhile.
func (d *Driver) Wait(w *Waiter) {
	d.stack.FailWithoutSenders(d.stack.Messages.Awaited)
	d.wait(w)
	d.flushIfLast()
}

// flushIfLast sends what others have left for this goroutine to flush, unless it can pass that on.
func (d *Driver) flushIfLast() {
	if d.cork.holding && !d.stepIsNear() {
		d.endBurst()
		d.Push()
	}
}

// Await returns when op has finished or been recycled, ctx has ended, or the deadline has passed.
// With a deadline of zero or less it polls once. It may release the lock meanwhile.
func (d *Driver) Await(ctx context.Context, op *msg.Op, deadline time.Duration) {
	if !d.othersWillPoll() {
		d.endBurst()
	}
	if d.stack.Pending() {
		d.push()
	}
	if op.Done() {
		return
	}
	if deadline <= 0 {
		d.Poll(func(other *msg.Op) bool { return other == op })
		return
	}
	if d.mayPollInline() {
		d.pollInline(max(d.stack.Messages.Posted(), 1))
		if op.Done() {
			d.calls++
			return
		}
	}
	generation := op.Generation
	w := d.NewWaiter(ctx, deadline)
	w.Watch(op)
	d.stack.FailWithoutSenders(d.stack.Messages.Awaited)
	d.wait(w)
	d.flushIfLast()
	if op.Generation == generation {
		op.Waiter = nil
	}
}

// mayPollInline reports whether every peer is in shared memory, and the caller would spin with nothing else to do.
func (d *Driver) mayPollInline() bool {
	if !d.poller.hub.Polling() || d.stack.Link.Len() > 0 {
		return false
	}
	alone := d.waiters.Out == 0 && !d.dedicated
	return alone && d.inlinePolls < maxInlinePolls && d.policy.spins && !d.policy.switched && !d.sharing.othersWait() && !d.stack.Pending()
}

// pollInline polls shared memory for a microsecond or two, and does nothing else that a step would.
// A reply comes sooner there than a wait can be set up and the clock read. It takes no more
// frames than receives wait, since a further message would have to be stored and copied again.
func (d *Driver) pollInline(receives int) {
	d.inlinePolls++
	d.poller.hub.PollInline(receives)
	d.Push()
}

// RecvInline receives a short message that is about to come through shared memory, without posting
// a receive. status must be zero. If it reports false, it has taken no message.
func (d *Driver) RecvInline(peer int, tag uint64, buf []byte, status *msg.Status) bool {
	messages := d.stack.Messages
	if !d.mayPollInline() || !messages.Expect(peer, tag, buf) {
		return false
	}
	d.endBurst()
	d.pollInline(1)
	if !messages.Expected(status) {
		return false
	}
	d.calls++
	return true
}
