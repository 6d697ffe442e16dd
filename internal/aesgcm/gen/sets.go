package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An instructionSet emits what differs between AVX-512 and AVX2 beyond the width. That is mostly
// the access to a body's last vector, which must touch no byte past the body's end.
type instructionSet interface {
	name() string
	width() width
	// enter starts a function. It returns the operands that reverse blocks and advance the counters.
	enter(c *constants) (byteSwap, increment operand.Op)

	// beginLast is given the place and the length of the last vector, which may be empty or whole.
	beginLast(source operand.Mem, length reg.Register)
	// loadLast fills v with the last vector, padded with zeros.
	loadLast(source operand.Mem, v vector)
	// trimLast clears the bytes of v that lie past the body's end.
	trimLast(v vector)
	// storeLast, and then endLast, write v as the last vector.
	storeLast(v vector, destination operand.Mem)
	endLast(destination operand.Mem, length reg.Register)
}

// avx512 reaches the last vector through a byte mask in K1.
type avx512 struct{}

func (*avx512) name() string { return "AVX512" }
func (*avx512) width() width { return zmm }

func (*avx512) enter(c *constants) (byteSwap, increment operand.Op) {
	build.VMOVDQU64(c.byteSwap, reg.Z16)
	build.VMOVDQU64(c.four, reg.Z17)
	return reg.Z16, reg.Z17
}

func (*avx512) beginLast(_ operand.Mem, length reg.Register) {
	mask := build.GP64()
	build.MOVQ(operand.I32(-1), mask)
	build.BZHIQ(length, mask, mask)
	build.KMOVQ(mask, reg.K1)
}

func (*avx512) loadLast(source operand.Mem, v vector) { build.VMOVDQU8_Z(source, reg.K1, zmm.reg(v)) }
func (*avx512) trimLast(v vector)                     { build.VMOVDQU8_Z(zmm.reg(v), reg.K1, zmm.reg(v)) }

func (*avx512) storeLast(v vector, destination operand.Mem) {
	build.VMOVDQU8(zmm.reg(v), reg.K1, destination)
}

func (*avx512) endLast(operand.Mem, reg.Register) {}

// avx2 has no byte masks, so it copies the last vector through a buffer on the stack.
type avx2 struct {
	buffer   operand.Mem
	byteMask operand.Mem
	mask     reg.Register // points at as many bytes of ones as the last vector has
}

func (*avx2) name() string { return "AVX2" }
func (*avx2) width() width { return ymm }

func (a *avx2) enter(c *constants) (byteSwap, increment operand.Op) {
	a.buffer = build.AllocLocal(int(ymm))
	a.byteMask = c.byteMask
	return c.byteSwap, c.two
}

func (a *avx2) beginLast(source operand.Mem, length reg.Register) {
	copyShort(source, a.buffer, length)
	a.mask = build.GP64()
	build.LEAQ(a.byteMask.Offset(int(ymm)), a.mask)
	build.SUBQ(length, a.mask)
}

func (a *avx2) loadLast(_ operand.Mem, v vector) {
	build.VMOVDQU(a.buffer, ymm.reg(v))
	a.trimLast(v)
}

func (a *avx2) trimLast(v vector)                 { build.VPAND(at(a.mask, 0), ymm.reg(v), ymm.reg(v)) }
func (a *avx2) storeLast(v vector, _ operand.Mem) { build.VMOVDQU(ymm.reg(v), a.buffer) }

func (a *avx2) endLast(destination operand.Mem, length reg.Register) {
	copyShort(a.buffer, destination, length)
	build.Comment("Leave no plaintext on the stack.")
	build.VPXOR(xmm.reg(temporary), xmm.reg(temporary), xmm.reg(temporary))
	build.VMOVDQU(ymm.reg(temporary), a.buffer)
}

// copyShort copies up to 32 bytes as two pieces, which overlap unless the length is twice their size.
func copyShort(from, to operand.Mem, length reg.Register) {
	word := build.GP64()
	pieces := []struct {
		size    int
		move    func(from, to operand.Op)
		through reg.Register
	}{
		{16, build.VMOVDQU, xmm.reg(temporary)},
		{8, build.MOVQ, word},
		{4, build.MOVL, word.As32()},
		{2, build.MOVW, word.As16()},
		{1, build.MOVB, word.As8()},
	}
	source, destination := build.GP64(), build.GP64()
	build.LEAQ(from, source)
	build.LEAQ(to, destination)
	done := newLabel("copied")
	for _, piece := range pieces {
		shorter := newLabel("shorterCopy")
		build.CMPQ(length, operand.U8(piece.size))
		build.JB(operand.LabelRef(shorter))
		piece.move(at(source, 0), piece.through)
		piece.move(piece.through, at(destination, 0))
		piece.move(at(source, -piece.size).Idx(length, 1), piece.through)
		piece.move(piece.through, at(destination, -piece.size).Idx(length, 1))
		build.JMP(operand.LabelRef(done))
		build.Label(shorter)
	}
	build.Label(done)
}
