package link

import (
	"bytes"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(b *node, hello *packet) *node
		cause   error
		remedy  string
	}{
		"version": {func(b *node, hello *packet) *node {
			hello.data[1]++
			hello.data = hello.data[:30] // all that another version need keep in place
			var other wire.Hello
			other.Parse(hello.data)
			b.net.nodes[0].peer().dial.echo = other.Echo()
			return b
		}, ErrRefused, "same release"},
		"key": {func(b *node, _ *packet) *node {
			return b.net.start(b.addr, func(c *Config) { c.Key[31]++ })
		}, ErrWrongKey, "same key"},
		"protection": {func(b *node, _ *packet) *node { return b.net.start(b.addr, trusted) }, ErrRefused, "same Protection"},
		"full": {func(b *node, _ *packet) *node {
			for i := range b.config.MaxPeers {
				b.Add(address(10+i), b.attach)
			}
			return b
		}, ErrRefused, "MaxPeers"},
		"closing": {func(b *node, _ *packet) *node { b.Shut(); return b }, ErrRefused, "closing"},
		"self":    {func(b *node, _ *packet) *node { return b.net.nodes[0] }, ErrRefused, "leads back"},
	} {
		t.Run(name, func(t *testing.T) {
			_, a, b := twoNodes(t)
			p := a.dial(b.addr)
			hello := a.sendsOne("dialing", "hello")
			b = c.prepare(b, &hello)
			b.receive(hello)
			refusal := b.sendsOne("it objects", "refusal")
			want(t, "refusals counted", b.Stats.Refused, 1)
			want(t, "half-open connections", b.listener.halfOpen.byAge.Len(), 0)
			a.receive(refusal.flipped(8 * 5))
			p.wantDown(nil)
			want(t, "refusals with a wrong echo", a.Stats.Forged, 1)
			a.receive(refusal)
			p.wantDown(c.cause)
			if !strings.Contains(p.down.Error(), c.remedy) {
				t.Errorf("%q does not mention %q", p.down, c.remedy)
			}
		})
	}
}

func TestARefusalCannotEndAnOpenConnection(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	other := w.start(address(3), trusted)
	other.receive(hello)
	refusal := other.sendsOne("it objects", "refusal")
	b.receive(hello)
	w.settle()
	a.receive(refusal.comingFrom(b.addr))
	wantConnected(t, a, b)
}

func TestAStationThatFillsUpMeanwhileRefusesTheNextHello(t *testing.T) {
	w, a, b := twoNodes(t, func(c *Config) { c.MaxPeers = 1 })
	p := a.dial(b.addr)
	b.receive(a.sendsOne("dialing", "hello"))
	b.Add(address(3), b.attach)
	w.run(firstHelloRetry)
	p.wantDown(ErrRefused)
	want(t, "connections", b.Len(), 1)
}

func TestADormantConnectionTakesThePeersDial(t *testing.T) {
	w, a, b := twoNodes(t, func(c *Config) { c.MaxPeers = 1 })
	b.Add(a.addr, b.attach)
	a.dial(b.addr)
	w.settle()
	wantConnected(t, a, b)
	want(t, "peers", len(b.peers), 1)
}

func TestARepeatedHelloGetsTheSameWelcome(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	b.receive(hello, hello)
	first := b.sendsOne("the hello came twice before its turn", "welcome")
	b.receive(hello)
	welcomes := []packet{first, b.sendsOne("the hello came again", "welcome")}
	a.receive(welcomes[0])
	w.settle()
	b.receive(hello)
	for _, again := range []packet{welcomes[1], b.sendsOne("the hello came once more", "welcome")} {
		if !bytes.Equal(again.data, welcomes[0].data) {
			t.Error("the welcome has changed")
		}
	}
	want(t, "half-open connections", b.listener.halfOpen.byAge.Len(), 0)
}

