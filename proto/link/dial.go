package link

import (
	"net/netip"
	"time"

	"github.com/flynn/noise"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/proto/wire"
)

// The pause before a hello is repeated doubles between these bounds.
const (
	firstHelloRetry = 10 * time.Millisecond
	lastHelloRetry  = 500 * time.Millisecond
)

// resetTime is how long a dial disregards "host unreachable". A peer that attaches its XDP
// program may reset its link, and answers no ARP until the link has been negotiated anew.
const resetTime = 10 * time.Second

// A dial is the initiator's side of a handshake. The hello is repeated until a sealed
// packet arrives, not just a welcome: the peer may have forgotten its half-open connection
// by the time that we answer, and then makes another.
type dial struct {
	ephemeral noise.DHFunc
	hello     []byte
	echo      wire.Token // of the hello
	welcomed  wire.Token // the start of the welcome that the session came from
	retry     backoff.Delay
	retryAt   time.Duration
	began     time.Duration
}

// outlasts reports whether the dial goes on after an ICMP error for its hello. Our own
// firewall may only limit a rate, and a peer may be resetting its link.
func (d *dial) outlasts(why device.ICMPError, now time.Duration) bool {
	return why == device.Filtered || why == device.Unreachable && now-d.began < resetTime
}

// onSent sets the time of the next hello. A short time-out still leaves room for several, and a
// random part of up to half is taken off, so that peers who began together do not retry together.
func (d *dial) onSent(now time.Duration, config *Config) {
	longest := min(lastHelloRetry, max(config.DialTimeout/8, firstHelloRetry))
	pause := d.retry.Next(backoff.Policy{First: firstHelloRetry, Max: longest})
	d.retryAt = now + pause - time.Duration(config.random()%uint64(pause/2))
}

func (c *Conn) startDial(now time.Duration) {
	s := c.station
	// Whatever the peer began is void. If it is dialing too, the incarnations decide who goes on.
	s.listener.halfOpen.removeAll(c.Addr())
	e, err := s.handshaker.newEphemeral()
	s.conns.setID(c, s.newID())
	var packet []byte
	if err == nil {
		packet, _, err = s.handshaker.writeHello(c.key, c.id, c.Trunk, e)
	}
	if err != nil {
		c.fail(err)
		return
	}
	var hello wire.Hello
	hello.Parse(packet)
	c.dial = &dial{ephemeral: e, hello: packet, echo: hello.Echo(), retryAt: now, began: now}
	c.continueDial(now)
}

// continueDial sends the hello if it is due.
func (c *Conn) continueDial(now time.Duration) {
	if now >= c.dial.retryAt {
		c.station.network.SendTo(c.Addr(), netip.Addr{}, c.dial.hello)
		c.dial.onSent(now, &c.station.config)
	}
	c.wakeBy(c.dial.retryAt)
}

func (s *Station) receiveReply(packet []byte, from addrPair) {
	var reply wire.Reply
	parsed := reply.Parse(packet)
	switch c := s.conns.byID[reply.Conn]; {
	case !parsed:
		s.Stats.Malformed++
	case reply.Kind == wire.KindReset:
		s.receiveReset(&reply, from.remote)
	case c == nil || c.dial == nil:
		s.Stats.Unknown++
	case reply.Kind == wire.KindWelcome:
		c.receiveWelcome(reply.Noise, from.local)
	case !sameToken(reply.Token, c.dial.echo):
		s.Stats.Forged++
	case reply.Shared:
		c.fail(Member{Port: reply.Port})
	case reply.Kind == wire.KindReferral:
		c.fail(Referral{Port: reply.Port})
	default:
		c.fail(refusalError(reply.Reason))
	}
}

func (s *Station) receiveReset(reset *wire.Reply, from netip.AddrPort) {
	c := s.conns.byAddr.Find(from, func(c *Conn) bool { return c.state >= open && c.session.peer.Conn == reset.Conn })
	switch {
	case c == nil:
		s.Stats.Unknown++
	case sameToken(reset.Token, c.session.peer.ResetToken):
		c.fail(errReset)
	default:
		s.Stats.Forged++
	}
}

func (c *Conn) receiveWelcome(message []byte, local netip.Addr) {
	// A repeated welcome gets no ping, since each ping would put off the PTO.
	if c.session != nil && c.dial.welcomed == wire.Token(message) {
		return
	}
	s := c.station
	session := s.handshaker.readWelcome(c.key, c.id, c.Trunk, c.dial.ephemeral, message)
	if session == nil {
		s.Stats.Forged++
		return
	}
	// A late packet could still confirm a half-open connection with an earlier process at that address.
	path := addrPair{remote: c.Addr(), local: local}
	if h := s.listener.halfOpen.on(path); h != nil && h.session.peer.Incarnation != session.peer.Incarnation {
		s.listener.halfOpen.remove(h)
	}
	c.dial.welcomed = wire.Token(message)
	c.useSession(session, path, nil)
	c.ping()
}
