package dist

import (
	"cmp"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/local"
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

	deviceIndices   ops.Ints // sendIndices, on the device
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
func sendRecv[T work.Element](e *local.Env, out []T, to []run, in []T, from []run) {
	if canSend(e) {
		e.Fail(e.Comm.Exchange(e.Scope.Context(), messages(out, to), messages(in, from), nil))
	}
}

// NoGhosts returns the halo of l in which no rank has ghosts.
func (l Layout) NoGhosts() *Halo { return &Halo{Layout: l} }

// newHalo returns the halo of l that has all the listed elements.
func newHalo(e *local.Env, l Layout, lists ...[]int64) *Halo {
	tmp := e.Sub()
	defer tmp.Close()
	n := 0
	for _, list := range lists {
		n += len(list)
	}
	all := work.Make[int64](tmp.Scope, n)[:0]
	if !canSend(e) {
		return l.NoGhosts()
	}
	for _, list := range lists {
		all = append(all, list...)
	}
	all = slices.DeleteFunc(all, l.owns)
	slices.Sort(all)
	all = slices.Compact(all)
	e.Scope.CheckEntries(l.LocalLen() + len(all))

	asked, given := make([]int32, e.Comm.Size()), make([]int32, e.Comm.Size())
	for _, g := range all {
		asked[l.owner(g)]++
	}
	if canSend(e) {
		e.Fail(e.Comm.AllToAll(e.Scope.Context(), hostmem.Bytes(asked), hostmem.Bytes(given)))
	}
	if e.Failed() {
		return l.NoGhosts()
	}
	h := &Halo{Layout: l, ghosts: work.Make[int64](e.Scope, len(all)), recvRuns: runs(asked), sendRuns: runs(given)}
	copy(h.ghosts, all)
	n = length(h.sendRuns)
	theirs := work.Make[int64](tmp.Scope, n)
	h.sendIndices, h.outgoing, h.staging = work.Make[int32](e.Scope, n), e.Doubles(n), e.Scope.PinnedBytes(8*(n+len(all)))
	sendRecv(e, all, h.recvRuns, theirs, h.sendRuns)
	if e.Failed() {
		return l.NoGhosts()
	}
	for k, g := range theirs {
		h.sendIndices[k] = int32(g - l.First())
	}
	h.deviceIndices = e.PlaceInts(nil, h.sendIndices)
	staged := hostmem.Slice[float64](uint64(h.staging.Ptr), n+len(all))
	h.sends, h.receives = messages(staged[:n], h.sendRuns), messages(staged[n:], h.recvRuns)
	return h
}

// rangeHalo returns the halo of l that has the elements from lo up to hi.
func rangeHalo(e *local.Env, l Layout, lo, hi int64) *Halo {
	tmp := e.Sub()
	defer tmp.Close()
	all := work.Make[int64](tmp.Scope, int(hi-lo))
	for k := range all {
		all[k] = lo + int64(k)
	}
	return newHalo(e, l, all)
}

// FullHalo returns the halo of l in which each rank that owns anything has everything.
func FullHalo(e *local.Env, l Layout) *Halo {
	return rangeHalo(e, l, 0, int64(l.GlobalLen()*min(l.LocalLen(), 1)))
}

// Times is Layout.Times for a halo.
func (h *Halo) Times(e *local.Env, n int) *Halo {
	if n == 1 {
		return h
	}
	tmp := e.Sub()
	defer tmp.Close()
	ghosts := work.Make[int64](tmp.Scope, n*len(h.ghosts))
	for k := range ghosts {
		ghosts[k] = h.ghosts[k/n]*int64(n) + int64(k%n)
	}
	return newHalo(e, h.Layout.Times(n), ghosts)
}

// Len is the number of own elements and ghosts.
func (h *Halo) Len() int { return h.LocalLen() + len(h.ghosts) }

// Global is the place of element i in the whole.
func (h *Halo) Global(i int32) int64 {
	if int(i) < h.LocalLen() {
		return h.First() + int64(i)
	}
	return h.ghosts[int(i)-h.LocalLen()]
}

// compare orders two elements by their places in the whole.
func (h *Halo) compare(i, j int32) int { return cmp.Compare(h.Global(i), h.Global(j)) }

// index undoes Global.
func (h *Halo) index(g int64) int32 {
	if h.owns(g) {
		return int32(g - h.First())
	}
	k, _ := slices.BinarySearch(h.ghosts, g)
	return int32(h.LocalLen() + k)
}

// isolated reports whether this rank has nothing to send or to receive.
func (h *Halo) isolated() bool { return len(h.sendRuns)+len(h.recvRuns) == 0 }

// Exchange brings the ghosts of v, which has h.Len elements, up to date.
func Exchange(e *local.Env, h *Halo, v ops.Vec) {
	if !h.isolated() && !e.Failed() {
		exchangeInto(e, h, v.Slice(h.LocalLen(), v.Len), v, nil)
	}
}

// WithGhosts returns v with its ghosts in h after it, to be read.
func WithGhosts(e *local.Env, h *Halo, v ops.Vec) ops.Vec {
	if h.isolated() {
		return v
	}
	long := e.Vec(h.Len())
	e.Copy(long, v)
	Exchange(e, h, long)
	return long
}

// exchangeInto fills ghosts from the other ranks' x, and calls meanwhile while that is under way.
func exchangeInto(e *local.Env, h *Halo, ghosts, x ops.Vec, meanwhile func() error) {
	staged := ops.Vec{Ptr: h.staging.Ptr, Len: h.outgoing.Len + ghosts.Len}
	e.Kernels.Gather(h.outgoing, x, h.deviceIndices)
	e.Copy(staged, h.outgoing)
	if canSend(e) {
		// This also waits for the last exchange's copy out of the block.
		_, err := mr.HostBytes(e.Scope.Context(), e.Scope.Pinned, h.staging, e.Scope.Stream)
		e.Fail(err)
	}
	if canSend(e) {
		e.Fail(e.Comm.Exchange(e.Scope.Context(), h.sends, h.receives, meanwhile))
	}
	e.Copy(ghosts, staged.Slice(h.outgoing.Len, staged.Len))
}

// labelSpan is more labels than one rank can give out.
const labelSpan = 1 << 31

// FirstLabel is where this rank starts to number things whose Layout is not yet known.
func FirstLabel(rank int) float64 { return float64(rank) * labelSpan }

// Localize takes labels of which this rank has given out count, from FirstLabel
// on. It returns a halo of the things labelled, and changes each label that is
// not negative to its index there.
func Localize(e *local.Env, labels ops.Vec, count int) *Halo {
	l := NewLayout(e, count)
	h := l.NoGhosts()
	if e.Alone() {
		return h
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
		h = newHalo(e, l, foreign)
		for i, label := range labels {
			if label >= 0 {
				labels[i] = float64(h.index(global(label)))
			}
		}
	})
	return h
}
