package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A packer builds a connection's packets by the run: it reserves frames on a path, writes their
// headers, seals them all, and commits them. Only then does it record the run, since a reply's
// latency ends with the commit. The connections of a station share one packer.
type packer struct {
	untimed *sentPackets // the lane whose last packet has no send time yet
	frames  [Batch][]byte
	jobs    [Batch]cipherJob
	head    []byte // the frames that start each ordered packet of a run
}

// sendUntimed sends an ordered run, whose send time the next onTime sets.
func (p *packer) sendUntimed(c *Conn) {
	sent := p.sendOrdered(c, false)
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

// sendRun sends a run on a lane, and returns its number of packets. That is zero if the device has no frame.
func (p *packer) sendRun(c *Conn, lane wire.Lane, gso bool) int {
	if lane == wire.Bulk {
		return p.sendBulk(c, gso)
	}
	return p.sendOrdered(c, gso)
}

// sendOrdered sends the ACKs that are owed, with the stream's next bytes if they may go and fit.
func (p *packer) sendOrdered(c *Conn, gso bool) int {
	s := c.station
	owed := c.acks.appendOwed(p.head[:0], s.now)
	if !c.out.ready() || !c.maySendOrdered() {
		return p.sendAcks(c, owed, c.recovery.lanes[wire.Ordered].probeDue)
	}
	acks := owed
	if c.feedback.repeats > 0 {
		acks = c.feedback.appendTo(owed, c.paths.mtu.maxSegment)
	}
	bytes, g := c.out.next()
	data := span{offset: bytes.Start, size: int(bytes.End - bytes.Start), stride: c.paths.mtu.maxSegment}
	head := acks[:len(acks)+wire.StreamHeaderLen]
	room := c.paths.mtu.maxSegment + wire.MinAckLen - len(acks)
	padding := c.paddingBeforeBulk(len(head) + data.size)
	switch {
	case padding > 0:
		gso = true
		head = wire.AppendPadding(acks, padding)[:len(head)+padding]
	case gso && len(acks) <= channel.Headroom:
		data.stride = min(data.stride, room)
	case !gso && len(c.out.lost) == 0:
		data.cutAtSegments(g)
	}
	if min(data.size, data.stride) > room {
		return p.sendAcks(c, owed, false)
	}
	overhead := wire.OrderedHeaderLen + len(head) + c.session.sealer.trailerLen()
	path := c.paths.pathFor(gso)
	n := p.reserve(path, &data, overhead, c.runLimit(wire.Ordered, gso, data.size, data.stride))
	if n == 0 {
		return 0
	}
	unhurried := s.Unhurried && c.out.segments.Len() <= maxUnhurried
	g = p.addStream(&data, g, head, unhurried, n)
	more := data.offset+uint64(data.size) < c.out.end || c.bulk.Front() != nil
	p.putHeaders(c, &wire.Header{ViaKernel: gso, OtherPort: c.paths.steered()}, n, 0)
	c.askForAcks(wire.Ordered, p.frames[:n], more)
	p.commit(c, path, wire.Ordered, n, gso && padding == 0 || !more && s.queue.ready.Len() == 1)

	if data.offset < c.out.sent {
		s.Stats.Resent += uint64(n)
	}
	s.carried += uint64(n)
	if len(acks) > len(owed) {
		c.feedback.onSent()
	}
	c.acks.onSent()
	c.out.onSent(&data, g)
	c.onSent(wire.Ordered, &data, overhead, gso, unhurried)
	return n
}

// cutAtSegments shortens a span that starts in g, so that each of its packets lies within one segment.
func (s *span) cutAtSegments(g *segment) {
	s.stride = min(s.stride, int(g.end()-s.offset))
	end := s.offset + uint64(s.size)
	for range Batch {
		next := g.node.Next()
		if next == nil || next.end() > end || len(next.data) > s.stride || int(g.end()-max(g.offset, s.offset)) != s.stride {
			break
		}
		g = next
	}
	s.size = min(s.size, int(g.end()-s.offset))
}

// reserve takes frames for up to limit packets of data, and shortens data to what they hold.
func (p *packer) reserve(path device.Path, data *span, overhead, limit int) int {
	data.stride = min(data.stride, data.size)
	n := path.Reserve(p.frames[:limit], overhead+data.stride)
	if n > 0 {
		data.size = min(data.size, n*data.stride)
		p.frames[n-1] = p.frames[n-1][:overhead+data.size-(n-1)*data.stride]
	}
	return n
}

// addStream sets the plaintext of n packets to head and their part of data, which starts in g.
// It returns the segment in which the last packet starts.
func (p *packer) addStream(data *span, g *segment, head []byte, unhurried bool, n int) *segment {
	for i := range n {
		bytes := data.bytes(i, i+1)
		size := int(bytes.End - bytes.Start)
		g = g.find(bytes.Start)
		var plain []byte
		if bytes.Start == g.offset && size <= len(g.data) && len(head) <= channel.Headroom {
			plain = g.withHead(len(head), size)
		} else {
			plain = p.frames[i][wire.OrderedHeaderLen:][:len(head)+size]
			g.read(plain[len(head):], bytes.Start)
		}
		frame := plain[copy(plain, head[:len(head)-wire.StreamHeaderLen]):]
		wire.PutStreamHeader(frame, uint32(bytes.Start))
		if unhurried {
			wire.MarkUnhurried(frame)
		}
		p.jobs[i].Plain = plain
	}
	return g
}

// sendAcks sends a packet with no data, with feedback if that fits. Only one with a ping is in flight.
func (p *packer) sendAcks(c *Conn, acks []byte, ping bool) int {
	s := c.station
	body := c.feedback.appendTo(acks, c.paths.mtu.maxSegment)
	if ping {
		body = wire.AppendPing(body)
	}
	size := wire.OrderedHeaderLen + len(body) + c.session.sealer.trailerLen()
	if c.paths.current.Reserve(p.frames[:1], size) == 0 {
		return 0
	}
	p.jobs[0].Plain = body
	p.putHeaders(c, &wire.Header{AckNow: ping, OtherPort: c.paths.steered()}, 1, 0)
	p.commit(c, c.paths.current, wire.Ordered, 1, c.out.tail == nil && c.bulk.Front() == nil && s.queue.ready.Len() == 1)
	if len(acks) > 0 {
		c.feedback.onSent()
	}
	c.acks.onSent()
	if ping {
		// Nothing waits for a ping's ACK, and an idle peer is slow to wake.
		c.onSent(wire.Ordered, &span{}, size, false, true)
	} else {
		s.Stats.AcksSent++
		c.recovery.lanes[wire.Ordered].skip()
	}
	return 1
}

// sendBulk sends the next bytes of a transfer or, as a PTO probe with nothing to repeat, an empty packet.
func (p *packer) sendBulk(c *Conn, gso bool) int {
	s := c.station
	overhead := wire.BulkHeaderLen + c.session.sealer.trailerLen()
	data := span{stride: c.bulkStride()}
	if c.bulkReady() {
		data.size = c.bulk.available()
	}
	path := c.paths.pathFor(gso)
	n := p.reserve(path, &data, overhead, c.runLimit(wire.Bulk, gso, data.size, data.stride))
	if n == 0 {
		return 0
	}
	header := wire.Header{Lane: wire.Bulk, ViaKernel: gso, OtherPort: c.paths.steered()}
	if c.bulk.lost.Len() > 0 {
		s.Stats.Resent += uint64(n)
	}
	var rest []byte
	if data.size > 0 {
		t, offset := c.bulk.take(data.size)
		data.transfer = t.Name
		data.offset = uint64(offset)
		header.Transfer = t.ID
		header.Offset = data.offset
		rest = t.Data[offset:][:data.size]
	}
	for i := range n {
		size := min(len(rest), data.stride)
		p.jobs[i].Plain = rest[:size]
		rest = rest[size:]
	}
	p.putHeaders(c, &header, n, data.stride)
	c.askForAcks(wire.Bulk, p.frames[:n], c.bulk.Front() != nil || c.bulkReady() || c.out.ready())
	p.commit(c, path, wire.Bulk, n, gso)
	clear(p.jobs[:n]) // They point into the user's buffer.

	s.Stats.BulkSent += uint64(n)
	s.carried += uint64(n)
	c.onSent(wire.Bulk, &data, overhead, gso, false)
	return n
}

// putHeaders completes a header with what the connection knows, and starts the first n frames with it.
// They take the lane's next numbers, which the caller must use up before it builds another packet.
func (p *packer) putHeaders(c *Conn, header *wire.Header, n, stride int) {
	first := c.recovery.lanes[header.Lane].next
	header.Conn = c.session.peer.Conn
	header.Number = uint32(first)
	header.Closing = c.state == closing
	header.RSSMiss = c.paths.reporter.missesQueue()
	header.PutRun(p.frames[:n], stride)
	for i := range n {
		p.jobs[i].Frame = p.frames[i]
		p.jobs[i].Number = first + uint64(i)
	}
}

// commit seals n packets and hands them to the device. They leave at once if the caller says so, or
// if they are many, so that the peer can open them while we seal the next.
func (p *packer) commit(c *Conn, path device.Path, lane wire.Lane, n int, flush bool) {
	c.session.sealer.seal(lane, p.jobs[:n])
	path.Commit(p.frames[:n])
	if flush || n > laneTurn {
		c.station.network.Flush()
	}
	c.station.Stats.PacketsSent += uint64(n)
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
	p.putUnacknowledged(c, body, r.sourcePort != 0)
	r.path.Commit(p.frames[:1])
	c.paths.onFrameSent()
	return true
}

// sendTo sends a frame at once to any address, in a packet that is not acknowledged or resent.
func (p *packer) sendTo(c *Conn, to addrPair, frame []byte) {
	p.frames[0] = make([]byte, wire.OrderedHeaderLen+len(frame)+c.session.sealer.trailerLen())
	p.putUnacknowledged(c, frame, false)
	c.station.network.SendTo(to.remote, to.local, p.frames[0])
}

// putUnacknowledged seals body in the first frame, as a packet that takes another route than the connection's.
func (p *packer) putUnacknowledged(c *Conn, body []byte, otherPort bool) {
	p.jobs[0].Plain = body
	p.putHeaders(c, &wire.Header{OtherPort: otherPort}, 1, 0)
	c.session.sealer.seal(wire.Ordered, p.jobs[:1])
	c.station.Stats.PacketsSent++
	c.recovery.lanes[wire.Ordered].skip()
}
