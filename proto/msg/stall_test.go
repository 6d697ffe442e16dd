package msg

import (
	"bytes"
	"testing"
)

const bulkSize = 2 * testEager

// stalledServer returns a server whose peer 0 will stall, and whose peer 1 is healthy.
func stalledServer() (w *world, server, stalled, healthy *Engine) {
	w = newWorld(make([]program, 3), 0, DefaultLimits())
	return w, w.ranks[0].engine, w.ranks[1].engine, w.ranks[2].engine
}

func checkStalls(e *Engine, times int) {
	for range times {
		e.CheckStalls()
	}
}

func TestEveryBlockingReceiveIsTakenFromAStalledPeer(t *testing.T) {
	w, server, stalled, healthy := stalledServer()
	var workers []*Op
	for i := range uint64(3) {
		workers = append(workers, server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize)))
		stalled.Send(Envelope{Data: i}, pattern(1, bulkSize))
	}
	w.deliverRecords()
	for range workers {
		healthy.Send(Envelope{}, nil)
	}
	w.deliverRecords()
	checkStalls(server, stallChecks)
	for _, op := range workers {
		wantResult(t, op, nil)
		if op.status.Peer != 1 {
			t.Fatalf("a worker has %+v", op.status)
		}
	}
	w.deliverRecords()
	for i := range uint64(3) {
		probe := server.Claim(Match{Peer: AnyPeer})
		wantResult(t, probe, nil)
		if probe.status.Data != i {
			t.Errorf("message %d is in place %d", probe.status.Data, i)
		}
	}
}

func TestAMatchThatWasOvertakenIsKept(t *testing.T) {
	w, server, stalled, healthy := stalledServer()
	first := server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize))
	second := server.BlockingRecv(Match{Peer: AnyPeer}, nil)
	stalled.Send(Envelope{}, pattern(1, bulkSize))
	stalled.Send(Envelope{}, nil)
	w.deliverRecords()
	wantResult(t, second, nil)
	healthy.Send(Envelope{}, nil)
	w.deliverRecords()
	checkStalls(server, 2*stallChecks)
	if first.Done() {
		t.Errorf("the receive has turned to %+v, so that its first message will come out of order", first.status)
	}
}

func TestAMatchIsKeptOnceALaterOneOfItsPeerIsFinal(t *testing.T) {
	w, server, stalled, healthy := stalledServer()
	first := server.Recv(Match{Peer: AnyPeer, Tag: 1}, make([]byte, bulkSize))
	server.Recv(Match{Peer: AnyPeer, Tag: AnyTag}, make([]byte, bulkSize))
	stalled.Send(Envelope{Tag: 1}, pattern(1, bulkSize))
	stalled.Send(Envelope{Tag: 2}, pattern(2, bulkSize))
	w.deliverRecords()
	// This message would fit the second receive, which can therefore no longer be posted afresh.
	third := server.Recv(Match{Peer: 1, Tag: 3}, nil)
	healthy.Send(Envelope{Tag: 3}, nil)
	healthy.Send(Envelope{Tag: 1}, nil)
	w.deliverRecords()
	wantResult(t, third, nil)
	checkStalls(server, 2*stallChecks)
	if first.Done() {
		t.Errorf("the receive has turned to %+v, so that the second has passed over its message", first.status)
	}
}

func TestAMatchIsKeptOnceALaterOneOfItsPeerIsAborted(t *testing.T) {
	w, server, stalled, healthy := stalledServer()
	first := server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize))
	second := server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize))
	stalled.Send(Envelope{}, pattern(1, bulkSize))
	later := stalled.Send(Envelope{}, pattern(2, bulkSize))
	w.deliverRecords()
	stalled.Cancel(later)
	healthy.Send(Envelope{}, nil)
	w.deliverRecords()
	wantResult(t, second, ErrAborted)
	checkStalls(server, 2*stallChecks)
	if first.Done() {
		t.Errorf("the receive has turned to %+v, so that the second has passed over its message", first.status)
	}
}

