// Three stages of smoothed aggregation in AVX2, four entries of a row at a time.
//
//	AX  the graphArgs   CX  the entry      R8  offsets   R10  values   Y15  zero
//	BX  the row       DX  the row's end  R9  columns   Y13  the row's number

#include "textflag.h"
#include "go_asm.h"

DATA counting<>+0(SB)/8, $0
DATA counting<>+8(SB)/8, $1
DATA counting<>+16(SB)/8, $2
DATA counting<>+24(SB)/8, $3
GLOBL counting<>(SB), RODATA|NOPTR, $32

// This shuffle takes each quadword's low byte to that quadword's place among four bytes.
DATA lowBytes<>+0(SB)/8, $0xffffffffffff0800
DATA lowBytes<>+8(SB)/8, $-1
DATA lowBytes<>+16(SB)/8, $0xffffffff0800ffff
DATA lowBytes<>+24(SB)/8, $-1
GLOBL lowBytes<>(SB), RODATA|NOPTR, $32

#define SPREAD(R, X, Y) VMOVQ R, X; VPBROADCASTQ X, Y

#define START \
	MOVQ graphArgs_offsets(AX), R8; MOVQ graphArgs_columns(AX), R9; MOVQ graphArgs_values(AX), R10; \
	VPXOR Y15, Y15, Y15

#define ROW MOVL (R8)(BX*4), CX; MOVL 4(R8)(BX*4), DX; SPREAD(BX, X13, Y13)

// COUNT sets Y to the number of the row's entries from each lane on. It spoils SI.
#define COUNT(X, Y) MOVQ DX, SI; SUBQ CX, SI; SPREAD(SI, X, Y); VPSUBQ counting<>(SB), Y, Y

// COLUMNS loads four columns into SI, DI, R11 and R12, and sets Y1 where they are the row's own.
#define COLUMNS \
	MOVL (R9)(CX*4), SI; MOVL 4(R9)(CX*4), DI; MOVL 8(R9)(CX*4), R11; MOVL 12(R9)(CX*4), R12; \
	VPMOVZXDQ (R9)(CX*4), Y1; VPCMPEQQ Y13, Y1, Y1; \
	PREFETCHT0 1024(R9)(CX*4); PREFETCHT0 2048(R10)(CX*8)

// GATHER spoils X7.
#define GATHER(base, X, Y) \
	VMOVSD (base)(SI*8), X; VMOVHPD (base)(DI*8), X, X; \
	VMOVSD (base)(R11*8), X7; VMOVHPD (base)(R12*8), X7, X7; VINSERTF128 $1, X7, Y, Y

// SIGN sets Y14 to the sign bit of the row's diagonal. It spoils SI.
#define SIGN \
	MOVQ r+0(FP), SI; MOVQ graphArgs_diagonal(SI), SI; \
	VBROADCASTSD (SI)(BX*8), Y14; VPSRLQ $63, Y14, Y14; VPSLLQ $63, Y14, Y14

// WEIGHTS sets Y0 to the weights of four entries, given sameSign in Y6. It spoils Y7.
#define WEIGHTS VXORPD (R10)(CX*8), Y14, Y0; VMULPD Y6, Y0, Y7; VSUBPD Y0, Y15, Y0; VMAXPD Y7, Y0, Y0

// FOLD combines the lanes of Y in its first. It spoils X7.
#define FOLD(OP, X, Y) VEXTRACTF128 $1, Y, X7; OP X7, X, X; VUNPCKHPD X, X, X7; OP X7, X, X

// func thresholdsAVX2(r *graphArgs, lo, hi int)
TEXT ·thresholdsAVX2(SB), NOSPLIT, $0-24
	MOVQ r+0(FP), AX
	MOVQ lo+8(FP), BX
	START
	VBROADCASTSD graphArgs_sameSign(AX), Y6
	MOVQ graphArgs_scale(AX), R13
	MOVQ $4, SI
	SPREAD(SI, X12, Y12)

row:
	ROW
	SIGN
	COUNT(X11, Y11)
	VPXOR Y8, Y8, Y8 // the heaviest
	VPXOR Y9, Y9, Y9 // the largest

