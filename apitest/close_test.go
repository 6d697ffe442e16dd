package apitest

import (
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestCloseDeliversCompletedSends(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		network.cut()
		for i := range 50 {
			a.send(1, strconv.Itoa(i))
		}
		closed := untilAsleep(t, a.Close)
		network.restore()
		check(t, closed())
		for i := range 50 {
			b.expect(1, strconv.Itoa(i))
		}
		b.fails(b.StartRecv(b.peer, 1, nil), xnic.ErrPeerClosed)
	})
}

func TestCloseDeliversSendsThatFoundNoCredit(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{MaxUnexpected: 4096})
		for i := range 200 {
			a.send(1, strconv.Itoa(i))
		}
		eventually(t, "credit has run out", func() bool { return a.Stats().Messages.Demoted > 0 })
		closed := untilAsleep(t, a.Close)
		for i := range 200 {
			b.expect(1, strconv.Itoa(i))
		}
		check(t, closed())
	})
}

func TestBothSidesCloseAtOnce(t *testing.T) {
	eachTransport(t, func(t *T) {
		for range 20 {
			a, b := pair(t)
			transfer(a, b, 8)
			transfer(b, a, 8)
			closed := inBackground(a.Close)
			check(t, b.Close())
			check(t, closed())
			check(t, a.ctx.Err())
		}
	})
}

func TestCloseWakesBlockedCallers(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		silent := listenUDP(t).LocalAddr().String()
		a.StartSend(a.peer, 1, pattern(large))
		blocked := []func() error{
			untilAsleep(t, func() error { return errorOf(a.Recv(a.ctx, a.peer, 1, nil)) }),
			untilAsleep(t, func() error { return errorOf(a.Recv(a.ctx, xnic.AnyPeer, 1, nil)) }),
			untilAsleep(t, func() error { return a.Send(a.ctx, a.peer, 1, pattern(large)) }),
			untilAsleep(t, func() error { return a.Flush(a.ctx, a.peer) }),
			untilAsleep(t, func() error { return errorOf(a.Connect(a.ctx, silent)) }),
			untilAsleep(t, func() error { return xnic.WaitAll(a.ctx, a.StartProbe(anyMessage)) }),
			untilAsleep(t, func() error {
				_, _, err := xnic.WaitAny(a.ctx, a.StartClaim(anyMessage))
				return err
			}),
		}
		wantEqual(t, "the count of requests", a.Stats().Messages.Requests, len(blocked)+1)
		check(t, a.Close())
		for _, result := range blocked {
			wantError(t, result(), xnic.ErrClosed)
		}
	})
}

func TestClosedEndpoint(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		finished, pending := a.StartSend(a.peer, 1, nil), a.StartSend(a.peer, 2, pattern(large))
		check(t, a.Close())
		check(t, a.Close())
		a.wait(finished)
		a.fails(pending, xnic.ErrClosed, xnic.ErrNotSent)
		for name, err := range map[string]error{
			"Send":             a.Send(a.ctx, a.peer, 1, nil),
			"Send to Self":     a.Send(a.ctx, a.Self(), 1, nil),
			"Recv":             errorOf(a.Recv(a.ctx, xnic.AnyPeer, 1, nil)),
			"Connect":          errorOf(a.Connect(a.ctx, b.Addr())),
			"AddPeer":          errorOf(a.AddPeer(a.ctx, b.Addr())),
			"Flush":            a.Flush(a.ctx, a.peer),
			"Flush of all":     a.Flush(a.ctx, xnic.AnyPeer),
			"Evict":            a.Evict(a.peer),
			"StartProbe":       xnic.WaitAll(a.ctx, a.StartProbe(anyMessage)),
			"StartRecvClaimed": xnic.WaitAll(a.ctx, a.StartRecvClaimed(1, nil)),
		} {
			t.Run(name, func(t *T) { wantError(t, err, xnic.ErrClosed) })
		}
		if stats := a.Stats(); stats.Messages.ShortSent != 1 || framesSent(stats) == 0 {
			t.Errorf("the counters did not survive Close: %+v", stats)
		}
	})
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn("it would count the managers' descriptors too", twoManagers, halfManaged)
		if runtime.GOOS != "linux" {
			t.Skip("it counts descriptors in /proc")
		}
		descriptors := func() int {
			entries, err := os.ReadDir("/proc/self/fd")
			check(t, err)
			return len(entries)
		}
		use := func() {
			a, b := pairWith(t, xnic.Config{OnPeer: func(xnic.PeerEvent) {}})
			transfer(a, b, large)
			check(t, a.Close())
			check(t, b.Close())
		}
		use() // the runtime opens descriptors of its own the first time
		goroutines := runtime.NumGoroutine()
		files := descriptors()
		for range 5 {
			use()
		}
		eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
		wantEqual(t, "the count of descriptors", descriptors(), files)
	})
}
