// Products with a matrix in compressed rows, as compressed.go has them in Go.

#include "textflag.h"
#include "go_asm.h"

// A pass takes three scalar rows of a node and four columns of each of its blocks, for one x or four.
//
//	AX  the nodeArgs       R8..R10  the rows             Y0..Y11    their sums, three for each x
//	BX  the next block     R11      the place in them    Y12..Y14   their values
//	CX  the blocks' end    R12      a block's width      Y15        the mask for an x, and then its values
//	DI  the sums           SI, R13..R15   each x, from the pass's first column

#define X64(X) VMOVUPD mask-72(SP), Y15; VMASKMOVPD (X)(DX*1), Y15, Y15
#define X32(X) VMOVUPS mask-72(SP), X15; VMASKMOVPS (X)(DX*1), X15, X15; VCVTPS2PD X15, Y15
#define TIMES(A, B, C) VFMADD231PD Y12, Y15, A; VFMADD231PD Y13, Y15, B; VFMADD231PD Y14, Y15, C
#define ONE(X) X(SI); TIMES(Y0, Y1, Y2)
#define FOUR(X) ONE(X); X(R13); TIMES(Y3, Y4, Y5); X(R14); TIMES(Y6, Y7, Y8); X(R15); TIMES(Y9, Y10, Y11)

#define LOOP(VECTORS, X, LOAD, loop, skip) \
loop: \
	MOVL (BX), DX; CMPQ DX, nodeArgs_cols(AX); JCC skip; \
	IMULQ xWidth-80(SP), DX; LOAD (R8)(R11*1), Y12; LOAD (R9)(R11*1), Y13; LOAD (R10)(R11*1), Y14; VECTORS(X); \
skip: \
	ADDQ R12, R11; ADDQ $4, BX; CMPQ BX, CX; JNE loop; JMP passed

#define PASS(X, LOAD, one, four, skipOne, skipFour) \
	CMPQ nodeArgs_count(AX), $1; JNE four; \
	LOOP(ONE, X, LOAD, one, skipOne); LOOP(FOUR, X, LOAD, four, skipFour)

#define ZERO(A, B, C) VXORPD A, A, A; VXORPD B, B, B; VXORPD C, C, C
#define FROM(n, X) MOVQ (nodeArgs_x+8*n)(AX), X; ADDQ DX, X

#define STORE(n, A, B, C) \
	VHADDPD B, A, Y12; VHADDPD C, C, Y13; VEXTRACTF128 $1, Y12, X15; VEXTRACTF128 $1, Y13, X14; \
	VADDPD X15, X12, X12; VADDSD X14, X13, X13; \
	VMOVUPD X12, (8*n*const_sumsLen)(DI); VMOVSD X13, (8*n*const_sumsLen+16)(DI)

// func nodesAVX2(r *nodeArgs, sums *nodeSums, lo, hi int)
TEXT ·nodesAVX2(SB), NOSPLIT, $80-32
	MOVQ r+0(FP), AX
	MOVQ sums+8(FP), DI
	MOVQ nodeArgs_width(AX), R12
	MOVQ R12, R13
	IMULQ nodeArgs_valueSize(AX), R12
	IMULQ nodeArgs_xSize(AX), R13
	MOVQ R13, xWidth-80(SP)
	MOVQ lo+16(FP), BX

node:
	MOVQ BX, node-8(SP)
	MOVQ nodeArgs_offsets(AX), DX
	MOVL 4(DX)(BX*4), CX
	MOVL (DX)(BX*4), BX
	MOVQ CX, DX
	SUBQ BX, DX
	IMULQ R12, DX
	MOVQ DX, stride-16(SP)
	MOVQ nodeArgs_height(AX), R8
	MOVQ R8, rows-24(SP)
	IMULQ BX, R8
	IMULQ R12, R8
	ADDQ nodeArgs_values(AX), R8
	MOVQ nodeArgs_columns(AX), DX
	LEAQ (DX)(CX*4), CX
	LEAQ (DX)(BX*4), BX
	MOVQ BX, first-32(SP)

three: // a row past the node's last repeats the first
	MOVQ stride-16(SP), DX
	LEAQ (R8)(DX*1), R9
	LEAQ (R8)(DX*2), R10
	CMPQ rows-24(SP), $2
	CMOVQLT R8, R9
	CMOVQLE R8, R10
	ZERO(Y0, Y1, Y2)
	ZERO(Y3, Y4, Y5)
	ZERO(Y6, Y7, Y8)
	ZERO(Y9, Y10, Y11)
	XORQ R11, R11
	TESTQ DX, DX
	JZ   summed
	MOVQ R8, SI
	LEAQ (R10)(DX*1), R14

	// For each cache line of these rows, prefetch one of the next 32 KiB, taking its eight pages in turn.
	// The processor's own prefetcher follows each page by itself, so eight streams are a third faster than one.
