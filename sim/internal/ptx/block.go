package ptx

import (
	"cmp"
	"slices"
)

// A block runs to its end before the next starts, unless it spins: it keeps reading the same global memory, and
// changes none. Then it is set aside until the rest of its wave have had a turn, so look-back and barriers across
// the grid finish in any order of blocks. As on a card, a block cannot wait for one of a later wave.

const (
	waveBlocks = 1024
	spinPolls  = 64
)

// A block is a thread block that has started.
type block struct {
	serial   uint64 // tells it from every other, in any launch
	number   uint64 // in the grid
	index    [3]uint32
	warps    []warp
	running  uint32 // the warps that have not exited
	barriers [barriers]barrier
	pending  uint32 // the barriers at which some warp has arrived
	shared   []byte
	cells    []cell // for the detector, over shared
	sync     blockOrder
}

// A spin counts the reads that repeat an earlier one, since the block last changed global memory.
type spin struct {
	polls  int
	polled [16]uint64 // addresses, by line
}

func (s *spin) poll(line int32, addr uint64) {
	last := &s.polled[uint(line)%uint(len(s.polled))]
	s.polls += int(bit(*last == addr))
	*last = addr
}

func (m *machine) runGrid() {
	total := volume(m.Grid)
	for first := uint64(0); first < total && m.fault == nil; first += waveBlocks {
		// Stepping through the blocks by a stride coprime to their number visits each once.
		n, next, stride := min(total-first, waveBlocks), uint64(0), uint64(1)
		if m.Seed != 0 {
			next = m.random.Uint64N(n)
			for stride = m.random.Uint64N(n); gcd(stride, n) != 1; {
				stride++
			}
		}
		for i := uint64(0); i < n && m.fault == nil; i++ {
			m.startBlock(first + (next+i*stride)%n)
			m.runBlock()
		}

		slices.SortFunc(m.waiting, func(a, b block) int { return cmp.Compare(a.number, b.number) })
		for len(m.waiting) > 0 && m.fault == nil {
			m.block, m.waiting[0], m.waiting = m.waiting[0], block{}, m.waiting[1:]
			m.mapShared()
			m.runBlock()
		}
		m.waiting = nil
	}
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// grown returns s with length n, or a new slice if it has no room.
func grown[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

//go:norace
func (m *machine) startBlock(number uint64) {
	threads := uint(volume(m.Block))
	m.blocks++
	m.serial, m.number, m.index, m.deadline = m.blocks, number, coordinates(number, m.Grid), m.steps+m.Budget
	m.warps = grown(m.warps, int(threads+warpSize-1)/warpSize)
	m.running = uint32(lowBits(uint(len(m.warps))))
	for i := range m.warps {
		w := &m.warps[i]
		w.index, w.paths, w.copies, w.started, w.stuck = i, w.paths[:0], w.copies[:0], false, false
		w.live = uint32(lowBits(min(threads-uint(i)*warpSize, warpSize)))
	}
	if m.pending != 0 {
		m.barriers, m.sync.offered, m.pending = [barriers]barrier{}, [barriers]clock{}, 0
	}
	m.shared = grown(m.shared, m.sharedBytes)
	m.mapShared()
	poison(m.shared)
	if m.Detect {
		m.cells = grown(m.cells, len(m.shared)/m.kernel.grain)
		m.sync.begin(len(m.warps), m.tick())
	}
}

// runBlock gives the warps turns until the block ends, faults or spins.
//
//go:norace
func (m *machine) runBlock() {
	var turns [maxWarps]uint8
	order := turns[:copy(turns[:len(m.warps)], everyLane[:])]
	m.spin.polls = 0
	if m.Detect {
		m.resumeOrder()
	}
	for m.running != 0 {
		if m.spin.polls >= spinPolls {
			m.waiting, m.block = append(m.waiting, m.block), block{}
			return
		}
		if m.Seed != 0 {
			m.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		}
		idle := true
		for _, i := range order {
			if w := &m.warps[i]; w.live != 0 && !w.stuck {
				idle = false
				m.runWarp(w)
				if m.fault != nil {
					return
				}
			}
		}
		if idle {
			m.deadlock()
			return
		}
	}
	m.deadline = m.steps + m.Budget
}
