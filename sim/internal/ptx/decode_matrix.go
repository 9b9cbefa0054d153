package ptx

import "slices"

// A matrixShape is the size of a product: A is m×k and B is k×n.
type matrixShape struct{ m, n, k int }

var matrixShapes = map[string]matrixShape{
	"m16n16k16": {16, 16, 16}, "m8n32k16": {8, 32, 16}, "m32n8k16": {32, 8, 16}, "m16n16k8": {16, 16, 8},
	"m8n8k4": {8, 8, 4}, "m8n8k16": {8, 8, 16}, "m8n8k32": {8, 8, 32}, "m8n8k128": {8, 8, 128},
	"m16n8k4": {16, 8, 4}, "m16n8k8": {16, 8, 8}, "m16n8k16": {16, 8, 16}, "m16n8k32": {16, 8, 32},
	"m16n8k64": {16, 8, 64}, "m16n8k128": {16, 8, 128}, "m16n8k256": {16, 8, 256},
}

var byRows = map[string]bool{"row": true, "col": false}

// maxFragment is the most registers that one operand of a product has.
const maxFragment = 8

// wholeWarp emits the steps that begin a matrix instruction: all 32 lanes meet, as at a bar.warp.sync.
func (d *decoder) wholeWarp() {
	d.require(d.has("sync"))
	d.take("aligned")
	d.syncWarp()
	mnemonic := d.mnemonic
	d.emit(instr{op: opCustom, custom: func(m *machine, w *warp, _ *frame, in *instr, mask uint32) {
		if mask != allLanes {
			m.stop(Trap, w, in, mask, "%s needs all 32 lanes of a warp, and has %#08x", mnemonic, mask)
		}
	}})
}

func (d *decoder) syncWarp() {
	d.emit(instr{op: opSyncWarp, out: discard, src: [4]slot{3: d.constant(allLanes)}})
}

// factor returns the fragment of A or B, if the type goes with the shape. In wmma an f16 one always has 16 elements.
func (d *decoder) factor(t dataType, rows, k int) fragment {
	g := factor(t, rows, k)
	d.require(t.kind&kindScalar != 0 && k%(4*g.perRegister()) == 0 && g.registers() <= maxFragment)
	if d.base == "wmma" && t == f16 {
		g.count = 16
	}
	return g
}

func (d *decoder) accumulator(t dataType, s matrixShape) fragment {
	d.require(t == f16 || t == f32 || t == f64 || t == s32)
	return accumulator(t, s.m, s.n)
}

func (d *decoder) wmma() {
	d.wholeWarp()
	s := needFrom(d, matrixShapes)
	if d.has("mma") {
		d.multiply(s)
		return
	}
	direction, which := d.take("load", "store"), d.take("a", "b", "c", "d")
	d.require(direction != "" && which != "" && (direction == "store") == (which == "d"))
	rowMajor, t := needFrom(d, byRows), needFrom(d, allTypes)
	switch which {
	case "a":
		d.transferFragment(d.factor(t, s.m, s.k), rowMajor, opLoad)
	case "b":
		d.transferFragment(d.factor(t, s.n, s.k), !rowMajor, opLoad)
	case "c":
		d.transferFragment(d.accumulator(t, s), rowMajor, opLoad)
	default:
		d.transferFragment(d.accumulator(t, s), rowMajor, opStore)
	}
}

func (d *decoder) mma() {
	d.wholeWarp()
	d.multiply(needFrom(d, matrixShapes))
}

// multiply decodes mma and wmma.mma.
func (d *decoder) multiply(s matrixShape) {
	aByRows, bByRows := needFrom(d, byRows), needFrom(d, byRows)
	var types []dataType // of D, A, B and C
	for t, ok := takeFrom(d, allTypes); ok; t, ok = takeFrom(d, allTypes) {
		types = append(types, t)
	}
	if len(types) == 2 && d.base == "wmma" {
		types = slices.Insert(types, 1, f16, f16)
	}
	d.require(len(types) == 4)
	p := &product{d: d.accumulator(types[0], s), c: d.accumulator(types[3], s), saturate: d.has("satfinite")}
	if s == (matrixShape{8, 8, 4}) && types[1] == f16 {
		p.a, p.b, p.c, p.d = quadFactor(aByRows), quadFactor(!bByRows), quadAccumulator(types[3]), quadAccumulator(types[0])
	} else {
		p.a, p.b = d.factor(types[1], s.m, s.k), d.factor(types[2], s.n, s.k)
	}
	p.mode, _ = takeFrom(d, floatRoundings)
	if d.has("popc") {
		p.xor = d.take("xor", "and") == "xor"
	}

	var operands []slot
	for i, g := range []fragment{p.a, p.b, p.c} {
		operands = append(operands, d.values(d.arg(i+1), g.registers(), g.register())...)
	}
	d.stage(0, operands...)
	d.emit(instr{op: opCustom, custom: p.run})
	d.unstage(p.d.register(), d.elements(d.arg(0), p.d.registers()))
}

// needAlignment emits a step that faults, with a reason, unless the low bits of each lane's value are clear.
func (d *decoder) needAlignment(value slot, align uint64, reason string) {
	d.emit(instr{op: opCustom, src: sources(value), custom: func(m *machine, w *warp, f *frame, in *instr, mask uint32) {
		if bad := mask &^ f.regs[in.src[0]].equalTo(0, align-1); bad != 0 {
			m.stop(Misaligned, w, in, bad, "%s", reason)
		}
	}})
}

