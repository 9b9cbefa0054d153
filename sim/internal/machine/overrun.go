package machine

// A kernel that strays into another block, or past a buffer's length, touches only
// live memory. The interpreter finds it if it can trace the address to an argument.
// Otherwise the kernel gives itself away by having had no pointer to those bytes:
// none in its arguments, and none in any memory that it read.

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// slack is how far before a block a pointer to it may be, as code that indexes from 1 makes them.
const slack = 128

// words yields the offset and value of each aligned 64-bit word.
func words(data []byte) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for at := 0; at+8 <= len(data) && yield(at, binary.LittleEndian.Uint64(data[at:])); at += 8 {
		}
	}
}

// boundOf returns the bytes of the buffer or view that a word of the arguments stands for, if it does.
// Where several start at one address, each may reach as far as the longest.
func boundOf(pointer uint64, packed []byte, bounds []span.Span) (bound span.Span, ok bool) {
	unclaimed := 0
	for _, b := range bounds {
		if b.Lo == pointer {
			bound, unclaimed = span.Span{Lo: b.Lo, Hi: max(b.Hi, bound.Hi)}, unclaimed+1
		}
	}
	if unclaimed == 0 {
		return bound, false
	}
	for _, word := range words(packed) {
		if word == pointer {
			unclaimed--
		}
	}
	return bound, unclaimed >= 0
}

// findExtents returns what each pointer among the arguments may reach: its buffer's length, or else its block.
func (v *view) findExtents(packed []byte, bounds []span.Span) []ptx.Extent {
	v.extents = v.extents[:0]
	for offset, word := range words(packed) {
		bound, ok := boundOf(word, packed, bounds)
		if !ok && v.m.regions.At(word) != nil {
			// The driver's own blocks have gaps around them, unless they are mappings that make up one array.
			bound, ok = span.All, true
			if b, live := v.job.op.BlockAt(word); !live || b.Lent {
				bound, ok = b.Span, live
			}
		}
		if ok {
			v.extents = append(v.extents, ptx.Extent{Offset: offset, Lo: bound.Lo, Hi: bound.Hi})
		}
	}
	return v.extents
}

// reportStrays returns the lines of PTX that it blames. It needs the view's bitmaps, so it comes before that closes.
func (l *launch) reportStrays(op *race.Op, report *ptx.Report) (lines []int) {
	var texts []string
	var home uint64
	for _, s := range report.Strays {
		pointer := binary.LittleEndian.Uint64(l.packed[s.Extent.Offset:])
		_, exact := boundOf(pointer, l.packed, l.bounds)
		switch b, live := op.BlockAt(s.Addr); {
		case !live: // the detector has more to say of it
		case !exact && !s.Inside && (pointer == b.Hi || b.Lo-pointer <= slack): // the pointer was meant for that block
		default:
			home, texts, lines = pointer, append(texts, l.describeStray(op, s, b)), append(lines, s.Line)
		}
	}
	if texts != nil {
		op.ReportBlock(race.OutOfBounds, strings.Join(texts, "\n  and "), home)
	} else if report.Untraced {
		return l.reportUnnamed(op, report)
	}
	return lines
}

func (l *launch) describeStray(op *race.Op, s ptx.Stray, into race.Block) string {
	e := s.Extent
	argument := slices.IndexFunc(l.params, func(p ptx.Param) bool { return e.Offset < p.Offset+p.Size })
	where := "in the same block"
	if e.Lo < into.Lo || e.Lo >= into.Hi {
		where = "at " + op.Locate(s.Addr) + " that is not its own"
	}
	return fmt.Sprintf("a %s of %d bytes at offset %d of argument %d, which has %d bytes, lands %s\n    %v",
		verb(s.Write), s.Size, int64(s.Addr-e.Lo), argument+1, e.Hi-e.Lo, where, use{s.Site, s.Addr, s.Write})
}

// reportUnnamed looks for a use of bytes to which the kernel had no pointer.
func (l *launch) reportUnnamed(op *race.Op, report *ptx.Report) (lines []int) {
	var plain, loaded []uint64
	for _, word := range words(l.packed) {
		if _, exact := boundOf(word, l.packed, l.bounds); !exact {
			plain = append(plain, word)
		}
	}
	slices.Sort(plain)
	for _, w := range l.view.windows {
		page := span.Of(w.Base, uint64(len(w.Data)))
		for b := range op.Blocks(page) {
			inBlock := func(bound span.Span) bool { return !bound.Clip(b.Span).Empty() }
			if !b.Lent && !slices.ContainsFunc(l.bounds, inBlock) || anyNames(plain, b.Span) {
				continue
			}
			addr, write, found := w.firstUseOutside(b.Clip(page), l.bounds)
			if !found {
				continue
			}
			if loaded == nil {
				loaded = l.view.loadedPointers()
			}
			site, _ := report.Who(&w.Window, addr, write)
			if !anyNames(loaded, b.Span) {
				text := fmt.Sprintf("a use of %s, which no argument reaches, and no pointer that the kernel read\n    %v", op.Locate(addr), use{site, addr, write})
				op.ReportBlock(race.OutOfBounds, text, addr)
				return []int{site.Line}
			}
		}
	}
	return nil
}

// anyNames reports whether one of some sorted pointers is in a block, just before it or at its end.
func anyNames(pointers []uint64, block span.Span) bool {
	i, _ := slices.BinarySearch(pointers, block.Lo-slack)
	return i < len(pointers) && pointers[i] <= block.Hi
}

// firstUseOutside returns a byte of s that the kernel used, and that is in none of the bounds.
func (w *window) firstUseOutside(s span.Span, bounds []span.Span) (addr uint64, write, found bool) {
	for mode, bitmap := range [...][]uint64{race.Read: w.Read, race.Write: w.Written, race.Atomic: w.Atomic} {
		for rest := s; !rest.Empty(); {
			addr = race.First(rest, w.Base, bitmap)
			if addr == rest.Hi {
				break
			}
			i := slices.IndexFunc(bounds, func(b span.Span) bool { return b.Covers(span.Of(addr, 1)) })
			if i < 0 {
				return addr, race.Mode(mode) != race.Read, true
			}
			rest.Lo = bounds[i].Hi
		}
	}
	return 0, false, false
}

// loadedPointers returns, sorted, the words that the kernel read and that could be addresses.
func (v *view) loadedPointers() []uint64 {
	pointers := []uint64{}
	for _, w := range v.windows {
		for at, word := range words(w.Data) {
			if (w.Read[at/64]|w.Atomic[at/64])>>(at%64)&1 != 0 && word>>16 != 0 && word>>48 == 0 {
				pointers = append(pointers, word)
			}
		}
	}
	slices.Sort(pointers)
	return pointers
}
