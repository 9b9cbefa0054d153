package ptx

import (
	"cmp"
	"sort"
)

// Races inside a launch are judged by ordering alone. Two accesses by different threads race if one writes, nothing
// orders them, and they are not both strong in a scope that holds both threads. Barriers and bar.warp.sync order
// accesses. So does a fence, then a strong write, then a strong read of the same word. Shuffles and votes order nothing.
//
// Each access is stamped from one clock, which goes on from block to block, so nothing is cleared between them.
// What a thread is ordered after is then a time for each other thread, kept at the coarsest level that can hold it:
// one for all other blocks, one for its own, one for each pair of warps, and one for each pair of lanes. Of another
// block's accesses, only those count that it has published, with a fence for the whole device and a strong write.
//
// That errs only towards silence: a fence stands for its whole warp, a strong read needs no fence after it, and to
// hear from one block is to hear from all that published before it.

// A manner says how an access takes part in ordering.
type manner uint8

const (
	strong         manner = 1 << iota // volatile, atomic or given an order
	blockScope                        // only among the threads of its block
	compareAndSwap                    // it checks the plain read that a loop around it begins with
	unfinished                        // the start of a cp.async
)

// A touch is an access, packed so that later ones are larger. From the top it has the time, the line of PTX, the
// manner and the thread. Zero is none.
type touch uint64

const (
	threadBits = 10
	mannerBits = 4
	lineBits   = 21
	timeShift  = threadBits + mannerBits + lineBits
	maxTime    = 1<<(64-timeShift) - 1
)

func touchAt(time uint32) touch { return touch(time) << timeShift }

func (t touch) time() uint32     { return uint32(t >> timeShift) }
func (t touch) line() int32      { return int32(t >> (threadBits + mannerBits) & maxLines) }
func (t touch) is(m manner) bool { return manner(t>>threadBits)&m != 0 }
func (t touch) thread() uint     { return uint(t % maxBlockThreads) }
func (t touch) warp() uint       { return t.thread() / warpSize }

// touchBy returns the touch of a warp's first lane.
func (m *machine) touchBy(w *warp, in *instr) touch {
	return touchAt(m.order.now) | (touch(cmp.Or(m.blame, in.line))<<mannerBits|touch(in.manner))<<threadBits | touch(w.index*warpSize)
}

// A clock holds, for each warp of a block and then for all other blocks, the time before which accesses are ordered.
type clock [maxWarps + 1]uint32

const otherBlocks = maxWarps

//go:norace
func (c *clock) merge(other *clock) {
	for i := range c {
		c[i] = max(c[i], other[i])
	}
}

// An order is what is known of ordering across the launch.
type order struct {
	now       uint32
	resumed   uint32 // when the running block last began to run
	turns     []blockTurn
	signals   map[uint64]*signal // by the address of each word
	published map[uint64]*clock  // by the number of each block
}

// A blockTurn is a stretch of time in which one block ran.
type blockTurn struct {
	start  uint32
	number uint64
}

// A signal is what the strong writes to a word have to tell. It never changes, so words can share one.
type signal struct {
	clock
	block uint64 // of the last write
	time  uint32 // of that write, if it published anything
}

// A blockOrder is what is known of ordering in one block.
type blockOrder struct {
	start   uint32
	settled uint32 // all that came before is ordered before all that follows
	fenced  bool   // by some warp
	flushed clock  // by fences for the whole device
	warps   []warpOrder
	offered [barriers]clock // by arrivals at barriers with a count
}

type warpOrder struct {
	after  clock
	fenced uint32
	lanes  [warpSize][warpSize]uint32 // for each lane, by the other lanes of its warp
}

func (m *machine) startOrder() {
	o := &m.order
	if o.now > maxTime/2 {
		o.now, m.block = 0, block{}
	}
	o.turns, o.signals, o.published = o.turns[:0], nil, nil
}

// tick returns a time that is after every access so far, and not after any to come. A launch that uses up the
// clock, which takes hundreds of millions of barriers, goes on unchecked.
func (m *machine) tick() uint32 {
	m.order.now++
	m.Detect = m.Detect && m.order.now < maxTime
	return m.order.now
}

func (b *blockOrder) begin(warps int, now uint32) {
	b.start, b.settled, b.fenced, b.flushed, b.warps = now, now, false, clock{}, grown(b.warps, warps)
	for i := range b.warps {
		b.warps[i].after[otherBlocks] = 0
	}
}

func (m *machine) resumeOrder() {
	m.order.resumed = m.tick()
	m.order.turns = append(m.order.turns, blockTurn{m.order.resumed, m.number})
}

// blockOf returns the number of the block that made an access in this launch.
func (m *machine) blockOf(t touch) uint64 {
	if t.time() >= m.order.resumed {
		return m.order.turns[len(m.order.turns)-1].number
	}
	turns := m.order.turns
	return turns[sort.Search(len(turns), func(i int) bool { return turns[i].start > t.time() })-1].number
}

func (m *machine) siteOf(t touch) Site {
	return Site{int(t.line()), coordinates(m.blockOf(t), m.Grid), m.threadIndex(int(t.thread())), m.prog}
}

