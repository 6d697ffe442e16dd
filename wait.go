package xnic

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/proto/msg"
)

// WaitAll waits for the requests in turn, and returns the first error among their
// results. It sets each that it has collected to the zero Request, so that if ctx
// ends first, which it reports, the slice holds those that remain. It passes over
// those that have been collected, so it can be called again with the same arguments.
func WaitAll(ctx context.Context, requests ...Request) error {
	var first error
	cancel := ctx.Done()
	for i := 0; i < len(requests); {
		e := requests[i].endpoint
		if e == nil {
			i++
			continue
		}
		e.lock()
		for ; i < len(requests) && requests[i].endpoint == e; i++ {
			if !requests[i].current() {
				requests[i] = Request{}
				continue
			}
			done, err := e.await(requests[i], cancel, never, nil)
			if !done && err == nil {
				e.unlock()
				if first == nil {
					return ctx.Err()
				}
				return errors.Join(first, ctx.Err())
			}
			requests[i] = Request{}
			if first == nil {
				first = err
			}
		}
		e.unlock()
	}
	return first
}

// WaitAny waits for one of the requests, which belong to one endpoint, sets it to the
// zero Request, and returns its index and result. It passes over zero Requests, and those
// whose results have been collected or go to Poll or another goroutine, so a loop gets each
// result once. The index is -1 if there are no others, or if ctx ends first.
//
// When several have finished, successive calls take them in turn.
func WaitAny(ctx context.Context, requests ...Request) (index int, st Status, err error) {
	first := slices.IndexFunc(requests, func(r Request) bool { return r.endpoint != nil })
	if first < 0 {
		return -1, st, nil
	}
	e := requests[first].endpoint
	if slices.ContainsFunc(requests, func(r Request) bool { return r.endpoint != nil && r.endpoint != e }) {
		return -1, st, fmt.Errorf("%w: WaitAny needs the requests of one endpoint", ErrInvalid)
	}
	e.lock()
	defer e.unlock()
	// A wait also ends when another goroutine abandons a request, and is then made again.
	for waited := false; keepCollectable(requests); waited = true {
		index = e.nextFinished(requests)
		switch {
		case index >= 0:
			_, err = e.await(requests[index], nil, 0, &st)
			requests[index] = Request{}
			return index, st, err
		case waited && ctx.Err() != nil:
			return -1, st, ctx.Err()
		case e.stopped:
			return -1, st, ErrClosed
		}
		e.waitForOne(ctx, requests)
	}
	return -1, st, nil
}

// keepCollectable zeroes the requests whose results are not the caller's to collect, and
// reports whether any other is left. The lock is held.
func keepCollectable(requests []Request) (left bool) {
	for i, r := range requests {
		switch {
		case r.endpoint == nil:
		case r.collectable():
			left = true
		default:
			requests[i] = Request{}
		}
	}
	return left
}

// nextFinished returns the index of a request that has finished, or -1. It starts at the one
// that the last call had to pass over, so that a lower index that is always ready starves none.
func (e *Endpoint) nextFinished(requests []Request) int {
	start := 0
	if e.passedOver.endpoint != nil {
		start = max(slices.Index(requests, e.passedOver), 0)
	}
	found := -1
	for step := range requests {
		i := (start + step) % len(requests)
		if requests[i].endpoint == nil || !requests[i].op.Done() {
			continue
		}
		if found >= 0 {
			e.passedOver = requests[i]
			break
		}
		found = i
	}
	return found
}

func (e *Endpoint) waitForOne(ctx context.Context, requests []Request) {
	w := e.newWaiter()
	w.cancel = ctx.Done()
	for _, r := range requests {
		if r.endpoint != nil {
			w.op, r.op.Waiter = r.op, w
		}
	}
	e.wait(w)
	for _, r := range requests {
		if r.endpoint != nil && r.current() {
			r.op.Waiter = nil
		}
	}
}

// A Completion is the result of a request that was given to [Request.Notify].
type Completion struct {
	Cookie uint64
	Status Status
	Err    error
}

// Poll drives the endpoint once and never sleeps. It fills completions with results,
// in the order in which their requests finished, and returns how many.
func (e *Endpoint) Poll(completions []Completion) (n int) {
	e.lock()
	defer e.unlock()
	e.poll()
	e.stack.FailDeserted((*msg.Op).Notified)
	for ; n < len(completions); n++ {
		op, cookie := e.messages.NextCompleted()
		if op == nil {
			break
		}
		c := &completions[n]
		c.Cookie, c.Err = cookie, e.collect(op, &c.Status)
	}
	return n
}

// WaitCompletion drives the endpoint, or sleeps, until [Endpoint.Poll] has a result to return.
func (e *Endpoint) WaitCompletion(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.lock()
	defer e.unlock()
	return e.complete(ctx, e.messages.Listen(), nil)
}
