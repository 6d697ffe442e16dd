package aesgcm

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

const longestBody = 9000

var setNames = map[instructionSet]string{standard: "standard", avx2: "avx2", avx512: "avx512"}

func allSets() []instructionSet { return append(vectorSets(), standard) }

// eachSetAndLane shows a set that cannot run here as skipped.
func eachSetAndLane(t *testing.T, test func(*testing.T, instructionSet, wire.Lane)) {
	for set, name := range setNames {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(allSets(), set) {
				t.Skip("this CPU or build lacks the instruction set")
			}
			t.Run("ordered", func(t *testing.T) { test(t, set, wire.Ordered) })
			t.Run("bulk", func(t *testing.T) { test(t, set, wire.Bulk) })
		})
	}
}

func keyOf(t testing.TB, set instructionSet, seed int) *Key {
	secret := sha256.Sum256([]byte{byte(seed), byte(seed >> 8)})
	key, err := newKey(set, &secret)
	if err != nil {
		t.Fatal(err)
	}
	return &key
}

var random = rand.NewChaCha8([32]byte{})

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = random.Read(b)
	return b
}

func frameLen(lane wire.Lane, size int) int { return lane.HeaderLen() + size + TagLen }

func newPacket(lane wire.Lane, size int) Packet {
	return Packet{Frame: randomBytes(frameLen(lane, size)), Plain: randomBytes(size), Number: random.Uint64()}
}

func bodyOf(lane wire.Lane, frame []byte) []byte { return frame[lane.HeaderLen() : len(frame)-TagLen] }

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// sealedBy returns the frame that key makes of p, and leaves p as it is.
func sealedBy(key *Key, lane wire.Lane, p Packet) []byte {
	p.Frame = bytes.Clone(p.Frame)
	key.Seal(lane, []Packet{p})
	return p.Frame
}

// wantRoundTrip seals and opens p in its own buffers, and compares the frame with the oracle's.
func wantRoundTrip(t *testing.T, key, oracle *Key, lane wire.Lane, p Packet) {
	t.Helper()
	plain := bytes.Clone(p.Plain)
	expected := sealedBy(oracle, lane, p)
	key.Seal(lane, []Packet{p})
	if !bytes.Equal(p.Frame, expected) {
		t.Fatalf("%d bytes are sealed as\n%x, want\n%x", len(plain), p.Frame, expected)
	}
	clear(p.Plain)
	copy(p.Frame, expected) // In place, that cleared the body.
	if key.Open(lane, []Packet{p}) != 1 || !bytes.Equal(p.Plain, plain) {
		t.Fatalf("%d bytes are opened as\n%x, want\n%x", len(plain), p.Plain, plain)
	}
}

// A fenced buffer lies between bytes that must not change.
type fenced struct {
	all, inside []byte
	start       int
}

const fenceByte = 0x5a

func fence(content []byte, misalignment int) fenced {
	const margin = 64
	f := fenced{start: margin + misalignment}
	f.all = bytes.Repeat([]byte{fenceByte}, f.start+len(content)+margin)
	f.inside = f.all[f.start:][:len(content)]
	copy(f.inside, content)
	return f
}

func (f fenced) intact() bool {
	outside := slices.Concat(f.all[:f.start], f.all[f.start+len(f.inside):])
	return bytes.Count(outside, []byte{fenceByte}) == len(outside)
}

// wantAgreement tries p at the given misalignments, first apart and then in place.
func wantAgreement(t *testing.T, key, oracle *Key, lane wire.Lane, p Packet, frameShift, plainShift int) {
	t.Helper()
	frame, plain := fence(p.Frame, frameShift), fence(p.Plain, plainShift)
	wantRoundTrip(t, key, oracle, lane, Packet{Frame: frame.inside, Plain: plain.inside, Number: p.Number})
	body := bodyOf(lane, frame.inside)
	copy(body, p.Plain)
	wantRoundTrip(t, key, oracle, lane, Packet{Frame: frame.inside, Plain: body, Number: p.Number})
	if !frame.intact() || !plain.intact() {
		t.Fatalf("a body of %d bytes changed bytes outside its buffers", len(p.Plain))
	}
}

func TestEveryLengthAgreesWithCryptoCipher(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		if set == standard {
			return
		}
		for size := range longestBody + 1 {
			// The moduli are prime, so that each length of the last vector meets every alignment.
			wantAgreement(t, keyOf(t, set, size), keyOf(t, standard, size), lane, newPacket(lane, size), size%67, size%71)
		}
		const longestDatagram = 1 << 16
		wantAgreement(t, keyOf(t, set, 0), keyOf(t, standard, 0), lane, newPacket(lane, longestDatagram), 0, 0)
	})
}