four:
	COLUMNS
	GATHER(R13, X2, Y2)
	VPCMPGTQ Y15, Y11, Y3
	VCMPPD   $0, Y15, Y2, Y4
	VORPD    Y1, Y4, Y4
	VANDNPD  Y3, Y4, Y4 // the connections that count
	WEIGHTS
	VMULPD   Y0, Y2, Y2
	VANDPD   Y4, Y0, Y0
	VANDPD   Y4, Y2, Y2
	VMAXPD   Y2, Y8, Y8
	VMAXPD   Y0, Y9, Y9
	VPSUBQ   Y12, Y11, Y11
	ADDQ     $4, CX
	CMPQ     CX, DX
	JLT      four

	FOLD(VMAXPD, X8, Y8)
	FOLD(VMAXPD, X9, Y9)
	VMULSD graphArgs_factor(AX), X8, X8
	VMULSD graphArgs_factor(AX), X9, X9
	VMULSD (R13)(BX*8), X8, X8
	MOVQ   graphArgs_scaled(AX), SI
	MOVQ   graphArgs_plain(AX), DI
	VMOVSD X8, (SI)(BX*8)
	VMOVSD X9, (DI)(BX*8)
	INCQ   BX
	CMPQ   BX, hi+16(FP)
	JLT    row
	VZEROUPPER
	RET

// func markAVX2(r *graphArgs, lo, hi int, oneSided, mutual float64)
TEXT ·markAVX2(SB), NOSPLIT, $0-40
	MOVQ r+0(FP), AX
	MOVQ lo+8(FP), BX
	START
	VBROADCASTSD graphArgs_sameSign(AX), Y6
	MOVQ graphArgs_scale(AX), R13
	MOVQ graphArgs_scaled(AX), R14
	MOVQ graphArgs_plain(AX), R15
	MOVQ graphArgs_marks(AX), AX
	VBROADCASTSD mutual+32(FP), Y12

row:
	ROW
	SIGN
	VBROADCASTSD (R13)(BX*8), Y8
	VBROADCASTSD (R14)(BX*8), Y9
	VBROADCASTSD (R15)(BX*8), Y10
	VBROADCASTSD oneSided+24(FP), Y11
	VMULPD Y10, Y11, Y11

four:
	COLUMNS
	GATHER(R13, X2, Y2)
	GATHER(R14, X3, Y3)
	GATHER(R15, X4, Y4)
	WEIGHTS
	VMINPD Y8, Y2, Y5
	VCMPPD $0, Y15, Y5, Y5
	VORPD  Y5, Y1, Y1 // no connection
	VMULPD Y0, Y2, Y2
	VMULPD Y8, Y2, Y2
	VMINPD Y9, Y3, Y3
	VCMPPD $2, Y2, Y3, Y2 // heavy
	VMAXPD Y10, Y4, Y4
	VMULPD Y12, Y4, Y4
	VCMPPD $2, Y0, Y4, Y4
	VANDPD Y2, Y4, Y4     // mutual
	VCMPPD $2, Y0, Y11, Y0
	VORPD  Y2, Y0, Y0     // strong

	// A lane that holds is −1, so the mark is −(strong + 2·mutual).
	VPSUBQ  Y0, Y15, Y0
	VPADDQ  Y4, Y4, Y4
	VPSUBQ  Y4, Y0, Y0
	VPANDN  Y0, Y1, Y0
	VPSHUFB lowBytes<>(SB), Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPOR    X1, X0, X0
	VMOVD   X0, (AX)(CX*1)
	ADDQ    $4, CX
	CMPQ    CX, DX
	JLT     four

	INCQ BX
	CMPQ BX, hi+16(FP)
	JLT  row
	VZEROUPPER
	RET

// A row's terms are lined up on the stack, each with its column. Then one sweep
// of them for each distinct column adds up that column's, and strikes them off.
//
//	R13  the tentative   R14  entries written   R15  terms lined up   Y10  the row's own column

#define TERMS 0
#define PLACES (8*const_longestFast)

// func smoothAVX2(r *graphArgs, lo, hi int, counts, columns []int32, values []float64) (next, entries int)
TEXT ·smoothAVX2(SB), 0, $1024-112
	MOVQ r+0(FP), AX
	MOVQ lo+8(FP), BX
	START
	MOVQ graphArgs_tentative(AX), R13
	XORQ R14, R14
	MOVQ $4, SI
	SPREAD(SI, X12, Y12)

