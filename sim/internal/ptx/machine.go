package ptx

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
)

const (
	maxWarps = maxBlockThreads / warpSize
	barriers = 16
)

// A machine runs a module's kernels. It keeps its memory from one launch to the next, so a launch allocates nothing.
type machine struct {
	prog  *program
	spare [][]*frame // by function
	addressSpace
	order order

	// The launch.
	Launch
	kernel   *function
	fault    *Fault
	report   Report
	reported map[[3]int32]bool
	shadows  []*shadow
	pointers pointers
	counts   map[int32]*LineCounts // by line of PTX
	source   rand.PCG
	random   *rand.Rand
	steps    int64
	deadline int64  // for the next block to end
	blocks   uint64 // ever started

	block           // the one that is running
	waiting []block // for other blocks
	spin    spin

	// The path.
	patience int   // what is left of its turn
	blame    int32 // its frame's
	listed   uint32
	lanes    []uint8 // the bits of listed
	laneBuf  [warpSize]uint8
	scratch  column
	routes   [warpSize]route // of recent shuffles, by their operand b
	staged   [3 * maxFragment]column
	elements []float64 // of a matrix product
	proxy    *frame    // see accessFor
}

func newMachine(prog *program) *machine {
	m := &machine{prog: prog, spare: make([][]*frame, len(prog.functions)), proxy: newFrame(&function{columns: 3, preds: 1})}
	m.random, m.proxy.depth = rand.New(&m.source), -1
	m.report.m, m.reported, m.counts = m, map[[3]int32]bool{}, map[int32]*LineCounts{}
	for sp, list := range prog.variables {
		m.variables[sp], m.placed[sp] = make([]Window, len(list)), make([]uint64, len(list))
	}
	m.sharedAt = make([]int, len(prog.variables[spaceShared]))
	return m
}

func (m *machine) run(kernel *function, l Launch, params []byte, mem Memory) {
	m.Launch, m.kernel, m.fault, m.steps = l, kernel, nil, 0
	m.Budget = cmp.Or(max(l.Budget, 0), defaultBudget)
	m.report.Close()
	m.report = Report{m: m}
	clear(m.reported)
	m.attach(params, mem)
	defer m.detach()
	m.startOrder()
	m.pointers.start(l.Extents)

	m.source.Seed(l.Seed, 0)
	m.runGrid()
	m.finishStrays()
	m.finishProfile()
}

// stop ends the launch with a fault in the lowest of the lanes.
func (m *machine) stop(kind FaultKind, w *warp, in *instr, lanes uint32, format string, args ...any) {
	m.fault = &Fault{Kind: kind, Site: m.site(w, in, lowest(lanes)), Reason: fmt.Sprintf(format, args...)}
}

func (m *machine) site(w *warp, in *instr, lane int) Site {
	return Site{int(cmp.Or(m.blame, in.line)), m.index, m.threadIndex(w.index*warpSize + lane), m.prog}
}

func (m *machine) threadIndex(thread int) [3]uint32 { return coordinates(uint64(thread), m.Block) }

func lowest(mask uint32) int { return bits.TrailingZeros32(mask) }

var everyLane = func() (lanes [warpSize]uint8) {
	for i := range lanes {
		lanes[i] = uint8(i)
	}
	return lanes
}()

// list returns the lanes of a mask in order. The list is good until a different mask is listed.
func (m *machine) list(mask uint32) []uint8 {
	if mask != m.listed {
		m.relist(mask)
	}
	return m.lanes
}

//go:norace
func (m *machine) relist(mask uint32) {
	m.listed = mask
	if mask&(mask+1) == 0 {
		m.lanes = everyLane[:bits.Len32(mask)]
		return
	}
	n := 0
	for ; mask != 0; mask &= mask - 1 {
		m.laneBuf[n%warpSize] = uint8(lowest(mask))
		n++
	}
	m.lanes = m.laneBuf[:n]
}
