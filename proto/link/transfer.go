package link

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
)

// turnPieces is how many packets a transfer sends before the next has its turn, so
// that a huge message does not hold up a middling one.
const turnPieces = 256

// A transfer is sent straight from its owner's buffer, each time that it is sent.
type transfer struct {
	name slot.ID
	id   uint64
	data []byte
	sent int
	turn int
	node list.Node[transfer]
}

// A piece is one packet's worth of a transfer, which may have stopped since.
type piece struct {
	transfer     slot.ID
	offset, size int
}

// transfers is the sending side of a bulk lane.
type transfers struct {
	byName   slot.Table[transfer]
	unsent   list.List[transfer] // in the order of their turns
	finished list.List[transfer] // sent once, and kept for what is lost
	lost     fifo.Queue[piece]
}

func (b *transfers) start(p *pool.Pool[transfer], id uint64, data []byte) channel.Transfer {
	t := p.Get()
	*t = transfer{name: b.byName.Add(t), id: id, data: data}
	b.unsent.PushBack(&t.node, t)
	return channel.Transfer(t.name)
}

func (b *transfers) stop(p *pool.Pool[transfer], name channel.Transfer) {
	if t := b.byName.Get(slot.ID(name)); t != nil {
		b.byName.Remove(t.name)
		t.node.Unlink()
		t.data = nil
		p.Put(t)
	}
}

func (b *transfers) clear(p *pool.Pool[transfer]) {
	for _, l := range []*list.List[transfer]{&b.unsent, &b.finished} {
		for t := l.Front(); t != nil; t = l.Front() {
			b.stop(p, channel.Transfer(t.name))
		}
	}
}

// resend queues a piece again, and reports whether it is still wanted.
func (b *transfers) resend(p piece) bool {
	wanted := b.byName.Get(p.transfer) != nil
	if wanted {
		b.lost.Push(p)
	}
	return wanted
}

// ready reports whether take has a piece to give.
func (b *transfers) ready() bool {
	for b.lost.Len() > 0 && b.byName.Get(b.lost.At(0).transfer) == nil {
		b.lost.Pop()
	}
	return b.lost.Len() > 0 || b.unsent.Len() > 0
}

// unsentLen returns how much the transfer whose turn it is has yet to send.
func (b *transfers) unsentLen() int {
	if t := b.unsent.Front(); t != nil {
		return len(t.data) - t.sent
	}
	return 0
}

// take returns a piece of at most size bytes: one that was lost, or else a new one.
func (b *transfers) take(size int) (t *transfer, p piece, again bool) {
	if b.lost.Len() > 0 {
		if first := b.lost.At(0); first.size > size { // the path's MTU has shrunk
			p = piece{transfer: first.transfer, offset: first.offset, size: size}
			first.offset += size
			first.size -= size
		} else {
			p = b.lost.Pop()
		}
		return b.byName.Get(p.transfer), p, true
	}
	t = b.unsent.Front()
	p = piece{transfer: t.name, offset: t.sent, size: min(size, len(t.data)-t.sent)}
	t.sent += p.size
	t.turn++
	switch {
	case t.sent == len(t.data):
		b.finished.PushBack(&t.node, t)
	case t.turn%turnPieces == 0:
		b.unsent.PushBack(&t.node, t)
	}
	return t, p, false
}
