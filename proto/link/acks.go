package link

import (
	"slices"
	"sort"
	"time"

	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// An ACK waits for a reply to carry it, for at most ackDelay or ackEvery packets.
	ackDelay = congestion.AckDelay
	ackEvery = congestion.AckEvery
	// unhurriedAckDelay takes the place of ackDelay where the sender asks for that.
	unhurriedAckDelay = 4 * time.Millisecond
	// A stream with more than maxUnhurried segments does not ask, since they tie up the pool meanwhile.
	maxUnhurried = 3
	// ackRepeats is how many ACK frames mention a packet, in case some are lost.
	ackRepeats = 4
	// maxRanges is how many ranges of numbers a lane remembers. Packets that take several routes leave many gaps for a while.
	maxRanges = 512
)

// ackRanges holds the packet numbers received on one lane. A lost number is never sent
// again, so gaps stay. The oldest gaps are forgotten, and then count as received.
type ackRanges struct {
	received  ranges.Set
	floor     packetNumber // numbers below it are refused
	largestAt time.Duration
	unacked   int // ack-eliciting packets since the last ACK frame
	// lowest[i] is the lowest number that arrived before the ith latest ACK frame, where
	// the 0th is the next to be sent. It is zero if none did.
	lowest [ackRepeats]packetNumber
	// omitted is the lowest number for which the last frame had no room, or zero.
	omitted packetNumber
}

// next returns the number after the largest received.
func (r *ackRanges) next() packetNumber {
	if len(r.received) == 0 {
		return r.floor
	}
	return r.received[len(r.received)-1].End
}

// expand returns the full number of a packet, and whether it can be a new one.
func (r *ackRanges) expand(low uint32) (number packetNumber, fresh bool) {
	next := r.next()
	number = wire.Expand(low, next)
	if number >= next {
		return number, number-next < maxLeap
	}
	return number, number >= r.floor && next-number < maxLeap && !r.received.Overlaps(number, number+1)
}

// add records count fresh packets from a number on, and reports whether they came in order.
func (r *ackRanges) add(number packetNumber, count int, now time.Duration) (inOrder bool) {
	next := r.next()
	if number >= next {
		r.largestAt = now
	}
	if r.lowest[0] == 0 || number < r.lowest[0] {
		r.lowest[0] = number
	}
	r.received.Add(number, number+uint64(count))
	if len(r.received) > maxRanges {
		r.floor = r.received[0].End
		r.received = slices.Delete(r.received, 0, 1)
	}
	return number == next
}

func runLen(run ranges.Range) uint16 { return uint16(min(run.End-run.Start, wire.MaxRun)) }

// appendAck appends an ACK frame with the runs that hold recent arrivals. b must have room for it.
// If they are too many, it leaves out some below the largest, since the oldest are the nearest to counting as lost.
func (r *ackRanges) appendAck(b []byte, lane wire.Lane, now time.Duration) []byte {
	top := len(r.received) - 1
	above := r.received[top]
	ack := wire.AppendAck(b[len(b):], lane, uint32(above.End-1), runLen(above), max(0, now-r.largestAt))
	r.omitted = 0
	if top == 0 {
		return b[:len(b)+len(ack)]
	}
	bottom := r.oldestToReport()
	next := min(top, bottom+wire.MaxAckRuns-1)
	if next < top {
		r.omitted = r.received[next].Start
	}
	for _, run := range slices.Backward(r.received[bottom:next]) {
		gap := above.Start - run.End
		if gap > wire.MaxRun || above.End-above.Start > wire.MaxRun {
			break
		}
		ack = ack.AppendRun(uint16(gap), runLen(run))
		above = run
	}
	return b[:len(b)+len(ack)]
}

// oldestToReport returns the index of the first range that an ACK frame names. Those that it
// would only repeat get the room that the new ones leave.
func (r *ackRanges) oldestToReport() int {
	indexOf := func(number packetNumber) int {
		return sort.Search(len(r.received)-1, func(i int) bool { return number < r.received[i].End })
	}
	repeated := r.lowest[0]
	for _, number := range r.lowest[1:] {
		if number != 0 {
			repeated = min(repeated, number)
		}
	}
	return min(indexOf(r.lowest[0]), max(indexOf(repeated), len(r.received)-wire.MaxAckRuns))
}

// trim forgets all gaps.
func (r *ackRanges) trim() {
	if n := len(r.received); n > 1 && r.unacked == 0 {
		r.floor = r.received[n-2].End
		r.received = slices.Clone(r.received[n-1:])
	}
}

// appendAcked appends the numbers that a frame acknowledges, from the largest downwards. next is
// the first number that has not been sent, and a frame that reaches it acknowledges nothing.
func appendAcked(to []ranges.Range, ack wire.Ack, next packetNumber) []ranges.Range {
	end := wire.Expand(ack.Largest(), next) + 1
	for i := 0; i < ack.Runs() && end <= next; i++ {
		gap, length := ack.Run(i)
		end -= gap + length
		to = append(to, ranges.Range{Start: end, End: end + length})
	}
	return to
}

// ackState decides when a connection acknowledges, and what (RFC 9000, section 13.2).
type ackState struct {
	lanes    [wire.Lanes]ackRanges
	due      bool          // an ACK is to be sent now
	deadline time.Duration // when a delayed ACK falls due
}

func newAckState() ackState {
	return ackState{lanes: [wire.Lanes]ackRanges{{floor: firstNumber}, {floor: firstNumber}}, deadline: Never}
}

// onEliciting records packets that must be acknowledged within a delay, which may be zero.
func (a *ackState) onEliciting(lane wire.Lane, number packetNumber, count int, delay, now time.Duration) {
	r := &a.lanes[lane]
	inOrder := r.add(number, count, now)
	r.unacked += count
	if delay == 0 || !inOrder || r.unacked >= ackEvery {
		a.due = true
	} else {
		a.deadline = min(a.deadline, now+delay)
	}
}

// onTimeout reports whether a delayed ACK has just fallen due.
func (a *ackState) onTimeout(now time.Duration) bool {
	if now < a.deadline {
		return false
	}
	a.due = true
	a.deadline = Never
	return true
}

// stopDelaying makes any ACK that is owed due now.
func (a *ackState) stopDelaying() {
	a.due = a.due || a.lanes[wire.Ordered].unacked > 0 || a.lanes[wire.Bulk].unacked > 0
}

// appendOwed appends the ACK frames that are owed. Both fit in the smallest packet.
func (a *ackState) appendOwed(b []byte, now time.Duration) []byte {
	for lane := range wire.Lane(wire.Lanes) {
		if r := &a.lanes[lane]; r.unacked > 0 {
			b = r.appendAck(b, lane, now)
		}
	}
	return b
}

// onSent notes that the frames from appendOwed have been sent. Another is due if they had to omit some numbers.
func (a *ackState) onSent() {
	a.due = false
	a.deadline = Never
	for lane := range a.lanes {
		r := &a.lanes[lane]
		if r.unacked == 0 {
			continue
		}
		r.unacked = 0
		r.lowest = [ackRepeats]packetNumber{r.omitted, r.lowest[0], r.lowest[1], r.lowest[2]}
		if r.omitted != 0 {
			r.unacked = 1
			a.due = true
		}
	}
}
