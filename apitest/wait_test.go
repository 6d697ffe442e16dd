package apitest

import (
	"context"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestWaitAllCollectsEveryResult(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(large)
		buf := make([]byte, large)
		requests := []xnic.Request{
			a.StartSend(a.peer, 1, data), {}, b.StartRecv(b.peer, 2, nil), a.StartSend(-1, 1, nil),
			b.StartRecv(b.peer, 1, buf), a.StartSend(a.peer, 2, []byte("too long")),
		}
		wantError(t, xnic.WaitAll(a.ctx, requests...), xnic.ErrTruncated)
		wantEqual(t, "the slice", [6]xnic.Request(requests), [6]xnic.Request{})
		wantBytes(t, buf, data)
		a.wantNothingHeld()
		b.wantNothingHeld()
		check(t, xnic.WaitAll(a.ctx))
	})
}

func TestWaitAllLeavesWhatRemains(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "")
		check(t, a.Flush(a.ctx, a.peer))
		late := b.StartRecv(b.peer, 2, nil)
		requests := []xnic.Request{b.StartRecv(b.peer, 1, nil), late}
		wantError(t, xnic.WaitAll(after(t, shortWait), requests...), context.DeadlineExceeded)
		wantEqual(t, "the slice", [2]xnic.Request(requests), [2]xnic.Request{1: late})
		a.send(2, "")
		check(t, xnic.WaitAll(b.ctx, requests...))
	})
}

// A caller that is told only of the first result would take the rest for finished,
// and reuse buffers that they still own.
func TestWaitAllReportsItsContextBesideAFailure(t *testing.T) {
	eachTransport(t, func(t *T) {
		_, b := pair(t)
		err := xnic.WaitAll(after(t, shortWait), b.StartSend(-1, 1, nil), b.StartRecv(b.peer, 1, nil))
		wantError(t, err, xnic.ErrUnknownPeer, context.DeadlineExceeded)
	})
}

func TestWaitAny(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		requests := []xnic.Request{b.StartRecv(b.peer, 0, nil), {}, b.StartRecv(b.peer, 2, nil), b.StartRecv(b.peer, 3, nil)}
		index, _, err := xnic.WaitAny(after(t, shortWait), requests...)
		wantEqual(t, "the index when the context ends", index, -1)
		wantError(t, err, context.DeadlineExceeded)

		for _, want := range []int{2, 3, 0} {
			var status xnic.Status
			waited := untilAsleep(t, func() (err error) {
				index, status, err = xnic.WaitAny(b.ctx, requests...)
				return err
			})
			a.send(uint64(want), "")
			check(t, waited())
			wantEqual(t, "the index", index, want)
			wantEqual(t, "the tag", status.Tag, uint64(want))
			wantEqual(t, "the collected request", requests[want], xnic.Request{})
		}
		index, _, err = xnic.WaitAny(b.ctx, requests...)
		wantEqual(t, "the index when none is left", index, -1)
		check(t, err)
	})
}

// The slice of a variadic call is a temporary, so nothing that is zeroed in it lasts.
func TestWaitAnyOnVariablesGivesEachResultOnce(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		first := b.StartRecv(b.peer, 0, nil)
		second := b.StartRecv(b.peer, 1, nil)
		notified := b.StartRecv(b.peer, 2, nil)
		notified.Notify(1)
		for want := range 2 {
			a.send(uint64(want), "")
			index, status, err := xnic.WaitAny(b.ctx, first, second, notified)
			check(t, err)
			wantEqual(t, "the index", index, want)
			wantEqual(t, "the tag", status.Tag, uint64(want))
		}
		index, _, err := xnic.WaitAny(b.ctx, first, second, notified)
		wantEqual(t, "the index when none is left", index, -1)
		check(t, err)
	})
}

func TestWaitAllOnVariablesCanBeRepeated(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "")
		check(t, a.Flush(a.ctx, a.peer))
		early, late := b.StartRecv(b.peer, 1, nil), b.StartRecv(b.peer, 2, nil)
		wantError(t, xnic.WaitAll(after(t, shortWait), early, late), context.DeadlineExceeded)
		a.send(2, "")
		check(t, xnic.WaitAll(b.ctx, early, late))
	})
}

func TestWaitAnyTakesFinishedRequestsInTurn(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		finished := func() xnic.Request { return a.StartSend(xnic.NoPeer, 1, nil) }
		requests := []xnic.Request{finished(), a.StartRecv(a.peer, 1, nil), finished(), finished()}
		for _, want := range []int{0, 2, 3, 0, 2, 3} {
			index, _, err := xnic.WaitAny(a.ctx, requests...)
			check(t, err)
			wantEqual(t, "the index", index, want)
			requests[index] = finished()
		}
	})
}

func TestWaitAnyRefusesTwoEndpoints(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		_, _, err := xnic.WaitAny(a.ctx, a.StartRecv(a.peer, 1, nil), b.StartRecv(b.peer, 1, nil))
		wantError(t, err, xnic.ErrInvalid)
	})
}

func (e *end) nextCompletion() xnic.Completion {
	e.t.Helper()
	var one [1]xnic.Completion
	eventually(e.t, "Poll returns a completion", func() bool { return e.Poll(one[:]) == 1 })
	return one[0]
}

func TestPollReturnsResultsInTheOrderFinished(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		for tag := range uint64(4) {
			b.StartRecv(b.peer, tag, nil).Notify(100 + tag)
		}
		completions := make([]xnic.Completion, 3)
		wantEqual(t, "the count of early completions", b.Poll(completions), 0)
		order := []uint64{2, 0, 3, 1}
		for _, tag := range order {
			a.send(tag, "")
		}
		check(t, a.Flush(a.ctx, a.peer))
		wantEqual(t, "the count with no room", b.Poll(nil), 0)
		wantEqual(t, "the count with room for three", b.Poll(completions), 3)
		for i, got := range append(completions, b.nextCompletion()) {
			want := xnic.Completion{Cookie: 100 + order[i], Status: xnic.Status{Peer: b.peer, Tag: order[i]}}
			wantEqual(t, "the completion", got, want)
		}
		b.wantNothingHeld()
	})
}

func TestNotifiedRequest(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		finished := a.StartSend(a.peer, 1, nil)
		finished.Notify(1)
		finished.Notify(2)
		a.fails(finished, xnic.ErrStale)
		wantEqual(t, "the cookie of a request that had finished", a.nextCompletion().Cookie, 1)

		canceled := a.StartRecv(a.peer, 1, nil)
		canceled.Notify(3)
		canceled.Cancel()
		wantError(t, a.nextCompletion().Err, xnic.ErrCanceled)

		abandoned := a.StartSend(a.peer, 1, nil)
		abandoned.Notify(4)
		abandoned.Abandon()
		wantEqual(t, "the count after Abandon", a.Poll(make([]xnic.Completion, 1)), 0)

		a.StartRecv(a.peer, 1, nil).Notify(5)
		check(t, a.Close())
		wantError(t, a.nextCompletion().Err, xnic.ErrClosed)
	})
}
