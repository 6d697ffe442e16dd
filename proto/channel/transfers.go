package channel

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
)

// An Outgoing is a transfer at its sender. It is sent straight from its owner's buffer.
type Outgoing struct {
	Name Transfer
	ID   uint64
	Data []byte
	// After is where the records end that must leave before its first piece. It is zero if there are none.
	After Position

	sent, turnStart int
	node            list.Node[Outgoing]
}

// A TransferPool may serve the queues of many channels.
type TransferPool struct{ pool pool.Pool[Outgoing] }

// InUse returns the number of transfers that have not been stopped.
func (p *TransferPool) InUse() int { return p.pool.Out }

// A TransferQueue cuts the transfers of one channel into pieces. The transfers take turns,
// so that a huge message does not hold up a middling one. It is empty when zero.
type TransferQueue struct {
	byName   slot.Table[Outgoing]
	unsent   list.List[Outgoing] // in the order of their turns
	finished list.List[Outgoing] // sent once, and not yet stopped
}

// Start is Channel.StartTransfer.
func (q *TransferQueue) Start(p *TransferPool, id uint64, data []byte) Transfer {
	t := p.pool.Get()
	*t = Outgoing{Name: Transfer(q.byName.Add(t)), ID: id, Data: data}
	q.unsent.PushBack(&t.node, t)
	return t.Name
}

// Stop is Channel.StopTransfer.
func (q *TransferQueue) Stop(p *TransferPool, name Transfer) {
	if t := q.Find(name); t != nil {
		q.byName.Remove(slot.ID(name))
		t.node.Unlink()
		t.Data = nil
		p.pool.Put(t)
	}
}

// StopAll stops every transfer.
func (q *TransferQueue) StopAll(p *TransferPool) {
	for _, l := range []*list.List[Outgoing]{&q.unsent, &q.finished} {
		for t := range l.All() {
			q.Stop(p, t.Name)
		}
	}
}

// Find returns a transfer, or nil if it has stopped.
func (q *TransferQueue) Find(name Transfer) *Outgoing { return q.byName.Get(slot.ID(name)) }

// Front returns the transfer whose turn it is, or nil if all have been sent.
func (q *TransferQueue) Front() *Outgoing { return q.unsent.Front() }

// Unsent returns how many bytes that transfer has yet to send.
func (q *TransferQueue) Unsent() int {
	if t := q.Front(); t != nil {
		return len(t.Data) - t.sent
	}
	return 0
}

// AllUnsent returns how many bytes all the transfers have yet to send.
func (q *TransferQueue) AllUnsent() (bytes int) {
	for t := q.Front(); t != nil; t = t.node.Next() {
		bytes += len(t.Data) - t.sent
	}
	return bytes
}

// Take returns that transfer's next piece, of at most size bytes. Its turn ends once it has sent turn bytes.
func (q *TransferQueue) Take(size, turn int) (t *Outgoing, offset int, piece []byte) {
	t = q.Front()
	offset = t.sent
	t.sent = min(offset+size, len(t.Data))
	switch {
	case t.sent == len(t.Data):
		q.finished.PushBack(&t.node, t)
	case t.sent-t.turnStart >= turn:
		t.turnStart = t.sent
		q.unsent.PushBack(&t.node, t)
	}
	return t, offset, t.Data[offset:t.sent]
}
