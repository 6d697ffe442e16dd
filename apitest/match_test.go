package apitest

import (
	"strconv"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestMessagesMatchInTheOrderSent(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, tag := range map[string]uint64{"by tag": 1, "by AnyTag": xnic.AnyTag} {
			t.Run(name, func(t *T) {
				a, b := pair(t)
				var sends []xnic.Request
				sizeOf := func(i int) int { return []int{large, 0, a.Info().ShortLimit + 1, 8}[i%4] + i }
				for i := range 40 {
					sends = append(sends, a.StartSend(a.peer, 1, pattern(sizeOf(i))))
				}
				for i := range sends {
					b.expect(tag, string(pattern(sizeOf(i))))
				}
				check(t, xnic.WaitAll(a.ctx, sends...))
			})
		}
	})
}

func TestReceivesMatchInTheOrderPosted(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		matches := []xnic.Match{
			{Peer: xnic.AnyPeer, Tag: 0x12}, {Peer: b.peer, Tag: 0x12}, {Peer: b.peer, Tag: 0x10, Ignore: 0x0f},
			{Peer: xnic.AnyPeer, Tag: xnic.AnyTag}, {Peer: b.peer, Tag: 0x12}, {Peer: b.peer, Tag: 0x02, Ignore: 0xf0},
		}
		var recvs []xnic.Request
		for _, m := range matches {
			recvs = append(recvs, b.StartRecvMatch(m, nil))
		}
		for i, recv := range recvs {
			a.wait(a.StartSendTo(xnic.Envelope{Peer: a.peer, Tag: 0x12, Data: uint64(i)}, nil))
			wantEqual(t, "the message of the oldest receive", b.wait(recv).Data, uint64(i))
		}
	})
}

func TestTagsSelectAmongManyQueued(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		count := t.repeats(100_000)
		var sends []xnic.Request
		for tag := range uint64(count) {
			sends = append(sends, a.StartSend(a.peer, tag<<32, strconv.AppendUint(nil, tag, 10)))
		}
		a.roundTrip()
		wantEqual(t, "the count of queued messages", b.Stats().Messages.Queued, count)
		for tag := uint64(count); tag > 0; tag-- {
			b.expectMatch(xnic.Match{Peer: b.peer, Tag: (tag - 1) << 32, Ignore: tag % 2}, strconv.FormatUint(tag-1, 10))
		}
		check(t, xnic.WaitAll(a.ctx, sends...))
		b.wantNothingHeld()
	})
}

func TestMaskIgnoresOnlyItsBits(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		masked := xnic.Match{Peer: b.peer, Tag: 1<<63 | 0x05, Ignore: 0xff}
		posted := b.StartRecvMatch(masked, nil)
		for _, tag := range []uint64{0x05, 1<<63 | 0x105, 1<<63 | 0xaa, 1<<63 | 0xbb} {
			a.send(tag, "")
		}
		check(t, a.Flush(a.ctx, a.peer))
		wantEqual(t, "the tag that a posted receive took", b.wait(posted).Tag, 1<<63|0xaa)
		wantEqual(t, "the tag that a later receive took", b.expectMatch(masked, "").Tag, 1<<63|0xbb)
		b.wantPending(b.StartRecvMatch(masked, nil))
	})
}

func TestEnvelopeArrivesWhole(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		const tag, space, side = xnic.AnyTag - 1, xnic.MaxSpace, 0xfeedface
		elsewhere := b.StartRecv(xnic.AnyPeer, xnic.AnyTag, nil)
		data := pattern(size)
		send := a.StartSendTo(xnic.Envelope{Peer: a.peer, Tag: tag, Space: space, Data: side}, data)
		got := b.expectMatch(xnic.Match{Peer: xnic.AnyPeer, Tag: xnic.AnyTag, Space: space}, string(data))
		want := xnic.Status{Peer: b.peer, Tag: tag, Len: size, Space: space, Data: side}
		wantEqual(t, "the receiver's status", got, want)
		want.Peer = a.peer
		wantEqual(t, "the sender's status", a.wait(send), want)
		b.wantPending(elsewhere)
	})
}

func TestReceiveNamesItsPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		server := open(t, xnic.Config{})
		first, firstNumber := server.newClient()
		second, secondNumber := server.newClient()
		for range 2 {
			first.send(1, "first")
			check(t, first.Flush(first.ctx, first.peer))
			second.send(1, "second")
			check(t, second.Flush(second.ctx, second.peer))
		}
		server.expectMatch(xnic.Match{Peer: secondNumber, Tag: 1}, "second")
		anyone := xnic.Match{Peer: xnic.AnyPeer, Tag: 1}
		wantEqual(t, "the sender", server.expectMatch(anyone, "first").Peer, firstNumber)
		wantEqual(t, "the sender", server.expectMatch(anyone, "second").Peer, secondNumber)
		wantEqual(t, "the sender", server.expectMatch(anyone, "first").Peer, firstNumber)
	})
}
