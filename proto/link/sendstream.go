package link

import (
	"slices"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// firstOffset is just short of 2^32, so that every stream soon meets the wrap of its low bits.
	firstOffset = 1<<32 - 1024
	// streamWindow is how far the stream may be sent beyond its first missing byte.
	streamWindow = 16 << 20

	// A stream is full at connSegments more than its path holds, or at the window, and at minSegments
	// once the station has sendSegments in use. No peer can thus keep another from sending.
	connSegments = 256
	minSegments  = 4
	sendSegments = 16384

	// maxBacklog is more than the answers to all the operations that a peer may have
	// outstanding. Only a peer that breaks the rules gets a stream this long.
	maxBacklog = 128 << 20
)

// MaxRecord returns the size of the largest record in datagrams of maxPayload bytes.
func MaxRecord(maxPayload int) int {
	return maxPayload - wire.OrderedHeaderLen - wire.MinAckLen - wire.StreamHeaderLen - sealLen
}

// BufferSize returns the size of the buffers that Conn.Adopt takes.
func BufferSize(maxPayload int) int { return channel.Headroom + maxPayload }

// A segment is one packet's worth of the stream.
type segment struct {
	offset uint64
	data   []byte // in buffer, after at least channel.Headroom
	buffer []byte
	node   list.Node[segment]
}

func (g *segment) end() uint64 { return g.offset + uint64(len(g.data)) }

// swapBuffer makes an empty segment begin at buffer[start], and returns the buffer that it had.
func (g *segment) swapBuffer(buffer []byte, start int) []byte {
	old := g.buffer
	g.buffer = buffer
	g.data = buffer[start:start]
	return old
}

// withHead returns the segment's first size bytes, with head bytes of room before them.
func (g *segment) withHead(head, size int) []byte {
	start := cap(g.buffer) - cap(g.data)
	return g.buffer[start-head : start+size]
}

// A segmentPool serves the streams of a station. Send streams hold sendSegments in all (but
// at least minSegments each, plus answers), and receive streams hold stashSegments.
type segmentPool struct {
	pool.Pool[segment]
	stashed    int // those in receive streams
	bufferSize int
}

func (p *segmentPool) get(offset uint64) *segment {
	g := p.Get()
	if g.buffer == nil {
		g.buffer = make([]byte, p.bufferSize)
	}
	g.offset = offset
	g.data = g.buffer[channel.Headroom:channel.Headroom]
	return g
}

// stash returns a segment with a copy of data that has arrived early.
func (p *segmentPool) stash(offset uint64, data []byte) *segment {
	g := p.get(offset)
	g.data = append(g.data, data...)
	p.stashed++
	return g
}

func (p *segmentPool) unstash(g *segment) {
	p.Put(g)
	p.stashed--
}

// A sendStream holds records until they are acknowledged. Its segments are only storage: a packet
// may hold any range of its bytes. But a packet that starts with a segment is sealed without a copy.
type sendStream struct {
	segments list.List[segment] // by offset, from the first that is not all confirmed
	unsent   *segment           // the one that holds the byte at sent
	tail     *segment           // the last, while it is unsent and so can grow

	confirmed uint64 // all before this offset is acknowledged
	sent      uint64 // all before this has been sent once
	end       uint64
	acked     ranges.Set // beyond confirmed
	lost      ranges.Set // to be sent again

	records int  // about how many are unsent
	pushed  bool // the tail is not to wait for more records
	wasFull bool // the handler is owed a call to Writable
}

func newSendStream(offset uint64) sendStream {
	return sendStream{confirmed: offset, sent: offset, end: offset}
}

func (o *sendStream) unsentLen() int { return int(o.end - o.sent) }

func (o *sendStream) full(p *segmentPool, path *congestion.Controller) bool {
	n := o.segments.Len()
	poolIsShort := n >= minSegments && p.Out-p.stashed >= sendSegments
	isLong := n >= connSegments && (n-connSegments)*path.PacketSize() >= path.PathWindow()
	full := isLong || poolIsShort || o.end-o.confirmed >= streamWindow
	o.wasFull = o.wasFull || full
	return full
}

// becameWritable reports, once, that a stream that was found full has room again.
func (o *sendStream) becameWritable(p *segmentPool, path *congestion.Controller) bool {
	if !o.wasFull {
		return false
	}
	o.wasFull = o.full(p, path)
	return !o.wasFull
}

