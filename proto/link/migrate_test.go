package link

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

var elsewhere = netip.MustParseAddrPort("198.51.100.1:7400")

func TestAConnectionFollowsItsPeerOnceTheNewPathHasAnswered(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		var movedFrom netip.AddrPort
		w, a, b := connected(t, protection, func(c *Config) {
			c.Moved = func(_ *Conn, from netip.AddrPort) { movedFrom = from }
		})
		old := a.addr
		a.addr = elsewhere
		a.peer().write("from elsewhere")
		b.receive(a.sendsOne("it has a record", "stream"))
		b.peer().wantStream("from elsewhere")
		challenge := b.sendsOne("the source is new", "challenge")
		want(t, "where the challenge goes", challenge.to, elsewhere)

		b.peer().write("reply")
		want(t, "where a reply goes meanwhile", b.sendsOne("it replies", "ack+stream").to, old)
		a.receive(challenge)
		b.receive(a.sendsOne("it is challenged", "response"))
		want(t, "the peer's address", b.peer().Addr(), elsewhere)
		want(t, "where it has moved from", movedFrom, old)
		want(t, "connections filed under the old address", len(b.conns.byAddr[old]), 0)
		w.run(2 * initialPTO)
		a.peer().wantStream("reply")
		wantConnected(t, a, b)
		want(t, "migrations", b.Stats.Migrations, 1)
	})
}

func TestAMoveSurvivesTheLossOfEachPacket(t *testing.T) {
	for _, kind := range []string{"stream", "challenge", "response"} {
		w, a, b := connected(t)
		a.addr = elsewhere
		losses := 3
		w.loses = func(p packet) bool {
			if p.kind != kind || losses == 0 {
				return false
			}
			losses--
			return true
		}
		a.peer().write("from elsewhere")
		w.run(time.Second)
		want(t, "losses that did not happen", losses, 0)
		b.peer().wantStream("from elsewhere")
		wantConnected(t, a, b)
	}
}

func TestABulkPacketStartsAMove(t *testing.T) {
	w, a, b := connected(t)
	a.addr = elsewhere
	a.peer().transfer(b.peer(), 1, 1)
	w.settle()
	want(t, "the peer's address", b.peer().Addr(), elsewhere)
}

func TestOnlyANewHostResetsTheCongestionWindow(t *testing.T) {
	for to, kept := range map[netip.AddrPort]bool{address(9): true, elsewhere: false} {
		w, a, b := connected(t)
		b.peer().writePackets(congestion.InitialWindow / 2)
		w.run(2 * ackDelay)
		a.addr = to
		a.peer().write("from elsewhere")
		w.settle()
		want(t, "the peer's address", b.peer().Addr(), to)
		want(t, "the window is still grown", b.peer().window() > congestion.InitialWindow+1, kept)
	}
}

func TestAForgedSourceMovesNothing(t *testing.T) {
	w, a, b := connected(t)
	var packets []packet
	for range 5 {
		a.peer().write("x")
		packets = append(packets, a.sendsOne("it has a record", "stream").comingFrom(elsewhere))
	}
	b.receive(packets[0].damaged())
	b.sendsNothing("the packet is not authentic")
	b.receive(packets...)
	b.sendsOne("challenges are limited in rate", "challenge")
	b.receive(a.peer().craft(wire.Header{}, wire.AppendResponse(nil, wire.PathToken{1})).comingFrom(elsewhere))
	w.run(time.Second)
	want(t, "the peer's address", b.peer().Addr(), a.addr)
	b.peer().wantStream("xxxxx")
	wantConnected(t, a, b)
}

func TestSomePacketsFromElsewhereStartNoMove(t *testing.T) {
	_, a, b := connected(t)
	late := a.peer().craft(wire.Header{}, nil)
	b.receive(a.peer().craft(wire.Header{OtherPort: true}, nil).comingFrom(address(9)))
	b.sendsNothing("the peer does not listen on a port that it uses for steering")
	b.receive(late.comingFrom(elsewhere))
	b.sendsNothing("a later packet has come")
}

func TestADialSurvivesAMoveAtEachStep(t *testing.T) {
	for step := 1; step <= 4; step++ {
		w, a, b := twoNodes(t)
		a.dial(b.addr)
		for i := range step {
			for _, p := range w.nodes[i%2].output() {
				w.deliver(p)
			}
		}
		a.addr = elsewhere
		a.peer().waiting = true
		w.run(time.Second)
		wantConnected(t, a, b)
		want(t, "the responder's peers", len(b.peers), 1)
	}
}

// multihomed returns a client, and a server with a wildcard device and two addresses.
func multihomed(t *testing.T) (w *network, client, server *node) {
	w, client, server = twoNodes(t)
	server.aliases = []netip.AddrPort{netip.AddrPortFrom(elsewhere.Addr(), server.addr.Port())}
	return w, client, server
}

func TestEachAddressOfAServerHasItsOwnConnection(t *testing.T) {
	for name, between := range map[string]func(*network){"in turn": (*network).settle, "at once": func(*network) {}} {
		t.Run(name, func(t *testing.T) {
			w, client, server := multihomed(t)
			addrs := []netip.AddrPort{server.addr, server.aliases[0]}
			for _, addr := range addrs {
				client.dial(addr)
				between(w)
			}
			w.settle()
			for i, addr := range addrs {
				server.peers[i].write("hello")
				reply := server.sendsOne("it has a record", "stream")
				want(t, "the reply's source", reply.from, addr)
				client.receive(reply)
				client.peers[i].wantStream("hello")
			}
			w.run(testTimeout)
			want(t, "connections at both ends", client.Len()+server.Len(), 4)
		})
	}
}

func TestAResetLeavesFromTheAddressThatWasDialed(t *testing.T) {
	w, client, server := multihomed(t)
	p := client.dial(server.aliases[0])
	w.settle()
	w.start(server.addr).aliases = server.aliases
	p.write("anyone there?")
	w.settle()
	p.wantDown(errReset)
}

func TestTwoHostsBehindOneNATAddressDoNotReplaceEachOther(t *testing.T) {
	w, first, server := multihomed(t)
	first.dial(server.addr)
	w.settle()
	second := w.start(address(3))
	second.addr = first.addr
	w.loses = func(p packet) bool { return p.kind == "reset" } // the NAT gives each only its own packets
	second.dial(server.aliases[0])
	w.settle()
	want(t, "connections", server.Len(), 2)
}

func TestAServerThatLosesTheDialedAddressMovesToAnother(t *testing.T) {
	w, client, server := multihomed(t)
	client.dial(server.aliases[0])
	w.settle()
	server.aliases = nil
	server.peer().write("still here")
	server.icmpError(server.sendsOne("it has a record", "stream"), device.NoSource)
	w.run(time.Second)
	client.peer().wantStream("still here")
	want(t, "the server's address", client.peer().Addr(), server.addr)
	wantConnected(t, client, server)
}
