package ptx

import (
	"slices"
	"strings"
)

var vectorWidths = map[string]int{"v2": 2, "v4": 4, "v8": 8}

// vectorType removes the type and the vector width from the modifiers. A .b128 is two .b64s.
func (d *decoder) vectorType(kinds kind) (t dataType, width int) {
	if d.has("b128") {
		return b64, 2
	}
	width, _ = takeFrom(d, vectorWidths)
	return d.takeType(kinds), max(width, 1)
}

func (d *decoder) move() {
	t, width := d.vectorType(kindScalar | kindPair | kindPred)
	to, from := d.arg(0), d.arg(1)
	switch {
	case width > 1:
		var held []slot
		for _, s := range d.values(from, width, t) {
			held = append(held, d.compute(opMove, s))
		}
		for i, o := range d.elements(to, width) {
			d.assign(d.target(o, t), opMove, held[i])
		}
	case t.kind == kindPred:
		d.combine("and", d.predicateTarget(to), d.predicate(from), pred{})
	case to.kind == operandVector:
		part, whole := d.fraction(t, to), d.value(from, t)
		if slices.ContainsFunc(to.parts, func(o operand) bool { return o.slot == whole }) {
			whole = d.compute(opMove, whole)
		}
		for i, o := range to.parts {
			d.shiftDown(d.target(o, part), whole, uint(i)*part.bits)
		}
	case from.kind == operandVector:
		part := d.fraction(t, from)
		packed := d.value(from.parts[0], part)
		for i, o := range from.parts[1:] {
			in := instr{op: opPack, imm: uint64(i+1) * uint64(part.bits), src: sources(packed, d.value(o, part)), d: d.dst(t)}
			if i+2 < len(from.parts) {
				in.d = d.temp()
			}
			d.emit(in)
			packed = in.d
		}
	default:
		d.plain(instr{op: opMove}, t, 1)
	}
}

// fraction returns the type of the parts of a vector that is packed into a t.
func (d *decoder) fraction(t dataType, vector operand) dataType {
	n := uint(len(vector.parts))
	if n != 2 && n != 4 || t.bits/n < 8 {
		d.refuse("cannot split %d bits into %d parts", t.bits, n)
	}
	return sized(kindBits, t.bits/n)
}

func (d *decoder) elements(o operand, width int) []operand {
	parts := o.parts
	if o.kind != operandVector {
		parts = []operand{o}
	}
	if len(parts) != width {
		d.refuse("expected %d values, not %d", width, len(parts))
	}
	return parts
}

// addressSpace decodes cvta and isspacep.
func (d *decoder) addressSpace() {
	sp := needFrom(d, spaces)
	if d.base == "isspacep" {
		d.test(d.predicateTarget(d.arg(0)), func(addr, _, _ uint64) uint64 {
			in := space(addr >> spaceShift)
			return bit(in == sp || in == spaceGeneric && sp == spaceGlobal)
		}, d.src(1, b64))
		return
	}
	d.require(d.takeType(kindUnsigned).bits == 64)
	op := opAdd
	if d.has("to") {
		op = opSub
	}
	if sp == spaceGlobal {
		d.plain(instr{op: opMove}, b64, 1)
	} else {
		d.assign(d.dst(b64), op, d.src(1, b64), d.constant(sp.base()))
	}
}

// variableAddress returns the address of a variable within its space, as a column and an offset.
func (d *decoder) variableAddress(o operand) (slot, uint64) {
	v := o.variable
	if v.space == spaceLocal {
		return d.input(input{kind: inputFrame}), v.addr + o.value
	}
	if v.space == spaceShared {
		d.fn.shared = append(d.fn.shared, v)
	}
	return d.constant(0), v.addr + o.value
}

// access begins a step that touches a t at the address in operand i.
func (d *decoder) access(op opcode, t dataType, i int) instr {
	in := instr{op: op, size: uint8(t.bytes()), align: uint8(t.bytes()), signed: t.signed()}
	in.space, _ = takeFrom(d, spaces)
	o := d.arg(i)
	if o.kind != operandAddress {
		d.wrongOperand(o, "an address in brackets")
	}
	if base := o.parts[0]; base.kind == operandVariable {
		sp := base.variable.space
		isArg := sp == spaceLocal && base.variable.addr >= paramArea
		if in.space != spaceGeneric && in.space != sp && (in.space != spaceParam || !isArg) {
			d.refuse("%s is not in the %s space", base.name, in.space)
		}
		in.space = sp
		in.src[0], in.imm = d.variableAddress(base)
	} else {
		if in.space == spaceParam && !d.fn.entry {
			in.space = spaceLocal
		}
		in.short = base.kind == operandRegister && base.bits < 64
		if in.short && (in.space == spaceGeneric || in.space == spaceGlobal) {
			d.refuse("%s has only %d bits", base.name, base.bits)
		}
		in.src[0] = d.value(base, b32)
	}
	in.imm += o.value
	if op != opLoad && (in.space == spaceConst || in.space == spaceParam) {
		d.refuse("the %s space is read-only", in.space)
	}
	return in
}

