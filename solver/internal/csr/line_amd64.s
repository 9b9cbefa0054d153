#include "textflag.h"
#include "go_asm.h"

//	AX  entries lined up   SI  rows     R8   the line   R11  a.Columns
//	CX  rows taken         DI  scales   R10  a.Offsets  R12  a.Values
//	BX, DX  the row's start and end     R9   the last end that leaves a stride to read

// func lineUpAVX2(l *line, rows []int32, scales []float64, a *Matrix) (taken, entries int)
TEXT ·lineUpAVX2(SB), NOSPLIT, $0-80
	MOVQ l+0(FP), R8
	MOVQ rows_base+8(FP), SI
	MOVQ scales_base+32(FP), DI
	MOVQ a+56(FP), AX
	MOVQ Matrix_Offsets(AX), R10
	MOVQ Matrix_Columns(AX), R11
	MOVQ Matrix_Values(AX), R12
	MOVQ (Matrix_Columns+8)(AX), R9
	SUBQ $const_stride, R9
	XORQ AX, AX
	XORQ CX, CX

row:
	MOVL (SI)(CX*4), BX
	MOVL 4(R10)(BX*4), DX
	MOVL (R10)(BX*4), BX
	LEAQ (AX)(DX*1), R13
	SUBQ BX, R13
	CMPQ R13, $const_batch
	JGT  done
	CMPQ DX, R9
	JGT  done
	VBROADCASTSD (DI)(CX*8), Y0

	// The next rows of the product want the rows after these, in more places than the processor follows.
	PREFETCHT0 128(R11)(DX*4)
	PREFETCHT0 256(R12)(DX*8)

more:
	VMOVDQU (R11)(BX*4), Y1
	VMULPD  (R12)(BX*8), Y0, Y2
	VMULPD  32(R12)(BX*8), Y0, Y3
	VMOVDQU Y1, line_columns(R8)(AX*4)
	VMOVUPD Y2, line_values(R8)(AX*8)
	VMOVUPD Y3, (line_values+32)(R8)(AX*8)
	ADDQ    $const_stride, AX
	ADDQ    $const_stride, BX
	CMPQ    BX, DX
	JLT     more

	MOVQ R13, AX
	INCQ CX
	CMPQ CX, rows_len+16(FP)
	JLT  row

done:
	VZEROUPPER
	MOVQ CX, taken+64(FP)
	MOVQ AX, entries+72(FP)
	RET

//	AX  entries added   SI  r.sums      R8  the line    X14  absent
//	CX  r.n             DI  r.columns   R9  the table   DX   a bit for each of a stride's entries: its column is old

#define ADD(p) \
	MOVL (line_columns+4*p)(R8)(AX*4), BX; \
	CMPQ (SI)(BX*8), $-1; ADCL DX, DX; \
	VMOVSD (SI)(BX*8), X0; VPCMPEQQ X14, X0, X1; VPANDN X0, X1, X0; \
	VADDSD (line_values+8*p)(R8)(AX*8), X0, X0; VMOVSD X0, (SI)(BX*8)

// func addLineAVX2(r *Accumulator, entries int, table *[256][8]uint8)
TEXT ·addLineAVX2(SB), NOSPLIT, $0-24
	MOVQ r+0(FP), R10
	MOVQ table+16(FP), R9
	MOVQ Accumulator_line(R10), R8
	MOVQ Accumulator_sums(R10), SI
	MOVQ Accumulator_columns(R10), DI
	MOVQ Accumulator_n(R10), CX
	VPCMPEQQ X14, X14, X14
	XORQ AX, AX

next:
	XORL DX, DX
	ADD(0); ADD(1); ADD(2); ADD(3); ADD(4); ADD(5); ADD(6); ADD(7)

	// The new columns go to the end of the row's.
	VPMOVZXBD (R9)(DX*8), Y2
	VPERMD    line_columns(R8)(AX*4), Y2, Y2
	VMOVDQU   Y2, (DI)(CX*4)
	POPCNTL   DX, DX
	ADDQ      $const_stride, CX
	SUBQ      DX, CX
	ADDQ      $const_stride, AX
	CMPQ      AX, entries+8(FP)
	JLT       next

	MOVQ CX, Accumulator_n(R10)
	VZEROUPPER
	RET
