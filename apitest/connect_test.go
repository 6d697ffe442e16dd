package apitest

import (
	"net"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestServerNeedsNoAccept(t *testing.T) {
	eachTransport(t, func(t *T) {
		client, server := open(t, xnic.Config{}), open(t, xnic.Config{})
		client.peer = client.connect(server.Addr())
		client.send(1, "question")
		server.peer = server.expectMatch(anyMessage, "question").Peer
		wantEqual(t, "the client's address", server.PeerAddr(server.peer), client.Addr())
		server.send(2, "answer")
		client.expect(2, "answer")
	})
}

func TestConnectingAgainGivesTheSamePeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		wantEqual(t, "the peer", a.connect(b.Addr()), a.peer)
		names := []string{"[::ffff:" + b.site.ip.String() + "]"}
		if b.site.ip == loopback {
			names = append(names, "localhost", "")
		}
		for _, name := range names {
			wantEqual(t, "the peer at "+name, a.connect(strings.Replace(b.Addr(), b.site.ip.String(), name, 1)), a.peer)
		}
		wantEqual(t, "the count of peers", a.Stats().Messages.Peers, 1)
		wantEqual(t, "the count of peers", b.Stats().Messages.Peers, 1)
	})
}

func TestBothSidesConnectAtOnce(t *testing.T) {
	eachTransport(t, func(t *T) {
		needRelay(t)
		for range 10 { // which side gives way is random
			a, b := open(t, xnic.Config{}), open(t, xnic.Config{})
			network := newRelay(t, a, b)
			network.cut()
			fromA := inBackground(func() (err error) { a.peer, err = a.Connect(a.ctx, network.addr()); return err })
			fromB := inBackground(func() (err error) { b.peer, err = b.Connect(b.ctx, network.addr()); return err })
			eventually(t, "both are dialing", func() bool {
				return a.Stats().Device.KernelSent > 0 && b.Stats().Device.KernelSent > 0
			})
			network.restore()
			check(t, fromA())
			check(t, fromB())
			transfer(a, b, 8)
			transfer(b, a, 8)
			wantEqual(t, "the counts of peers", [2]int{a.Stats().Messages.Peers, b.Stats().Messages.Peers}, [2]int{1, 1})
		}
	})
}

func TestAddPeerConnectsOnFirstUse(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := open(t, xnic.Config{}), open(t, xnic.Config{})
		var err error
		a.peer, err = a.AddPeer(a.ctx, b.Addr())
		check(t, err)
		b.peer, err = b.AddPeer(b.ctx, a.Addr())
		check(t, err)
		wantEqual(t, "the address", a.PeerAddr(a.peer), b.Addr())
		wantEqual(t, "the count of datagrams", framesSent(a.Stats()), 0)
		transfer(a, b, large)
		wantEqual(t, "the number from Connect", a.connect(b.Addr()), a.peer)
	})
}

func TestAddPeerLeavesFailureToTheFirstUse(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(needsICMP, portable)
		a := open(t, xnic.Config{})
		peer, err := a.AddPeer(a.ctx, closedPort(t))
		check(t, err)
		wantError(t, a.Send(a.ctx, peer, 1, nil), xnic.ErrPeerLost, xnic.ErrRefused, xnic.ErrNotSent)
	})
}

func TestRestartedPeerGetsANewNumber(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		old := a.peer
		check(t, b.Close())
		b = b.reopen()
		a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
		if a.peer == old {
			t.Fatalf("the number %d was given twice", old)
		}
		transfer(a, b, 8)
		wantError(t, a.Send(a.ctx, old, 1, nil), xnic.ErrPeerClosed, xnic.ErrNotSent)
	})
}

func TestIPv6(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn("its hosts and managers have IPv4 addresses", twoManagers, halfManaged, afXDP)
		probe, err := net.ListenPacket("udp6", "[::1]:0")
		if err != nil {
			t.Skipf("this host has no IPv6 loopback: %v", err)
		}
		probe.Close()
		a, b := pairWith(t, xnic.Config{Addr: "[::1]:0"})
		for _, size := range []int{0, a.Info().ShortLimit, a.Info().EagerLimit, large} {
			transfer(a, b, size)
		}
		wantEqual(t, "the peer's address", a.PeerAddr(a.peer), b.Addr())
		err = errorOf(a.Connect(a.ctx, closedPort(t)))
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "IPv6")
	})
}
