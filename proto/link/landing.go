package link

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// receiveBulk takes a run of the bulk lane, and returns how many of its packets were authentic.
// It opens them straight into the receive buffer where it can.
func (c *Conn) receiveBulk(run []cipherJob, d *device.Datagram) (opened int) {
	s := c.station
	header := &s.arrival.header
	place, verdict := c.landing(header.Transfer, header.Offset, plainLen(run))
	if verdict != channel.Direct {
		place = s.arrival.plain
	}
	layOut(run, place)
	opened = c.session.opener.open(wire.Bulk, run)
	if opened > 0 {
		authentic := run[:opened]
		c.onAuthenticBulk(authentic, place[:plainLen(authentic)], verdict == channel.Direct, d)
	}
	clear(run) // They may point into the user's buffer.
	return opened
}

func (c *Conn) landing(transfer, offset uint64, size int) ([]byte, channel.Landing) {
	if c.state != open || size == 0 {
		return nil, channel.Discard
	}
	return c.handler.Landing(transfer, offset, size)
}

// onAuthenticBulk takes a run and its plaintext, which may be in its place already.
func (c *Conn) onAuthenticBulk(run []cipherJob, data []byte, inPlace bool, d *device.Datagram) {
	s := c.station
	header := &s.arrival.header
	s.countReceived(len(run))
	c.noteArrival(run)
	c.liveness.onPacket()
	if d.Peer != c.Addr() {
		c.onNewSource(header, run[0].Number, d)
	}
	switch {
	case inPlace:
		s.carried++
		c.handler.Landed(header.Transfer, header.Offset, len(data))
	case !c.copyToPlace(header.Transfer, header.Offset, data):
		s.Stats.Deferred += uint64(c.early.keep(&s.segments, header, run))
		return
	}
	c.scheduleAck(wire.Bulk, run, ackDelay)
}

// copyToPlace gives the handler authentic bytes, and reports false if it cannot place them now.
// It asks afresh, since a forged packet may have spoiled the verdict on a whole run.
func (c *Conn) copyToPlace(transfer, offset uint64, data []byte) bool {
	place, verdict := c.landing(transfer, offset, len(data))
	if verdict == channel.Direct || verdict == channel.Verified {
		copy(place, data)
		c.station.carried++
		c.handler.Landed(transfer, offset, len(data))
	}
	return verdict != channel.Later
}

// earlyPieces holds bulk packets that could not be placed, mostly because they have overtaken the record
// that announces them. They are not acknowledged until they are placed, so any may be dropped.
type earlyPieces struct{ fifo.Queue[earlyPiece] }

type earlyPiece struct {
	number   packetNumber
	transfer uint64
	bytes    *segment
}

// keep stashes the packets of a run, and returns for how many it had no room.
func (e *earlyPieces) keep(p *segmentPool, header *wire.Header, run []cipherJob) (dropped int) {
	offset := header.Offset
	for i := range run {
		if e.Len() == connStash || p.stashed == stashSegments {
			return len(run) - i
		}
		e.Push(earlyPiece{number: run[i].Number, transfer: header.Transfer, bytes: p.stash(offset, run[i].Plain)})
		offset += uint64(len(run[i].Plain))
	}
	return 0
}

// dropFirst frees the first piece, if there is one.
func (e *earlyPieces) dropFirst(p *segmentPool) {
	if e.Len() > 0 {
		p.unstash(e.Pop().bytes)
	}
}

func (e *earlyPieces) clear(p *segmentPool) {
	for e.Len() > 0 {
		e.dropFirst(p)
	}
}

// landEarlyPieces offers the handler the stashed pieces again, now that it has had more records.
func (c *Conn) landEarlyPieces() {
	for c.early.Len() > 0 {
		piece := *c.early.At(0)
		if !c.copyToPlace(piece.transfer, piece.bytes.offset, piece.bytes.data) {
			return
		}
		c.early.dropFirst(&c.station.segments)
		_, fresh := c.acks.lanes[wire.Bulk].expand(uint32(piece.number))
		if fresh {
			c.acknowledge(wire.Bulk, piece.number, 1, 0)
		}
	}
}
