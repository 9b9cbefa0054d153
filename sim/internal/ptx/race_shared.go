package ptx

import (
	"fmt"
	"math/bits"
	"slices"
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
		firstCell := (base + offset) >> shift
		readsAhead := in.guarded && offset > 0 && m.cells[firstCell-1].writes[0] >= start
		for i := firstCell; i <= (base+offset+size-1)>>shift; i++ {
			c := &m.cells[i]
			if last := c.writes[0]; in.op != opStore && (last < start && !readsAhead || last >= start && last.is(unfinished)) && variable != reservedShared {
				m.unwritten(in, addr, last, this)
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

// findGuardedLoads finds the loads of code such as i < n && key < other. A merge, like CUB's, loads its next key
// before it tests the bound, so it reads one element past those that were written, and drops it.
func (d *decoder) findGuardedLoads() {
	joined, compared := make([]bool, d.preds), make([]bool, len(d.registers))
	for pc := range d.code {
		if in := &d.code[pc]; in.op == opPredAnd && in.p.index != 0 && in.q.index != 0 {
			joined[in.p.index], joined[in.q.index] = true, true
		}
	}
	for range 2 { // the second pass follows a value round a loop
		for pc := range slices.Backward(d.code) {
			switch in := &d.code[pc]; {
			case in.op == opLoad:
				in.guarded = compared[in.d]
			case in.op == opMove && compared[in.d]:
				compared[in.src[0]] = true
			case in.op == opSelp && compared[in.d], in.op > opScalar && in.op < opPredAnd && joined[in.out.index]:
				compared[in.src[0]], compared[in.src[1]] = true, true
			}
		}
	}
}

func (m *machine) unwritten(in *instr, addr uint64, last, this touch) {
	if last.time() < m.sync.start {
		last = 0
	}
	// CUB reads some of its storage ahead of need, and drops the value. In a debug build only its lines show that.
	if last == 0 && m.prog.inCUB(in.line) {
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
