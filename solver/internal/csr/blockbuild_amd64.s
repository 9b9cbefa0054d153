#include "textflag.h"
#include "go_asm.h"

//	AX  the multiplyArgs   SI   the row of sums     R8..R10  the rows of right   Y0..Y2  the row of left
//	BX  rows to go         DI   the row of left     R11      the place in them   R12     the width in bytes
//	CX  the next target    R13  the targets' end    R14      the first column, in bytes

// func multiplyAVX2(m *multiplyArgs)
TEXT ·multiplyAVX2(SB), NOSPLIT, $0-8
	MOVQ m+0(FP), AX
	MOVQ multiplyArgs_sums(AX), SI
	MOVQ multiplyArgs_left(AX), DI
	MOVQ multiplyArgs_right(AX), R8
	MOVQ multiplyArgs_right+8(AX), R9
	MOVQ multiplyArgs_right+16(AX), R10
	MOVQ multiplyArgs_rows(AX), BX
	MOVQ multiplyArgs_width(AX), R12
	SHLQ $3, R12
	MOVQ multiplyArgs_targets+8(AX), R13
	SHLQ $2, R13
	ADDQ multiplyArgs_targets(AX), R13
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2

row:
	XORQ R14, R14
	VBROADCASTSD (DI), Y0
	CMPQ multiplyArgs_inner(AX), $2
	JLT  columns
	VBROADCASTSD 8(DI), Y1
	JEQ  columns
	VBROADCASTSD 16(DI), Y2

columns: // four of each block
	MOVQ multiplyArgs_targets(AX), CX
	MOVQ R14, R11

block:
	MOVL (CX), DX
	LEAQ (R14)(DX*8), DX
	VMULPD (R8)(R11*1), Y0, Y3
	VFMADD231PD (R9)(R11*1), Y1, Y3
	VFMADD231PD (R10)(R11*1), Y2, Y3
	VADDPD (SI)(DX*1), Y3, Y3
	VMOVUPD Y3, (SI)(DX*1)
	ADDQ R12, R11
	ADDQ $4, CX
	CMPQ CX, R13
	JNE  block

	ADDQ $32, R14
	CMPQ R14, R12
	JLT  columns

	MOVQ multiplyArgs_sumStride(AX), DX
	LEAQ (SI)(DX*8), SI
	MOVQ multiplyArgs_leftStride(AX), DX
	LEAQ (DI)(DX*8), DI
	DECQ BX
	JNZ  row
	VZEROUPPER
	RET
