package ptx

import "math"

var wholeRoundings = map[string]rounding{"rni": toNearest, "rzi": toZero, "rmi": toNegative, "rpi": toPositive}

// convert decodes cvt.
func (d *decoder) convert() {
	to, from := needFrom(d, allTypes), needFrom(d, allTypes)
	if d.has("pack") {
		d.packSaturated(to, from)
		return
	}
	d.require((to.kind|from.kind)&(kindBits|kindPred) == 0 && min(to.bits, from.bits) >= 8 && from != tf32)
	dst, src := d.dst(to), d.src(1, from)
	if to.kind&kindInteger != 0 && from.kind&kindInteger != 0 {
		d.resize(dst, src, to, from)
		return
	}
	switch {
	case to == f64 && from == f32 && len(d.mods) == 0:
		d.assign(dst, opF32ToF64, src)
		return
	case to == f32 && from == f64 && len(d.mods) == 1 && d.has("rn"):
		d.assign(dst, opF64ToF32, src)
		return
	}

	f := d.conversion(to.element(), from.element())
	pair := func(high, low uint64) uint64 { return f(high)<<(to.bits/2) | f(low) }
	switch {
	case to.kind != kindPair:
		d.require(from.kind != kindPair)
		d.apply(dst, func(v, _, _ uint64) uint64 { return f(v) }, src)
	case from.kind == kindPair:
		d.apply(dst, func(v, _, _ uint64) uint64 { return pair(v>>(from.bits/2), v) }, src)
	default:
		d.apply(dst, func(a, b, _ uint64) uint64 { return pair(a, b) }, src, d.src(2, from))
	}
}

// conversion returns the function that converts one value to or from a float.
func (d *decoder) conversion(to, from dataType) func(uint64) uint64 {
	wholeMode, toWhole := takeFrom(d, wholeRoundings)
	mode, rounds := takeFrom(d, floatRoundings)
	if to == tf32 && d.has("rna") {
		mode, rounds = toNearestAway, true
	}
	ftz, sat, relu, keepFinite := d.has("ftz"), d.has("sat"), d.has("relu"), d.has("satfinite")
	if to.kind == kindFloat {
		d.require((rounds || from.kind == kindFloat && to.bits >= from.bits) && (!toWhole || to == from))
	} else {
		d.require(toWhole && !rounds && !relu && !keepFinite)
	}

	return func(v uint64) uint64 {
		if ftz && from == f32 {
			v = from.flush(v)
		}
		if from.kind != kindFloat {
			v = to.fromInteger(from.extend(v), from.signed(), mode)
		} else {
			x := from.float(v)
			if toWhole {
				x = wholeMode.whole(x)
			}
			if keepFinite {
				largest := to.float(to.infinity() - 1)
				x = max(-largest, min(x, largest))
			}
			switch {
			case to.kind == kindFloat:
				v = to.round(x, 0, mode)
			case !math.IsNaN(x):
				return to.toInteger(x)
			case from == f64 || to.bits == 64:
				return to.extend(to.topBit())
			default:
				return 0
			}
		}
		if ftz && to == f32 {
			v = to.flush(v)
		}
		if sat {
			v = to.saturate(v)
		}
		if relu {
			v = to.rectify(v)
		}
		return v << to.padding()
	}
}

// packSaturated decodes cvt.pack, which puts two integers below what it keeps of a third operand.
func (d *decoder) packSaturated(to, from dataType) {
	d.require(d.has("sat") && from == s32 && to.kind&kindInteger != 0 && to.bits <= 16 && d.has("b32") == (to.bits < 16))
	operands := 3
	if to.bits == 16 {
		operands = 2
	}
	narrow := func(v uint64) uint64 { return to.clamp(from.extend(v), true) & to.mask() }
	d.plainScalar(func(a, b, c uint64) uint64 { return (c<<to.bits|narrow(a))<<to.bits | narrow(b) }, b32, operands)
}

// resize converts between integer types. A register wider than the type gets the result extended to its width.
func (d *decoder) resize(dst, src slot, to, from dataType) {
	switch exact := d.arg(0).bits == to.bits; {
	case d.has("sat"):
		d.apply(dst, func(v, _, _ uint64) uint64 { return to.clamp(from.extend(v), from.signed()) }, src)
	case !exact:
		d.apply(dst, func(v, _, _ uint64) uint64 { return to.extend(from.extend(v)) }, src)
	case to.bits <= from.bits:
		d.assign(dst, opMove, src)
	case from == s32:
		d.assign(dst, opMadWideS, src, d.constant(1), d.constant(0))
	case from.signed():
		d.emit(instr{op: opShrS, imm: uint64(64 - from.bits), d: dst, src: sources(src, d.constant(0))})
	default:
		d.assign(dst, opAnd, src, d.constant(from.mask()))
	}
}
