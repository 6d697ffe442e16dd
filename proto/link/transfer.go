package link

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
)

// turnBytes is how much a transfer sends before the next has its turn.
const turnBytes = 384 << 10

// A lostPiece is bytes of a transfer, which may have stopped since.
type lostPiece struct {
	transfer channel.Transfer
	bytes    ranges.Range
}

// transfers is the sending side of a bulk lane.
type transfers struct {
	channel.TransferQueue
	lost fifo.Queue[lostPiece]
}

// resend queues bytes again, and reports whether they are still wanted.
func (b *transfers) resend(transfer channel.Transfer, bytes ranges.Range) bool {
	if b.Find(transfer) == nil {
		return false
	}
	if n := b.lost.Len(); n > 0 && b.lost.At(n-1).transfer == transfer && b.lost.At(n-1).bytes.End == bytes.Start {
		b.lost.At(n - 1).bytes.End = bytes.End
	} else {
		b.lost.Push(lostPiece{transfer: transfer, bytes: bytes})
	}
	return true
}

// ready reports whether take has bytes to give, when the stream has been sent up to an offset.
func (b *transfers) ready(streamSent uint64) bool {
	for b.lost.Len() > 0 && b.Find(b.lost.At(0).transfer) == nil {
		b.lost.Pop()
	}
	t := b.Front()
	return b.lost.Len() > 0 || t != nil && uint64(t.After) <= streamSent
}

// hasMore reports whether new or lost bytes wait, even if they may not leave yet.
func (b *transfers) hasMore() bool { return b.Front() != nil || b.lost.Len() > 0 }

// available returns how many bytes take could give at once.
func (b *transfers) available() int {
	if b.lost.Len() > 0 {
		bytes := b.lost.At(0).bytes
		return int(bytes.End - bytes.Start)
	}
	return b.Unsent()
}

// take returns the transfer and the offset of the next size bytes: some that were lost, or else new ones.
func (b *transfers) take(size int) (t *channel.Outgoing, offset int) {
	if b.lost.Len() == 0 {
		t, offset, _ = b.Take(size, turnBytes)
		return t, offset
	}
	piece := b.lost.At(0)
	t = b.Find(piece.transfer)
	offset = int(piece.bytes.Start)
	piece.bytes.Start += uint64(size)
	if piece.bytes.Start == piece.bytes.End {
		b.lost.Pop()
	}
	return t, offset
}
