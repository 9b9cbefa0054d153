package ptx

import "slices"

// cp.async reads its source at once, and leaves poison in its destination until the thread waits for it. To the
// search for races it writes there twice: when it starts, and at the wait.

// maxCopies bounds the copies that a warp has pending. Past it, the oldest is finished without a wait.
const maxCopies = 1024

// A pendingCopy is one cp.async of a warp.
type pendingCopy struct {
	store instr // of the first word
	lanes uint32
	addrs column
	words [4]column
	age   [warpSize]int // for each lane, the groups that it has committed since
}

// asyncCopy decodes cp.async and its groups.
func (d *decoder) asyncCopy() {
	d.require(d.has("async") && !d.has("tensor"))
	if d.has("bulk") {
		d.bulkCopy()
		return
	}
	switch d.take("commit_group", "wait_group", "wait_all", "mbarrier") {
	case "commit_group":
		d.emit(instr{op: opCustom, custom: (*machine).commitCopies})
	case "wait_group":
		d.emit(instr{op: opCustom, custom: (*machine).awaitCopies, imm: 1 + d.immediate(0)})
	case "wait_all":
		d.emit(instr{op: opCustom, custom: (*machine).awaitCopies})
	case "mbarrier": // the copies finish now, and the barrier publishes them
		d.require(d.has("arrive") && d.has("b64"))
		d.emit(instr{op: opCustom, custom: (*machine).awaitCopies})
		d.updateBarrier(d.access(opAtomic, b64, 0), d.constant(bit(d.has("noinc"))), d.constant(0), false)
	default:
		to, from := d.copyEnds()
		size := d.immediate(2)
		d.require((size == 4 || size == 8 || size == 16) && to.space == spaceShared)
		to.align, from.align = uint8(size), uint8(size)
		from.src[1] = d.constant(size)
		if len(d.args) > 3 && d.args[3].kind == operandPredicate {
			from.src[1] = d.choose(d.temp(), d.predicate(d.arg(3)), d.constant(0), from.src[1])
		} else if len(d.args) > 3 {
			from.src[1] = d.src(3, b32)
		}
		from.custom = func(m *machine, w *warp, f *frame, in *instr, mask uint32) { m.startCopy(w, f, in, to, mask) }
		d.emit(from)
	}
}

// copyEnds returns the store of a copy's first word, and a step that loads it and has the store's address as c.
func (d *decoder) copyEnds() (to, from instr) {
	d.cacheHints()
	to, from = d.access(opStore, b32, 0), d.access(opCustom, b32, 1)
	to.line, from.src[2] = int32(d.at), to.src[0]
	return to, from
}

// startCopy reads the first b bytes of a copy's source. The rest of what it writes is zero.
func (m *machine) startCopy(w *warp, f *frame, in *instr, store instr, mask uint32) {
	if len(w.copies) == maxCopies {
		m.finishCopy(w, f, &w.copies[0], allLanes)
		w.copies = slices.Delete(w.copies, 0, 1)
	}
	w.copies = append(w.copies, pendingCopy{store: store, lanes: mask, addrs: f.regs[in.src[2]]})
	c, addrs, sizes := &w.copies[len(w.copies)-1], &f.regs[in.src[0]], &f.regs[in.src[1]]
	reaching := func(end uint32) (lanes uint32) {
		for lane, size := range sizes {
			lanes |= uint32(bit(uint32(size) >= end)) << lane
		}
		return lanes & mask
	}
	if over := reaching(uint32(in.align) + 1); over != 0 {
		m.stop(Trap, w, in, over, "a copy of %d bytes is to read %d", in.align, uint32(sizes[lowest(over)]))
		return
	}

	var blank column
	blank.setLanes(poisonWord, everyLane[:])
	load := *in
	load.op, store.manner = opLoad, unfinished
	for i := range uint32(in.align / 4) {
		whole := reaching(4*i + 4)
		m.accessFor(w, f, &load, addrs, &c.words[i], whole)
		for j := uint32(0); j < 3 && whole != mask; j++ {
			var bytes column
			one := load
			one.imm, one.size, one.align = load.imm+uint64(j), 1, 1
			m.accessFor(w, f, &one, addrs, &bytes, reaching(4*i+j+1)&^whole)
			for lane, b := range bytes {
				c.words[i][lane] |= b << (8 * j)
			}
		}
		m.accessFor(w, f, &store, &c.addrs, &blank, mask)
		load.advance()
		store.advance()
	}
}

func (m *machine) finishCopy(w *warp, f *frame, c *pendingCopy, lanes uint32) {
	store := c.store
	store.rest = true
	for i := range c.store.align / 4 {
		m.accessFor(w, f, &store, &c.addrs, &c.words[i], c.lanes&lanes)
		store.advance()
	}
	c.lanes &^= lanes
}

func (m *machine) commitCopies(w *warp, _ *frame, _ *instr, mask uint32) {
	for i := range w.copies {
		for _, lane := range m.list(mask) {
			w.copies[i].age[lane]++
		}
	}
}

// awaitCopies finishes the copies that are at least imm commits old.
func (m *machine) awaitCopies(w *warp, f *frame, in *instr, mask uint32) {
	for i := range w.copies {
		var due uint32
		for lane, age := range w.copies[i].age {
			due |= uint32(bit(uint64(age) >= in.imm)) << lane
		}
		m.finishCopy(w, f, &w.copies[i], due&mask)
	}
	w.copies = slices.DeleteFunc(w.copies, func(c pendingCopy) bool { return c.lanes == 0 })
}

// bulkCopy decodes cp.async.bulk. Its thread copies at once, so others race with it unless they wait for its barrier.
func (d *decoder) bulkCopy() {
	if d.take("commit_group", "wait_group", "prefetch") != "" {
		d.hint()
		return
	}
	to, from := d.copyEnds()
	size := d.src(2, b32)
	d.needAlignment(size, 16, "a bulk copy must be of a multiple of 16 bytes")
	to.align, from.align, from.src[1] = 16, 16, size
	from.custom = func(m *machine, w *warp, f *frame, in *instr, mask uint32) {
		for ; mask != 0; mask &= mask - 1 {
			m.copyBulk(w, f, *in, to, lowest(mask))
		}
	}
	d.emit(from)
	if !d.has("bulk_group") {
		d.require(d.has("mbarrier::complete_tx::bytes"))
		d.mods = append(d.mods, "shared")
		d.updateBarrier(d.access(opAtomic, b64, 3), d.constant(0), d.compute(opSub, d.constant(0), size), false)
	}
}

func (m *machine) copyBulk(w *warp, f *frame, load, store instr, lane int) {
	from, size, to := &f.regs[load.src[0]], uint32(f.regs[load.src[1]][lane]), &f.regs[load.src[2]]
	load.op = opLoad
	var word column
	for at := uint32(0); at < size && m.fault == nil; at += 4 {
		if at%16 == 0 {
			load.align, load.rest, store.align, store.rest = 16, false, 16, false
		}
		m.accessFor(w, f, &load, from, &word, 1<<lane)
		m.accessFor(w, f, &store, to, &word, 1<<lane)
		load.advance()
		store.advance()
	}
}
