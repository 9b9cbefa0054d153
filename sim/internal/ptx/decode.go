package ptx

import (
	"cmp"
	"slices"
	"strings"
)

// A statement is an instruction being decoded. Decoding takes the modifiers that it understands and notes the
// operands that it uses; if any is left over, the instruction is refused.
type statement struct {
	at       int    // line
	mnemonic string // as in ld.global.f32
	base     string // as in ld
	mods     []string
	args     []operand
	used     int
}

// decoders maps the first word of an instruction to what decodes it.
var decoders = func() map[string]func(*decoder) {
	m := map[string]func(*decoder){}
	add := func(names string, decode func(*decoder)) {
		for name := range strings.FieldsSeq(names) {
			m[name] = decode
		}
	}
	add("add sub mul mad div abs neg min max", (*decoder).arithmetic)
	add("addc subc madc rem sad mul24 mad24", (*decoder).integerOnly)
	add("dp4a dp2a", (*decoder).dotProduct)
	add("vadd vsub vabsdiff vmin vmax vshl vshr", (*decoder).video)
	add("vadd2 vsub2 vabsdiff2 vmin2 vmax2 vadd4 vsub4 vabsdiff4 vmin4 vmax4", (*decoder).video)
	add("fma rcp sqrt rsqrt sin cos lg2 ex2 tanh copysign", (*decoder).floatOnly)
	add("and or xor not cnot", (*decoder).logic)
	add("shl shr", (*decoder).shift)
	add("popc clz brev bfind", (*decoder).bitScan)
	add("bfe bfi", (*decoder).bitField)
	add("shf lop3 prmt fns bmsk szext", (*decoder).wordOp)
	add("setp set", (*decoder).comparison)
	add("selp slct", (*decoder).selection)
	add("testp", (*decoder).classify)
	add("mov", (*decoder).move)
	add("cvt", (*decoder).convert)
	add("cvta isspacep", (*decoder).addressSpace)
	add("ld ldu st", (*decoder).loadStore)
	add("atom red", (*decoder).atomic)
	add("membar fence", (*decoder).fence)
	add("nanosleep prefetch prefetchu applypriority discard createpolicy griddepcontrol", (*decoder).hint)
	add("cp", (*decoder).asyncCopy)
	add("mbarrier", (*decoder).memoryBarrier)
	add("wmma", (*decoder).wmma)
	add("mma", (*decoder).mma)
	add("ldmatrix stmatrix", (*decoder).matrixRows)
	add("movmatrix", (*decoder).moveMatrix)
	add("bra brx", (*decoder).branch)
	add("ret exit trap brkpt", (*decoder).terminator)
	add("call", (*decoder).call)
	add("bar barrier", (*decoder).barrier)
	add("shfl vote match redux activemask", (*decoder).warpWide)
	add("elect", (*decoder).elect)
	return m
}()

// instruction parses the operands of an instruction and decodes it. One that is not supported becomes a trap, and
// refuses the kernels that reach it.
func (d *decoder) instruction(mnemonic string, guard pred) {
	words := strings.Split(mnemonic, ".")
	d.statement = statement{at: d.last, mnemonic: mnemonic, base: words[0], mods: words[1:], args: d.args[:0]}
	d.checkTarget(words)
	if decoders[d.base] == nil {
		d.skipPast(";")
	} else {
		d.list(";", func() { d.args = append(d.args, d.operand()) })
	}
	count := len(d.code)
	if d.prog.profiled {
		d.emit(instr{op: opCustom, custom: (*machine).countInstruction})
	}
	first := len(d.code)
	if refusal := d.decode(); refusal != nil {
		d.fn.refusal = cmp.Or(d.fn.refusal, refusal)
		d.code = d.code[:count]
		d.emit(instr{op: opTrap})
		return
	}
	steps := d.code[first:]
	if d.prog.profiled && (d.base == "bra" || d.base == "brx") {
		step := &d.code[count]
		step.custom, step.p, step.src = (*machine).countBranch, guard, steps[len(steps)-1].src
	}

	// The machine guards only simple steps. A branch leads round the rest, which also keeps the guard from being
	// changed halfway through.
	switch {
	case guard == pred{} || len(steps) == 0:
	case len(steps) == 1 && steps[0].op <= opBranch:
		steps[0].guard = guard
	default:
		skip := instr{op: opBranch, guard: guard.not(), targets: []int32{int32(len(d.code) + 1)}, line: int32(d.at)}
		d.code = slices.Insert(d.code, first, skip)
	}
}

