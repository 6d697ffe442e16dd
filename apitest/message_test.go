package apitest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/xnic-net/xnic"
)

const countsPackets = "it counts packets, which only an endpoint with a device of its own sends"

func TestSizeDecidesClass(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, config := range map[string]xnic.Config{
			"sealed": {}, "trusted": {Protection: xnic.Trusted}, "no spinning": {Spin: -1},
		} {
			t.Run(name, func(t *T) {
				a, b := pairWith(t, config)
				short, eager := a.Info().ShortLimit, a.Info().EagerLimit
				for size, class := range map[int]string{
					0: "short", 1: "short", short: "short", short + 1: "eager", eager: "eager",
					eager + 1: "rendezvous", 4<<20 + 1: "rendezvous",
				} {
					before := sentByClass(a.Stats())[class]
					transfer(a, b, size)
					if sentByClass(a.Stats())[class] != before+1 {
						t.Errorf("%d bytes did not go as a %s message", size, class)
					}
				}
				got := b.Stats().Messages
				wantEqual(t, "the count received in each class",
					[3]uint64{got.ShortReceived, got.EagerReceived, got.RendezvousReceived}, [3]uint64{3, 2, 2})
				a.wantNothingHeld()
				b.wantNothingHeld()
			})
		}
	})
}

func TestShortMessageTakesOnePacket(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(countsPackets, udp, afXDP, portable)
		a, b := pair(t)
		fresh := func() uint64 {
			s := a.Stats().Link
			return s.PacketsSent - s.AcksSent - s.Resent
		}
		eventually(t, "a message of ShortLimit bytes goes in one packet", func() bool {
			before := fresh()
			transfer(a, b, a.Info().ShortLimit)
			return fresh()-before == 1
		})
	})
}

func TestMessageWaitsForItsReceive(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		data := pattern(size)
		send := a.StartSend(a.peer, 1, data)
		a.roundTrip()
		wantEqual(t, "the count of unexpected messages", b.Stats().Messages.Unexpected, 1)
		b.expect(1, string(data))
		a.wait(send)
	})
}

func TestRendezvousPayloadWaitsAtTheSender(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(large)
		send := a.StartSend(a.peer, 1, data)
		a.send(2, "behind it")
		b.expect(2, "behind it")
		a.wantPending(send)
		wantEqual(t, "the count of bulk packets", a.Stats().Link.BulkSent, 0)
		b.expect(1, string(data))
		a.wait(send)
		if t.on(udp, afXDP, portable) && a.Stats().Link.BulkSent == 0 {
			t.Error("the payload did not take the bulk lane")
		}
	})
}

func TestBufferIsFreeOnceTheSendCompletes(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		random := rand.New(rand.NewPCG(1, 1))
		lossy := func(datagram []byte, pass func([]byte)) {
			if random.IntN(5) > 0 {
				pass(datagram)
			}
		}
		network.set(lossy, lossy)
		for _, size := range a.classSizes() {
			for range 5 {
				data := pattern(size)
				buf := make([]byte, size)
				recv := b.StartRecv(b.peer, 1, buf)
				check(t, a.Send(a.ctx, a.peer, 1, data))
				clear(data)
				b.wait(recv)
				wantBytes(t, buf, pattern(size))
			}
		}
		network.restore()
		if a.Stats().Link.Resent == 0 {
			t.Error("nothing was sent twice")
		}
	})
}

func TestTruncation(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		data := pattern(size)
		for _, room := range []int{0, 1, size / 2, size - 1} {
			for _, early := range []bool{true, false} {
				memory := make([]byte, size)
				var send xnic.Request
				if early {
					send = a.StartSend(a.peer, 1, data)
					a.roundTrip()
				}
				recv := b.StartRecv(b.peer, 1, memory[:room])
				if !early {
					send = a.StartSend(a.peer, 1, data)
				}
				wantEqual(t, "Len", b.fails(recv, xnic.ErrTruncated).Len, size)
				wantBytes(t, memory[:room], data[:room])
				wantBytes(t, memory[room:], make([]byte, size-room))
				a.wait(send)
			}
		}
		b.wantNothingHeld()
	})
}

func TestLongBufferKeepsItsTail(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		tail := bytes.Repeat([]byte{0xee}, 4096)
		buf := append(make([]byte, size), tail...)
		recv := b.StartRecv(b.peer, 1, buf)
		check(t, a.Send(a.ctx, a.peer, 1, pattern(size)))
		wantEqual(t, "Len", b.wait(recv).Len, size)
		wantBytes(t, buf, append(pattern(size), tail...))
	})
}

func TestSendToSelf(t *testing.T) {
	eachTransport(t, func(t *T) {
		a := open(t, xnic.Config{})
		a.peer = a.Self()
		wantEqual(t, "the peer at our own address", a.connect(a.Addr()), a.Self())
		wantEqual(t, "the address of Self", a.PeerAddr(a.Self()), a.Addr())
		for _, size := range []int{0, 8, a.Info().EagerLimit, 4 << 20} {
			transfer(a, a, size)
		}
		a.send(1, "before its receive")
		check(t, a.Flush(a.ctx, a.Self()))
		a.expect(1, "before its receive")
		wantEqual(t, "the count of datagrams", framesSent(a.Stats()), 0)
		check(t, a.Close())
	})
}

func TestNoPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a := open(t, xnic.Config{})
		buf := []byte("untouched")
		check(t, a.Send(a.ctx, xnic.NoPeer, 1, pattern(large)))
		status, done, err := a.StartRecv(xnic.NoPeer, 1, buf).Test()
		if !done || err != nil || status.Peer != xnic.NoPeer || status.Len != 0 {
			t.Errorf("a receive from NoPeer gives %+v, %v, %v; want it done and empty", status, done, err)
		}
		wantBytes(t, buf, []byte("untouched"))
		check(t, a.Flush(a.ctx, xnic.NoPeer))
		wantEqual(t, "the count of datagrams", framesSent(a.Stats()), 0)
	})
}

func TestBytes(t *testing.T) {
	type celsius float32
	numbers := []celsius{1, 2, 3}
	view := xnic.Bytes(numbers[1:])
	wantBytes(t, view, []byte{0, 0, 0, 0x40, 0, 0, 0x40, 0x40})
	clear(view[:4])
	wantEqual(t, "the slice, changed through its bytes,", [3]celsius(numbers), [3]celsius{1, 0, 3})
	wantEqual(t, "the size of two complex numbers", len(xnic.Bytes(make([]complex128, 2))), 32)
	wantEqual(t, "the size of a nil slice", len(xnic.Bytes([]int(nil))), 0)
}
