package ptx

import "cmp"

// A decoder reads one function and turns its statements into instrs.
type decoder struct {
	*parser
	fn        *function
	code      []instr
	registers []input        // by slot; the kind of an ordinary register is inputNone
	inputs    map[input]slot // keyed with slot 0
	preds     int32
	carry     slot        // the condition code, once something uses it
	argTop    int         // the end of the .param variables in scope
	results   []passedReg // to store before each return
	statement             // the one being decoded
}

// A passedReg is a register that crosses a call by way of a .param variable.
type passedReg struct {
	reg   operand
	param Param
}

// A jump is a reference to a label, to be filled in when its scope closes.
type jump struct {
	label  string
	target *int32
	line   int
}

// function parses a declaration or a definition, from just after .entry or .func.
func (p *parser) function(entry bool) {
	d := &decoder{parser: p, fn: &function{entry: entry}, registers: []input{{}}, inputs: map[input]slot{}, preds: discard.index + 1}
	d.at = p.last
	p.prog.marks = append(p.prog.marks, mark{line: int32(d.at)})
	module := p.innermost()
	d.open()
	if !entry && d.accept("(") {
		d.list(")", func() { d.fn.results = append(d.fn.results, d.formal(true)) })
	}
	d.fn.name = d.name()
	nameLine := d.last
	if d.accept("(") {
		d.list(")", func() { d.fn.params = append(d.fn.params, d.formal(false)) })
	}
	d.tuning()

	// Calls decoded earlier point at the declaration, so a definition takes its place.
	switch old, declared := module.names[d.fn.name]; {
	case !declared:
		d.fn.index = len(p.prog.functions)
		p.prog.functions = append(p.prog.functions, d.fn)
		module.define(d.fn.name, operand{kind: operandFunction, function: d.fn})
	case old.kind != operandFunction || old.function.code != nil && d.tok != ";":
		d.failAt(nameLine, "%s is declared twice", d.fn.name)
	case d.tok != ";":
		d.fn.index, d.fn.addressTaken = old.function.index, old.function.addressTaken
		*old.function = *d.fn
		d.fn = old.function
	}
	if entry || !d.accept(";") {
		d.expect("{")
		d.block()
		d.statement = statement{at: d.last}
		d.leave()
		d.finish()
	}
	d.close()
}

// formal parses one parameter or result.
func (d *decoder) formal(result bool) Param {
	if !d.fn.entry && d.accept(".reg") {
		t := d.shape().elem
		if t.kind == kindPred {
			d.fail("passing a predicate is not supported")
		}
		r := passedReg{d.newRegister(t), d.reserveArg(t.bytes(), t.bytes())}
		d.declare(d.name(), r.reg)
		if result {
			d.results = append(d.results, r)
		} else {
			d.pass(opLoad, r)
		}
		return r.param
	}
	d.expect(".param")
	s := d.shape()
	if !d.fn.entry {
		return d.argVariable(s)
	}
	v, _ := d.declarator(s, spaceParam)
	offset := roundUp(d.fn.paramBytes(), v.align)
	most := maxParamBytes
	if d.prog.version >= 81 {
		most = maxLargeParamBytes
	}
	if offset+v.size > most {
		d.fail("more than %d bytes of parameters", most)
	}
	v.addr = uint64(offset)
	d.declare(v.name, operand{kind: operandVariable, variable: v})
	return Param{offset, v.size}
}

// argVariable declares a .param variable other than a kernel's. It lives in the frame, as local memory does.
func (d *decoder) argVariable(s shape) Param {
	v, _ := d.declarator(s, spaceLocal)
	param := d.reserveArg(v.size, v.align)
	v.addr = paramArea + uint64(param.Offset)
	d.declare(v.name, operand{kind: operandVariable, variable: v})
	return param
}

func (d *decoder) reserveArg(size, align int) Param {
	param := Param{roundUp(d.argTop, align), size}
	if d.argTop = param.Offset + size; d.argTop > maxLocalBytes {
		d.fail("more than %d bytes of arguments", maxLocalBytes)
	}
	d.fn.argBytes = max(d.fn.argBytes, d.argTop)
	return param
}

// tuning parses the directives between the parameters and the body.
func (d *decoder) tuning() {
	for d.atDirective() {
		switch directive := d.next(); directive {
		case ".maxntid":
			d.fn.maxThreads = d.dimensions()
		case ".reqntid":
			d.fn.needThreads = d.dimensions()
		case ".minnctapersm", ".maxnctapersm", ".maxnreg", ".maxclusterrank":
			d.count(1 << 16)
		case ".reqnctapercluster", ".explicitcluster":
			d.fn.refusal = cmp.Or(d.fn.refusal, notSupported(d.last, "directive "+directive))
			if d.atNumber() {
				d.dimensions()
			}
		case ".pragma":
			d.skipPast(";")
		case ".noreturn":
		default:
			d.fail("directive %s is not supported", directive)
		}
	}
}

