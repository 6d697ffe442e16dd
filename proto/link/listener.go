package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Anyone can provoke a reset, a refusal or a repeated welcome, so their rate is limited. None
// is much larger than the datagram that it answers, so the limit only has to bound the work.
// The burst lets all the clients of a restarted server learn of it in one round.
const (
	strangerGap   = 20 * time.Microsecond
	strangerBurst = 8192
)

// A rateLimit is a token bucket that allows one event in each strangerGap, in bursts of strangerBurst.
type rateLimit struct{ spentUntil time.Duration }

// allow reports whether an event may happen now, and counts it if so.
func (r *rateLimit) allow(now time.Duration) bool {
	if r.spentUntil >= now+strangerBurst*strangerGap {
		return false
	}
	r.spentUntil = max(r.spentUntil, now) + strangerGap
	return true
}

// An Applicant is a peer that asks for a connection.
type Applicant struct {
	Addr  netip.AddrPort
	Trunk bool
	// Replaces says that its connection would take the place of one that the station has.
	Replaces bool
}

// A listener answers the datagrams that belong to no connection, and is the responder in handshakes.
type listener struct {
	station  *Station
	hellos   helloQueue
	halfOpen halfOpenTable
	welcomes map[wire.Token][]byte // of the connections that peers have made, by their hello's echo
	// Each has its own limit, so that a flood of stale packets does not hold up new dials.
	helloAnswers, resets rateLimit

	shut     bool
	referral uint16
	scratch  [32]byte // for refusals, referrals and resets
}

// receiveHello gives the answers that cost nothing, and queues a hello that needs a key exchange.
func (l *listener) receiveHello(packet []byte, from addrPair) {
	s := l.station
	var hello wire.Hello
	parsed := hello.Parse(packet)
	switch {
	case !parsed || hello.Version == wire.Version && !hello.Whole():
		s.Stats.Malformed++
	case hello.Version != wire.Version:
		l.refuse(&hello, from, wire.RefusedVersion)
	case !s.HasKey(hello.Key):
		l.refuse(&hello, from, wire.RefusedKey)
	case l.referral != 0:
		reply := wire.Reply{Kind: wire.KindReferral, Conn: hello.Conn, Token: hello.Echo(), Port: l.referral}
		l.send(&l.helloAnswers, from, reply.Append(l.scratch[:0]))
	default:
		l.welcomeOrQueue(&hello, from)
	}
}

// welcomeOrQueue gives a hello that has been answered before the same welcome, and queues any other.
func (l *listener) welcomeOrQueue(hello *wire.Hello, from addrPair) {
	s := l.station
	echo := hello.Echo()
	welcome := l.welcomes[echo]
	if h := l.halfOpen.on(from); welcome == nil && h != nil && h.echo == echo {
		welcome = h.welcome
	}
	if welcome != nil {
		s.Stats.Repeated++
		l.send(&l.helloAnswers, from, welcome)
		return
	}
	queued := l.hellos.push(from, *hello)
	if !queued {
		s.Stats.Deferred++
	}
	s.timers.wakeStationBy(s.now)
}

// serve makes the key exchange for the oldest hello, if it is its turn, and keeps a half-open connection.
func (l *listener) serve() {
	s := l.station
	turn := l.hellos.len() > 0 && l.hellos.takeTurn(s.now, s.arrivals)
	if !turn {
		return
	}
	from, hello := l.hellos.pop()
	key := s.keys.find(hello.Key)
	if key == nil { // It was removed while the hello waited.
		l.refuse(&hello, from, wire.RefusedKey)
		return
	}
	var peer wire.Params
	state := s.handshaker.readHello(key, &hello, &peer)
	if state == nil {
		s.Stats.Forged++
		return
	}
	reason := l.objection(&peer, from, key.id)
	own := s.conns.unopenedOn(from, key.id)
	switch {
	case reason == wire.RefusedFull && s.conns.openWith(from, &peer) != nil:
		// The peer has probably given that connection up. Its reset makes room for the next hello.
		s.Probe(from.remote)
	case reason != 0:
		l.refuse(&hello, from, reason)
	case own != nil && own.dial != nil && s.handshaker.incarnation > peer.Incarnation:
		// Both ends are dialing, and the greater incarnation stays the initiator. The peer
		// is up now, so it need not wait for our retry.
		l.send(&l.helloAnswers, addrPair{remote: from.remote}, own.dial.hello)
	default:
		h := &halfOpen{answer: answer{echo: hello.Echo()}, id: s.newID(), from: from, key: key, expires: s.now + halfOpenLife}
		h.welcome, h.session = s.handshaker.writeWelcome(key, state, h.id, &peer)
		if h.session == nil {
			s.Stats.Forged++
			return
		}
		l.halfOpen.add(h)
		s.startSweeping()
		s.network.SendTo(from.remote, from.local, h.welcome)
	}
}

