package apitest

import (
	"errors"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// quickToGiveUp gives up on a silent peer soon, though not on one that a busy host delays.
var quickToGiveUp = xnic.Config{PeerTimeout: time.Second}

func TestPeerThatSaysGoodbye(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		other, otherNumber := b.newClient()
		named, anyone := b.StartRecv(b.peer, 9, nil), b.StartRecv(xnic.AnyPeer, 9, nil)
		unread := b.StartSend(b.peer, 9, pattern(large))
		eager := string(pattern(a.Info().EagerLimit))
		a.send(1, "short")
		a.send(2, eager)
		a.StartSend(a.peer, 3, pattern(large))
		check(t, a.Close())

		b.fails(named, xnic.ErrPeerClosed)
		b.fails(unread, xnic.ErrPeerClosed)
		b.expect(2, eager)
		b.expect(1, "short")
		b.fails(b.StartRecv(b.peer, 3, make([]byte, large)), xnic.ErrPeerClosed)
		err := b.Send(b.ctx, b.peer, 1, nil)
		wantError(t, err, xnic.ErrPeerClosed, xnic.ErrNotSent)
		wantMention(t, err, a.Addr())
		other.send(9, "")
		wantEqual(t, "the sender", b.wait(anyone).Peer, otherNumber)
	})
}

func TestPeerThatFallsSilent(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		a, b, network := relayedPair(t, quickToGiveUp)
		other, otherNumber := b.newClient()
		a.send(1, "last words")
		check(t, a.Flush(a.ctx, a.peer))
		anyone := b.StartRecv(xnic.AnyPeer, 9, nil)
		network.cut()

		err := errorOf(b.Recv(b.ctx, b.peer, 9, nil))
		wantError(t, err, xnic.ErrPeerLost)
		wantMention(t, err, network.addr(), "PeerTimeout")
		wantError(t, b.Send(b.ctx, b.peer, 1, nil), xnic.ErrPeerLost, xnic.ErrNotSent)
		b.expect(1, "last words")
		other.send(9, "")
		wantEqual(t, "the sender", b.wait(anyone).Peer, otherNumber)
	})
}

func TestEvict(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "claimed")
		a.send(2, "queued")
		send := a.StartSend(a.peer, 3, pattern(large))
		recv := a.StartRecv(a.peer, 4, nil)
		a.roundTrip()
		claim := b.wait(b.StartClaim(anyMessage)).Claim
		pending := b.StartRecv(b.peer, 9, nil)
		check(t, b.Evict(b.peer))

		b.fails(pending, xnic.ErrPeerClosed)
		b.fails(b.StartRecv(b.peer, 2, nil), xnic.ErrPeerClosed)
		b.fails(b.StartRecvClaimed(claim, nil), xnic.ErrInvalid)
		a.fails(send, xnic.ErrPeerClosed)
		a.fails(recv, xnic.ErrPeerClosed)
		b.wantNothingHeld()

		a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
		transfer(a, b, 8)
	})
}

func TestEvictDropsWhatADepartedPeerLeft(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "unread")
		check(t, a.Close())
		b.fails(b.StartRecv(b.peer, 9, nil), xnic.ErrPeerClosed)
		wantEqual(t, "the count of queued messages", b.Stats().Messages.Queued, 1)
		check(t, b.Evict(b.peer))
		b.wantNothingHeld()
	})
}

func TestOnPeerSeesArrivalsAndDepartures(t *testing.T) {
	eachTransport(t, func(t *T) {
		events := make(chan xnic.PeerEvent, 8)
		server := open(t, xnic.Config{OnPeer: func(event xnic.PeerEvent) { events <- event }})
		expect := func(peer int, client *end, cause error) {
			t.Helper()
			eventually(t, "an event comes", func() bool { return len(events) > 0 })
			if got := <-events; got.Peer != peer || got.Addr != client.Addr() || !errors.Is(got.Err, cause) {
				t.Fatalf("the event is %+v, want peer %d at %s with %v", got, peer, client.Addr(), cause)
			}
		}
		leaver, leaverNumber := server.newClient()
		stayer, stayerNumber := server.newClient()
		check(t, leaver.Close())
		expect(leaverNumber, leaver, nil)
		expect(stayerNumber, stayer, nil)
		expect(leaverNumber, leaver, xnic.ErrPeerClosed)
		check(t, server.Close())
		expect(stayerNumber, stayer, xnic.ErrClosed)
	})
}

func TestOnPeerMayBlockAndCallTheEndpoint(t *testing.T) {
	eachTransport(t, func(t *T) {
		servers := make(chan *end, 1)
		server := open(t, xnic.Config{OnPeer: func(event xnic.PeerEvent) {
			if event.Err == nil {
				(<-servers).StartSend(event.Peer, 1, []byte("welcome")).Notify(0)
			}
		}})
		client, number := server.newClient()
		server.peer = number
		transfer(client, server, large)
		servers <- server
		client.expect(1, "welcome")
	})
}
