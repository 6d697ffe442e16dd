package link

import (
	"net/netip"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// An Applicant is a peer that asks for a connection.
type Applicant struct {
	Addr  netip.AddrPort
	Trunk bool
	// Replaces says that its connection would take the place of one that the station has.
	Replaces bool
}

// receiveHello gives the answers that cost nothing, and queues a hello that needs a key exchange.
func (s *Station) receiveHello(packet []byte, from addrPair) {
	var hello wire.Hello
	switch {
	case !hello.Parse(packet) || hello.Version == wire.Version && !hello.Whole():
		s.Stats.Malformed++
	case hello.Version != wire.Version:
		s.refuse(&hello, from, wire.RefusedVersion)
	case hello.Key != s.keyID:
		s.refuse(&hello, from, wire.RefusedKey)
	case s.referral != 0:
		reply := wire.Reply{Kind: wire.KindReferral, Conn: hello.Conn, Token: hello.Echo(), Port: s.referral}
		s.answerStranger(from, reply.Append(s.scratch[:0]))
	case s.repeatWelcome(&hello, from):
	case s.hellos.push(from, hello):
		s.deadline = min(s.deadline, s.now)
	default:
		s.Stats.Deferred++
	}
}

// repeatWelcome reports whether a hello has been answered before, and if so answers it the same way.
func (s *Station) repeatWelcome(hello *wire.Hello, from addrPair) bool {
	echo := hello.Echo()
	welcome := s.welcomes[echo]
	if o := s.offers.on(from); welcome == nil && o != nil && o.echo == echo {
		welcome = o.welcome
	}
	if welcome == nil {
		return false
	}
	s.Stats.Repeated++
	s.answerStranger(from, welcome)
	return true
}

// answerHello makes the key exchange for a hello whose turn has come, and keeps an offer.
func (s *Station) answerHello(hello *wire.Hello, from addrPair) {
	state, peer, ok := s.readHello(hello)
	if !ok {
		s.Stats.Forged++
		return
	}
	reason := s.objection(&peer, from)
	if reason == wire.RefusedFull && s.hasConnection(&peer, from) {
		// The peer has probably given that connection up. Its reset makes room for the next hello.
		s.Probe(from.remote)
		return
	}
	if reason != 0 {
		s.refuse(hello, from, reason)
		return
	}
	if c := s.unopenedOn(from); c != nil && c.dial != nil && !s.yields(&peer) {
		// The peer is up now, so it need not wait for our retry.
		s.answerStranger(addrPair{remote: from.remote}, c.dial.hello)
		return
	}
	id := s.newID()
	welcome, keys, ok := s.writeWelcome(state, id, &peer)
	if !ok {
		s.Stats.Forged++
		return
	}
	s.offers.add(&offer{
		greeting: greeting{hello.Echo(), welcome}, id: id, from: from,
		session: newSession(peer, keys, s.config.Trusted), expires: s.now + offerLife,
	})
	s.startSweeping()
	s.sendTo(from, welcome)
}

// hasConnection reports whether this incarnation of a peer has an open connection on a path.
func (s *Station) hasConnection(peer *wire.Params, path addrPair) bool {
	return s.byAddr.Find(path.remote, func(c *Conn) bool {
		return c.isOpenOn(path) && c.session.peer.Incarnation == peer.Incarnation
	}) != nil
}

// predecessor returns the open connection that another incarnation than the peer's has on a
// path, or nil. Both addresses must agree, since a NAT may show two hosts under one address
// to different addresses of ours.
func (s *Station) predecessor(peer *wire.Params, path addrPair) *Conn {
	return s.byAddr.Find(path.remote, func(c *Conn) bool {
		return c.isOpenOn(path) && c.session.peer.Incarnation != peer.Incarnation
	})
}

func (c *Conn) isOpenOn(path addrPair) bool { return c.state == open && c.mayUse(path.local) }

// objection returns the reason to refuse a peer, or zero.
func (s *Station) objection(peer *wire.Params, from addrPair) wire.Refusal {
	replaces := s.unopenedOn(from) != nil || s.predecessor(peer, from) != nil
	switch {
	case peer.Incarnation == s.incarnation:
		return wire.RefusedSelf
	case peer.Trusted != s.config.Trusted:
		return wire.RefusedProtection
	case s.shut:
		return wire.RefusedClosing
	case s.conns.Len() >= s.config.MaxPeers && !replaces:
		return wire.RefusedFull
	case s.config.Admit != nil:
		return s.config.Admit(Applicant{Addr: from.remote, Trunk: peer.Trunk, Replaces: replaces})
	}
	return 0
}

func (s *Station) refuse(hello *wire.Hello, from addrPair, reason wire.Refusal) {
	s.Stats.Refused++
	refusal := wire.Reply{Kind: wire.KindRefusal, Conn: hello.Conn, Token: hello.Echo(), Reason: reason}
	s.answerStranger(from, refusal.Append(s.scratch[:0]))
}

// answerStranger sends an answer to a hello that anyone could have provoked, at a bounded rate.
func (s *Station) answerStranger(to addrPair, packet []byte) {
	if s.helloAnswers.allow(s.now) {
		s.sendTo(to, packet)
	}
}

// confirm turns an offer, for which a sealed packet has come, into a connection. It returns
// nil if the station has filled up since, or if the same hello has made a connection by
// another path. The dialer's next hello then gets the right answer.
func (s *Station) confirm(o *offer) *Conn {
	peer := &o.session.peer
	s.offers.remove(o)
	if s.welcomes[o.echo] != nil || s.objection(peer, o.from) != 0 {
		return nil
	}
	c := s.unopenedOn(o.from)
	for old := s.predecessor(peer, o.from); old != nil; old = s.predecessor(peer, o.from) {
		old.fail(errReplaced)
	}
	// Only the peer knows whether it still has its other connections to us.
	s.Probe(o.from.remote)
	if c == nil {
		c = s.Add(o.from.remote, func(c *Conn) channel.Handler {
			c.Trunk = peer.Trunk
			return s.config.Accept(c)
		})
	}
	delete(s.byID, c.id)
	c.id = o.id
	s.byID[c.id] = c
	c.answered = &greeting{o.echo, o.welcome}
	s.welcomes[o.echo] = o.welcome
	c.local = o.from.local
	c.adopt(o.session)
	c.usePath(s.pathTo(o.from))
	return c
}