func TestABatchIsOpenedUpToItsFirstForgery(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		key, oracle := keyOf(t, set, 1), keyOf(t, standard, 1)
		var batch []Packet
		var frames, texts [][]byte
		for _, size := range []int{1424, 0, 33, 512, 1, 8944, 256, 31, 513} {
			p := newPacket(lane, size)
			batch = append(batch, p)
			frames = append(frames, sealedBy(oracle, lane, p))
			texts = append(texts, bytes.Clone(p.Plain))
		}
		key.Seal(lane, batch)
		for forged := range len(batch) + 1 {
			damaged := slices.Clone(batch)
			for i := range damaged {
				damaged[i].Plain = bytes.Repeat([]byte{fenceByte}, len(texts[i]))
			}
			if forged < len(batch) {
				damaged[forged].Number++
			}
			if opened := key.Open(lane, damaged); opened != forged {
				t.Fatalf("%d packets were opened, want %d", opened, forged)
			}
			for i, p := range damaged {
				expected := texts[i]
				if i == forged {
					expected = make([]byte, len(expected))
				} else if i > forged {
					expected = bytes.Repeat([]byte{fenceByte}, len(expected))
				}
				if !bytes.Equal(p.Frame, frames[i]) || !bytes.Equal(p.Plain, expected) {
					t.Fatalf("packet %d is wrong when packet %d is forged", i, forged)
				}
			}
		}
	})
}

func TestAFlippedBitIsRefusedAndLeavesNoPlaintext(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		key := keyOf(t, set, 1)
		for _, size := range []int{0, 1, 16, 47, 256, 513, 1424} {
			p := newPacket(lane, size)
			key.Seal(lane, []Packet{p})
			for bit := range 8 * len(p.Frame) {
				if index := bit / 8; index > 0 && index < wire.OrderedHeaderLen {
					continue // The key and the number stand for these bytes.
				}
				damaged := Packet{Frame: bytes.Clone(p.Frame), Plain: bytes.Clone(p.Plain), Number: p.Number}
				damaged.Frame[bit/8] ^= 1 << (bit % 8)
				if bit%2 == 0 {
					damaged.Plain = bodyOf(lane, damaged.Frame)
				}
				if key.Open(lane, []Packet{damaged}) != 0 || !isZero(damaged.Plain) {
					t.Fatalf("%d bytes with bit %d flipped were accepted, or left %x", size, bit, damaged.Plain)
				}
			}
		}
	})
}

func TestAFrameThatDoesNotFitItsPlaintextIsRefused(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		key := keyOf(t, set, 1)
		p := newPacket(lane, 100)
		key.Seal(lane, []Packet{p})
		for size := range len(p.Frame) {
			short := Packet{Frame: p.Frame[:size], Plain: p.Plain, Number: p.Number}
			if opened := key.Open(lane, []Packet{p, short}); opened != 1 {
				t.Fatalf("with the second frame cut to %d bytes, %d packets were opened", size, opened)
			}
		}
	})
}

func TestAnEmptyBatchAndANilPlaintextAreAllowed(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		key := keyOf(t, set, 1)
		key.Seal(lane, nil)
		if opened := key.Open(lane, nil); opened != 0 {
			t.Errorf("%d packets of none were opened", opened)
		}
		wantRoundTrip(t, key, keyOf(t, standard, 1), lane, Packet{Frame: randomBytes(frameLen(lane, 0))})
	})
}

func TestSealAndOpenDoNotAllocate(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		key := keyOf(t, set, 1)
		p := newPacket(lane, 100)
		allocations := testing.AllocsPerRun(100, func() {
			key.Seal(lane, []Packet{p})
			key.Open(lane, []Packet{p})
		})
		if allocations != 0 {
			t.Errorf("a round trip allocates %v times", allocations)
		}
	})
}

func FuzzAgreementWithCryptoCipher(f *testing.F) {
	for _, size := range []int{0, 31, 256, 513, 1424} {
		f.Add(randomBytes(KeyLen), randomBytes(wire.BulkHeaderLen), randomBytes(size), random.Uint64(), size%2 == 0, uint8(size), uint16(size))
	}
	f.Fuzz(func(t *testing.T, keyBytes, header, plain []byte, number uint64, bulk bool, shift uint8, damage uint16) {
		lane := wire.Ordered
		if bulk {
			lane = wire.Bulk
		}
		var secret [KeyLen]byte
		copy(secret[:], keyBytes)
		oracle, err := newKey(standard, &secret)
		if err != nil {
			t.Fatal(err)
		}
		p := Packet{Frame: make([]byte, frameLen(lane, len(plain))), Plain: plain, Number: number}
		copy(p.Frame, header)
		for _, set := range vectorSets() {
			key := Key{set: set, vector: newSchedule(&secret)}
			wantAgreement(t, &key, &oracle, lane, p, int(shift%16), int(shift/16))

			forged := Packet{Frame: sealedBy(&key, lane, p), Plain: bytes.Clone(plain), Number: number}
			covered := forged.Frame[wire.OrderedHeaderLen:]
			covered[int(damage)%len(covered)]++
			if key.Open(lane, []Packet{forged}) != 0 || !isZero(forged.Plain) {
				t.Fatalf("%s accepted a forgery, or left %x", setNames[set], forged.Plain)
			}
		}
	})
}
