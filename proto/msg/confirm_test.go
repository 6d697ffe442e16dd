package msg

import (
	"errors"
	"testing"
)

// twoRanks returns two connected engines, in each of which the other is peer 0.
func twoRanks(limits Limits) (w *world, a, b *Engine) {
	w = newWorld([]program{nil, nil}, 0, limits)
	return w, w.ranks[0].engine, w.ranks[1].engine
}

// playUntil delivers one thing at a time until op has finished, or nothing is left.
func (w *world) playUntil(op *Op) {
	for moves := w.moves(); len(moves) > 0 && !op.Done(); moves = w.moves() {
		moves[0]()
	}
}

func wantResult(t *testing.T, op *Op, want error) {
	t.Helper()
	if !op.Done() || !errors.Is(op.err, want) {
		t.Fatalf("done is %v and the error %v; want it done with %v", op.Done(), op.err, want)
	}
}

// eachClassAndRoom runs a test on each class of message, with and without room for unexpected ones.
func eachClassAndRoom(t *testing.T, test func(t *testing.T, class string, size int, room bool, limits Limits)) {
	noRoom := DefaultLimits()
	noRoom.Unexpected = 1
	for class, size := range classSizes {
		t.Run(class+"/room", func(t *testing.T) { test(t, class, size, true, DefaultLimits()) })
		t.Run(class+"/no room", func(t *testing.T) { test(t, class, size, false, noRoom) })
	}
}

func TestConfirmedSendFinishesOnlyOnArrival(t *testing.T) {
	eachClassAndRoom(t, func(t *testing.T, class string, size int, room bool, limits Limits) {
		w, a, b := twoRanks(limits)
		send := a.Send(Envelope{Tag: 1, Confirm: true, Data: 1 << 63}, pattern(1, size))
		w.playUntil(send)
		if kept := room && class != "rendezvous"; send.Done() != kept {
			t.Fatalf("before any receive, done is %v", send.Done())
		}
		recv := b.Recv(Match{Tag: 1}, make([]byte, size))
		w.playUntil(send)
		wantResult(t, send, nil)
		wantResult(t, recv, nil)
		if recv.status.Data != 1<<63 || a.Stats().Sends != 0 {
			t.Fatalf("got %+v, and the sender has %+v", recv.status, a.Stats())
		}
	})
}

func TestConfirmedSendThatIsCutShort(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(a *Engine, send *Op)
		want error
	}{
		"canceled":  {(*Engine).Cancel, ErrAborted},
		"closed":    {func(a *Engine, _ *Op) { a.Shutdown() }, ErrClosed},
		"lost":      {func(a *Engine, _ *Op) { a.peers.byNumber[0].Down(errNoProgress) }, ErrPeerLost},
		"missed":    {func(a *Engine, _ *Op) { a.peers.byNumber[0].onBye(0, 0) }, ErrPeerClosed},
		"and taken": {func(a *Engine, _ *Op) { a.peers.byNumber[0].onBye(1, 0) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			_, a, _ := twoRanks(DefaultLimits())
			send := a.Send(Envelope{Confirm: true}, nil)
			if !send.confirming() {
				t.Fatal("the message has not been written")
			}
			c.end(a, send)
			wantResult(t, send, c.want)
			if errors.Is(send.err, ErrNotSent) {
				t.Fatalf("a message that may arrive has failed with %v", send.err)
			}
		})
	}
}

func TestRetractSparesAMatchedReceive(t *testing.T) {
	w, a, b := twoRanks(DefaultLimits())
	send := a.Send(Envelope{Tag: 1}, pattern(1, testEager+1))
	w.playUntil(send)
	matched, unmatched := b.Recv(Match{Tag: 1}, make([]byte, testEager+1)), b.Recv(Match{Tag: 1}, nil)
	a.Retract(send)
	b.Retract(matched)
	b.Retract(unmatched)
	w.playUntil(send)
	wantResult(t, send, nil)
	wantResult(t, matched, nil)
	wantResult(t, unmatched, ErrCanceled)
}
