package link

import (
	"crypto/aes"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

// A lone message of splitGSOBatch packets or more goes as two batches, so that the peer opens the first
// while we seal the second. The first is the longer, since nothing overlaps the opening of the second.
const splitGSOBatch = 16

// A packer builds a connection's packets by the batch: it reserves frames on a path, writes
// their headers, seals them all, and commits them. The connections of a station share one.
type packer struct {
	untimed  *sentPackets // the lane whose last packet has no send time yet
	n        int          // packets built and not committed
	flush    bool         // the last of them ends all that the station has to send
	lastSize int          // of the last packet of the GSO batch being sent, or zero
	frames   [Batch][]byte
	jobs     [Batch]cipherJob
}

// sendUntimed sends one ordered packet, whose send time the next onTime sets.
func (p *packer) sendUntimed(c *Conn) {
	sent := p.sendBatch(c, wire.Ordered, false, 1)
	if sent > 0 {
		p.untimed = &c.recovery.lanes[wire.Ordered]
	}
}

func (p *packer) onTime(now time.Duration) {
	if p.untimed != nil {
		p.untimed.correctSendTime(now)
		p.untimed = nil
	}
}

// sendGSO sends up to budget packets of new data as a GSO batch, and returns their number.
func (p *packer) sendGSO(c *Conn, lane wire.Lane, budget int) (sent int) {
	if lane == wire.Ordered && c.out.whole >= splitGSOBatch && c.recovery.inFlight() <= 1 {
		budget = min(budget, c.out.whole*5/8+1)
		defer c.station.network.Flush()
	}
	p.lastSize = 0
	for sent < budget && c.hasNewData(lane) {
		n := p.sendBatch(c, lane, true, budget-sent)
		if n == 0 {
			break
		}
		sent += n
	}
	return sent
}

// sendBatch sends up to budget packets of a lane in one reservation, and returns their number.
func (p *packer) sendBatch(c *Conn, lane wire.Lane, gso bool, budget int) int {
	path := c.paths.current
	if gso {
		path = c.paths.batches
	}
	trailer := c.session.sealer.trailerLen()
	body := c.paths.mtu.payload - wire.OrderedHeaderLen - sealLen
	if lane == wire.Bulk {
		// Whole cipher blocks seal faster than the few more bytes that would fit.
		body = (c.paths.mtu.payload - wire.BulkHeaderLen - trailer) &^ (aes.BlockSize - 1)
	}
	reserved := path.Reserve(p.frames[:min(budget, batchLen(c, lane))], lane.HeaderLen()+body+trailer)
	for p.n < reserved && (p.n == 0 || continues(c, lane, gso)) {
		var packet sentPacket
		if lane == wire.Bulk {
			p.buildBulk(c, &packet, gso, body)
		} else {
			p.buildOrdered(c, &packet, gso, body)
		}
		if reserved == 1 {
			// A lone packet is recorded after it has left, since a reply's latency ends there.
			p.commit(c, path, lane)
			p.record(c, lane, &packet, gso)
			return 1
		}
		p.record(c, lane, &packet, gso)
	}
	return p.commit(c, path, lane)
}

// continues reports whether the next packet belongs in the same batch. Without GSO, the lanes alternate.
func continues(c *Conn, lane wire.Lane, gso bool) bool {
	if gso {
		return c.hasNewData(lane)
	}
	next, ok := c.nextLane()
	return ok && next == lane
}

// batchLen estimates how many packets a lane can send in a row. What is resent goes one packet at
// a time, since GSO may take over after it.
func batchLen(c *Conn, lane wire.Lane) int {
	queued := c.out.unsentLen()
	if lane == wire.Bulk {
		queued = c.bulk.Unsent()
	}
	if queued <= c.paths.mtu.maxSegment || !c.hasNewData(lane) {
		return 1
	}
	return min((queued-1)/c.paths.mtu.maxSegment+1, c.recovery.window-c.recovery.inFlight())
}

// buildOrdered adds a packet with the ACKs that are owed, and with a segment or a ping if one is due.
func (p *packer) buildOrdered(c *Conn, packet *sentPacket, gso bool, room int) {
	s := c.station
	body := c.acks.appendOwed(p.frames[p.n][wire.OrderedHeaderLen:][:0], s.now)
	if len(body) == 0 && gso { // so that all packets of the batch have the size of the first
		body = c.acks.lanes[wire.Ordered].appendLastRun(body, wire.Ordered, s.now)
	}
	var g *segment
	if c.out.ready() && c.recovery.maySendOrdered() {
		g = c.out.peek(&s.segments, c.paths.mtu.maxSegment)
	}
	switch head := len(body) + wire.StreamHeaderLen; {
	case g != nil && head <= channel.Headroom && head+len(g.data) <= room:
		body = g.framed(body)
		if s.Unhurried && c.out.segments.Len() <= maxUnhurried {
			wire.MarkUnhurried(body[head-wire.StreamHeaderLen:])
			packet.unhurried = true
		}
		packet.content.segment = g
		packet.inFlight = true
	case g == nil && c.recovery.lanes[wire.Ordered].probeDue:
		body = wire.AppendPing(body)
		packet.unhurried = true // Nothing waits for it, and an idle peer is slow to wake.
		packet.inFlight = true
	default: // any segment follows in a packet of its own
		s.Stats.AcksSent++
	}
	more := packet.content.segment != c.out.tail || c.bulk.Front() != nil
	p.flush = !more && s.queue.ready.Len() == 1
	header := wire.Header{AckNow: packet.inFlight && c.wantsAck(wire.Ordered, more), ViaKernel: gso, OtherPort: c.paths.steered()}
	packet.Size = p.add(c, &header, body)
}

// buildBulk adds a packet with a piece or, as a PTO probe with nothing to repeat, an empty one.
func (p *packer) buildBulk(c *Conn, packet *sentPacket, gso bool, room int) {
	header := wire.Header{Lane: wire.Bulk, ViaKernel: gso, OtherPort: c.paths.steered()}
	var body []byte
	if c.bulk.ready() {
		t, piece, again := c.bulk.take(room)
		header.Transfer = t.ID
		header.Offset = uint64(piece.offset)
		body = t.Data[piece.offset:][:piece.size]
		packet.content.piece = piece
		if again {
			c.station.Stats.Resent++
		}
	}
	c.station.Stats.BulkSent++
	header.AckNow = c.wantsAck(wire.Bulk, c.bulk.ready() || c.out.ready())
	packet.inFlight = true
	packet.Size = p.add(c, &header, body)
}

// add puts a header in the next frame and returns the packet's size. It takes the lane's next
// number, which onSent must use up before the next call. body must not change until it is sealed.
func (p *packer) add(c *Conn, header *wire.Header, body []byte) int {
	number := c.recovery.lanes[header.Lane].next()
	header.Conn = c.session.peer.Conn
	header.Number = uint32(number)
	header.Closing = c.state == closing
	header.RSSMiss = c.paths.reporter.missesQueue()
	frame := p.frames[p.n][:header.Len()+len(body)+c.session.sealer.trailerLen()]
	header.Put(frame)
	p.frames[p.n] = frame
	p.jobs[p.n] = cipherJob{Frame: frame, Plain: body, Number: number}
	p.n++
	return len(frame)
}

// commit seals the packets that were added, hands them to the device, and returns their number.
func (p *packer) commit(c *Conn, path device.Path, lane wire.Lane) int {
	n := p.n
	if n == 0 {
		return 0
	}
	c.session.sealer.seal(lane, p.jobs[:n])
	path.Commit(p.frames[:n])
	if p.flush {
		c.station.network.Flush()
	}
	clear(p.jobs[:n]) // they point into the buffers of transfers, which are the user's
	p.n = 0
	p.flush = false
	return n
}

// record tells the connection's mechanisms of a packet from buildOrdered or buildBulk.
func (p *packer) record(c *Conn, lane wire.Lane, packet *sentPacket, gso bool) {
	if lane == wire.Ordered {
		c.acks.onSent()
	}
	if packet.content.segment != nil || lane == wire.Bulk {
		c.station.carried++
	}
	again := packet.content.segment != nil && c.out.onSent()
	if again {
		c.station.Stats.Resent++
	}
	if gso {
		// A packet that is larger than the one before it starts a new batch in the device.
		packet.Batch = congestion.BatchFirst
		if packet.Size <= p.lastSize {
			packet.Batch = congestion.BatchRest
		}
		p.lastSize = packet.Size
		c.station.Stats.InTrains++
	}
	c.onSent(lane, packet)
}

// sendProbing sends the next path probe or report, unless its path has no frame.
// These are not acknowledged, and need no room in the window.
func (p *packer) sendProbing(c *Conn) bool {
	var buffer [wire.ReportLen]byte
	frame, r := c.paths.appendFrame(buffer[:0])
	overhead := wire.OrderedHeaderLen + c.session.sealer.trailerLen()
	size := max(r.size, overhead+len(frame))
	reserved := r.path.Reserve(p.frames[:1], size)
	if reserved == 0 {
		return false
	}
	body := p.frames[0][wire.OrderedHeaderLen:][:size-overhead]
	clear(body[copy(body, frame):])
	p.add(c, &wire.Header{OtherPort: r.sourcePort != 0}, body)
	p.commit(c, r.path, wire.Ordered)
	c.onSent(wire.Ordered, &sentPacket{})
	c.paths.onFrameSent()
	return true
}

// sendTo sends a frame at once to any address, in a packet that is not acknowledged or resent.
func (p *packer) sendTo(c *Conn, to addrPair, frame []byte) {
	p.frames[0] = make([]byte, wire.OrderedHeaderLen+len(frame)+sealLen)
	p.add(c, &wire.Header{}, frame)
	p.n = 0
	c.session.sealer.seal(wire.Ordered, p.jobs[:1])
	c.station.network.SendTo(to.remote, to.local, p.frames[0])
	c.onSent(wire.Ordered, &sentPacket{})
}
