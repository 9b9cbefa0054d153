package ptx

import "math/bits"

// A barrier counts warps. A warp arrives once all of its live lanes have.
type barrier struct {
	arrived uint32 // warps
	waiting uint32 // those of them that stay
	needed  int    // warps, or 0 for all that are running
	votes   int    // threads whose predicate was true
	voters  int
}

// barrierOperands returns the number of the barrier that a path is at, and the threads that it expects.
func (p *path) barrierOperands() (id, threads uint32) {
	in, lane := p.instr(), lowest(p.mask)
	return uint32(p.frame.regs[in.src[0]][lane]), uint32(p.frame.regs[in.src[1]][lane])
}

// arrive counts a warp in, if all of its paths wait at one barrier.
//
//go:norace
func (m *machine) arrive(w *warp) {
	first := &w.paths[0]
	in := first.instr()
	id, threads := first.barrierOperands()
	votes := 0
	for i := range w.paths {
		p := &w.paths[i]
		if other, _ := p.barrierOperands(); p.instr().op != opBarrier || other != id {
			return
		}
		votes += bits.OnesCount32(p.mask & p.frame.test(p.instr().p))
	}
	if id >= barriers || threads%warpSize != 0 {
		m.stop(Trap, w, in, first.mask, "barrier %d for %d threads: the number must be below %d and the count a multiple of %d",
			id, threads, barriers, warpSize)
		return
	}
	b := &m.barriers[id]
	m.pending |= 1 << id
	b.arrived |= 1 << w.index
	b.needed = int(threads / warpSize)
	b.votes += votes
	b.voters += bits.OnesCount32(w.live)
	if m.Detect && b.needed != 0 {
		m.sync.offer(id, w.index, m.tick())
	}
	if in.mode == barrierArrive {
		m.release(w, b)
	} else {
		b.waiting |= 1 << w.index
	}
	m.complete(id)
}

// complete opens a barrier if all have arrived.
//
//go:norace
func (m *machine) complete(id uint32) {
	b := &m.barriers[id]
	if b.needed == 0 && m.running&^b.arrived != 0 || bits.OnesCount32(b.arrived) < b.needed {
		return
	}
	if m.Detect {
		m.sync.depart(id, b.waiting, b.needed == 0 || b.waiting == m.running, m.tick())
	}
	for warps := b.waiting; warps != 0; warps &= warps - 1 {
		m.release(&m.warps[lowest(warps)], b)
	}
	*b = barrier{}
	m.pending &^= 1 << id
}

//go:norace
func (m *machine) release(w *warp, b *barrier) {
	w.stuck = false
	for i := range w.paths {
		p := &w.paths[i]
		switch in := p.instr(); in.mode {
		case barrierCount:
			p.frame.writable(in.d).setLanes(uint64(b.votes), m.list(p.mask))
		case barrierAll:
			p.frame.set(in.out, p.mask, everyLaneIf(b.votes == b.voters))
		case barrierAny:
			p.frame.set(in.out, p.mask, everyLaneIf(b.votes != 0))
		}
		p.pc++
		p.state = ready
	}
}

func everyLaneIf(b bool) uint32 { return -uint32(bit(b)) }

// retire notes that a warp has exited, which may be all that a barrier was waiting for.
//
//go:norace
func (m *machine) retire(w *warp) {
	m.running &^= 1 << w.index
	for ids := m.pending; ids != 0; ids &= ids - 1 {
		m.complete(uint32(lowest(ids)))
	}
}

// deadlock reports a block in which every thread waits, naming one of them and one that it waits for.
func (m *machine) deadlock() {
	type waiter struct {
		w *warp
		p *path
	}
	var all []waiter
	for i := range m.warps {
		for j := range m.warps[i].paths {
			all = append(all, waiter{&m.warps[i], &m.warps[i].paths[j]})
		}
	}
	m.blame = all[0].p.frame.blame
	blame := func(a, b waiter, lanes uint32, what string) {
		m.blame = a.p.frame.blame
		m.stop(Deadlock, a.w, a.p.instr(), a.p.mask, "%s thread %s, which waits at %s",
			what, triple(m.threadIndex(b.w.index*warpSize+lowest(lanes))), m.prog.where(b.p.instr().line))
	}
	for _, a := range all {
		if in := a.p.instr(); in.op != opBarrier {
			members := &a.p.frame.regs[in.src[3]]
			own := members[lowest(a.p.mask)]
			for _, b := range all {
				lanes := b.p.mask & uint32(own)
				if b == a {
					lanes &^= members.equalTo(own, allLanes)
				}
				if b.w == a.w && lanes != 0 {
					blame(a, b, lanes, "the member mask names")
					return
				}
			}
		}
	}
	a := all[0]
	id, threads := a.p.barrierOperands()
	for _, b := range all {
		if other, _ := b.p.barrierOperands(); other != id {
			blame(a, b, b.p.mask, "the barrier is never reached by")
			return
		}
	}
	m.stop(Deadlock, a.w, a.p.instr(), a.p.mask, "barrier %d expects %d threads, and no more can come", id, threads)
}
