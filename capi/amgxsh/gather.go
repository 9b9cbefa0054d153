//go:build linux && cgo

package main

// The whole of a matrix on rank 0, to be written or examined.

import (
	"cmp"
	"slices"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/sparse"
)

// gather returns, on rank 0, all ranks' elements in turn.
func gather[T any](ranks comm.Comm, mine []T) ([]T, error) {
	if ranks.Size() == 1 {
		return mine, nil
	}
	counts, err := allGather(ranks, len(mine))
	if err != nil {
		return nil, err
	}
	var pieces [][]T
	var receives []comm.Message
	if ranks.Rank() == 0 {
		for rank, n := range counts {
			pieces = append(pieces, make([]T, n))
			receives = append(receives, comm.Message{Rank: rank, Data: foreign.Reinterpret[byte](pieces[rank])})
		}
	}
	err = ranks.Exchange(ctx, []comm.Message{{Data: foreign.Reinterpret[byte](mine)}}, receives, nil)
	return slices.Concat(pieces...), err
}

// whole returns, on rank 0, the real and any imaginary part of m as scalars. Block row i
// of the layout becomes row names[i], unless that is nil. It runs inside together.
func (m *matrix) whole(names []int32) (parts []*sparse.CSR, err error) {
	if err := m.checkSolvable(); err != nil {
		return nil, err
	}
	size, t := int32(m.rows.bx), m.mode.matrix
	n := m.total * int(size)
	if n > sparse.MaxSize {
		return nil, invalidf("the matrix has %d rows, and one rank can hold %d", n, sparse.MaxSize)
	}
	var rows, columns []int32
	var values []float64
	for b := range m.rows.blocks(t, m.first) {
		if names != nil {
			b.row, b.column = names[b.row], names[b.column]
		}
		for k := range size * size {
			rows, columns = append(rows, b.row*size+k/size), append(columns, b.column*size+k%size)
		}
		values = append(values, b.values...)
	}
	rows, rowsErr := gather(m.ranks, rows)
	columns, columnsErr := gather(m.ranks, columns)
	values, err = gather(m.ranks, values)
	if err = cmp.Or(rowsErr, columnsErr, err); err != nil || m.ranks.Rank() != 0 {
		return nil, err
	}
	for _, values := range splitParts(t, values) {
		part, err := sparse.FromTriplets(n, n, rows, columns, values)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// wholeVector is whole for a vector. One that is nil, or is empty on every rank, has no parts.
func (m *matrix) wholeVector(name string, v *vector, names []int32) (parts [2][]float64, err error) {
	var mine []float64
	if v != nil {
		if mine, err = v.get(); err != nil {
			return parts, err
		}
	}
	lengths, err := allGather(m.ranks, len(mine))
	if err != nil || slices.Max(lengths) == 0 {
		return parts, err
	}
	if err := m.checkVector(name, cmp.Or(v, &vector{})); err != nil {
		return parts, err
	}
	all, err := gather(m.ranks, mine)
	if err != nil || m.ranks.Rank() != 0 {
		return parts, err
	}
	named, size := slices.Clone(all), m.rows.bx*m.mode.vector.parts()
	for place, i := range names {
		copy(named[int(i)*size:], all[place*size:][:size])
	}
	copy(parts[:], splitParts(m.mode.vector, named))
	return parts, nil
}

// splitParts returns the real parts of v, which is as widen has it, and then any imaginary ones.
func splitParts(t scalar, v []float64) [][]float64 {
	if t.parts() == 1 {
		return [][]float64{v}
	}
	re, im := make([]float64, len(v)/2), make([]float64, len(v)/2)
	for i := range re {
		re[i], im[i] = v[2*i], v[2*i+1]
	}
	return [][]float64{re, im}
}
