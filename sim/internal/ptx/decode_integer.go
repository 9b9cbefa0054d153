package ptx

import (
	"math"
	"math/bits"
)

func (d *decoder) integer(t dataType) {
	d.require(t.bits >= 16)
	switch d.base {
	case "add", "sub", "addc", "subc":
		d.addOrSubtract(t, d.base[0] == 's', d.src(1, t), d.src(2, t))
	case "mul", "mad", "madc", "mul24", "mad24":
		d.product(t)
	case "div", "rem":
		d.plainScalar(divider(t, d.base == "rem"), t, 2)
	case "neg":
		d.assign(d.dst(t), opSub, d.constant(0), d.src(1, t))
	case "abs":
		d.plainScalar(func(a, _, _ uint64) uint64 { return distance(t, a, 0) }, t, 1)
	case "sad":
		d.plainScalar(func(a, b, c uint64) uint64 { return distance(t, a, b) + c }, t, 3)
	case "min", "max":
		op := opMin
		if d.base == "max" {
			op = opMax
		}
		if len(d.mods) > 0 {
			d.plainScalar(d.extreme(t), t, 2)
		} else {
			d.plain(instr{op: op, imm: t.mask(), src: [4]slot{2: d.constant(t.bias())}}, t, 2)
		}
	}
}

var integerPairs = map[string]dataType{"u16x2": dataTypes["u16"], "s16x2": dataTypes["s16"]}

// integerPair decodes add, min and max on two halves of type t.
func (d *decoder) integerPair(t dataType) {
	f := func(a, b, _ uint64) uint64 { return a + b }
	if d.base != "add" {
		f = d.extreme(t)
	}
	d.plainScalar(paired(f), b32, 2)
}

// extreme returns min or max, which with .relu give 0 for a negative result.
func (d *decoder) extreme(t dataType) scalar {
	d.require((d.base == "min" || d.base == "max") && t.bits <= 32)
	f, floor := videoOperations[d.base], int64(math.MinInt64)
	if d.has("relu") {
		floor = 0
	}
	return func(a, b, _ uint64) uint64 { return uint64(max(f(int64(t.extend(a)), int64(t.extend(b))), floor)) }
}

// addOrSubtract finishes an instruction whose last step is a ± b, which may saturate and may take or leave a carry.
func (d *decoder) addOrSubtract(t dataType, subtract bool, a, b slot) {
	carryIn, carryOut := d.base[len(d.base)-1] == 'c', d.has("cc")
	switch {
	case carryIn || carryOut:
		if d.carry == 0 {
			d.carry = d.temp()
		}
		// A GPU subtracts by adding the complement, so the flag then means no borrow. The 128-bit division
		// that nvcc emits follows subc.cc with addc, and relies on that.
		if subtract {
			b = d.compute(opXor, b, d.constant(t.mask()))
		}
		in := d.constant(bit(subtract))
		if carryIn {
			in = d.compute(opAnd, d.carry, d.constant(1))
		}
		if carryOut {
			d.apply(d.carry, func(a, b, c uint64) uint64 {
				v, out := bits.Add64(a&t.mask(), b&t.mask(), c)
				return out | v>>t.bits&1
			}, a, b, in)
		}
		d.assign(d.dst(t), opAdd, d.compute(opAdd, a, b), in)
	case d.has("sat"):
		d.require(t == s32)
		d.apply(d.dst(t), func(a, b, _ uint64) uint64 {
			if subtract {
				return t.clamp(t.extend(a)-t.extend(b), true)
			}
			return t.clamp(t.extend(a)+t.extend(b), true)
		}, a, b)
	case subtract:
		d.assign(d.dst(t), opSub, a, b)
	default:
		d.assign(d.dst(t), opAdd, a, b)
	}
}

func (d *decoder) product(t dataType) {
	part := d.take("lo", "hi", "wide")
	adds, narrow := d.base[1] == 'a', d.base[len(d.base)-1] == '4'
	d.require(part != "" && (part != "wide" || t.bits < 64 && !narrow) && (!narrow || t.bits == 32))
	result := t
	if part == "wide" {
		result.bits *= 2
	}
	a, b, c := d.src(1, t), d.src(2, t), d.constant(0)
	if adds {
		c = d.src(3, result)
	}

	if simple := !narrow && d.base != "madc" && len(d.mods) == 0; simple && (part == "lo" || part == "wide" && t.bits == 32) {
		op := opMad
		switch {
		case part == "wide" && t.signed():
			op = opMadWideS
		case part == "wide":
			op = opMadWideU
		case !adds:
			op = opMul
		}
		d.assign(d.dst(result), op, a, b, c)
		return
	}

	factor, shift := t, uint(0)
	if part == "hi" {
		shift = t.bits
	}
	if narrow {
		factor.bits, shift = 24, shift/2
	}
	multiply := func(a, b, _ uint64) uint64 { return factor.extend(a) * factor.extend(b) >> shift }
	if shift == 64 {
		multiply = func(a, b, _ uint64) uint64 {
			hi, _ := bits.Mul64(a, b)
			if t.signed() {
				hi -= a>>63*b + b>>63*a
			}
			return hi
		}
	}
	if adds {
		d.addOrSubtract(result, false, d.apply(d.temp(), multiply, a, b), c)
	} else {
		d.apply(d.dst(result), multiply, a, b)
	}
}

// divider returns a quotient or a remainder. PTX leaves division by zero to the machine; here it gives all ones.
func divider(t dataType, remainder bool) scalar {
	return func(a, b, _ uint64) uint64 {
		switch a, b = t.extend(a), t.extend(b); {
		case b == 0:
			return t.mask()
		case t.signed() && remainder:
			return uint64(int64(a) % int64(b))
		case t.signed():
			return uint64(int64(a) / int64(b))
		case remainder:
			return a % b
		}
		return a / b
	}
}

// distance returns |a - b|.
func distance(t dataType, a, b uint64) uint64 {
	a, b = a&t.mask()^t.bias(), b&t.mask()^t.bias()
	return max(a, b) - min(a, b)
}

// dotProduct decodes dp4a, over four pairs of bytes, and dp2a, over two halves and two bytes.
func (d *decoder) dotProduct() {
	left, right := d.takeType(kindInteger), d.takeType(kindInteger)
	d.require(left.bits == 32 && right.bits == 32)
	left.bits, right.bits = 8, 8
	skip := uint(0)
	if d.base == "dp2a" {
		left.bits, skip = 16, needFrom(d, map[string]uint{"lo": 0, "hi": 16})
	}
	d.plainScalar(func(a, b, sum uint64) uint64 {
		for i := range 32 / left.bits {
			sum += left.extend(a>>(i*left.bits)) * right.extend(b>>(skip+i*8))
		}
		return sum
	}, b32, 3)
}
