package ptx

import (
	"fmt"
	"math/bits"
	"strings"
)

// A cell holds the latest read and write of some bytes of shared memory, each with an earlier one that is not
// ordered before it. Lanes of one warp race like any other threads.
type cell struct{ reads, writes [2]touch }

// watchShared checks and records the lanes that a transfer to a shared variable will serve.
//
//go:norace
func (m *machine) watchShared(w *warp, f *frame, in *instr, t *transfer, variable uint64) {
	b, first, size := &m.sync, m.touchBy(w, in), uint64(in.size)
	start, settled := touchAt(b.start), touchAt(b.settled)
	base, shift := uint64(m.sharedAt[variable]), uint(bits.TrailingZeros(uint(m.kernel.grain)))%64
	for _, lane := range t.lanes {
		offset, ok := t.offset(lane, size)
		if !ok {
			return
		}
		this, addr := first+touch(lane), t.win.Base+offset
		open := func(earlier touch) bool { return earlier >= settled && !b.orderedInBlock(earlier, this) }
		for i := (base + offset) >> shift; i <= (base+offset+size-1)>>shift; i++ {
			c := &m.cells[i]
			if last := c.writes[0]; in.op != opStore && (last < start || last.is(unfinished)) && variable != reservedShared {
				m.unwritten(in, variable, addr, last, this)
			}
			for _, earlier := range &c.writes {
				if open(earlier) && !m.exempt(earlier, this, in.op != opLoad) && !m.observed(earlier, c.reads[0], this) &&
					!t.repeats(f, in, c.writes[0], this) {
					m.race(SharedRace, addr, earlier, true, this, in.op != opLoad)
				}
			}
			record := &c.reads
			if in.op != opLoad {
				for _, earlier := range &c.reads {
					if open(earlier) && !m.exempt(earlier, this, false) {
						m.race(SharedRace, addr, earlier, false, this, true)
					}
				}
				record = &c.writes
			}
			switch {
			case in.op == opAtomic && in.mode != oneWay: // it has seen the writes before it
				record[1] = 0
			case open(record[0]) && (record[1].warp() == this.warp() || !open(record[1])):
				// Of the earlier two, one from another warp is kept for choice, as the least likely to become ordered.
				record[1] = record[0]
			}
			record[0] = this
		}
	}
}

func (m *machine) unwritten(in *instr, variable, addr uint64, last, this touch) {
	if last.time() < m.sync.start {
		last = 0
	}
	// CUB reads some of its storage ahead of need, and drops the value. Its code is known by its
	// source line, or by its namespace in the mangled name of the variable.
	name := m.prog.variables[spaceShared][variable].name
	if last == 0 && (m.prog.inCUB(in.line) || strings.Contains(name, "N3cub")) {
		return
	}
	m.hazard(Unwritten, addr, last, this, func() string {
		text := fmt.Sprintf("nothing has written %s\n    before the read by %v", m.describe(addr), m.siteOf(this))
		if last != 0 {
			text += fmt.Sprintf("\n    as there has been no wait for the cp.async by %v", m.siteOf(last))
		}
		return text
	})
}