func (o *sendStream) startSegment(p *segmentPool) {
	g := p.get(o.end)
	o.segments.PushBack(&g.node, g)
	if o.tail == nil {
		o.unsent = g
	}
	o.tail = g
	o.pushed = false
}

func (o *sendStream) commit(n int) {
	o.tail.data = o.tail.data[:len(o.tail.data)+n]
	o.end += uint64(n)
	o.records++
}

func (o *sendStream) push() { o.pushed = true }

// sendableEnd returns the offset up to which new bytes may be sent now.
func (o *sendStream) sendableEnd() uint64 {
	if o.tail != nil && !o.pushed {
		return o.tail.offset
	}
	return o.end
}

// ready reports whether next has bytes to give.
func (o *sendStream) ready() bool {
	return len(o.lost) > 0 || o.sent < o.sendableEnd() && o.unsent.end() <= o.confirmed+streamWindow
}

// next returns the bytes that could be sent at once, and the segment in which they start.
// They are some that were lost, or else new ones.
func (o *sendStream) next() (ranges.Range, *segment) {
	if len(o.lost) == 0 {
		return ranges.Range{Start: o.sent, End: min(o.sendableEnd(), o.confirmed+streamWindow)}, o.unsent.find(o.sent)
	}
	return o.lost[0], o.segments.Front().find(o.lost[0].Start)
}

// find returns the segment that holds an offset, which is g or a later one.
func (g *segment) find(offset uint64) *segment {
	for g.end() <= offset {
		g = g.node.Next()
	}
	return g
}

// read fills b with the stream's bytes from an offset on, which lies in g.
func (g *segment) read(b []byte, offset uint64) {
	b = b[copy(b, g.data[offset-g.offset:]):]
	for len(b) > 0 {
		g = g.node.Next()
		b = b[copy(b, g.data):]
	}
}

// onSent notes that the first bytes from next have been sent. last is the segment in which the final packet starts.
func (o *sendStream) onSent(data *span, last *segment) {
	end := data.offset + uint64(data.size)
	if data.offset < o.sent {
		o.lost.Remove(data.offset, end)
		return
	}
	if end < o.end {
		o.records -= o.records * data.size / o.unsentLen()
		o.sent = end
		o.unsent = last.find(end)
		return
	}
	o.records = 0
	o.sent = end
	o.unsent = nil
	o.tail = nil
	o.pushed = false
}

// resend queues bytes again, and reports whether any of them are still unacknowledged.
func (o *sendStream) resend(bytes ranges.Range) bool {
	start := max(bytes.Start, o.confirmed)
	if start >= bytes.End || o.acked.Covers(start, bytes.End) {
		return false
	}
	o.lost.Add(start, bytes.End)
	return true
}

// onAcked takes the acknowledgement of some packets of a run.
func (o *sendStream) onAcked(p *segmentPool, data *span, packets packetSet) {
	for packets != 0 {
		var start, end int
		start, end, packets = packets.cut()
		o.acknowledge(data.bytes(start, end))
	}
	for g := o.segments.Front(); g != nil && g != o.unsent && g.end() <= o.confirmed; g = o.segments.Front() {
		g.node.Unlink()
		p.Put(g)
	}
}

func (o *sendStream) acknowledge(bytes ranges.Range) {
	if bytes.Start <= o.confirmed {
		o.confirmed = max(o.confirmed, bytes.End)
	} else {
		o.acked.Add(bytes.Start, bytes.End)
	}
	for len(o.acked) > 0 && o.acked[0].Start <= o.confirmed {
		o.confirmed = max(o.confirmed, o.acked[0].End)
		o.acked = slices.Delete(o.acked, 0, 1)
	}
	if len(o.lost) > 0 {
		o.lost.Remove(bytes.Start, bytes.End)
		o.lost.Remove(0, o.confirmed)
	}
}

// trim gives up the memory that only a stream with losses needs.
func (o *sendStream) trim() {
	if o.confirmed == o.end {
		o.acked = nil
		o.lost = nil
	}
}

// clear frees all segments, and ends the stream where it is known to have arrived.
func (o *sendStream) clear(p *segmentPool) {
	for g := range o.segments.All() {
		g.node.Unlink()
		p.Put(g)
	}
	*o = newSendStream(o.confirmed)
}
