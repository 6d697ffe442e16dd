package xnic

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/msg"
)

// WaitAll waits for the requests in turn, and returns the first error among their results.
// It sets each request that it has collected to the zero Request.
//
// If ctx ends first, the error includes that of ctx, and the slice holds the requests that remain.
// WaitAll skips those that have been collected, so it can be called again with the same arguments.
func WaitAll(ctx context.Context, requests ...Request) error {
	var first error
	for len(requests) > 0 {
		e := requests[0].endpoint
		if e == nil {
			requests = requests[1:]
			continue
		}
		n, canceled := e.awaitLeading(ctx, requests, &first)
		if canceled && first == nil {
			return ctx.Err()
		}
		if canceled {
			return errors.Join(first, ctx.Err())
		}
		requests = requests[n:]
	}
	return first
}

// awaitLeading collects the first n requests, which are this endpoint's, under one hold of the
// lock. It stores the first error among their results in first, unless that has one.
func (e *Endpoint) awaitLeading(ctx context.Context, requests []Request, first *error) (n int, canceled bool) {
	e.driver.Lock()
	defer e.driver.Unlock()
	flushed := false
	for ; n < len(requests) && requests[n].endpoint == e; n++ {
		var err error
		switch r := requests[n]; {
		case flushed && r.collectable() && r.op.Done():
			err = e.collect(r.op, nil)
		case r.current():
			flushed = r.collectable()
			var done bool
			done, err = e.await(ctx, r, progress.Never, nil)
			if !done && err == nil {
				return n, true
			}
		}
		if *first == nil {
			*first = err
		}
		requests[n] = Request{}
	}
	return n, false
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
	e.driver.Lock()
	defer e.driver.Unlock()
	// A wait also ends when another goroutine abandons a request, and is then made again.
	for waited := false; keepCollectable(requests); waited = true {
		index = e.nextFinished(requests)
		switch {
		case index >= 0:
			_, err = e.await(context.Background(), requests[index], 0, &st)
			requests[index] = Request{}
			return index, st, err
		case waited && ctx.Err() != nil:
			return -1, st, ctx.Err()
		case e.driver.Stopped():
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
	w := e.driver.NewWaiter(ctx, progress.Never)
	for _, r := range requests {
		if r.endpoint != nil {
			w.Watch(r.op)
		}
	}
	e.driver.Wait(w)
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

// Poll polls the endpoint once and never sleeps. It fills completions with results,
// in the order in which their requests finished, and returns how many.
func (e *Endpoint) Poll(completions []Completion) (n int) {
	e.driver.Lock()
	defer e.driver.Unlock()
	e.driver.Poll((*msg.Op).Notified)
	for ; n < len(completions); n++ {
		op, cookie := e.messages.NextCompleted()
		if op == nil {
			break
		}
		c := &completions[n]
		c.Cookie = cookie
		c.Err = e.collect(op, &c.Status)
	}
	return n
}

// WaitCompletion blocks until [Endpoint.Poll] has a result to return.
func (e *Endpoint) WaitCompletion(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.complete(ctx, e.messages.Listen(), nil)
}
