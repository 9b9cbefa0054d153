// The dense kernels in AVX2 and FMA. kernels.go has their plain twins.

#include "textflag.h"

// COLUMN adds the column of A in Y12-Y14, times an entry of B, to a column of the tile.
#define COLUMN(b, r0, r1, r2) \
	VBROADCASTSD b(DX), Y15   \
	VFMADD231PD  Y12, Y15, r0 \
	VFMADD231PD  Y13, Y15, r1 \
	VFMADD231PD  Y14, Y15, r2

// START clears a column of the tile, and fetches the column of C at AX, which is needed last.
#define START(r0, r1, r2) \
	VXORPD     r0, r0, r0 \
	VXORPD     r1, r1, r1 \
	VXORPD     r2, r2, r2 \
	PREFETCHT0 (AX)       \
	PREFETCHT0 48(AX)     \
	PREFETCHT0 88(AX)     \
	ADDQ       BX, AX

// SUBTRACT takes r from four entries at DI.
#define SUBTRACT(at, r) \
	VMOVUPD at(DI), Y15 \
	VSUBPD  r, Y15, r   \
	VMOVUPD r, at(DI)

#define FINISH(r0, r1, r2) \
	SUBTRACT(0, r0)  \
	SUBTRACT(32, r1) \
	SUBTRACT(64, r2) \
	ADDQ BX, DI

// func tileAVX2(c *float64, ld int, a, b *float64, depth int)
TEXT ·tileAVX2(SB), NOSPLIT, $0-40
	MOVQ c+0(FP), DI
	MOVQ ld+8(FP), BX
	MOVQ a+16(FP), SI
	MOVQ b+24(FP), DX
	MOVQ depth+32(FP), CX
	SHLQ $3, BX
	MOVQ DI, AX
	START(Y0, Y1, Y2)
	START(Y3, Y4, Y5)
	START(Y6, Y7, Y8)
	START(Y9, Y10, Y11)
	PCALIGN $32

step:
	VMOVUPD (SI), Y12
	VMOVUPD 32(SI), Y13
	VMOVUPD 64(SI), Y14
	COLUMN(0, Y0, Y1, Y2)
	COLUMN(8, Y3, Y4, Y5)
	COLUMN(16, Y6, Y7, Y8)
	COLUMN(24, Y9, Y10, Y11)
	ADDQ    $96, SI
	ADDQ    $32, DX
	DECQ    CX
	JNZ     step
	FINISH(Y0, Y1, Y2)
	FINISH(Y3, Y4, Y5)
	FINISH(Y6, Y7, Y8)
	FINISH(Y9, Y10, Y11)
	VZEROUPPER
	RET

// REWIND points R8 and R9 at the first column of A and entry of x, and counts the columns in R10.
#define REWIND \
	MOVQ SI, R8 \
	MOVQ DX, R9 \
	MOVQ R11, R10

#define NEXT(loop) \
	ADDQ BX, R8 \
	ADDQ BX, R9 \
	DECQ R10    \
	JNZ  loop

#define ADVANCE(rows, loop) \
	ADDQ $(8*rows), DI \
	ADDQ $(8*rows), SI \
	SUBQ $rows, CX     \
	JMP  loop

// func gemvAVX2(y []float64, a, x *float64, ld, depth int)
TEXT ·gemvAVX2(SB), NOSPLIT, $0-56
	MOVQ y_base+0(FP), DI
	MOVQ y_len+8(FP), CX
	MOVQ a+24(FP), SI
	MOVQ x+32(FP), DX
	MOVQ ld+40(FP), BX
	MOVQ depth+48(FP), R11
	SHLQ $3, BX

sixteen:
	CMPQ    CX, $16
	JLT     four
	VMOVUPD (DI), Y0
	VMOVUPD 32(DI), Y1
	VMOVUPD 64(DI), Y2
	VMOVUPD 96(DI), Y3
	REWIND

step16:
	VBROADCASTSD (R9), Y4
	VFNMADD231PD (R8), Y4, Y0
	VFNMADD231PD 32(R8), Y4, Y1
	VFNMADD231PD 64(R8), Y4, Y2
	VFNMADD231PD 96(R8), Y4, Y3
	NEXT(step16)
	VMOVUPD      Y0, (DI)
	VMOVUPD      Y1, 32(DI)
	VMOVUPD      Y2, 64(DI)
	VMOVUPD      Y3, 96(DI)
	ADVANCE(16, sixteen)

