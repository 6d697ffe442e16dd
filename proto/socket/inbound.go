package socket

import (
	"github.com/xnic-net/xnic/internal/container/buffer"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A window starts at firstWindow, and doubles whenever it alone has held the writer up.
	firstWindow = 256 << 10
	maxWindow   = 32 << 20
	// Windows shrink again while an endpoint holds more than bufferLimit of unread bytes.
	bufferLimit = 256 << 20
	// recordChunk is the size of the buffers in which the bytes of data records wait.
	recordChunk = 16 << 10
)

// A chunk is some bytes of a socket: ones that have arrived or are arriving, or a copy of ones that are being sent.
type chunk struct {
	socket   *Socket
	buffer   *buffer.Buffer
	read     int
	landing  *msg.Op // while it arrives
	outgoing bool
	broken   bool // it will not arrive
	node     list.Node[chunk]
}

func (t *Table) newChunk(s *Socket, size int) *chunk {
	c := t.chunks.Get()
	c.socket = s
	c.buffer = buffer.Get(size)
	return c
}

func (c *chunk) free() {
	table := c.socket.session.table
	c.node.Unlink()
	c.buffer.Release()
	*c = chunk{}
	table.chunks.Put(c)
}

// OnAttachmentEnd implements msg.AttachmentOwner.
func (c *chunk) OnAttachmentEnd(err error) {
	s := c.socket
	if c.outgoing {
		c.free()
		s.out.onChunkEnd()
		return
	}
	c.landing = nil
	c.broken = err != nil
	if s.in.chunks.Front() == c {
		s.in.reader.wake()
	}
}

// inbound is the direction of a socket that we read.
type inbound struct {
	socket *Socket
	chunks list.List[chunk]
	reader pendingIO
	err    error // what follows the chunks

	received, consumed uint64
	limit              uint64 // on received, as the peer knows it
	window             uint64
}

func (in *inbound) init(s *Socket) {
	in.socket = s
	in.limit = firstWindow
	in.window = firstWindow
}

func (in *inbound) stats() *Stats { return &in.socket.session.table.stats }

func (in *inbound) admit(size int) (violation string) {
	if in.err != nil || uint64(size) > in.limit-in.received {
		return "bytes beyond the end or the window of a socket"
	}
	in.received += uint64(size)
	in.stats().BytesReceived += uint64(size)
	in.stats().BufferedBytes += size
	return ""
}

func (in *inbound) onData(data []byte) (violation string) {
	if fault := in.admit(len(data)); fault != "" {
		return fault
	}
	if in.chunks.Len() == 0 {
		n := copy(in.reader.rest, data)
		in.reader.advance(n)
		data = data[n:]
		in.reader.wake()
	}
	for len(data) > 0 {
		last := in.chunks.Back()
		if last == nil || last.landing != nil || len(last.buffer.Bytes) == cap(last.buffer.Bytes) {
			// The first is small, since many sockets may each hold a few bytes.
			size := recordChunk
			if last == nil {
				size = len(data)
			}
			last = in.addChunk(size)
			last.buffer.Bytes = last.buffer.Bytes[:0]
		}
		bytes := last.buffer.Bytes
		n := copy(bytes[len(bytes):cap(bytes)], data)
		last.buffer.Bytes = bytes[:len(bytes)+n]
		data = data[n:]
	}
	return ""
}

func (in *inbound) addChunk(size int) *chunk {
	c := in.socket.session.table.newChunk(in.socket, size)
	in.chunks.PushBack(&c.node, c)
	return c
}

func (in *inbound) onChunk(size int) (violation string) {
	if size < minChunk {
		return "a chunk that is too small"
	}
	if fault := in.admit(size); fault != "" {
		return fault
	}
	c := in.addChunk(size)
	c.landing = in.socket.Peer().TakeAttachment(c.buffer.Bytes, c)
	if c.landing == nil {
		c.broken = true
		return "a chunk whose name is taken, or too many at once"
	}
	return ""
}

func (in *inbound) read(p []byte) (n int, err error) {
	for c := in.chunks.Front(); c != nil && c.landing == nil && !c.broken && n < len(p); c = in.chunks.Front() {
		copied := copy(p[n:], c.buffer.Bytes[c.read:])
		n += copied
		c.read += copied
		if c.read == len(c.buffer.Bytes) {
			c.free()
		}
	}
	switch first := in.chunks.Front(); {
	case n > 0:
		in.consume(n)
		return n, nil
	case first == nil:
		return 0, in.err
	case !first.broken:
		return 0, nil
	case in.socket.out.err != nil && in.err == in.socket.out.err: //nolint:errorlint // It asks whether one failure has ended both.
		return 0, in.err
	}
	return 0, errAborted
}

func (in *inbound) endRead() int {
	n := in.reader.done
	in.reader = pendingIO{}
	if n > 0 && !in.socket.closed {
		in.consume(n)
	}
	return n
}

func (in *inbound) consume(n int) {
	in.consumed += uint64(n)
	in.stats().BufferedBytes -= n
	if in.consumed+in.window >= in.limit+in.window/4 {
		if in.stats().BufferedBytes > bufferLimit {
			in.window = max(in.window/2, firstWindow)
		}
		in.offerWindow()
	}
}

func (in *inbound) offerWindow() {
	if limit := in.consumed + in.window; limit > in.limit && in.err == nil {
		in.limit = limit
		in.socket.control(wire.RecordWindow, limit)
	}
}

// onBlocked widens the window if the reader keeps up, and so is not the cause.
func (in *inbound) onBlocked() {
	waiting := 0
	for c := in.chunks.Front(); c != nil && c.landing == nil; c = c.node.Next() {
		waiting += len(c.buffer.Bytes) - c.read
	}
	if in.consumed > 0 && uint64(waiting) <= in.window/4 && in.stats().BufferedBytes <= bufferLimit {
		in.window = min(2*in.window, maxWindow)
		in.offerWindow()
	}
}

// finish sets what follows the bytes that have been announced.
func (in *inbound) finish(err error) {
	if in.err == nil {
		in.err = err
		in.reader.wake()
	}
}

// discard drops all that is unread.
func (in *inbound) discard(err error) {
	in.err = err
	in.reader.rest = nil
	for c := in.chunks.Front(); c != nil; c = in.chunks.Front() {
		if c.landing != nil {
			in.socket.session.table.engine.Cancel(c.landing)
		}
		c.free()
	}
	in.stats().BufferedBytes -= int(in.received - in.consumed)
	in.consumed = in.received
	in.reader.wake()
}
