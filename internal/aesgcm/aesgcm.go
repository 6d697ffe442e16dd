// Package aesgcm seals and opens packets with AES-256-GCM, a batch at a time.
//
// On x86-64 CPUs with VAES it runs its own vector code, which the module in gen writes. Elsewhere,
// under the purego tag and in FIPS mode it runs crypto/cipher. Both give the same bytes.
package aesgcm

import "github.com/xnic-net/xnic/proto/wire"

//go:generate go run -C gen . -out ../vector_amd64.s

const (
	// KeyLen is the length of a key.
	KeyLen = 32
	// TagLen is the length of the tag that ends a frame.
	TagLen = 16
)

// A Packet is one packet to seal or open. Its nonce is its number and the first byte of its header.
// Its associated data is what a bulk header has beyond an ordered one.
//
// The assembly reads the fields by their offsets, which gen/main.go lists.
type Packet struct {
	Frame  []byte // the header, the body and the trailer
	Plain  []byte // the plaintext of the body, which lies either exactly there or outside the frame
	Number uint64 // must not repeat under one key
}

// A Key seals or opens packets. It is not safe for concurrent use.
//
// It is not an interface, since a batch that is passed to an interface escapes to the heap.
type Key struct {
	set      instructionSet
	vector   *schedule    // for avx2 and avx512
	standard *standardKey // for standard
}

// An instructionSet names the code that a key runs.
type instructionSet uint8

const (
	standard instructionSet = iota // crypto/cipher
	avx2
	avx512
)

// New expands a key. It fails only if crypto/cipher refuses AES-GCM, as under GODEBUG=fips140=only.
func New(key *[KeyLen]byte) (Key, error) { return newKey(chosenSet(), key) }

func newKey(set instructionSet, key *[KeyLen]byte) (Key, error) {
	if set != standard {
		return Key{set: set, vector: newSchedule(key)}, nil
	}
	s, err := newStandardKey(key)
	return Key{standard: s}, err
}

// Seal fills in the bodies and tags of a lane's packets, whose headers are in place.
// Each frame must be exactly as long as its header, its plaintext and a tag.
func (k *Key) Seal(lane wire.Lane, batch []Packet) {
	if wellFormed(lane, batch) < len(batch) {
		panic("xnic: a frame to seal does not fit its plaintext")
	}
	if k.set == standard {
		k.standard.seal(lane, batch)
	} else {
		k.vector.seal(k.set, lane, batch)
	}
}

// Open checks a lane's packets and fills in their plaintext. It stops at the first that is not
// authentic, clears its plaintext, and returns how many came before it.
func (k *Key) Open(lane wire.Lane, batch []Packet) int {
	candidates := batch[:wellFormed(lane, batch)]
	var opened int
	if k.set == standard {
		opened = k.standard.open(lane, candidates)
	} else {
		opened = k.vector.open(k.set, lane, candidates)
	}
	if opened < len(batch) {
		clear(batch[opened].Plain)
	}
	return opened
}

// wellFormed counts the packets before the first whose frame does not fit its plaintext.
// The assembly checks no bounds, so it is given only those.
func wellFormed(lane wire.Lane, batch []Packet) int {
	overhead := lane.HeaderLen() + TagLen
	for i := range batch {
		if len(batch[i].Frame) != len(batch[i].Plain)+overhead {
			return i
		}
	}
	return len(batch)
}
