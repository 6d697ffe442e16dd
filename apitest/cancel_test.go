package apitest

import (
	"context"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestCanceledReceiveConsumesNothing(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		data := pattern(size)
		buf := make([]byte, size)
		recv := b.StartRecv(b.peer, 1, buf)
		recv.Cancel()
		send := a.StartSend(a.peer, 1, data)
		a.roundTrip()
		b.fails(recv, xnic.ErrCanceled, context.Canceled)
		b.expect(1, string(data))
		a.wait(send)
		wantBytes(t, buf, make([]byte, size))
	})
}

func TestCanceledSendIsWithdrawn(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		send := a.StartSend(a.peer, 1, pattern(large))
		a.roundTrip()
		send.Cancel()
		a.fails(send, xnic.ErrCanceled, xnic.ErrNotSent)
		a.send(1, "the next")
		check(t, a.Flush(a.ctx, a.peer))
		b.expect(1, "the next")
		b.wantNothingHeld()
	})
}

func TestCancelAfterCompletionChangesNothing(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		buf := make([]byte, 4)
		recv := b.StartRecv(b.peer, 1, buf)
		send := a.StartSend(a.peer, 1, []byte("done"))
		check(t, a.Flush(a.ctx, a.peer))
		send.Cancel()
		recv.Cancel()
		a.wait(send)
		b.wait(recv)
		wantBytes(t, buf, []byte("done"))
	})
}

// stallTransfer returns a matched send and receive whose payload the network drops.
func stallTransfer(a, b *end, network *relay, data, buf []byte) (send, recv xnic.Request) {
	network.set(dropBulk, passAll)
	recv = b.StartRecv(b.peer, 1, buf)
	send = a.StartSend(a.peer, 1, data)
	eventually(a.t, "the payload is on its way", func() bool { return a.Stats().Link.BulkSent > 0 })
	// The payload may start before the receiver has seen its announcement. A later message arrives after that.
	transfer(a, b, 1)
	return send, recv
}

func TestCancelAfterTheMatchAbortsBothSides(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, side := range []string{"sender", "receiver"} {
			t.Run(side, func(t *T) {
				a, b, network := relayedPair(t, xnic.Config{})
				data := pattern(large)
				buf := make([]byte, large)
				near, far := stallTransfer(a, b, network, data, buf)
				if side == "receiver" {
					near, far = far, near
				}
				network.cut() // Cancel is local, and needs no answer
				near.Cancel()
				_, done, err := near.Test()
				wantEqual(t, "done, straight after Cancel,", done, true)
				wantError(t, err, xnic.ErrAborted)
				network.restore()
				a.fails(far, xnic.ErrAborted)
				clear(buf)
				transfer(a, b, large)
				wantBytes(t, buf, make([]byte, large))
				a.wantNothingHeld()
				b.wantNothingHeld()
			})
		}
	})
}

func TestCanceledReceiveLetsGoOfItsBuffer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		buf := make([]byte, large)
		_, recv := stallTransfer(a, b, network, pattern(large), buf)
		network.set(passAll, dropAll)
		recv.Cancel()
		clear(buf)
		b.fails(recv, xnic.ErrAborted)
		sent := a.Stats().Link.BulkSent
		eventually(t, "more payload has been sent", func() bool { return a.Stats().Link.BulkSent > sent })
		network.restore()
		a.roundTrip()
		wantBytes(t, buf, make([]byte, large))
	})
}

func TestRecvCancelsWhenItsContextEnds(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		wantError(t, errorOf(b.Recv(after(t, shortWait), b.peer, 1, nil)), context.DeadlineExceeded)
		b.wantNothingHeld()
		a.send(1, "late")
		b.expect(1, "late")
	})
}

func TestSendCancelsWhenItsContextEnds(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		wantError(t, a.Send(after(t, shortWait), a.peer, 1, pattern(large)), context.DeadlineExceeded, xnic.ErrNotSent)
		a.wantNothingHeld()
		b.wantNothingHeld()
		transfer(a, b, large)
	})
}

func TestAbandonedReceiveSwallowsItsMessage(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		buf := make([]byte, size)
		recv := b.StartRecv(b.peer, 1, buf)
		recv.Abandon()
		b.fails(recv, xnic.ErrStale)
		check(t, a.Send(a.ctx, a.peer, 1, pattern(size)))
		a.send(1, "the next")
		b.expect(1, "the next")
		wantBytes(t, buf, make([]byte, size))
		b.wantNothingHeld()
	})
}

func TestAbandonedReceiveEndsWithItsPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		b.StartRecv(b.peer, 1, nil).Abandon()
		b.StartClaim(xnic.Match{Peer: b.peer, Tag: 2}).Abandon()
		wantEqual(t, "the count of requests", b.Stats().Messages.Requests, 2)
		check(t, a.Close())
		b.wantNothingHeld()
	})
}

func TestAbandonedSendIsCanceled(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.StartSend(a.peer, 1, pattern(large)).Abandon()
		a.send(1, "the next")
		check(t, a.Flush(a.ctx, a.peer))
		b.expect(1, "the next")
		a.wantNothingHeld()
	})
}
