package ptx

import "math"

// A warp holds a matrix in tiles of eight rows. Four neighbouring lanes hold a row of a tile, each lane a run of
// elements, and a lane's runs from successive tiles fill its registers. The tiles go down the matrix, then across.
// That is the layout that PTX gives for mma, and it serves for wmma, whose layout PTX leaves open. B is held as its
// transpose, so every operand's rows here are the m or n of the shape.

// A fragment is one operand of a matrix product, as the warp's registers hold it.
type fragment struct {
	elem       dataType
	rows, cols int
	count      int                              // elements in each lane; any that the matrix does not need repeat the first
	place      func(lane, i int) (row, col int) // of a lane's i-th element
}

// tiled returns a fragment whose lanes hold runs of that many elements.
func tiled(elem dataType, rows, cols, run int) fragment {
	count := rows * cols / warpSize
	return fragment{elem, rows, cols, count, func(lane, i int) (row, col int) {
		tile := i % count / run
		return tile%(rows/8)*8 + lane/4, (tile/(rows/8)*4+lane%4)*run + i%run
	}}
}

// factor returns the fragment of A or of B's transpose, in which a run fills a register.
func factor(elem dataType, rows, k int) fragment {
	return tiled(elem, rows, k, fragment{elem: elem}.perRegister())
}

func accumulator(elem dataType, m, n int) fragment { return tiled(elem, m, n, 2) }

// The f16 shape m8n8k4 is four products, each by four lanes from each half of the warp. Their operands are stacked.
func quadRow(lane, row int) int { return lane/4%4*8 + lane/16*4 + row }

// quadFactor returns A or B's transpose in that shape, for lanes that hold rows or else columns.
func quadFactor(byRows bool) fragment {
	return fragment{f16, 32, 4, 4, func(lane, i int) (row, col int) {
		if byRows {
			return quadRow(lane, lane%4), i
		}
		return quadRow(lane, i), lane % 4
	}}
}

func quadAccumulator(elem dataType) fragment {
	return fragment{elem, 32, 8, 8, func(lane, i int) (row, col int) {
		if elem == f16 {
			return quadRow(lane, lane%4), i
		}
		return quadRow(lane, lane&1+i&2), i&4 + lane&2 + i&1
	}}
}

func (g fragment) elemBits() uint { return g.elem.bits + g.elem.padding() }

func (g fragment) register() dataType { return sized(kindBits, max(g.elemBits(), 32)) }

func (g fragment) perRegister() int { return int(g.register().bits / g.elemBits()) }

func (g fragment) registers() int { return g.count / g.perRegister() }

// each calls fn for each element that the matrix needs, with its place in row-major order and in the registers.
func (g fragment) each(registers []column, fn func(at int, word *uint64, shift uint)) {
	per := g.perRegister()
	for i := range g.rows * g.cols / warpSize {
		words, shift := &registers[i/per], uint(i%per)*g.elemBits()+g.elem.padding()
		for lane := range words {
			row, col := g.place(lane, i)
			fn(row*g.cols+col, &words[lane], shift)
		}
	}
}

// unpack appends the matrix in row-major order. A float64 holds every element exactly.
func (g fragment) unpack(to []float64, registers []column) []float64 {
	start := len(to)
	to = append(to, make([]float64, g.rows*g.cols)...)
	g.each(registers, func(at int, word *uint64, shift uint) {
		v := *word >> shift
		if g.elem.kind == kindFloat {
			to[start+at] = g.elem.float(v)
		} else {
			to[start+at] = float64(int64(g.elem.extend(v)))
		}
	})
	return to
}

// A product is D = A·B + C.
type product struct {
	a, b, c, d fragment
	mode       rounding // of f64
	xor        bool     // single bits are combined so, and not multiplied
	saturate   bool
}

// run takes A, B and C from machine.staged, and leaves D there. PTX leaves open how sums of narrow floats are
// rounded; here they are made in float64 and rounded once.
func (p *product) run(m *machine, _ *warp, _ *frame, _ *instr, _ uint32) {
	k, n := p.a.cols, p.c.cols
	all := p.a.unpack(m.elements[:0], m.staged[:])
	all = p.b.unpack(all, m.staged[p.a.registers():])
	all = p.c.unpack(all, m.staged[p.a.registers()+p.b.registers():])
	a, b, c := all, all[p.a.rows*k:], all[(p.a.rows+p.b.rows)*k:]
	m.elements = all

	clear(m.staged[:p.d.registers()])
	p.d.each(m.staged[:], func(at int, word *uint64, shift uint) {
		row, col := at/n, at%n
		if p.b.rows > n { // stacked
			col += row / n * n
		}
		*word |= p.dot(a[row*k:][:k], b[col*k:][:k], c[at]) & p.d.elem.mask() << shift
	})
}

//go:norace
func (p *product) dot(a, b []float64, sum float64) uint64 {
	t := p.d.elem
	for i, x := range a {
		switch {
		case t.bits == 64:
			sum = asF64(t.fma(x, b[i], sum, p.mode))
		case p.xor:
			sum += math.Abs(x - b[i])
		default:
			sum += x * b[i] // the product is exact
		}
	}
	switch {
	case t.kind == kindFloat:
		return t.round(sum, 0, toNearest)
	case p.saturate:
		return t.toInteger(sum)
	}
	return uint64(int64(sum))
}
