package link

import (
	"slices"
	"testing"
)

func TestTransfersOfAnySizeArrive(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		w, a, b := connected(t, protection)
		piece := a.peer().pieceLen()
		for _, size := range []int{1, piece - 1, piece, piece + 1, 100*piece + 7} {
			b.peer().buffers[1] = &buffer{data: make([]byte, size)}
			before := a.Stats.BulkSent
			transfer := a.peer().StartTransfer(1, pattern(size))
			w.run(2 * ackDelay)
			b.peer().wantTransfer(1)
			want(t, "bulk packets", int(a.Stats.BulkSent-before), (size+piece-1)/piece)
			a.peer().StopTransfer(transfer)
			want(t, "buffers", a.Buffers(), 0)
		}
	})
}

func TestTransfersTakeTurns(t *testing.T) {
	w, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 3*turnPieces)
	a.peer().transfer(b.peer(), 2, turnPieces+1)
	var order []uint64
	for packets := a.output(); len(packets) > 0; packets = a.output() {
		for _, p := range packets {
			order = append(order, p.Transfer)
		}
		b.receive(packets...)
		w.advance(ackDelay)
		a.receive(b.output()...)
	}
	want(t, "the first turn", slices.Index(order, 2), turnPieces)
	if turns := slices.Compact(order); !slices.Equal(turns, []uint64{1, 2, 1, 2, 1}) {
		t.Errorf("turns %v", turns)
	}
	b.peer().wantTransfer(1)
	b.peer().wantTransfer(2)
}

func TestTheLanesAlternate(t *testing.T) {
	_, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 3)
	a.peer().writePackets(2)
	a.sends("both have data", "bulk", "stream", "bulk", "stream", "bulk")
}

func TestARecordPassesAWindowFullOfBulk(t *testing.T) {
	_, a, b := connected(t)
	window := a.peer().recovery.window
	a.peer().transfer(b.peer(), 1, 2*window)
	a.sends("the window is full", times(window, "bulk")...)
	a.peer().write("urgent")
	a.sendsOne("the ordered lane has nothing in flight", "stream")
	a.peer().write("next")
	a.sendsNothing("now it has")
}

func TestAStoppedTransferIsNotReadAgain(t *testing.T) {
	w, a, b := connected(t)
	transfer := a.peer().transfer(b.peer(), 1, 2*a.peer().recovery.window)
	a.output() // lost
	a.peer().StopTransfer(transfer)
	a.peer().StopTransfer(transfer)
	w.advance(initialPTO)
	probe := a.sendsOne("the answer is overdue", "bulk")
	want(t, "the probe's payload", len(probe.payload), 0)
	b.receive(probe)
	a.receive(b.sendsOne("the probe asks for it", "bulkack"))
	w.advance(minLossDelay)
	a.sendsNothing("nobody wants what was lost")
	want(t, "in flight, and buffers", a.peer().recovery.inFlight()+a.Buffers(), 0)
}

func TestAnUnwantedPieceIsAcknowledged(t *testing.T) {
	w, a, b := connected(t)
	a.peer().StartTransfer(1, []byte("unwanted"))
	w.run(2 * initialPTO)
	want(t, "bulk packets", a.Stats.BulkSent, 1)
	want(t, "dropped", dropped(&b.Stats), 0)
}

func TestADeferredPieceComesAgain(t *testing.T) {
	w, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 1)
	b.peer().buffers[1].busy = true
	w.run(2 * ackDelay)
	want(t, "deferred", b.Stats.Deferred, 1)
	b.peer().buffers[1].busy = false
	w.run(initialPTO)
	b.peer().wantTransfer(1)
}
