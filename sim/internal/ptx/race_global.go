package ptx

import (
	"math/bits"
	"sync"
)

// Global memory is large, so a word keeps little: its last write, and the oldest read that is still unordered. Two more
// are kept only where they arise: a read by another warp of the same block, and the plain write that atomics followed.
// Lanes of one warp are taken to be in order, unless one store has them put different values in the same place.

// A shadow holds a window's touches for one launch, in chunks that are made where they are needed.
type shadow struct {
	win   *Window
	shift uint // a touch covers 1<<shift bytes, which is the narrowest access so far

	reads, writes           touches
	otherReads, plainWrites touches
}

func (s *shadow) tables() [4]*touches {
	return [...]*touches{&s.reads, &s.writes, &s.otherReads, &s.plainWrites}
}

type touches []*chunk

type chunk [chunkTouches]touch

const chunkTouches = 256

var (
	spareChunks  = sync.Pool{New: func() any { return new(chunk) }}
	spareShadows = sync.Pool{New: func() any { return new(shadow) }}
)

func (t touches) get(i uint64) touch {
	if c := t[i/chunkTouches]; c != nil {
		return c[i%chunkTouches]
	}
	return 0
}

func (t touches) at(i uint64) *touch {
	c := t[i/chunkTouches]
	if c == nil {
		c = t.add(i)
	}
	return &c[i%chunkTouches]
}

func (t touches) add(i uint64) *chunk {
	t[i/chunkTouches] = spareChunks.Get().(*chunk)
	return t[i/chunkTouches]
}

//go:norace
func (t touches) release() {
	for i, c := range t {
		if c != nil {
			*c, t[i] = chunk{}, nil
			spareChunks.Put(c)
		}
	}
}

// split returns the touches with each one repeated n times.
//
//go:norace
func (t touches) split(n uint64) touches {
	finer := make(touches, uint64(len(t))*n)
	for i, c := range t {
		for j := uint64(0); c != nil && j < chunkTouches*n; j++ {
			if c[j/n] != 0 {
				*finer.at(uint64(i)*chunkTouches*n + j) = c[j/n]
			}
		}
	}
	t.release()
	return finer
}

// shadowOf returns a window's shadow, made fine enough for an access of that size.
func (m *machine) shadowOf(win *Window, size uint8) *shadow {
	s, shift := win.shadow, uint(bits.TrailingZeros8(size))
	switch {
	case s == nil:
		s = spareShadows.Get().(*shadow)
		s.win, s.shift = win, shift
		for _, t := range s.tables() {
			*t = grown(*t, len(win.Data)>>shift/chunkTouches+1)
		}
		win.shadow, m.shadows = s, append(m.shadows, s)
	case shift < s.shift:
		for _, t := range s.tables() {
			*t = t.split(1 << (s.shift - shift))
		}
		s.shift = shift
	}
	return s
}

func (s *shadow) release() {
	for _, t := range s.tables() {
		t.release()
	}
	s.win.shadow, s.win = nil, nil
	spareShadows.Put(s)
}

func (s *shadow) at(offset uint64, write bool) touch {
	switch {
	case s == nil:
		return 0
	case write:
		return s.writes.get(offset >> s.shift)
	}
	return s.reads.get(offset >> s.shift)
}

// watchGlobal checks and records the lanes that a transfer to global or constant memory will serve.
//
//go:norace
func (m *machine) watchGlobal(w *warp, f *frame, in *instr, t *transfer, sp space) {
	if sp == spaceGeneric {
		m.checkExtent(w, in, t)
	}
	s, first, size := m.shadowOf(t.win, in.size), m.touchBy(w, in), uint64(in.size)
	reads, writes, shift := s.reads, s.writes, s.shift%64
	resumed, settled, signalled := touchAt(m.order.resumed), touchAt(m.sync.settled), m.order.signals != nil
	// The usual cases: there is no earlier access, or it was by this warp, or before this block's last barrier.
	behind := func(earlier touch) bool {
		return earlier == 0 || earlier >= resumed && (earlier.warp() == first.warp() || earlier < settled)
	}
	for _, lane := range t.lanes {
		offset, ok := t.offset(lane, size)
		if !ok {
			return
		}
		this := first + touch(lane)
		for i := offset >> shift; i <= (offset+size-1)>>shift; i++ {
			if this.is(strong) {
				if plain := s.plainWrites.get(i); !behind(plain) {
					m.checkWrite(t.win.Base+offset, plain, 0, this, in.op != opLoad)
				}
			}
			if in.op == opLoad {
				read := reads.at(i)
				if write := writes.get(i); !behind(write) {
					m.checkWrite(t.win.Base+offset, write, *read, this, false)
				}
				if behind(*read) || signalled && m.ordered(*read, this) || read.is(strong) && !this.is(strong) {
					*read = this
				} else if *read >= resumed {
					*s.otherReads.at(i) = this
				}
				continue
			}
			read, write := reads.get(i), writes.at(i)
			for _, earlier := range [...]touch{read, s.otherReads.get(i)} {
				if !behind(earlier) && !m.exempt(earlier, this, false) && !m.ordered(earlier, this) {
					m.race(GlobalRace, t.win.Base+offset, earlier, false, this, true)
					break
				}
			}
			if clash := t.sameStore(in, *write, this); (clash || !behind(*write)) && !t.repeats(f, in, *write, this) {
				if clash {
					m.race(GlobalRace, t.win.Base+offset, *write, true, this, true)
				} else {
					m.checkWrite(t.win.Base+offset, *write, read, this, true)
				}
			}
			if this.is(strong) && *write != 0 && !write.is(strong) {
				*s.plainWrites.at(i) = *write
			}
			*write = this
		}
	}
}

// checkWrite reports a race with an earlier write, if there is one.
//
//go:norace
func (m *machine) checkWrite(addr uint64, write, read, this touch, writes bool) {
	if !m.exempt(write, this, writes) && !m.ordered(write, this) && !m.observed(write, read, this) {
		m.race(GlobalRace, addr, write, true, this, writes)
	}
}
