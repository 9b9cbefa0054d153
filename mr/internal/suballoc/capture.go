package suballoc

// The memory of graphs. A graph uses a block at every launch, long after the free
// in its capture, so that block is no free memory until the graph closes. But later
// work in the same capture may have it, and so may the other graphs of its pool,
// whose launches take turns. Such ranges are private to that pool, and count as live.
//
// Only a block that the capture allocated is reused. One from before it is an
// input, which the next launch reads again.
//
// Everything here needs a.mu, but endPrivate.

import (
	"iter"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/tlsf"
)

// private is the free ranges of one graph pool.
type private struct {
	graph    *core.Graph // the latest to be captured
	branches []branch    // what the streams of that capture have freed
	common   *tlsf.List  // what any of them may have
	bytes    int
	// after is after the frees that were made outside the captures. Once the pool
	// has ended it is after every launch too.
	after core.Mark
	ended bool
}

// branch is the frees of one stream in a capture. A node's Note is its free's capture point.
type branch struct {
	*tlsf.List
	stream *core.Stream
}

type captures struct {
	privates   map[*core.GraphPool]*private
	spareLists []*tlsf.List
}

func (a *Allocator) allocateCaptured(size int, s *core.Stream, g *core.Graph) (b mr.Block, err error) {
	if a.closed || a.heap.Full() {
		return a.allocateSlow(size, s) // which refuses
	}
	p, n := a.privateOf(g), a.nodeSize(size)
	i := a.fitPrivate(p, n, s)
	recycled := i != 0
	if recycled {
		if err := s.WaitMark(p.after); err != nil {
			return mr.Block{}, err
		}
		a.countPrivate(p, -a.privateBytes(i, n))
		i = a.heap.Claim(i, a.heap.At(i).Addr, n)
		b = a.lend(i, size)
		a.forgetBlocks(i)
	} else {
		if b, err = a.allocateSlow(size, s); err != nil {
			return b, err
		}
		i = a.lookup(b)
	}
	x := a.detailsOf(i)
	x.graph, x.private, x.recycled = g, p, recycled
	return b, nil
}

// forgetBlocks tells the race detector that a range is no longer divided into
// blocks: those that it held in turn are all in use during a launch.
func (a *Allocator) forgetBlocks(i tlsf.Index) {
	if a.observer != nil {
		a.observer.Returned(a.heap.At(i).Addr, int(a.heap.At(i).Size))
	}
}

func (a *Allocator) privateOf(g *core.Graph) *private {
	p := a.privates[g.Pool()]
	if p == nil {
		if a.privates == nil {
			a.privates = map[*core.GraphPool]*private{}
		}
		p = &private{common: a.takeList()}
		a.privates[g.Pool()] = p
		g.Pool().Hold(func(last core.Mark) { a.endPrivate(g.Pool(), last) })
	}
	if p.graph != g {
		a.mergeBranches(p)
		p.graph = g
	}
	return p
}

func (a *Allocator) takeList() *tlsf.List {
	last := len(a.spareLists) - 1
	if last < 0 {
		return a.heap.NewList()
	}
	l := a.spareLists[last]
	a.spareLists = a.spareLists[:last]
	return l
}

// drain takes each node off a list, which is then spare.
func (a *Allocator) drain(l *tlsf.List, put func(tlsf.Index)) {
	for _, i := range slices.Collect(a.heap.Free(l)) {
		put(a.heap.Carve(l, i, a.heap.At(i).Size))
	}
	a.spareLists = append(a.spareLists, l)
}

func (a *Allocator) mergeBranches(p *private) {
	for _, b := range p.branches {
		a.drain(b.List, func(i tlsf.Index) { a.heap.Put(p.common, i, 0) })
	}
	p.branches = nil
}

func (a *Allocator) endPrivate(pool *core.GraphPool, last core.Mark) {
	a.lock()
	defer a.mu.Unlock()
	p := a.privates[pool]
	delete(a.privates, pool)
	p.after, p.ended, p.graph = a.dev.Latest(p.after, last), true, nil
	a.mergeBranches(p)
	a.drain(p.common, func(i tlsf.Index) {
		if a.observer != nil {
			a.observer.Freed(a.heap.At(i).Addr, int(a.heap.At(i).Size), p.after.Stream().Tokens())
		}
		a.put(i, p.after)
	})
	a.countPrivate(p, -p.bytes)
}

// countPrivate has a pool's free ranges count as one live block.
func (a *Allocator) countPrivate(p *private, bytes int) {
	a.liveBlocks += min(p.bytes+bytes, 1) - min(p.bytes, 1)
	a.liveBytes += bytes
	p.bytes += bytes
}

func (p *private) lists() iter.Seq[*tlsf.List] {
	return func(yield func(*tlsf.List) bool) {
		for _, b := range p.branches {
			if !yield(b.List) {
				return
			}
		}
		yield(p.common)
	}
}

// fitPrivate finds n bytes that s may have in its capture. Only if the private
// ranges alone will not do are they joined with idle ones.
func (a *Allocator) fitPrivate(p *private, n uint64, s *core.Stream) tlsf.Index {
	ordered := func(node *tlsf.Node) bool {
		return node.List == p.common.ID || slices.ContainsFunc(p.branches, func(b branch) bool {
			return node.List == b.ID && s.Follows(b.stream, node.Note)
		})
	}
	for l := range p.lists() {
		if i := a.heap.FindAny(l, n); ordered(a.heap.At(i)) {
			return i
		}
	}
	orIdle := func(node *tlsf.Node) bool { return node.List == a.idle.ID || ordered(node) }
	for _, ok := range []usable{ordered, orIdle} {
		for r := range a.runs(p.lists(), ok) {
			if r.size >= n {
				return r.first
			}
		}
	}
	return 0
}

// privateBytes counts what is not idle of n bytes in the run from node i.
func (a *Allocator) privateBytes(i tlsf.Index, n uint64) (bytes int) {
	for node := a.heap.At(i); n > 0; node = a.heap.At(node.Next) {
		part := min(n, node.Size)
		n -= part
		if node.List != a.idle.ID {
			bytes += int(part)
		}
	}
	return bytes
}

// putBranch frees a node in the capture that allocated it.
func (a *Allocator) putBranch(p *private, i tlsf.Index, s *core.Stream) {
	k := slices.IndexFunc(p.branches, func(b branch) bool { return b.stream == s })
	if k < 0 {
		k, p.branches = len(p.branches), append(p.branches, branch{a.takeList(), s})
	}
	a.forgetBlocks(i)
	a.countPrivate(p, int(a.heap.At(i).Size))
	a.heap.Put(p.branches[k].List, i, s.CapturePoint())
}

// putCommon frees, outside any capture, a node that open graphs have temporaries in.
func (a *Allocator) putCommon(p *private, i tlsf.Index, m core.Mark) {
	p.after = a.dev.Latest(p.after, m)
	a.countPrivate(p, int(a.heap.At(i).Size))
	a.heap.Put(p.common, i, 0)
}
