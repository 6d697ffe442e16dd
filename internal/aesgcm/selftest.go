package aesgcm

import (
	"bytes"
	"crypto/fips140"
	"sync"

	"github.com/xnic-net/xnic/proto/wire"
)

// chosenSet is decided once, when the first key is made.
var chosenSet = sync.OnceValue(func() instructionSet { return choose(vectorSets(), selfTest) })

// choose returns the first of the sets that passes the test, or else standard.
func choose(sets []instructionSet, passes func(instructionSet) bool) instructionSet {
	if fips140.Enabled() {
		return standard
	}
	for _, set := range sets {
		if passes(set) {
			return set
		}
	}
	return standard
}

// selfTest compares a set with crypto/cipher, in case a CPU or an emulator gets an instruction wrong.
func selfTest(set instructionSet) bool {
	// The lengths reach every size of tail in both sets, and then several whole groups.
	const step, longest = 31, 1600
	text := make([]byte, longest)
	for i := range text {
		text[i] = byte(i % 251)
	}
	key := (*[KeyLen]byte)(text)
	oracle, err := newKey(standard, key)
	if err != nil {
		return false
	}
	tested := Key{set: set, vector: newSchedule(key)}
	for n := 0; n <= longest; n += step {
		if !agree(&tested, &oracle, wire.Lane(n%wire.Lanes), text[:n]) {
			return false
		}
	}
	return true
}

// agree reports whether tested seals plain as oracle does, opens the result, and refuses a forgery.
func agree(tested, oracle *Key, lane wire.Lane, plain []byte) bool {
	const number = 0x0123456789abcdef
	frame := bytes.Repeat([]byte{0xa5}, lane.HeaderLen()+len(plain)+TagLen)
	expected := bytes.Clone(frame)
	tested.Seal(lane, []Packet{{Frame: frame, Plain: plain, Number: number}})
	oracle.Seal(lane, []Packet{{Frame: expected, Plain: plain, Number: number}})

	opened := make([]byte, len(plain))
	authentic := Packet{Frame: frame, Plain: opened, Number: number}
	forged := Packet{Frame: frame, Plain: make([]byte, len(plain)), Number: number + 1}
	count := tested.Open(lane, []Packet{authentic, forged})
	return bytes.Equal(frame, expected) && count == 1 && bytes.Equal(opened, plain)
}
