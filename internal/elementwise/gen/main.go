// Command gen writes the assembly of package elementwise, and the table of its kernels. It is a
// module of its own, so that programs that import xnic do not depend on avo.
//
// Operands are in Go's order, destination last.
package main

import (
	"fmt"
	"go/format"
	"log"
	"os"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	constraint = "!purego"
	vectorLen  = 32
	// blockLen must match that of package elementwise.
	blockLen = 4 * vectorLen
)

// An instruction sets result from two vectors, and leaves those as they are.
type instruction func(b, a, result operand.Op)

func plain(emit func(...operand.Op)) instruction {
	return func(b, a, result operand.Op) { emit(b, a, result) }
}

// A kernel applies an operator to the listed values of reflect.Kind, and is named after the first.
type kernel struct {
	operator, kinds string
	emit            instruction
}

func (k kernel) name() string { return strings.ToLower(k.operator) + strings.Fields(k.kinds)[0] }

// AVX2 cannot multiply bytes, 64-bit integers or complex numbers in one instruction, so Go's loop does those.
var kernels = []kernel{
	{"Sum", "Int8 Uint8", plain(build.VPADDB)},
	{"Sum", "Int16 Uint16", plain(build.VPADDW)},
	{"Sum", "Int32 Uint32", plain(build.VPADDD)},
	{"Sum", "Int64 Uint64 Int Uint Uintptr", plain(build.VPADDQ)},
	{"Sum", "Float32 Complex64", plain(build.VADDPS)},
	{"Sum", "Float64 Complex128", plain(build.VADDPD)},

	{"Product", "Int16 Uint16", plain(build.VPMULLW)},
	{"Product", "Int32 Uint32", plain(build.VPMULLD)},
	{"Product", "Float32", plain(build.VMULPS)},
	{"Product", "Float64", plain(build.VMULPD)},

	{"Min", "Int8", plain(build.VPMINSB)},
	{"Min", "Int16", plain(build.VPMINSW)},
	{"Min", "Int32", plain(build.VPMINSD)},
	{"Min", "Int64 Int", lesser(signedGreater)},
	{"Min", "Uint8", plain(build.VPMINUB)},
	{"Min", "Uint16", plain(build.VPMINUW)},
	{"Min", "Uint32", plain(build.VPMINUD)},
	{"Min", "Uint64 Uint Uintptr", lesser(unsignedGreater)},
	{"Min", "Float32", floatMin(build.VMINPS)},
	{"Min", "Float64", floatMin(build.VMINPD)},

	{"Max", "Int8", plain(build.VPMAXSB)},
	{"Max", "Int16", plain(build.VPMAXSW)},
	{"Max", "Int32", plain(build.VPMAXSD)},
	{"Max", "Int64 Int", greater(signedGreater)},
	{"Max", "Uint8", plain(build.VPMAXUB)},
	{"Max", "Uint16", plain(build.VPMAXUW)},
	{"Max", "Uint32", plain(build.VPMAXUD)},
	{"Max", "Uint64 Uint Uintptr", greater(unsignedGreater)},
	{"Max", "Float32", negated(floatMin(build.VMINPS), build.VPSLLD, 31)},
	{"Max", "Float64", negated(floatMin(build.VMINPD), build.VPSLLQ, 63)},
}

// signedGreater and unsignedGreater set the top bit of each 64-bit element in which a exceeds b.
func signedGreater(b, a, result operand.Op) { build.VPCMPGTQ(b, a, result) }

// The signed order is the reverse of the unsigned one where the top bits differ.
func unsignedGreater(b, a, result operand.Op) {
	signedGreater(b, a, result)
	build.VPXOR(a, result, result)
	build.VPXOR(b, result, result)
}

func lesser(compare instruction) instruction {
	return func(b, a, result operand.Op) {
		compare(b, a, result)
		build.VBLENDVPD(result, b, a, result)
	}
}

func greater(compare instruction) instruction {
	return func(b, a, result operand.Op) {
		compare(b, a, result)
		build.VBLENDVPD(result, a, b, result)
	}
}

// floatMin follows Go's min, in which a NaN wins and -0 is less than +0. In those cases the CPU's
// minimum is just its second operand, so each operand takes that place once.
func floatMin(minimum func(...operand.Op)) instruction {
	return func(b, a, result operand.Op) {
		second := build.YMM()
		minimum(b, a, result)
		minimum(a, result, second)
		build.VPOR(second, result, result)
	}
}

// negated turns a minimum into a maximum, by flipping the signs before and after it.
func negated(minimum instruction, shift func(...operand.Op), signBit uint8) instruction {
	return func(b, a, result operand.Op) {
		signs := build.YMM()
		minusA := build.YMM()
		minusB := build.YMM()
		build.VPCMPEQD(a, a, signs)
		shift(operand.U8(signBit), signs, signs)
		build.VPXOR(signs, a, minusA)
		build.VPXOR(signs, b, minusB)
		minimum(minusB, minusA, result)
		build.VPXOR(signs, result, result)
	}
}

func emitKernel(k kernel) {
	build.TEXT(k.name(), build.NOSPLIT, "func(to, a, b *byte, size int)")
	param := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }
	to := param("to")
	a := param("a")
	b := param("b")
	size := param("size")
	offset := build.GP64()
	build.XORQ(offset, offset)

	build.Label("block")
	for within := 0; within < blockLen; within += vectorLen {
		at := func(base reg.Register) operand.Mem {
			return operand.Mem{Base: base, Index: offset, Scale: 1, Disp: within}
		}
		x := build.YMM()
		y := build.YMM()
		result := build.YMM()
		build.VMOVDQU(at(a), x)
		build.VMOVDQU(at(b), y)
		k.emit(y, x, result)
		build.VMOVDQU(result, at(to))
	}
	build.ADDQ(operand.U32(blockLen), offset)
	build.CMPQ(offset, size)
	build.JB(operand.LabelRef("block"))
	build.VZEROUPPER()
	build.RET()
}

// table returns the Go file that declares the kernels, and finds them by operator and kind.
func table() ([]byte, error) {
	var declarations, entries strings.Builder
	for _, k := range kernels {
		fmt.Fprintf(&declarations, "func %s(to, a, b *byte, size int)\n", k.name())
		for kind := range strings.FieldsSeq(k.kinds) {
			fmt.Fprintf(&entries, "kernels[%s][reflect.%s] = %s\n", k.operator, kind, k.name())
		}
	}
	return format.Source(fmt.Appendf(nil, `// Code generated by gen. DO NOT EDIT.

//go:build %s

package elementwise

import (
"reflect"

"golang.org/x/sys/cpu"
)

func init() {
if !cpu.X86.HasAVX2 {
return
}
%s}

%s`, constraint, &entries, &declarations))
}

func main() {
	build.ConstraintExpr(constraint)
	for _, k := range kernels {
		emitKernel(k)
	}
	build.Generate()
	source, err := table()
	if err == nil {
		err = os.WriteFile("../kernels_amd64.go", source, 0o666)
	}
	if err != nil {
		log.Fatal(err)
	}
}
