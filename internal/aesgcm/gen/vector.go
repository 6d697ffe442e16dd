package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A width is the length of a vector in bytes. Its methods pick the instruction for that length.
// Below 64 bytes they use nothing of AVX-512.
type width int

const (
	xmm width = 16
	ymm width = 32
	zmm width = 64
)

// A vector is the number of a vector register. All sixteen that AVX2 has are given a role here.
// The first groupVectors hold the AES states of a group.
type vector reg.Index

const (
	roundKey vector = groupVectors + iota
	counter         // the next counter blocks, with their bytes reversed
	data            // what is being hashed
	power           // the powers of the hash key by which data is multiplied
	temporary
	// A sum of products has three overlapping parts until it is reduced.
	low
	middle
	high

	// Between two sums, hash holds the GHASH so far in its first block, and zeros in the others.
	hash = low
	// Once a packet needs no more counters, tagMask holds the encrypted block that masks its tag.
	tagMask = counter
)

func (w width) reg(v vector) reg.Register {
	spec := map[width]reg.Spec{xmm: reg.S128, ymm: reg.S256, zmm: reg.S512}[w]
	return reg.Vector.Lookup(reg.Index(v), spec)
}

func (w width) blocks() int { return int(w) / blockLen }

func (w width) move(from, to operand.Op) {
	if w == zmm {
		build.VMOVDQU64(from, to)
	} else {
		build.VMOVDQU(from, to)
	}
}

func (w width) xor(a, b, to operand.Op) {
	if w == zmm {
		build.VPXORQ(a, b, to)
	} else {
		build.VPXOR(a, b, to)
	}
}

// xorBoth adds a and b to sum. It may overwrite b.
func (w width) xorBoth(a, b, sum operand.Op) {
	const threeWayXOR = 0x96
	if w == zmm {
		build.VPTERNLOGQ(operand.U8(threeWayXOR), a, b, sum)
	} else {
		build.VPXOR(a, b, b)
		build.VPXOR(b, sum, sum)
	}
}

// broadcast loads one block into every block of v.
func (w width) broadcast(from operand.Mem, v vector) {
	if w == zmm {
		build.VBROADCASTI32X4(from, w.reg(v))
	} else {
		build.VBROADCASTI128(from, w.reg(v))
	}
}

// spread copies the first block of v to its others.
func (w width) spread(v vector) {
	if w == zmm {
		build.VSHUFI64X2(operand.U8(0), w.reg(v), w.reg(v), w.reg(v))
	} else {
		build.VINSERTI128(operand.U8(1), xmm.reg(v), w.reg(v), w.reg(v))
	}
}
