package progress

import (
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
	stack       *proto.Stack
	inlinePolls int // since the last step
	cork        cork
}

// Start starts a zero Driver. With cpus, a thread on those does all the polling; only that can fail.
func (d *Driver) Start(stack *proto.Stack, config Config, cpus []int) error {
	d.stack = stack
	d.Init(d, config)
	d.onDeviceError = func(err error) {
		stack.Messages.Fail(fmt.Errorf("the device of %v has failed: %w", stack.Addr(), err))
	}
	return d.startBackground(cpus)
}

// Shutdown runs the stack's shutdown to its end. It returns when no other goroutine will touch the device again.
func (d *Driver) Shutdown() {
	d.stack.Shutdown(d.Now())
	d.stopAfter(d.stack.Finished)
}

// Step implements Task. The loop steps only for a goroutine that waits, so this ends the burst.
func (d *Driver) Step(now time.Duration) (moved bool) {
	d.uncork()
	return d.step(now)
}

// Deadline implements Task.
func (d *Driver) Deadline() time.Duration { return d.stack.Deadline() }

// Pending implements Task.
func (d *Driver) Pending() bool { return d.stack.Pending() }

func (d *Driver) step(now time.Duration) (moved bool) {
	d.inlinePolls = 0
	moved = d.poller.pollShared(now)
	if d.stack.Link.Len() > 0 || d.poller.receiveDue(now) {
		datagrams := d.poller.receive(now)
		for i := range datagrams {
			d.stack.Receive(now, &datagrams[i])
		}
		moved = moved || len(datagrams) > 0
	}
	d.stack.Tick(now)
	return d.transmit(now) || moved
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
	d.transmit(now)
	if now-d.poller.polledAt > senderPollInterval && !d.dedicated {
		d.countCall()
		d.step(now)
	}
}

// uncork ends the burst, and makes the sends that were held ready to transmit. Nothing else does either.
func (d *Driver) uncork() {
	d.cork.endBurst()
	d.stack.Uncork()
}

// PushAll is Push for a blocking send that needed no wait. It ends the burst.
func (d *Driver) PushAll() {
	d.uncork()
	if d.stack.Pending() {
		d.push()
	}
}

// MoreFollows reports whether a send to peer that is about to start may be held for the next.
func (d *Driver) MoreFollows(peer int) bool { return d.cork.moreFollows(peer) }

// Sent is Push for a send to peer that has started, and that the caller does not wait for.
func (d *Driver) Sent(peer int) {
	flush := d.cork.onSent(peer)
	if flush {
		d.PushAll()
		d.pollOnce()
		d.cork.onFlushed(d.Now())
	} else if d.stack.Pending() {
		d.push()
	}
}

// CorkCautiously suits the corking to a program that need not wait for its sends; see cork.
// The caller then calls BeforeSend before each send, and serializes that with its sends and polls.
func (d *Driver) CorkCautiously() { d.cork.beCautious() }

// BeforeSend announces a send to a cautious driver. more promises that another will follow it,
// as FI_MORE does. It needs no lock.
func (d *Driver) BeforeSend(more bool) {
	d.cork.promise(more)
	if d.cork.needsTime() {
		d.cork.onStart(d.Now())
	}
}

// Poll makes one step for a caller that does not wait. sought tells the operations that the caller asks about.
func (d *Driver) Poll(sought func(*msg.Op) bool) {
	d.cork.endRun()
	d.uncork()
	d.pollOnce()
	d.stack.FailWithoutSenders(sought)
}

func (d *Driver) pollOnce() {
	d.countCall()
	if d.dedicated {
		d.Push()
	} else if !d.stopped {
		d.step(d.Now())
		d.checkDevice()
	}
}

// Wait blocks until w's wait is over, and then recycles w. It releases the lock meanwhile.
func (d *Driver) Wait(w *Waiter) {
	d.stack.FailWithoutSenders(d.stack.Messages.Awaited)
	d.wait(w)
}

// Await returns when op has finished or been recycled, cancel is closed, or the deadline has passed.
// With a deadline of zero or less it polls once. It may release the lock meanwhile.
func (d *Driver) Await(op *msg.Op, cancel <-chan struct{}, deadline time.Duration) {
	d.uncork()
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
		d.pollInline()
		if op.Done() {
			d.countCall()
			return
		}
	}
	generation := op.Generation
	w := d.NewWaiter(cancel, deadline)
	w.Watch(op)
	d.Wait(w)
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
	return alone && d.inlinePolls < maxInlinePolls && d.policy.spinsFirst() && !d.stack.Pending()
}

// pollInline polls shared memory for a microsecond or two, and does nothing else that a step would.
// A reply comes sooner there than a wait can be set up and the clock read.
func (d *Driver) pollInline() {
	d.inlinePolls++
	d.poller.hub.PollInline()
	d.Push()
}

// RecvInline receives a short message that is about to come through shared memory, without posting
// a receive. status must be zero. If it reports false, it has taken no message.
func (d *Driver) RecvInline(peer int, tag uint64, buf []byte, status *msg.Status) bool {
	messages := d.stack.Messages
	if !d.mayPollInline() || !messages.Expect(peer, tag, buf) {
		return false
	}
	d.uncork()
	d.pollInline()
	if !messages.Expected(status) {
		return false
	}
	d.countCall()
	return true
}
