package link

import (
	"slices"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"

	"github.com/xnic-net/xnic/proto/channel"
)

func TestTransfersOfAnySizeArrive(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		w, a, b := connected(t, protection)
		piece := a.peer().pieceLen()
		for _, size := range []int{1, piece - 1, piece, piece + 1, 100*piece + 7} {
			b.peer().buffers[1] = &buffer{data: make([]byte, size)}
			before := a.Stats.BulkSent
			transfer := a.peer().StartTransfer(1, pattern(size))
			w.run(initialPTO)
			b.peer().wantTransfer(1)
			want(t, "bulk packets", int(a.Stats.BulkSent-before), (size+piece-1)/piece)
			a.peer().StopTransfer(transfer)
			want(t, "buffers", a.Buffers(), 0)
		}
	})
}

func TestTransfersTakeTurns(t *testing.T) {
	w, a, b := connected(t)
	turnPieces := turnBytes/a.peer().pieceLen() + 1
	a.peer().transfer(b.peer(), 1, 3*turnPieces)
	a.peer().transfer(b.peer(), 2, turnPieces+2*Batch)
	var order []uint64
	w.loses = func(p packet) bool {
		if p.Lane == wire.Bulk {
			order = append(order, p.Transfer)
		}
		return false
	}
	w.run(maxPTO)
	if first := slices.Index(order, 2); first < turnPieces || first >= turnPieces+Batch {
		t.Errorf("the first turn has %d packets, want about %d", first, turnPieces)
	}
	if turns := slices.Compact(order); !slices.Equal(turns, []uint64{1, 2, 1, 2, 1}) {
		t.Errorf("turns %v", turns)
	}
	b.peer().wantTransfer(1)
	b.peer().wantTransfer(2)
}

func TestTheLanesAlternate(t *testing.T) {
	_, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 2*laneTurn+1)
	a.peer().writePackets(laneTurn + 1)
	turns := slices.Concat(times(laneTurn, "stream"), times(2*laneTurn, "bulk"), []string{"stream", "bulk"})
	a.sends("both have data", turns...)
}

func TestARecordPassesAWindowFullOfBulk(t *testing.T) {
	_, a, b := connected(t)
	window := a.peer().window()
	a.peer().transfer(b.peer(), 1, 2*window)
	a.sends("the window is full", times(window, "bulk")...)
	a.peer().write("urgent")
	a.sendsOne("the ordered lane has nothing in flight", "stream")
	a.peer().write("next")
	a.sendsNothing("now it has")
}

func TestAStoppedTransferIsNotReadAgain(t *testing.T) {
	w, a, b := connected(t)
	transfer := a.peer().transfer(b.peer(), 1, 2*a.peer().window())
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
	want(t, "in flight", a.peer().recovery.inFlight(), 1)
	b.peer().buffers[1].busy = false
	w.run(initialPTO)
	b.peer().wantTransfer(1)
}

func TestAnEarlyTransferLeavesBehindItsRecord(t *testing.T) {
	_, a, _ := connected(t)
	a.peer().commit("announcement", channel.Soon)
	a.peer().StartEarlyTransfer(1, pattern(2*a.peer().pieceLen()))
	a.sendsNothing("the record is held")
	a.Release()
	a.sends("the record has left", "stream", "bulk", "bulk")
}

func TestPiecesThatOvertakeTheirRecordAreKept(t *testing.T) {
	w, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 5)
	b.peer().buffers[1].busy = true
	b.receive(a.output()...)
	w.advance(ackDelay)
	b.sendsNothing("they may yet be dropped")
	b.peer().buffers[1].busy = false
	a.peer().write("announcement")
	w.run(2 * ackDelay)
	b.peer().wantTransfer(1)
	want(t, "resent, in flight and stashed", int(a.Stats.Resent)+a.peer().recovery.inFlight()+b.Buffers(), 0)
}
