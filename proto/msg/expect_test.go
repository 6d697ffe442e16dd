package msg

import (
	"bytes"
	"testing"
)

// deliverAll plays until nothing is left to deliver.
func (w *world) deliverAll() { w.playUntil(new(Op)) }

func connectedRanks() (w *world, a, b *Engine) {
	w, a, b = twoRanks(DefaultLimits())
	w.deliverAll()
	return w, a, b
}

func TestAnExpectationTakesOneMessageThatFits(t *testing.T) {
	for _, want := range []Match{{Tag: 1}, {Peer: AnyPeer, Tag: 1}, {Tag: AnyTag}} {
		w, a, b := connectedRanks()
		got, status := make([]byte, 9), Status{}
		if !b.Expect(want.Peer, want.Tag, got) {
			t.Fatal("refused")
		}
		a.Send(Envelope{Tag: 1, Data: 7}, pattern(1, 8))
		a.Send(Envelope{Tag: 1}, pattern(2, 8))
		w.deliverAll()
		if !b.Expected(&status) || status != (Status{Tag: 1, Len: 8, Data: 7}) || !bytes.Equal(got[:8], pattern(1, 8)) {
			t.Fatalf("%+v got %+v and %v", want, status, got)
		}
		if b.Expect(want.Peer, want.Tag, got) {
			t.Fatal("it waits although a message is there")
		}
		wantResult(t, b.Recv(want, got), nil)
		if !bytes.Equal(got[:8], pattern(2, 8)) {
			t.Fatalf("the second message is %v", got)
		}
	}
}

func TestAnExpectationTakesNoOthersMessage(t *testing.T) {
	const room = 4 * testEager
	// Each prepares what comes before a short message with tag 1.
	for name, before := range map[string]func(a, b *Engine){
		"an older receive":       func(_, b *Engine) { b.Recv(Match{Tag: 1}, make([]byte, 8)) },
		"an eager message":       func(a, _ *Engine) { a.Send(Envelope{Tag: 1}, pattern(1, testEager)) },
		"a rendezvous":           func(a, _ *Engine) { a.Send(Envelope{Tag: 1}, pattern(1, room)) },
		"another tag":            func(a, _ *Engine) { a.Send(Envelope{Tag: 2}, pattern(1, 8)) },
		"another matching space": func(a, _ *Engine) { a.Send(Envelope{Tag: 1, Space: 1}, pattern(1, 8)) },
	} {
		w, a, b := connectedRanks()
		before(a, b)
		a.Send(Envelope{Tag: 1}, pattern(2, 8))
		got := make([]byte, room)
		if !b.Expect(0, 1, got) {
			t.Fatalf("%s: refused", name)
		}
		w.deliverAll()
		if b.Expected(new(Status)) || !bytes.Equal(got, make([]byte, room)) {
			t.Errorf("%s: it took %v", name, got[:8])
		}
	}
}

func TestAnExpectationLeavesWhatItCannotHoldOrWasNotFor(t *testing.T) {
	for name, x := range map[string]struct{ peer, room int }{"too short": {0, 7}, "another peer": {1, 8}} {
		w, a, b := connectedRanks()
		b.Expect(x.peer, 1, make([]byte, x.room))
		a.Send(Envelope{Tag: 1}, pattern(1, 8))
		w.deliverAll()
		if b.Expected(new(Status)) {
			t.Errorf("%s: it took the message", name)
		}
		wantResult(t, b.Recv(Match{Tag: 1}, make([]byte, 8)), nil)
	}
}