// decode emits the steps of the statement, or returns why it is not supported. A statement that is wrong in a form
// that is understood is malformed, and refuses the whole text.
func (d *decoder) decode() (refusal *SyntaxError) {
	defer func() {
		r := recover()
		switch e, ok := r.(*SyntaxError); {
		case ok && e.unsupported:
			refusal = e
		case ok && len(d.mods) > 0: // the operands may be right for the form that those modifiers make
			refusal = notSupported(d.at, "instruction "+d.mnemonic)
		case r != nil:
			panic(r)
		}
	}()
	decode := decoders[d.base]
	d.require(decode != nil)
	decode(d)
	d.require(len(d.mods) == 0)
	if d.used < len(d.args) {
		d.refuse("too many operands")
	}
	return nil
}

func (d *decoder) unsupported() { panic(notSupported(d.at, "instruction "+d.mnemonic)) }

func (d *decoder) refuse(format string, args ...any) {
	d.failAt(d.at, "%s: "+format, append([]any{d.mnemonic}, args...)...)
}

// require refuses the instruction unless its modifiers make a form that exists.
func (d *decoder) require(ok bool) {
	if !ok {
		d.unsupported()
	}
}

// take removes the first modifier that is one of names, and returns it or "".
func (d *decoder) take(names ...string) string {
	for i, mod := range d.mods {
		if slices.Contains(names, mod) {
			d.mods = slices.Delete(d.mods, i, i+1)
			return mod
		}
	}
	return ""
}

func (d *decoder) has(name string) bool { return d.take(name) != "" }

// takeFrom removes the first modifier that is a key of table, and returns its value.
func takeFrom[V any](d *decoder, table map[string]V) (v V, ok bool) {
	for i, mod := range d.mods {
		if v, ok = table[mod]; ok {
			d.mods = slices.Delete(d.mods, i, i+1)
			break
		}
	}
	return v, ok
}

// needFrom is takeFrom for a modifier that must be there.
func needFrom[V any](d *decoder, table map[string]V) V {
	v, ok := takeFrom(d, table)
	d.require(ok)
	return v
}

// takeType removes the first type among the modifiers, which must be of one of the kinds.
func (d *decoder) takeType(kinds kind) dataType {
	t := needFrom(d, dataTypes)
	d.require(t.kind&kinds != 0)
	return t
}

func (d *decoder) arg(i int) operand {
	if i >= len(d.args) {
		d.refuse("too few operands")
	}
	d.used = max(d.used, i+1)
	return d.args[i]
}

func (d *decoder) wrongOperand(o operand, want string) {
	switch {
	case o.kind == operandName:
		d.failAt(d.last, "%s is not declared, or not supported", o.name)
	case o.name != "":
		d.failAt(d.last, "%s is not %s", o.name, want)
	}
	d.failAt(d.last, "an operand is not %s", want)
}

func (d *decoder) src(i int, t dataType) slot { return d.value(d.arg(i), t) }
func (d *decoder) dst(t dataType) slot        { return d.target(d.arg(0), t) }

// value returns the column in which o can be read as a t.
func (d *decoder) value(o operand, t dataType) slot {
	switch o.kind {
	case operandInteger, operandFloat32, operandFloat64:
		return d.constant(o.literal(t))
	case operandSpecial:
		return d.input(input{kind: o.special, value: o.value})
	case operandClock:
		return d.compute(opClock)
	case operandFunction:
		o.function.addressTaken = true
		return d.constant(o.function.address())
	case operandVariable:
		base, offset := d.variableAddress(o)
		if o.variable.space == spaceLocal {
			return d.compute(opAdd, base, d.constant(offset))
		}
		return d.constant(offset)
	}
	return d.register(o, t)
}

// target returns the column to which a t meant for o is written.
func (d *decoder) target(o operand, t dataType) slot {
	if o.kind == operandSink {
		return d.temp()
	}
	return d.register(o, t)
}

func (d *decoder) register(o operand, t dataType) slot {
	if o.kind != operandRegister {
		d.wrongOperand(o, "a data register")
	}
	if o.bits < t.bits {
		d.refuse("%s has only %d bits", o.name, o.bits)
	}
	return o.slot
}

