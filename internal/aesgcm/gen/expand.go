package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These make VPSHUFD copy one word of a block to all four.
const (
	thirdWord  = operand.U8(0xaa)
	fourthWord = operand.U8(0xff)
)

// emitExpand emits the function that fills in a schedule, which both instruction sets use.
func emitExpand(c *constants) {
	build.TEXT("expand", build.NOSPLIT, "func(s, key *byte)")
	schedule := build.Load(build.Param("s"), build.GP64())
	key := build.Load(build.Param("key"), build.GP64())
	emitRoundKeys(schedule, key)
	emitHashKey(schedule, c)
	emitPowers(schedule, c)
	build.Comment("Leave no key in the registers.")
	build.VZEROALL()
	build.RET()
}

// emitRoundKeys follows FIPS 197, section 5.2.
func emitRoundKeys(schedule, key reg.Register) {
	build.Comment("Expand the key.")
	older, newer := xmm.reg(0), xmm.reg(1)
	word, shifted := xmm.reg(2), xmm.reg(3)
	build.VMOVDQU(at(key, 0), older)
	build.VMOVDQU(at(key, blockLen), newer)
	build.VMOVDQU(older, roundKeyAt(schedule, 0))
	build.VMOVDQU(newer, roundKeyAt(schedule, 1))
	for round := 2; round <= rounds; round++ {
		if round%2 == 0 {
			roundConstant := operand.U8(1 << (round/2 - 1))
			build.VAESKEYGENASSIST(roundConstant, newer, word)
			build.VPSHUFD(fourthWord, word, word)
		} else {
			build.VAESKEYGENASSIST(operand.U8(0), newer, word)
			build.VPSHUFD(thirdWord, word, word)
		}
		// Each word becomes the sum of itself and those before it.
		for _, bytes := range []operand.U8{4, 8} {
			build.VPSLLDQ(bytes, older, shifted)
			build.VPXOR(shifted, older, older)
		}
		build.VPXOR(word, older, older)
		build.VMOVDQU(older, roundKeyAt(schedule, round))
		older, newer = newer, older
	}
}

// emitHashKey leaves the hash key in power.
func emitHashKey(schedule reg.Register, c *constants) {
	build.Comment("The hash key is the encryption of a block of zeros.")
	h := xmm.reg(power)
	build.VMOVDQU(roundKeyAt(schedule, 0), h)
	for round := 1; round < rounds; round++ {
		build.VAESENC(roundKeyAt(schedule, round), h, h)
	}
	build.VAESENCLAST(roundKeyAt(schedule, rounds), h, h)
	build.VPSHUFB(c.byteSwap, h, h)

	build.Comment("Multiply it by x: shift it left, and add the polynomial if a bit fell out.")
	overflow, carry := xmm.reg(0), xmm.reg(1)
	build.VPSHUFD(fourthWord, h, overflow)
	build.VPSRAD(operand.U8(31), overflow, overflow)
	build.VPAND(c.polynomial, overflow, overflow)
	build.VPSRLQ(operand.U8(63), h, carry)
	build.VPSLLDQ(operand.U8(8), carry, carry)
	build.VPSLLQ(operand.U8(1), h, h)
	xmm.xorBoth(overflow, carry, h)
}

func emitPowers(schedule reg.Register, c *constants) {
	build.Comment("Store its powers, from the last place to the first.")
	place := build.GP64()
	build.LEAQ(powerAt(schedule, 1), place)
	build.VMOVDQA(xmm.reg(power), xmm.reg(data))
	build.Label("nextPower")
	build.VMOVDQU(xmm.reg(data), at(place, 0))
	xmm.multiply()
	emitAll(xmm.reduction(c))
	build.VMOVDQA(xmm.reg(hash), xmm.reg(data))
	build.SUBQ(operand.U8(blockLen), place)
	build.CMPQ(place, schedule)
	build.JAE(operand.LabelRef("nextPower"))
}
