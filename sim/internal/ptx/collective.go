package ptx

// A meeting is a warp-wide step together with the operands of the lanes that take part.
type meeting struct {
	in               *instr
	lanes            uint32
	a, b, c, members *column
	votes            uint32
}

// join executes a warp-wide step if the lanes of one path need no others, and otherwise makes them wait.
//
//go:norace
func (m *machine) join(w *warp, f *frame, pc int32, mask uint32) bool {
	in := &f.fn.code[pc]
	members := &f.regs[in.src[3]]
	if in.op == opShuffle && mask&uint32(members[0]) == allLanes && f.uniform[in.src[1]] && f.uniform[in.src[2]] && f.uniform[in.src[3]] {
		m.shuffleWhole(f, in)
		return true
	}
	if in.op == opVote && in.mode == voteBallot && f.uniform[in.src[3]] && uint32(members[0])&w.live == mask {
		m.broadcast(f, in, mask, uint64(f.test(in.p)&mask))
		return true
	}
	var named uint32
	for _, lane := range m.list(mask) {
		own := uint32(members[lane%warpSize])
		if own>>(lane%warpSize)&1 == 0 {
			m.stop(Trap, w, in, 1<<lane, "the member mask %#08x leaves out the thread's own lane", own)
			return false
		}
		named |= own
	}
	if named&w.live&^mask != 0 {
		w.park(f, pc, mask, waiting)
		return false
	}
	flags := m.exchange(w, &meeting{in, mask, &f.regs[in.src[0]], &f.regs[in.src[1]], &f.regs[in.src[2]], members, f.test(in.p)})
	m.deliver(f, in, mask, flags)
	return true
}

// meet looks for waiting lanes whose members are all there, executes their step, and reports whether it found any.
// The lanes need not be at one instruction, only at the same kind with the same member mask.
func (m *machine) meet(w *warp) bool {
	for i := range w.paths {
		if p := &w.paths[i]; p.state == waiting && p.instr().op != opBarrier && m.meetAt(w, p.instr()) {
			return true
		}
	}
	return false
}

func (m *machine) meetAt(w *warp, kind *instr) bool {
	var operands [4]column
	var there, votes uint32
	for i := range w.paths {
		p := &w.paths[i]
		if in := p.instr(); p.state == waiting && in.op == kind.op && in.mode == kind.mode && in.imm == kind.imm {
			there |= p.mask
			votes |= p.mask & p.frame.test(in.p)
			for j, s := range in.src {
				operands[j].copyLanes(&p.frame.regs[s], m.list(p.mask))
			}
		}
	}
	members := &operands[3]
	var complete uint32
	for _, lane := range m.list(there) {
		if own := members[lane]; uint32(own)&w.live&^(there&members.equalTo(own, allLanes)) == 0 {
			complete |= 1 << lane
		}
	}
	if complete == 0 {
		return false
	}

	flags := m.exchange(w, &meeting{kind, complete, &operands[0], &operands[1], &operands[2], members, votes})
	for i := 0; i < len(w.paths); {
		if w.paths[i].state != waiting || w.paths[i].mask&complete == 0 {
			i++
			continue
		}
		p := w.take(i)
		m.deliver(p.frame, p.instr(), p.mask&complete, flags)
		w.park(p.frame, p.pc+1, p.mask&complete, ready)
		w.park(p.frame, p.pc, p.mask&^complete, waiting)
	}
	return true
}

// deliver writes what exchange found to the lanes' registers.
//
//go:norace
func (m *machine) deliver(f *frame, in *instr, mask, flags uint32) {
	f.set(in.out, mask, flags)
	if in.d != 0 {
		f.writable(in.d).copyLanes(&m.scratch, m.list(mask))
	}
}

