package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// After a "port unreachable", the peer is pinged icmpProbes times, at least icmpProbeGap
	// apart. Together they outlast the 400 ms after which a waiting peer pings us, which
	// reopens a firewall or shows its new address. They still leave a killed peer reported
	// within a second.
	icmpProbes   = 9
	icmpProbeGap = 50 * time.Millisecond

	// gsoTrust is how long the arrival of a GSO batch shows that no firewall rejects the next.
	gsoTrust = time.Second
)

// An icmpCheck decides whether a "port unreachable" means that the peer has ended. A firewall
// sends the same error, so it is only a reason to probe: the peer has ended if it then stays
// silent. No second error is needed, since Linux sends a host only six at once, and then
// one a second.
type icmpCheck struct {
	probesLeft int           // before the verdict
	mark       packetNumber  // of the first probe
	since      time.Duration // when the error came
	nextAt     time.Duration // zero while no check is running

	// localFault is why this host last refused to send a packet, since the peer last
	// acknowledged one. A time-out names it.
	localFault device.ICMPError
}

func (k *icmpCheck) running() bool { return k.nextAt != 0 }

// receiveBounce heeds an error only if it quotes a recent packet of a connection.
func (s *Station) receiveBounce(d *device.Datagram) {
	var hello wire.Hello
	var header wire.Header
	isHello := hello.Parse(d.Payload)
	isPacket := header.Parse(d.Payload)
	for _, c := range s.byAddr[d.Peer] {
		// Once welcomed, a bounced hello is old news: the peer has come up since.
		if isHello && c.dial != nil && c.session == nil && sameToken(hello.Echo(), c.dial.echo) {
			c.helloBounced(d.ICMP)
			return
		}
		if isPacket && c.sentLately(&header) {
			c.packetBounced(&header, d.ICMP)
			return
		}
	}
	s.Stats.Unknown++
}

// sentLately reports whether a header is that of a packet of ours, after which the peer has
// not been known to live.
func (c *Conn) sentLately(header *wire.Header) bool {
	f := &c.flights[header.Lane]
	next := f.next()
	number := wire.Expand(header.Number, next)
	oldest := max(firstNumber, f.ackedBelow[singly], f.ackedBelow[byTrain])
	return c.session != nil && header.Conn == c.session.peer.Conn &&
		number >= oldest && number < next && next-number <= 2*maxWindow
}

// helloBounced ends a dial, as TCP does. Our own firewall may only be limiting a rate, so
// a dial outlasts that.
func (c *Conn) helloBounced(why device.ICMPError) {
	if why == device.Filtered {
		c.icmp.localFault = why
		return
	}
	c.fail(bounceError(why))
}

func (c *Conn) packetBounced(header *wire.Header, why device.ICMPError) {
	switch {
	case why == device.Unreachable: // routes come back
	case why == device.NoSource && c.answered != nil && c.local.IsValid():
		c.leaveLocalAddr()
	case why != device.PortClosed:
		c.icmp.localFault = why
	case header.ViaKernel && c.station.now >= c.railway.trustedUntil:
		// On AF_XDP only GSO batches meet the peer's firewall, so this says nothing of the
		// peer, even if that is silent. What the batch held is sent again in single packets.
	case c.state == closing:
		c.remove()
	case !c.icmp.running() || c.answeredICMPCheck():
		c.icmp.probesLeft = icmpProbes
		c.icmp.mark = c.flights[wire.Ordered].next()
		c.icmp.since = c.station.now
		c.continueICMPCheck()
	}
}

// answeredICMPCheck reports whether the peer has lived since the error came. Its last packets
// may arrive a little after the error, so early ones count only if they acknowledge a probe.
func (c *Conn) answeredICMPCheck() bool {
	heardAt := max(c.histories[wire.Ordered].largestAt, c.histories[wire.Bulk].largestAt)
	return heardAt > c.icmp.since+icmpProbeGap || c.flights[wire.Ordered].ackedBelow[singly] > c.icmp.mark
}

// continueICMPCheck sends the next probe or gives the verdict. It counts probes rather than
// time, so that a freeze of our own is not held against the peer.
func (c *Conn) continueICMPCheck() {
	k := &c.icmp
	switch {
	case c.answeredICMPCheck():
		k.nextAt = 0
	case k.probesLeft == 0:
		c.fail(errPortClosed)
	default:
		k.probesLeft--
		k.nextAt = c.station.now + max(icmpProbeGap, c.rtt.smoothed/2)
		c.wakeBy(k.nextAt)
		c.ping()
	}
}
