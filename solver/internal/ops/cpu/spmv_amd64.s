// SpMV on a SELL-C matrix in AVX2, as spmv.go has it in Go.
//
//	AX  the spmvArgs     R8  x           Y0, Y1    the slice's eight sums
//	BX  the slice        R9  its indices Y11       the dot product's four sums
//	CX  steps to go      R10 its values  Y12..Y14  p, q and omega
//	DX  the row × 8, or  R11 its bounds
//	    a narrow slice's part of x

#include "textflag.h"
#include "go_asm.h"

// Each of these loads a step's values into Y2 and Y3, and moves on to the next.
#define DOUBLES VMOVUPD (R10), Y2; VMOVUPD 32(R10), Y3; PREFETCHT0 1024(R10); ADDQ $64, R10
#define SINGLES VCVTPS2PD (R10), Y2; VCVTPS2PD 16(R10), Y3; PREFETCHT0 1024(R10); ADDQ $32, R10

// Each kind of slice has a loop for each kind of value.
#define CHOOSE(singles) CMPB spmvArgs_single(AX), $0; JNE singles

#define BANDED(VALUES, loop) \
loop: \
	MOVL (R9), SI; ADDQ $4, R9; VALUES; \
	VFMADD231PD (R8)(SI*8), Y2, Y0; VFMADD231PD 32(R8)(SI*8), Y3, Y1; \
	DECQ CX; JNZ loop; JMP finish

// Each of these loads two elements of x. Plain loads beat the gather instruction on most processors.
#define WIDE(n, X) MOVQ (8*n)(R9), SI; MOVL SI, DI; SHRQ $32, SI; VMOVSD (R8)(DI*8), X; VMOVHPD (R8)(SI*8), X, X
#define NARROW(n, X) MOVL (4*n)(R9), SI; MOVWLZX SI, DI; SHRL $16, SI; VMOVSD (DX)(DI*8), X; VMOVHPD (DX)(SI*8), X, X

#define GATHERED(PAIR, size, VALUES, loop) \
loop: \
	PAIR(0, X4); PAIR(1, X5); PAIR(2, X6); PAIR(3, X7); PREFETCHT0 1024(R9); ADDQ $size, R9; VALUES; \
	VINSERTF128 $1, X5, Y4, Y4; VINSERTF128 $1, X7, Y6, Y6; \
	VFMADD231PD Y4, Y2, Y0; VFMADD231PD Y6, Y3, Y1; \
	DECQ CX; JNZ loop; JMP finish

// func spmvAVX2(r *spmvArgs, lo, hi int) (next int, dot float64)
TEXT ·spmvAVX2(SB), NOSPLIT, $0-40
	MOVQ r+0(FP), AX
	MOVQ lo+8(FP), BX
	MOVQ spmvArgs_x(AX), R8
	MOVQ spmvArgs_y(AX), R12
	MOVQ spmvArgs_b(AX), R13
	VXORPD Y11, Y11, Y11
	VBROADCASTSD spmvArgs_p(AX), Y12
	VBROADCASTSD spmvArgs_q(AX), Y13
	VBROADCASTSD spmvArgs_omega(AX), Y14

	MOVQ BX, R11
	SHLQ $4, R11
	ADDQ spmvArgs_bounds(AX), R11
	MOVQ spmvArgs_indices(AX), R9
	MOVQ 8(R11), SI
	LEAQ (R9)(SI*4), R9
	MOVQ (R11), R10
	SHLQ $5, R10
	CMPB spmvArgs_single(AX), $0
	JNE  sized
	SHLQ $1, R10

sized:
	ADDQ spmvArgs_values(AX), R10

slice:
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	MOVQ 24(R11), SI
	SUBQ 8(R11), SI // the number of indices
	MOVQ 16(R11), CX
	SUBQ (R11), CX
	JZ   finish
	CMPQ SI, CX
	JNE  gathered
	CHOOSE(bandedSingles)
	BANDED(DOUBLES, bandedDoubles)
	BANDED(SINGLES, bandedSingles)

gathered:
	LEAQ (CX*8), DI
	CMPQ SI, DI
	JGT  done
	JLT  narrow
	CHOOSE(gatheredSingles)
	GATHERED(WIDE, 32, DOUBLES, gatheredDoubles)
	GATHERED(WIDE, 32, SINGLES, gatheredSingles)

narrow:
	MOVL (R9), DX
	ADDQ $4, R9
	LEAQ (R8)(DX*8), DX
	CHOOSE(narrowSingles)
	GATHERED(NARROW, 16, DOUBLES, narrowDoubles)
	GATHERED(NARROW, 16, SINGLES, narrowSingles)

finish:
	MOVQ BX, DX
	SHLQ $6, DX
	CMPQ spmvArgs_finish(AX), $const_asDot
	JEQ  dot
	JGT  relaxation
	VMULPD Y12, Y0, Y0
	VMULPD Y12, Y1, Y1
	TESTQ R13, R13
	JZ   store
	VADDPD (R13)(DX*1), Y0, Y0
	VADDPD 32(R13)(DX*1), Y1, Y1
	JMP  store

dot:
	VFMADD231PD (R8)(DX*1), Y0, Y11
	VFMADD231PD 32(R8)(DX*1), Y1, Y11
	JMP  store

relaxation:
	MOVQ spmvArgs_d(AX), SI
	VMOVUPD (R13)(DX*1), Y2
	VMOVUPD 32(R13)(DX*1), Y3
	VSUBPD Y0, Y2, Y0
	VSUBPD Y1, Y3, Y1
	VMULPD (SI)(DX*1), Y0, Y0
	VMULPD 32(SI)(DX*1), Y1, Y1
	VMULPD Y14, Y0, Y0
	VMULPD Y14, Y1, Y1
	VFMADD231PD (R8)(DX*1), Y12, Y0
	VFMADD231PD 32(R8)(DX*1), Y12, Y1
	MOVQ spmvArgs_q(AX), SI
	SHLQ $1, SI // zero of either sign
	JZ   store
	VFMADD231PD (R12)(DX*1), Y13, Y0
	VFMADD231PD 32(R12)(DX*1), Y13, Y1

store:
	VMOVUPD Y0, (R12)(DX*1)
	VMOVUPD Y1, 32(R12)(DX*1)
	ADDQ $16, R11
	INCQ BX
	CMPQ BX, hi+16(FP)
	JLT  slice

done:
	VEXTRACTF128 $1, Y11, X0
	VADDPD X0, X11, X0
	VHADDPD X0, X0, X0
	VZEROUPPER
	MOVQ BX, next+24(FP)
	MOVSD X0, dot+32(FP)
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
