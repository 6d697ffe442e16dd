package link

import (
	"iter"
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/link/congestion"
)

const (
	// reorderThreshold is how many later packets may arrive before one is lost (RFC 9002, section 6.1.1),
	// on a path that has not been seen to reorder.
	reorderThreshold = 3
	// gsoReorderDelay is how far a GSO batch may fall behind other packets, or they behind it, until more has been seen.
	gsoReorderDelay = time.Millisecond
)

// sentPackets holds the runs of one lane, from the oldest that has a packet in flight.
// Packets that need no acknowledgement only use up numbers.
type sentPackets struct {
	runs       fifo.Queue[sentRun]
	lost       lostPackets
	next       packetNumber
	ackedBelow [2]packetNumber // by queue, the number after the largest acknowledged
	queueSkew  reorderWindow   // how far one queue has fallen behind the other
	inFlight   int
	lastSentAt time.Duration
	unhurried  bool          // as the last run sent is
	lossAt     time.Duration // when the oldest packet will count as lost
	ptoCount   int           // since the last new acknowledgement
	probeDue   bool          // one packet is to be sent, whatever the window says
}

// oldest returns the number of the oldest packet that may be in flight, or next if none is.
func (l *sentPackets) oldest() packetNumber {
	if l.runs.Len() == 0 {
		return l.next
	}
	r := l.runs.At(0)
	return r.first + uint64(min(r.inFlight.first(), r.count))
}

// add numbers a run of packets that are now in flight, and returns it for the caller to describe.
func (l *sentPackets) add(count int, unhurried bool, now time.Duration) *sentRun {
	r := l.runs.Extend()
	r.first = l.next
	r.count = count
	r.inFlight = packetsBetween(0, count)
	r.sentAt = now
	l.next += uint64(count)
	l.inFlight += count
	l.lastSentAt = now
	l.unhurried = unhurried
	l.probeDue = false
	return r
}

// skip uses up a number for a packet that is not acknowledged.
func (l *sentPackets) skip() { l.next++ }

// correctSendTime sets the send time of the packet just sent.
func (l *sentPackets) correctSendTime(now time.Duration) {
	if n := l.runs.Len(); n > 0 && l.runs.At(n-1).end() == l.next {
		l.runs.At(n - 1).sentAt = now
		l.runs.At(n - 1).timedLate = true
		l.lastSentAt = now
	}
}

func (l *sentPackets) deadline(rtt *rttEstimator) time.Duration {
	if l.inFlight == 0 || l.probeDue {
		return Never
	}
	if l.lossAt != Never {
		return l.lossAt
	}
	timeout := rtt.pto(l.ptoCount)
	if timeout == maxPTO {
		// Without jitter, the probes could meet the same full queue every time.
		timeout -= time.Duration((l.oldest() + uint64(l.ptoCount)) * 0x9e3779b97f4a7c15 % uint64(maxPTO/4))
	}
	if l.unhurried && l.ptoCount == 0 {
		timeout += unhurriedAckDelay
	}
	return l.lastSentAt + timeout
}

// acknowledge takes the ranges of an ACK frame, which descend. It appends to acked the packets
// that were in flight, in ascending order.
func (l *sentPackets) acknowledge(numbers []ranges.Range, acked []runPart) []runPart {
	end := numbers[0].End
	largestInRun := false
	ackedBefore := l.ackedBelow
	for i := 0; i < l.runs.Len() && l.runs.At(i).first < end; i++ {
		r := l.runs.At(i)
		for numbers[len(numbers)-1].End <= r.first {
			numbers = numbers[:len(numbers)-1]
		}
		arrived := r.within(numbers)
		if arrived != 0 {
			l.ackedBelow[r.queue()] = max(l.ackedBelow[r.queue()], r.first+uint64(arrived.end()))
		}
		largestInRun = end <= r.end()
		if news := arrived & r.inFlight; news != 0 {
			l.retire(r, news)
			l.ptoCount = 0
			overtaken := r.first+uint64(news.first()) < ackedBefore[r.queue()]
			acked = append(acked, runPart{run: r, packets: news, overtaken: overtaken})
		}
	}
	if !largestInRun {
		l.ackedBelow[0] = max(l.ackedBelow[0], end)
	}
	return acked
}

func (l *sentPackets) retire(r *sentRun, packets packetSet) {
	r.inFlight &^= packets
	l.inFlight -= packets.len()
}

// lossTime returns when the oldest packet counts as lost, given the later ones that have arrived.
func (l *sentPackets) lossTime(r *sentRun, number packetNumber, rtt *rttEstimator, reordering time.Duration) time.Duration {
	switch below := l.ackedBelow[r.queue()]; {
	case below > number+reorderThreshold && reordering == 0:
		return 0
	case below > number:
		return r.sentAt + rtt.lossDelay() + reordering
	case l.ackedBelow[r.queue()^1] > number:
		return r.sentAt + rtt.lossDelay() + reordering + max(gsoReorderDelay, l.queueSkew.delay)
	}
	return Never
}

// nextLoss drops the runs before the oldest packet in flight. It retires and returns that packet
// if it is lost, and otherwise sets the loss timer.
func (l *sentPackets) nextLoss(rtt *rttEstimator, reordering, now time.Duration) (p sentPacket, lost bool) {
	l.lossAt = Never
	for l.runs.Len() > 0 && l.runs.At(0).inFlight == 0 {
		l.runs.Pop()
	}
	if l.runs.Len() == 0 {
		return p, false
	}
	r := l.runs.At(0)
	p = sentPacket{run: r, index: r.inFlight.first()}
	if lossAt := l.lossTime(r, p.number(), rtt, reordering); now < lossAt {
		l.lossAt = lossAt
		return p, false
	}
	l.retire(r, p.set())
	r.lost |= p.set()
	l.lost.add(p, l.ackedBelow[r.queue()] > p.number(), now)
	return p, true
}

// outstanding yields the packets in flight, oldest first.
func (l *sentPackets) outstanding() iter.Seq[sentPacket] {
	return func(yield func(sentPacket) bool) {
		for i := range l.runs.Len() {
			r := l.runs.At(i)
			for rest := r.inFlight; rest != 0; rest &= rest - 1 {
				if !yield(sentPacket{run: r, index: rest.first()}) {
					return
				}
			}
		}
	}
}

// oldestSize returns the size of the oldest packet in flight.
func (l *sentPackets) oldestSize() int {
	for p := range l.outstanding() {
		return p.size()
	}
	return 0
}

func (l *sentPackets) onPTO() {
	l.probeDue = true
	l.ptoCount++
}

// abandonLarger retires the packets above a size, with no sign of congestion, and hands each to resend.
// It returns the sum of their sizes.
func (l *sentPackets) abandonLarger(size int, resend func(sentPacket) bool) (abandoned int) {
	for p := range l.outstanding() {
		if p.size() > size {
			resend(p)
			l.retire(p.run, p.set())
			abandoned += p.size()
		}
	}
	l.ptoCount = 0
	return abandoned
}

// isRecent reports whether a packet was sent lately, and no later one has been acknowledged.
func (l *sentPackets) isRecent(number packetNumber) bool {
	oldest := max(firstNumber, l.ackedBelow[0], l.ackedBelow[1], l.next-2*congestion.MaxWindow)
	return oldest <= number && number < l.next
}

// trim gives up the memory that only a busy lane needs.
func (l *sentPackets) trim() {
	l.runs.Trim()
	l.lost = lostPackets{}
}
