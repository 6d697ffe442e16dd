//go:build !race && !purego

#include "textflag.h"

// func copyLong(to, from []byte) int
TEXT ·copyLong(SB), NOSPLIT, $0-56
	MOVQ    to_base+0(FP), DI
	MOVQ    from_base+24(FP), SI
	MOVQ    to_len+8(FP), CX
	MOVQ    from_len+32(FP), AX
	CMPQ    AX, CX
	CMOVQLT AX, CX
	MOVQ    CX, ret+48(FP)
	REP; MOVSB
	RET

// func prefetch(at *byte)
TEXT ·prefetch(SB), NOSPLIT, $0-8
	MOVQ at+0(FP), AX

	// The assembler has no name for PREFETCHW (AX).
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	RET
