package link

import (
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

// challenge returns the frame to send now on a path that is not the connection's, or nil.
// Challenges on one path share a token, so that a slow response still counts.
func (m *pathManager) challenge(path addrPair, now time.Duration, random func([]byte)) []byte {
	if m.validator == nil {
		m.validator = new(pathValidator)
	}
	v := m.validator
	if now < v.nextAt {
		return nil
	}
	if path != v.candidate {
		v.candidate = path
		random(v.token[:])
	}
	v.nextAt = now + max(m.rtt.smoothed, minChallengeGap)
	return wire.AppendChallenge(nil, v.token)
}

// onResponse returns the path that a response validates, whichever it came by (RFC 9000, section 8.2.3).
func (m *pathManager) onResponse(token wire.PathToken) (path addrPair, valid bool) {
	v := m.validator
	if v == nil || v.token != token {
		return addrPair{}, false
	}
	m.validator = nil
	return v.candidate, true
}

// onNewSource takes an authentic packet from another address than the peer's. Only the newest
// packet counts, since an older one may have left before the peer's last move (RFC 9000, section 9.3).
func (c *Conn) onNewSource(header *wire.Header, number packetNumber, d *device.Datagram) {
	if header.OtherPort || c.state == gone || number+1 < c.acks.lanes[header.Lane].next() {
		return
	}
	s := c.station
	frame := c.paths.challenge(addrsOf(d), s.now, s.config.Random)
	if frame != nil {
		s.packer.sendTo(c, addrsOf(d), frame)
	}
}

// receivePathFrame answers a challenge on the path by which it came (RFC 9000, section 8.2.2),
// and follows the peer on a valid response.
func (c *Conn) receivePathFrame(frame wire.PathFrame, from addrPair) {
	s := c.station
	if frame.IsChallenge() {
		s.packer.sendTo(c, from, wire.AppendResponse(nil, frame.Token()))
		return
	}
	to, valid := c.paths.onResponse(frame.Token())
	if !valid {
		return
	}
	old := c.Addr()
	c.changePath(to)
	s.conns.move(c, old)
	s.Stats.Migrations++
	if s.config.Moved != nil && c.state == open {
		s.config.Moved(c, old)
	}
}

// changePath forgets what was known of the old path, and repeats at once what was lost on it.
func (c *Conn) changePath(to addrPair) {
	// A new port alone is a NAT's doing, and the route is the same (RFC 9000, section 9.4).
	newHost := to.remote.Addr() != c.Addr().Addr()
	c.recovery.onNewPath(newHost)
	if newHost {
		c.restartCongestion(c.paths.mtu.payload)
	}
	c.paths.connect(to, c.answered != nil, c.station.now)
	c.icmp = icmpCheck{}
	c.liveness.onLocalFault(device.NoICMP)
	c.acks.stopDelaying()
	c.makeReady()
}
