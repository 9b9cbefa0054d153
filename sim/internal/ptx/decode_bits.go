package ptx

import "math/bits"

func (d *decoder) logic() {
	t := d.takeType(kindBits | kindPred)
	if t.kind == kindPred {
		d.require(d.base != "cnot")
		out, p := d.predicateTarget(d.arg(0)), d.predicate(d.arg(1))
		if d.base == "not" {
			d.combine("xor", out, p, pred{})
		} else {
			d.combine(d.base, out, p, d.predicate(d.arg(2)))
		}
		return
	}
	switch d.base {
	case "and":
		d.plain(instr{op: opAnd}, t, 2)
	case "or":
		d.plain(instr{op: opOr}, t, 2)
	case "xor":
		d.plain(instr{op: opXor}, t, 2)
	case "not":
		d.assign(d.dst(t), opXor, d.src(1, t), d.constant(t.mask()))
	case "cnot":
		d.plainScalar(func(a, _, _ uint64) uint64 { return bit(a&t.mask() == 0) }, t, 1)
	}
}

// combine emits out = p and q, p or q, or p xor q.
func (d *decoder) combine(how string, out, p, q pred) {
	switch how {
	case "and":
		d.emit(instr{op: opPredAnd, out: out, p: p, q: q})
	case "or":
		d.emit(instr{op: opPredAnd, out: out.not(), p: p.not(), q: q.not()})
	case "xor":
		d.emit(instr{op: opPredXor, out: out, p: p, q: q})
	}
}

func (d *decoder) shift() {
	t := d.takeType(kindBits | kindInteger)
	in := instr{op: opShrU, imm: t.mask(), d: d.dst(t), src: sources(d.src(1, t), d.src(2, b32))}
	switch n, fixed := d.constantIn(in.src[1]); {
	case d.base == "shl" && fixed: // a product can be fused with the sum that follows it
		in.op, in.src[1] = opMul, d.constant(1<<uint32(n))
	case d.base == "shl":
		in.op = opShl
	case t.signed():
		in.op, in.imm = opShrS, uint64(64-t.bits)
	}
	d.emit(in)
}

func (d *decoder) bitScan() {
	t := d.takeType(kindBits | kindInteger)
	d.require(t.bits >= 32)
	result := b32
	var f scalar
	switch d.base {
	case "popc":
		f = func(a, _, _ uint64) uint64 { return uint64(bits.OnesCount64(a & t.mask())) }
	case "clz":
		f = func(a, _, _ uint64) uint64 { return uint64(int(t.bits) - bits.Len64(a&t.mask())) }
	case "brev":
		result = t
		f = func(a, _, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - t.bits) }
	case "bfind":
		fromTop := d.has("shiftamt")
		f = func(a, _, _ uint64) uint64 {
			if a&t.bias() != 0 {
				a = ^a
			}
			n := bits.Len64(a & t.mask())
			if fromTop && n != 0 {
				return uint64(int(t.bits) - n)
			}
			return uint64(n - 1)
		}
	}
	d.apply(d.dst(result), f, d.src(1, t))
}

func (d *decoder) bitField() {
	t := d.takeType(kindBits | kindInteger)
	d.require(t.bits >= 32)
	if d.base == "bfe" {
		d.apply(d.dst(t), func(a, start, length uint64) uint64 {
			start, length = start&0xff, length&0xff
			if length == 0 {
				return 0
			}
			field := sized(t.kind, min(uint(length), 64))
			if t.signed() {
				return field.extend(uint64(int64(t.extend(a)) >> start))
			}
			return field.extend(t.extend(a) >> start)
		}, d.src(1, t), d.src(2, b32), d.src(3, b32))
		return
	}
	place := d.temp()
	d.emit(instr{op: opPack, imm: 8, d: place, src: sources(d.src(3, b32), d.src(4, b32))})
	d.apply(d.dst(t), func(field, into, place uint64) uint64 {
		start := place & 0xff
		mask := lowBits(uint(place>>8&0xff)) << start
		return into&^mask | field<<start&mask
	}, d.src(1, t), d.src(2, t), place)
}

// wordOp decodes the bit instructions that exist only for 32 bits.
func (d *decoder) wordOp() {
	t := d.takeType(kindBits | kindInteger)
	d.require(t.bits == 32)
	switch d.base {
	case "shf":
		left, limit := needFrom(d, map[string]bool{"l": true, "r": false}), needFrom(d, countLimits)
		d.plainScalar(func(lo, hi, n uint64) uint64 {
			if left {
				return join(lo, hi) << limit(n) >> 32
			}
			return join(lo, hi) >> limit(n)
		}, t, 3)
	case "lop3":
		table := d.immediate(4)
		d.plainScalar(func(a, b, c uint64) (v uint64) {
			for row := range uint64(8) {
				v |= -(table >> row & 1) & (a ^ (row>>2 - 1)) & (b ^ (row>>1&1 - 1)) & (c ^ (row&1 - 1))
			}
			return v
		}, t, 3)
	case "prmt":
		if selectors, ok := takeFrom(d, permuteModes); ok {
			d.plainScalar(func(a, b, c uint64) uint64 { return permute(a, b, selectors[c&3]) }, t, 3)
		} else {
			d.plainScalar(permute, t, 3)
		}
	case "fns":
		d.plainScalar(findNthSet, t, 3)
	case "bmsk":
		limit := needFrom(d, countLimits)
		d.plainScalar(func(start, n, _ uint64) uint64 { return lowBits(limit(n)) << limit(start) }, t, 2)
	case "szext":
		limit := needFrom(d, countLimits)
		d.plainScalar(func(a, n, _ uint64) uint64 { return sized(t.kind, limit(n)).extend(a) }, t, 2)
	}
}

// countLimits are the two ways to bring a count of bits into the range of a word.
var countLimits = map[string]func(uint64) uint{
	"clamp": func(n uint64) uint { return uint(min(uint32(n), 32)) },
	"wrap":  func(n uint64) uint { return uint(n & 31) },
}

func join(lo, hi uint64) uint64 { return uint64(uint32(lo)) | hi<<32 }

// permuteModes gives, for each mode of prmt, the general selector that each value of its two-bit one stands for.
var permuteModes = map[string][4]uint64{
	"f4e":  {0x3210, 0x4321, 0x5432, 0x6543},
	"b4e":  {0x5670, 0x6701, 0x7012, 0x0123},
	"rc8":  {0x0000, 0x1111, 0x2222, 0x3333},
	"ecl":  {0x3210, 0x3211, 0x3222, 0x3333},
	"ecr":  {0x0000, 0x1110, 0x2210, 0x3210},
	"rc16": {0x1010, 0x3232, 0x1010, 0x3232},
}

// permute picks four of the bytes of lo and hi, one for each digit of selector. A digit's top bit spreads the sign.
func permute(lo, hi, selector uint64) (v uint64) {
	for i := range 4 {
		digit := selector >> (4 * i)
		b := int8(join(lo, hi) >> (digit & 7 * 8))
		if digit&8 != 0 {
			b >>= 7
		}
		v |= uint64(uint8(b)) << (8 * i)
	}
	return v
}

// findNthSet returns the position of the |n|-th set bit from start, going up if n is positive and down otherwise.
func findNthSet(mask, start, n uint64) uint64 {
	const none = 1<<32 - 1
	left, step := int64(int32(n)), uint32(1)
	if left < 0 {
		left, step = -left, none
	}
	for at := uint32(start); at < 32; at += step {
		if left -= int64(mask >> at & 1); left <= 0 {
			if mask>>at&1 == 0 {
				break
			}
			return uint64(at)
		}
	}
	return none
}
