package ops_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// onHost returns the matrix with these columns in its rows, and room for more entries. Each value is minus its column.
func onHost(s *work.Scope, rows [][]int32, room int) ops.Matrix {
	all := slices.Concat(rows...)
	offsets, columns, values := work.Filled[int32](s, len(rows)+1, 0), work.Make[int32](s, len(all)+room+1), work.Make[float64](s, len(all)+room+1)
	for i, row := range rows {
		offsets[i+1] = offsets[i] + int32(len(row))
	}
	for k, j := range all {
		columns[k], values[k] = j, -float64(j)
	}
	return ops.Matrix{
		Rows: len(rows), Cols: 200, Offsets: ops.Ints{Ptr: pointer(offsets), Len: len(offsets)},
		Columns: ops.Ints{Ptr: pointer(columns), Len: len(all)}, Values: ops.Vec{Ptr: pointer(values), Len: len(all)},
	}
}

func pointer[T any](v []T) device.Ptr { return device.Ptr(hostmem.Addr(&v[0])) }

func TestASpliceInPlaceEqualsACopyAndOutlivesItsOperand(t *testing.T) {
	runOn(t, testenv.Host(t), false, false, func(l *lab) {
		rows := func(n, least, most int) (all [][]int32) {
			for range n {
				row := make([]int32, least+l.IntN(most-least+1))
				for k := range row {
					row[k] = l.Int32N(100)
				}
				all = append(all, row)
			}
			return all
		}
		contents := func(m ops.Matrix) []any {
			return []any{
				m.Rows, m.Cols, hostmem.Slice[int32](uint64(m.Offsets.Ptr), m.Offsets.Len),
				append([]int32{}, hostmem.Slice[int32](uint64(m.Columns.Ptr), m.Columns.Len)...),
				append([]float64{}, hostmem.Slice[float64](uint64(m.Values.Ptr), m.Values.Len)...),
			}
		}
		const trials = 300
		inPlace := 0
		for range trials {
			s := l.scope.Direct()
			owner, own := s.Sub(), 1+l.IntN(8)
			n := own + l.IntN(4)
			var at []int32
			for i := range n {
				if l.IntN(3) == 0 {
					at = append(at, int32(i))
				}
			}
			a, b := onHost(owner, rows(own, 0, 3), l.IntN(20)), onHost(s, rows(len(at), 2, 5), 0)
			places, by := onHost(s, [][]int32{at}, 0).Columns, ops.Renumbering{Own: ops.Range{Hi: 100}, Shift: 7}
			want := l.Splice(s, n, a, by, places, b)
			got := l.Stages.(ops.Splicer).SpliceInPlace(s, owner, n, a, by, places, b)
			if got.Values.Ptr == a.Values.Ptr {
				inPlace++
			}
			owner.Close()
			require.Equal(t, contents(want), contents(got))
			s.Close()
		}
		require.InDelta(t, trials/2, inPlace, trials*0.4, "both ways should be common")
	})
}
