package apitest

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// wantNoAllocation looks for a run of rounds in which the whole process, both ends
// and their background goroutines included, allocates nothing at all. Earlier runs
// may grow pools. AllocsPerRun would round an allocation in most rounds down to none.
func wantNoAllocation(t *T, round func() error) {
	t.Helper()
	t.skipOn("package net allocates an error for each write that passes its deadline", portable)
	const runs, rounds = 20, 50
	var before, now runtime.MemStats
	for range runs {
		runtime.ReadMemStats(&before)
		for range rounds {
			if err := round(); err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&now)
		if now.Mallocs == before.Mallocs {
			return
		}
	}
	t.Errorf("after %d runs, %d rounds still make %d allocations; as many more runs allocate in %v",
		runs, rounds, now.Mallocs-before.Mallocs, allocators(round, runs*rounds))
}

// allocators repeats round, and returns how often each function has allocated meanwhile.
func allocators(round func() error, rounds int) map[string]int64 {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	before := allocationsSoFar()
	runtime.MemProfileRate = 1
	for range rounds {
		_ = round() // the test has failed already
	}
	runtime.MemProfileRate = 0
	counts := allocationsSoFar()
	for function := range counts {
		counts[function] -= before[function]
	}
	maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
	return counts
}

// allocationsSoFar sums the memory profile by the innermost function of this module.
func allocationsSoFar() map[string]int64 {
	runtime.GC() // which brings the profile up to date
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, n+1000)
	n, _ = runtime.MemProfile(records, true)
	counts := map[string]int64{}
	for _, record := range records[:n] {
		frames := runtime.CallersFrames(record.Stack())
		frame, more := frames.Next()
		for more && !strings.Contains(frame.Function, "/xnic") {
			frame, more = frames.Next()
		}
		counts[frame.Function] += record.AllocObjects
	}
	return counts
}

// A roundTrip sends data to an echo, and receives it into buf.
type roundTrip func(a *end, data, buf []byte) error

var roundTrips = map[string]roundTrip{
	"no context": func(a *end, data, buf []byte) error {
		ctx := context.Background()
		return errors.Join(a.Send(ctx, a.peer, 1, data), errorOf(a.Recv(ctx, a.peer, 1, buf)))
	},
	"cancellable context": func(a *end, data, buf []byte) error {
		return errors.Join(a.Send(a.ctx, a.peer, 1, data), errorOf(a.Recv(a.ctx, a.peer, 1, buf)))
	},
	"WaitUntil": func(a *end, data, buf []byte) error {
		deadline := time.Now().Add(waitLimit)
		recv := a.StartRecv(a.peer, 1, buf)
		send := a.StartSend(a.peer, 1, data)
		return errors.Join(errorOf(send.WaitUntil(deadline)), errorOf(recv.WaitUntil(deadline)))
	},
	"WaitAll with a mask": func(a *end, data, buf []byte) error {
		return xnic.WaitAll(a.ctx, a.StartRecvMatch(xnic.Match{Peer: xnic.AnyPeer, Ignore: 0xff}, buf), a.StartSend(a.peer, 1, data))
	},
	"claim and WaitAny": func(a *end, data, buf []byte) error {
		sendErr := a.Send(a.ctx, a.peer, 1, data)
		_, status, err := xnic.WaitAny(a.ctx, a.StartClaim(anyMessage))
		return errors.Join(sendErr, err, errorOf(a.StartRecvClaimed(status.Claim, buf).Wait(a.ctx)))
	},
	"Poll": func(a *end, data, buf []byte) error {
		a.StartRecv(a.peer, 1, buf).Notify(0)
		a.StartSend(a.peer, 1, data).Notify(1)
		var done [2]xnic.Completion
		// The echo shares this process, and Gosched would keep Go's poller from waking it.
		for n := 0; n < len(done) && a.ctx.Err() == nil; time.Sleep(time.Microsecond) {
			n += a.Poll(done[n:])
		}
		return errors.Join(done[0].Err, done[1].Err, a.ctx.Err())
	},
}

func wantNoAllocationWithEcho(t *T, a, b *end, size int, trip roundTrip) {
	data := pattern(size)
	buf := make([]byte, size)
	echoed := make([]byte, size)
	ended := inBackground(func() (err error) {
		for err == nil {
			err = errors.Join(errorOf(b.Recv(b.ctx, b.peer, 1, echoed)), b.Send(b.ctx, b.peer, 1, echoed))
		}
		return err
	})
	wantNoAllocation(t, func() error { return trip(a, data, buf) })
	wantBytes(t, buf, data)
	check(t, a.Close())
	wantError(t, ended(), xnic.ErrPeerClosed)
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, trip := range roundTrips {
			t.Run(name, func(t *T) {
				t.eachClass(func(t *T, a, b *end, size int) { wantNoAllocationWithEcho(t, a, b, size, trip) })
			})
		}
	})
}

func TestSleepingDoesNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{Spin: -1})
		wantNoAllocationWithEcho(t, a, b, 8, roundTrips["cancellable context"])
	})
}

func TestMissedDeadlineDoesNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		recv := a.StartRecv(a.peer, 1, nil)
		wantNoAllocation(t, func() error {
			if _, err := recv.WaitUntil(time.Now().Add(500 * time.Microsecond)); !errors.Is(err, context.DeadlineExceeded) {
				return errors.Join(errors.New("the deadline was not reported"), err)
			}
			return nil
		})
	})
}
