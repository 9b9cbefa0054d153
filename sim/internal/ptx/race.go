package ptx

import (
	"fmt"
	"slices"
)

// These are the rules that the searches of shared and of global memory have in common.

// exempt reports whether two accesses, of which one or both write, cannot race whatever their order.
func (m *machine) exempt(earlier, this touch, bothWrite bool) bool {
	if earlier.is(strong) && this.is(strong) {
		return !(earlier | this).is(blockScope) || m.ownBlock(earlier)
	}
	return !bothWrite && (earlier.is(compareAndSwap) || this.is(compareAndSwap))
}

// sameStore reports whether an earlier touch is another lane's part of this plain store, and so is not in memory yet.
//
//go:norace
func (t *transfer) sameStore(in *instr, earlier, this touch) bool {
	return earlier^this < warpSize && earlier < this && in.op == opStore && !this.is(strong) &&
		t.addrs[earlier%warpSize] == t.addrs[this%warpSize] && slices.Contains(t.lanes, uint8(earlier%warpSize))
}

// repeats reports whether a plain store has the value of the one before it. That is no race: their order cannot matter.
//
//go:norace
func (t *transfer) repeats(f *frame, in *instr, earlier, this touch) bool {
	if in.op != opStore || (earlier | this).is(strong|unfinished) {
		return false
	}
	values, size := &f.regs[in.src[1]], uint64(in.size)
	old := values[earlier%warpSize]
	if !t.sameStore(in, earlier, this) {
		offset, _ := t.offset(uint8(this%warpSize), size)
		old = readWord(t.win.Data[offset:][:size])
	}
	return (old^values[this%warpSize])&lowBits(8*uint(size)) == 0
}

// observed reports whether a strong write has been seen by a strong read that comes before this access. That orders
// them with no fence, as when a thread waits for a flag and then clears it.
func (m *machine) observed(write, read, this touch) bool {
	return write.is(strong) && read.is(strong) && read.time() >= write.time() && m.ordered(read, this)
}

func (m *machine) race(kind HazardKind, addr uint64, earlier touch, earlierWrote bool, this touch, writes bool) {
	m.hazard(kind, addr, earlier, this, func() string {
		text := fmt.Sprintf("\n    the %s by %v\n    the %s by %v", verb(earlierWrote), m.siteOf(earlier), verb(writes), m.siteOf(this))
		if kind == GlobalRace {
			return text
		}
		return "no barrier orders two uses of " + m.describe(addr) + text
	})
}
