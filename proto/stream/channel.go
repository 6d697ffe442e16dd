// Package stream makes a channel.Channel of anything that carries frames reliably and
// in order, but only so many at a time: a ring in shared memory, or a share of a
// connection. It adds the transfers, a queue for what does not fit, and liveness.
package stream

import (
	"encoding/binary"
	"errors"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
)

// A Kind says what a frame holds.
type Kind uint8

// The kinds of a duct's own frames. Those from FirstFree on are a carrier's.
const (
	KindRecords Kind = iota + 1 // whole records
	KindPiece                   // a transfer's id and an offset, and the bytes from there on
	KindPing                    // nothing: that it is consumed shows that the peer is alive
	FirstFree
)

// PieceHeaderLen is what a frame adds to a piece of a transfer.
const PieceHeaderLen = 16

// maxSpill is more than the answers to all that a peer may have outstanding.
const maxSpill = 128 << 20

var (
	errJunk     = errors.New("it broke the protocol: a malformed frame")
	errHoarding = errors.New("it keeps asking for answers without reading them")
)

// A Transport moves a duct's frames. None of its methods calls the duct.
type Transport interface {
	// Reserve lends room for a frame of at least size bytes, or returns nil and calls
	// Channel.Resume once that may have changed. Bulk must leave room for other frames.
	Reserve(size int, bulk bool) []byte
	// Fill copies a piece of a transfer into the room, in the way that suits its memory.
	Fill(room, piece []byte)
	// Commit sends the first n bytes of the room.
	Commit(kind Kind, n int, when channel.Urgency)
	// Consumed returns the cost of the frames that the far duct has been given.
	Consumed() channel.Position
	// Close is the last call. What has been committed still arrives.
	Close()
}

// Sizes describes a carrier.
type Sizes struct {
	Record, Piece int // the largest of each
	// A frame of n bytes costs PerFrame + n×PerByte.
	PerFrame, PerByte int
}

// A Channel is a channel.Channel. Its carrier calls Opened, Receive, Resume and Fail.
type Channel struct {
	set     *Set
	carrier Transport       // nil once it has ended
	handler channel.Handler // nil once it is closing
	sizes   Sizes
	open    bool

	end, confirmed channel.Position
	spill          OverflowQueue
	spilling       bool // the room on loan is the spill's
	wasFull        bool
	transfers      list.List[transfer] // those with bytes to send, in the order of their turns
	byName         slot.Table[transfer]
	liveness

	node, readyNode list.Node[Channel]
}

// Attach gives a new duct its handler.
func (d *Channel) Attach(handler channel.Handler) { d.handler = handler }

// Opened says that the carrier works, and with which sizes.
func (d *Channel) Opened(sizes Sizes) {
	if d.open, d.sizes, d.liveness = true, sizes, (liveness{}); d.handler != nil {
		d.handler.Opened()
	}
}

// Open does nothing: a duct is made when it is needed.
func (d *Channel) Open() {}

// MaxRecord implements channel.Channel.
func (d *Channel) MaxRecord() int { return d.sizes.Record }

// Full implements channel.Channel.
func (d *Channel) Full() bool {
	if d.spill.Len() == 0 {
		return false
	}
	d.wasFull = true
	return true
}

// Reserve implements channel.Channel.
func (d *Channel) Reserve(size int) []byte {
	if d.spill.Len() == 0 {
		if room := d.carrier.Reserve(size, false); room != nil {
			d.spilling = false
			return room[:min(len(room), maxRecordBytes)]
		}
	}
	d.spilling = true
	return d.spill.Reserve(max(size, d.sizes.Record))
}

// maxRecordBytes is as much as a record's length field can describe.
const maxRecordBytes = 1<<16 - 1

// Commit implements channel.Channel.
func (d *Channel) Commit(n int, when channel.Urgency) channel.Position {
	return d.commit(KindRecords, n, when)
}

func (d *Channel) commit(kind Kind, n int, when channel.Urgency) channel.Position {
	if d.spilling {
		d.spill.Commit(kind, n)
	} else {
		d.carrier.Commit(kind, n, when)
	}
	d.end += channel.Position(d.sizes.PerFrame + n*d.sizes.PerByte)
	return d.end
}

// Adopt implements channel.Channel. A duct has no packets, so it takes a copy.
func (d *Channel) Adopt(buffer []byte, start, end int, when channel.Urgency) ([]byte, channel.Position) {
	return buffer, d.Commit(copy(d.Reserve(end-start), buffer[start:end]), when)
}

// Confirmed implements channel.Channel.
func (d *Channel) Confirmed() channel.Position {
	if d.carrier != nil {
		d.confirmed = d.carrier.Consumed()
	}
	return d.confirmed
}

// Close implements channel.Channel.
func (d *Channel) Close(linger bool) {
	d.handler, d.liveness = nil, liveness{}
	if d.stopTransfers(); !linger || d.spill.Len() == 0 {
		d.remove()
	}
}

// Fail ends the duct, and tells its handler why.
func (d *Channel) Fail(cause error) {
	handler := d.handler
	if d.remove(); handler != nil {
		handler.Down(cause)
	}
}

func (d *Channel) remove() {
	if d.carrier == nil {
		return
	}
	d.Confirmed()
	d.carrier.Close()
	d.carrier, d.handler, d.spill = nil, nil, OverflowQueue{}
	d.stopTransfers()
	d.node.Unlink()
	d.readyNode.Unlink()
}

// Receive hands a frame to the handler.
func (d *Channel) Receive(kind Kind, frame []byte) {
	switch d.heard = true; {
	case d.handler == nil:
	case kind == KindRecords && d.spill.Len() > maxSpill:
		d.Fail(errHoarding)
	case kind == KindRecords:
		if d.handler.Consume(frame) != len(frame) {
			d.Fail(errJunk)
		}
	case kind == KindPiece && len(frame) > PieceHeaderLen:
		d.land(binary.LittleEndian.Uint64(frame), binary.LittleEndian.Uint64(frame[8:]), frame[PieceHeaderLen:])
	case kind != KindPing:
		d.Fail(errJunk)
	}
}

// Closing reports whether the handler has gone, so that what arrives is dropped.
func (d *Channel) Closing() bool { return d.handler == nil }

func (d *Channel) land(id, offset uint64, piece []byte) {
	switch place, verdict := d.handler.Landing(id, offset, len(piece)); verdict {
	case channel.Discard:
	case channel.Later: // pieces that come in order never have to wait
		d.Fail(errJunk)
	default:
		copy(place, piece)
		d.handler.Landed(id, offset, len(piece))
	}
}
