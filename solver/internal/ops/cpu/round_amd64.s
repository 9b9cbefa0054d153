#include "textflag.h"

//	SI  values   DI  single             Y12, Y13  the least and most that fit
//	AX  done     CX  all      Y10 zero   Y14 all but the sign   Y11 some value does not fit

#define FOUR(n, V, X) \
	VMOVUPD (32*n)(SI)(AX*8), V; VCVTPD2PSY V, X; VMOVUPS X, (16*n)(DI)(AX*4); \
	VANDPD Y14, V, Y4; VCMPPD $5, Y13, Y4, Y5; VCMPPD $1, Y12, Y4, Y6; VCMPPD $0, Y10, Y4, Y4; \
	VANDNPD Y6, Y4, Y6; VORPD Y5, Y6, Y6; VORPD Y6, Y11, Y11

// func toSingleAVX2(single []float32, values []float64, least, most float64) bool
TEXT ·toSingleAVX2(SB), NOSPLIT, $0-65
	MOVQ single_base+0(FP), DI
	MOVQ values_base+24(FP), SI
	MOVQ values_len+32(FP), CX
	VBROADCASTSD least+48(FP), Y12
	VBROADCASTSD most+56(FP), Y13
	VPCMPEQQ Y14, Y14, Y14
	VPSRLQ $1, Y14, Y14
	VXORPD Y10, Y10, Y10
	VXORPD Y11, Y11, Y11
	XORQ AX, AX
	JMP  more

step:
	FOUR(0, Y0, X2)
	FOUR(1, Y1, X3)
	ADDQ $8, AX

more:
	CMPQ AX, CX
	JLT  step
	VPTEST Y11, Y11
	SETEQ  ret+64(FP)
	VZEROUPPER
	RET