// objection returns the reason to refuse a peer, or zero.
func (l *listener) objection(peer *wire.Params, from addrPair, key wire.KeyID) wire.Refusal {
	s := l.station
	replaces := s.conns.unopenedOn(from, key) != nil || s.conns.predecessor(from, peer, key) != nil
	switch {
	case peer.Incarnation == s.handshaker.incarnation:
		return wire.RefusedSelf
	case peer.Trusted != s.config.Trusted:
		return wire.RefusedProtection
	case l.shut:
		return wire.RefusedClosing
	case s.Len() >= s.config.MaxPeers && !replaces:
		return wire.RefusedFull
	case s.config.Admit != nil:
		return s.config.Admit(Applicant{Addr: from.remote, Trunk: peer.Trunk, Replaces: replaces})
	}
	return 0
}

func (l *listener) refuse(hello *wire.Hello, from addrPair, reason wire.Refusal) {
	l.station.Stats.Refused++
	refusal := wire.Reply{Kind: wire.KindRefusal, Conn: hello.Conn, Token: hello.Echo(), Reason: reason}
	l.send(&l.helloAnswers, from, refusal.Append(l.scratch[:0]))
}

// sendReset tells a peer that we do not know the connection that it uses.
func (l *listener) sendReset(unknown *wire.Header, to addrPair) {
	key := l.station.keys.forReset(unknown.Number)
	reset := wire.Reply{Kind: wire.KindReset, Conn: unknown.Conn, Token: key.resetToken(unknown.Conn)}
	l.send(&l.resets, to, reset.Append(l.scratch[:0]))
}

func (l *listener) send(limit *rateLimit, to addrPair, packet []byte) {
	allowed := limit.allow(l.station.now)
	if allowed {
		l.station.network.SendTo(to.remote, to.local, packet)
	}
}

// confirm opens a half-open connection for which a sealed packet has come. It returns nil if
// the station has filled up since, or if the same hello has made a connection by another
// path. The initiator's next hello then gets the right answer.
func (l *listener) confirm(h *halfOpen) *Conn {
	s := l.station
	peer := &h.session.peer
	key := h.key.id
	l.halfOpen.remove(h)
	if l.welcomes[h.echo] != nil || l.objection(peer, h.from, key) != 0 {
		return nil
	}
	c := s.conns.unopenedOn(h.from, key)
	for old := s.conns.predecessor(h.from, peer, key); old != nil; old = s.conns.predecessor(h.from, peer, key) {
		old.fail(errReplaced)
	}
	// Only the peer knows whether it still has its other connections to us.
	s.Probe(h.from.remote)
	if c == nil {
		c = s.add(h.from.remote, h.key, func(c *Conn) channel.Handler {
			c.Trunk = peer.Trunk
			return s.config.Accept(c)
		})
	}
	l.welcomes[h.echo] = h.welcome
	s.conns.setID(c, h.id)
	c.useSession(h.session, h.from, &answer{echo: h.echo, welcome: h.welcome})
	c.establish()
	return c
}

// forget drops the welcome of a connection that has ended. a is nil if we dialed.
func (l *listener) forget(a *answer) {
	if a != nil {
		delete(l.welcomes, a.echo)
	}
}

func (l *listener) shutDown() {
	l.shut = true
	l.halfOpen = newHalfOpenTable()
}
