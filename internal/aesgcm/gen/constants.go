package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// constants are the addresses of the read-only data. Each is as long as the widest vector.
type constants struct {
	byteSwap      operand.Mem // a shuffle that reverses the bytes of each block
	polynomial    operand.Mem // GHASH's modulus, reflected and without its highest term
	firstCounters operand.Mem // the counters of a body's first blocks; counter 1 masks the tag
	two, four     operand.Mem // what advances a vector of that many counters
	byteMask      operand.Mem // 32 bytes of ones, then 32 of zeros
}

func declareConstants() *constants {
	const ones = math.MaxUint64
	return &constants{
		byteSwap:      declare("byteSwap", inEachBlock(0x08090a0b0c0d0e0f, 0x0001020304050607)),
		polynomial:    declare("polynomial", inEachBlock(1, 0xc2<<56)),
		firstCounters: declare("firstCounters", []uint64{2, 0, 3, 0, 4, 0, 5, 0}),
		two:           declare("two", inEachBlock(2, 0)),
		four:          declare("four", inEachBlock(4, 0)),
		byteMask:      declare("byteMask", []uint64{ones, ones, ones, ones, 0, 0, 0, 0}),
	}
}

func inEachBlock(low, high uint64) []uint64 { return slices.Repeat([]uint64{low, high}, 4) }

func declare(name string, words []uint64) operand.Mem {
	address := build.GLOBL(name, build.RODATA|build.NOPTR)
	for i, word := range words {
		build.DATA(8*i, operand.U64(word))
	}
	return address
}
