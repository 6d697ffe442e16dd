package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// reorderThreshold is how many later packets may arrive before one is lost
	// (RFC 9002, section 6.1.1).
	reorderThreshold = 3
	// suspectAfter is the number of unanswered probes that casts doubt on the path.
	suspectAfter = 8
)

// A flight is the packets of one lane whose fate is not known.
type flight struct {
	packets    fifo.Queue[sentPacket] // from base on; the first is always in flight
	base       packetNumber
	ackedBelow [ways]packetNumber // the number after the largest acknowledged
	inFlight   int
	lastSentAt time.Duration
	lossAt     time.Duration // when the first packet will count as lost
	probes     int           // since the last acknowledgement
	probeDue   bool          // send one packet, whatever the window says
}

// A sentPacket owns its cargo until it is acknowledged, or hands it on to be resent.
type sentPacket struct {
	sentAt   time.Duration
	inFlight bool
	way      way
	coupled  bool // to the one before, in a train: only such a packet shows that segmentation works
	detoured bool
	size     int
	segment  *segment
	piece    piece
	repeated ranges.Range // the stream's bytes that it carries, once its segment is being resent
}

func (p *sentPacket) leadsTrain() bool { return p.way == byTrain && !p.coupled }

func (f *flight) next() packetNumber { return f.base + uint64(f.packets.Len()) }

func (f *flight) add(p sentPacket) {
	switch {
	case p.inFlight:
		f.inFlight++
		f.lastSentAt = p.sentAt
	case f.packets.Len() == 0:
		f.base++
		return
	}
	f.packets.Push(p)
}

// dateLast corrects the time of the packet just added.
func (f *flight) dateLast(now time.Duration) {
	if n := f.packets.Len(); n > 0 && f.packets.At(n-1).inFlight {
		f.packets.At(n-1).sentAt, f.lastSentAt = now, now
	}
}

// deadline returns when to look for loss, or to probe.
func (f *flight) deadline(r *rtt) time.Duration {
	if f.inFlight == 0 || f.probeDue {
		return Never
	}
	if f.lossAt != Never {
		return f.lossAt
	}
	timeout := r.probeTimeout(f.probes)
	if timeout == maxProbeGap {
		// At an even beat, our probes could meet the same full queue every time.
		timeout -= time.Duration((f.base + uint64(f.probes)) * 0x9e3779b97f4a7c15 % uint64(maxProbeGap/4))
	}
	return f.lastSentAt + timeout
}

func (c *Conn) inFlight() int {
	return c.flights[wire.Ordered].inFlight + c.flights[wire.Bulk].inFlight
}

func (c *Conn) receiveAck(f *flight, ack wire.Ack) {
	end := wire.Expand(ack.Largest(), f.next()) + 1
	if end > f.next() {
		return
	}
	if c.railway.accusedIn == f {
		c.railway.hear(ack, end)
	}
	if end <= f.base {
		return
	}
	if largest := f.packets.At(int(end - 1 - f.base)); largest.inFlight {
		c.sampleRTT(largest.sentAt, ack.Delay())
	}
	for i := 0; i < ack.Runs() && end > f.base; i++ {
		gap, length := ack.Run(i)
		end -= gap
		for number := max(end-length, f.base); number < end; number++ {
			p := f.packets.At(int(number - f.base))
			f.ackedBelow[p.way] = max(f.ackedBelow[p.way], number+1)
			c.settle(f, p)
		}
		end -= length
	}
	c.detectLoss(f)
}

func (c *Conn) sampleRTT(sentAt, delay time.Duration) {
	now := c.station.now
	if sample := now - sentAt - delay; sample > 0 && delay < wire.LongAckDelay {
		c.rtt.sample(sample)
		c.congestion.sample(sample, sentAt, now)
	}
}

func (c *Conn) settle(f *flight, p *sentPacket) {
	if !p.inFlight {
		return
	}
	if p.segment != nil {
		c.out.release(c.station, p.segment)
	} else if p.repeated.End != 0 && p.repeated.Start <= uint64(c.out.arrived()) {
		c.out.arrivedTo = max(c.out.arrivedTo, p.repeated.End)
	}
	if c.mtu.losses > 0 && p.size >= c.mtu.smallest {
		c.acquit()
	}
	if p.coupled {
		c.railway.arrived()
		c.railway.trustedUntil = p.sentAt + gsoTrust
	}
	if c.detoured() {
		c.answeredOnDetour(p)
	}
	c.congestion.acked(p)
	*p = sentPacket{way: p.way}
	f.inFlight--
	f.probes = 0
	c.liveness.acked = true
}

// lossTime returns when the first packet counts as lost, by those after it that have arrived.
func (f *flight) lossTime(p *sentPacket, r *rtt) time.Duration {
	switch below := f.ackedBelow[p.way]; {
	case below > f.base+reorderThreshold:
		return 0
	case below > f.base:
		return p.sentAt + r.lossDelay()
	case f.ackedBelow[p.way^1] > f.base:
		return p.sentAt + r.lossDelay() + crossDelay
	}
	return Never
}

// detectLoss takes settled and lost packets off the front of the flight.
func (c *Conn) detectLoss(f *flight) {
	f.lossAt = Never
	for withLeader := false; f.packets.Len() > 0; f.base++ {
		p := f.packets.At(0)
		// A packet that has arrived is no longer coupled.
		if withLeader = withLeader && p.coupled || p.inFlight && p.leadsTrain(); p.inFlight {
			if lossAt := f.lossTime(p, &c.rtt); c.station.now < lossAt {
				f.lossAt = lossAt
				break
			}
			c.resend(p)
			c.congestion.lost(p, withLeader)
			c.blame(f, 0, 1)
			f.inFlight--
			c.station.Stats.Lost++
		}
		f.packets.Pop()
	}
	c.wakeBy(f.deadline(&c.rtt))
}

// resend queues a packet's cargo for a new packet, and reports whether it had any.
func (c *Conn) resend(p *sentPacket) bool {
	segment, piece := p.segment, p.piece
	p.segment, p.piece.transfer = nil, 0
	if segment != nil {
		p.repeated = ranges.Range{Start: segment.offset, End: segment.offset + uint64(len(segment.data))}
		c.out.lost.Push(segment)
		return true
	}
	return c.bulk.resend(piece)
}

// flightTimeout handles the deadline of a flight. A probe repeats the oldest cargo:
// if that was the only loss it mends it, and its acknowledgement reveals any other.
func (c *Conn) flightTimeout(f *flight) {
	c.makeReady()
	if f.lossAt != Never {
		c.detectLoss(f)
		return
	}
	for i := range f.packets.Len() {
		if p := f.packets.At(i); c.resend(p) {
			c.blame(f, i, 2)
			break
		}
	}
	f.probeDue = true
	f.probes++
	c.station.Stats.Probes++
	if f.probes > 1 && c.rtt.probeTimeout(f.probes) >= homesickAfter {
		c.goHome()
	}
	if f.probes%suspectAfter == 0 {
		c.suspect()
	}
	if c.blamesWay(f) {
		c.tryOtherWay(f)
	}
}

// ping has the peer acknowledge a packet at once.
func (c *Conn) ping() {
	c.flights[wire.Ordered].probeDue = true
	c.makeReady()
}
