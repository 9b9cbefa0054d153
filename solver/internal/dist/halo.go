package dist

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/hostmem"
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

	deviceIndices ops.Ints // sendIndices, on the device
	outgoing      ops.Vec
	route         *route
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
	h.sendIndices, h.outgoing, h.route = work.Make[int32](e.Scope, n), e.Doubles(n), newRoute(e, h.sendRuns, h.recvRuns, 8)
	if !e.Failed() {
		exchange(e, messages(all, h.recvRuns), messages(theirs, h.sendRuns), nil)
	}
	if e.Failed() {
		return l.NoGhosts()
	}
	for k, g := range theirs {
		h.sendIndices[k] = int32(g - l.First())
	}
	h.deviceIndices = e.PlaceInts(nil, h.sendIndices)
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

// Exchange brings the ghosts of v, which has h.Len elements in double precision, up to date.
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
	e.Kernels.Gather(h.outgoing, x, h.deviceIndices)
	h.route.move(e, ghosts.Ptr, h.outgoing.Ptr, meanwhile)
}
