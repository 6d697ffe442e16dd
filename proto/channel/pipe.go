package channel

import (
	"math"
	"slices"
)

// A Pipe is a Channel in memory. It carries an endpoint's messages to itself.
// Nothing moves except in Deliver.
type Pipe struct {
	// Near is the handler of the side that writes, and Far that of the side that reads.
	Near, Far Handler
	// Record is the size of the largest record, Room the size at which the pipe is
	// Full, and Burst the most bytes of a transfer that one Deliver moves.
	Record, Room, Burst int

	queued, spare []byte
	confirmed     Position
	transfers     TransferQueue
	pool          TransferPool
	closed        bool
}

// Open does nothing: whoever makes a pipe calls Handler.Opened.
func (p *Pipe) Open() {}

// MaxRecord implements Channel.
func (p *Pipe) MaxRecord() int { return p.Record }

// Full implements Channel.
func (p *Pipe) Full() bool { return len(p.queued) >= p.Room }

// Reserve implements Channel.
func (p *Pipe) Reserve(int) []byte {
	p.queued = slices.Grow(p.queued, p.Record)
	return p.queued[len(p.queued):][:p.Record]
}

// Commit implements Channel.
func (p *Pipe) Commit(n int, _ Urgency) Position {
	p.queued = p.queued[:len(p.queued)+n]
	return p.confirmed + Position(len(p.queued))
}

// Adopt implements Channel. A pipe has no packets, so it takes a copy.
func (p *Pipe) Adopt(buffer []byte, start, end int, when Urgency) ([]byte, Position) {
	return buffer, p.Commit(copy(p.Reserve(end-start), buffer[start:end]), when)
}

// Confirmed implements Channel.
func (p *Pipe) Confirmed() Position { return p.confirmed }

// StartTransfer implements Channel.
func (p *Pipe) StartTransfer(id uint64, data []byte) Transfer {
	return p.transfers.Start(&p.pool, id, data)
}

// StopTransfer implements Channel.
func (p *Pipe) StopTransfer(name Transfer) { p.transfers.Stop(&p.pool, name) }

// Close implements Channel.
func (p *Pipe) Close(linger bool) {
	p.closed = true
	p.transfers.StopAll(&p.pool)
	if !linger {
		p.queued = nil
	}
}

// Pending reports whether Deliver has something to move.
func (p *Pipe) Pending() bool { return len(p.queued) > 0 || p.transfers.Front() != nil }

// Deliver hands the far side the queued records, and a burst of the oldest transfer.
func (p *Pipe) Deliver() {
	if records := p.queued; len(records) > 0 {
		wasFull := p.Full()
		p.queued, p.spare = p.spare[:0], p.queued
		p.confirmed += Position(len(records))
		p.Far.Consume(records)
		if wasFull && !p.closed {
			p.Near.Writable()
		}
	}
	if p.transfers.Front() != nil {
		p.moveBurst()
	}
}

func (p *Pipe) moveBurst() {
	t, offset, burst := p.transfers.Take(p.Burst, math.MaxInt)
	// Bytes that come in order never have to wait, so Later does not occur.
	if place, verdict := p.Far.Landing(t.ID, uint64(offset), len(burst)); verdict != Discard {
		copy(place, burst)
		p.Far.Landed(t.ID, uint64(offset), len(burst))
	}
}
