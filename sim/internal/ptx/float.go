package ptx

import (
	"cmp"
	"math"
	"math/big"
)

// Arithmetic in any format and rounding mode takes two steps: find the nearest float64 and the side of it on which
// the true result lies, then round that pair once. Products are written float64(a*b) so that Go never fuses them.

type rounding uint8

const (
	toNearest rounding = iota
	toZero
	toNegative
	toPositive
	toNearestAway // ties go away from zero
)

// away reports whether a directed mode takes an inexact number of that sign away from zero.
func (r rounding) away(negative bool) bool {
	return r == toNegative && negative || r == toPositive && !negative
}

// exponentMask has all the bits of a float's exponent set.
func (t dataType) exponentMask() uint64 { return lowBits(t.bits-1) &^ lowBits(t.fraction) }

func (t dataType) exponentBias() int { return int(t.exponentMask() >> t.fraction / 2) }

// infinity returns the bits that follow those of the largest number. In e4m3, which has no infinity, they are a NaN.
func (t dataType) infinity() uint64 {
	if t == e4m3 {
		return t.nan()
	}
	return t.exponentMask()
}

// nan returns the NaN that a GPU's arithmetic gives.
func (t dataType) nan() uint64 { return lowBits(t.bits - 1) }

// float returns the number that v stands for.
func (t dataType) float(v uint64) float64 {
	switch t.bits {
	case 64:
		return math.Float64frombits(v)
	case 32:
		return float64(math.Float32frombits(uint32(v)))
	}
	var x float64
	switch magnitude := v & lowBits(t.bits-1); {
	case magnitude < t.infinity(): // put in the place of a float64's exponent and fraction, it lacks only a scale
		x = asF64(magnitude<<(52-t.fraction)) * asF64(uint64(2*1023-t.exponentBias())<<52)
	case magnitude == t.exponentMask():
		x = math.Inf(1)
	default:
		return math.NaN()
	}
	if v&t.topBit() != 0 {
		return -x
	}
	return x
}

// flush replaces a subnormal number by a zero of its sign.
func (t dataType) flush(v uint64) uint64 {
	if v&t.exponentMask() == 0 {
		return v & t.topBit()
	}
	return v
}

// round returns the bits of a result that lies just below, at or just above x as side is -1, 0 or 1.
func (t dataType) round(x float64, side int, mode rounding) uint64 {
	v, negative := math.Float64bits(x), math.Signbit(x)
	beyond := (side < 0) == negative // the result is further from zero than x
	if t.bits == 64 {
		switch {
		case side == 0 || mode == toNearest:
		case beyond && mode.away(negative):
			v++
		case !beyond && !mode.away(negative):
			v--
		}
		return v
	}
	sign := bit(negative) * t.topBit()
	switch {
	case math.IsNaN(x):
		return t.nan()
	case math.IsInf(x, 0):
		return sign | t.infinity()
	case x == 0:
		return sign
	case side != 0 && beyond: // an odd last bit stands for all that was lost
		v |= 1
	case side != 0:
		v = (v - 1) | 1
	}

	exponent := int(v>>52&0x7ff) - 1023 + t.exponentBias()
	significand := v&lowBits(52) | 1<<52
	drop := uint(min(int(52-t.fraction)+max(1-exponent, 0), 54))
	kept, lost, half := significand>>drop, significand&lowBits(drop), uint64(1)<<(drop-1)
	nearest := mode == toNearest || mode == toNearestAway
	if nearest && (lost > half || lost == half && (kept&1 == 1 || mode == toNearestAway)) || lost != 0 && mode.away(negative) {
		kept++
	}
	// The leading one, and any carry out of the fraction, add themselves to the exponent.
	kept += uint64(max(exponent-1, 0)) << t.fraction
	if kept >= t.infinity() {
		kept = t.infinity() - bit(!nearest && !mode.away(negative))
	}
	return sign | kept
}

