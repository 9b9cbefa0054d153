package race

import (
	"fmt"
	"slices"
	"sort"

	"github.com/weir/weir/sim/internal/span"
)

// maxReleased is how many releases are remembered, to explain a later fault.
const maxReleased = 1024

// A block is what is known of a range from one call to the next that speaks of it.
type block struct {
	span.Span
	state state
	born  uint64
	made  *Stack  // where it was allocated; for a freed one, too
	frees []*free // those of its life; for a freed one, the one that made it
	ended uint64  // when the whole of it was freed, or zero
	whole bool    // all of it has a value from the start
}

type state uint8

const (
	raw      state = iota // live, straight from the driver
	lent                  // live, from a resource
	reserved              // a suballocator's, and not lent
	freed
)

func (b *block) live() bool { return b != nil && b.state <= lent }

// A free is a promise that all uses of a range come before some points, or
// before what the host has seen.
type free struct {
	span.Span
	time  uint64
	after []Point
	how   string
	stack *Stack
}

func (f *free) follows(op *Op) bool {
	return op.line == nil || op.passedBy(f.time) ||
		slices.ContainsFunc(f.after, func(p Point) bool { return p.reached(op.stamp) })
}

func (d *Detector) set(s span.Span, b *block) {
	d.blocks.Set(s, b)
	d.snapshot = nil
}

func (d *Detector) begin(s span.Span, state state) {
	if d != nil {
		d.set(s, &block{Span: s, state: state, born: d.tick(), made: d.Here()})
	}
}

// Acquired says that the driver has given out s.
func (d *Detector) Acquired(s span.Span) { d.begin(s, raw) }

// AcquiredOn is Acquired for memory that exists only from this point in t.
func (d *Detector) AcquiredOn(s span.Span, t *Timeline) {
	if d == nil {
		return
	}
	d.Acquired(s)
	op := d.Queue(t, Origin{What: "the driver's pool", Queued: d.Here()})
	op.record(s, allocate, nil)
	op.Done()
}

// Reserved says that a suballocator has taken s, and lent none of it.
func (d *Detector) Reserved(s span.Span) { d.begin(s, reserved) }

// Allocated says that s is now one live block, with nothing written.
func (d *Detector) Allocated(s span.Span) { d.begin(s, lent) }

// Defined is Acquired for memory that has a value from the start, as a module's variables do.
func (d *Detector) Defined(s span.Span) {
	if d != nil {
		d.Acquired(s)
		d.blocks.At(s.Lo).whole = true
	}
}

// Revived is Allocated for a block that keeps the values that are in it.
func (d *Detector) Revived(s span.Span) {
	d.begin(s, lent)
	d.blocks.At(s.Lo).whole = true
}

// Freed says that s is dead from some points on. Its history stays, so that a
// next owner whose stream is not ordered after those points races with it.
func (d *Detector) Freed(s span.Span, after []Point) {
	d.end(&free{s, d.tick(), after, "freed", d.Here()}, false)
}

// Released says that s goes back to the driver, through a call that how names.
func (d *Detector) Released(s span.Span, how string, after ...Point) {
	if d == nil {
		return
	}
	f := &free{s, d.tick(), after, "given back with " + how, d.Here()}
	d.end(f, true)
	if d.released = append(d.released, f); len(d.released) > maxReleased {
		d.released[0], d.released = nil, d.released[1:]
	}
}

// Lent calls fn for each block that a suballocator has lent and not had back.
func (d *Detector) Lent(fn func(size uint64, made *Stack)) {
	if d == nil {
		return
	}
	for s, b := range d.blocks.Each(span.All) {
		if b != nil && b.state == lent && b.Span == s {
			fn(s.Len(), b.made)
		}
	}
}

// Forget says that s, which was released, no longer exists.
func (d *Detector) Forget(s span.Span) {
	if d != nil {
		d.set(s, nil)
		d.shadow.Set(s, nil)
		d.written.Set(s, nil)
	}
}

// end checks the uses that have run against f, and leaves f where the others
// will find it. A block's owner answers only for uses in its own life, but
// memory that goes upstream must be done with altogether.
func (d *Detector) end(f *free, everyUse bool) {
	dead := &block{Span: f.Span, state: freed, frees: []*free{f}}
	for part, b := range d.blocks.Each(f.Span) {
		if b == nil {
			continue
		}
		var since uint64
		dead.made = b.made
		if b.live() {
			b.frees = append(b.frees, f)
			if f.Covers(b.Span) {
				b.ended = f.time
			}
			if !everyUse {
				since = b.born
			}
		}
		for run, history := range d.shadow.Each(part) {
			for a := history; a != nil; a = a.next {
				if a.op.time > since && !f.follows(a.op) {
					a.outlive(common(run, a.mask, nil), b, f)
				}
			}
		}
	}
	d.set(f.Span, dead)
}

