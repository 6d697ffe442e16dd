package link

import (
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// busyPair returns a connection on which b has both lanes in flight, and a transfer to come.
func busyPair(t testing.TB, options ...option) (w *network, a, b *node, written string) {
	w, a, b = connected(t, options...)
	written = b.peer().writePackets(4)
	b.peer().transfer(a.peer(), 1, 4)
	b.peer().buffers[1] = &buffer{data: make([]byte, 4096)}
	b.output()
	return w, a, b, written
}

// FuzzReceive gives an open connection what anyone can send, which must not disturb it.
func FuzzReceive(f *testing.F) {
	w, a, b, _ := busyPair(f)
	c := w.start(address(3))
	c.dial(b.addr)
	hello := c.sendsOne("dialing", "hello")
	b.receive(hello, hello.flipped(8), a.peer().craft(wire.Header{}, pingFrame).flipped(8))
	_, forger, _, _ := busyPair(f, func(c *Config) { c.Key = secret{2} }) // the same ids, under another key
	for _, p := range append(b.output(), hello,
		forger.peer().craft(wire.Header{}, pingFrame),
		forger.peer().craft(wire.Header{Lane: wire.Bulk, Transfer: 1}, pattern(32)),
	) {
		f.Add(p.data, false)
		f.Add(p.data, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, quoted bool) {
		w, a, b, written := busyPair(t)
		state := snapshot(b.peer())
		if p := (packet{from: a.addr, to: a.addr, data: data}); quoted {
			b.icmpError(p, device.Unreachable)
		} else {
			b.receive(p)
		}
		want(t, "the state", snapshot(b.peer()), state)
		w.run(2 * initialPTO)
		a.peer().wantStream(written)
		a.peer().wantTransfer(1)
		wantConnected(t, a, b)
	})
}

// FuzzReceiveSealed is a peer that holds the key and says anything. It may spoil its
// own connection, but can neither hang the station nor keep its buffers.
//
// The script is a series of steps: flags, a length, and that much payload.
func FuzzReceiveSealed(f *testing.F) {
	const bulk, ackNow, skip, pause = 1, 2, 4, 8
	step := func(flags byte, payload []byte) []byte { return append([]byte{flags, byte(len(payload))}, payload...) }
	stream := make([]byte, wire.StreamHeaderLen+4)
	wire.PutStreamHeader(stream, uint32(firstOffset)+7)
	copy(stream[wire.StreamHeaderLen:], "data")
	f.Add(append(step(ackNow, pingFrame), step(skip, stream)...), uint64(0), false)
	f.Add(step(pause, wire.AppendAck(nil, wire.Ordered, uint32(firstNumber)+6, 1, 0).AppendRun(1, 2)), uint64(0), true)
	f.Add(step(pause, wire.AppendAck(nil, wire.Bulk, uint32(firstNumber)+3, 1, 0)), uint64(0), false)
	feedback := wire.Feedback{CE: 1 << 30, Epoch: 1}
	f.Add(step(pause, feedback.Append(wire.AppendAck(nil, wire.Bulk, uint32(firstNumber)+3, 1, 0))), uint64(0), false)
	f.Add(append(step(bulk, pattern(32)), step(bulk|skip, pattern(64))...), uint64(4032), false)
	f.Fuzz(func(t *testing.T, script []byte, offset uint64, trust bool) {
		w, a, b, _ := busyPair(t, func(c *Config) { c.Trusted = trust })
		for len(script) >= 2 {
			flags, size := script[0], min(int(script[1]), len(script)-2)
			header := wire.Header{Lane: wire.Lane(flags & bulk), AckNow: flags&ackNow != 0, Transfer: 1, Offset: offset}
			if flags&skip != 0 {
				a.peer().craft(header, nil)
			}
			if flags&pause != 0 {
				w.advance(minLossDelay << (flags >> 4))
			}
			b.receive(a.peer().craft(header, script[2:][:size]))
			b.output()
			script = script[2+size:]
		}
		want(t, "forged", b.Stats.Forged, 0)
		b.peer().Close(true)
		w.pass(linger, func() { b.output() })
		wantEmpty(t, b)
	})
}
