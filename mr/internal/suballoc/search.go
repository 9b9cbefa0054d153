package suballoc

// Finding free memory for a stream, off the fast path. Everything here needs a.mu.

import (
	"iter"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/tlsf"
)

// Effort is how hard a request looks before it gives up. It is a set of flags.
type Effort uint8

const (
	// Quick takes constant time, however many streams and pending frees there are.
	Quick Effort = 0
	// Thorough looks at everything.
	Thorough Effort = 1
	// Waiting waits for other streams even with mr.ReuseCompleted.
	Waiting Effort = 2
)

func (e Effort) thorough() bool { return e&Thorough != 0 }

// quickSteps is how many nodes a quick search for a run visits.
const quickSteps = 1024

// usable says which nodes may be part of a run.
type usable func(*tlsf.Node) bool

func (a *Allocator) isolates() bool { return a.cfg.Reuse == mr.ReuseCompleted }

func (a *Allocator) mayWait(e Effort) bool { return !a.isolates() || e&Waiting != 0 }

// withoutWait accepts the nodes that s may have at once.
func (a *Allocator) withoutWait(s *core.Stream) usable {
	own := a.idle
	if p := a.listOf(s); p != nil {
		own = p.List
	}
	return func(n *tlsf.Node) bool { return n.List == a.idle.ID || n.List == own.ID }
}

// usableBy accepts the nodes that a request on s may have, with or without a wait.
func (a *Allocator) usableBy(s *core.Stream, e Effort) usable {
	if a.mayWait(e) {
		return a.isFree
	}
	return a.withoutWait(s)
}

// reuse takes n bytes of free memory for s, and orders s after their frees. It
// returns zero if it finds none. added, unless zero, is new memory meant for them.
func (a *Allocator) reuse(n uint64, s *core.Stream, e Effort, added tlsf.Index) (tlsf.Index, error) {
	if added == 0 { // or its node might be merged away
		a.collect(e.thorough())
	}
	i := a.fitWithoutWait(n, s, e)
	if i == 0 && added != 0 {
		steps := tlsf.MaxNodes
		i = a.runAround(added, n, a.usableBy(s, e), &steps)
	}
	if i == 0 && a.othersPending(s) {
		if err := a.poll(e.thorough()); err != nil {
			return 0, err
		}
		i = a.fitWithoutWait(n, s, e)
		if i == 0 && a.mayWait(e) {
			i = a.fitWithWait(n, e)
		}
		a.moveOn()
	}
	if i == 0 {
		return 0, nil
	}
	return a.takeFor(s, i, n)
}

func (a *Allocator) othersPending(s *core.Stream) bool {
	return slices.ContainsFunc(a.pending, func(p *pendingList) bool { return p.stream != s || len(p.watches) > 0 })
}

// takeFor takes n bytes from the run that starts at node i, and orders s after their frees.
func (a *Allocator) takeFor(s *core.Stream, i tlsf.Index, n uint64) (tlsf.Index, error) {
	addr := a.heap.At(i).Addr
	for m := range a.marks(i, addr, n) {
		if err := s.WaitMark(m); err != nil {
			return 0, err
		}
	}
	return a.heap.Claim(i, addr, n), nil
}

func (a *Allocator) fitWithoutWait(n uint64, s *core.Stream, e Effort) tlsf.Index {
	own := a.listOf(s)
	if i := a.heap.FindAny(a.idle, n); i != 0 || own == nil {
		return i
	}
	return a.fit(n, slices.Values([]*tlsf.List{own.List}), a.withoutWait(s), e)
}

func (a *Allocator) fitWithWait(n uint64, e Effort) (i tlsf.Index) {
	if len(a.pending) > window && a.lender != nil { // which may be out of view
		i = a.heap.FindAny(a.lender.List, n)
	}
	if i == 0 {
		i = a.fit(n, a.lists(e.thorough()), a.isFree, e)
		a.lender = a.byID[a.heap.At(i).List]
	}
	return i
}

// fit finds n bytes in one node of the lists or, failing that, in a run of usable nodes.
func (a *Allocator) fit(n uint64, lists iter.Seq[*tlsf.List], ok usable, e Effort) tlsf.Index {
	for l := range lists {
		if i := a.heap.FindAny(l, n); i != 0 {
			return i
		}
	}
	if e.thorough() {
		for r := range a.runs(lists, ok) {
			if r.size >= n {
				return r.first
			}
		}
		return 0
	}
	steps := quickSteps
	for l := range lists {
		for i := range a.heap.Free(l) {
			if first := a.runAround(i, n, ok, &steps); first != 0 || steps <= 0 {
				return first
			}
		}
	}
	return 0
}

// runAround returns the first node of n adjacent bytes in node i and its usable
// neighbours, or zero if there are too few or the steps run out.
func (a *Allocator) runAround(i tlsf.Index, n uint64, ok usable, steps *int) tlsf.Index {
	first, last, size := i, i, a.heap.At(i).Size
	for ; size < n; *steps-- {
		if prev := a.heap.At(first).Prev; *steps > 0 && ok(a.heap.At(prev)) {
			first, size = prev, size+a.heap.At(prev).Size
		} else if next := a.heap.At(last).Next; *steps > 0 && ok(a.heap.At(next)) {
			last, size = next, size+a.heap.At(next).Size
		} else {
			*steps--
			return 0
		}
	}
	return first
}

// run is free nodes that are adjacent in memory.
type run struct {
	first, last tlsf.Index
	addr, size  uint64
}

// runs yields each longest run of usable nodes that has one of the lists'. Every
// usable node that is not idle must be on the lists.
func (a *Allocator) runs(lists iter.Seq[*tlsf.List], ok usable) iter.Seq[run] {
	return func(yield func(run) bool) {
		for l := range lists {
			for i := range a.heap.Free(l) {
				if !ok(a.heap.At(i)) {
					continue
				}
				// Idle nodes coalesce, so at most one comes before the run's first listed node.
				if prev := a.heap.At(i).Prev; a.heap.At(prev).List == a.idle.ID && ok(a.heap.At(prev)) {
					i = prev
				}
				if !ok(a.heap.At(a.heap.At(i).Prev)) && !yield(a.runFrom(i, ok)) {
					return
				}
			}
		}
	}
}

// pendingRuns yields each longest run of free nodes that has a pending one.
func (a *Allocator) pendingRuns() iter.Seq[run] { return a.runs(a.lists(true), a.isFree) }

func (a *Allocator) runFrom(i tlsf.Index, ok usable) run {
	r := run{first: i, addr: a.heap.At(i).Addr}
	for ; ok(a.heap.At(i)); i = a.heap.At(i).Next {
		r.last = i
		r.size += a.heap.At(i).Size
	}
	return r
}

// freeBytes adds up the free ranges. The padding of live blocks is not among them.
func (a *Allocator) freeBytes() (sum int) {
	for _, l := range append(slices.Collect(a.lists(true)), a.idle) {
		for i := range a.heap.Free(l) {
			sum += int(a.heap.At(i).Size)
		}
	}
	return sum
}

func (a *Allocator) largestFree() int {
	if a.reserved == 0 {
		return 0
	}
	size := a.heap.Largest(a.idle)
	for r := range a.pendingRuns() {
		size = max(size, r.size)
	}
	return int(min(size, a.largest))
}
