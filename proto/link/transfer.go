package link

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/proto/channel"
)

// turnPieces is how many packets a transfer sends before the next has its turn.
const turnPieces = 256

// A piece is one packet's worth of a transfer, which may have stopped since.
type piece struct {
	transfer     channel.Transfer
	offset, size int
}

// transfers is the sending side of a bulk lane.
type transfers struct {
	channel.TransferQueue
	lost fifo.Queue[piece]
}

// resend queues a piece again, and reports whether it is still wanted.
func (b *transfers) resend(p piece) bool {
	wanted := b.Find(p.transfer) != nil
	if wanted {
		b.lost.Push(p)
	}
	return wanted
}

// ready reports whether take has a piece to give.
func (b *transfers) ready() bool {
	for b.lost.Len() > 0 && b.Find(b.lost.At(0).transfer) == nil {
		b.lost.Pop()
	}
	return b.lost.Len() > 0 || b.Front() != nil
}

// take returns a piece of at most size bytes: one that was lost, or else a new one.
func (b *transfers) take(size int) (t *channel.Outgoing, p piece, again bool) {
	if b.lost.Len() > 0 {
		if first := b.lost.At(0); first.size > size { // the path's MTU has shrunk
			p = piece{transfer: first.transfer, offset: first.offset, size: size}
			first.offset += size
			first.size -= size
		} else {
			p = b.lost.Pop()
		}
		return b.Find(p.transfer), p, true
	}
	t, offset, data := b.Take(size, turnPieces)
	return t, piece{transfer: t.Name, offset: offset, size: len(data)}, false
}
