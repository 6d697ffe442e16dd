package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
)

const (
	// maxLateness bounds the reordering window on a path whose round trip is shorter. RFC 8985 bounds it by the
	// round trip alone, but in a datacentre one queue may hold a packet for a hundred of those.
	maxLateness = 10 * time.Millisecond
	// The window halves after reorderLife without a packet that has needed it.
	reorderLife = time.Second
	// maxLostRuns bounds what a lane remembers of its losses.
	maxLostRuns = 64
)

// A reorderWindow is how long a packet may arrive behind a later one without counting as lost (RFC 8985,
// section 6.2). It is zero until packets are seen to arrive out of order, and then follows how late they are.
type reorderWindow struct {
	delay  time.Duration
	seenAt time.Duration
}

// onLate takes the acknowledgement of a packet that a later one has overtaken.
func (w *reorderWindow) onLate(sentAt time.Duration, rtt *rttEstimator, now time.Duration) {
	lateness := max(now-sentAt-min(rtt.latest, rtt.smoothed), minLossDelay)
	wanted := min(lateness*5/4, max(rtt.smoothed, maxLateness))
	if wanted > w.delay/2 {
		w.delay = max(w.delay, wanted)
		w.seenAt = now
	}
}

func (w *reorderWindow) onTime(now time.Duration) {
	if w.delay == 0 || now-w.seenAt < reorderLife {
		return
	}
	w.delay >>= min((now-w.seenAt)/reorderLife, 63)
	w.seenAt = now
	if w.delay < minLossDelay {
		w.delay = 0
	}
}

// A lostRun is the packets of a run that were declared lost at one moment.
type lostRun struct {
	first          packetNumber // of the run
	packets        packetSet
	sentAt, lostAt time.Duration
	overtaken      bool // by a packet that left the host by the same queue
}

// lostPackets remembers a lane's recent losses, in case they prove false.
type lostPackets struct{ fifo.Queue[lostRun] }

func (l *lostPackets) add(p sentPacket, overtaken bool, now time.Duration) {
	if n := l.Len(); n > 0 && l.At(n-1).first == p.run.first && l.At(n-1).lostAt == now {
		l.At(n - 1).packets |= p.set()
		return
	}
	if l.Len() == maxLostRuns {
		l.Pop()
	}
	l.Push(lostRun{first: p.run.first, packets: p.set(), sentAt: p.run.sentAt, lostAt: now, overtaken: overtaken})
}

// forget drops the losses that were declared before a time.
func (l *lostPackets) forget(before time.Duration) {
	for l.Len() > 0 && (l.At(0).lostAt < before || l.At(0).packets == 0) {
		l.Pop()
	}
}

// takeArrived removes and returns those of the packets that lie in some ranges of numbers.
func (r *lostRun) takeArrived(numbers []ranges.Range) (arrived packetSet) {
	end := r.first + uint64(r.packets.end())
	for _, n := range numbers {
		if n.Start < end && n.End > r.first {
			arrived |= packetsBetween(int(max(n.Start, r.first)-r.first), int(min(n.End, end)-r.first))
		}
	}
	arrived &= r.packets
	r.packets &^= arrived
	return arrived
}