row:
	ROW
	MOVQ DX, SI
	SUBQ CX, SI
	CMPQ SI, graphArgs_longest(AX)
	JGT  done
	ADDQ R14, SI
	CMPQ SI, columns_len+56(FP)
	JGE  done
	MOVQ counts_base+24(FP), SI
	MOVL $0, (SI)(BX*4)
	LEAQ (BX)(BX*1), DI
	CMPQ tentativeRow_column(R13)(DI*8), $0
	JLT  next
	VPBROADCASTQ tentativeRow_column(R13)(DI*8), Y10

	// X8 is −ω/aᵢᵢ, and X9 is (1 − ω)·tᵢ.
	MOVQ   graphArgs_diagonal(AX), SI
	VSUBSD graphArgs_factor(AX), X15, X8
	VDIVSD (SI)(BX*8), X8, X8
	VMOVSD graphArgs_keep(AX), X9
	VMULSD tentativeRow_value(R13)(DI*8), X9, X9
	COUNT(X11, Y11)
	XORQ R15, R15

four:
	COLUMNS
	ADDQ SI, SI; ADDQ DI, DI; ADDQ R11, R11; ADDQ R12, R12
	VMOVUPD     (R13)(SI*8), X2
	VMOVUPD     (R13)(DI*8), X3
	VINSERTF128 $1, (R13)(R11*8), Y2, Y2
	VINSERTF128 $1, (R13)(R12*8), Y3, Y3
	VUNPCKLPD   Y3, Y2, Y0
	VUNPCKHPD   Y3, Y2, Y2
	VPCMPGTQ    Y15, Y11, Y3 // in the row
	VANDNPD     Y3, Y1, Y1
	VMULPD      (R10)(CX*8), Y0, Y0
	VANDPD      Y1, Y0, Y0
	MOVQ        graphArgs_marks(AX), SI
	VPMOVZXBQ   (SI)(CX*1), Y4
	VPSLLQ      $63, Y4, Y4 // strong, in the sign
	VANDPD      Y1, Y4, Y4
	VANDNPD     Y4, Y2, Y4
	VBLENDVPD   Y4, Y2, Y10, Y2
	VMOVUPD     Y0, TERMS(SP)(R15*8)
	VMOVUPD     Y2, PLACES(SP)(R15*8)
	VPSUBQ      Y12, Y11, Y11
	ADDQ        $4, R15
	ADDQ        $4, CX
	CMPQ        CX, DX
	JLT         four

	// DX has a bit for each term that is not struck off.
	MOVQ $-1, DX
	MOVQ R15, CX
	NEGQ CX
	SHRQ CX, DX
	MOVQ R14, R12

column:
	VXORPD Y0, Y0, Y0
	XORL   DI, DI
	MOVQ   R15, CX

sweep:
	VPCMPEQQ  (PLACES-32)(SP)(CX*8), Y10, Y1
	VMOVMSKPD Y1, SI
	VANDPD    (TERMS-32)(SP)(CX*8), Y1, Y1
	VADDPD    Y1, Y0, Y0
	SHLQ      $4, DI
	ORQ       SI, DI
	SUBQ      $4, CX
	JNZ       sweep

	FOLD(VADDPD, X0, Y0)
	VFMADD213SD X9, X8, X0
	VXORPD X9, X9, X9
	MOVQ   columns_base+48(FP), SI
	MOVQ   values_base+72(FP), R11
	VMOVD  X10, (SI)(R14*4)
	VMOVSD X0, (R11)(R14*8)
	INCQ   R14
	NOTQ   DI
	ANDQ   DI, DX
	JZ     summed
	BSFQ   DX, SI
	VPBROADCASTQ PLACES(SP)(SI*8), Y10
	JMP    column

summed:
	MOVQ counts_base+24(FP), SI
	NEGQ R12
	ADDQ R14, R12
	MOVL R12, (SI)(BX*4)

next:
	INCQ BX
	CMPQ BX, hi+16(FP)
	JLT  row

done:
	VZEROUPPER
	MOVQ BX, next+96(FP)
	MOVQ R14, entries+104(FP)
	RET