// transferFragment decodes wmma.load and wmma.store. A register is one access if its elements are neighbours in
// memory, and otherwise one for each.
func (d *decoder) transferFragment(g fragment, rowMajor bool, op opcode) {
	address, data := accessOperands(op)
	piece, pieces, stride := g.register(), 1, d.constant(uint64(g.cols))
	if !rowMajor {
		piece, pieces, stride = sized(kindBits, g.elemBits()), g.perRegister(), d.constant(uint64(g.rows))
	}
	d.require(piece.bits >= 8)
	if len(d.args) > 2 {
		stride = d.src(2, b32)
	}
	in := d.access(op, piece, address)
	base := d.compute(opAdd, in.src[0], d.constant(in.imm))
	in.imm = 0
	d.needAlignment(base, 16, "a matrix must start at a multiple of 16 bytes")
	if len(d.args) > 2 {
		strideBits := d.compute(opMul, stride, d.constant(uint64(g.elemBits())))
		d.needAlignment(strideBits, 8*16, "a matrix's stride must be a multiple of 16 bytes")
		stride = d.compute(opMove, stride) // a load may be into its register
	}

	registers := d.elements(d.arg(data), g.registers())
	needed := g.rows * g.cols / warpSize / g.perRegister()
	for r, o := range registers {
		if r >= needed {
			d.assign(d.target(o, g.register()), opMove, d.value(registers[r%needed], g.register()))
			continue
		}
		d.transferRegister(in, o, g.register(), pieces, func(i int) slot {
			return d.compute(opAdd, base, d.apply(d.temp(), func(lane, stride, _ uint64) uint64 {
				major, minor := g.place(int(lane), r*g.perRegister()+i)
				if !rowMajor {
					major, minor = minor, major
				}
				return (uint64(major)*uint64(uint32(stride)) + uint64(minor)) * uint64(g.elemBits()) / 8
			}, d.lane(), stride))
		})
	}
	d.syncWarp()
}

// transferRegister emits a load or a store of a register in pieces, each at an address of its own.
func (d *decoder) transferRegister(in instr, register operand, t dataType, pieces int, address func(piece int) slot) {
	var whole slot
	for i := range pieces {
		shift := uint(i) * 8 * uint(in.size)
		in.src[0] = address(i)
		if in.op == opStore {
			in.src[1] = d.shiftDown(d.temp(), d.value(register, t), shift)
			d.emit(in)
			continue
		}
		in.d = d.temp()
		d.emit(in)
		below := whole
		whole = in.d
		if i > 0 {
			whole = d.temp()
			d.emit(instr{op: opPack, imm: uint64(shift), d: whole, src: sources(below, in.d)})
		}
	}
	if in.op == opLoad {
		d.assign(d.target(register, t), opMove, whole)
	}
}

// shuffled returns the column in which each lane has the value of the lane that from picks for it.
func (d *decoder) shuffled(value slot, from func(lane uint64) uint64) slot {
	source := d.apply(d.temp(), func(lane, _, _ uint64) uint64 { return from(lane) }, d.lane())
	in := instr{op: opCustom, d: d.temp(), src: sources(value, source)}
	in.custom = func(_ *machine, _ *warp, f *frame, in *instr, _ uint32) {
		values, sources, out := f.regs[in.src[0]], f.regs[in.src[1]], f.writable(in.d)
		for lane := range out {
			out[lane] = values[sources[lane]%warpSize]
		}
	}
	d.emit(in)
	return in.d
}

// transposed returns an 8×8 tile of 16-bit elements with its rows and columns exchanged.
func (d *decoder) transposed(tile slot) slot {
	even := d.shuffled(tile, func(lane uint64) uint64 { return lane%4*8 + lane/8 })
	odd := d.shuffled(tile, func(lane uint64) uint64 { return lane%4*8 + 4 + lane/8 })
	return d.apply(d.temp(), func(even, odd, lane uint64) uint64 {
		half := lane / 4 % 2 * 16
		return even>>half&0xffff | odd>>half<<16
	}, even, odd, d.lane())
}

func (d *decoder) moveMatrix() {
	d.wholeWarp()
	d.require(d.has("m8n8") && d.has("trans") && d.has("b16"))
	d.assign(d.dst(b32), opMove, d.transposed(d.src(1, b32)))
}

// matrixRows decodes ldmatrix and stmatrix, in which each eight lanes give the addresses of the rows of a tile.
func (d *decoder) matrixRows() {
	d.wholeWarp()
	d.require(d.has("m8n8") && d.has("b16"))
	tiles, transpose, op := needFrom(d, map[string]int{"x1": 1, "x2": 2, "x4": 4}), d.has("trans"), opLoad
	if d.base == "stmatrix" {
		op = opStore
	}
	address, data := accessOperands(op)
	in := d.access(op, b32, address)
	rows := d.compute(opAdd, in.src[0], d.constant(in.imm))
	in.imm = 0
	for i, o := range d.elements(d.arg(data), tiles) {
		row := d.shuffled(rows, func(lane uint64) uint64 { return 8*uint64(i) + lane/4 })
		d.needAlignment(row, 16, "a row of a matrix must start at a multiple of 16 bytes")
		in.src[0] = d.compute(opMad, d.compute(opAnd, d.lane(), d.constant(3)), d.constant(4), row)
		if op == opStore {
			in.src[1] = d.value(o, b32)
			if transpose {
				in.src[1] = d.transposed(in.src[1])
			}
			d.emit(in)
			continue
		}
		in.d = d.target(o, b32)
		d.emit(in)
		if transpose {
			d.assign(in.d, opMove, d.transposed(in.d))
		}
	}
	d.syncWarp()
}
