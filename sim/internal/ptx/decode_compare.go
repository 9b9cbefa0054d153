package ptx

import "math"

// A relation is the set of outcomes for which a comparison holds.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered
)

var (
	integerRelations = map[string]relation{
		"eq": equal, "ne": less | greater, "lt": less, "le": less | equal, "gt": greater, "ge": greater | equal,
	}
	unsignedRelations = map[string]relation{"lo": less, "ls": less | equal, "hi": greater, "hs": greater | equal}
	floatRelations    = map[string]relation{
		"num": less | equal | greater, "nan": unordered,
		"equ": equal | unordered, "neu": less | greater | unordered,
		"ltu": less | unordered, "leu": less | equal | unordered,
		"gtu": greater | unordered, "geu": greater | equal | unordered,
	}
)

// comparison decodes setp and set.
func (d *decoder) comparison() {
	var result dataType
	if d.base == "set" {
		result = d.takeType(kindInteger | kindFloat | kindPair)
	}
	t := d.takeType(kindScalar | kindPair)
	elem := t.element()
	rel, ok := takeFrom(d, integerRelations)
	switch {
	case ok:
	case elem.kind == kindFloat:
		rel = needFrom(d, floatRelations)
	default:
		rel, elem.kind = needFrom(d, unsignedRelations), kindUnsigned
	}
	ftz := elem.kind == kindFloat && d.has("ftz")
	a, b := d.src(1, t), d.src(2, t)
	how := d.take("and", "or", "xor")
	if d.base == "setp" && how == "" && d.arg(0).kind != operandPair {
		d.require(t == elem || t.kind != kindPair)
		d.compare(d.predicateTarget(d.arg(0)), rel, elem, a, b, ftz)
		return
	}

	// The second outcome is that of the upper halves, or else the opposite of the first.
	first := d.tempPred()
	second := first.not()
	d.compare(first, rel, elem, a, b, ftz)
	if t.kind == kindPair {
		second = d.tempPred()
		d.compare(second, rel, elem, d.shiftDown(d.temp(), a, 16), d.shiftDown(d.temp(), b, 16), ftz)
	}
	if how != "" {
		with, p, q := d.predicate(d.arg(3)), d.tempPred(), d.tempPred()
		d.combine(how, p, first, with)
		d.combine(how, q, second, with)
		first, second = p, q
	}
	if d.base == "setp" {
		p, q := d.pair()
		d.combine("and", d.predicateTarget(p), first, pred{})
		d.combine("and", d.predicateTarget(q), second, pred{})
		return
	}
	truth := result.mask()
	if result.kind&kindInteger == 0 {
		truth = result.element().round(1, 0, toNearest)
	}
	yes, no := d.constant(truth), d.constant(0)
	if t.kind != kindPair {
		d.choose(d.dst(result), first, yes, no)
		return
	}
	halves := sources(d.choose(d.temp(), first, yes, no), d.choose(d.temp(), second, yes, no))
	d.emit(instr{op: opPack, imm: 16, d: d.dst(result), src: halves})
}

// compare emits out = a rel b. By negating and swapping, every common relation becomes one of =, < and ≤.
func (d *decoder) compare(out pred, rel relation, t dataType, a, b slot, ftz bool) {
	float := t.kind == kindFloat
	if rel&unordered != 0 || !float && rel&(rel-1) != 0 {
		out, rel = out.not(), ^rel&(less|equal|greater)
	}
	if rel&(less|greater) == greater {
		a, b, rel = b, a, rel^(less|greater)
	}
	in := instr{out: out, imm: t.mask(), src: sources(a, b)}
	switch {
	case !float && rel == equal:
		in.op = opEqual
	case !float:
		in.op, in.src[2] = opLess, d.constant(t.bias())
	case ftz || t.bits == 16 || rel&greater != 0:
		d.test(out, func(a, b, _ uint64) uint64 {
			if ftz {
				a, b = t.flush(a), t.flush(b)
			}
			x, y := t.float(a), t.float(b)
			return bit(x < y && rel&less != 0 || x == y && rel&equal != 0 || x > y && rel&greater != 0)
		}, a, b)
		return
	case t == f32:
		in.op = [...]opcode{equal: opEqualF32, less: opLessF32, less | equal: opLessEqualF32}[rel]
	default:
		in.op = [...]opcode{equal: opEqualF64, less: opLessF64, less | equal: opLessEqualF64}[rel]
	}
	d.emit(in)
}

// test emits out = f(src...), for an f that returns 0 or 1.
func (d *decoder) test(out pred, f scalar, src ...slot) {
	d.emit(instr{op: opEqual, imm: 1, out: out, src: sources(d.apply(d.temp(), f, src...), d.constant(1))})
}

func (d *decoder) choose(dst slot, p pred, yes, no slot) slot {
	d.emit(instr{op: opSelp, d: dst, p: p, src: sources(yes, no)})
	return dst
}

func (d *decoder) shiftDown(dst, src slot, n uint) slot {
	d.emit(instr{op: opShrU, imm: b64.mask(), d: dst, src: sources(src, d.constant(uint64(n)))})
	return dst
}

// selection decodes selp, which chooses by a predicate, and slct, which chooses by a sign.
func (d *decoder) selection() {
	t := d.takeType(kindScalar)
	var p pred
	if d.base == "selp" {
		p = d.predicate(d.arg(3))
	} else {
		by := d.takeType(kindSigned | kindFloat)
		p = d.tempPred()
		d.compare(p, greater|equal, by, d.src(3, by), d.constant(0), by == f32 && d.has("ftz"))
	}
	d.choose(d.dst(t), p, d.src(1, t), d.src(2, t))
}

// classify decodes testp.
func (d *decoder) classify() {
	t := d.takeType(kindFloat)
	subnormal := func(v uint64) bool { return t.float(t.flush(v)) == 0 && t.float(v) != 0 }
	is := needFrom(d, map[string]func(uint64) bool{
		"finite":     func(v uint64) bool { return finite(t.float(v)) },
		"infinite":   func(v uint64) bool { return math.IsInf(t.float(v), 0) },
		"number":     func(v uint64) bool { return !math.IsNaN(t.float(v)) },
		"notanumber": func(v uint64) bool { return math.IsNaN(t.float(v)) },
		"normal":     func(v uint64) bool { return finite(t.float(v)) && !subnormal(v) }, // PTX counts zero as normal
		"subnormal":  subnormal,
	})
	d.test(d.predicateTarget(d.arg(0)), func(v, _, _ uint64) uint64 { return bit(is(v)) }, d.src(1, t))
}