func TestAPeerThatAnswersLateIsWaitedForEverLonger(t *testing.T) {
	w, server, slow, _ := stalledServer()
	slow.Send(Envelope{}, pattern(1, bulkSize))
	for _, want := range []int{stallChecks, 2 * stallChecks, 4 * stallChecks} {
		w.deliverRecords()
		op := server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize))
		server.Expire(op)
		checks := 0
		for ; !op.Done() && checks <= want; checks++ {
			server.CheckStalls()
		}
		wantResult(t, op, ErrCanceled)
		if checks != want {
			t.Errorf("the receive has ended after %d checks, want %d", checks, want)
		}
	}
}

func TestAnExpiredReceiveIsNotPostedAgainWhenItsPeerLeaves(t *testing.T) {
	w, server, stalled, _ := stalledServer()
	op := server.BlockingRecv(Match{Peer: AnyPeer}, make([]byte, bulkSize))
	stalled.Send(Envelope{}, pattern(1, bulkSize))
	w.deliverRecords()
	server.Expire(op)
	server.peers.byNumber[0].Down(errNoProgress)
	wantResult(t, op, ErrCanceled)
}

func TestFlushMatchedStopsWaitingForAMessageThatIsPutBack(t *testing.T) {
	w, server, stalled, _ := stalledServer()
	server.KeepMatches()
	got := make([]byte, bulkSize)
	op := server.BlockingRecv(Match{Peer: AnyPeer}, got)
	stalled.Send(Envelope{}, pattern(1, bulkSize))
	drain := stalled.FlushMatched(0)
	w.deliverRecords()
	if drain.Done() {
		t.Fatal("the drain has passed a message that is matched")
	}
	server.Expire(op)
	checkStalls(server, stallChecks)
	w.deliverRecords()
	wantResult(t, op, ErrCanceled)
	wantResult(t, drain, nil)
	w.channels[0].transfers = nil
	w.channels[1].transfers = nil // These channels stop no transfer.
	again := server.Recv(Match{Peer: AnyPeer}, got)
	w.playUntil(again)
	if !bytes.Equal(got, pattern(1, bulkSize)) {
		t.Error("the message is lost")
	}
}

func TestAStartedReceiveYieldsUnlessThatChangesTheOrder(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(w *world, server, healthy *Engine)
		yields    bool
	}{
		"a later receive has come and gone": {func(_ *world, server, _ *Engine) {
			server.Cancel(server.Recv(Match{Peer: 1, Tag: 5}, nil))
		}, true},
		"a later receive waits": {func(_ *world, server, _ *Engine) { server.Recv(Match{Peer: 1, Tag: 5}, nil) }, false},
		"a later receive has a message": {func(w *world, server, healthy *Engine) {
			server.Recv(Match{Peer: 1, Tag: 5}, nil)
			healthy.Send(Envelope{Tag: 5}, nil)
			w.deliverRecords()
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w, server, stalled, healthy := stalledServer()
			op := server.Recv(Match{Peer: AnyPeer, Tag: AnyTag}, make([]byte, bulkSize))
			stalled.Send(Envelope{}, pattern(1, bulkSize))
			w.deliverRecords()
			test.meanwhile(w, server, healthy)
			healthy.Send(Envelope{}, nil)
			w.deliverRecords()
			checkStalls(server, stallChecks)
			if op.Done() != test.yields {
				t.Errorf("the receive has turned to the other peer: %v", op.Done())
			}
		})
	}
}

func TestSendNowNeedsNoCredit(t *testing.T) {
	limits := DefaultLimits()
	limits.Unexpected = 1
	w, a, b := twoRanks(limits)
	recv := b.Recv(Match{}, make([]byte, 8))
	if !a.SendNow(Envelope{}, pattern(1, 8)) {
		t.Fatal("nothing was sent")
	}
	w.deliverAll()
	wantResult(t, recv, nil)
	if holdings(a) != [9]int{} {
		t.Errorf("the sender still holds %v", holdings(a))
	}
}
