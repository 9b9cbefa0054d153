package local

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// These functions move data between the device and the parts of a set-up that run on the host.

// place returns v on the device. from is the scope that holds v, if any; on the
// host device v may then change owners instead of being copied.
func place[T work.Element](e *Env, from *work.Scope, v []T) device.Ptr {
	if len(v) == 0 || e.Failed() {
		return 0
	}
	if p := device.Ptr(hostmem.Addr(&v[0])); from != nil && e.Scope.Unified && e.Scope.Adopt(from, p) {
		return p
	}
	p := e.Scope.DeviceBytes(len(v) * hostmem.SizeOf[T]())
	e.Kernels.Upload(p, hostmem.Bytes(v))
	return p
}

// PlaceVec returns v on the device. from is the scope that holds v, or nil.
func (e *Env) PlaceVec(from *work.Scope, v []float64) ops.Vec {
	return ops.Vec{Ptr: place(e, from, v), Len: len(v)}
}

// PlaceInts is PlaceVec for indices.
func (e *Env) PlaceInts(from *work.Scope, v []int32) ops.Ints {
	return ops.Ints{Ptr: place(e, from, v), Len: len(v)}
}

// PlaceMatrix is PlaceVec for a matrix.
func (e *Env) PlaceMatrix(from *work.Scope, a csr.Matrix) ops.Matrix {
	return ops.Matrix{
		Rows: a.Rows, Cols: a.Cols, Block: a.Block,
		Offsets: e.PlaceInts(from, a.Offsets), Columns: e.PlaceInts(from, a.Columns), Values: e.PlaceVec(from, a.Values),
	}
}

// PlaceGraph is PlaceVec for a graph.
func (e *Env) PlaceGraph(from *work.Scope, g csr.Graph) ops.Graph {
	return ops.Graph{Matrix: e.PlaceMatrix(from, g.Matrix), Diagonal: e.PlaceVec(from, g.Diagonal), Marks: place(e, from, g.Marks), DenseRow: g.DenseRow}
}

// fetch returns the n values at p on the host: a copy in e's scope, or on the
// host device the values themselves.
func fetch[T work.Element](e *Env, p device.Ptr, n int) []T {
	if n == 0 || e.Failed() {
		return nil
	}
	if e.OnHost {
		return hostmem.Slice[T](uint64(p), n)
	}
	v := work.Make[T](e.Scope, n)
	e.Kernels.Download(hostmem.Bytes(v), p)
	return v
}

// PutBack makes the device's values at p those of v, which a Fetch returned for p.
func PutBack[T work.Element](e *Env, p device.Ptr, v []T) {
	if !e.OnHost {
		e.Kernels.Upload(p, hostmem.Bytes(v))
	}
}

// FetchVec returns v for the host to read.
func (e *Env) FetchVec(v ops.Vec) []float64 { return fetch[float64](e, v.Ptr, v.Len) }

// FetchInts is FetchVec for indices.
func (e *Env) FetchInts(v ops.Ints) []int32 { return fetch[int32](e, v.Ptr, v.Len) }

// FetchMatrix is FetchVec for a matrix. After a failure it has no rows.
func (e *Env) FetchMatrix(a ops.Matrix) csr.Matrix {
	h := csr.Matrix{Rows: a.Rows, Cols: a.Cols, Block: a.Block, Offsets: e.FetchInts(a.Offsets), Columns: e.FetchInts(a.Columns), Values: e.FetchVec(a.Values)}
	if e.Failed() {
		return csr.Matrix{}
	}
	return h
}

// FetchPattern is FetchMatrix without the values.
func (e *Env) FetchPattern(a ops.Matrix) csr.Matrix {
	h := csr.Matrix{Rows: a.Rows, Cols: a.Cols, Offsets: e.FetchInts(a.Offsets), Columns: e.FetchInts(a.Columns)}
	if e.Failed() {
		return csr.Matrix{}
	}
	return h
}

// PlaceColouring is PlaceVec for a colouring.
func (e *Env) PlaceColouring(from *work.Scope, c csr.Colouring) ops.Colouring {
	return ops.Colouring{Of: e.PlaceInts(from, c.Of), Classes: csr.Classes(c, e.PlaceInts(from, c.Rows).Slice)}
}

// FetchGraph is FetchMatrix for a graph.
func (e *Env) FetchGraph(g ops.Graph) csr.Graph {
	diagonal, marks := e.FetchVec(g.Diagonal), fetch[ops.Mark](e, g.Marks, g.Values.Len)
	return csr.Graph{Matrix: e.FetchMatrix(g.Matrix), Diagonal: diagonal, Marks: marks, DenseRow: g.DenseRow}
}

// Edit lets fn change v on the host, unless the job has failed.
func (e *Env) Edit(v ops.Vec, fn func([]float64)) {
	tmp := e.Sub()
	defer tmp.Close()
	h := tmp.FetchVec(v)
	if !e.Failed() {
		fn(h)
		PutBack(e, v.Ptr, h)
	}
}
