package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// minChallengeGap is the least time between two challenges of one connection.
const minChallengeGap = 10 * time.Millisecond

// A pathValidator finds out whether the peer can be reached at an address from which its
// packets have begun to come (RFC 9000, section 8.2). A source address can be forged, so
// nothing but challenges goes there until one is answered.
//
// It needs no timer: a peer that has moved gets no acknowledgements and so keeps sending,
// and each challenge is the answer to one of those packets. That also bounds what a forged
// source can have us send.
type pathValidator struct {
	candidate addrPair
	token     wire.PathToken
	nextAt    time.Duration // when the next challenge may go
}

// challenge reports whether to send a challenge on a path now, and returns its token.
// Challenges on one path share a token, so that a slow response still counts.
func (v *pathValidator) challenge(path addrPair, now, gap time.Duration, random func([]byte)) (wire.PathToken, bool) {
	if now < v.nextAt {
		return wire.PathToken{}, false
	}
	if path != v.candidate {
		v.candidate = path
		random(v.token[:])
	}
	v.nextAt = now + gap
	return v.token, true
}

// noteSource takes an authentic packet that has come from another address than the peer's.
// Only the newest packet counts, since an older one may have left before the peer's last
// move (RFC 9000, section 9.3).
func (c *Conn) noteSource(header *wire.Header, number packetNumber, d *device.Datagram) {
	if header.OtherPort || c.state == gone || number+1 < c.histories[header.Lane].next() {
		return
	}
	if c.validator == nil {
		c.validator = new(pathValidator)
	}
	s, path := c.station, addrsOf(d)
	token, due := c.validator.challenge(path, s.now, max(c.rtt.smoothed, minChallengeGap), s.config.Random)
	if due {
		c.sendPathFrame(path, wire.AppendChallenge(nil, token))
	}
}

// receivePathFrame answers a challenge on the path by which it came. A response validates
// the path of its challenge, whichever it came by (RFC 9000, sections 8.2.2 and 8.2.3).
func (c *Conn) receivePathFrame(frame wire.PathFrame, from addrPair) {
	v := c.validator
	switch {
	case frame.IsChallenge():
		c.sendPathFrame(from, wire.AppendResponse(nil, frame.Token()))
	case v != nil && v.token == frame.Token():
		c.migrate(v.candidate)
	}
}

// sendPathFrame sends a frame in a packet of its own, which is not acknowledged or resent.
func (c *Conn) sendPathFrame(to addrPair, frame []byte) {
	packet := make([]byte, wire.OrderedHeaderLen+len(frame)+sealLen)
	size := c.seal(packet, &wire.Header{Lane: wire.Ordered}, frame)
	c.station.sendTo(to, packet[:size])
	c.track(wire.Ordered, sentPacket{})
}

// migrate moves the connection to a path that has been validated.
func (c *Conn) migrate(to addrPair) {
	s, old := c.station, c.addr
	// The port search is filed under the old address, so it ends before that changes.
	c.endSurvey()
	s.byAddr.Remove(old, c)
	c.addr = to.remote
	s.byAddr.Add(c.addr, c)
	c.local = to.local
	c.validator = nil
	if c.answered == nil {
		to.local = netip.Addr{} // a dialer leaves its own address to the routing table
	}
	c.changePath(s.pathTo(to))
	// A new port alone is a NAT's doing, and the path is otherwise the same (RFC 9000, section 9.4).
	if old.Addr() != c.addr.Addr() {
		c.rtt = rtt{}
		c.congestion = newCongestion(int(c.session.peer.Backlog))
	}
	s.Stats.Migrations++
	if s.config.Moved != nil && c.state == open {
		s.config.Moved(c, old)
	}
}

// leaveLocalAddr lets the device pick our address, since the one that the peer dialed has
// gone from this host. The peer then sees us move.
func (c *Conn) leaveLocalAddr() {
	c.local = netip.Addr{}
	c.changePath(c.station.pathTo(addrPair{remote: c.addr}))
}

// changePath forgets what was known of the old path, and repeats at once what was lost on it.
func (c *Conn) changePath(path device.Path) {
	c.endSurvey()
	c.usePath(path)
	c.railway = railway{struckAt: c.station.now}
	c.icmp = icmpCheck{}
	for lane := range c.flights {
		f := &c.flights[lane]
		f.probes = 0
		f.probeDue = f.probeDue || f.inFlight > 0
	}
	c.ackDue = c.ackDue || c.owesAck()
	c.makeReady()
}

// usePath has the connection send on path, directly and from the station's own port.
func (c *Conn) usePath(path device.Path) {
	c.detour = detour{}
	c.moveHome(path)
}
