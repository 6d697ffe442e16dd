package link

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxKeepAliveGap bounds the pause between pings of an idle peer, however long the time-outs are.
// NATs and firewalls forget a UDP flow after as little as 30 s (RFC 9000, section 10.1.2).
const maxKeepAliveGap = 15 * time.Second

// liveness is measured by the sweeper's clock.
type liveness struct {
	checkedAt    time.Duration
	heard, acked bool          // since the last sweep: any packet; a new acknowledgement
	awaiting     bool          // the last sweep found packets unacknowledged
	unanswered   time.Duration // how long they have been
	quiet        time.Duration // since the last packet
	doubts       int           // sweeps that heard the peer, since it acknowledged a packet or fell silent
}

// keepAliveGap is the silence after which an idle connection is pinged. A long PeerTimeout alone
// does not stretch it, or a death would long go unnoticed, and firewalls would forget the flow.
func (s *Station) keepAliveGap() time.Duration {
	return min(s.config.PeerTimeout/4, s.config.DialTimeout/4, maxKeepAliveGap)
}

// SetTimeouts replaces Config.PeerTimeout and Config.DialTimeout, for present connections too.
func (s *Station) SetTimeouts(peer, dial time.Duration) {
	s.config.PeerTimeout = peer
	s.config.DialTimeout = dial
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
		c.icmp.localFault = device.NoICMP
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
	case c.icmp.localFault != device.NoICMP:
		return fmt.Errorf("no answer for %v: %w", timeout, bounceError(c.icmp.localFault))
	case c.state == dialing:
		return fmt.Errorf("no answer for %v: check the address, and that no firewall drops UDP to or from it", timeout)
	case c.liveness.quiet < timeout/2:
		return fmt.Errorf("it is heard, but has acknowledged nothing for %v: check that the path to it carries UDP payloads of %d bytes", timeout, c.mtu.payload)
	}
	return fmt.Errorf("silent for %v: its host or the network is down; if it was only paused, raise PeerTimeout", timeout)
}

// sendReset tells a peer that we do not know the connection that it uses.
func (s *Station) sendReset(id wire.ConnID, to addrPair) {
	if s.resets.allow(s.now) {
		reset := wire.Reply{Kind: wire.KindReset, Conn: id, Token: s.tokens.token(id)}
		s.sendTo(to, reset.Append(s.scratch[:0]))
	}
}

func (s *Station) receiveReset(reset *wire.Reply, from netip.AddrPort) {
	c := s.byAddr.Find(from, func(c *Conn) bool { return c.state >= open && c.session.peer.Conn == reset.Conn })
	switch {
	case c == nil:
		s.Stats.Unknown++
	case sameToken(reset.Token, c.session.peer.ResetToken):
		c.fail(errReset)
	default:
		s.Stats.Forged++
	}
}