four:
	CMPQ    CX, $4
	JLT     one
	VMOVUPD (DI), Y0
	REWIND

step4:
	VBROADCASTSD (R9), Y4
	VFNMADD231PD (R8), Y4, Y0
	NEXT(step4)
	VMOVUPD      Y0, (DI)
	ADVANCE(4, four)

one:
	TESTQ  CX, CX
	JZ     done
	VMOVSD (DI), X0
	REWIND

step1:
	VMOVSD       (R9), X4
	VFNMADD231SD (R8), X4, X0
	NEXT(step1)
	VMOVSD       X0, (DI)
	ADVANCE(1, one)

done:
	VZEROUPPER
	RET

// func dotAVX2(x []float64, y *float64) float64
TEXT ·dotAVX2(SB), NOSPLIT, $0-40
	MOVQ   x_base+0(FP), SI
	MOVQ   x_len+8(FP), CX
	MOVQ   y+24(FP), DI
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1

eight:
	CMPQ        CX, $8
	JLT         fold
	VMOVUPD     (SI), Y2
	VMOVUPD     32(SI), Y3
	VFMADD231PD (DI), Y2, Y0
	VFMADD231PD 32(DI), Y3, Y1
	ADVANCE(8, eight)

fold:
	VADDPD       Y1, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPD       X1, X0, X0
	VHADDPD      X0, X0, X0

one:
	TESTQ       CX, CX
	JZ          done
	VMOVSD      (SI), X2
	VFMADD231SD (DI), X2, X0
	ADVANCE(1, one)

done:
	VMOVSD X0, ret+32(FP)
	VZEROUPPER
	RET

// func largestAVX2(x []float64) float64
TEXT ·largestAVX2(SB), NOSPLIT, $0-32
	MOVQ     x_base+0(FP), SI
	MOVQ     x_len+8(FP), CX
	VXORPD   Y0, Y0, Y0
	VPCMPEQQ Y3, Y3, Y3
	VPSRLQ   $1, Y3, Y3 // all but the sign

four:
	CMPQ   CX, $4
	JLT    fold
	VANDPD (SI), Y3, Y1
	VMAXPD Y0, Y1, Y0
	ADVANCE(4, four)

fold:
	VEXTRACTF128 $1, Y0, X1
	VMAXPD       X1, X0, X0
	VPERMILPD    $1, X0, X1
	VMAXSD       X1, X0, X0

one:
	TESTQ  CX, CX
	JZ     done
	VMOVSD (SI), X1
	VANDPD X1, X3, X1
	VMAXSD X0, X1, X0
	ADVANCE(1, one)

done:
	VMOVSD X0, ret+24(FP)
	VZEROUPPER
	RET

DATA lanes<>+0(SB)/8, $0
DATA lanes<>+8(SB)/8, $1
DATA lanes<>+16(SB)/8, $2
DATA lanes<>+24(SB)/8, $3
GLOBL lanes<>(SB), RODATA|NOPTR, $32

// func packAVX2(strips *float64, x []float64, factor float64, width, depth int)
TEXT ·packAVX2(SB), NOSPLIT, $0-56
	MOVQ         strips+0(FP), R8
	MOVQ         x_base+8(FP), SI
	MOVQ         x_len+16(FP), CX
	VBROADCASTSD factor+32(FP), Y0
	MOVQ         width+40(FP), R9
	MOVQ         depth+48(FP), BX
	IMULQ        R9, BX

strip:
	MOVQ R8, DI
	MOVQ R9, DX

four:
	CMPQ   CX, $4
	JLT    short
	VMULPD (SI), Y0, Y1

store:
	VMOVUPD Y1, (DI)
	ADDQ    $32, SI
	ADDQ    $32, DI
	SUBQ    $4, CX
	SUBQ    $4, DX
	JNZ     four
	LEAQ    (R8)(BX*8), R8
	TESTQ   CX, CX
	JGT     strip
	VZEROUPPER
	RET

short: // read only the lanes below CX, which may be none
	VMOVQ        CX, X1
	VPBROADCASTQ X1, Y1
	VPCMPGTQ     lanes<>(SB), Y1, Y1
	VMASKMOVPD   (SI), Y1, Y1
	VMULPD       Y1, Y0, Y1
	JMP          store
