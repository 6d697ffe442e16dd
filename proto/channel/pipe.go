package channel

import "slices"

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
	transfers     []pipeTransfer
	lastTransfer  Transfer
	closed        bool
}

type pipeTransfer struct {
	name       Transfer
	id, offset uint64
	rest       []byte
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
	p.lastTransfer++
	p.transfers = append(p.transfers, pipeTransfer{name: p.lastTransfer, id: id, rest: data})
	return p.lastTransfer
}

// StopTransfer implements Channel.
func (p *Pipe) StopTransfer(name Transfer) {
	p.transfers = slices.DeleteFunc(p.transfers, func(t pipeTransfer) bool { return t.name == name })
}

// Close implements Channel.
func (p *Pipe) Close(linger bool) {
	p.closed = true
	p.transfers = nil
	if !linger {
		p.queued = nil
	}
}

// Pending reports whether Deliver has something to move.
func (p *Pipe) Pending() bool { return len(p.queued) > 0 || len(p.transfers) > 0 }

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
	if len(p.transfers) > 0 {
		p.moveBurst()
	}
}

func (p *Pipe) moveBurst() {
	t := p.transfers[0]
	burst := t.rest[:min(len(t.rest), p.Burst)]
	p.transfers[0].offset += uint64(len(burst))
	p.transfers[0].rest = t.rest[len(burst):]
	if len(burst) == len(t.rest) {
		p.transfers = slices.Delete(p.transfers, 0, 1)
	}
	// Bytes that come in order never have to wait, so Later does not occur.
	if place, verdict := p.Far.Landing(t.id, t.offset, len(burst)); verdict != Discard {
		copy(place, burst)
		p.Far.Landed(t.id, t.offset, len(burst))
	}
}
