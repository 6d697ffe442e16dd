package stream

import (
	"encoding/binary"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	// turnPieces is how many pieces a duct sends before the next has its turn.
	turnPieces = 8
	// turnBytes is the same for a transfer, so that a huge message does not hold up a middling one.
	turnBytes = 1 << 20
)

// A transfer is cut into pieces as room appears.
type transfer struct {
	name       slot.ID
	id, offset uint64
	rest       []byte
	node       list.Node[transfer]
}

// StartTransfer implements channel.Channel.
func (d *Channel) StartTransfer(id uint64, data []byte) channel.Transfer {
	t := d.set.transfers.Get()
	*t = transfer{name: d.byName.Add(t), id: id, rest: data}
	d.transfers.PushBack(&t.node, t)
	d.Resume()
	return channel.Transfer(t.name)
}

// StopTransfer implements channel.Channel.
func (d *Channel) StopTransfer(name channel.Transfer) {
	if t := d.byName.Get(slot.ID(name)); t != nil {
		d.stop(t)
	}
}

func (d *Channel) stop(t *transfer) {
	d.byName.Remove(t.name)
	t.node.Unlink()
	t.rest = nil
	d.set.transfers.Put(t)
}

func (d *Channel) stopTransfers() {
	for t := d.transfers.Front(); t != nil; t = d.transfers.Front() {
		d.stop(t)
	}
}

// Resume says that the carrier may have room again.
func (d *Channel) Resume() {
	if d.carrier != nil && !d.readyNode.Linked() && (d.spill.Len() > 0 || d.transfers.Len() > 0) {
		d.set.ready.PushBack(&d.readyNode, d)
	}
}

// pump gives the carrier what waits, and reports whether it has room for more.
func (d *Channel) pump() (again bool) {
	for ; d.spill.Len() > 0; d.spill.Pop() {
		kind, frame := d.spill.Front()
		room := d.carrier.Reserve(len(frame), false)
		if room == nil {
			return false
		}
		d.carrier.Commit(kind, copy(room, frame), channel.Now)
	}
	if d.handler == nil {
		d.remove()
		return false
	}
	// Pieces go first, since what the handler writes may fill the carrier again.
	again = d.sendPieces()
	if d.wasFull {
		d.wasFull = false
		d.handler.Writable()
	}
	return again
}

func (d *Channel) sendPieces() (again bool) {
	t := d.transfers.Front()
	for range turnPieces {
		if t == nil {
			return false
		}
		size := min(len(t.rest), d.sizes.Piece)
		room := d.carrier.Reserve(PieceHeaderLen+size, true)
		if room == nil {
			again = false
			break
		}
		binary.LittleEndian.PutUint64(room, t.id)
		binary.LittleEndian.PutUint64(room[8:], t.offset)
		d.spilling, again = false, true
		d.carrier.Fill(room[PieceHeaderLen:][:size], t.rest[:size])
		d.commit(KindPiece, PieceHeaderLen+size, channel.Now)
		if t.offset, t.rest = t.offset+uint64(size), t.rest[size:]; len(t.rest) == 0 {
			d.stop(t)
			t = d.transfers.Front()
		} else if t.offset%turnBytes < uint64(size) {
			d.transfers.PushBack(&t.node, t)
			t = d.transfers.Front()
		}
	}
	return again
}
