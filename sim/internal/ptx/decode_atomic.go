package ptx

// atomic decodes atom and red, with a step for each element of a vector.
func (d *decoder) atomic() {
	t, width := d.vectorType(kindScalar | kindPair)
	d.require(t.bits >= 16 && width*t.bytes() <= 16)
	manner := strong | d.order()
	operation := d.take("add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max")
	first, results := 0, make([]operand, width)
	for i := range results {
		results[i].kind = operandSink
	}
	if d.base == "atom" {
		first, results = 1, d.elements(d.arg(0), width)
	}
	in := d.access(opAtomic, t, first)
	in.manner, in.align = manner, in.align*uint8(width)
	b, c := d.values(d.arg(first+1), width, t), make([]slot, width)
	if operation == "cas" {
		in.manner, c = manner|compareAndSwap, d.values(d.arg(first+2), width, t)
	}
	if t == b64 && width == 2 {
		d.require(operation == "cas" || operation == "exch")
		d.stage(0, b[0], b[1], c[0], c[1])
		in.op, in.custom = opCustom, (*machine).swap128
		d.emit(in)
		d.unstage(t, results)
		return
	}

	if elem := t.element(); elem.kind == kindFloat {
		d.require(d.has("noftz") == (elem.bits == 16) && (operation == "add" || operation == "min" || operation == "max"))
		d.base = operation
		if operation == "add" {
			in.scalar, _ = d.rounded(elem, toNearest)
		} else {
			in.scalar, _ = d.unrounded(elem)
		}
		switch {
		case t.kind == kindPair:
			in.scalar = paired(in.scalar)
		case t == f32 && in.space != spaceShared:
			in.scalar = flushed(t, in.scalar)
		}
	} else {
		in.scalar = atomicUpdate(operation, t)
		d.require(in.scalar != nil)
	}
	for i, o := range results {
		in.d, in.src[1], in.src[2] = d.target(o, t), b[i], c[i]
		d.emit(in)
		in.advance()
	}
}

// swap128 exchanges, or compares and swaps, two words at once. It leaves the old ones where the operands were staged.
func (m *machine) swap128(w *warp, f *frame, in *instr, mask uint32) {
	addrs, operands := &f.regs[in.src[0]], [4]column(m.staged[:4])
	both := func(op opcode, words []column, lanes uint32) {
		step := *in
		step.op = op
		for i := range 2 {
			m.accessFor(w, f, &step, addrs, &words[i], lanes)
			step.advance()
		}
	}
	for ; mask != 0 && m.fault == nil; mask &= mask - 1 {
		lane := lowest(mask)
		both(opLoad, m.staged[:2], 1<<lane)
		switch {
		case in.manner&compareAndSwap == 0:
			both(opStore, operands[:2], 1<<lane)
		case m.staged[0][lane] == operands[0][lane] && m.staged[1][lane] == operands[1][lane]:
			both(opStore, operands[2:], 1<<lane)
		}
	}
}

// atomicUpdate returns the function from the old value, which has no bits above its width, to the new one.
func atomicUpdate(operation string, t dataType) scalar {
	mask, bias := t.mask(), t.bias()
	switch operation {
	case "add":
		return func(old, b, _ uint64) uint64 { return old + b }
	case "and":
		return func(old, b, _ uint64) uint64 { return old & b }
	case "or":
		return func(old, b, _ uint64) uint64 { return old | b }
	case "xor":
		return func(old, b, _ uint64) uint64 { return old ^ b }
	case "exch":
		return func(_, b, _ uint64) uint64 { return b }
	case "min":
		return func(old, b, _ uint64) uint64 { return min(old^bias, b&mask^bias) ^ bias }
	case "max":
		return func(old, b, _ uint64) uint64 { return max(old^bias, b&mask^bias) ^ bias }
	case "inc":
		return func(old, b, _ uint64) uint64 { return (old + 1) * bit(old < b&mask) }
	case "dec":
		return func(old, b, _ uint64) uint64 { return min(old-1, b&mask) }
	case "cas":
		return func(old, b, c uint64) uint64 {
			if old == b&mask {
				return c
			}
			return old
		}
	}
	return nil
}