// offer notes that a warp has reached a barrier that may not take in the whole block.
func (b *blockOrder) offer(barrier uint32, warp int, now uint32) {
	b.offered[barrier].merge(&b.warps[warp].after)
	b.offered[barrier][warp] = now
}

// depart notes that a barrier has opened for the warps that waited at it.
//
//go:norace
func (b *blockOrder) depart(barrier, warps uint32, wholeBlock bool, now uint32) {
	if wholeBlock {
		b.settled = now
		var heard uint32
		for i := range b.warps {
			heard = max(heard, b.warps[i].after[otherBlocks])
		}
		for i := range b.warps {
			b.warps[i].after[otherBlocks] = heard
		}
	}
	for ; !wholeBlock && warps != 0; warps &= warps - 1 {
		b.warps[lowest(warps)].after.merge(&b.offered[barrier])
	}
	b.offered[barrier] = clock{}
}

//go:norace
func (w *warpOrder) syncLanes(warp int, lanes uint32, wholeWarp bool, now uint32) {
	if wholeWarp {
		w.after[warp] = now
		return
	}
	var known [warpSize]uint32
	for left := lanes; left != 0; left &= left - 1 {
		for i, time := range &w.lanes[lowest(left)] {
			known[i] = max(known[i], time)
		}
		known[lowest(left)] = now
	}
	for left := lanes; left != 0; left &= left - 1 {
		w.lanes[lowest(left)] = known
	}
}

// known returns what a warp is ordered after, with its own accesses up to a time.
func (b *blockOrder) known(warp int, own uint32) clock {
	c := b.warps[warp].after
	for i := range b.warps {
		c[i] = max(c[i], b.settled)
	}
	c[warp] = max(c[warp], own)
	return c
}

func (m *machine) fence(warp int, scope manner) {
	b, now := &m.sync, m.tick()
	b.fenced, b.warps[warp].fenced = true, now
	if scope&blockScope == 0 {
		known := b.known(warp, now)
		b.flushed.merge(&known)
	}
}

// signal notes a strong access to any space: what it reads is acquired, and what its warp has fenced is released.
func (m *machine) signal(warp int, in *instr, addrs *column, offset uint64, lanes []uint8) {
	o := &m.order
	words := func(yield func(uint64) bool) {
		for _, lane := range lanes {
			for at := uint64(0); at < uint64(in.size); at += 4 {
				yield((addrs[lane] + offset + at) &^ 3)
			}
		}
	}
	if in.op != opStore && in.mode != oneWay && o.signals != nil {
		var last *signal
		for word := range words {
			if s := o.signals[word]; s != nil && s != last {
				m.acquire(&m.sync.warps[warp].after, s)
				last = s
			}
		}
	}
	if in.op == opLoad || !m.sync.fenced {
		return
	}
	own := m.publish(warp, in.manner)
	var before, after *signal = nil, own
	for word := range words {
		if old := o.signals[word]; old != before && old != after {
			before, after = old, new(*own)
			if old != nil {
				m.acquire(&after.clock, old)
				if old.block == m.number {
					after.time = max(after.time, old.time)
				}
			}
		}
		o.signals[word] = after
	}
}

func (m *machine) acquire(into *clock, s *signal) {
	into.merge(&s.clock)
	if s.block != m.number {
		into[otherBlocks] = max(into[otherBlocks], s.time)
	}
}

// publish returns the signal of a strong write by a warp. Other blocks hear of the accesses that come before both
// that write and some fence for the whole device.
func (m *machine) publish(warp int, scope manner) *signal {
	o, b := &m.order, &m.sync
	if o.signals == nil {
		o.signals, o.published = map[uint64]*signal{}, map[uint64]*clock{}
	}
	s := &signal{block: m.number}
	if fenced := b.warps[warp].fenced; fenced > b.start {
		s.clock = b.known(warp, fenced)
	}
	if scope&blockScope != 0 || b.flushed == (clock{}) {
		return s
	}
	if o.published[m.number] == nil {
		o.published[m.number] = new(clock)
	}
	known, published := b.known(warp, o.now), o.published[m.number]
	for i := range known {
		published[i] = max(published[i], min(known[i], b.flushed[i]))
	}
	s.time, s.clock[otherBlocks] = m.tick(), known[otherBlocks]
	return s
}

// orderedInBlock reports whether an access by the running block comes before what a thread does now.
//
//go:norace
func (b *blockOrder) orderedInBlock(earlier, this touch) bool {
	time, w := earlier.time(), &b.warps[this.warp()]
	return time < b.settled || earlier.thread() == this.thread() || time < w.after[earlier.warp()] ||
		earlier.warp() == this.warp() && time < w.lanes[this%warpSize][earlier%warpSize]
}

func (m *machine) ownBlock(t touch) bool { return t.time() >= m.sync.start && m.blockOf(t) == m.number }

// ordered reports whether an access by any block comes before what a warp does now.
//
//go:norace
func (m *machine) ordered(earlier, this touch) bool {
	if m.ownBlock(earlier) {
		return earlier.warp() == this.warp() || m.sync.orderedInBlock(earlier, this)
	}
	if earlier.time() >= m.sync.warps[this.warp()].after[otherBlocks] {
		return false
	}
	published := m.order.published[m.blockOf(earlier)]
	return published != nil && earlier.time() < published[earlier.warp()]
}
