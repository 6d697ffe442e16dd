package apitest

import (
	"context"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestFlushWaitsForArrival(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		network.cut()
		for range 10 {
			a.send(1, "held up")
		}
		wantError(t, a.Flush(after(t, shortWait), a.peer), context.DeadlineExceeded)
		wantError(t, a.Flush(after(t, shortWait), xnic.AnyPeer), context.DeadlineExceeded)
		network.restore()
		check(t, a.Flush(a.ctx, a.peer))
		wantEqual(t, "the count of queued messages", b.Stats().Messages.Queued, 10)
	})
}

func TestFlushWaitsForTheReceiveOfALargeMessage(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(large)
		buf := make([]byte, large)
		a.StartSend(a.peer, 1, data)
		wantError(t, a.Flush(after(t, shortWait), a.peer), context.DeadlineExceeded)
		recv := b.StartRecv(b.peer, 1, buf)
		check(t, a.Flush(a.ctx, a.peer))
		check(t, errorOf(recv.Wait(after(t, 0))))
		wantBytes(t, buf, data)
	})
}

func TestFlushAllPeers(t *testing.T) {
	eachTransport(t, func(t *T) {
		server := open(t, xnic.Config{})
		check(t, server.Flush(server.ctx, xnic.AnyPeer))
		clients := map[int]*end{}
		for range 3 {
			client, number := server.newClient()
			clients[number] = client
		}
		for number := range clients {
			for range 5 {
				server.StartSend(number, 1, nil)
			}
		}
		check(t, server.Flush(server.ctx, xnic.AnyPeer))
		for _, client := range clients {
			wantEqual(t, "the count of queued messages", client.Stats().Messages.Queued, 5)
		}
	})
}

func TestLostMessageIsReported(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		for name, report := range map[string]func(*end) error{
			"by Flush":        func(a *end) error { return a.Flush(a.ctx, a.peer) },
			"by Flush of all": func(a *end) error { return a.Flush(a.ctx, xnic.AnyPeer) },
			"by Close":        func(a *end) error { return a.Close() },
			"by Close, later": func(a *end) error {
				a.fails(a.StartRecv(a.peer, 1, nil), xnic.ErrPeerLost)
				return a.Close()
			},
		} {
			t.Run(name, func(t *T) {
				t.Parallel()
				a, _, network := relayedPair(t, quickToGiveUp)
				network.cut()
				a.send(1, "lost")
				err := report(a)
				wantError(t, err, xnic.ErrPeerLost)
				wantMention(t, err, network.addr())
				check(t, a.Close()) // once is enough
			})
		}
	})
}

func TestMessageThatCrossesAGoodbyeIsReported(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		network.cut()
		a.send(1, "too late")
		network.set(dropAll, passAll)
		closed := inBackground(b.Close)
		wantError(t, a.Flush(a.ctx, a.peer), xnic.ErrPeerClosed)
		network.restore()
		check(t, closed())
	})
}

func TestFlushAfterThePeerTookEverythingAndLeft(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		transfer(a, b, 8)
		check(t, b.Close())
		check(t, a.Flush(a.ctx, a.peer))
		check(t, a.Close())
	})
}
