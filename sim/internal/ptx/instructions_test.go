package ptx

import (
	_ "embed"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

//go:embed testdata/instructions.txt
var instructionTable string

func TestInstructionsAtTheirCorners(t *testing.T) {
	// Every third thread skips the instruction, so it runs under a mask with gaps and must leave those lanes alone.
	const (
		before = `mov.b64 %rd2, 0xabcdef0100000005; cvt.u32.u64 %r2, %rd2; mov.b32 %r3, 0xabcd0005; cvt.u16.u32 %h2, %r3;
			mov.b16 %h1, 0; mov.b32 %r1, 0; mov.b64 %rd1, 0; mov.pred %p1, 0;
			rem.u32 %r9, %r0, 3; setp.eq.u32 %p9, %r9, 1; @%p9 bra skip;`
		after = "; skip: "
	)
	widen := map[int]string{4: "cvt.u64.u16 %rd1, %h1;", 8: "cvt.u64.u32 %rd1, %r1;"}
	for line := range strings.Lines(instructionTable) {
		code, want, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			continue
		}
		finish := widen[len(want)]
		if truth, ok := map[string]string{"false": "0", "true": "1"}[want]; ok {
			want, finish = truth, "selp.b64 %rd1, 1, 0, %p1;"
		}
		j, got := snippet(t, 6, "", before+code+after+finish+"st.u64 [%rd9], %rd1;")
		j.mustRun(t)
		assert.Equal(t, want, fmt.Sprintf("%0*x", len(want), got[0]), code)
		assert.Equal(t, []uint64{got[0], 0, got[0], got[0], 0, got[0]}, got, code)
	}
}

// roundExactly rounds a number to a type with math/big alone.
func roundExactly(t dataType, x *big.Rat, mode rounding) float64 {
	largest := t.float(t.infinity() - 1)
	exponent := new(big.Float).SetMode(big.ToZero).SetPrec(64).SetRat(x).MantExp(nil)
	unit := new(big.Rat).SetFloat64(max(math.Ldexp(1, min(exponent, 1030)-1-int(t.fraction)), t.float(1)))
	units := new(big.Rat).Quo(new(big.Rat).Abs(x), unit)
	kept, lost := new(big.Int).QuoRem(units.Num(), units.Denom(), new(big.Int))
	tie := new(big.Int).Lsh(lost, 1).Cmp(units.Denom())
	away := mode == toPositive && x.Sign() > 0 || mode == toNegative && x.Sign() < 0
	if away && lost.Sign() != 0 || mode == toNearest && (tie > 0 || tie == 0 && kept.Bit(0) == 1) {
		kept.Add(kept, big.NewInt(1))
	}
	v, _ := units.SetInt(kept).Mul(units, unit).Float64()
	switch {
	case v <= largest:
	case away || mode == toNearest:
		v = math.Inf(1)
	default:
		v = largest
	}
	return v * float64(x.Sign())
}

func TestArithmeticIsCorrectlyRoundedInEveryMode(t *testing.T) {
	const n = 64
	r := rand.New(rand.NewPCG(3, 4))
	product := func(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }
	operations := []struct {
		name, operands string
		exact          func(a, b, c *big.Rat) *big.Rat
	}{
		{"add", "a, c", func(a, _, c *big.Rat) *big.Rat { return a.Add(a, c) }},
		{"mul", "a, b", func(a, b, _ *big.Rat) *big.Rat { return product(a, b) }},
		{"div", "a, b", func(a, b, _ *big.Rat) *big.Rat { return a.Quo(a, b) }},
		{"fma", "a, b, c", func(a, b, c *big.Rat) *big.Rat { return c.Add(c, product(a, b)) }},
	}
	for _, typ := range []dataType{f16, f32, f64} {
		// Few digits make ties; the smallest, middle and largest exponents make underflow, cancellation and overflow.
		draw := func() uint64 {
			top := typ.infinity() >> typ.fraction
			exponent := []uint64{0, top/2 - 2, top/2 - 2, top - 4, r.Uint64N(top - 4)}[r.IntN(5)] + r.Uint64N(4)
			fraction := r.Uint64() << r.UintN(typ.fraction) & lowBits(typ.fraction)
			return r.Uint64()&typ.topBit() | max(exponent<<typ.fraction|fraction, 1)
		}
		for _, op := range operations {
			for _, name := range []string{"rn", "rz", "rm", "rp"} {
				code := fmt.Sprintf("%s.%s.f%d a, %s;", op.name, name, typ.bits, op.operands)
				j, buffer := snippet(t, 3*n, "", fmt.Sprintf(
					".reg .b64 a, b, c; ld.u64 a, [%%rd9]; ld.u64 b, [%%rd9+%d]; ld.u64 c, [%%rd9+%d]; %s st.u64 [%%rd9], a;", 8*n, 16*n, code))
				j.Block[0] = n
				exact := make([]*big.Rat, len(buffer))
				for i := range buffer {
					buffer[i] = draw()
					exact[i] = new(big.Rat).SetFloat64(typ.float(buffer[i]))
				}
				inputs := append([]uint64(nil), buffer...)
				j.mustRun(t)
				for i := range n {
					want := roundExactly(typ, op.exact(exact[i], exact[n+i], exact[2*n+i]), floatRoundings[name])
					require.True(t, want == typ.float(buffer[i]), "%s of %#x, %#x, %#x gave %v, not %v",
						code, inputs[i], inputs[n+i], inputs[2*n+i], typ.float(buffer[i]), want)
				}
			}
		}
	}
}
