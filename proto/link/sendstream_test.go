package link

import (
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

func TestHeldRecordsShareAPacket(t *testing.T) {
	for name, release := range map[string]func(*network, *node){
		"the delay ends":   func(w *network, _ *node) { w.advance(1) },
		"somebody waits":   func(_ *network, a *node) { a.Release() },
		"one is urgent":    func(_ *network, a *node) { a.peer().write("") },
		"the channel ends": func(_ *network, a *node) { a.peer().Close(true) },
	} {
		t.Run(name, func(t *testing.T) {
			w, a, b := connected(t)
			a.peer().commit("one ", channel.Soon)
			w.advance(HoldDelay - 1)
			a.peer().commit("two", channel.Soon)
			a.sendsNothing("more may follow")
			release(w, a)
			b.receive(a.sendsOne(name, "stream"))
			b.peer().wantStream("one two")
		})
	}
}

func TestFullPacketsAreHeldForABatch(t *testing.T) {
	w, a, b := connected(t)
	record := strings.Repeat("x", a.peer().MaxRecord())
	for range holdPackets {
		a.peer().commit(record, channel.Soon)
		a.sendsNothing("more may follow")
	}
	a.peer().commit(record, channel.Soon)
	b.receive(a.sends("the batch is full", times(holdPackets, "stream")...)...)
	b.peer().wantStream(strings.Repeat(record, holdPackets))
	w.run(HoldDelay)
	b.peer().wantStream(record)
}

func TestASlowSenderThatNeverWaitsHoldsNoBatch(t *testing.T) {
	w, a, _ := connected(t)
	record := strings.Repeat("x", a.peer().MaxRecord())
	a.peer().commit(record, channel.Soon)
	w.now += HoldDelay // with no Tick
	a.peer().commit(record, channel.Soon)
	want(t, "pending", a.Pending(), true)
	a.sends("the first has waited long enough", "stream", "stream")
}

func TestAnAcknowledgementDoesNotWaitForHeldRecords(t *testing.T) {
	_, a, b := connected(t)
	a.peer().commit("held", channel.Soon)
	a.receive(b.peer().craft(wire.Header{AckNow: true}, pingFrame))
	a.sendsOne("it is asked for", "ack")
}

func TestAFullChannelSaysWhenItHasRoom(t *testing.T) {
	w, a, b := connected(t)
	p, written := a.peer(), ""
	for !p.Full() {
		written += p.writePackets(1)
	}
	if a.Buffers() > connSegments {
		t.Errorf("full only at %d segments", a.Buffers())
	}
	end := p.write("an answer needs no room")
	want(t, "calls of Writable", p.writable, 0)
	w.run(initialPTO)
	want(t, "calls of Writable", p.writable, 1)
	want(t, "confirmed", p.Confirmed(), end)
	b.peer().wantStream(written + "an answer needs no room")
}

func TestTheStreamStopsAWindowBeyondItsFirstMissingByte(t *testing.T) {
	w, a, b := connected(t)
	start := uint32(a.peer().out.end)
	written := a.peer().writePackets(streamWindow/a.peer().MaxRecord() + 10)
	w.loses = func(p packet) bool { return p.from == a.addr && p.frames.Offset == start }
	w.run(maxPTO)
	want(t, "stashed", b.segments.stashed, streamWindow/a.peer().MaxRecord()-1)
	want(t, "sent in vain", b.Stats.Deferred, 0)
	w.loses = nil
	w.run(maxPTO)
	b.peer().wantStream(written)
}

func TestABlockedDeviceLosesNothing(t *testing.T) {
	w, a, b := connected(t)
	a.blocked = true
	a.peer().write("patient")
	a.sendsNothing("there is no frame")
	want(t, "pending", a.Pending(), true)
	a.blocked = false
	w.settle()
	b.peer().wantStream("patient")
}

func TestConnectionsTakeTurnsAtTheDevice(t *testing.T) {
	w, a, b := connected(t)
	c := w.start(address(3))
	a.dial(c.addr)
	w.settle()
	a.peers[0].transfer(b.peer(), 1, 4*Batch)
	a.peers[1].write("me too")
	for range 2 {
		if sent := a.Transmit(w.now); sent >= 2*Batch { // It starts no run once it has sent a batch.
			t.Errorf("a batch of %d", sent)
		}
	}
	for _, p := range a.outbox {
		w.deliver(p)
	}
	c.peer().wantStream("me too")
}

func TestAStreamIsConfirmedOnlyUpToItsFirstGap(t *testing.T) {
	segments := &segmentPool{bufferSize: BufferSize(testPayload)}
	var out sendStream
	for _, record := range []string{"abcdef", "gh"} {
		out.startSegment(segments)
		out.commit(copy(out.tail.data[:len(record)], record))
	}
	want(t, "sendable before a push", out.sendableEnd(), 6)
	out.push()
	_, first := out.next()
	read := make([]byte, 4)
	first.read(read, 3)
	want(t, "bytes across two segments", string(read), "defg")
	data := span{size: 8, stride: 3}
	out.onSent(&data, first)
	out.onAcked(segments, &data, packetsBetween(1, 3))
	want(t, "confirmed early", out.confirmed, 0)
	want(t, "acknowledged bytes are wanted again", out.resend(data.bytes(1, 2)), false)
	want(t, "missing bytes are wanted again", out.resend(data.bytes(0, 1)), true)
	out.onAcked(segments, &data, packetsBetween(0, 1))
	want(t, "confirmed", out.confirmed, 8)
	want(t, "ready once the late packet has arrived", out.ready(), false)
	want(t, "segments in use", segments.Out, 0)
}
