package link

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/proto/wire"
)

// cut returns the bounds of pieces of random sizes that cover size bytes.
func cut(t *rapid.T, size int) (pieces [][2]int) {
	for start := 0; start < size; {
		end := min(size, start+rapid.IntRange(1, MaxRecord(testPayload)).Draw(t, "size"))
		pieces, start = append(pieces, [2]int{start, end}), end
	}
	return pieces
}

func TestTheStreamMayBeCutAnywhereAndDifferentlyEachTime(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		_, a, b := connected(t)
		far, start := b.peer(), b.peer().in.next
		far.recordLen = rapid.IntRange(1, 2*testPayload).Draw(rt, "record")
		data := pattern((3*testPayload/far.recordLen + 1) * far.recordLen) // crosses the wrap of the offset
		pieces := cut(rt, len(data))
		for _, piece := range cut(rt, len(data)) {
			if rapid.Bool().Draw(rt, "arrives") {
				pieces = append(pieces, piece)
			}
		}
		for _, piece := range rapid.Permutation(pieces).Draw(rt, "order") {
			b.receive(a.peer().craftStream(start+uint64(piece[0]), data[piece[0]:piece[1]]))
		}
		if string(far.stream) != string(data) || b.Buffers() != 0 || len(far.in.partial) != 0 {
			rt.Fatalf("%d bytes of %d arrived, or others; %d buffers are in use", len(far.stream), len(data), b.Buffers())
		}
	})
}

func TestBytesBeyondTheWindowAreNotAcknowledged(t *testing.T) {
	_, a, b := connected(t)
	edge := b.peer().in.next + streamWindow
	beyond, within := a.peer().craftStream(edge-1, []byte("xy")), a.peer().craftStream(edge-1, []byte("x"))
	b.receive(beyond, within)
	want(t, "deferred", b.Stats.Deferred, 1)
	ack := b.sendsOne("there is a gap", "ack")
	wantAcked(t, ack, beyond, false)
	wantAcked(t, ack, within, true)
}

func TestAFullStashStillTakesTheNextBytes(t *testing.T) {
	_, a, b := connected(t)
	data, start := pattern(connStash+2), b.peer().in.next
	send := func(i int) { b.receive(a.peer().craftStream(start+uint64(i), data[i:i+1])) }
	for i := 1; i < len(data); i++ {
		send(i)
	}
	want(t, "stashed, and deferred", [2]int{b.Buffers(), int(b.Stats.Deferred)}, [2]int{connStash, 1})
	send(0)
	send(len(data) - 1)
	b.peer().wantStream(string(data))
	want(t, "buffers", b.Buffers()+b.segments.stashed, 0)
}

func TestAnAuthenticPacketWithBadFramesIsDropped(t *testing.T) {
	_, a, b := connected(t)
	state := snapshot(b.peer())
	b.receive(a.peer().craft(wire.Header{AckNow: true}, []byte{0x7f}))
	b.receive(a.peer().craftStream(b.peer().in.next, pattern(testPayload)))
	want(t, "malformed", b.Stats.Malformed, 2)
	want(t, "the state", snapshot(b.peer()), state)
}
