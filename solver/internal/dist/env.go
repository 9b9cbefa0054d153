// Package dist spreads vectors and matrices over ranks, on top of kernels that
// know of one rank only.
//
// Each rank owns a run of the rows, which a [Layout] records. It numbers its own
// columns first, and after them the ghosts: the other ranks' columns that its
// rows touch, which a [Space] lists. With rows 4 to 7 of a tridiagonal matrix,
// say, its columns 0 to 3 are 4 to 7, and its columns 4 and 5 are 3 and 8. So
// every kernel sees an ordinary matrix with 32-bit indices, however long the whole is.
//
// Whatever here involves a Layout, a Space or a reduction is collective. A
// decision must therefore rest on figures that all ranks share, never on the
// length of a rank's own part, which may be zero. On one rank there are no ghosts,
// and nothing is copied or sent. On more, set-up renumbers and moves rows on the host.
package dist

import (
	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Backend is what all the algorithms of one instance share.
type Backend struct {
	ops.Kernels
	Stages ops.Stages
	Comm   comm.Comm
	// OnHost says that the kernels can work on set-up's own memory, and set-up on theirs.
	OnHost bool

	// Scratch is scratch for a reduction whose result is read at once.
	Scratch ops.Scalar
	host    [64]float64
}

// Env is a backend, and the scope that owns what is allocated through it. Its
// reductions cover all ranks, where those of ops.Kernels cover one.
type Env struct {
	*Backend
	*work.Scope
}

// NewEnv returns the root environment of an instance.
func NewEnv(s *work.Scope, b Backend) Env {
	e := Env{&b, s}
	e.Scratch = e.Vec(1).At(0)
	return e
}

// Sub returns an environment whose scope closes with e's, or sooner.
func (e Env) Sub() Env { return Env{e.Backend, e.Scope.Sub()} }

// Alone reports whether there is only one rank.
func (e Env) Alone() bool { return e.Comm.Size() == 1 }

// Vec returns a vector with no contents yet.
func (e Env) Vec(n int) ops.Vec { return ops.Vec{Ptr: e.DeviceBytes(8 * n), Len: n} }

// Vecs returns count vectors of n elements.
func (e Env) Vecs(count, n int) []ops.Vec {
	v := make([]ops.Vec, count)
	for i := range v {
		v[i] = e.Vec(n)
	}
	return v
}

// Filled returns a vector of n copies of value.
func (e Env) Filled(n int, value float64) ops.Vec {
	v := e.Vec(n)
	e.Fill(v, value)
	return v
}

// Copy sets the start of z to x.
func (e Env) Copy(z, x ops.Vec) { e.Memcpy(z.Ptr, x.Ptr, 8*x.Len) }

// Scale sets z = a·x.
func (e Env) Scale(z ops.Vec, a ops.Coef, x ops.Vec) { e.Axpby(z, a, x, ops.Coef{}, ops.Vec{}) }

// Axpy sets z += a·x.
func (e Env) Axpy(z ops.Vec, a ops.Coef, x ops.Vec) { e.Axpby(z, ops.Const(1), z, a, x) }

// place returns v on the device. from is the scope that holds v, if any; on the
// host device v may then change owners instead of being copied.
func place[T work.Element](e Env, from *work.Scope, v []T) device.Ptr {
	if len(v) == 0 || e.Failed() {
		return 0
	}
	if p := device.Ptr(hostmem.Addr(&v[0])); from != nil && e.Unified && e.Adopt(from, p) {
		return p
	}
	p := e.DeviceBytes(len(v) * hostmem.SizeOf[T]())
	e.Upload(p, hostmem.Bytes(v))
	return p
}

// PlaceVec returns v on the device. from is the scope that holds v, or nil.
func (e Env) PlaceVec(from *work.Scope, v []float64) ops.Vec {
	return ops.Vec{Ptr: place(e, from, v), Len: len(v)}
}

func (e Env) placeInts(from *work.Scope, v []int32) ops.Ints {
	return ops.Ints{Ptr: place(e, from, v), Len: len(v)}
}

// PlaceMatrix is PlaceVec for a matrix.
func (e Env) PlaceMatrix(from *work.Scope, a csr.Matrix) ops.Matrix {
	return ops.Matrix{
		Rows: a.Rows, Cols: a.Cols,
		Offsets: e.placeInts(from, a.Offsets), Columns: e.placeInts(from, a.Columns), Values: e.PlaceVec(from, a.Values),
	}
}

// PlaceGraph is PlaceVec for a graph.
func (e Env) PlaceGraph(from *work.Scope, g csr.Graph) ops.Graph {
	return ops.Graph{Matrix: e.PlaceMatrix(from, g.Matrix), Diagonal: e.PlaceVec(from, g.Diagonal), Marks: place(e, from, g.Marks), DenseRow: g.DenseRow}
}

// fetch returns the n values at p on the host: a copy in e's scope, or on the
// host device the values themselves.
func fetch[T work.Element](e Env, p device.Ptr, n int) []T {
	if n == 0 || e.Failed() {
		return nil
	}
	if e.OnHost {
		return hostmem.Slice[T](uint64(p), n)
	}
	v := work.Make[T](e.Scope, n)
	e.Download(hostmem.Bytes(v), p)
	return v
}

// putBack makes the device's values at p those of v, which fetch returned for p.
func putBack[T work.Element](e Env, p device.Ptr, v []T) {
	if !e.OnHost {
		e.Upload(p, hostmem.Bytes(v))
	}
}

// FetchVec returns v for the host to read.
func (e Env) FetchVec(v ops.Vec) []float64 { return fetch[float64](e, v.Ptr, v.Len) }

// FetchInts is FetchVec for indices.
func (e Env) FetchInts(v ops.Ints) []int32 { return fetch[int32](e, v.Ptr, v.Len) }

// FetchMatrix is FetchVec for a matrix. After a failure it has no rows.
func (e Env) FetchMatrix(a ops.Matrix) csr.Matrix {
	h := csr.Matrix{Rows: a.Rows, Cols: a.Cols, Offsets: e.FetchInts(a.Offsets), Columns: e.FetchInts(a.Columns), Values: e.FetchVec(a.Values)}
	if e.Failed() {
		return csr.Matrix{}
	}
	return h
}

// FetchGraph is FetchMatrix for a graph.
func (e Env) FetchGraph(g ops.Graph) csr.Graph {
	diagonal, marks := e.FetchVec(g.Diagonal), fetch[ops.Mark](e, g.Marks, g.Values.Len)
	return csr.Graph{Matrix: e.FetchMatrix(g.Matrix), Diagonal: diagonal, Marks: marks, DenseRow: g.DenseRow}
}

// Edit lets fn change v on the host, unless the job has failed.
func (e Env) Edit(v ops.Vec, fn func([]float64)) {
	tmp := e.Sub()
	defer tmp.Close()
	if h := tmp.FetchVec(v); !e.Failed() {
		fn(h)
		putBack(e, v.Ptr, h)
	}
}