// exchange leaves each lane's value in scratch, and returns each lane's predicate.
//
//go:norace
func (m *machine) exchange(w *warp, g *meeting) (flags uint32) {
	switch g.in.op {
	case opShuffle:
		return g.shuffle(&m.scratch, m.list(g.lanes))
	case opReduce:
		g.reduce(&m.scratch)
		return 0
	case opSyncWarp:
		for left := g.lanes; m.Detect && left != 0; {
			group := uint32(g.members[lowest(left)]) & g.lanes
			m.sync.warps[w.index].syncLanes(w.index, group, group == w.live, m.tick())
			left &^= group
		}
		return 0
	}
	for _, lane := range m.list(g.lanes) {
		group := uint32(g.members[lane]) & g.lanes
		value, flag := g.votes&group, false
		switch g.in.mode {
		case voteAll:
			flag = value == group
		case voteAny:
			flag = value != 0
		case voteUniform:
			flag = value == 0 || value == group
		case matchAny:
			value = group & g.a.equalTo(g.a[lane], g.in.imm)
		case matchAll:
			flag = group&^g.a.equalTo(g.a[lane], g.in.imm) == 0
			value = group & everyLaneIf(flag)
		}
		m.scratch[lane] = uint64(value)
		flags |= uint32(bit(flag)) << lane
	}
	return flags
}

// reduce gives each lane the sum, or the like, of its members' values.
func (g *meeting) reduce(out *column) {
	for left := g.lanes; left != 0; {
		group := uint32(g.members[lowest(left)]) & g.lanes
		total := g.a[lowest(group)]
		for others := group & (group - 1); others != 0; others &= others - 1 {
			total = g.in.scalar(total&b32.mask(), g.a[lowest(others)], 0)
		}
		for lanes := group & left; lanes != 0; lanes &= lanes - 1 {
			out[lowest(lanes)] = total
		}
		left &^= group
	}
}

// shuffle gives each lane the value of another, or poison if that one takes no part.
//
//go:norace
func (g *meeting) shuffle(out *column, lanes []uint8) (inRange uint32) {
	for _, lane := range lanes {
		from, ok := shuffleSource(g.in.mode, int(lane), g.b[lane], g.c[lane])
		inRange |= uint32(bit(ok)) << lane
		out[lane] = g.a[from]
		if (uint32(g.members[lane])&g.lanes)>>from&1 == 0 {
			out[lane] = poisonWord
		}
	}
	return inRange
}

// shuffleSource returns the lane that a lane reads. Operand c holds the mask that cuts the warp into segments, and
// the bound within a segment; a lane that would reach past the bound reads itself.
//
//go:norace
func shuffleSource(mode uint8, lane int, b, c uint64) (from int, inRange bool) {
	by, segment := int(b&31), int(c>>8&31)
	bound := lane&segment | int(c&31)&^segment
	switch mode {
	case shuffleUp:
		from = lane - by
	case shuffleDown:
		from = lane + by
	case shuffleXor:
		from = lane ^ by
	default:
		from = lane&segment | by&^segment
	}
	if mode == shuffleUp && from < bound || mode != shuffleUp && from > bound {
		return lane, false
	}
	return from, true
}

// A route is a shuffle worked out for a whole warp whose lanes agree on its operands.
type route struct {
	mode    uint8
	c       uint64
	from    [warpSize]uint8
	inRange uint32
}

// shuffleWhole executes the usual kind of shuffle, in which only the values differ among the 32 lanes.
//
//go:norace
func (m *machine) shuffleWhole(f *frame, in *instr) {
	b, c := f.regs[in.src[1]][0], f.regs[in.src[2]][0]
	r := &m.routes[b%warpSize]
	if r.mode != in.mode || r.c != c {
		*r = route{mode: in.mode, c: c}
		for lane := range r.from {
			from, ok := shuffleSource(in.mode, lane, b, c)
			r.from[lane] = uint8(from)
			r.inRange |= uint32(bit(ok)) << lane
		}
	}
	values, d := &f.regs[in.src[0]], f.writable(in.d)
	if values == d {
		m.scratch, values = *values, &m.scratch
	}
	for lane := range d {
		d[lane] = values[r.from[lane]%warpSize]
	}
	f.set(in.out, allLanes, r.inRange)
}
