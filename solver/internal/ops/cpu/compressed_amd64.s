// Products with a matrix in compressed rows, as compressed.go has them in Go.

#include "textflag.h"
#include "go_asm.h"

// A pass takes three scalar rows of a node, and four columns of each of its blocks.
//
//	AX  the nodeArgs       R8..R10  the rows              Y0..Y2  their sums     Y7  the mask for x
//	BX  the next block     R11      the place in them     R12     a block's width in the rows
//	CX  the blocks' end    R13      the same in x         SI      x, from the pass's first column
//	DI  the sums           R14      the columns in use    R15     the pass's first column

#define X64 VMASKMOVPD (SI)(DX*1), Y7, Y3
#define X32 VMASKMOVPS (SI)(DX*1), X7, X3; VCVTPS2PD X3, Y3
#define ROW64(ROW, SUM) VFMADD231PD (ROW)(R11*1), Y3, SUM
#define ROW32(ROW, SUM) VCVTPS2PD (ROW)(R11*1), Y4; VFMADD231PD Y4, Y3, SUM

#define PASS(X, ROW, loop, skip) \
loop: \
	MOVL (BX), DX; CMPQ DX, R14; JCC skip; \
	IMULQ R13, DX; X; ROW(R8, Y0); ROW(R9, Y1); ROW(R10, Y2); \
skip: \
	LEAQ (R11)(R11*2), DX; PREFETCHT0 2048(R8)(DX*1); \
	ADDQ R12, R11; ADDQ $4, BX; CMPQ BX, CX; JNE loop; JMP passed

// func nodesAVX2(r *nodeArgs, sums *float64, lo, hi int)
TEXT ·nodesAVX2(SB), NOSPLIT, $32-32
	MOVQ r+0(FP), AX
	MOVQ sums+8(FP), DI
	MOVQ nodeArgs_width(AX), R12
	MOVQ R12, R13
	IMULQ nodeArgs_valueSize(AX), R12
	IMULQ nodeArgs_xSize(AX), R13
	MOVQ nodeArgs_cols(AX), R14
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
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	XORQ R15, R15
	TESTQ DX, DX
	JZ   summed

pass:
	MOVQ nodeArgs_width(AX), DX
	SUBQ R15, DX
	MOVQ $4, BX
	CMPQ DX, BX
	CMOVQGT BX, DX
	SHLQ $5, DX
	ADDQ nodeArgs_masks(AX), DX
	VMOVDQU (DX), Y7
	MOVQ R15, SI
	IMULQ nodeArgs_xSize(AX), SI
	ADDQ nodeArgs_x(AX), SI
	MOVQ R15, R11
	IMULQ nodeArgs_valueSize(AX), R11
	MOVQ first-32(SP), BX
	CMPQ nodeArgs_xSize(AX), $4
	JEQ  singleX
	CMPQ nodeArgs_valueSize(AX), $4
	JEQ  mixed
	PASS(X64, ROW64, doubles, skip0)
	PASS(X64, ROW32, mixed, skip1)

singleX:
	CMPQ nodeArgs_valueSize(AX), $4
	JEQ  singles
	PASS(X32, ROW64, wide, skip2)
	PASS(X32, ROW32, singles, skip3)

passed:
	ADDQ $4, R15
	CMPQ R15, nodeArgs_width(AX)
	JLT  pass

summed:
	VHADDPD Y1, Y0, Y0
	VHADDPD Y2, Y2, Y2
	VEXTRACTF128 $1, Y0, X1
	VEXTRACTF128 $1, Y2, X3
	VADDPD X1, X0, X0
	VADDSD X3, X2, X2
	VMOVUPD X0, (DI)
	VMOVSD X2, 16(DI)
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
