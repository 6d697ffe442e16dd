package msg

import (
	"bytes"
	"slices"
	"testing"
)

func TestFlushMatchedWaitsForMatchedMessagesAlone(t *testing.T) {
	eachClassAndRoom(t, func(t *testing.T, _ string, size int, _ bool, limits Limits) {
		w, a, b := twoRanks(limits)
		got := make([]byte, size)
		recv := b.Recv(Match{Tag: 1}, got)
		unmatched, flush := a.Send(Envelope{Tag: 2}, pattern(2, 2*testEager)), a.Flush(0)
		send := a.Send(Envelope{Tag: 1}, pattern(1, size))
		drains := flushUnsettled(a)
		if len(drains) != 1 {
			t.Fatalf("%d drains for one peer", len(drains))
		}
		w.playUntil(drains[0])
		for _, op := range []*Op{drains[0], send, recv} {
			wantResult(t, op, nil)
		}
		if !bytes.Equal(got, pattern(1, size)) {
			t.Error("the message is damaged")
		}
		if unmatched.Done() || flush.Done() {
			t.Fatal("the message that nobody has received is done, or the flush after it")
		}
		b.Recv(Match{Tag: 2}, make([]byte, 2*testEager))
		w.playUntil(flush)
		wantResult(t, unmatched, nil)
		wantResult(t, flush, nil)
	})
}

// The channel has confirmed the message, and the answer that the send waits for is still to come.
func TestFlushMatchedWaitsForASendWithConfirm(t *testing.T) {
	w, a, b := connectedRanks()
	recv, send := b.Recv(Match{}, make([]byte, 8)), a.Send(Envelope{Confirm: true}, pattern(1, 8))
	w.playUntil(recv)
	if send.Done() {
		t.Fatal("the answer has come too soon for this test")
	}
	for _, drain := range flushUnsettled(a) {
		w.playUntil(drain)
	}
	wantResult(t, send, nil)
}

// deliverRecords delivers all but the transfers.
func (w *world) deliverRecords() {
	for {
		i := slices.IndexFunc(w.channels, func(c *slotChannel) bool { return len(c.records) > 0 })
		if i < 0 {
			return
		}
		w.channels[i].deliverRecord()
	}
}

// A receive from AnyPeer waits for one rank's payload, while another's message would fit.
func TestKeepMatchesUndoesNone(t *testing.T) {
	w, got := newWorld(make([]program, 3), 0, DefaultLimits()), make([]byte, 2*testEager)
	root, slow := w.ranks[0].engine, w.ranks[1].engine
	root.KeepMatches()
	recv, send := root.Recv(Match{Peer: AnyPeer}, got), slow.Send(Envelope{}, pattern(1, len(got)))
	w.deliverRecords()
	w.ranks[2].engine.Send(Envelope{}, nil)
	w.deliverRecords()
	for range stallChecks {
		root.CheckStalls()
	}
	w.playUntil(slow.FlushMatched(0))
	wantResult(t, send, nil)
	wantResult(t, recv, nil)
	if !bytes.Equal(got, pattern(1, len(got))) {
		t.Error("the receive has another message")
	}
}

func flushUnsettled(e *Engine) (ops []*Op) {
	for peer := range e.Unsettled() {
		ops = append(ops, e.FlushMatched(peer))
	}
	return ops
}
