package link

import (
	"fmt"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

// recoveryWith returns a recovery that has sent packets on the ordered lane at time zero.
func recoveryWith(positions ...congestion.Position) *recovery {
	r := new(recovery)
	r.discard()
	r.restartCongestion(&wire.Params{Backlog: 4096})
	for _, position := range positions {
		r.onSent(wire.Ordered, &sentPacket{Packet: congestion.Packet{Batch: position}, inFlight: true})
	}
	return r
}

// ackOf acknowledges the ith packet alone.
func ackOf(i uint64) wire.Ack { return wire.AppendAck(nil, wire.Ordered, uint32(firstNumber+i), 1, 0) }

func lostBy(r *recovery, now time.Duration) string {
	var lost []uint64
	for p := r.nextLoss(wire.Ordered, now); p != nil; p = r.nextLoss(wire.Ordered, now) {
		lost = append(lost, p.number-firstNumber)
	}
	return fmt.Sprint(lost)
}

func TestRecoveryFindsLossByCountAndThenByTime(t *testing.T) {
	const rtt = time.Millisecond
	r := recoveryWith(make([]congestion.Position, 5)...)
	want(t, "the PTO", r.deadline(wire.Ordered), initialPTO)
	want(t, "an ACK of what was never sent is news", r.isNews(wire.Ordered, ackOf(5)), false)
	want(t, "packets acknowledged", len(r.onAck(wire.Ordered, ackOf(4), rtt, nil)), 1)
	want(t, "packets acknowledged again", len(r.onAck(wire.Ordered, ackOf(4), rtt, nil)), 0)
	want(t, "the RTT", r.rtt.smoothed, rtt)
	want(t, "lost by count", lostBy(r, rtt), "[0 1]")
	want(t, "the loss timer", r.deadline(wire.Ordered), rtt*9/8)
	want(t, "lost by time", lostBy(r, rtt*9/8), "[2 3]")
	want(t, "the deadline with nothing in flight", r.deadline(wire.Ordered), Never)
}

func TestRecoveryLetsAGSOBatchFallBehind(t *testing.T) {
	r := recoveryWith(congestion.BatchFirst, congestion.BatchRest, congestion.BatchRest, congestion.NoBatch)
	sent := &r.lanes[wire.Ordered]
	want(t, "the first packet's witness", sent.witness(sent.at(firstNumber)), firstNumber+1)
	r.onAck(wire.Ordered, ackOf(3), time.Microsecond, nil)
	want(t, "lost early", lostBy(r, gsoReorderDelay), "[]")
	want(t, "lost in the end", lostBy(r, gsoReorderDelay+minLossDelay), "[0 1 2]")
}

func TestAckStateDelaysOnlyPacketsInOrder(t *testing.T) {
	a := newAckState()
	a.onEliciting(wire.Bulk, firstNumber, ackDelay, 0)
	want(t, "due early", a.onTimeout(ackDelay-1), false)
	want(t, "due after the delay", a.onTimeout(ackDelay), true)
	a.onSent()
	want(t, "bytes owed", len(a.appendOwed(make([]byte, 0, 64), 0)), 0)
	a.onEliciting(wire.Bulk, firstNumber+2, ackDelay, 0)
	want(t, "due after a gap", a.due, true)
	ack := wire.Ack(a.appendOwed(make([]byte, 0, 64), 0))
	for i, covered := range []bool{true, false, true} {
		want(t, fmt.Sprint("packet ", i, " is covered"), ack.Covers(firstNumber+uint64(i), firstNumber+3), covered)
	}
}
