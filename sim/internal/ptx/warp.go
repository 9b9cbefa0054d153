package ptx

import "math"

// A warp is 32 threads, divided among paths. The path that is running is not in the list.
type warp struct {
	index   int
	live    uint32 // lanes that have not exited
	paths   []path
	copies  []pendingCopy
	started bool
	stuck   bool // every path waits, and only another warp can change that
}

// A path is a set of lanes that are at the same step of the same call.
type path struct {
	frame *frame
	pc    int32
	mask  uint32
	state pathState
}

type pathState uint8

const (
	ready   pathState = iota
	resting           // it has had its turn, and waits for the warp's next
	waiting           // at a barrier or a warp-wide step
)

func (p *path) instr() *instr { return &p.frame.fn.code[p.pc] }

// A turn ends at a backward branch once it has cost this much. The branch costs 1, and an access that could be
// polling another thread costs more, so that a spin gives way soon and a plain loop keeps its lanes together.
const (
	turn     = 1 << 14
	pollCost = turn / 16
)

// park adds lanes to the list of paths.
//
//go:norace
func (w *warp) park(f *frame, pc int32, mask uint32, state pathState) {
	if mask == 0 {
		return
	}
	for i := range w.paths {
		if p := &w.paths[i]; p.pc == pc && p.frame == f && p.state == state {
			p.mask |= mask
			return
		}
	}
	w.paths = append(w.paths, path{f, pc, mask, state})
}

// take removes a path from the list, and puts the last one in its place.
func (w *warp) take(i int) path {
	p, last := w.paths[i], len(w.paths)-1
	w.paths[i] = w.paths[last]
	w.paths = w.paths[:last]
	return p
}

// next takes the ready path that is deepest in calls and then earliest in its function. It may run as far as limit
// before another is the earliest. The mask is 0 if none is ready.
//
//go:norace
func (w *warp) next() (p path, limit int32) {
	best := -1
	for i := range w.paths {
		q := &w.paths[i]
		if q.state == ready && (best < 0 || q.frame.depth > p.frame.depth || q.frame == p.frame && q.pc < p.pc) {
			best, p = i, *q
		}
	}
	if best < 0 {
		return p, 0
	}
	w.take(best)
	limit = math.MaxInt32
	for i := range w.paths {
		if q := &w.paths[i]; q.state == ready && q.frame == p.frame {
			limit = min(limit, q.pc)
		}
	}
	return p, limit
}

// runWarp gives a warp its turn: until it exits, or each of its paths is waiting or resting.
//
//go:norace
func (m *machine) runWarp(w *warp) {
	if !w.started {
		w.started = true
		m.enter(w, m.kernel, w.live, nil)
	}
	m.patience = turn
	for m.fault == nil {
		if p, limit := w.next(); p.mask != 0 {
			m.runPath(w, p, limit)
			continue
		}
		if w.live == 0 {
			m.retire(w)
			return
		}
		if m.meet(w) {
			continue
		}
		rested := false
		for i := 0; i < len(w.paths); {
			if w.paths[i].state != resting {
				i++
				continue
			}
			p := w.take(i)
			w.park(p.frame, p.pc, p.mask, ready)
			rested = true
		}
		if !rested {
			w.stuck = true
			m.arrive(w)
		}
		return
	}
}

// runPath executes steps until the path reaches limit, waits, rests, calls or ends.
//
//go:norace
func (m *machine) runPath(w *warp, p path, limit int32) {
	f, pc, active := p.frame, p.pc, p.mask
	code := f.fn.code
	m.blame = f.blame
	for pc < limit {
		in := &code[pc]
		pc++
		m.steps++
		mask := active & f.test(in.guard)
		switch {
		case mask == 0:
		case in.op <= opScalar:
			m.compute(f, in, mask)
		case in.op < opPredAnd:
			f.set(in.out, mask, compare(f, in, mask))
		case in.op == opPredAnd:
			f.set(in.out, mask, f.test(in.p)&f.test(in.q))
		case in.op == opPredXor:
			f.set(in.out, mask, f.test(in.p)^f.test(in.q))
		case in.op <= opAtomic:
			m.access(w, f, in, mask)
			if m.fault != nil {
				return
			}
		case in.op == opBranch:
			target := in.targets[0]
			if target < pc {
				if m.patience--; m.patience < 0 || m.steps > m.deadline {
					m.rest(w, f, in, target, mask)
					w.park(f, pc, active&^mask, ready)
					return
				}
			}
			switch {
			case mask == active:
				pc = target
			case target < pc:
				w.park(f, pc, active&^mask, ready)
				pc, active, limit = target, mask, min(limit, pc)
			default:
				w.park(f, target, mask, ready)
				active, limit = active&^mask, min(limit, target)
			}
		case in.op == opExit:
			w.live &^= mask
			for ; f != nil; f = f.caller {
				m.leave(f, mask)
			}
			return
		default:
			if !m.control(w, f, pc-1, mask) {
				return
			}
		}
	}
	w.park(f, pc, active, ready)
}

// rest ends the turn of lanes that are branching back to target.
func (m *machine) rest(w *warp, f *frame, in *instr, target int32, mask uint32) {
	m.checkBudget(w, in, mask)
	w.park(f, target, mask, resting)
	m.patience = turn
}

func (m *machine) checkBudget(w *warp, in *instr, mask uint32) {
	if m.steps > m.deadline {
		m.stop(Timeout, w, in, mask, "the block is still running after %d warp instructions", m.Budget)
	}
}

// control executes one of the rarer steps, and reports whether the path goes on to the next.
//
//go:norace
func (m *machine) control(w *warp, f *frame, pc int32, mask uint32) bool {
	switch in := &f.fn.code[pc]; in.op {
	case opFence:
		if m.Detect {
			m.fence(w.index, in.manner)
		}
		return true
	case opActiveMask:
		f.writable(in.d).setLanes(uint64(mask), m.list(mask))
		return true
	case opCustom:
		in.custom(m, w, f, in, mask)
		return m.fault == nil
	case opBranchTable:
		m.branchTable(w, f, pc, mask)
	case opCall:
		m.checkBudget(w, in, mask)
		if m.fault == nil {
			m.call(w, f, pc, mask)
		}
	case opReturn:
		m.returnFrom(w, f, mask)
	case opTrap:
		m.stop(Trap, w, in, mask, "")
	case opBarrier:
		w.park(f, pc, mask, waiting)
	default:
		return m.join(w, f, pc, mask)
	}
	return false
}

func (m *machine) branchTable(w *warp, f *frame, pc int32, mask uint32) {
	in := &f.fn.code[pc]
	for _, lane := range m.list(mask) {
		switch i := uint32(f.regs[in.src[0]][lane]); {
		case i >= uint32(len(in.targets)):
			m.stop(IllegalAddress, w, in, 1<<lane, "branch to entry %d of a table of %d", i, len(in.targets))
			return
		case in.targets[i] <= pc:
			m.rest(w, f, in, in.targets[i], 1<<lane)
		default:
			w.park(f, in.targets[i], 1<<lane, ready)
		}
	}
}