func (d *decoder) predicate(o operand) pred {
	switch {
	case o.kind == operandInteger && o.value == 0:
		return pred{}.not()
	case o.kind == operandInteger:
		return pred{}
	case o.kind != operandPredicate:
		d.wrongOperand(o, "a predicate")
	}
	return o.pred
}

func (d *decoder) predicateTarget(o operand) pred {
	if o.kind == operandSink {
		return discard
	}
	if o.kind != operandPredicate || o.pred.flip != 0 {
		d.wrongOperand(o, "a predicate register")
	}
	return o.pred
}

// pair returns the two halves of a first operand written as a|b. The second is a sink if there is only one.
func (d *decoder) pair() (first, second operand) {
	o := d.arg(0)
	if o.kind == operandPair {
		return o.parts[0], o.parts[1]
	}
	return o, operand{kind: operandSink}
}

// constantIn returns the value of a column that holds a constant.
func (d *decoder) constantIn(s slot) (uint64, bool) {
	return d.registers[s].value, d.registers[s].kind == inputConstant
}

// immediate returns an operand that must be a number.
func (d *decoder) immediate(i int) uint64 {
	v, fixed := d.constantIn(d.src(i, b32))
	if !fixed {
		d.wrongOperand(d.arg(i), "a number")
	}
	return v
}

func (d *decoder) emit(in instr) {
	in.line = int32(d.at)
	d.code = append(d.code, in)
}

func sources(s ...slot) (all [4]slot) {
	copy(all[:], s)
	return all
}

func (d *decoder) assign(dst slot, op opcode, src ...slot) {
	d.emit(instr{op: op, d: dst, src: sources(src...)})
}

// compute emits a step into a new register, and returns that.
func (d *decoder) compute(op opcode, src ...slot) slot {
	dst := d.temp()
	d.assign(dst, op, src...)
	return dst
}

// apply emits dst = f(src...), and returns dst.
func (d *decoder) apply(dst slot, f scalar, src ...slot) slot {
	d.emit(instr{op: opScalar, d: dst, src: sources(src...), scalar: f})
	return dst
}

// A step that needs more operands or results than an instr has takes them from, and leaves them in, machine.staged.
// No other path runs in between, since none of these steps waits.

// stage emits steps that copy columns to machine.staged, from index first on.
func (d *decoder) stage(first int, columns ...slot) {
	for i, s := range columns {
		d.emit(instr{op: opCustom, src: sources(s), custom: func(m *machine, _ *warp, f *frame, in *instr, _ uint32) {
			m.staged[first+i] = f.regs[in.src[0]]
		}})
	}
}

// unstage emits steps that copy the first columns of machine.staged to registers.
func (d *decoder) unstage(t dataType, registers []operand) {
	for i, o := range registers {
		d.emit(instr{op: opCustom, d: d.target(o, t), custom: func(m *machine, _ *warp, f *frame, in *instr, mask uint32) {
			f.writable(in.d).copyLanes(&m.staged[i], m.list(mask))
		}})
	}
}

// values returns the columns of a vector of n values of type t.
func (d *decoder) values(vector operand, n int, t dataType) (columns []slot) {
	for _, o := range d.elements(vector, n) {
		columns = append(columns, d.value(o, t))
	}
	return columns
}

// plain completes and emits a step whose result and n operands are all of type t.
func (d *decoder) plain(in instr, t dataType, n int) {
	for i := range n {
		in.src[i] = d.src(i+1, t)
	}
	in.d = d.dst(t)
	d.emit(in)
}

func (d *decoder) plainScalar(f scalar, t dataType, n int) {
	d.plain(instr{op: opScalar, scalar: f}, t, n)
}

// arithmetic decodes the instructions that exist for both integers and floats.
func (d *decoder) arithmetic() {
	if half, ok := takeFrom(d, integerPairs); ok {
		d.integerPair(half)
	} else if t := d.takeType(kindInteger | kindFloat | kindPair); t.kind&kindInteger != 0 {
		d.integer(t)
	} else {
		d.floating(t)
	}
}

func (d *decoder) integerOnly() { d.integer(d.takeType(kindInteger)) }
func (d *decoder) floatOnly()   { d.floating(d.takeType(kindFloat | kindPair)) }