// mayUse checks that b, the block that s was in when op was queued, was live
// and was not freed too early.
func (op *Op) mayUse(s span.Span, b *block, mode Mode, m *mask) bool {
	switch {
	case b == nil: // not memory at all: see Explain
	case b.live():
		// The memory may also have gone back to the driver since, under another owner.
		recent := op.d.released
		recent = recent[sort.Search(len(recent), func(i int) bool { return recent[i].time > op.time }):]
		for _, frees := range [...][]*free{b.frees, recent} {
			for _, f := range frees {
				if part := s.Clip(f.Span); !part.Empty() && !f.follows(op) {
					op.use(mode).outlive(common(part, m, nil), b, f)
				}
			}
		}
		return true
	default:
		s = common(s, m, nil)
		// An access at the very end of a live block has most likely come from it,
		// unless a freed block starts there.
		if before := op.blocks.At(s.Lo - 1); before.live() && (b.state == reserved || b.Lo != s.Lo) {
			op.use(mode).outside(s, before)
		} else if b.state == freed {
			op.use(mode).afterFree(s, b, b.frees[0])
		} else {
			op.use(mode).outside(s, b)
		}
	}
	return false
}

func (a *access) outside(s span.Span, b *block) {
	op := a.op
	op.raced = true
	op.d.log.add(key{kind: OutOfBounds, a: op.Queued, b: b.made}, nil, func() string {
		where := fmt.Sprintf("%d bytes past the end of a block of %d", s.Len(), b.Len())
		if b.state == reserved {
			where = fmt.Sprintf("%d bytes at %#x that a resource holds but has not lent", s.Len(), s.Lo)
		}
		return fmt.Sprintf("a use of %s\n  %s%s", where, a.describe(s.Lo), b.origin())
	})
}

func (a *access) afterFree(s span.Span, b *block, f *free) {
	op := a.op
	op.outlived = true
	op.d.log.add(key{kind: UseAfterFree, a: op.Queued, b: f.stack}, nil, func() string {
		return fmt.Sprintf("a use of %s, which was already %s\n  %s\n  %s%s",
			b.locate(s), f.how, a.describe(s.Lo), f.describe(), b.origin())
	})
}

// outlive reports a free that came too early for a's use of s, unless s is empty.
func (a *access) outlive(s span.Span, b *block, f *free) {
	op := a.op
	if op.outlived || s.Empty() {
		return
	}
	op.outlived = true
	op.d.log.add(key{kind: EarlyFree, a: op.Queued, b: f.stack}, nil, func() string {
		return fmt.Sprintf("nothing orders a free after a use of %s\n  %s\n  %s%s",
			b.locate(s), a.describe(s.Lo), f.describe(), b.origin())
	})
}

// Explain looks for the mistake that made op fault at addr, and reports whether
// a finding now names one.
func (op *Op) Explain(addr uint64) bool {
	if op == nil {
		return false
	}
	s := span.Of(addr, 1)
	b := op.blocks.At(addr)
	for _, f := range slices.Backward(op.d.released) {
		switch {
		case !f.Covers(s) || b != nil && f.time < b.born:
			continue
		case f.time > op.time:
			op.use(anyUse).outlive(s, b, f)
		default:
			op.use(anyUse).afterFree(s, b, f)
		}
		return true
	}
	if b.live() {
		op.record(s, Read, nil) // it may have come before a stream-ordered allocation
	}
	return op.raced || op.outlived
}

func (f *free) describe() string {
	on := "by the host"
	for i, p := range f.after {
		if i == 0 {
			on = "on " + p.line.name
		} else {
			on += " and " + p.line.name
		}
	}
	return fmt.Sprintf("%s %s, at:%v", f.how, on, f.stack)
}

// locate says where s is. The block may be nil.
func (b *block) locate(s span.Span) string {
	if b == nil {
		return fmt.Sprintf("the memory at %#x", s.Lo)
	}
	return fmt.Sprintf("bytes [%d, %d) of a block of %d", s.Lo-b.Lo, s.Hi-b.Lo, b.Len())
}

// origin is the last part of a report. The block may be nil.
func (b *block) origin() string {
	if b == nil || b.made == nil {
		return ""
	}
	return fmt.Sprintf("\n  the block, at %#x, was allocated at:%v", b.Lo, b.made)
}
