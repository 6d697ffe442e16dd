package apitest

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// scaled cuts a count down for -short and for the race detector.
func scaled(count int) int {
	if testing.Short() || underRaceDetector() {
		return count / 10
	}
	return count
}

// wantCreditsAgree checks that each end holds the credit that the other has promised.
func wantCreditsAgree(a, b *end) {
	a.t.Helper()
	eventually(a.t, "no credit is missing", func() bool {
		a.roundTrip()
		b.roundTrip()
		ours, theirs := a.Stats().Messages, b.Stats().Messages
		return ours.CreditBytes == theirs.PromisedBytes && theirs.CreditBytes == ours.PromisedBytes
	})
}

func TestBlockingSenderIsSlowedToItsReceiver(t *testing.T) {
	eachTransport(t, func(t *T) {
		const limit, offered, spareHeap = 1 << 20, 128 << 20, 16 << 20
		for _, size := range []int{1000, 20_000} {
			t.Run(strconv.Itoa(size), func(t *T) {
				a, b := pairWith(t, xnic.Config{MaxUnexpected: limit})
				count := min(scaled(offered/size), t.repeats(offered/size))
				data := pattern(size)
				heap := liveHeap()
				var sent atomic.Int64
				finished := inBackground(func() (err error) {
					for ; sent.Load() < int64(count) && err == nil; sent.Add(1) {
						err = a.Send(a.ctx, a.peer, uint64(sent.Load()), data)
					}
					return err
				})
				for i := range count {
					if i == 0 || i == count/4 {
						ahead := (awaitStall(t, &sent) - i) * size
						held := b.Stats().Messages.UnexpectedBytes
						growth := liveHeap() - heap
						t.Logf("the sender is %d KiB ahead, the receiver holds %d KiB, and the heap grew by %d KiB",
							ahead>>10, held>>10, growth>>10)
						if int(sent.Load()) == count || held > limit || growth > spareHeap {
							t.Fatal("the sender was not held back")
						}
					}
					wantEqual(t, "the tag", b.expectMatch(anyMessage, string(data)).Tag, uint64(i))
				}
				check(t, finished())
				a.wantNothingHeld()
				b.wantNothingHeld()
				wantCreditsAgree(a, b)
			})
		}
	})
}

// awaitStall returns a count once it has stopped rising.
func awaitStall(t testing.TB, count *atomic.Int64) int {
	eventually(t, "the sender stands still", func() bool {
		before := count.Load()
		time.Sleep(2 * shortWait)
		return before > 0 && count.Load() == before
	})
	return int(count.Load())
}

func TestStartSendIsRefusedPastTheLimit(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(onlyTables, udp, portable)
		const limit = 1 << 20
		if scaled(limit) < limit {
			t.Skip("this test is long")
		}
		a, b := pair(t)
		a.ctx, b.ctx = after(t, 3*waitLimit), after(t, 3*waitLimit)
		data := pattern(large)
		sends := make([]xnic.Request, limit)
		for i := range sends {
			sends[i] = a.StartSend(a.peer, uint64(i), data)
		}
		wantEqual(t, "the count of outstanding sends", a.Stats().Messages.Sends, limit)
		for _, size := range []int{8, large} {
			err := xnic.WaitAll(a.ctx, a.StartSend(a.peer, limit, data[:size]))
			wantError(t, err, xnic.ErrLimit)
			wantMention(t, err, strconv.Itoa(limit), b.Addr())
		}

		// The receiver holds every envelope, and one receive makes room for another send.
		b.expect(limit-1, string(data))
		wantEqual(t, "the count of envelopes", b.Stats().Messages.Envelopes, limit-1)
		a.wait(sends[limit-1])
		a.send(limit, "accepted")
		b.expect(limit, "accepted")
	})
}

func TestClientsThatComeAndGoCostNoLastingMemory(t *testing.T) {
	eachTransport(t, func(t *T) {
		// A server remembers why its last thousand peers left, which the warm-up fills.
		const warmUp, spareHeap = 1200, 512 << 10
		server := open(t, xnic.Config{})
		t.site(1) // the clients leave it out, since only one at a time could have its AF_XDP queue
		served := inBackground(func() (err error) {
			for buf := make([]byte, 8); err == nil; {
				var request xnic.Status
				request, err = server.Recv(t.Context(), xnic.AnyPeer, 1, buf)
				if err == nil {
					err = server.Send(t.Context(), request.Peer, 1, buf)
				}
			}
			return err
		})
		runClients(server, warmUp)
		heap := liveHeap()
		count := scaled(t.repeats(10_000))
		runClients(server, count)
		growth := liveHeap() - heap
		t.Logf("the heap grew by %d KiB", growth>>10)
		s := server.Stats().Messages
		if growth > spareHeap || s.PromisedBytes+s.CreditBytes+s.Queued > 0 || int(s.ShortSent) != warmUp+count {
			t.Errorf("want a flat heap, every client served and nothing held: %+v", s)
		}
		check(t, server.Close())
		wantError(t, served(), xnic.ErrClosed)
	})
}

// Opening an endpoint costs more than connecting, so a client connects several times.
// It ends its last connection with Close, and the others with Evict.
const connectionsPerClient = 10

// runClients has clients make count connections and a call on each, a few at a time.
func runClients(server *end, count int) {
	const atOnce = 4
	var results [atOnce]func() error
	for i := range results {
		results[i] = inBackground(func() (err error) {
			for n := 0; n < count/atOnce/connectionsPerClient && err == nil; n++ {
				err = runClient(server.t.nextSite(), server.Addr())
			}
			return err
		})
	}
	for _, result := range results {
		check(server.t, result())
	}
	eventually(server.t, "every client has left", func() bool { return server.Stats().Messages.Peers == 0 })
}

func runClient(from site, addr string) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	client, err := from.tryOpen(xnic.Config{Spin: -1})
	if err != nil {
		return err
	}
	caller := &end{Endpoint: client, ctx: ctx}
	for left := connectionsPerClient; left > 0 && err == nil; left-- {
		caller.peer, err = client.Connect(ctx, addr)
		err = errors.Join(err, ask(caller, 1, pattern(8)))
		if left > 1 {
			err = errors.Join(err, client.Flush(ctx, caller.peer), client.Evict(caller.peer))
		}
	}
	return errors.Join(err, client.Close())
}

func TestMessagesThatFindNoCreditKeepEveryByte(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{MaxUnexpected: 1})
		self := *a
		self.peer = a.Self()
		for from, to := range map[*end]*end{a: b, &self: &self} {
			for _, size := range accessSizes(a.Info()) {
				send := from.StartSend(from.peer, 1, pattern(size))
				to.expect(1, string(pattern(size)))
				from.wait(send)
			}
		}
		if a.Stats().Messages.Demoted == 0 {
			t.Error("credit never ran out")
		}
	})
}

// onlyTables is the reason for which the longest tests run on one transport.
const onlyTables = "it is long, and only fills the message layer's own tables"