// scope takes the modifier that says among which threads an access or a fence is ordered.
func (d *decoder) scope() manner {
	if scope := d.take("cta", "cluster", "gl", "gpu", "sys"); scope == "cta" || scope == "cluster" {
		return blockScope
	}
	return 0
}

// order takes the modifiers that say how an access is ordered and cached. The machine runs one access at a time, so
// they matter only to the search for races, for which a release is a fence and then a strong access.
func (d *decoder) order() manner {
	order, scope := d.take("weak", "volatile", "relaxed", "acquire", "release", "acq_rel"), d.scope()
	if order == "" && d.take("cg", "cv", "wt") != "" { // going past the L1 cache is the older way to be relaxed
		order = "relaxed"
	}
	d.cacheHints()
	if order == "release" || order == "acq_rel" {
		d.emit(instr{op: opFence, manner: scope})
	}
	if order == "" || order == "weak" {
		return scope
	}
	return strong | scope
}

// cacheHints takes the modifiers that only concern caches, and the policy that may be the last operand.
func (d *decoder) cacheHints() {
	if d.has("L2::cache_hint") && len(d.args) > 0 {
		d.args = d.args[:len(d.args)-1]
	}
	d.take("nc")
	d.take("mmio")
	d.take("ca", "cg", "cs", "lu", "cv", "wb", "wt")
	d.mods = slices.DeleteFunc(d.mods, func(mod string) bool { return strings.HasPrefix(mod, "L1::") || strings.HasPrefix(mod, "L2::") })
}

// accessOperands returns the places of the address and the data among the operands of a load or a store.
func accessOperands(op opcode) (address, data int) {
	if op == opLoad {
		return 1, 0
	}
	return 0, 1
}

// advance moves an access on to the next element of its vector.
func (in *instr) advance() { in.imm, in.align, in.rest = in.imm+uint64(in.size), in.size, true }

// loadStore decodes ld, ldu and st, with a step for each element of a vector.
func (d *decoder) loadStore() {
	t, width := d.vectorType(kindScalar | kindPair)
	d.require(width*t.bytes() <= 32)
	manner := d.order()
	op := opLoad
	if d.base == "st" {
		op = opStore
	}
	address, data := accessOperands(op)
	in := d.access(op, t, address)
	in.manner, in.align = manner, in.align*uint8(width)
	parts := d.elements(d.arg(data), width)
	if op == opLoad && slices.ContainsFunc(parts[:width-1], func(o operand) bool { return o.slot == in.src[0] }) {
		in.src[0] = d.compute(opMove, in.src[0])
	}
	for _, o := range parts {
		switch {
		case op == opStore:
			in.src[1] = d.value(o, t)
			d.emit(in)
		case d.readsParameter(in):
			d.assign(d.target(o, t), opMove, d.input(input{kind: inputParam, value: in.imm, size: in.size, sign: in.signed}))
		default:
			in.d = d.target(o, t)
			d.emit(in)
		}
		in.advance()
	}
}

// readsParameter reports whether a load is of a kernel parameter, at a place that is fixed and cannot fault.
func (d *decoder) readsParameter(in instr) bool {
	base, fixed := d.constantIn(in.src[0])
	end := uint64(d.fn.paramBytes())
	return in.space == spaceParam && fixed && base == 0 &&
		in.imm%uint64(in.align) == 0 && in.imm < end && in.imm+uint64(in.size) <= end
}

// pass moves a register into or out of a .param variable.
func (d *decoder) pass(op opcode, r passedReg) {
	size := uint8(r.param.Size)
	in := instr{op: op, space: spaceLocal, size: size, align: size, imm: paramArea + uint64(r.param.Offset)}
	in.src[0] = d.input(input{kind: inputFrame})
	t := sized(kindBits, 8*uint(size))
	if op == opLoad {
		in.d = d.target(r.reg, t)
	} else {
		in.src[1] = d.value(r.reg, t)
	}
	d.emit(in)
}

// fence decodes fence and membar.
func (d *decoder) fence() {
	if d.has("proxy") { // every access here goes the same way to memory
		d.mods = nil
		return
	}
	d.take("mbarrier_init")
	order, scope := d.take("sc", "acq_rel", "acquire", "release"), d.scope()
	if order != "acquire" {
		d.emit(instr{op: opFence, manner: scope})
	}
}

// hint decodes the instructions that change no result here.
func (d *decoder) hint() { d.mods, d.used = nil, len(d.args) }
