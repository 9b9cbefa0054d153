#include "textflag.h"

//	DI  z   SI  x   DX  y   AX  bytes done   CX  all   Y0, Y1  a and b

#define NEXT(loop) ADDQ $64, AX; CMPQ AX, CX; JLT loop

#define AXPBY(MUL, FMA, loop, store) \
loop: \
	MUL (SI)(AX*1), Y0, Y2; MUL 32(SI)(AX*1), Y0, Y3; \
	TESTQ DX, DX; JZ store; \
	FMA (DX)(AX*1), Y1, Y2; FMA 32(DX)(AX*1), Y1, Y3; \
store: \
	VMOVUPD Y2, (DI)(AX*1); VMOVUPD Y3, 32(DI)(AX*1); \
	NEXT(loop); VZEROUPPER; RET

// func axpbyAVX2(z, x, y device.Ptr, bytes int, a, b float64, single bool)
TEXT ·axpbyAVX2(SB), NOSPLIT, $0-49
	MOVQ z+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ y+16(FP), DX
	MOVQ bytes+24(FP), CX
	VBROADCASTSD a+32(FP), Y0
	VBROADCASTSD b+40(FP), Y1
	XORQ AX, AX
	CMPB single+48(FP), $0
	JNE  rounded
	AXPBY(VMULPD, VFMADD231PD, doubles, storeDoubles)

rounded:
	VCVTPD2PSY Y0, X0
	VCVTPD2PSY Y1, X1
	VBROADCASTSS X0, Y0
	VBROADCASTSS X1, Y1
	AXPBY(VMULPS, VFMADD231PS, singles, storeSingles)

// func pointwiseAVX2(z, d, x device.Ptr, n int, k float64, singleZ, singleX bool)
TEXT ·pointwiseAVX2(SB), NOSPLIT, $0-42
	MOVQ z+0(FP), DI
	MOVQ d+8(FP), DX
	MOVQ x+16(FP), SI
	MOVQ n+24(FP), CX
	VBROADCASTSD k+32(FP), Y0
	XORQ AX, AX

four:
	CMPB singleX+41(FP), $0
	JEQ  loadDoubles
	VCVTPS2PD (SI)(AX*4), Y1
	JMP  loaded

loadDoubles:
	VMOVUPD (SI)(AX*8), Y1

loaded:
	TESTQ DX, DX
	JZ   multiplied
	VMULPD (DX)(AX*8), Y1, Y1
	VMULPD Y0, Y1, Y1

multiplied:
	CMPB singleZ+40(FP), $0
	JEQ  storeDoubles
	VCVTPD2PSY Y1, X1
	VMOVUPS X1, (DI)(AX*4)
	JMP  stored

storeDoubles:
	VMOVUPD Y1, (DI)(AX*8)

stored:
	ADDQ $4, AX
	CMPQ AX, CX
	JLT  four
	VZEROUPPER
	RET

#define FOUR(LOAD, at, SUM) LOAD at(SI)(AX*1), Y4; LOAD at(DX)(AX*1), Y5; VFMADD231PD Y4, Y5, SUM

// func dotAVX2(x, y device.Ptr, bytes int, single bool) float64
TEXT ·dotAVX2(SB), NOSPLIT, $0-40
	MOVQ x+0(FP), SI
	MOVQ y+8(FP), DX
	MOVQ bytes+16(FP), CX
	XORQ AX, AX
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	VXORPD Y3, Y3, Y3
	CMPB single+24(FP), $0
	JNE  singles

doubles:
	FOUR(VMOVUPD, 0, Y0)
	FOUR(VMOVUPD, 32, Y1)
	NEXT(doubles)
	JMP  total

singles:
	FOUR(VCVTPS2PD, 0, Y0)
	FOUR(VCVTPS2PD, 16, Y1)
	FOUR(VCVTPS2PD, 32, Y2)
	FOUR(VCVTPS2PD, 48, Y3)
	NEXT(singles)

total:
	VADDPD Y2, Y0, Y0
	VADDPD Y3, Y1, Y1
	VADDPD Y1, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPD X1, X0, X0
	VHADDPD X0, X0, X0
	VZEROUPPER
	MOVSD X0, ret+32(FP)
	RET
