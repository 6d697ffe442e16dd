package stream

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	// TrunkBlocks is how far a block's number may lie beyond the oldest that has not been released.
	TrunkBlocks = 64
	// maxBlockGaps exceeds what any loss leaves in a block of ordinary packets.
	maxBlockGaps = 128
)

// A Sink takes the bytes of one block as they come from a trunk. Offsets count from the block's start.
type Sink interface {
	// Landing and Landed are those of channel.Handler, for bytes that lie within the block.
	// Landing must not return Discard.
	Landing(offset, size int) ([]byte, channel.Landing)
	Landed(offset, size int)
	// End is the last call. The block is not complete if the trunk has ended first.
	End(complete bool)
}

// A blockQueue holds a trunk's blocks in one direction, by their numbers, which count from 1.
// Blocks end in any order, and each leaves the queue when those before it have.
type blockQueue[T any] struct {
	entries fifo.Queue[*T] // nil for a block that has ended
	left    uint64         // how many have left
	spare   []*T
}

func (q *blockQueue[T]) next() uint64 { return q.left + uint64(q.entries.Len()) + 1 }
func (q *blockQueue[T]) full() bool   { return q.entries.Len() == TrunkBlocks }

// add returns the entry for the next block, as an earlier block may have left it.
func (q *blockQueue[T]) add() *T {
	if len(q.spare) == 0 {
		q.spare = append(q.spare, new(T))
	}
	entry := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	q.entries.Push(entry)
	return entry
}

// find returns nil unless the block has been added, and has not ended.
func (q *blockQueue[T]) find(name uint64) *T {
	if name <= q.left || name >= q.next() {
		return nil
	}
	return *q.entries.At(int(name - q.left - 1))
}

func (q *blockQueue[T]) end(name uint64) {
	entry := q.entries.At(int(name - q.left - 1))
	q.spare = append(q.spare, *entry)
	*entry = nil
	for q.entries.Len() > 0 && *q.entries.At(0) == nil {
		q.entries.Pop()
		q.left++
	}
}

type sentBlock struct {
	transfer channel.Transfer
	loan     Loan
}

type expectedBlock struct {
	sink   Sink
	size   uint64
	filled ranges.Set
}

// TakesBlock reports whether SendBlock may be called. If that changes, the handler's Writable is called.
func (t *Trunk) TakesBlock() bool { return t.open && !t.sent.full() }

// SendBlock announces a block, and has the bulk lane send it straight from data, which is part of loan.
func (t *Trunk) SendBlock(ports Ports, b Block, data []byte, loan Loan) {
	b.Name = t.sent.next()
	t.Send(ports, t.framer.Block(b), channel.Now)
	*t.sent.add() = sentBlock{transfer: t.Conn.StartTransfer(b.Name, data), loan: loan}
}

func (t *Trunk) receiveRelease(name uint64) {
	b := t.sent.find(name)
	if b == nil {
		t.Fail(errTrunkMalformed)
		return
	}
	wasFull := t.sent.full()
	t.Conn.StopTransfer(b.transfer)
	t.endSent(name)
	if wasFull {
		t.Handler.Writable()
	}
}

func (t *Trunk) endSent(name uint64) {
	b := t.sent.find(name)
	b.loan.Return()
	b.loan = nil
	t.sent.end(name)
}

func (t *Trunk) receiveBlock(ports Ports, f *Frame) {
	b, ok := f.Block()
	if !ok || b.Name != t.expected.next() || t.expected.full() {
		t.Fail(errTrunkMalformed)
		return
	}
	sink := t.Handler.ExpectBlock(ports, b)
	e := t.expected.add()
	*e = expectedBlock{sink: sink, size: uint64(b.Size), filled: e.filled[:0]}
	if sink == nil {
		t.Send(Ports{}, t.framer.Release(b.Name), channel.Now)
		t.expected.end(b.Name)
	}
}

// Landing implements channel.Handler.
func (t *Trunk) Landing(name, offset uint64, size int) ([]byte, channel.Landing) {
	e := t.expected.find(name)
	end := offset + uint64(size)
	switch {
	case name >= t.expected.next(): // the packet has overtaken its announcement
		return nil, channel.Later
	case e == nil || end < offset || end > e.size || e.filled.Covers(offset, end):
		return nil, channel.Discard
	case len(e.filled) >= maxBlockGaps && offset > 0 && !e.filled.Overlaps(offset-1, end+1):
		return nil, channel.Later
	}
	place, verdict := e.sink.Landing(int(offset), size)
	if verdict == channel.Direct && e.filled.Overlaps(offset, end) {
		verdict = channel.Verified
	}
	return place, verdict
}

// Landed implements channel.Handler.
func (t *Trunk) Landed(name, offset uint64, size int) {
	e := t.expected.find(name)
	e.filled.Add(offset, offset+uint64(size))
	e.sink.Landed(int(offset), size)
	if t.Conn != nil && e.filled.Covers(0, e.size) {
		t.Send(Ports{}, t.framer.Release(name), channel.Now)
		t.endExpected(name, true)
	}
}

func (t *Trunk) endExpected(name uint64, complete bool) {
	e := t.expected.find(name)
	sink := e.sink
	e.sink = nil
	t.expected.end(name)
	sink.End(complete)
}

// endBlocks is for a trunk whose connection has ended, and so reads and writes no block any more.
func (t *Trunk) endBlocks() {
	for t.sent.entries.Len() > 0 {
		t.endSent(t.sent.left + 1)
	}
	for t.expected.entries.Len() > 0 {
		t.endExpected(t.expected.left+1, false)
	}
}
