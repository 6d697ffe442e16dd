package link

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

// snapshot returns all that a packet could change, but for keys and counts of drops.
func snapshot(p *peer) string {
	return fmt.Sprint(p.state, p.acks, p.recovery, p.feedback, p.in, p.out.confirmed, p.liveness,
		string(p.stream), p.station.Stats.PacketsReceived, p.station.Buffers(), p.station.Pending())
}

func dropped(s *Stats) uint64 { return s.Malformed + s.Unknown + s.Forged + s.Repeated + s.Refused }

// wantAllDamageRejected hands the node every truncation of p, and p with each bit flipped.
func wantAllDamageRejected(t *testing.T, n *node, p packet, unchanged func() bool) {
	t.Helper()
	state, drops := snapshot(n.peer()), dropped(&n.Stats)
	try := func(what string, damaged packet) {
		t.Helper()
		n.receive(damaged)
		drops++
		if dropped(&n.Stats) != drops || snapshot(n.peer()) != state || !unchanged() {
			t.Fatalf("%s was not counted as dropped, or had an effect: %+v", what, n.Stats)
		}
	}
	for bit := range 8 * len(p.data) {
		try(fmt.Sprint("flipping bit ", bit), p.flipped(bit))
	}
	for size := range len(p.data) {
		try(fmt.Sprint("cutting to ", size), packet{from: p.from, data: p.data[:size]})
	}
}

func TestADamagedOrderedPacketChangesNothing(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		_, a, b := connected(t, protection)
		b.peer().write("question")
		a.receive(b.sendsOne("it asks", "stream"))
		a.peer().write("answer")
		answer := a.sendsOne("it answers", "ack+stream")
		wantAllDamageRejected(t, b, answer, func() bool { return b.peer().down == nil })
		b.receive(answer)
		b.peer().wantStream("answer")
	})
}

func TestADamagedBulkPacketChangesNoFilledByte(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		_, a, b := connected(t, protection)
		data, buf := pattern(128), &buffer{data: make([]byte, 128)}
		b.peer().buffers[1] = buf
		piece := func(start, end uint64) packet {
			return a.peer().craft(wire.Header{Lane: wire.Bulk, Transfer: 1, Offset: start}, data[start:end])
		}
		b.receive(piece(0, 40), piece(96, 128))
		unchanged := func() bool {
			return bytes.Equal(buf.data[:40], data[:40]) && bytes.Equal(buf.data[96:], data[96:]) && len(buf.filled) == 2
		}
		unfilled, overlapping := piece(64, 96), piece(32, 64)
		wantAllDamageRejected(t, b, unfilled, unchanged)
		wantAllDamageRejected(t, b, overlapping, unchanged)
		b.receive(unfilled, overlapping)
		b.peer().wantTransfer(1)
	})
}

func TestOnlyASealHidesThePayload(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		_, a, _ := connected(t, protection)
		a.peer().write("a secret record")
		want(t, "readable on the wire", bytes.Contains(a.output()[0].data, []byte("secret")), a.config.Trusted)
	})
}

func TestEachDirectionLaneAndEpochHasItsOwnKey(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		trailers := map[string]bool{}
		w, a, b := connected(t, protection)
		c := w.start(address(3), protection)
		c.dial(b.addr)
		w.settle()
		for _, p := range []*peer{a.peer(), b.peers[0], c.peer()} {
			for lane := range wire.Lane(wire.Lanes) {
				for epoch := range uint64(3) {
					keys := p.session.sealer
					frame := make([]byte, wire.OrderedHeaderLen+sealLen)
					key := keys.keyFor(lane, firstNumber+epoch<<epochBits)
					if !keys.trusted {
						// Only the key differs: the lane, the header and the number are the same each time.
						key.aead.Seal(wire.Ordered, []cipherJob{{Frame: frame}})
					}
					trailers[fmt.Sprintf("%x %x", frame, key.seed)] = true
				}
			}
		}
		want(t, "distinct keys", len(trailers), 3*wire.Lanes*3)
	})
}

func TestPacketsCrossTheWrapAndTheChangeOfKeyInAnyOrder(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		_, a, b := connected(t, protection)
		var packets []packet
		data, start := pattern(40), b.peer().in.next
		for i := range data {
			packets = append(packets, a.peer().craftStream(start+uint64(i), data[i:i+1]))
		}
		first, last := packets[0], packets[len(packets)-1]
		if last.Number > first.Number || first.number>>epochBits == last.number>>epochBits {
			t.Fatalf("numbers %#x to %#x neither wrap nor change the key", first.number, last.number)
		}
		for i := range len(packets) / 2 {
			b.receive(packets[len(packets)-1-i], packets[i])
		}
		b.peer().wantStream(string(data))
		want(t, "packets dropped", dropped(&b.Stats), 0)
	})
}

func TestKeysFollowTheNumbersThroughManyEpochs(t *testing.T) {
	_, a, b := connected(t)
	for range 12 {
		a.peer().recovery.lanes[wire.Ordered].next += maxLeap - 1
		b.receive(a.peer().craftStream(b.peer().in.next, []byte("leap")))
		b.peer().wantStream("leap")
	}
	a.peer().recovery.lanes[wire.Ordered].next += maxLeap
	b.receive(a.peer().craftStream(b.peer().in.next, []byte("too far")))
	b.peer().wantStream("")
}

func TestReplaysAreDropped(t *testing.T) {
	eachProtection(t, func(t *testing.T, protection option) {
		w, a, b := connected(t, protection)
		a.peer().write("once")
		a.peer().transfer(b.peer(), 1, 1)
		packets := a.output()
		b.receive(packets...)
		w.run(2 * ackDelay)
		state := snapshot(b.peer())
		b.receive(packets...)
		want(t, "replays", b.Stats.Repeated, 2)
		want(t, "the state", snapshot(b.peer()), state)
	})
}

func TestAForgottenGapStaysClosedToReplays(t *testing.T) {
	_, a, b := connected(t)
	var packets []packet
	for range 2 * maxRanges {
		a.peer().craft(wire.Header{}, nil) // lost
		packets = append(packets, a.peer().craft(wire.Header{}, nil))
	}
	b.receive(packets...)
	want(t, "runs kept", len(b.peer().acks.lanes[wire.Ordered].received), maxRanges)
	b.receive(packets...)
	want(t, "replays", b.Stats.Repeated, uint64(len(packets)))
}

func TestAProtectorOpensABatchUpToTheFirstForgery(t *testing.T) {
	for _, trusted := range []bool{false, true} {
		p := protector{secret: secret{1}, trusted: trusted}
		batch := make([]cipherJob, 32) // crosses a change of key
		for i := range batch {
			packet := make([]byte, wire.BulkHeaderLen+i+p.trailerLen())
			batch[i] = cipherJob{Frame: packet, Plain: pattern(i), Number: firstNumber + uint64(i)}
		}
		p.seal(wire.Bulk, batch)
		for i, job := range batch {
			want(t, "packets opened alone", p.open(wire.Bulk, batch[i:i+1]), 1)
			clear(job.Plain)
		}
		want(t, "packets opened", p.open(wire.Bulk, batch), len(batch))
		want(t, "the last plaintext", string(batch[31].Plain), string(pattern(31)))
		batch[20].Frame[wire.BulkHeaderLen]++
		want(t, "packets opened before a forgery", p.open(wire.Bulk, batch), 20)
		batch[3].Frame[wire.BulkHeaderLen]++
		want(t, "packets opened before a forgery under the first key", p.open(wire.Bulk, batch), 3)
	}
}
