package ptx

import (
	"maps"
	"math/bits"
	"slices"
)

// Counts is what some instructions did. Package sim documents it.
type Counts struct {
	Instructions, ThreadInstructions int
	Branches, DivergentBranches      int
	SharedAccesses, BankConflicts    int
	SectorsRead, SectorsWritten      int
	BytesRead, BytesWritten          int
}

// LineCounts is what one line of PTX did in a launch.
type LineCounts struct {
	Counts
	Line   int
	Source []SourceLine // the line that it came from, then the calls that were inlined; none without -lineinfo
}

const (
	sectorBytes = 32
	banks       = 32
	bankBytes   = 4
)

func (m *machine) countsOf(in *instr) *Counts {
	c := m.counts[in.line]
	if c == nil {
		c = &LineCounts{Line: int(in.line), Source: m.prog.sourceOf(in.line)}
		m.counts[in.line] = c
	}
	return &c.Counts
}

func (m *machine) finishProfile() {
	if len(m.counts) == 0 {
		return
	}
	for _, line := range slices.Sorted(maps.Keys(m.counts)) {
		m.report.Profile = append(m.report.Profile, *m.counts[line])
	}
	clear(m.counts)
}

// countInstruction is the step before each instruction of a profiled module.
func (m *machine) countInstruction(_ *warp, _ *frame, in *instr, mask uint32) {
	c := m.countsOf(in)
	c.Instructions++
	c.ThreadInstructions += bits.OnesCount32(mask)
}

// countBranch takes its place before a branch, whose guard is p and whose index, if it has one, is a.
func (m *machine) countBranch(w *warp, f *frame, in *instr, mask uint32) {
	m.countInstruction(w, f, in, mask)
	c, taken, index := m.countsOf(in), mask&f.test(in.p), &f.regs[in.src[0]]
	c.Branches++
	if taken != 0 && taken&index.equalTo(index[lowest(taken)], b32.mask()) != mask {
		c.DivergentBranches++
	}
}

// countAccess counts a warp's access, a whole vector at a time.
func (m *machine) countAccess(in *instr, addrs *column, offset uint64, lanes []uint8) {
	// Shared memory serves 128 bytes a pass, so wider accesses take the lanes by halves or quarters.
	size := uint64(in.align)
	perPass := banks * bankBytes / max(size, bankBytes)
	var buffers [2][warpSize]uint64
	global, shared := buffers[0][:0], buffers[1][:0]
	c, usesShared := m.countsOf(in), false
	for i, lane := range lanes {
		addr := addrs[lane] + offset
		if sp := space(addr >> spaceShift); sp.global() {
			global = append(global, addr)
		} else if sp == spaceShared {
			shared, usesShared = append(shared, addr), true
		}
		if i+1 == len(lanes) || uint64(lanes[i+1])/perPass != uint64(lane)/perPass {
			c.BankConflicts += bankConflicts(shared)
			shared = shared[:0]
		}
	}
	c.SharedAccesses += int(bit(usesShared))

	global = distinct(global, size)
	bytes, sectors := len(global)*int(size), len(distinct(global, sectorBytes))
	if in.op != opStore {
		c.BytesRead, c.SectorsRead = c.BytesRead+bytes, c.SectorsRead+sectors
	}
	if in.op != opLoad {
		c.BytesWritten, c.SectorsWritten = c.BytesWritten+bytes, c.SectorsWritten+sectors
	}
}

// distinct rounds addresses down to multiples of a unit and drops the repeats, in place.
func distinct(addrs []uint64, unit uint64) []uint64 {
	for i := range addrs {
		addrs[i] &^= unit - 1
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// bankConflicts returns the further passes that the busiest bank needs. Vectors that meet in any bank meet in their first.
func bankConflicts(addrs []uint64) int {
	var words [banks]int
	for _, addr := range distinct(addrs, bankBytes) {
		words[addr/bankBytes%banks]++
	}
	return max(slices.Max(words[:])-1, 0)
}
