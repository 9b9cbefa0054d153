package ptx

import (
	"cmp"
	"math/bits"
	"slices"
)

// An access that strays into another live block touches nothing that is out of bounds in itself. It is found by
// where its pointer came from: most addresses are a parameter plus an offset, and that can be seen in the code.

// An Extent is the memory that a pointer among the parameters may reach.
type Extent struct {
	Offset int // of the pointer in the parameter buffer
	Lo, Hi uint64
}

// A Stray is an access outside the extent of its pointer. A launch reports one for each line.
type Stray struct {
	Site
	Extent Extent
	Addr   uint64
	Size   int
	Write  bool
	Inside bool // some other access through the pointer was inside the extent
}

// tracedWords is how many 64-bit words of the parameters are followed.
const tracedWords = 62

// An origin is the set of words that a value may be an offset from, with these two marks.
const (
	elsewhere  = 1 << tracedWords // on some path it comes from none of them
	difference = elsewhere << 1   // a pointer has been subtracted, so it could lead anywhere
)

// traceOrigins finds the origin of each access's address. A register has one origin for the whole kernel.
func (d *decoder) traceOrigins() {
	origins := make([]uint64, len(d.registers))
	for s, in := range d.registers {
		switch {
		case in.kind == inputParam && in.size == 8 && in.value/8 < tracedWords:
			origins[s] = 1 << (in.value / 8)
		case in.kind != inputNone:
			origins[s] = elsewhere
		}
	}
	const maxPasses = 16 // each further one follows a pointer round a loop, and compilers need few
	for range maxPasses {
		changed := false
		for pc := range d.code {
			in := &d.code[pc]
			if origin := origins[in.d] | d.originOf(in, origins); origin != origins[in.d] {
				origins[in.d], changed = origin, true
			}
		}
		if changed {
			continue
		}
		for pc := range d.code {
			if in := &d.code[pc]; in.size != 0 && origins[in.src[0]] < elsewhere {
				in.origin = origins[in.src[0]]
			}
		}
		return
	}
}

func (d *decoder) originOf(in *instr, origins []uint64) uint64 {
	a, b, c := origins[in.src[0]], origins[in.src[1]], origins[in.src[2]]
	_, fixed := d.constantIn(in.src[1])
	switch {
	case in.op == opMove, (in.op == opAnd || in.op == opOr) && fixed:
		return a
	case in.op == opSelp:
		return a | b
	case in.op == opAdd:
		return (a|b)&^elsewhere | a&b&elsewhere
	case in.op == opSub && b&^elsewhere != 0:
		return difference
	case in.op == opSub:
		return a
	case in.op == opMad, in.op == opMadWideS, in.op == opMadWideU:
		return c
	}
	return elsewhere
}

// pointers holds a launch's extents, by the word of the parameters.
type pointers struct {
	extents       [tracedWords]Extent
	given, inside uint64
}

func (p *pointers) start(extents []Extent) {
	p.given, p.inside = 0, 0
	for _, e := range extents {
		if word := e.Offset / 8; word < tracedWords {
			p.extents[word] = e
			p.given |= 1 << word
		}
	}
}

// checkExtent looks for strays among the lanes that a transfer will serve.
//
//go:norace
func (m *machine) checkExtent(w *warp, in *instr, t *transfer) {
	p, size := &m.pointers, uint64(in.size)
	if in.origin == 0 || in.origin&^p.given != 0 {
		m.report.Untraced = true
		return
	}
	first := &p.extents[bits.TrailingZeros64(in.origin)]
	if first.Lo <= t.win.Base && t.win.Base+uint64(len(t.win.Data)) <= first.Hi {
		p.inside |= in.origin
		return
	}
	for _, lane := range t.lanes {
		offset, ok := t.offset(lane, size)
		if !ok {
			return
		}
		addr, left := t.win.Base+offset, in.origin
		for e := first; addr < e.Lo || addr+size > e.Hi; e = &p.extents[bits.TrailingZeros64(left)] {
			if left &= left - 1; left == 0 {
				m.stray(w, in, lane, addr)
				break
			}
		}
		p.inside |= left
	}
}

// stray reports an access, as having come from the nearest of the extents that it may have.
func (m *machine) stray(w *warp, in *instr, lane uint8, addr uint64) {
	if len(m.report.Strays) == maxReports || !m.firstReport([3]int32{-1, in.line}) {
		return
	}
	var extents []Extent
	for left := in.origin; left != 0; left &= left - 1 {
		extents = append(extents, m.pointers.extents[bits.TrailingZeros64(left)])
	}
	gap := func(e Extent) uint64 { return min(addr+uint64(in.size)-e.Hi, e.Lo-addr) }
	nearest := slices.MinFunc(extents, func(a, b Extent) int { return cmp.Compare(gap(a), gap(b)) })
	m.report.Strays = append(m.report.Strays, Stray{
		Site: m.site(w, in, int(lane)), Extent: nearest, Addr: addr, Size: int(in.size), Write: in.op != opLoad,
	})
}

func (m *machine) finishStrays() {
	for i := range m.report.Strays {
		s := &m.report.Strays[i]
		s.Inside = m.pointers.inside>>(s.Extent.Offset/8)&1 != 0
	}
}