func TestAReplayedHandshakeReplacesNoPeer(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		w, a, b := twoNodes(t, protection)
		a.dial(b.addr)
		hello := a.sendsOne("dialing", "hello")
		b.receive(hello)
		a.receive(b.sendsOne("the hello is good", "welcome"))
		ping := a.sendsOne("it is welcomed", "ping")
		a = w.start(a.addr, protection)
		a.dial(b.addr)
		w.settle()

		b.receive(hello)
		a.receive(b.sendsOne("it cannot tell a replay", "welcome"))
		header := ping.Header
		header.Conn = b.listener.halfOpen.byAddr.First(a.addr).id
		header.Put(ping.data)
		b.receive(ping)
		want(t, "forgeries", b.Stats.Forged, 1)
		wantConnected(t, a, b)
		w.run(halfOpenLife + maxSweepGap)
		want(t, "half-open connections", b.listener.halfOpen.byAge.Len(), 0)
		want(t, "peers", len(b.peers), 1)
	})
}

func TestHalfOpenConnectionsAreBounded(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	b.receive(hello)
	b.sendsOne("the hello is good", "welcome")
	for i := range maxHalfOpen + 10 { // without their key exchanges, which would take seconds
		b.listener.halfOpen.add(&halfOpen{id: wire.ConnID(i), from: addrPair{remote: address(10 + i)}, expires: w.now + halfOpenLife})
	}
	sizes := func() [4]int {
		return [4]int{b.listener.halfOpen.byAge.Len(), len(b.listener.halfOpen.byID), len(b.listener.halfOpen.byAddr), b.Len()}
	}
	want(t, "half-open connections in each table, and connections", sizes(), [4]int{maxHalfOpen, maxHalfOpen, maxHalfOpen, 0})
	w.advance(halfOpenLife + maxSweepGap)
	want(t, "the same, later", sizes(), [4]int{})
	want(t, "the deadline of an empty station", b.Deadline(), Never)
}

func TestStrangersAreAnsweredAtABoundedRate(t *testing.T) {
	w, a, b := twoNodes(t)
	stray := packet{from: a.addr, data: make([]byte, 64)}
	(&wire.Header{Conn: 1}).Put(stray.data)
	flood := func() {
		for range 2 * strangerBurst {
			b.receive(stray)
		}
	}
	flood()
	b.sends("a burst is allowed", times(strangerBurst, "reset")...)
	w.advance(3 * strangerGap)
	flood()
	b.sends("then one in each gap", times(3, "reset")...)

	other := w.start(address(3), func(c *Config) { c.Key[0]++ })
	other.dial(b.addr)
	hello := other.sendsOne("dialing", "hello")
	for range 2 * strangerBurst {
		b.receive(hello)
	}
	b.sends("answers to hellos have a limit of their own", times(strangerBurst, "refusal")...)
}

func TestHandshakersWithOneKeyAgreeOnASession(t *testing.T) {
	_, a, b := twoNodes(t)
	key := must(a.handshaker.newEphemeral())
	packet, _, _ := a.handshaker.writeHello(a.keys[0], 1, true, key)
	var hello wire.Hello
	hello.Parse(packet)
	var params wire.Params
	packet, responder := b.handshaker.writeWelcome(b.keys[0], b.handshaker.readHello(b.keys[0], &hello, &params), 2, &params)
	var welcome wire.Reply
	welcome.Parse(packet)
	initiator := a.handshaker.readWelcome(a.keys[0], 1, true, key, welcome.Noise)
	want(t, "the ids", [2]wire.ConnID{responder.peer.Conn, initiator.peer.Conn}, [2]wire.ConnID{1, 2})
	want(t, "the initiator's secret", initiator.sealer.secret, responder.opener.secret)
	want(t, "the responder's secret", responder.sealer.secret, initiator.opener.secret)
	want(t, "a session for another hello", a.handshaker.readWelcome(a.keys[0], 3, true, key, welcome.Noise), nil)
}
