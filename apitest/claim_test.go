package apitest

import (
	"testing"

	"github.com/xnic-net/xnic"
)

var anyMessage = xnic.Match{Peer: xnic.AnyPeer, Tag: xnic.AnyTag}

func TestProbeLeavesTheMessage(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		data := pattern(size)
		early := b.StartProbe(anyMessage)
		b.wantPending(early)
		send := a.StartSend(a.peer, 7, data)
		want := xnic.Status{Peer: b.peer, Tag: 7, Len: size}
		wantEqual(t, "the status of an early probe", b.wait(early), want)
		wantEqual(t, "the status of a late probe", b.wait(b.StartProbe(anyMessage)), want)
		b.expect(7, string(data))
		a.wait(send)
		b.wantPending(b.StartProbe(anyMessage))
	})
}

func TestClaimSetsTheMessageAside(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		data := pattern(size)
		send := a.StartSend(a.peer, 7, data)
		a.send(7, "the next")
		claimed := b.wait(b.StartClaim(anyMessage))
		b.expect(7, "the next")

		buf := make([]byte, claimed.Len)
		wantEqual(t, "the status", b.wait(b.StartRecvClaimed(claimed.Claim, buf)), xnic.Status{Peer: b.peer, Tag: 7, Len: size})
		wantBytes(t, buf, data)
		a.wait(send)
		b.fails(b.StartRecvClaimed(claimed.Claim, buf), xnic.ErrInvalid)
		b.wantNothingHeld()
	})
}

func TestDropCompletesTheSendWithoutPayload(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		send := a.StartSend(a.peer, 7, pattern(size))
		claim := b.wait(b.StartClaim(anyMessage)).Claim
		b.Drop(claim)
		b.Drop(claim)
		a.wait(send)
		wantEqual(t, "the count of bulk packets", a.Stats().Link.BulkSent, 0)
		b.fails(b.StartRecvClaimed(claim, nil), xnic.ErrInvalid)
		b.wantNothingHeld()
	})
}

func TestAbandonedClaimDropsItsMessage(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		early, late := b.StartClaim(anyMessage), b.StartClaim(anyMessage)
		early.Abandon()
		data := pattern(size)
		first, second := a.StartSend(a.peer, 1, data), a.StartSend(a.peer, 2, data)
		a.roundTrip()
		late.Abandon()
		check(t, xnic.WaitAll(a.ctx, first, second))
		b.wantNothingHeld()
	})
}

func TestSendCanceledAfterItsClaim(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		send := a.StartSend(a.peer, 1, pattern(large))
		claim := b.wait(b.StartClaim(anyMessage)).Claim
		send.Cancel()
		a.roundTrip()
		b.fails(b.StartRecvClaimed(claim, make([]byte, large)), xnic.ErrAborted)
		b.wantNothingHeld()
	})
}

func TestZeroClaimIsInvalid(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.send(1, "")
		b.wait(b.StartClaim(anyMessage))
		b.fails(b.StartRecvClaimed(0, nil), xnic.ErrInvalid)
	})
}
