package dist

import (
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Halo numbers the elements of a vector that one rank needs: its own, and then
// its ghosts. It is also the plan by which the ghosts are kept up to date.
type Halo struct {
	Layout
	ghosts      []int64 // rising, and so in runs by owner
	recvRuns    []run
	sendIndices []int32 // the own elements that are others' ghosts, in runs by user
	sendRuns    []run

	deviceIndices   ops.Ints // wanted, on the device
	outgoing        ops.Vec
	staging         mr.Block // pinned: what goes out, and then what comes in
	sends, receives []comm.Message
}

// A run is the part of a list that concerns one other rank.
type run struct{ rank, lo, hi int }

func runs(counts []int32) (all []run) {
	for rank, n := range counts {
		if n > 0 {
			all = append(all, run{rank, length(all), length(all) + int(n)})
		}
	}
	return all
}

func length(runs []run) int {
	if len(runs) == 0 {
		return 0
	}
	return runs[len(runs)-1].hi
}

func messages[T work.Element](list []T, runs []run) []comm.Message {
	all := make([]comm.Message, len(runs))
	for i, r := range runs {
		all[i] = comm.Message{Rank: r.rank, Data: hostmem.Bytes(list[r.lo:r.hi])}
	}
	return all
}

// sendRecv sends the runs of one list and fills those of another.
func sendRecv[T work.Element](e Env, out []T, to []run, in []T, from []run) {
	if e.canSend() {
		e.Fail(e.Comm.Exchange(e.Context(), messages(out, to), messages(in, from), nil))
	}
}

// NoGhosts returns the space of l in which no rank has ghosts.
func (l Layout) NoGhosts() *Halo { return &Halo{Layout: l} }

// newHalo returns the space of l that has all the listed elements.
func (e Env) newHalo(l Layout, lists ...[]int64) *Halo {
	tmp := e.Sub()
	defer tmp.Close()
	n := 0
	for _, list := range lists {
		n += len(list)
	}
	all := work.Make[int64](tmp.Scope, n)[:0]
	if !e.canSend() {
		return l.NoGhosts()
	}
	for _, list := range lists {
		all = append(all, list...)
	}
	all = slices.DeleteFunc(all, l.owns)
	slices.Sort(all)
	all = slices.Compact(all)
	e.CheckEntries(l.LocalLen() + len(all))

	asked, given := make([]int32, e.Comm.Size()), make([]int32, e.Comm.Size())
	for _, g := range all {
		asked[l.owner(g)]++
	}
	if e.canSend() {
		e.Fail(e.Comm.AllToAll(e.Context(), hostmem.Bytes(asked), hostmem.Bytes(given)))
	}
	if e.Failed() {
		return l.NoGhosts()
	}
	s := &Halo{Layout: l, ghosts: work.Make[int64](e.Scope, len(all)), recvRuns: runs(asked), sendRuns: runs(given)}
	copy(s.ghosts, all)
	n = length(s.sendRuns)
	theirs := work.Make[int64](tmp.Scope, n)
	s.sendIndices, s.outgoing, s.staging = work.Make[int32](e.Scope, n), e.Vec(n), e.PinnedBytes(8*(n+len(all)))
	if sendRecv(e, all, s.recvRuns, theirs, s.sendRuns); e.Failed() {
		return l.NoGhosts()
	}
	for k, g := range theirs {
		s.sendIndices[k] = int32(g - l.First())
	}
	s.deviceIndices = e.placeInts(nil, s.sendIndices)
	staged := hostmem.Slice[float64](uint64(s.staging.Ptr), n+len(all))
	s.sends, s.receives = messages(staged[:n], s.sendRuns), messages(staged[n:], s.recvRuns)
	return s
}

// rangeHalo returns the space of l that has the elements from lo up to hi.
func (e Env) rangeHalo(l Layout, lo, hi int64) *Halo {
	tmp := e.Sub()
	defer tmp.Close()
	all := work.Make[int64](tmp.Scope, int(hi-lo))
	for k := range all {
		all[k] = lo + int64(k)
	}
	return e.newHalo(l, all)
}

// FullHalo returns the space of l in which each rank that owns anything has everything.
func (e Env) FullHalo(l Layout) *Halo {
	return e.rangeHalo(l, 0, int64(l.GlobalLen()*min(l.LocalLen(), 1)))
}

// Len is the number of own elements and ghosts.
func (s *Halo) Len() int { return s.LocalLen() + len(s.ghosts) }

// Global is the place of element i in the whole.
func (s *Halo) Global(i int32) int64 {
	if int(i) < s.LocalLen() {
		return s.First() + int64(i)
	}
	return s.ghosts[int(i)-s.LocalLen()]
}

// local undoes Global.
func (s *Halo) local(g int64) int32 {
	if s.owns(g) {
		return int32(g - s.First())
	}
	k, _ := slices.BinarySearch(s.ghosts, g)
	return int32(s.LocalLen() + k)
}

// isolated reports whether this rank has nothing to send or to receive.
func (s *Halo) isolated() bool { return len(s.sendRuns)+len(s.recvRuns) == 0 }

// Exchange brings the ghosts of v, which has s.Len elements, up to date.
func (e Env) Exchange(s *Halo, v ops.Vec) {
	if !s.isolated() && !e.Failed() {
		e.exchangeInto(s, v.Slice(s.LocalLen(), v.Len), v, nil)
	}
}

// WithGhosts returns v with its ghosts in s after it, to be read.
func (e Env) WithGhosts(s *Halo, v ops.Vec) ops.Vec {
	if s.isolated() {
		return v
	}
	long := e.Vec(s.Len())
	e.Copy(long, v)
	e.Exchange(s, long)
	return long
}

// exchangeInto fills ghosts from the other ranks' x, and calls meanwhile while that is under way.
func (e Env) exchangeInto(s *Halo, ghosts, x ops.Vec, meanwhile func() error) {
	staged := ops.Vec{Ptr: s.staging.Ptr, Len: s.outgoing.Len + ghosts.Len}
	e.Gather(s.outgoing, x, s.deviceIndices)
	if e.Copy(staged, s.outgoing); e.canSend() {
		// This also waits for the last exchange's copy out of the block.
		_, err := mr.HostBytes(e.Context(), e.Pinned, s.staging, e.Stream)
		e.Fail(err)
	}
	if e.canSend() {
		e.Fail(e.Comm.Exchange(e.Context(), s.sends, s.receives, meanwhile))
	}
	e.Copy(ghosts, staged.Slice(s.outgoing.Len, staged.Len))
}

// labelSpan is more labels than one rank can give out.
const labelSpan = 1 << 31

// FirstLabel is where this rank starts to number things whose Layout is not yet known.
func (e Env) FirstLabel() float64 { return float64(e.Comm.Rank()) * labelSpan }

// Localize takes labels of which this rank has given out count, from FirstLabel
// on. It returns a space of the things labelled, and changes each label that is
// not negative to its index there.
func (e Env) Localize(labels ops.Vec, count int) *Halo {
	l := e.NewLayout(count)
	s := l.NoGhosts()
	if e.Alone() {
		return s
	}
	tmp := e.Sub()
	defer tmp.Close()
	global := func(label float64) int64 { return l.starts[int64(label)/labelSpan] + int64(label)%labelSpan }
	foreign := work.Make[int64](tmp.Scope, labels.Len)[:0]
	tmp.Edit(labels, func(labels []float64) {
		for _, label := range labels {
			if label >= 0 && !l.owns(global(label)) {
				foreign = append(foreign, global(label))
			}
		}
		s = e.newHalo(l, foreign)
		for i, label := range labels {
			if label >= 0 {
				labels[i] = float64(s.local(global(label)))
			}
		}
	})
	return s
}
