package apitest

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

func TestBurstSharesPackets(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(countsPackets, udp, afXDP, portable)
		a, b := pair(t)
		const burst = 32
		data := pattern(8)
		sends := make([]xnic.Request, burst)
		// The first bursts are not held, and nor is one after the test has been preempted.
		eventually(t, "a burst takes an eighth as many packets", func() bool {
			before := a.Stats().Link.PacketsSent
			for i := range sends {
				sends[i] = a.StartSend(a.peer, 1, data)
			}
			check(t, xnic.WaitAll(a.ctx, sends...))
			for range sends {
				b.expect(1, string(data))
			}
			return a.Stats().Link.PacketsSent-before <= burst/8
		})
	})
}

func TestLoneMessageLeavesBeforeStartSendReturns(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		for range 20 {
			before := framesSent(a.Stats())
			send := a.StartSend(a.peer, 1, []byte("alone"))
			if framesSent(a.Stats()) == before {
				t.Fatal("the message was held back")
			}
			b.expect(1, "alone")
			a.wait(send)
		}
	})
}

func TestHeldMessagesNeedNoFurtherCall(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		// The bursts are too long to be sent one by one, and differ so that their ends cannot be foreseen.
		for burst, idle := range map[int]time.Duration{100: 0, 103: shortWait} {
			time.Sleep(idle)
			for range burst {
				a.StartSend(a.peer, 1, []byte("held"))
			}
			for range burst {
				b.expect(1, "held")
			}
		}
	})
}

func TestPeerThatMakesNoCallsStillAnswers(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		a, busy := pairWith(t, quickToGiveUp)
		data := pattern(large)
		in := make([]byte, large)
		out := make([]byte, large)
		recv := busy.StartRecv(busy.peer, 1, in)
		send := busy.StartSend(busy.peer, 2, data)

		// Waiting for longer than PeerTimeout ends with our deadline, not with its loss.
		wantError(t, errorOf(a.Recv(after(t, 3*quickToGiveUp.PeerTimeout/2), a.peer, 9, nil)), context.DeadlineExceeded)
		check(t, a.Send(a.ctx, a.peer, 1, data))
		check(t, errorOf(a.Recv(a.ctx, a.peer, 2, out)))
		check(t, a.Flush(a.ctx, a.peer))

		check(t, xnic.WaitAll(busy.ctx, recv, send))
		wantBytes(t, in, data)
		wantBytes(t, out, data)
	})
}

// echoConcurrently has many goroutines on each end of a pair talk at once, each on its own tag.
func echoConcurrently(t *T, a, b *end) {
	const callers, rounds = 16, 30
	sizes := []int{8, 100, a.Info().ShortLimit + 1, 8, a.Info().EagerLimit + 1}
	var group sync.WaitGroup
	var finished atomic.Int32
	for tag := range uint64(callers) {
		group.Go(func() { echo(b, tag, rounds) })
		group.Go(func() {
			for round := range rounds {
				if err := ask(a, tag, pattern(sizes[round%len(sizes)]+int(tag))); err != nil {
					t.Errorf("caller %d, round %d: %v", tag, round, err)
					return
				}
			}
			finished.Add(1)
		})
	}
	group.Wait()
	wantEqual(t, "the count of callers that finished", finished.Load(), callers)
	a.wantNothingHeld()
	b.wantNothingHeld()
}

func echo(e *end, tag uint64, rounds int) {
	buf := make([]byte, large)
	for range rounds {
		status, err := e.Recv(e.ctx, e.peer, tag, buf)
		if err == nil {
			err = e.Send(e.ctx, e.peer, tag, buf[:status.Len])
		}
		if err != nil {
			e.t.Errorf("echo on tag %d: %v", tag, err)
			return
		}
	}
}

func ask(e *end, tag uint64, data []byte) error {
	buf := make([]byte, len(data))
	if err := xnic.WaitAll(e.ctx, e.StartRecv(e.peer, tag, buf), e.StartSend(e.peer, tag, data)); err != nil {
		return err
	}
	if string(buf) != string(data) {
		return fmt.Errorf("the echo of %d bytes differs", len(data))
	}
	return nil
}

func TestManyGoroutinesShareAnEndpoint(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, procs := range []int{1, 4} {
			for _, spin := range []time.Duration{0, -1, time.Hour} {
				t.Run(fmt.Sprintf("GOMAXPROCS=%d,Spin=%v", procs, spin), func(t *T) {
					defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
					a, b := pairWith(t, xnic.Config{Spin: spin})
					echoConcurrently(t, a, b)
				})
			}
		}
	})
}

func TestEachContextWakesOnlyItsOwnWaiter(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		stayer := untilAsleep(t, func() error { return errorOf(b.Recv(b.ctx, b.peer, 1, nil)) })
		var leavers []func() error
		for i := range time.Duration(4) {
			ctx := after(t, (i+1)*shortWait)
			leavers = append(leavers, inBackground(func() error { return errorOf(b.Recv(ctx, b.peer, 2, nil)) }))
		}
		for _, result := range leavers {
			wantError(t, result(), context.DeadlineExceeded)
		}
		a.send(1, "")
		check(t, stayer())
	})
}
