package link

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// firstOffset is just short of 2^32, so that every stream soon meets the wrap of its low bits.
	firstOffset = 1<<32 - 1024
	// streamWindow is how far the stream may be sent beyond its first missing byte.
	streamWindow = 1 << 20

	// A stream is full at connSegments or at half the window, and at minSegments once
	// the station has sendSegments in use. No peer can thus keep another from sending.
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
	whole  bool // one record fills it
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

// framed returns a packet's payload: acks, which must fit the headroom, and then the segment.
func (g *segment) framed(acks []byte) []byte {
	start := cap(g.buffer) - cap(g.data)
	payload := g.buffer[start-wire.StreamHeaderLen-len(acks) : start+len(g.data)]
	wire.PutStreamHeader(payload[copy(payload, acks):], uint32(g.offset))
	return payload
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
	g.whole = false
	return g
}

// A sendStream holds records until they are acknowledged. Each of its segments is in
// exactly one of three states: from unsent on, in a sentPacket, or in lost.
type sendStream struct {
	segments  list.List[segment] // by offset
	unsent    *segment
	tail      *segment // the last, while it is unsent and so can grow
	lost      fifo.Queue[*segment]
	whole     int // unsent segments that one record fills, which only long messages make
	end       uint64
	arrivedTo uint64 // see arrived
	pushed    bool   // the tail is not to wait for more records
	wasFull   bool   // the handler is owed a call to Writable
}

// confirmed returns the offset of the first segment that is still held.
func (o *sendStream) confirmed() uint64 {
	if first := o.segments.Front(); first != nil {
		return first.offset
	}
	return o.end
}

// arrived is confirmed, or more if a segment has been resent needlessly: the first
// packet's acknowledgement then proves its arrival before the segment is freed.
func (o *sendStream) arrived() uint64 { return max(o.confirmed(), o.arrivedTo) }

func (o *sendStream) unsentLen() int {
	if o.unsent == nil {
		return 0
	}
	return int(o.end - o.unsent.offset)
}

func (o *sendStream) full(p *segmentPool) bool {
	n := o.segments.Len()
	poolIsShort := n >= minSegments && p.Out-p.stashed >= sendSegments
	full := n >= connSegments || poolIsShort || o.end-o.confirmed() >= streamWindow/2
	o.wasFull = o.wasFull || full
	return full
}

// becameWritable reports, once, that a stream that was found full has room again.
func (o *sendStream) becameWritable(p *segmentPool) bool {
	if !o.wasFull {
		return false
	}
	o.wasFull = o.full(p)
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

func (o *sendStream) commit(n, maxSegment int) {
	o.tail.data = o.tail.data[:len(o.tail.data)+n]
	o.end += uint64(n)
	if n >= maxSegment {
		o.tail.whole = true
		o.whole++
	}
}

func (o *sendStream) push() { o.pushed = true }

// ready reports whether peek has a segment to give.
func (o *sendStream) ready() bool {
	g := o.unsent
	return o.lost.Len() > 0 || g != nil && (g != o.tail || o.pushed) && g.end() <= o.confirmed()+streamWindow
}

// peek returns the segment to send next. If the MTU has shrunk, it first splits the segment at maxSegment.
func (o *sendStream) peek(p *segmentPool, maxSegment int) *segment {
	g := o.unsent
	if o.lost.Len() > 0 {
		g = *o.lost.At(0)
	}
	if len(g.data) <= maxSegment {
		return g
	}
	rest := p.get(g.offset + uint64(maxSegment))
	rest.data = append(rest.data, g.data[maxSegment:]...)
	g.data = g.data[:maxSegment]
	o.segments.InsertAfter(&g.node, &rest.node, rest)
	if g != o.unsent {
		o.lost.Push(rest)
	} else if g == o.tail {
		o.tail = rest
	}
	return g
}

// onSent notes that the segment from peek has been sent, and reports whether it had been before.
func (o *sendStream) onSent() (again bool) {
	if o.lost.Len() > 0 {
		o.lost.Pop()
		return true
	}
	if o.unsent.whole {
		o.whole--
	}
	o.unsent = o.unsent.node.Next()
	if o.unsent == nil {
		o.tail = nil
		o.pushed = false
	}
	return false
}

func (o *sendStream) resend(g *segment) { o.lost.Push(g) }

func (o *sendStream) onAcked(p *segmentPool, data *content) {
	if data.segment != nil {
		data.segment.node.Unlink()
		p.Put(data.segment)
	} else if data.resent.End != 0 && data.resent.Start <= o.arrived() {
		o.arrivedTo = max(o.arrivedTo, data.resent.End)
	}
}

// clear frees all segments, and ends the stream where it is known to have arrived.
func (o *sendStream) clear(p *segmentPool) {
	end := o.arrived()
	for g := range o.segments.All() {
		g.node.Unlink()
		p.Put(g)
	}
	*o = sendStream{end: end}
}
