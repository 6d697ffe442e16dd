package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// After a "port unreachable", the peer is pinged icmpProbes times, at least icmpProbeGap
// apart. Together they outlast the 400 ms after which a waiting peer pings us, which
// reopens a firewall or shows its new address. They still leave a killed peer reported
// within a second.
const (
	icmpProbes   = 9
	icmpProbeGap = 50 * time.Millisecond
)

// An icmpCheck decides whether a "port unreachable" means that the peer has ended. A firewall
// sends the same error, so it is only a reason to ping: the peer has ended if it then stays
// silent. No second error is needed, since Linux sends a host only six at once, and then
// one a second. The zero value is a check that is not running.
type icmpCheck struct {
	pings     int
	firstPing packetNumber
	since     time.Duration // when the error came
	nextAt    time.Duration
}

func (k *icmpCheck) running() bool { return k.nextAt != 0 }

// answered reports whether the peer has lived since the error came. Its last packets may
// arrive a little after the error, so early ones count only if they acknowledge a ping.
func (k *icmpCheck) answered(acks *ackState, r *recovery) bool {
	heardAt := max(acks.lanes[wire.Ordered].largestAt, acks.lanes[wire.Bulk].largestAt)
	return heardAt > k.since+icmpProbeGap || r.lanes[wire.Ordered].ackedBelow[0] > k.firstPing
}

// nextPing reports false once the peer has had all its pings. The check counts pings rather
// than time, so that a freeze of our own is not held against the peer.
func (k *icmpCheck) nextPing(now, rtt time.Duration) bool {
	k.pings++
	k.nextAt = now + max(icmpProbeGap, rtt/2)
	return k.pings <= icmpProbes
}

// receiveICMP acts on an error only if it quotes a recent hello or packet of a connection.
func (s *Station) receiveICMP(d *device.Datagram) {
	var hello wire.Hello
	var header wire.Header
	isHello := hello.Parse(d.Payload)
	isPacket := header.Parse(d.Payload)
	for _, c := range s.conns.byAddr[d.Peer] {
		// Once a dial has been welcomed, an error for its hello is stale: the peer has come up since.
		if isHello && c.dial != nil && c.session == nil && sameToken(hello.Echo(), c.dial.echo) {
			if c.dial.outlasts(d.ICMP, s.now) {
				c.liveness.onLocalFault(d.ICMP)
			} else {
				c.fail(icmpCauses[d.ICMP])
			}
			return
		}
		sent := &c.recovery.lanes[header.Lane]
		ours := isPacket && c.session != nil && header.Conn == c.session.peer.Conn
		if ours && sent.isRecent(wire.Expand(header.Number, sent.next)) {
			c.onICMP(&header, d.ICMP)
			return
		}
	}
	s.Stats.Unknown++
}

func (c *Conn) onICMP(quoted *wire.Header, why device.ICMPError) {
	now := c.station.now
	switch {
	case why == device.Unreachable: // routes come back
	case why == device.NoSource && c.answered != nil && c.paths.local.IsValid():
		// The address that the peer dialed has left this host. The device picks another, and the peer sees us move.
		c.changePath(addrPair{remote: c.Addr()})
	case why != device.PortClosed:
		c.liveness.onLocalFault(why)
	case quoted.ViaKernel && now >= c.paths.gso.trustedUntil:
		// On AF_XDP only GSO batches meet the peer's firewall, so this says nothing of the
		// peer, even if that is silent. What the batch held is sent again without GSO.
	case c.state == closing:
		c.remove()
	case !c.icmp.running() || c.icmp.answered(&c.acks, &c.recovery):
		c.icmp = icmpCheck{firstPing: c.recovery.lanes[wire.Ordered].next, since: now}
		c.continueICMPCheck(now)
	}
}

func (c *Conn) continueICMPCheck(now time.Duration) {
	if c.icmp.answered(&c.acks, &c.recovery) {
		c.icmp = icmpCheck{}
		return
	}
	pingsLeft := c.icmp.nextPing(now, c.recovery.rtt.smoothed)
	if !pingsLeft {
		c.fail(errPortClosed)
		return
	}
	c.wakeBy(c.icmp.nextAt)
	c.ping()
}
