package apitest

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestSideDataHas64Bits(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		for _, data := range []uint64{1 << 32, math.MaxUint64} {
			send := a.StartSendTo(xnic.Envelope{Peer: a.peer, Data: data, Confirm: data > 1<<32}, pattern(size))
			wantEqual(t, "the side data", b.wait(b.StartRecv(b.peer, 0, make([]byte, size))).Data, data)
			a.wait(send)
		}
		a.wantNothingHeld()
	})
}

func TestConfirmWaitsForItsOwnMessageOnly(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		network.cut()
		earlier := a.StartSend(a.peer, 1, pattern(large))
		confirmed := a.StartSendTo(xnic.Envelope{Peer: a.peer, Tag: 2, Confirm: true}, []byte("signed for"))
		wantError(t, errorOf(confirmed.Wait(after(t, shortWait))), context.DeadlineExceeded)
		network.restore()
		a.wait(confirmed)
		a.wantPending(earlier)
		wantEqual(t, "the count of queued messages", b.Stats().Messages.Queued, 2)
		b.expect(2, "signed for")
	})
}

func TestTrySend(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		to := xnic.Envelope{Peer: a.peer, Tag: 1}
		wantEqual(t, "sending a long message", a.TrySend(to, pattern(large)), false)
		for _, refused := range []xnic.Envelope{
			{Peer: a.peer, Confirm: true}, {Peer: a.peer, Tag: xnic.AnyTag}, {Peer: a.peer, Space: xnic.MaxSpace + 1}, {Peer: 99},
		} {
			if a.TrySend(refused, nil) {
				t.Errorf("a message to %+v was sent", refused)
			}
		}
		wantEqual(t, "sending a short message", a.TrySend(to, []byte("at once")), true)
		b.expect(1, "at once")
		a.wantNothingHeld()
		b.wantNothingHeld()
	})
}

func TestRetractNeverAborts(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		data := pattern(large)
		buf := make([]byte, large)
		send := a.StartSend(a.peer, 1, data)
		a.roundTrip()
		network.cut()
		matched, unmatched := b.StartRecv(b.peer, 1, buf), b.StartRecv(b.peer, 1, nil)
		for _, r := range []xnic.Request{send, matched, unmatched} {
			r.Retract()
		}
		b.fails(unmatched, xnic.ErrCanceled)
		network.restore()
		b.wait(matched)
		a.wait(send)
		wantBytes(t, buf, data)
	})
}

func TestWaitCompletion(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		b.StartRecv(b.peer, 1, nil).Notify(7)
		wantError(t, b.WaitCompletion(after(t, shortWait)), context.DeadlineExceeded)
		woken := untilAsleep(t, func() error { return b.WaitCompletion(b.ctx) })
		a.send(1, "")
		check(t, woken())
		check(t, b.WaitCompletion(b.ctx))
		wantEqual(t, "the count of results", b.Poll(make([]xnic.Completion, 2)), 1)
		woken = untilAsleep(t, func() error { return b.WaitCompletion(b.ctx) })
		check(t, b.Close())
		wantError(t, woken(), xnic.ErrClosed)
	})
}

func TestPeersAtAnAddress(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		addr := netip.MustParseAddrPort(a.Addr())
		wantPeers := func(want ...int) {
			t.Helper()
			if got := b.PeersAt(addr); !slices.Equal(got, want) {
				t.Fatalf("the peers are %v, want %v", got, want)
			}
		}
		wantEqual(t, "gone", b.Gone(b.peer), false)
		a.send(1, "last words")
		check(t, a.Close())
		eventually(t, "the peer has gone", func() bool { return b.Gone(b.peer) })
		wantPeers(b.peer)
		successor := b.connect(a.reopen().Addr())
		wantPeers(b.peer, successor)
		b.expect(1, "last words")
		wantPeers(successor)
	})
}
