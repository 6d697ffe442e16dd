package link

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
)

func TestHandshake(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		_, a, b := twoNodes(t, protection)
		conn := a.Add(b.addr, a.attach)
		a.sendsNothing("the connection is dormant")
		conn.Open()
		b.receive(a.sendsOne("it is opened", "hello"))
		want(t, "connections for a mere hello", b.Len(), 0)
		a.receive(b.sendsOne("the hello is good", "welcome"))
		want(t, "openings for a mere welcome", a.peer().opened, 0)
		b.receive(a.sendsOne("the welcome must be confirmed", "ping"))
		want(t, "the responder's openings", b.peer().opened, 1)
		a.receive(b.sendsOne("the ping asks for it", "ack"))
		wantConnected(t, a, b)
		if a.openTo(b) != a.peer().Conn || b.peer().Addr() != a.addr {
			t.Error("the connection is not filed under the peer's address")
		}
	})
}

func TestHandshakeAgreesOnTheSmallerDatagram(t *testing.T) {
	w, a, _ := twoNodes(t)
	b := w.start(address(2), func(c *Config) { c.MaxPayload = 600 })
	a.dial(b.addr)
	w.settle()
	want(t, "the initiator's largest record", a.peer().MaxRecord(), MaxRecord(600))
	want(t, "the responder's largest record", b.peer().MaxRecord(), MaxRecord(600))
}

func TestHandshakeSurvivesEachPacketsFate(t *testing.T) {
	for victim, kind := range []string{"hello", "welcome", "ping", "ack"} {
		for fate, copies := range map[string]struct{ now, late int }{
			"lost": {0, 0}, "duplicated": {2, 0}, "late": {0, 1}, "replayed": {1, 1},
		} {
			t.Run(kind+" "+fate, func(t *testing.T) {
				w, a, b := twoNodes(t)
				a.dial(b.addr)
				var p packet
				for i := 0; i <= victim; i++ {
					if i > 0 {
						w.deliver(p)
					}
					p = w.nodes[i%2].output()[0]
				}
				want(t, "the packet", p.kind, kind)
				for range copies.now {
					w.deliver(p)
				}
				w.run(firstHelloRetry + initialPTO)
				for range copies.late {
					w.deliver(p)
				}
				wantConnected(t, a, b)
				want(t, "peers in all", len(a.peers)+len(b.peers), 2)
			})
		}
	}
}

func TestHelloIsRepeatedEverMoreSlowly(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	first := a.sendsOne("dialing", "hello")
	for i := range 8 {
		pause := min(firstHelloRetry<<i, lastHelloRetry)
		left := a.peer().dial.retryAt - w.now
		if left <= pause/2 || left > pause {
			t.Fatalf("retry %d is due in %v, want the second half of %v", i, left, pause)
		}
		w.advance(left - 1)
		a.sendsNothing("the retry is not due")
		w.advance(1)
		if again := a.sendsOne("the retry is due", "hello"); !bytes.Equal(again.data, first.data) {
			t.Fatal("the hello has changed, so one ephemeral key protects two messages")
		}
	}
}

func TestDialsThatBeginTogetherRetryApart(t *testing.T) {
	const dials = 8
	_, a, _ := twoNodes(t)
	for i := range dials {
		a.dial(address(10 + i))
	}
	a.output()
	moments := map[time.Duration]bool{}
	for _, p := range a.peers {
		moments[p.dial.retryAt] = true
	}
	want(t, "moments at which they retry", len(moments), dials)
}

func TestDamagedHandshakePacketsAreIgnored(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	for bit := 8; bit < 8*len(hello.data); bit++ {
		b.receive(hello.flipped(bit))
	}
	a.receive(b.output()...)
	a.peer().wantDown(nil)
	want(t, "half-open connections for damaged hellos", b.listener.halfOpen.byAge.Len(), 0)
	b.receive(hello)
	welcome := b.sendsOne("the hello is intact", "welcome")
	for bit := 8; bit < 8*len(welcome.data); bit += 3 {
		a.receive(welcome.flipped(bit))
	}
	a.sendsNothing("every welcome was damaged")
	a.receive(welcome)
	w.settle()
	wantConnected(t, a, b)
}

// A replayed welcome brings an earlier session back, and with it the same keys.
func TestSwitchingWelcomesNeverRepeatsANonce(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	b.receive(hello)
	forgotten := b.sendsOne("the hello is good", "welcome")
	b = w.start(b.addr)
	b.receive(hello)
	current := b.sendsOne("the hello is new to it", "welcome")
	for i, welcome := range []packet{forgotten, current, forgotten, current, forgotten} {
		a.receive(welcome)
		want(t, "the ping's number", a.sendsOne("a welcome came", "ping").number, firstNumber+uint64(i))
	}
	a.receive(forgotten)
	a.sendsNothing("the last welcome came again, and a ping would put off the probes")
	w.run(firstHelloRetry)
	wantConnected(t, a, b)
}

