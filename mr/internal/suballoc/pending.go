package suballoc

// Pending ranges: the free ranges that not every stream may have yet, and how they
// become idle. Everything here needs a.mu.
//
// A range that waits for one stream is on that stream's list. A range that waits
// for several is on the joined list, and is watched from the list of one of them.
// When that stream passes its mark the range is put anew, with a stream fewer.
// So there is a list for each stream, however many frees there are.

import (
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr/internal/tlsf"
)

// A request that is not thorough looks at the lists of window streams, and asks
// the driver about pollWindow of those.
const window, pollWindow = 32, 8

// pendingList is the ranges that wait for one stream. A node's Note is the seq of its mark.
type pendingList struct {
	*tlsf.List
	stream  *core.Stream // nil while the list is spare
	watches []watch
	oldest  uint64 // no node or watch has an earlier mark
	due     uint64 // before this has passed, too few of a long list have to be worth a scan
}

// watch is a node of the joined list, unless that has been taken since.
type watch struct {
	node  tlsf.Index
	freed core.Mark
	seq   uint64 // of the part of freed that is on the watching stream
}

type order struct {
	pending  []*pendingList   // the next to look at come first
	recent   [16]*pendingList // by stream ID, in front of byStream
	byStream map[*core.Stream]*pendingList
	byID     map[tlsf.ListID]*pendingList
	spare    []*pendingList
	sweepAt  int          // collect when there are this many lists
	scratch  []tlsf.Index // for collect
	polled   int          // where in the window the latest poll stopped

	joined      *tlsf.List // nil until it is needed; its nodes do not coalesce
	joinedMarks map[tlsf.Index]core.Mark

	lender       *pendingList // the last to give a range to another stream
	nextThorough int          // the bytes to grow by before a search is thorough again
}

func (a *Allocator) listOf(s *core.Stream) *pendingList {
	slot := &a.recent[s.ID()%uint64(len(a.recent))]
	if p := *slot; p != nil && p.stream == s {
		return p
	}
	*slot = a.byStream[s]
	return *slot
}

// findOwn looks among the frees of s. With no fit it returns the idle list, to try next.
func (a *Allocator) findOwn(s *core.Stream, n uint64) (*tlsf.List, tlsf.Index) {
	if p := a.listOf(s); p != nil {
		if i := a.heap.Find(p.List, n); i != 0 {
			return p.List, i
		}
	}
	return a.idle, 0
}

// put frees a node as of a mark, and returns the node that it is now part of.
func (a *Allocator) put(i tlsf.Index, m core.Mark) tlsf.Index {
	if m.Known() {
		return a.heap.Put(a.idle, i, 0)
	}
	return a.putPending(i, m)
}

func (a *Allocator) putPending(i tlsf.Index, m core.Mark) tlsf.Index {
	p := a.listOf(m.Stream())
	if p == nil {
		if m.Stream().Parts() != nil {
			return a.putJoined(i, m)
		}
		p = a.listFor(m.Stream())
	}
	p.oldest = min(p.oldest, m.Seq())
	if a.isolates() {
		// A range that kept taking in later frees would never complete.
		a.heap.PutApart(p.List, i, m.Seq())
		return i
	}
	return a.heap.Put(p.List, i, m.Seq())
}

// putJoined keeps the node apart: a stream that only used a block does not ask
// for it again, so the sooner that it is idle the better.
func (a *Allocator) putJoined(i tlsf.Index, m core.Mark) tlsf.Index {
	var part core.Mark
	waits := 0
	for _, x := range m.Stream().Parts() {
		if !x.Known() {
			part, waits = x, waits+1
		}
	}
	if waits == 0 {
		return a.heap.Put(a.idle, i, 0)
	}
	p := a.listFor(part.Stream())
	p.oldest = min(p.oldest, part.Seq())
	if waits == 1 {
		a.heap.PutApart(p.List, i, part.Seq())
		return i
	}
	if a.joined == nil {
		a.joined, a.joinedMarks = a.heap.NewList(), map[tlsf.Index]core.Mark{}
	}
	a.heap.PutApart(a.joined, i, 0)
	a.joinedMarks[i], p.watches = m, append(p.watches, watch{i, m, part.Seq()})
	return i
}

// listFor returns the list of s, which it may have to start.
func (a *Allocator) listFor(s *core.Stream) *pendingList {
	if a.listOf(s) == nil && len(a.pending) >= max(16, a.sweepAt) {
		a.sweepAt = 2 * len(a.pending) // as collecting may come back here
		a.collect(true)                // so that streams that come and go leave nothing behind
		a.sweepAt = 2 * len(a.pending)
	}
	if p := a.listOf(s); p != nil {
		return p
	}
	if a.byID == nil {
		a.byID, a.byStream = map[tlsf.ListID]*pendingList{}, map[*core.Stream]*pendingList{}
	}
	if len(a.spare) == 0 {
		p := &pendingList{List: a.heap.NewList()}
		a.byID[p.ID], a.spare = p, append(a.spare, p)
	}
	last := len(a.spare) - 1
	p := a.spare[last]
	p.stream, p.oldest, p.due = s, math.MaxUint64, 0
	a.spare, a.pending, a.byStream[s] = a.spare[:last], append(a.pending, p), p
	return p
}

// inView returns the lists to look at.
func (a *Allocator) inView(thorough bool) []*pendingList {
	if thorough {
		return a.pending
	}
	return a.pending[:min(window, len(a.pending))]
}

