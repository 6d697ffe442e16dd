package msg

import (
	"bytes"
	"math"
	"testing"

	"github.com/xnic-net/xnic/proto/credit"
)

func offeringRanks(pool int) (w *world, a, b *Engine) {
	limits := LimitsFor(pool)
	limits.Offer = true
	return twoRanks(limits)
}

// outwaitOffers moves an engine's clock past the time for which its present offers wait.
func outwaitOffers(e *Engine) {
	e.BufferOffers()
	e.SetClock(e.clock + offerPatience)
	e.BufferOffers()
}

func wantMessage(t *testing.T, w *world, e *Engine, tag uint64, size int) {
	t.Helper()
	got := make([]byte, size)
	recv := e.Recv(Match{Tag: tag}, got)
	w.playUntil(recv)
	wantResult(t, recv, nil)
	if !bytes.Equal(got, pattern(int(tag), size)) {
		t.Fatalf("message %d is damaged", tag)
	}
}

func wantNothingStored(t *testing.T, e *Engine) {
	t.Helper()
	stats := e.Stats()
	if stats.UnexpectedBytes+stats.Envelopes+e.store.offers.Out != 0 || e.OffersDueAt() != math.MaxInt64 || e.NeedsStallChecks() {
		t.Fatalf("the engine still has %d offers, and %+v", e.store.offers.Out, stats)
	}
}

func TestAnOfferIsBufferedOnlyAfterAWhile(t *testing.T) {
	w, a, b := offeringRanks(1 << 20)
	first := a.Send(Envelope{Tag: 1}, pattern(1, bulkSize))
	w.playUntil(first)
	b.BufferOffers()
	w.playUntil(first)
	if first.Done() || b.OffersDueAt() != offerPatience {
		t.Fatalf("done is %v, and the offer due at %v", first.Done(), b.OffersDueAt())
	}
	outwaitOffers(b)
	w.playUntil(first)
	wantResult(t, first, nil)

	// The peer has shown that it sends ahead, so its next message does not wait.
	second := a.Send(Envelope{Tag: 2}, pattern(2, bulkSize))
	w.playUntil(second)
	wantResult(t, second, nil)
	if stats := b.Stats(); stats.Buffered != 2 || stats.UnexpectedBytes != 2*credit.Charge(bulkSize) {
		t.Fatalf("the receiver has %+v", stats)
	}
	a.Shutdown()
	w.deliverRecords()
	wantMessage(t, w, b, 2, bulkSize)
	wantMessage(t, w, b, 1, bulkSize)
	wantNothingStored(t, b)
}

func TestAnOfferWaitsForRoom(t *testing.T) {
	const pool, size = 1 << 20, 400_000
	w, a, b := offeringRanks(pool)
	first := a.Send(Envelope{Tag: 1}, pattern(1, size))
	second := a.Send(Envelope{Tag: 2}, pattern(2, size))
	w.playUntil(second)
	outwaitOffers(b)
	b.CheckStalls()
	w.playUntil(second)
	wantResult(t, first, nil)
	if second.Done() || !b.NeedsStallChecks() {
		t.Fatalf("the second message does not wait for room: %+v", b.Stats())
	}
	wantMessage(t, w, b, 1, size)
	b.CheckStalls()
	w.playUntil(second)
	wantResult(t, second, nil)
	wantMessage(t, w, b, 2, size)
	wantNothingStored(t, b)
}

func TestAnOfferAboveThePoolLacksRoomUntilItIsReceived(t *testing.T) {
	const pool = 1 << 18
	w, a, b := offeringRanks(pool)
	send := a.Send(Envelope{Tag: 1}, pattern(1, 2*pool))
	w.playUntil(send)
	outwaitOffers(b)
	b.CheckStalls()
	w.playUntil(send)
	if send.Done() || !b.LacksRoom() {
		t.Fatalf("the message does not wait for room: %+v", b.Stats())
	}
	wantMessage(t, w, b, 1, 2*pool)
	wantNothingStored(t, b)
}

func TestBufferingThatIsCutShort(t *testing.T) {
	for name, end := range map[string]func(t *testing.T, w *world, a, b *Engine, send *Op){
		"by a receive": func(t *testing.T, w *world, _, b *Engine, send *Op) {
			recv := b.Recv(Match{Tag: 1}, make([]byte, bulkSize))
			w.deliverRecords()
			for _, c := range w.channels { // A real channel stops the transfer that a new grant replaces.
				c.transfers = c.transfers[len(c.transfers)/2:]
			}
			w.playUntil(send)
			wantResult(t, recv, nil)
			wantResult(t, send, nil)
		},
		"by the sender": func(_ *testing.T, w *world, a, _ *Engine, send *Op) {
			a.Cancel(send)
			w.deliverRecords()
		},
		"by a loss":  func(_ *testing.T, _ *world, _, b *Engine, _ *Op) { b.peers.byNumber[0].Down(errNoProgress) },
		"by a close": func(_ *testing.T, _ *world, _, b *Engine, _ *Op) { b.Shutdown() },
	} {
		t.Run(name, func(t *testing.T) {
			w, a, b := offeringRanks(1 << 20)
			send := a.Send(Envelope{Tag: 1}, pattern(1, bulkSize))
			w.playUntil(send)
			outwaitOffers(b)
			if b.Stats().UnexpectedBytes == 0 {
				t.Fatal("the message is not being buffered")
			}
			end(t, w, a, b, send)
			wantNothingStored(t, b)
		})
	}
}

func TestSynchronousSendWaitsForItsReceive(t *testing.T) {
	eachClassAndRoom(t, func(t *testing.T, _ string, size int, _ bool, limits Limits) {
		limits.Offer = true
		w, a, b := twoRanks(limits)
		send := a.Send(Envelope{Tag: 1, Synchronous: true}, pattern(1, size))
		w.playUntil(send)
		outwaitOffers(b)
		wantResult(t, b.Probe(Match{Tag: 1}), nil)
		w.playUntil(send)
		if send.Done() {
			t.Fatal("the send has completed before any receive")
		}
		wantMessage(t, w, b, 1, size)
		w.playUntil(send)
		wantResult(t, send, nil)
	})
}
