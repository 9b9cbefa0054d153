package ptx

import "slices"

// A step costs the same loop over 32 lanes however little it does, so the gain lies in having fewer steps, and in
// fewer columns, which then stay in the processor's cache. No pass here changes a result or hides a fault.

// A usage sums up where a register appears.
type usage struct {
	reads, writes int
	first, last   int
	// passing is set if the value is made and used up within one basic block. A warp changes paths only between
	// blocks, so no other path can hold anything in such a register, and its column is free outside that stretch.
	passing bool
}

// finish optimises the decoded steps and stores them in the function.
func (d *decoder) finish() {
	d.forwardInputs()
	d.fuseSums()
	d.straightenBranches()
	d.traceOrigins()
	d.findGuardedLoads()
	d.allocate()
	d.fn.code, d.fn.preds = slices.Clip(d.code), int(d.preds)
}

// targeted marks the steps that some branch leads to.
func (d *decoder) targeted() []bool {
	marks := make([]bool, len(d.code))
	for pc := range d.code {
		for _, target := range d.code[pc].targets {
			marks[target] = true
		}
	}
	return marks
}

func (d *decoder) usages() []usage {
	uses := make([]usage, len(d.registers))
	targeted, blockStart := d.targeted(), 0
	for pc := range d.code {
		in := &d.code[pc]
		if targeted[pc] || pc > 0 && d.code[pc-1].op >= opBranch {
			blockStart = pc
		}
		note := func(u *usage, defines bool) {
			if u.reads+u.writes == 0 {
				u.first, u.passing = pc, defines
			}
			// A step that can wait reads and writes its operands after other paths have run.
			u.last, u.passing = pc, u.passing && u.first >= blockStart && in.op < opBarrier
		}
		for _, s := range in.src {
			note(&uses[s], false)
			uses[s].reads++
		}
		note(&uses[in.d], in.guard == pred{})
		uses[in.d].writes++
	}
	uses[0].passing = false
	return uses
}

// remove drops the marked steps. A branch to one goes to the next that is kept.
func (d *decoder) remove(dead []bool) {
	moved := make([]int32, len(d.code))
	kept := d.code[:0]
	for pc := range d.code {
		moved[pc] = int32(len(kept))
		if !dead[pc] {
			kept = append(kept, d.code[pc])
		}
	}
	d.code = kept
	for pc := range kept {
		for i, target := range kept[pc].targets {
			kept[pc].targets[i] = moved[target]
		}
	}
}

// forwardInputs removes the registers that only ever hold a copy of a constant, a parameter or a special register,
// and the arithmetic whose result is never read. An atomic whose result is never read is marked so.
func (d *decoder) forwardInputs() {
	uses, dead := d.usages(), make([]bool, len(d.code))
	copyOf := make([]slot, len(d.registers))
	for s := range copyOf {
		copyOf[s] = slot(s)
	}
	for pc := range d.code {
		switch in := &d.code[pc]; {
		case in.op == opMove && uses[in.d].writes == 1 && d.registers[copyOf[in.src[0]]].kind != inputNone:
			copyOf[in.d], dead[pc] = copyOf[in.src[0]], true
		case in.op <= opScalar && uses[in.d].reads == 0:
			dead[pc] = true
		case in.op == opAtomic && uses[in.d].reads == 0:
			in.mode = oneWay
		}
	}
	for pc := range d.code {
		for i, s := range d.code[pc].src {
			d.code[pc].src[i] = copyOf[s]
		}
	}
	d.remove(dead)
}

// fuseSums joins a product to the sum just after it, which is how nvcc works out the address of an element.
func (d *decoder) fuseSums() {
	uses, dead := d.usages(), make([]bool, len(d.code))
	for pc := 1; pc < len(d.code); pc++ {
		product, sum := &d.code[pc-1], &d.code[pc]
		u := uses[product.d]
		which := slices.Index(sum.src[:2], product.d)
		if sum.op != opAdd || which < 0 || !u.passing || u.reads != 1 || u.writes != 1 {
			continue
		}
		op := product.op
		switch addend, fixed := d.constantIn(product.src[2]); {
		case op == opMul:
			op = opMad
		case (op == opMadWideS || op == opMadWideU) && fixed && addend == 0:
		default:
			continue
		}
		sum.op, sum.src = op, sources(product.src[0], product.src[1], sum.src[1-which])
		dead[pc-1] = true
	}
	d.remove(dead)
}

// straightenBranches turns a branch over a branch into one.
func (d *decoder) straightenBranches() {
	targeted, dead := d.targeted(), make([]bool, len(d.code))
	for pc := 1; pc < len(d.code); pc++ {
		over, next := &d.code[pc-1], &d.code[pc]
		if over.op == opBranch && int(over.targets[0]) == pc+1 && next.op == opBranch && next.guard == (pred{}) && !targeted[pc] {
			next.guard, dead[pc-1] = over.guard.not(), true
		}
	}
	d.remove(dead)
}

// allocate gives each register a column. Passing registers share theirs.
func (d *decoder) allocate() {
	fn, uses := d.fn, d.usages()
	fn.columns = 1
	columnOf := make([]slot, len(d.registers))
	var free []slot
	place := func(s slot) slot {
		switch {
		case s == 0 || columnOf[s] != 0:
		case uses[s].passing && len(free) > 0:
			columnOf[s], free = free[len(free)-1], free[:len(free)-1]
		default:
			columnOf[s] = slot(fn.columns)
			fn.columns++
			fn.addInput(d.registers[s], columnOf[s])
		}
		return columnOf[s]
	}
	for pc := range d.code {
		in := &d.code[pc]
		operands := [...]slot{in.d, in.src[0], in.src[1], in.src[2], in.src[3]}
		in.loose = uses[in.d].passing && in.guard == pred{}
		in.d = place(in.d)
		for i, s := range in.src {
			in.src[i] = place(s)
		}
		for _, s := range operands {
			if u := &uses[s]; u.passing && u.last == pc {
				u.passing = false
				free = append(free, columnOf[s])
			}
		}
	}
}

func (fn *function) addInput(in input, s slot) {
	in.slot = s
	switch {
	case in.kind >= inputThreadIndex:
		fn.perUse = append(fn.perUse, in)
	case in.kind >= inputParam:
		fn.perBlock = append(fn.perBlock, in)
	case in.kind >= inputConstant:
		fn.fixed = append(fn.fixed, in)
	}
}
