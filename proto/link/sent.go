package link

import (
	"iter"
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/link/congestion"
)

const (
	// reorderThreshold is how many later packets may arrive before one is lost (RFC 9002, section 6.1.1).
	reorderThreshold = 3
	// gsoReorderDelay is how far a GSO batch may fall behind other packets, or they behind it.
	gsoReorderDelay = time.Millisecond
)

// A sentPacket is what the sender remembers of a packet.
type sentPacket struct {
	congestion.Packet
	number    packetNumber
	inFlight  bool
	fallback  bool // it left by the kernel fallback
	unhurried bool // the PTO allows unhurriedAckDelay for its ACK
	content   content
}

// content is the data that a packet holds until it is acknowledged, or hands back to be resent.
type content struct {
	segment *segment
	piece   piece
	resent  ranges.Range // the bytes of the stream that it carried, once its segment is handed back
}

// queue returns 1 for a packet of a GSO batch and 0 for any other. The two kinds leave the
// host by different queues, so packets keep their order only within a kind.
func (p *sentPacket) queue() int { return min(int(p.Batch), 1) }

// sentPackets holds the packets of one lane, from the oldest that is in flight.
type sentPackets struct {
	packets    fifo.Queue[sentPacket]
	base       packetNumber    // of the first in packets
	ackedBelow [2]packetNumber // by queue, the number after the largest acknowledged
	inFlight   int
	lastSentAt time.Duration
	unhurried  bool          // as the last packet sent is
	lossAt     time.Duration // when the oldest packet will count as lost
	ptoCount   int           // since the last new acknowledgement
	probeDue   bool          // one packet is to be sent, whatever the window says
	batchLost  bool          // nextLoss has just given up every packet so far of a GSO batch
}

func (l *sentPackets) next() packetNumber { return l.base + uint64(l.packets.Len()) }

func (l *sentPackets) at(number packetNumber) *sentPacket { return l.packets.At(int(number - l.base)) }

func (l *sentPackets) add(p *sentPacket) {
	p.number = l.next()
	switch {
	case p.inFlight:
		l.inFlight++
		l.lastSentAt = p.SentAt
		l.unhurried = p.unhurried
		l.probeDue = false
	case l.packets.Len() == 0:
		l.base++
		return
	}
	l.packets.Push(*p)
}

// correctSendTime sets the send time of the packet just added.
func (l *sentPackets) correctSendTime(now time.Duration) {
	if n := l.packets.Len(); n > 0 && l.packets.At(n-1).inFlight {
		l.packets.At(n - 1).SentAt = now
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
		timeout -= time.Duration((l.base + uint64(l.ptoCount)) * 0x9e3779b97f4a7c15 % uint64(maxPTO/4))
	}
	if l.unhurried && l.ptoCount == 0 {
		timeout += unhurriedAckDelay
	}
	return l.lastSentAt + timeout
}

// acknowledge returns the packet with a number, or nil if that was not in flight.
func (l *sentPackets) acknowledge(number packetNumber) *sentPacket {
	p := l.at(number)
	l.ackedBelow[p.queue()] = max(l.ackedBelow[p.queue()], number+1)
	if !p.inFlight {
		return nil
	}
	l.retire(p)
	l.ptoCount = 0
	return p
}

func (l *sentPackets) retire(p *sentPacket) {
	p.inFlight = false
	l.inFlight--
}

// lossTime returns when the oldest packet counts as lost, given the later ones that have arrived.
func (l *sentPackets) lossTime(p *sentPacket, rtt *rttEstimator) time.Duration {
	switch below := l.ackedBelow[p.queue()]; {
	case below > l.base+reorderThreshold:
		return 0
	case below > l.base:
		return p.SentAt + rtt.lossDelay()
	case l.ackedBelow[p.queue()^1] > l.base:
		return p.SentAt + rtt.lossDelay() + gsoReorderDelay
	}
	return Never
}

// nextLoss drops the packets before the oldest in flight. It retires and returns that one
// if it is lost, and otherwise sets the loss timer.
func (l *sentPackets) nextLoss(rtt *rttEstimator, now time.Duration) *sentPacket {
	l.lossAt = Never
	for dropped := 0; l.packets.Len() > 0; dropped++ {
		p := l.packets.At(0)
		if !p.inFlight {
			l.packets.Pop()
			l.base++
			continue
		}
		if lossAt := l.lossTime(p, rtt); now < lossAt {
			l.lossAt = lossAt
			break
		}
		// The last loss is the one packet dropped, unless an acknowledged one lay between.
		continuesLoss := l.batchLost && dropped == 1 && p.Batch == congestion.BatchRest
		l.batchLost = continuesLoss || p.Batch == congestion.BatchFirst
		l.retire(p)
		return p
	}
	l.batchLost = false
	return nil
}

// outstanding yields the packets in flight, oldest first.
func (l *sentPackets) outstanding() iter.Seq[*sentPacket] {
	return func(yield func(*sentPacket) bool) {
		for i := range l.packets.Len() {
			if p := l.packets.At(i); p.inFlight && !yield(p) {
				return
			}
		}
	}
}

// witness returns the packet whose late arrival would show that the GSO batch of p was delivered.
// The first of a batch shows nothing of the others, since alone it needs no segmentation.
func (l *sentPackets) witness(p *sentPacket) packetNumber {
	if p.Batch == congestion.BatchFirst && p.number+1 < l.next() {
		if second := l.at(p.number + 1); second.inFlight && second.Batch == congestion.BatchRest {
			return second.number
		}
	}
	return p.number
}

func (l *sentPackets) onPTO() {
	l.probeDue = true
	l.ptoCount++
}

// abandonLarger retires the packets above a size, with no sign of congestion, and hands each to resend.
func (l *sentPackets) abandonLarger(size int, resend func(*content) bool) {
	for p := range l.outstanding() {
		if p.Size > size {
			resend(&p.content)
			l.retire(p)
		}
	}
	l.ptoCount = 0
}

// isRecent reports whether a packet was sent lately, and no later one has been acknowledged.
func (l *sentPackets) isRecent(number packetNumber) bool {
	oldest := max(firstNumber, l.ackedBelow[0], l.ackedBelow[1], l.next()-2*congestion.MaxWindow)
	return oldest <= number && number < l.next()
}
