package xnic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

// A Request is an operation that has been started. It is a value. The zero Request
// is done. A result can be collected once, by Wait, WaitUntil or Test; after that
// every copy gives ErrStale, and never another operation's result.
type Request struct {
	endpoint   *Endpoint
	op         *msg.Op
	generation uint64
}

// current reports whether r still stands for its operation. The lock is held.
func (r Request) current() bool { return r.op.Generation == r.generation }

// collectable reports whether r's result is the caller's to wait for.
func (r Request) collectable() bool { return r.current() && !r.op.Notified() && r.op.Waiter == nil }

// Wait returns the result, once there is one. If ctx ends first it returns ctx.Err(),
// and the request stays pending, still owning its buffer. A result that is already there
// is returned even if ctx has ended, so a loop that must stop checks ctx itself.
func (r Request) Wait(ctx context.Context) (Status, error) {
	status, done, err := r.await(ctx.Done(), never)
	if !done && err == nil {
		return status, ctx.Err()
	}
	return status, err
}

// WaitUntil is Wait with a deadline, for which it allocates nothing. When that has
// passed it returns context.DeadlineExceeded.
func (r Request) WaitUntil(deadline time.Time) (Status, error) {
	if r.endpoint == nil {
		return Status{}, nil
	}
	status, done, err := r.await(nil, deadline.Sub(r.endpoint.epoch))
	if !done && err == nil {
		return status, context.DeadlineExceeded
	}
	return status, err
}

// Test drives the endpoint once, never sleeps, and returns the result if there is one.
func (r Request) Test() (st Status, done bool, err error) { return r.await(nil, 0) }

func (r Request) await(cancel <-chan struct{}, deadline time.Duration) (status Status, done bool, err error) {
	e := r.endpoint
	if e == nil {
		return status, true, nil
	}
	e.lock()
	done, err = e.await(r, cancel, deadline, &status)
	e.unlock()
	return status, done, err
}

// await drives the endpoint until r has a result, which it collects, or the wait
// ends. status may be nil.
func (e *Endpoint) await(r Request, cancel <-chan struct{}, deadline time.Duration, status *Status) (done bool, err error) {
	if !r.collectable() {
		return !r.current() || r.op.Done(), ErrStale
	}
	e.waited()
	if e.push(); !r.op.Done() && deadline > 0 && e.mayGlance() {
		if e.glance(); r.op.Done() {
			e.visits++
		}
	}
	switch {
	case r.op.Done():
	case deadline <= 0:
		e.poll()
		e.stack.FailDeserted(func(op *msg.Op) bool { return op == r.op })
	default:
		w := e.newWaiter()
		w.cancel, w.deadline, w.op, r.op.Waiter = cancel, deadline, r.op, w
		if e.wait(w); !r.current() {
			return true, ErrStale
		}
		r.op.Waiter = nil
	}
	if !r.op.Done() {
		return false, nil
	}
	return true, e.collect(r.op, status)
}

func (e *Endpoint) collect(op *msg.Op, status *Status) error {
	result, err := op.Result()
	if status != nil {
		*status = Status(*result)
	}
	e.messages.Release(op)
	return err
}

// complete waits for an operation that no Request stands for, and cancels it if ctx ends.
func (e *Endpoint) complete(ctx context.Context, op *msg.Op, status *Status) error {
	done, err := e.await(Request{e, op, op.Generation}, ctx.Done(), never, status)
	if done {
		return err
	}
	e.messages.Cancel(op)
	e.push()
	switch err := e.collect(op, status); {
	case errors.Is(err, ErrNotSent):
		return notSent(ctx.Err())
	case errors.Is(err, ErrAborted):
		return fmt.Errorf("%w: %w", ctx.Err(), ErrAborted)
	}
	return ctx.Err()
}

func notSent(cause error) error { return fmt.Errorf("%w; %w", cause, ErrNotSent) }

// Cancel finishes the request now, unless it has finished, and frees its buffer. Wait
// then tells what happened: the ordinary result; ErrCanceled, if no message was
// consumed; or ErrAborted, which the other side gets too, if one had been matched.
// A message whose send has completed is never aborted, but waits for another receive.
// After either error, a receive's buffer may hold part of a message.
func (r Request) Cancel() {
	r.change(func(e *Endpoint) { e.messages.Cancel(r.op) })
}

// Retract cancels a receive, probe or claim only if no message has matched it, so it
// never aborts one, and leaves the buffer untouched. It does nothing to other requests.
func (r Request) Retract() {
	r.change(func(e *Endpoint) { e.messages.Retract(r.op) })
}

// Abandon gives up the request, its result and its buffer. A receive or claim stays
// posted to swallow its message, so that a call that has timed out leaks no late
// reply. It lasts until that message comes or its peer goes, or until half a million more
// have been abandoned; for AnyPeer, AnyTag or a mask, 16,384 more. A send is canceled.
func (r Request) Abandon() {
	r.change(func(e *Endpoint) { e.messages.Abandon(r.op) })
}

// Notify has [Endpoint.Poll] return the request's result, with cookie, in place of
// Wait. The request can still be canceled or abandoned until then.
func (r Request) Notify(cookie uint64) {
	r.change(func(e *Endpoint) {
		if r.collectable() {
			e.messages.Notify(r.op, cookie)
		}
	})
}

func (r Request) change(apply func(*Endpoint)) {
	e := r.endpoint
	if e == nil {
		return
	}
	e.lock()
	if r.current() {
		apply(e)
		e.push()
	}
	e.unlock()
}
