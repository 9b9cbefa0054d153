#include "textflag.h"

//	SI  values   DI  single   R8  rest   Y12, Y13  the least and most that fit
//	AX  done     CX  all      Y10 zero   Y14 all but the sign   Y11 some value does not fit

#define FOUR(n, V, X) \
	VMOVUPD (32*n)(SI)(AX*8), V; VCVTPD2PSY V, X; VMOVUPS X, (16*n)(DI)(AX*4); \
	VANDPD Y14, V, Y4; VCMPPD $5, Y13, Y4, Y5; VCMPPD $1, Y12, Y4, Y6; VCMPPD $0, Y10, Y4, Y4; \
	VANDNPD Y6, Y4, Y6; VORPD Y5, Y6, Y6; VORPD Y6, Y11, Y11

// func toSingleAVX2(single []float32, rest []int32, values []float64, least, most float64) bool
TEXT ·toSingleAVX2(SB), NOSPLIT, $0-89
	MOVQ single_base+0(FP), DI
	MOVQ rest_base+24(FP), R8
	MOVQ values_base+48(FP), SI
	MOVQ values_len+56(FP), CX
	VBROADCASTSD least+72(FP), Y12
	VBROADCASTSD most+80(FP), Y13
	VPCMPEQQ Y14, Y14, Y14
	VPSRLQ $1, Y14, Y14
	VXORPD Y10, Y10, Y10
	VXORPD Y11, Y11, Y11
	XORQ AX, AX
	JMP  more

step:
	FOUR(0, Y0, X2)
	FOUR(1, Y1, X3)
	TESTQ R8, R8
	JZ    next
	VCVTPS2PD X2, Y2
	VCVTPS2PD X3, Y3
	VPSUBQ  Y2, Y0, Y0
	VPSUBQ  Y3, Y1, Y1
	VSHUFPS $0x88, Y1, Y0, Y0 // the low halves
	VPERMPD $0xd8, Y0, Y0
	VMOVUPS Y0, (R8)(AX*4)

next:
	ADDQ $8, AX

more:
	CMPQ AX, CX
	JLT  step
	VPTEST Y11, Y11
	SETEQ  ret+88(FP)
	VZEROUPPER
	RET