func TestAnICMPErrorForTheHelloEndsTheDial(t *testing.T) {
	for why, cause := range map[device.ICMPError]error{
		device.PortClosed: ErrRefused, device.NoRoute: icmpCauses[device.NoRoute], device.NoSource: icmpCauses[device.NoSource],
	} {
		_, a, b := twoNodes(t)
		p := a.dial(b.addr)
		hello := a.sendsOne("dialing", "hello")
		hello.data = hello.data[:30] // the least that a quotation must hold
		a.icmpError(hello.damaged(), why)
		p.wantDown(nil)
		a.icmpError(hello, why)
		p.wantDown(cause)
		want(t, "connections", a.Len(), 0)
	}
}

func TestADialOutlastsTheResetOfThePeersLink(t *testing.T) {
	w, a, b := twoNodes(t)
	p := a.dial(b.addr)
	a.icmpError(a.sendsOne("dialing", "hello"), device.Unreachable)
	p.wantDown(nil)
	w.run(firstHelloRetry)
	wantConnected(t, a, b)

	d := dial{began: time.Hour}
	if d.outlasts(device.Unreachable, d.began+resetTime) {
		t.Error("a host that stays unreachable does not end the dial")
	}
}

// A race is two stations that dial each other, and the packets between them.
type race struct {
	net      *network
	inFlight []packet
}

// moves returns what can happen next: a station starts to dial, or a packet arrives.
func (r *race) moves() (moves []func()) {
	for i, n := range r.net.nodes {
		if len(n.peers) == 0 {
			moves = append(moves, func() { n.dial(r.net.nodes[1-i].addr) })
		}
		r.inFlight = append(r.inFlight, n.output()...)
	}
	for i, p := range r.inFlight {
		moves = append(moves, func() {
			r.inFlight = slices.Delete(r.inFlight, i, i+1)
			r.net.deliver(p)
		})
	}
	return moves
}

// Every order of events is played to its end. The stations are alike but for their
// incarnations, and either may start, so that covers both outcomes of the tie-break.
func TestDialingAtOnceMakesOneConnection(t *testing.T) {
	orders, winners := 0, map[bool]bool{}
	for scripts := [][]int{nil}; len(scripts) > 0; orders++ {
		script := scripts[len(scripts)-1]
		scripts = scripts[:len(scripts)-1]
		w, a, b := twoNodes(t)
		r := race{net: w}
		for step, moves := 0, r.moves(); len(moves) > 0; step, moves = step+1, r.moves() {
			if step == len(script) {
				for other := 1; other < len(moves); other++ {
					scripts = append(scripts, append(slices.Clone(script), other))
				}
				script = append(script, 0)
			}
			moves[script[step]]()
		}
		w.run(firstHelloRetry) // needed only where a void welcome overtook the good one
		wantConnected(t, a, b)
		want(t, fmt.Sprint("peers after ", script), len(a.peers)+len(b.peers), 2)
		winners[a.peer().answered == nil] = true
	}
	t.Log(orders, "orders")
	want(t, "stations that were the initiator in some order", len(winners), 2)
}

func TestTheGreaterIncarnationStaysTheInitiator(t *testing.T) {
	_, greater, lesser := twoNodes(t)
	if greater.handshaker.incarnation < lesser.handshaker.incarnation {
		greater, lesser = lesser, greater
	}
	greater.dial(lesser.addr)
	lesser.dial(greater.addr)
	greater.sendsOne("dialing, and lost", "hello")
	greater.receive(lesser.sendsOne("dialing", "hello"))
	lesser.receive(greater.sendsOne("it does not yield, and the peer is up", "hello"))
	greater.receive(lesser.sendsOne("it yields", "welcome"))
	lesser.receive(greater.sendsOne("it is welcomed", "ping"))
	greater.receive(lesser.sendsOne("it is confirmed", "ack"))
	wantConnected(t, greater, lesser)
}

func TestAnAbandonedDialDoesNotReplaceTheConnection(t *testing.T) {
	w, greater, lesser := twoNodes(t)
	if greater.handshaker.incarnation < lesser.handshaker.incarnation {
		greater, lesser = lesser, greater
	}
	abandoned := greater.dial(lesser.addr)
	lesser.dial(greater.addr)
	hello := lesser.sendsOne("dialing", "hello")
	lesser.receive(greater.sendsOne("dialing", "hello"))
	greater.receive(lesser.sendsOne("it yields", "welcome"))
	late := greater.sendsOne("it is welcomed", "ping")
	abandoned.Close(false)
	greater.receive(hello)
	w.settle()
	lesser.receive(late)
	lesser.peers[0].wantDown(nil)
	wantConnected(t, greater, lesser)
}
