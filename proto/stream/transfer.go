package stream

import (
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	// turnPieces is how many pieces a channel sends before the next channel has its turn.
	turnPieces = 8
	// transferTurnPieces is the turn of a transfer within its channel, which is 1 or 2 MiB.
	transferTurnPieces = 64
	transferTurnBlocks = 8
)

// StartTransfer implements channel.Channel.
func (c *Channel) StartTransfer(id uint64, data []byte) channel.Transfer {
	name := c.transfers.Start(&c.set.transfers, id, data)
	c.Resume()
	return name
}

// StopTransfer implements channel.Channel.
func (c *Channel) StopTransfer(name channel.Transfer) { c.transfers.Stop(&c.set.transfers, name) }

// sendPieces reports whether it has used its whole turn, which one block does.
func (c *Channel) sendPieces() bool {
	for range turnPieces {
		switch c.blockRoom() {
		case RoomNow:
			t, offset, block := c.transfers.Take(fullBlock, transferTurnBlocks*fullBlock)
			c.stream.sendBlock(t.ID, uint64(offset), block)
			return true
		case RoomLater:
			return false
		case RoomNone:
		}
		size := min(c.transfers.Unsent(), c.sizes.Piece)
		if size == 0 {
			return false
		}
		room := c.transport.Reserve(PieceHeaderLen+size, true)
		if room == nil {
			return false
		}
		c.inOverflow = false
		t, offset, piece := c.transfers.Take(size, transferTurnPieces*size)
		le.PutUint64(room, t.ID)
		le.PutUint64(room[8:], uint64(offset))
		linecopy.Copy(room[PieceHeaderLen:], piece)
		c.commit(KindPiece, PieceHeaderLen+size, channel.Now)
	}
	return true
}

func (c *Channel) blockRoom() Room {
	if c.stream == nil || c.transfers.Unsent() < minBlock {
		return RoomNone
	}
	return c.stream.blockRoom()
}

func (c *Channel) receivePiece(frame []byte) {
	c.land(le.Uint64(frame), le.Uint64(frame[8:]), frame[PieceHeaderLen:])
}

func (c *Channel) land(id, offset uint64, piece []byte) {
	place, verdict := c.handler.Landing(id, offset, len(piece))
	if verdict == channel.Later { // a window of blocks leaves too few gaps for that
		c.Fail(errMalformed)
	} else if verdict != channel.Discard {
		linecopy.Copy(place, piece)
		c.handler.Landed(id, offset, len(piece))
	}
}