ahead:
	MOVL SI, BX
	SHRL $6, BX
	IMUL3L $(4096+8), BX, BX
	ANDL $32767, BX
	MOVQ SI, DX
	ANDQ $-32768, DX
	PREFETCHT1 32768(DX)(BX*1)
	ADDQ $64, SI
	CMPQ SI, R14
	JCS  ahead

pass:
	MOVQ R11, column-40(SP)
	MOVQ nodeArgs_width(AX), DX
	SUBQ R11, DX
	MOVQ $4, BX
	CMPQ DX, BX
	CMOVQGT BX, DX
	SHLQ $5, DX
	ADDQ nodeArgs_masks(AX), DX
	VMOVDQU (DX), Y15
	VMOVDQU Y15, mask-72(SP)
	MOVQ R11, DX
	IMULQ nodeArgs_xSize(AX), DX
	FROM(0, SI)
	FROM(1, R13)
	FROM(2, R14)
	FROM(3, R15)
	IMULQ nodeArgs_valueSize(AX), R11
	MOVQ first-32(SP), BX
	CMPQ nodeArgs_xSize(AX), $4
	JEQ  singleX
	CMPQ nodeArgs_valueSize(AX), $4
	JEQ  mixed
	PASS(X64, VMOVUPD, doubles1, doubles4, skip0, skip1)

mixed:
	PASS(X64, VCVTPS2PD, mixed1, mixed4, skip2, skip3)

singleX:
	CMPQ nodeArgs_valueSize(AX), $4
	JEQ  singles
	PASS(X32, VMOVUPD, wide1, wide4, skip4, skip5)

singles:
	PASS(X32, VCVTPS2PD, singles1, singles4, skip6, skip7)

passed:
	MOVQ column-40(SP), R11
	ADDQ $4, R11
	CMPQ R11, nodeArgs_width(AX)
	JLT  pass

summed:
	STORE(0, Y0, Y1, Y2)
	CMPQ nodeArgs_count(AX), $1
	JEQ  stored
	STORE(1, Y3, Y4, Y5)
	STORE(2, Y6, Y7, Y8)
	STORE(3, Y9, Y10, Y11)

stored:
	ADDQ $24, DI
	MOVQ stride-16(SP), DX
	LEAQ (R10)(DX*1), R8
	SUBQ $3, rows-24(SP)
	JGT  three

	MOVQ rows-24(SP), DX
	LEAQ (DI)(DX*8), DI
	MOVQ node-8(SP), BX
	INCQ BX
	CMPQ BX, hi+24(FP)
	JLT  node
	VZEROUPPER
	RET

//	AX  the entry      SI  ax     R8  offsets   R10  values   R12  len(x)
//	BX  the row's end  CX  rows   R9  columns   R11  x        X0, X1  two sums

#define ENTRY(n, X, skip) \
	MOVL (4*n)(R9)(AX*4), DI; CMPL DI, R12; JCC skip; \
	VMOVSD (R11)(DI*8), X2; VFMADD231SD (8*n)(R10)(AX*8), X2, X; \
skip:

// func csrTimesFMA(ax []float64, offsets, columns []int32, values, x []float64)
TEXT ·csrTimesFMA(SB), NOSPLIT, $0-120
	MOVQ ax_base+0(FP), SI
	MOVQ ax_len+8(FP), CX
	MOVQ offsets_base+24(FP), R8
	MOVQ columns_base+48(FP), R9
	MOVQ values_base+72(FP), R10
	MOVQ x_base+96(FP), R11
	MOVQ x_len+104(FP), R12
	MOVL (R8), AX

row:
	MOVL 4(R8), BX
	VXORPD X0, X0, X0
	VXORPD X1, X1, X1
	LEAQ -4(BX), DX
	PREFETCHT0 1024(R9)(AX*4)
	CMPQ AX, DX
	JGT  rest

four:
	PREFETCHT0 2048(R10)(AX*8)
	ENTRY(0, X0, skip0)
	ENTRY(1, X1, skip1)
	ENTRY(2, X0, skip2)
	ENTRY(3, X1, skip3)
	ADDQ $4, AX
	CMPQ AX, DX
	JLE  four

rest:
	CMPQ AX, BX
	JEQ  summed

one:
	ENTRY(0, X0, skip4)
	INCQ AX
	CMPQ AX, BX
	JNE  one

summed:
	VADDSD X1, X0, X0
	VMOVSD X0, (SI)
	ADDQ $8, SI
	ADDQ $4, R8
	DECQ CX
	JNZ  row
	RET