// twoSum returns a + b and the side of it on which the true sum lies. It is wrong if the sum overflows.
func twoSum(a, b float64) (float64, int) {
	sum := a + b
	if !finite(sum) {
		return sum, 0
	}
	part := sum - a
	return sum, cmp.Compare((a-(sum-part))+(b-part), 0)
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// sideOf returns the sign of a*b + c - x, without rounding. If x is infinite, it is taken to have overflowed.
func sideOf(a, b, c, x float64) int {
	if !finite(a) || !finite(b) || !finite(c) {
		return 0
	}
	const enough = 3 * 2100 // bits: float64s span 2,098 binary places, and their products twice that
	exact := new(big.Float).SetPrec(enough).Mul(big.NewFloat(a), big.NewFloat(b))
	return exact.Add(exact, big.NewFloat(c)).Cmp(big.NewFloat(x))
}

// fma returns the bits of a*b + c, rounded once. The operands are values of the type.
func (t dataType) fma(a, b, c float64, mode rounding) uint64 {
	var x float64
	var side int
	if t.bits < 64 {
		x, side = twoSum(float64(a*b), c) // the product is exact
	} else {
		x = math.FMA(a, b, c)
		if mode != toNearest {
			side = sideOf(a, b, c, x)
		}
	}
	if x == 0 && side == 0 && mode == toNegative { // terms that cancel give -0 in this mode
		x = -math.FMA(-a, b, -c)
	}
	return t.round(x, side, mode)
}

func (t dataType) mul(a, b float64, mode rounding) uint64 {
	x, side := float64(a*b), 0
	if t.bits == 64 && mode != toNearest {
		side = sideOf(a, b, 0, x)
	}
	return t.round(x, side, mode)
}

// div and sqrt need no side below 64 bits: float64 has over twice the digits, so rounding twice does no harm.
func (t dataType) div(a, b float64, mode rounding) uint64 {
	x, side := a/b, 0
	switch {
	case t.bits < 64 || mode == toNearest || b == 0 || !finite(a):
	case math.IsInf(x, 0):
		side = -cmp.Compare(x, 0)
	default:
		side = sideOf(-x, b, a, 0) * cmp.Compare(b, 0)
	}
	return t.round(x, side, mode)
}

func (t dataType) sqrt(a float64, mode rounding) uint64 {
	x, side := math.Sqrt(a), 0
	if t.bits == 64 && mode != toNearest {
		side = sideOf(-x, x, a, 0)
	}
	return t.round(x, side, mode)
}

// fromInteger returns the bits of the float for v, which has been extended to 64 bits.
func (t dataType) fromInteger(v uint64, signed bool, mode rounding) uint64 {
	high := float64(uint32(v >> 32))
	if signed {
		high = float64(int32(v >> 32))
	}
	x, side := twoSum(float64(high*(1<<32)), float64(uint32(v)))
	return t.round(x, side, mode)
}

// toInteger returns the value of an integer type that is nearest to the whole number x.
func (t dataType) toInteger(x float64) uint64 {
	switch {
	case x >= 1<<64:
		return t.clamp(math.MaxUint64, false)
	case x >= 0:
		return t.clamp(uint64(x), false)
	}
	return t.clamp(uint64(int64(max(x, math.MinInt64))), true)
}

// whole rounds x to a whole number.
func (r rounding) whole(x float64) float64 {
	switch r {
	case toZero:
		return math.Trunc(x)
	case toNegative:
		return math.Floor(x)
	case toPositive:
		return math.Ceil(x)
	}
	return math.RoundToEven(x)
}

// saturate brings a float into [0, 1]. NaN becomes 0.
func (t dataType) saturate(v uint64) uint64 {
	switch x := t.float(v); {
	case x > 1:
		return t.round(1, 0, toNearest)
	case x > 0:
		return v
	}
	return 0
}

// rectify turns a negative float into 0, and keeps a NaN.
func (t dataType) rectify(v uint64) uint64 {
	switch x := t.float(v); {
	case math.IsNaN(x):
		return t.nan()
	case x > 0:
		return v
	}
	return 0
}
