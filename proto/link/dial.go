package link

import (
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// The pause before a hello is repeated doubles between these bounds. A random part of up to
// half is taken off each, so that peers who began to dial together do not retry together.
const (
	firstHelloRetry = 10 * time.Millisecond
	lastHelloRetry  = 500 * time.Millisecond
)

// A dial is the initiator's side of a handshake. The hello is repeated until a
// sealed packet arrives, not just a welcome: the peer may have forgotten its offer
// by the time that we answer, and then makes another.
type dial struct {
	ephemeral ephemeral
	hello     []byte
	echo      wire.Token // of the hello
	welcomed  wire.Token // the start of the welcome that the session came from
	retry     time.Duration
	retryAt   time.Duration
}

func (c *Conn) startDial() {
	s := c.station
	// Whatever the peer began is void. If it is dialing too, yields decides who goes on.
	s.offers.removeAll(c.addr)
	d := &dial{retry: firstHelloRetry}
	var err error
	d.ephemeral, err = s.newEphemeral()
	c.id, c.dial = s.newID(), d
	s.byID[c.id] = c
	if err == nil {
		d.hello, _, err = s.writeHello(c, d.ephemeral)
	}
	if err != nil {
		c.fail(err)
		return
	}
	var hello wire.Hello
	hello.Parse(d.hello)
	d.echo = hello.Echo()
	c.sendHello()
}

func (c *Conn) sendHello() {
	s, d := c.station, c.dial
	s.network.SendTo(c.addr, d.hello)
	jitter := time.Duration(s.random() % uint64(d.retry/2))
	d.retryAt = s.now + d.retry - jitter
	// A short time-out still leaves room for several tries.
	d.retry = min(2*d.retry, lastHelloRetry, max(s.config.DialTimeout/8, firstHelloRetry))
	c.wakeBy(d.retryAt)
}

// yields reports whether we answer a peer that we are dialing too. The station with
// the greater incarnation stays the initiator.
func (s *Station) yields(peer *wire.Params) bool { return s.incarnation < peer.Incarnation }

func (s *Station) receiveReply(packet []byte, from addrPair) {
	var reply wire.Reply
	if !reply.Parse(packet) {
		s.Stats.Malformed++
		return
	}
	if reply.Kind == wire.KindReset {
		s.receiveReset(&reply, from.remote)
		return
	}
	switch c := s.byID[reply.Conn]; {
	case c == nil || c.dial == nil:
		s.Stats.Unknown++
	case reply.Kind == wire.KindWelcome:
		c.receiveWelcome(reply.Noise, from.local)
	case !sameToken(reply.Token, c.dial.echo):
		s.Stats.Forged++
	case reply.Kind == wire.KindReferral:
		c.fail(Referral{reply.Port})
	default:
		c.fail(refusalError(reply.Reason))
	}
}

func (c *Conn) receiveWelcome(message []byte, local netip.Addr) {
	s, d := c.station, c.dial
	if c.session == nil || d.welcomed != wire.Token(message) {
		peer, keys, ok := s.readWelcome(c, d.ephemeral, message)
		if !ok {
			s.Stats.Forged++
			return
		}
		// An offer to another process at that address could still be confirmed by a late packet.
		if o := s.offers.on(addrPair{remote: c.addr, local: local}); o != nil && o.session.peer.Incarnation != peer.Incarnation {
			s.offers.remove(o)
		}
		d.welcomed = wire.Token(message)
		c.local = local
		c.adopt(newSession(peer, keys, s.config.Trusted))
		if c.path == nil {
			// A dialer leaves its own address to the routing table, and so moves when that changes.
			c.usePath(s.network.Path(c.addr))
		}
		c.ping() // only once, or the timer of its probes might never run out
	}
}

func sameToken(a, b wire.Token) bool { return subtle.ConstantTimeCompare(a[:], b[:]) == 1 }
