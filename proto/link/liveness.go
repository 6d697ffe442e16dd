package link

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxSweepGap is how often connections are checked for signs of life. A peer that an
// operation waits on is pinged within two sweeps of falling silent.
const maxSweepGap = 200 * time.Millisecond

// liveness is measured in the time between sweeps, each gap capped, so that time
// for which we ourselves were frozen does not count against the peer.
type liveness struct {
	heard, acked bool          // since the last sweep: any packet; a new acknowledgement
	awaiting     bool          // the last sweep found packets unacknowledged
	unanswered   time.Duration // how long they have been
	quiet        time.Duration // since the last packet
	doubts       int           // sweeps that heard the peer, since it acknowledged a packet or fell silent
}

func (s *Station) sweepGap() time.Duration { return min(maxSweepGap, s.config.PeerTimeout/8) }

// keepAliveGap is the silence after which an idle connection is pinged. A long PeerTimeout alone
// does not stretch it, or a death would long go unnoticed, and firewalls would forget the flow.
func (s *Station) keepAliveGap() time.Duration {
	return min(s.config.PeerTimeout, s.config.DialTimeout) / 4
}

// SetTimeouts replaces Config.PeerTimeout and Config.DialTimeout, for present connections too.
func (s *Station) SetTimeouts(peer, dial time.Duration) {
	s.config.PeerTimeout = peer
	s.config.DialTimeout = dial
}

func (s *Station) startSweeping() {
	if s.sweepAt == Never {
		s.sweepAt, s.sweptAt = s.now+s.sweepGap(), s.now
		s.deadline = min(s.deadline, s.sweepAt)
	}
}

func (s *Station) sweep() {
	elapsed := min(s.now-s.sweptAt, 2*s.sweepGap())
	s.offers.expire(s.now)
	s.searches.expire(s.now)
	for c := s.conns.Front(); c != nil; {
		next := c.node.Next()
		if c.state == dialing || c.state == open {
			c.checkRest(elapsed)
			c.checkLiveness(elapsed)
		}
		c = next
	}
	s.sweepAt = Never
	if s.conns.Len() > 0 || s.offers.byAge.Len() > 0 {
		s.startSweeping()
	}
}

func (c *Conn) checkLiveness(elapsed time.Duration) {
	l, timeout := &c.liveness, c.silenceLimit()
	if l.quiet += elapsed; l.heard {
		l.quiet = 0
	}
	if l.unanswered += elapsed; l.acked || !l.awaiting {
		l.unanswered = 0
	}
	if l.acked {
		c.tryLarger()
	}
	doubtful := l.doubt()
	l.heard, l.acked = false, false
	// A ping that stays due means a device that takes no packets.
	l.awaiting = c.state == dialing || c.inFlight() > 0 || c.flights[wire.Ordered].probeDue
	switch {
	case l.awaiting && l.unanswered >= timeout:
		c.fail(c.timeoutError())
	case !l.awaiting && (doubtful || l.quiet > 0 && (l.quiet >= c.station.keepAliveGap() || c.handler.Waiting())):
		l.awaiting = true
		c.ping()
	}
}

// doubt reports whether to ping a peer that gets only acknowledgements from us, which would
// not show that our port or our way has stopped working. One that misses them keeps probing.
func (l *liveness) doubt() bool {
	if l.acked || l.quiet > 2*maxProbeGap {
		l.doubts = 0
	} else if l.heard {
		l.doubts++
	}
	return l.doubts >= 2
}

// silenceLimit returns how long the connection's packets may go unanswered.
func (c *Conn) silenceLimit() time.Duration {
	if c.state == dialing {
		return c.station.config.DialTimeout
	}
	return c.station.config.PeerTimeout
}

func (c *Conn) timeoutError() error {
	timeout := c.silenceLimit()
	switch {
	case c.state == dialing:
		return fmt.Errorf("no answer for %v: check the address, and that no firewall drops UDP to or from it", timeout)
	case c.liveness.quiet < timeout/2:
		return fmt.Errorf("it is heard, but has acknowledged nothing for %v: check that the path to it carries UDP payloads of %d bytes", timeout, c.mtu.payload)
	}
	return fmt.Errorf("silent for %v: its host or the network is down; if it was only paused, raise PeerTimeout", timeout)
}

// receiveBounce believes an ICMP error only if it quotes a packet of this connection.
func (s *Station) receiveBounce(d *device.Datagram) {
	var hello wire.Hello
	var header wire.Header
	switch c := s.byAddr[d.Peer]; {
	case c == nil:
		s.Stats.Unknown++
	// Once welcomed, a bounced hello is old news: the peer has come up since.
	case c.dial != nil && c.session == nil && hello.Parse(d.Payload) && sameToken(hello.Echo(), c.dial.echo):
		if d.Bounce == device.PortClosed {
			c.fail(errNoListener)
		} else {
			c.fail(errUnreachable)
		}
	case d.Bounce == device.PortClosed && header.Parse(d.Payload) && c.sentLately(&header):
		c.fail(errPortClosed)
	default:
		s.Stats.Unknown++
	}
}

func (c *Conn) sentLately(header *wire.Header) bool {
	next := c.flights[header.Lane].next()
	number := wire.Expand(header.Number, next)
	return c.session != nil && header.Conn == c.session.peer.Conn &&
		number >= firstNumber && number < next && next-number <= 2*maxWindow
}

// sendReset tells a peer that we do not know the connection that it uses.
func (s *Station) sendReset(id wire.ConnID, to netip.AddrPort) {
	reset := wire.Reply{Kind: wire.KindReset, Conn: id, Token: s.tokens.token(id)}
	s.answerStranger(to, reset.Append(s.scratch[:0]))
}

func (s *Station) receiveReset(reset *wire.Reply, from netip.AddrPort) {
	switch c := s.byAddr[from]; {
	case c == nil || c.state < open || c.session.peer.Conn != reset.Conn:
		s.Stats.Unknown++
	case sameToken(reset.Token, c.session.peer.ResetToken):
		c.fail(errReset)
	default:
		s.Stats.Forged++
	}
}
