package race

import (
	"fmt"
	"slices"

	"github.com/weir/weir/sim/internal/span"
)

// Mode is a way of touching memory.
type Mode uint8

// The modes. Two accesses conflict unless both are reads or both are atomic.
const (
	Read Mode = iota
	Write
	Atomic
	allocate // a stream-ordered allocation, which every use must follow
	anyUse
)

func (m Mode) String() string {
	return [...]string{"read", "written", "changed atomically", "allocated", "used"}[m]
}

func (m Mode) shared() bool { return m == Read || m == Atomic }

const (
	// fewRuns is the most runs of a kernel's access that are recorded one by one.
	fewRuns = 8
	// maxMasks bounds the masks in one history. Past it, runs are recorded after all.
	maxMasks = 32
)

// An access is a link in the history of a run of bytes, newest first. Links
// never change, so that many runs can share one.
type access struct {
	op   *Op
	mode Mode
	mask *mask
	next *access
	by   fmt.Stringer // of a kernel: a thread that used the first byte, since no more is kept of its threads
}

// describe says how a used the byte at addr, and who did.
func (a *access) describe(addr uint64) string {
	text, by := fmt.Sprintf("%v by %s", a.mode, a.op.describe()), a.by
	if a.op.Witness != nil {
		by = a.op.Witness(addr, a.mode)
	}
	if by != nil {
		text += "\n    " + by.String()
	}
	return text
}

func (op *Op) use(mode Mode) *access { return &access{op: op, mode: mode} }

// conflicts reports whether a and b would race if they met and nothing ordered them.
func (a *access) conflicts(b *access) bool {
	return a.op != b.op && (a.mode != b.mode || !a.mode.shared())
}

func (a *access) masks() (n int) {
	for ; a != nil; a = a.next {
		if a.mask != nil {
			n++
		}
	}
	return n
}

// without returns the history less the links that drop picks.
func (a *access) without(drop func(*access) bool) *access {
	if a == nil {
		return nil
	}
	switch rest := a.next.without(drop); {
	case drop(a):
		return rest
	case rest == a.next:
		return a
	default:
		return &access{a.op, a.mode, a.mask, rest, a.by}
	}
}

// Access checks a fill or the host touching s. What is read must have been written.
func (op *Op) Access(s span.Span, mode Mode) {
	if op != nil {
		op.access(s, mode, nil)
	}
}

// AccessBits is Access for the bytes from base that a kernel's bitmap picks.
func (op *Op) AccessBits(base uint64, bitmap []uint64, mode Mode) {
	m := trimmed(base, bitmap)
	all := span.Of(m.base, uint64(64*len(m.bits)))
	if op.scattered(all, &m) {
		op.access(all, mode, &mask{m.base, slices.Clone(m.bits)})
		return
	}
	for run := m.next(all, all.Lo); !run.Empty(); run = m.next(all, run.Hi) {
		op.access(run, mode, nil)
	}
}

// scattered reports whether m is best recorded as a mask.
func (op *Op) scattered(s span.Span, m *mask) bool {
	run := span.Span{Hi: s.Lo}
	for range fewRuns + 1 {
		if run = m.next(s, run.Hi); run.Empty() {
			return false
		}
	}
	for _, history := range op.d.shadow.Each(s) {
		if history.masks() >= maxMasks {
			return false
		}
	}
	return true
}

func (op *Op) access(s span.Span, mode Mode, m *mask) {
	op.touch(s, mode, m, func(part span.Span, b *block) {
		blanks := op.d.blanks(part, b)
		if mode != Write {
			op.needWritten(blanks, b, mode, m)
		}
		if mode == Read {
			return
		}
		for _, blank := range blanks {
			for run := m.next(blank, blank.Lo); !run.Empty(); run = m.next(blank, run.Hi) {
				op.d.written.Set(run, b)
			}
		}
	})
}

// blanks returns the runs of s that have had no value in b's life. They
// are good until the next call.
func (d *Detector) blanks(s span.Span, b *block) []span.Span {
	if b.whole {
		return nil
	}
	runs := d.scratch[:0]
	for run, in := range d.written.Each(s) {
		if last := len(runs) - 1; in != b && last >= 0 && runs[last].Hi == run.Lo {
			runs[last].Hi = run.Hi
		} else if in != b {
			runs = append(runs, run)
		}
	}
	d.scratch = runs
	return runs
}

