package apitest

import (
	"context"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

func TestEndedWaitLeavesTheRequestPending(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, wait := range map[string]func(xnic.Request) (xnic.Status, error){
			"expired context":  func(r xnic.Request) (xnic.Status, error) { return r.Wait(after(t, 0)) },
			"expiring context": func(r xnic.Request) (xnic.Status, error) { return r.Wait(after(t, shortWait)) },
			"zero deadline":    func(r xnic.Request) (xnic.Status, error) { return r.WaitUntil(time.Time{}) },
			"past deadline":    func(r xnic.Request) (xnic.Status, error) { return r.WaitUntil(time.Now()) },
			"near deadline":    func(r xnic.Request) (xnic.Status, error) { return r.WaitUntil(time.Now().Add(shortWait)) },
		} {
			t.Run(name, func(t *T) {
				a, b := pair(t)
				buf := make([]byte, 4)
				recv := b.StartRecv(b.peer, 1, buf)
				wantError(t, errorOf(wait(recv)), context.DeadlineExceeded)
				b.wantPending(recv)
				a.send(1, "late")
				check(t, a.Flush(a.ctx, a.peer))
				check(t, errorOf(wait(recv))) // a completion beats the deadline
				wantBytes(t, buf, []byte("late"))
			})
		}
	})
}

// Calls that share a deadline keep the replies that have come, when one of them has missed it.
func TestCompletionBeatsAnExpiredContext(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		recv := b.StartRecv(b.peer, 1, nil)
		a.send(1, "")
		check(t, a.Flush(a.ctx, a.peer))
		check(t, errorOf(recv.Wait(after(t, 0))))
	})
}

func TestWaitUntilNeverReturnsEarly(t *testing.T) {
	eachTransport(t, func(t *T) {
		_, b := pair(t)
		deadline := time.Now().Add(shortWait)
		wantError(t, errorOf(b.StartRecv(b.peer, 1, nil).WaitUntil(deadline)), context.DeadlineExceeded)
		if early := time.Until(deadline); early > 0 {
			t.Errorf("WaitUntil returned %v early", early)
		}
	})
}

func TestWaitUntilTheFarFuture(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		recv := b.StartRecv(b.peer, 1, nil)
		received := untilAsleep(t, func() error { return errorOf(recv.WaitUntil(time.Now().AddDate(1000, 0, 0))) })
		a.send(1, "")
		check(t, received())
	})
}

func TestZeroRequestIsDone(t *testing.T) {
	var r xnic.Request
	r.Cancel()
	r.Abandon()
	r.Notify(1)
	check(t, errorOf(r.Wait(after(t, 0))))
	check(t, errorOf(r.WaitUntil(time.Time{})))
	if status, done, err := r.Test(); status != (xnic.Status{}) || !done || err != nil {
		t.Errorf("Test gives %+v, %v, %v; want it done", status, done, err)
	}
}

func TestStaleRequestTouchesNoOther(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "")
		stale := b.StartRecv(b.peer, 1, nil)
		b.wait(stale)
		next := b.StartRecv(b.peer, 2, nil) // it reuses the memory of the first
		stale.Cancel()
		stale.Abandon()
		stale.Notify(1)
		a.send(2, "")
		check(t, a.Flush(a.ctx, a.peer))

		b.fails(stale, xnic.ErrStale)
		wantError(t, errorOf(stale.WaitUntil(time.Now().Add(waitLimit))), xnic.ErrStale)
		_, done, err := stale.Test()
		wantEqual(t, "done", done, true)
		wantError(t, err, xnic.ErrStale)
		wantEqual(t, "the tag", b.wait(next).Tag, 2)
	})
}

func TestOneOfTwoWaitersGetsTheResult(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		recv := b.StartRecv(b.peer, 1, nil)
		results := make(chan error)
		for range 2 {
			go func() { results <- errorOf(recv.Wait(b.ctx)) }()
		}
		wantError(t, <-results, xnic.ErrStale)
		a.send(1, "")
		check(t, <-results)
	})
}

func TestAnotherGoroutineEndsAWait(t *testing.T) {
	eachTransport(t, func(t *T) {
		_, b := pair(t)
		for want, interrupt := range map[error]func(xnic.Request){
			xnic.ErrCanceled: xnic.Request.Cancel, xnic.ErrStale: xnic.Request.Abandon,
		} {
			recv := b.StartRecv(b.peer, 1, nil)
			waited := untilAsleep(t, func() error { return errorOf(recv.Wait(b.ctx)) })
			interrupt(recv)
			wantError(t, waited(), want)
		}
	})
}

func TestTestSeesATransferThrough(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(large)
		buf := make([]byte, large)
		recv := b.StartRecv(b.peer, 1, buf)
		b.wantPending(recv)
		a.StartSend(a.peer, 1, data)
		eventually(t, "Test reports the receive done", func() bool {
			_, done, err := recv.Test()
			check(t, err)
			return done
		})
		wantBytes(t, buf, data)
	})
}
