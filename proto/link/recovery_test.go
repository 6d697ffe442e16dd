package link

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

// recoveryWith returns a recovery that has sent runs of these lengths on the ordered lane at time zero.
func recoveryWith(runs ...int) *recovery {
	r := new(recovery)
	r.discard()
	r.controller.Reset(testPayload, 0, 0)
	for _, count := range runs {
		r.onSent(wire.Ordered, &span{size: count, stride: 1}, 0, false, 0)
	}
	return r
}

// acknowledge has a recovery take an ACK frame, whose bounds count from the first packet and come
// in descending pairs. It returns the packets that were acknowledged for the first time.
func acknowledge(r *recovery, now time.Duration, bounds ...uint64) string {
	var numbers []ranges.Range
	for pair := range slices.Chunk(bounds, 2) {
		numbers = append(numbers, ranges.Range{Start: firstNumber + pair[0], End: firstNumber + pair[1]})
	}
	var acked []uint64
	for _, part := range r.onAck(wire.Ordered, numbers, 0, now, nil) {
		for i := range part.run.count {
			if part.packets.has(i) {
				acked = append(acked, part.run.first-firstNumber+uint64(i))
			}
		}
	}
	return fmt.Sprint(acked)
}

func lostBy(r *recovery, now time.Duration) string {
	var numbers []uint64
	for p, lost := r.nextLoss(wire.Ordered, now); lost; p, lost = r.nextLoss(wire.Ordered, now) {
		numbers = append(numbers, p.number()-firstNumber)
	}
	return fmt.Sprint(numbers)
}

func TestRecoveryFindsLossByCountAndThenByTime(t *testing.T) {
	const rtt = time.Millisecond
	for _, runs := range [][]int{{1, 1, 1, 1, 1}, {5}, {3, 2}} {
		r := recoveryWith(runs...)
		want(t, "the PTO", r.deadline(wire.Ordered), initialPTO)
		want(t, "acknowledged", acknowledge(r, rtt, 4, 5), "[4]")
		want(t, "acknowledged again", acknowledge(r, rtt, 4, 5), "[]")
		want(t, "the RTT", r.rtt.smoothed, rtt)
		want(t, "lost by count", lostBy(r, rtt), "[0 1]")
		want(t, "the loss timer", r.deadline(wire.Ordered), rtt*9/8)
		want(t, "lost by time", lostBy(r, rtt*9/8), "[2 3]")
		want(t, "the deadline with nothing in flight", r.deadline(wire.Ordered), Never)
	}
}

func TestAnAckFrameMayCutRunsAnywhere(t *testing.T) {
	r := recoveryWith(4, 1, 6, 3)
	want(t, "acknowledged", acknowledge(r, 1, 10, 12, 7, 9, 3, 6, 0, 1), "[0 3 4 5 7 8 10 11]")
	want(t, "in flight", r.inFlight(), 6)
	want(t, "acknowledged later", acknowledge(r, 2, 0, 14), "[1 2 6 9 12 13]")
}

func TestRecoveryLetsAGSOBatchFallBehind(t *testing.T) {
	r := recoveryWith(3, 1)
	batch := r.lanes[wire.Ordered].runs.At(0)
	batch.gso = true
	want(t, "the first packet's witness", sentPacket{run: batch}.witness(), firstNumber+1)
	acknowledge(r, time.Microsecond, 3, 4)
	want(t, "lost early", lostBy(r, gsoReorderDelay), "[]")
	want(t, "lost in the end", lostBy(r, gsoReorderDelay+minLossDelay), "[0 1 2]")
}

func TestRecoveryLearnsHowFarAGSOBatchFallsBehind(t *testing.T) {
	const late = 3 * gsoReorderDelay
	r := recoveryWith(1, 1, 1, 1)
	lane := &r.lanes[wire.Ordered]
	lane.runs.At(0).gso = true
	lane.runs.At(2).gso = true
	acknowledge(r, time.Microsecond, 1, 2)
	want(t, "the first batch is lost", lostBy(r, late), "[0]")
	want(t, "it arrives", r.findLate(wire.Ordered, []ranges.Range{{Start: firstNumber, End: firstNumber + 1}}, late), 1)
	lane.runs.At(0).sentAt = late
	lane.runs.At(1).sentAt = late
	acknowledge(r, late+time.Microsecond, 3, 4)
	want(t, "the second is lost when as late", lostBy(r, 2*late), "[]")
	want(t, "it is lost in the end", lostBy(r, 3*late), "[2]")
	want(t, "the window within a queue", r.reordering.delay, 0)
}

func TestAckStateDelaysOnlyPacketsInOrder(t *testing.T) {
	a := newAckState()
	a.onEliciting(wire.Bulk, firstNumber, 1, ackDelay, 0)
	want(t, "due early", a.onTimeout(ackDelay-1), false)
	want(t, "due after the delay", a.onTimeout(ackDelay), true)
	a.onSent()
	want(t, "bytes owed", len(a.appendOwed(make([]byte, 0, 64), 0)), 0)
	a.onEliciting(wire.Bulk, firstNumber+2, 1, ackDelay, 0)
	want(t, "due after a gap", a.due, true)
	ack := wire.Ack(a.appendOwed(make([]byte, 0, 64), 0))
	numbers := []ranges.Range{{Start: firstNumber + 2, End: firstNumber + 3}, {Start: firstNumber, End: firstNumber + 1}}
	want(t, "the ranges", fmt.Sprint(appendAcked(nil, ack, firstNumber+3)), fmt.Sprint(numbers))
	want(t, "the ranges of a frame that names an unsent packet", len(appendAcked(nil, ack, firstNumber+2)), 0)
}
