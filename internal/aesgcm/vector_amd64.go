//go:build !purego && !boringcrypto

package aesgcm

import (
	"golang.org/x/sys/cpu"

	"github.com/xnic-net/xnic/proto/wire"
)

const blockLen = 16

// The assembly takes associated data of one block or none. This compiles only if that holds.
var _ [blockLen]byte = [wire.BulkHeaderLen - wire.OrderedHeaderLen]byte{}

// A schedule is an expanded key. At 768 bytes it takes no more memory than one of crypto/cipher.
// Its layout is repeated in gen/main.go.
//
//nolint:unused // Only the assembly uses the fields.
type schedule struct {
	// powers holds the powers of the hash key in descending order: enough for 512 bytes and the
	// block of lengths. A vector load may run past the last, so they must not end the struct.
	powers    [33][blockLen]byte
	roundKeys [15][blockLen]byte
}

// vectorSets returns the instruction sets that this CPU runs, the fastest first.
func vectorSets() []instructionSet {
	x := &cpu.X86
	if !x.HasAES || !x.HasPCLMULQDQ || !x.HasAVX2 || !x.HasVPCLMULQDQ || !hasVAES() {
		return nil
	}
	if x.HasAVX512F && x.HasAVX512BW && x.HasBMI2 {
		return []instructionSet{avx512, avx2}
	}
	return []instructionSet{avx2}
}

func newSchedule(key *[KeyLen]byte) *schedule {
	s := new(schedule)
	expand(s, key)
	return s
}

func (s *schedule) seal(set instructionSet, lane wire.Lane, batch []Packet) {
	headerLen := lane.HeaderLen()
	if set == avx512 {
		sealAVX512(s, batch, headerLen, headerLen-wire.OrderedHeaderLen)
	} else {
		sealAVX2(s, batch, headerLen, headerLen-wire.OrderedHeaderLen)
	}
}

func (s *schedule) open(set instructionSet, lane wire.Lane, batch []Packet) int {
	headerLen := lane.HeaderLen()
	if set == avx512 {
		return len(batch) - openAVX512(s, batch, headerLen, headerLen-wire.OrderedHeaderLen)
	}
	return len(batch) - openAVX2(s, batch, headerLen, headerLen-wire.OrderedHeaderLen)
}

func hasVAES() bool

//go:noescape
func expand(s *schedule, key *[KeyLen]byte)

//go:noescape
func sealAVX512(s *schedule, batch []Packet, headerLen, associatedLen int)

//go:noescape
func sealAVX2(s *schedule, batch []Packet, headerLen, associatedLen int)

//go:noescape
func openAVX512(s *schedule, batch []Packet, headerLen, associatedLen int) (unopened int)

//go:noescape
func openAVX2(s *schedule, batch []Packet, headerLen, associatedLen int) (unopened int)
