package link

import (
	"math/bits"
	"time"

	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link/congestion"
)

// A packetSet holds packets of one run. Bit i stands for the ith.
type packetSet uint64

// A packetSet has a bit for each packet of a batch.
var _ [64 - Batch]struct{}

// packetsBetween returns the packets from start up to, and not including, end.
func packetsBetween(start, end int) packetSet { return 1<<end - 1<<start }

func (s packetSet) len() int       { return bits.OnesCount64(uint64(s)) }
func (s packetSet) first() int     { return bits.TrailingZeros64(uint64(s)) }
func (s packetSet) end() int       { return bits.Len64(uint64(s)) }
func (s packetSet) has(i int) bool { return s>>i&1 != 0 }

// cut returns the first packets of a set that are consecutive, and the rest.
func (s packetSet) cut() (start, end int, rest packetSet) {
	start = s.first()
	end = start + (^(s >> start)).first()
	return start, end, s &^ packetsBetween(start, end)
}

// A span is the data of a run: consecutive bytes of the stream or of a transfer, cut every stride bytes.
// A ping has none.
type span struct {
	transfer     channel.Transfer // zero on the ordered lane
	offset       uint64
	size, stride int
}

func (s *span) packets() int {
	if s.size <= s.stride {
		return 1
	}
	return 1 + (s.size-1)/s.stride
}

// bytes returns the offsets that the packets from start up to end hold.
func (s *span) bytes(start, end int) ranges.Range {
	return ranges.Range{Start: s.offset + uint64(start*s.stride), End: s.offset + uint64(min(end*s.stride, s.size))}
}

// A sentRun is what the sender remembers of a run: packets with consecutive numbers that left together.
// All have one size, except that the last may be shorter. A GSO batch is one run.
type sentRun struct {
	data     span
	first    packetNumber
	count    int
	overhead int // what each packet adds to its data
	sentAt   time.Duration
	stamp    congestion.Stamp

	inFlight packetSet
	lost     packetSet
	requeued packetSet // those whose data has been queued again

	gso       bool
	timedLate bool // sentAt was read after it had left
	ecn       bool
	fallback  bool // it left by the kernel fallback
}

func (r *sentRun) end() packetNumber { return r.first + uint64(r.count) }

// queue returns 1 for a GSO batch and 0 for any other run. The two kinds leave the host by
// different queues, so packets keep their order only within a kind.
func (r *sentRun) queue() int {
	if r.gso {
		return 1
	}
	return 0
}

// within returns the packets that lie in some descending ranges of numbers, which all end after the run begins.
func (r *sentRun) within(numbers []ranges.Range) (packets packetSet) {
	for i := len(numbers) - 1; i >= 0 && numbers[i].Start < r.end(); i-- {
		start := max(numbers[i].Start, r.first)
		end := min(numbers[i].End, r.end())
		packets |= packetsBetween(int(start-r.first), int(end-r.first))
	}
	return packets
}

// A runPart is some packets of a run. It is valid until the lane's next add or nextLoss.
type runPart struct {
	run       *sentRun
	packets   packetSet
	overtaken bool // an earlier ACK frame has named a later packet
}

// size returns the sum of the packets' sizes.
func (p runPart) size() int {
	r := p.run
	size := p.packets.len() * (r.overhead + r.data.stride)
	if p.packets.has(r.count - 1) {
		size -= r.count*r.data.stride - r.data.size
	}
	return size
}

// describe returns the packets as the congestion controller knows them.
func (p runPart) describe() congestion.Packets {
	position := congestion.BatchRest
	if !p.run.gso {
		position = congestion.NoBatch
	} else if p.packets.has(0) {
		position = congestion.BatchFirst
	}
	return congestion.Packets{Stamp: &p.run.stamp, SentAt: p.run.sentAt, Count: p.packets.len(), Size: p.size(), First: position}
}

// largestSize returns the size of the largest of the packets.
func (p runPart) largestSize() int { return sentPacket{run: p.run, index: p.packets.first()}.size() }

// segmented reports whether the kernel had to cut one of the packets from a GSO batch.
func (p runPart) segmented() bool { return p.run.gso && p.packets > 1 }

// A sentPacket is one packet of a run, and is valid for as long as a runPart.
type sentPacket struct {
	run   *sentRun
	index int
}

func (p sentPacket) number() packetNumber { return p.run.first + uint64(p.index) }
func (p sentPacket) set() packetSet       { return 1 << p.index }
func (p sentPacket) bytes() ranges.Range  { return p.run.data.bytes(p.index, p.index+1) }

func (p sentPacket) size() int {
	data := p.bytes()
	return p.run.overhead + int(data.End-data.Start)
}

// lostWithFirst reports whether all the earlier packets of its run are lost.
func (p sentPacket) lostWithFirst() bool { return packetsBetween(0, p.index)&^p.run.lost == 0 }

// witness returns the packet whose late arrival would show that the GSO batch of p was delivered.
// The first of a batch shows nothing of the others, since alone it needs no segmentation.
func (p sentPacket) witness() packetNumber {
	if p.index == 0 && p.run.inFlight.has(1) {
		return p.number() + 1
	}
	return p.number()
}
