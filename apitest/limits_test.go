package apitest

import (
	"strconv"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestMaxPeers(t *testing.T) {
	eachTransport(t, func(t *T) {
		server := open(t, xnic.Config{MaxPeers: 2})
		first, _ := server.newClient()
		second, _ := server.newClient()
		third := open(t, xnic.Config{})
		err := errorOf(third.Connect(third.ctx, server.Addr()))
		wantError(t, err, xnic.ErrPeerLost, xnic.ErrRefused)
		wantMention(t, err, "MaxPeers")
		second.roundTrip()

		check(t, first.Close())
		eventually(t, "the place is free again", func() bool { return errorOf(third.Connect(third.ctx, server.Addr())) == nil })
	})
}

func TestMaxMessageSize(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, limit := range []int{100, large} {
			t.Run(strconv.Itoa(limit), func(t *T) {
				b := open(t, xnic.Config{MaxMessageSize: limit})
				a, number := b.newClient()
				b.peer = number
				err := a.Send(a.ctx, a.peer, 1, make([]byte, limit+1))
				wantError(t, err, xnic.ErrLimit, xnic.ErrNotSent)
				wantMention(t, err, "MaxMessageSize", strconv.Itoa(limit), b.Addr())
				transfer(a, b, limit)
				transfer(b, a, limit+1)
			})
		}
	})
}

// The receiver wants the last message first, so the program finishes only if those
// that found no credit block nothing behind them.
func TestMaxUnexpectedNeverDeadlocks(t *testing.T) {
	eachTransport(t, func(t *T) {
		const limit, count = 64 << 10, 500
		for _, size := range []int{500, 20_000} {
			t.Run(strconv.Itoa(size), func(t *T) {
				a, b := pairWith(t, xnic.Config{MaxUnexpected: limit})
				var sends []xnic.Request
				for i := range count {
					sends = append(sends, a.StartSend(a.peer, 1, pattern(size+i)))
				}
				sends = append(sends, a.StartSend(a.peer, 2, []byte("last")))
				b.expect(2, "last")
				if held := b.Stats().Messages.UnexpectedBytes; held == 0 || held > limit {
					t.Errorf("the receiver holds %d bytes, want some and at most %d", held, limit)
				}
				for i := range count {
					b.expect(1, string(pattern(size+i)))
				}
				check(t, xnic.WaitAll(a.ctx, sends...))
				if a.Stats().Messages.Demoted == 0 {
					t.Error("credit never ran out")
				}
				a.wantNothingHeld()
				b.wantNothingHeld()
			})
		}
	})
}

func TestSmallestMaxUnexpected(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{MaxUnexpected: 1})
		for _, size := range []int{0, 8, a.Info().EagerLimit, large} {
			transfer(a, b, size)
		}
		// The short ones find their receives posted, and so need no room.
		stats := a.Stats().Messages
		wantEqual(t, "the count of unpaid messages", stats.Unpaid, 2)
		wantEqual(t, "the count of rendezvous messages", stats.RendezvousSent, 2)
	})
}
