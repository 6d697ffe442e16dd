package xnic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/internal/progress"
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

func (e *Endpoint) request(op *msg.Op) Request {
	return Request{endpoint: e, op: op, generation: op.Generation}
}

// started transmits what a new operation has made ready, and returns its Request. The lock is held.
func (e *Endpoint) started(op *msg.Op) Request {
	r := e.request(op)
	e.driver.Push()
	return r
}

// sendStarted is started for a send or a remote access, which counts towards the corking.
func (e *Endpoint) sendStarted(peer int, op *msg.Op) Request {
	r := e.request(op)
	e.driver.Sent(peer)
	return r
}

// refuse returns a Request that has failed with err.
func (e *Endpoint) refuse(err error) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.started(e.messages.Refuse(err))
}

// current reports whether r still stands for its operation. The lock is held.
func (r Request) current() bool { return r.op.Generation == r.generation }

// collectable reports whether r's result is the caller's to wait for.
func (r Request) collectable() bool { return r.current() && !r.op.Notified() && r.op.Waiter == nil }

// Wait returns the result, once there is one. If ctx ends first it returns ctx.Err(),
// and the request stays pending, still owning its buffer. A result that is already there
// is returned even if ctx has ended, so a loop that must stop checks ctx itself.
func (r Request) Wait(ctx context.Context) (Status, error) {
	status, done, err := r.await(ctx, progress.Never)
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
	status, done, err := r.await(context.Background(), r.endpoint.driver.At(deadline))
	if !done && err == nil {
		return status, context.DeadlineExceeded
	}
	return status, err
}

// Test polls the endpoint once, never sleeps, and returns the result if there is one.
func (r Request) Test() (st Status, done bool, err error) { return r.await(context.Background(), 0) }

func (r Request) await(ctx context.Context, deadline time.Duration) (status Status, done bool, err error) {
	e := r.endpoint
	if e == nil {
		return status, true, nil
	}
	e.driver.Lock()
	done, err = e.await(ctx, r, deadline, &status)
	e.driver.Unlock()
	return status, done, err
}

// await polls the endpoint until r has a result, which it collects, or the wait
// ends. status may be nil.
func (e *Endpoint) await(ctx context.Context, r Request, deadline time.Duration, status *Status) (done bool, err error) {
	if !r.collectable() {
		return !r.current() || r.op.Done(), ErrStale
	}
	e.driver.Await(ctx, r.op, deadline)
	if !r.current() { // Another goroutine has abandoned it meanwhile.
		return true, ErrStale
	}
	if !r.op.Done() {
		return false, nil
	}
	return true, e.collect(r.op, status)
}

func (e *Endpoint) collect(op *msg.Op, status *Status) error {
	result, err := op.Result()
	if status != nil {
		status.set(result)
	}
	e.messages.Release(op)
	return err
}

// complete waits for an operation that no Request stands for, and cancels it if ctx ends.
func (e *Endpoint) complete(ctx context.Context, op *msg.Op, status *Status) error {
	done, err := e.await(ctx, e.request(op), progress.Never, status)
	if done {
		return err
	}
	e.messages.Cancel(op)
	e.driver.Push()
	err = e.collect(op, status)
	switch {
	case errors.Is(err, ErrNotSent):
		return notSent(ctx.Err())
	case errors.Is(err, ErrAborted):
		return fmt.Errorf("%w: %w", ctx.Err(), ErrAborted)
	}
	return ctx.Err()
}

func notSent(cause error) error { return fmt.Errorf("%w; %w", cause, ErrNotSent) }

// Cancel finishes the request now, and frees its buffer. Wait then tells what happened:
//
//   - the ordinary result, if the request had finished already;
//   - ErrCanceled, if no message was consumed;
//   - ErrAborted, if a message had been matched, or its payload had started to leave. A receive
//     that had matched it gets that error too.
//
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

// Abandon gives up the request, its result and its buffer. A send is canceled.
//
// A receive or claim stays posted to discard its message, so that the late reply to a call that
// has timed out is not kept for ever. It stays until that message comes or its peer goes, or until
// half a million more have been abandoned. With AnyPeer, AnyTag or a mask, that limit is 16,384.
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
	e.driver.Lock()
	if r.current() {
		apply(e)
		e.driver.Push()
	}
	e.driver.Unlock()
}