// moveOn brings the next lists into view.
func (a *Allocator) moveOn() {
	if len(a.pending) > window {
		a.pending = append(a.pending[window:], a.pending[:window]...)
	}
}

// next returns the mark that must pass before the list is worth collecting.
func (p *pendingList) next(thorough bool) core.Mark {
	if thorough {
		return core.MarkAt(p.stream, p.oldest)
	}
	return core.MarkAt(p.stream, max(p.oldest, p.due))
}

func (p *pendingList) unused() bool { return p.Empty() && len(p.watches) == 0 }

// collect makes idle the ranges whose marks the host has seen pass. It makes no driver call.
func (a *Allocator) collect(thorough bool) {
	var passed []watch
	view := a.inView(thorough)
	kept := slices.DeleteFunc(view, func(p *pendingList) bool {
		if p.next(thorough).Known() {
			passed = a.collectList(p, passed)
		}
		if !p.unused() {
			return false
		}
		delete(a.byStream, p.stream)
		p.stream, a.spare = nil, append(a.spare, p)
		return true
	})
	gap := len(view) - len(kept)
	if len(view) == len(a.pending) {
		a.pending = kept
	} else {
		copy(view[gap:], kept)
		a.pending = a.pending[gap:]
	}
	for _, w := range passed {
		if a.joinedMarks[w.node] != w.freed {
			continue
		}
		delete(a.joinedMarks, w.node)
		if n := a.heap.At(w.node); n.List == a.joined.ID {
			a.putJoined(a.heap.Carve(a.joined, w.node, n.Size), w.freed)
		}
	}
}

// collectList adds to passed the watches that are over.
func (a *Allocator) collectList(p *pendingList, passed []watch) []watch {
	seen, left, newest := p.stream.Seen(), 0, uint64(0)
	p.oldest, p.due, a.scratch = math.MaxUint64, 0, a.scratch[:0]
	stays := func(seq uint64) bool {
		if seq > seen {
			p.oldest, newest, left = min(p.oldest, seq), max(newest, seq), left+1
		}
		return seq > seen
	}
	for i := range a.heap.Free(p.List) {
		if !stays(a.heap.At(i).Note) {
			a.scratch = append(a.scratch, i)
		}
	}
	for _, i := range a.scratch {
		a.heap.Put(a.idle, a.heap.Carve(p.List, i, a.heap.At(i).Size), 0)
	}
	p.watches = slices.DeleteFunc(p.watches, func(w watch) bool {
		if stays(w.seq) {
			return false
		}
		passed = append(passed, w)
		return true
	})
	// Scanning again only once an eighth has passed costs a constant for each range.
	if left > 64 {
		p.due = p.oldest + (newest-p.oldest)/8
	}
	return passed
}

// poll is collect, after asking the driver. A stream that has got nowhere costs one call.
func (a *Allocator) poll(thorough bool) error {
	for {
		a.collect(thorough)
		view, watchesPassed := a.inView(thorough), false
		for k := 0; k < len(view) && (thorough || k < pollWindow); k++ {
			a.polled = (a.polled + 1) % len(view)
			p := view[a.polled]
			if p.unused() {
				continue
			}
			passed, err := p.next(thorough).Passed()
			if passed {
				watchesPassed = watchesPassed || len(p.watches) > 0
				_, err = p.stream.Poll()
			}
			if err != nil {
				return err
			}
		}
		// A joined range that is put anew may wait for a stream that has not been asked.
		if !watchesPassed || !thorough {
			a.collect(thorough)
			return nil
		}
	}
}

// lists yields the pending lists that are in view, and the joined list.
func (a *Allocator) lists(thorough bool) iter.Seq[*tlsf.List] {
	return func(yield func(*tlsf.List) bool) {
		for _, p := range a.inView(thorough) {
			if !yield(p.List) {
				return
			}
		}
		if a.joined != nil {
			yield(a.joined)
		}
	}
}

func (a *Allocator) isJoined(l tlsf.ListID) bool { return a.joined != nil && l == a.joined.ID }

func (a *Allocator) isFree(n *tlsf.Node) bool {
	return n.List == a.idle.ID || a.byID[n.List] != nil || a.isJoined(n.List)
}

// marks yields the frees that n bytes at addr wait for, in the run from node i.
func (a *Allocator) marks(i tlsf.Index, addr, n uint64) iter.Seq[core.Mark] {
	return func(yield func(core.Mark) bool) {
		for node := a.heap.At(i); node.List != 0 && node.Addr < addr+n; i, node = node.Next, a.heap.At(node.Next) {
			var m core.Mark
			if p := a.byID[node.List]; p != nil {
				m = core.MarkAt(p.stream, node.Note)
			} else if a.isJoined(node.List) {
				m = a.joinedMarks[i]
			}
			if node.Addr+node.Size > addr && !m.Known() && !yield(m) {
				return
			}
		}
	}
}

// claim takes size bytes at addr, from the run that starts at node i. If that cuts
// into a joined range, the part before addr is taken too, as it needs a watch of its
// own: the caller puts it again.
func (a *Allocator) claim(i tlsf.Index, addr, size uint64) (claimed tlsf.Index, front watch) {
	for n := a.heap.At(i); n.Addr+n.Size <= addr; n = a.heap.At(i) {
		i = n.Next
	}
	if n := a.heap.At(i); a.isJoined(n.List) && n.Addr < addr {
		front = watch{node: a.heap.Carve(a.joined, i, addr-n.Addr), freed: a.joinedMarks[i]}
	}
	return a.heap.Claim(i, addr, size), front
}