// Copy checks a copy. Bytes with no value may be moved about, and still have
// none where they land, unless the copy is one that hands them to the host.
func (op *Op) Copy(dst, src span.Span, toHost bool) {
	if op == nil {
		return
	}
	var blanks []span.Span
	op.touch(src, Read, nil, func(part span.Span, b *block) {
		runs := op.d.blanks(part, b)
		if toHost {
			op.needWritten(runs, b, Read, nil)
		} else {
			blanks = append(blanks, runs...)
		}
	})
	op.Access(dst, Write)
	for _, blank := range blanks {
		op.d.written.Set(span.Of(blank.Lo-src.Lo+dst.Lo, blank.Len()), nil)
	}
}

// Within checks that s, which is reached through one pointer, does not run from
// one block into the next.
func (op *Op) Within(s span.Span) {
	if op == nil {
		return
	}
	if b := op.blocks.At(s.Lo); b != nil && b.state == lent && !b.Covers(s) {
		op.use(anyUse).outside(span.Span{Lo: b.Hi, Hi: s.Hi}, b)
	}
}

// touch checks an access and records it, and calls live for each part of it that is in a live block.
func (op *Op) touch(s span.Span, mode Mode, m *mask, live func(span.Span, *block)) {
	for part, b := range op.blocks.Each(s) {
		if !common(part, m, nil).Empty() && op.mayUse(part, b, mode, m) {
			op.record(part, mode, m)
			live(part, b)
		}
	}
}

// record adds an access to the shadow. It replaces the links that come before
// it and that it stands in for: whatever races with those races with it too.
func (op *Op) record(s span.Span, mode Mode, m *mask) {
	this, horizon := &access{op: op, mode: mode, mask: m}, op.d.horizon()
	if op.Witness != nil {
		this.by = op.Witness(search(s, m, nil, false), mode)
	}
	op.d.shadow.Update(s, func(part span.Span, history *access) *access {
		rest := history.without(func(a *access) bool {
			ordered := op.follows(a.op)
			if !ordered && a.conflicts(this) {
				if both := common(part, a.mask, m); !both.Empty() {
					op.d.race(both, op.blocks, a, this)
				}
			}
			return (!mode.shared() || ordered && a.mode == mode) && m.covers(part, a.mask) || a.op.passedBy(horizon)
		})
		if rest == nil {
			return this
		}
		return &access{op, mode, m, rest, this.by}
	})
}

func (d *Detector) race(s span.Span, blocks *span.Map[*block], first, second *access) {
	first.op.raced, second.op.raced = true, true
	if first.op.time > second.op.time {
		first, second = second, first
	}
	d.log.add(key{kind: Race, a: first.op.Queued, b: second.op.Queued}, nil, func() string {
		b := blocks.At(s.Lo)
		return fmt.Sprintf("nothing orders two uses of %s\n  %s\n  %s%s", b.locate(s), first.describe(s.Lo), second.describe(s.Lo), b.origin())
	})
}

func (op *Op) needWritten(blanks []span.Span, b *block, mode Mode, m *mask) {
	for _, blank := range blanks {
		if run := common(blank, m, nil); !run.Empty() {
			op.d.log.add(key{kind: Unwritten, a: op.Queued, b: b.made}, op, func() string {
				return fmt.Sprintf("nothing has written %s\n  %s%s", b.locate(run), op.use(mode).describe(run.Lo), b.origin())
			})
			return
		}
	}
}

// Changed says that s, the host memory that op copies from, is not as it was
// when op was queued. Unless other work wrote it, the host did.
func (op *Op) Changed(s span.Span) {
	for _, history := range op.d.shadow.Each(s) {
		for a := history; a != nil; a = a.next {
			if a.mode != Read && a.op.ran > op.time {
				return
			}
		}
	}
	op.raced = true
	op.d.log.add(key{kind: Race, a: op.Queued}, nil, func() string {
		b := op.blocks.At(s.Lo)
		return fmt.Sprintf("the host changed %s, through a slice that it kept, while a copy was pending\n  read by %s%s",
			b.locate(s), op.describe(), b.origin())
	})
}

// sweep forgets what no Op, waiting or future, can conflict with. It does so
// when the maps have doubled, so its cost for each access is constant.
func (d *Detector) sweep() {
	if d.shadow.Len()+d.written.Len() < d.sweepAt {
		return
	}
	horizon := d.horizon()
	d.shadow.Update(span.All, func(_ span.Span, history *access) *access {
		return history.without(func(a *access) bool { return a.op.passedBy(horizon) })
	})
	d.written.Update(span.All, func(_ span.Span, b *block) *block {
		if b != nil && b.ended != 0 && b.ended < horizon {
			return nil
		}
		return b
	})
	d.sweepAt = 2*(d.shadow.Len()+d.written.Len()) + 1024
}
