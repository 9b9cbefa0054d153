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

// The same for single-precision vectors. A slice's eight sums are then Y0, and the dot product's are Y10 and Y11.

// Each of these loads one element of x into a lane.
#define WIDE1(n, lane, X) MOVL (4*n)(R9), SI; VINSERTPS $(16*lane), (R8)(SI*4), X, X
#define NARROW1(n, lane, X) MOVWLZX (2*n)(R9), SI; VINSERTPS $(16*lane), (DX)(SI*4), X, X

#define STEP(loop) VFMADD231PS (R10), Y4, Y0; PREFETCHT0 1024(R10); ADDQ $32, R10; DECQ CX; JNZ loop; JMP finish

#define GATHERED1(ONE, size, loop) \
loop: \
	VXORPS X4, X4, X4; VXORPS X5, X5, X5; \
	ONE(0, 0, X4); ONE(1, 1, X4); ONE(2, 2, X4); ONE(3, 3, X4); ONE(4, 0, X5); ONE(5, 1, X5); ONE(6, 2, X5); ONE(7, 3, X5); \
	PREFETCHT0 1024(R9); ADDQ $size, R9; VINSERTF128 $1, X5, Y4, Y4; STEP(loop)

#define ROUNDED(field, X, Y) VCVTSD2SS field(AX), X10, X; VBROADCASTSS X, Y

// func spmvSinglesAVX2(r *spmvArgs, lo, hi int) (next int, dot float64)
TEXT ·spmvSinglesAVX2(SB), NOSPLIT, $0-40
	MOVQ r+0(FP), AX
	MOVQ lo+8(FP), BX
	MOVQ spmvArgs_x(AX), R8
	MOVQ spmvArgs_y(AX), R12
	MOVQ spmvArgs_b(AX), R13
	VXORPD Y10, Y10, Y10
	VXORPD Y11, Y11, Y11
	ROUNDED(spmvArgs_p, X12, Y12)
	ROUNDED(spmvArgs_q, X13, Y13)
	ROUNDED(spmvArgs_omega, X14, Y14)

	MOVQ BX, R11
	SHLQ $4, R11
	ADDQ spmvArgs_bounds(AX), R11
	MOVQ spmvArgs_indices(AX), R9
	MOVQ 8(R11), SI
	LEAQ (R9)(SI*4), R9
	MOVQ (R11), R10
	SHLQ $5, R10
	ADDQ spmvArgs_values(AX), R10

slice:
	VXORPS Y0, Y0, Y0
	MOVQ 24(R11), SI
	SUBQ 8(R11), SI
	MOVQ 16(R11), CX
	SUBQ (R11), CX
	JZ   finish
	CMPQ SI, CX
	JNE  gathered

banded:
	MOVL (R9), SI
	ADDQ $4, R9
	VMOVUPS (R8)(SI*4), Y4
	STEP(banded)

gathered:
	LEAQ (CX*8), DI
	CMPQ SI, DI
	JGT  done
	JLT  narrow
	GATHERED1(WIDE1, 32, wideSteps)

narrow:
	MOVL (R9), DX
	ADDQ $4, R9
	LEAQ (R8)(DX*4), DX
	GATHERED1(NARROW1, 16, narrowSteps)

finish:
	MOVQ BX, DX
	SHLQ $5, DX
	CMPQ spmvArgs_finish(AX), $const_asDot
	JEQ  dot
	JGT  relaxation
	VMULPS Y12, Y0, Y0
	TESTQ R13, R13
	JZ   store
	VADDPS (R13)(DX*1), Y0, Y0
	JMP  store

dot:
	VEXTRACTF128 $1, Y0, X3
	VCVTPS2PD X0, Y2
	VCVTPS2PD X3, Y3
	VCVTPS2PD (R8)(DX*1), Y4
	VCVTPS2PD 16(R8)(DX*1), Y5
	VFMADD231PD Y2, Y4, Y10
	VFMADD231PD Y3, Y5, Y11
	JMP  store

relaxation:
	MOVQ spmvArgs_d(AX), SI
	VCVTPD2PSY (SI)(DX*2), X3
	VCVTPD2PSY 32(SI)(DX*2), X4
	VINSERTF128 $1, X4, Y3, Y3
	VMOVUPS (R13)(DX*1), Y2
	VSUBPS Y0, Y2, Y0
	VMULPS Y3, Y0, Y0
	VMULPS Y14, Y0, Y0
	VFMADD231PS (R8)(DX*1), Y12, Y0
	MOVQ spmvArgs_q(AX), SI
	SHLQ $1, SI
	JZ   store
	VFMADD231PS (R12)(DX*1), Y13, Y0

store:
	VMOVUPS Y0, (R12)(DX*1)
	ADDQ $16, R11
	INCQ BX
	CMPQ BX, hi+16(FP)
	JLT  slice

done:
	VADDPD Y10, Y11, Y11
	VEXTRACTF128 $1, Y11, X0
	VADDPD X0, X11, X0
	VHADDPD X0, X0, X0
	VZEROUPPER
	MOVQ BX, next+24(FP)
	MOVSD X0, dot+32(FP)
	RET
