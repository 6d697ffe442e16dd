package stream

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	// turnPieces is how many pieces a channel sends before the next channel has its turn.
	turnPieces = 8
	// turnBytes is the turn of a transfer within its channel, so that a huge message does not hold up a smaller one.
	turnBytes = 1 << 20
)

// A transfer is cut into pieces as the transport finds room for them.
type transfer struct {
	name       slot.ID
	id, offset uint64
	rest       []byte
	node       list.Node[transfer]
}

// StartTransfer implements channel.Channel.
func (c *Channel) StartTransfer(id uint64, data []byte) channel.Transfer {
	t := c.set.transfers.Get()
	*t = transfer{name: c.transferNames.Add(t), id: id, rest: data}
	c.transfers.PushBack(&t.node, t)
	c.Resume()
	return channel.Transfer(t.name)
}

// StopTransfer implements channel.Channel.
func (c *Channel) StopTransfer(name channel.Transfer) {
	if t := c.transferNames.Get(slot.ID(name)); t != nil {
		c.transferNames.Remove(t.name)
		t.node.Unlink()
		t.rest = nil
		c.set.transfers.Put(t)
	}
}

func (c *Channel) stopTransfers() {
	for c.transfers.Len() > 0 {
		c.StopTransfer(channel.Transfer(c.transfers.Front().name))
	}
}

// sendPieces reports whether it has used its whole turn.
func (c *Channel) sendPieces() bool {
	for range turnPieces {
		t := c.transfers.Front()
		if t == nil {
			return false
		}
		size := min(len(t.rest), c.sizes.Piece)
		room := c.transport.Reserve(PieceHeaderLen+size, true)
		if room == nil {
			return false
		}
		c.inOverflow = false
		le.PutUint64(room, t.id)
		le.PutUint64(room[8:], t.offset)
		c.transport.Fill(room[PieceHeaderLen:][:size], t.rest[:size])
		c.commit(KindPiece, PieceHeaderLen+size, channel.Now)
		t.offset += uint64(size)
		t.rest = t.rest[size:]
		if len(t.rest) == 0 {
			c.StopTransfer(channel.Transfer(t.name))
		} else if t.offset%turnBytes < uint64(size) {
			c.transfers.PushBack(&t.node, t)
		}
	}
	return true
}

func (c *Channel) receivePiece(frame []byte) {
	id := le.Uint64(frame)
	offset := le.Uint64(frame[8:])
	piece := frame[PieceHeaderLen:]
	place, verdict := c.handler.Landing(id, offset, len(piece))
	if verdict == channel.Later { // only pieces that are out of order have to wait
		c.Fail(errMalformed)
	} else if verdict != channel.Discard {
		copy(place, piece)
		c.handler.Landed(id, offset, len(piece))
	}
}