func (d *decoder) dimensions() [3]uint32 {
	dim := [3]uint32{1, 1, 1}
	for i := 0; i == 0 || i < len(dim) && d.accept(","); i++ {
		dim[i] = uint32(d.count(1 << 16))
	}
	return dim
}

func (d *decoder) open() {
	if len(d.scopes) > maxNesting {
		d.fail("braces are nested more than %d deep", maxNesting)
	}
	d.scopes = append(d.scopes, &scope{})
}

// close ends a scope. Jumps to labels that it does not define are left to the scope around it.
func (d *decoder) close() {
	s := d.innermost()
	d.scopes = d.scopes[:len(d.scopes)-1]
	for _, j := range s.jumps {
		switch pc, ok := s.labels[j.label]; {
		case ok:
			*j.target = pc
		case len(d.scopes) == 2: // the module and the parameters
			d.failAt(j.line, "label %s is not defined", j.label)
		default:
			d.innermost().jumps = append(d.innermost().jumps, j)
		}
	}
}

// block parses statements from just after an opening brace to just after its closing one.
func (d *decoder) block() {
	d.open()
	argTop := d.argTop
	for !d.accept("}") {
		switch {
		case d.accept("{"):
			d.block()
		case d.accept(";"):
		case d.atDirective():
			d.declaration()
		case d.accept("@"):
			guard := d.predicate(d.term())
			d.instruction(d.name(), guard)
		case d.atName():
			word := d.next()
			if d.accept(":") {
				d.label(word)
			} else {
				d.instruction(word, pred{})
			}
		default:
			d.unexpected("an instruction or a closing brace")
		}
	}
	d.argTop = argTop
	d.close()
}

func (d *decoder) label(name string) {
	switch {
	case d.accept(".callprototype"), d.accept(".calltargets"): // a call is checked against its callee when it runs
		d.skipPast(";")
	case d.accept(".branchtargets"):
		table := operand{kind: operandLabels}
		d.list(";", func() { table.parts = append(table.parts, operand{name: d.name()}) })
		d.declare(name, table)
	default:
		s := d.innermost()
		if _, taken := s.labels[name]; taken {
			d.fail("label %s is defined twice", name)
		}
		if s.labels == nil {
			s.labels = map[string]int32{}
		}
		s.labels[name] = int32(len(d.code))
	}
}

func (d *decoder) declaration() {
	switch directive := d.next(); directive {
	case ".loc":
		d.locDirective()
	case ".pragma":
		d.skipPast(";")
	case ".reg":
		s := d.shape()
		d.list(";", func() { d.registerDeclarator(s) })
	case ".param":
		s := d.shape()
		d.list(";", func() { d.argVariable(s) })
	case ".local":
		s := d.shape()
		d.list(";", func() {
			v, _ := d.declarator(s, spaceLocal)
			offset := roundUp(d.fn.localBytes, v.align)
			if d.fn.localBytes = offset + v.size; d.fn.localBytes > maxLocalBytes {
				d.fail("more than %d bytes of local memory", maxLocalBytes)
			}
			v.addr = uint64(offset)
			d.declare(v.name, operand{kind: operandVariable, variable: v})
		})
	case ".extern":
		d.expect(".shared")
		d.variables(spaceShared, true)
	case ".shared", ".global", ".const":
		d.variables(spaces[directive[1:]], false)
	default:
		d.fail("directive %s is not supported", directive)
	}
}

func (d *decoder) registerDeclarator(s shape) {
	name := d.name()
	if d.accept("<") {
		scope := d.innermost()
		if scope.ranges == nil {
			scope.ranges = map[string]registerRange{}
		}
		scope.ranges[name] = registerRange{s, d.count(1 << 30)}
		d.expect(">")
	} else {
		d.declare(name, d.newRegisters(s))
	}
}

// newRegisters makes a register, or a vector of them.
func (d *decoder) newRegisters(s shape) operand {
	if s.width == 1 {
		return d.newRegister(s.elem)
	}
	vector := operand{kind: operandVector}
	for range s.width {
		vector.parts = append(vector.parts, d.newRegister(s.elem))
	}
	return vector
}

func (d *decoder) newRegister(t dataType) operand {
	if t.kind == kindPred {
		return operand{kind: operandPredicate, pred: d.tempPred()}
	}
	return operand{kind: operandRegister, slot: d.temp(), bits: t.bits}
}

func (d *decoder) temp() slot {
	d.registers = append(d.registers, input{})
	return slot(len(d.registers) - 1)
}

func (d *decoder) tempPred() pred {
	d.preds++
	return pred{index: d.preds - 1}
}

// input returns the column that holds in.
func (d *decoder) input(in input) slot {
	s, ok := d.inputs[in]
	if !ok {
		s = d.temp()
		d.inputs[in], d.registers[s] = s, in
	}
	return s
}

func (d *decoder) constant(v uint64) slot { return d.input(input{kind: inputConstant, value: v}) }
