// Package stream builds channels on transports that deliver frames reliably and in order,
// but only a window of them at a time. There are two such transports: a pair of rings in
// shared memory, and a stream, which is one of many that share a connection.
//
//	Channel   records, transfers, an overflow queue and liveness, on any Transport
//	Session   the streams of one connection, each with a handshake and a window of its own
//	Trunk     the framing of streams on a link connection to or from a node manager
//	Block     a long piece of a transfer, which a stream sends beside its frames
//	Route     the choice of the connection on which an endpoint is dialed
//
// The receiving endpoint opens a stream's window as it consumes frames. So a node manager
// never stops reading a trunk for a slow client, and holds at most a window for each stream.
package stream

import (
	"errors"
	"math"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/channel"
)

// maxOverflow exceeds the answers to all the requests that a peer may have outstanding.
const maxOverflow = 128 << 20

var (
	errMalformed  = errors.New("it broke the protocol: a malformed frame")
	errNotReading = errors.New("it keeps asking for answers without reading them")
)

// A Transport moves a Channel's frames. None of its methods calls the Channel.
type Transport interface {
	// Reserve lends room for a frame of at least size bytes, or returns nil and calls
	// Channel.Resume once that may have changed. Bulk must leave room for other frames.
	Reserve(size int, bulk bool) []byte
	// Commit sends the first n bytes of the room. It reports whether it has added them to
	// the previous frame, which it may do with records that follow others of urgency Soon.
	Commit(kind Kind, n int, when channel.Urgency) (joined bool)
	// Consumed returns the cost of the frames that the peer's Channel has received.
	Consumed() channel.Position
	// Close is the last call. Frames that have been committed still arrive.
	Close()
}

// Sizes describes a Transport.
type Sizes struct {
	Record, Piece     int // the largest of each
	PerFrame, PerByte int // a frame of n bytes costs PerFrame + n×PerByte
}

// A Channel is a channel.Channel on a Transport, which calls Opened, Receive, Resume and Fail.
type Channel struct {
	set       *Set
	transport Transport       // nil once the channel has ended
	handler   channel.Handler // nil once the channel is closing
	stream    *stream         // the transport, if that is a stream
	sizes     Sizes
	open      bool

	written, confirmed channel.Position
	overflow           OverflowQueue
	inOverflow         bool // the last Reserve lent room in the overflow queue
	wasFull            bool // the handler is owed a call of Writable
	transfers          channel.TransferQueue
	liveness           liveness

	node, readyNode list.Node[Channel]
}

// Accept gives a channel that a peer has opened its handler. If that is nil, it closes the channel and reports false.
func (c *Channel) Accept(handler channel.Handler) bool {
	c.handler = handler
	if handler == nil {
		c.remove()
	}
	return handler != nil
}

// Opened says that the transport is ready, and with which sizes.
func (c *Channel) Opened(sizes Sizes) {
	c.open = true
	c.sizes = sizes
	c.liveness = liveness{}
	if c.handler != nil {
		c.handler.Opened()
	}
}

// Open does nothing, since a Channel is made only when its transport starts to connect.
func (c *Channel) Open() {}

// MaxRecord implements channel.Channel.
func (c *Channel) MaxRecord() int { return c.sizes.Record }

// Full implements channel.Channel.
func (c *Channel) Full() bool {
	if c.overflow.Len() == 0 {
		return false
	}
	c.wasFull = true
	return true
}

// Reserve implements channel.Channel.
func (c *Channel) Reserve(size int) []byte {
	if c.overflow.Len() == 0 {
		if room := c.transport.Reserve(size, false); room != nil {
			c.inOverflow = false
			return room[:min(len(room), math.MaxUint16)] // a record's length field has 16 bits
		}
	}
	c.inOverflow = true
	return c.overflow.Reserve(max(size, c.sizes.Record))
}

// Commit implements channel.Channel.
func (c *Channel) Commit(n int, when channel.Urgency) channel.Position {
	return c.commit(KindRecords, n, when)
}

func (c *Channel) commit(kind Kind, n int, when channel.Urgency) channel.Position {
	cost := c.sizes.PerFrame + n*c.sizes.PerByte
	if c.inOverflow {
		c.overflow.Commit(kind, n)
	} else {
		joined := c.transport.Commit(kind, n, when)
		if joined {
			cost -= c.sizes.PerFrame
		}
	}
	c.written += channel.Position(cost)
	return c.written
}

// Adopt implements channel.Channel. A Channel has no packet buffers, so it copies the record.
func (c *Channel) Adopt(buffer []byte, start, end int, when channel.Urgency) ([]byte, channel.Position) {
	return buffer, c.Commit(copy(c.Reserve(end-start), buffer[start:end]), when)
}

// Confirmed implements channel.Channel.
func (c *Channel) Confirmed() channel.Position {
	if c.transport != nil {
		c.confirmed = c.transport.Consumed()
	}
	return c.confirmed
}

// Resume says that the transport may have room again.
func (c *Channel) Resume() {
	if c.transport != nil && !c.readyNode.Linked() && c.overflow.Len()+c.transfers.Unsent() > 0 {
		c.set.ready.PushBack(&c.readyNode, c)
	}
}

// transmit moves waiting frames to the transport, and reports whether another turn could move more.
func (c *Channel) transmit() (again bool) {
	for c.overflow.Len() > 0 {
		kind, frame := c.overflow.Front()
		room := c.transport.Reserve(len(frame), false)
		if room == nil {
			return false
		}
		c.transport.Commit(kind, linecopy.Copy(room, frame), channel.Now)
		c.overflow.Pop()
	}
	if c.Closing() {
		c.remove()
		return false
	}
	// Pieces go first, since what the handler writes may fill the transport again.
	again = c.sendPieces()
	if c.wasFull {
		c.wasFull = false
		c.handler.Writable()
	}
	return again
}

// Receive hands a frame to the handler.
func (c *Channel) Receive(kind Kind, frame []byte) {
	c.liveness.received = true
	switch {
	case c.Closing():
	case kind == KindRecords && c.overflow.Len() > maxOverflow:
		c.Fail(errNotReading)
	case kind == KindRecords:
		if c.handler.Consume(frame) != len(frame) {
			c.Fail(errMalformed)
		}
	case kind == KindPiece && len(frame) > PieceHeaderLen:
		c.receivePiece(frame)
	case kind != KindPing:
		c.Fail(errMalformed)
	}
}

// Close implements channel.Channel.
func (c *Channel) Close(linger bool) {
	c.handler = nil
	c.liveness = liveness{}
	c.transfers.StopAll(&c.set.transfers)
	if !linger || c.overflow.Len() == 0 {
		c.remove()
	}
}

// Closing reports whether the handler has gone, so that arriving frames are dropped.
func (c *Channel) Closing() bool { return c.handler == nil }

// Fail ends the channel, and tells its handler why.
func (c *Channel) Fail(cause error) {
	handler := c.handler
	c.remove()
	if handler != nil {
		handler.Down(cause)
	}
}

func (c *Channel) remove() {
	if c.transport == nil {
		return
	}
	c.confirmed = c.transport.Consumed()
	c.transport.Close()
	c.transport = nil
	c.handler = nil
	c.overflow = OverflowQueue{}
	c.transfers.StopAll(&c.set.transfers)
	c.node.Unlink()
	c.readyNode.Unlink()
}
