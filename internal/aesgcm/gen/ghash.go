package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// GHASH is computed on blocks whose bytes are reversed, with a hash key that is multiplied by x.
// In that form it is POLYVAL (RFC 8452, appendix A), which suits the carry-less multiplication.

// These select the halves of the two blocks that VPCLMULQDQ multiplies.
const (
	lowByLow   = operand.U8(0x00)
	highByLow  = operand.U8(0x01)
	lowByHigh  = operand.U8(0x10)
	highByHigh = operand.U8(0x11)
)

// swapHalves makes VPSHUFD exchange the halves of each block.
const swapHalves = operand.U8(0x4e)

// multiply starts a sum with the product of data and power.
func (w width) multiply() {
	build.VPCLMULQDQ(lowByLow, w.reg(power), w.reg(data), w.reg(low))
	build.VPCLMULQDQ(highByLow, w.reg(power), w.reg(data), w.reg(middle))
	build.VPCLMULQDQ(lowByHigh, w.reg(power), w.reg(data), w.reg(temporary))
	build.VPCLMULQDQ(highByHigh, w.reg(power), w.reg(data), w.reg(high))
	w.xor(w.reg(temporary), w.reg(middle), w.reg(middle))
}

// multiplyAdd adds the product of data and power to the sum. It overwrites data.
func (w width) multiplyAdd() {
	build.VPCLMULQDQ(lowByLow, w.reg(power), w.reg(data), w.reg(temporary))
	w.xor(w.reg(temporary), w.reg(low), w.reg(low))
	build.VPCLMULQDQ(highByHigh, w.reg(power), w.reg(data), w.reg(temporary))
	w.xor(w.reg(temporary), w.reg(high), w.reg(high))
	build.VPCLMULQDQ(highByLow, w.reg(power), w.reg(data), w.reg(temporary))
	build.VPCLMULQDQ(lowByHigh, w.reg(power), w.reg(data), w.reg(data))
	w.xorBoth(w.reg(temporary), w.reg(data), w.reg(middle))
}

// reduction returns the steps that reduce the sum and leave it in hash.
func (w width) reduction(c *constants) []step {
	return []step{
		func() { w.fold(c, low, middle) },
		func() { w.fold(c, middle, high) },
		w.addBlocks,
	}
}

// fold is half of a Montgomery reduction: it moves one part of the sum into the next.
func (w width) fold(c *constants, from, to vector) {
	build.VPCLMULQDQ(lowByHigh, c.polynomial, w.reg(from), w.reg(temporary))
	build.VPSHUFD(swapHalves, w.reg(from), w.reg(from))
	w.xorBoth(w.reg(temporary), w.reg(from), w.reg(to))
}

// addBlocks leaves the sum of the blocks of high in hash.
func (w width) addBlocks() {
	if w == xmm {
		build.VMOVDQA(xmm.reg(high), xmm.reg(hash))
		return
	}
	if w == zmm {
		build.VEXTRACTI64X4(operand.U8(1), zmm.reg(high), ymm.reg(temporary))
		build.VPXOR(ymm.reg(temporary), ymm.reg(high), ymm.reg(high))
	}
	build.VEXTRACTI128(operand.U8(1), ymm.reg(high), xmm.reg(temporary))
	build.VPXOR(xmm.reg(temporary), xmm.reg(high), xmm.reg(hash))
}

// A step emits a few instructions of hashing. Steps are placed between the rounds of AES,
// so that the CPU's units for both are busy at once.
type step func()

func emitAll(steps []step) {
	for _, emit := range steps {
		emit()
	}
}
