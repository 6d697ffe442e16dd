package msg

import (
	"bytes"
	"errors"
	"testing"
)

func TestAReceiveThatEndsInMidMessageLosesNoByte(t *testing.T) {
	for name, test := range map[string]struct {
		interrupt func(*Engine, *Op)
		want      error
		left      bool // the message is, for another receive
	}{
		"nothing": {func(*Engine, *Op) {}, nil, false},
		"retract": {(*Engine).Retract, nil, false},
		"cancel":  {(*Engine).Cancel, ErrCanceled, true},
		"loss":    {func(e *Engine, _ *Op) { e.peers.byNumber[0].Down(errors.New("gone")) }, ErrPeerLost, false},
	} {
		t.Run(name, func(t *testing.T) {
			w, b, recv, got := halfLanded(t)
			test.interrupt(b, recv)
			if test.left {
				clear(got) // it is the caller's again
			}
			w.deliverAll()
			wantResult(t, recv, test.want)
			if test.left {
				wantResult(t, b.Recv(Match{}, got), nil)
			}
			if (test.want == nil || test.left) && !bytes.Equal(got, pattern(1, testEager)) {
				t.Errorf("got %v", got)
			}
			if s := b.Stats(); s.UnexpectedBytes+s.Queued+b.store.cells.Out != 0 {
				t.Errorf("something is left: %+v", s)
			}
		})
	}
}

func TestAReceiveAbandonedInMidMessageLeavesItsBufferAlone(t *testing.T) {
	w, b, recv, got := halfLanded(t)
	b.Abandon(recv)
	clear(got)
	w.deliverAll()
	if !bytes.Equal(got, make([]byte, testEager)) || b.Stats().Requests+b.Stats().Queued != 0 {
		t.Errorf("the buffer holds %v, and the engine %+v", got, b.Stats())
	}
}

func TestAMessageThatIsPutBackFindsItsNewBufferUntouched(t *testing.T) {
	w, a, b := connectedRanks()
	first := b.Recv(Match{}, make([]byte, 8))
	got := make([]byte, testEager)
	second := b.Recv(Match{}, got)
	a.Send(Envelope{Synchronous: true}, pattern(1, 8))
	a.Send(Envelope{}, pattern(2, testEager))
	for b.peers.byNumber[0].receiver.partial.message == nil {
		w.moves()[0]()
	}
	b.Expire(first)
	for !first.Done() {
		b.CheckStalls()
	}
	w.deliverAll()
	wantResult(t, second, nil)
	if want := append(pattern(1, 8), make([]byte, testEager-8)...); !bytes.Equal(got, want) {
		t.Errorf("the buffer holds %v", got)
	}
}

// halfLanded returns a receive whose buffer has the first part of an eager message.
func halfLanded(t *testing.T) (w *world, b *Engine, recv *Op, got []byte) {
	w, a, b := connectedRanks()
	got = make([]byte, testEager)
	recv = b.Recv(Match{}, got)
	a.Send(Envelope{}, pattern(1, testEager))
	w.moves()[0]()
	if recv.Done() || got[1] == 0 || b.store.cells.Out != 0 {
		t.Fatalf("the first part did not go straight to the buffer: %v", got)
	}
	return w, b, recv, got
}

func TestCreditRidesOnALongMessage(t *testing.T) {
	w, a, b := connectedRanks()
	full := b.Stats().PromisedBytes
	for b.Stats().PromisedBytes > full*3/4 {
		b.Recv(Match{}, make([]byte, 1))
		a.Send(Envelope{}, []byte{1})
		w.deliverAll()
	}
	b.Send(Envelope{}, pattern(1, testEager))
	w.deliverAll()
	if got := a.Stats().CreditBytes; got != full {
		t.Errorf("the peer has %d bytes of credit, want %d", got, full)
	}
}
