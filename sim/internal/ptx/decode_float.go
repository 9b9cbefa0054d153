package ptx

import "math"

var (
	floatRoundings = map[string]rounding{"rn": toNearest, "rz": toZero, "rm": toNegative, "rp": toPositive}

	// floatLoops are the instructions that have loops of their own when they round to nearest, for f32 and f64.
	floatLoops = map[string][2]opcode{
		"add": {opAddF32, opAddF64}, "sub": {opSubF32, opSubF64}, "mul": {opMulF32, opMulF64},
		"div": {opDivF32, opDivF64}, "fma": {opFmaF32, opFmaF64}, "mad": {opFmaF32, opFmaF64},
	}

	// approximations are computed here to full precision, which is within the error that PTX allows them.
	approximations = map[string]func(float64) float64{
		"sin": math.Sin, "cos": math.Cos, "lg2": math.Log2, "ex2": math.Exp2, "tanh": math.Tanh,
		"sqrt":  math.Sqrt,
		"rcp":   func(x float64) float64 { return 1 / x },
		"rsqrt": func(x float64) float64 { return 1 / math.Sqrt(x) },
	}
)

func (d *decoder) floating(whole dataType) {
	t := whole.element()
	ftz, sat := d.has("ftz"), d.has("sat")
	var f scalar
	var n int
	switch d.base {
	case "abs", "neg", "copysign", "min", "max":
		f, n = d.unrounded(t)
	default:
		if d.has("approx") {
			f, n = d.approximate(t, ftz)
			break
		}
		mode, given := takeFrom(d, floatRoundings)
		d.require(given || d.base == "add" || d.base == "sub" || d.base == "mul" || d.base == "div" && t == f32 && d.has("full"))
		f, n = d.rounded(t, mode)
		if loops, ok := floatLoops[d.base]; ok && mode == toNearest && !ftz && !sat && t.bits >= 32 {
			d.plain(instr{op: loops[t.bits/64]}, t, n)
			return
		}
	}
	if ftz {
		f = flushed(t, f)
	}
	if sat {
		f = then(f, t.saturate)
	}
	if t.bits == 16 && d.has("relu") {
		f = then(f, t.rectify)
	}
	if whole.kind == kindPair {
		f = paired(f)
	}
	d.plainScalar(f, whole, n)
}

func then(f scalar, last func(uint64) uint64) scalar {
	return func(a, b, c uint64) uint64 { return last(f(a, b, c)) }
}

func flushed(t dataType, f scalar) scalar {
	return func(a, b, c uint64) uint64 { return t.flush(f(t.flush(a), t.flush(b), t.flush(c))) }
}

func paired(f scalar) scalar {
	return func(a, b, c uint64) uint64 { return f(a, b, c)&0xffff | f(a>>16, b>>16, c>>16)<<16 }
}

// rounded returns an IEEE operation and the number of its operands.
func (d *decoder) rounded(t dataType, mode rounding) (scalar, int) {
	switch d.base {
	case "add":
		return func(a, b, _ uint64) uint64 { return t.fma(t.float(a), 1, t.float(b), mode) }, 2
	case "sub":
		return func(a, b, _ uint64) uint64 { return t.fma(t.float(a), 1, -t.float(b), mode) }, 2
	case "mul":
		return func(a, b, _ uint64) uint64 { return t.mul(t.float(a), t.float(b), mode) }, 2
	case "fma", "mad":
		return func(a, b, c uint64) uint64 { return t.fma(t.float(a), t.float(b), t.float(c), mode) }, 3
	case "div":
		return func(a, b, _ uint64) uint64 { return t.div(t.float(a), t.float(b), mode) }, 2
	case "rcp":
		return func(a, _, _ uint64) uint64 { return t.div(1, t.float(a), mode) }, 1
	}
	d.require(d.base == "sqrt")
	return func(a, _, _ uint64) uint64 { return t.sqrt(t.float(a), mode) }, 1
}

func (d *decoder) unrounded(t dataType) (scalar, int) {
	sign := t.topBit()
	switch d.base {
	case "abs":
		return func(a, _, _ uint64) uint64 { return a &^ sign }, 1
	case "neg":
		return func(a, _, _ uint64) uint64 { return a ^ sign }, 1
	case "copysign":
		return func(a, b, _ uint64) uint64 { return a&sign | b&^sign }, 2
	}
	least, spreadNaN := d.base == "min", d.has("NaN")
	pick := func(a, b, _ uint64) uint64 {
		switch x, y := t.float(a), t.float(b); {
		case math.IsNaN(x) && math.IsNaN(y), spreadNaN && (math.IsNaN(x) || math.IsNaN(y)):
			return t.nan()
		case math.IsNaN(x):
			return b
		case math.IsNaN(y), (x < y || x == y && a&sign != 0) == least: // -0 is less than +0
			return a
		}
		return b
	}
	if !d.has("xorsign") {
		return pick, 2
	}
	d.require(d.has("abs"))
	return func(a, b, _ uint64) uint64 {
		v := pick(a&^sign, b&^sign, 0)
		if math.IsNaN(t.float(v)) {
			return v
		}
		return v | (a^b)&sign
	}, 2
}

func (d *decoder) approximate(t dataType, ftz bool) (scalar, int) {
	if d.base == "div" {
		d.require(t == f32)
		return func(a, b, _ uint64) uint64 {
			y := t.float(b)
			if math.Abs(y) > 0x1p126 { // the reciprocal is flushed
				y = math.Copysign(math.Inf(1), y)
			}
			return t.div(t.float(a), y, toNearest)
		}, 2
	}
	f := approximations[d.base]
	d.require(f != nil && (t != f64 || d.base == "rsqrt" || d.base == "rcp" && ftz))
	keep := t.mask()
	if t == f64 && ftz { // these see and give only the upper word
		keep <<= 32
	}
	return func(a, _, _ uint64) uint64 { return t.round(f(t.float(a&keep)), 0, toNearest) & keep }, 1
}
