// Command gen writes the assembly of package aesgcm. It is a module of its own, so that
// programs that import xnic do not depend on avo.
//
// The algorithm is that of NIST SP 800-38D. Every branch and address in the output depends only
// on lengths, and on whether a packet was authentic. Operands are in Go's order, destination last.
package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	blockLen = 16
	rounds   = 14
	// A group is the vectors that are encrypted side by side, and hashed with one reduction.
	groupVectors = 8
)

// These offsets and sizes must match the types schedule and Packet of package aesgcm.
const (
	powerCount      = 33
	roundKeysOffset = powerCount * blockLen

	frameOffset    = 0
	plainOffset    = 24
	plainLenOffset = 32
	numberOffset   = 48
	packetSize     = 56
)

// powerAt returns the address of the nth power of the hash key. The powers are in descending order.
func powerAt(schedule reg.Register, n int) operand.Mem {
	return at(schedule, (powerCount-n)*blockLen)
}

func roundKeyAt(schedule reg.Register, round int) operand.Mem {
	return at(schedule, roundKeysOffset+round*blockLen)
}

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

var labelCounts = map[string]int{}

// newLabel numbers a label, for code that is emitted more than once in a function.
func newLabel(name string) string {
	labelCounts[name]++
	return fmt.Sprint(name, labelCounts[name])
}

func main() {
	build.ConstraintExpr("!purego,!boringcrypto")
	constants := declareConstants()
	emitHasVAES()
	emitExpand(constants)
	for _, set := range []instructionSet{&avx512{}, &avx2{}} {
		emitKernel(sealing, set, constants)
		emitKernel(opening, set, constants)
	}
	build.Generate()
}

// emitHasVAES reads the one feature that golang.org/x/sys/cpu reports only on CPUs with AVX-512.
func emitHasVAES() {
	const featureLeaf, vaesBit = 7, 9
	build.TEXT("hasVAES", build.NOSPLIT, "func() bool")
	build.MOVL(operand.U32(featureLeaf), reg.EAX)
	build.XORL(reg.ECX, reg.ECX)
	build.CPUID()
	build.BTL(operand.U8(vaesBit), reg.ECX)
	build.SETCS(reg.AL)
	build.Store(reg.AL, build.ReturnIndex(0))
	build.RET()
}
