package coarsen

import (
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// multipass returns Stüben's prolongator for aggressive coarsening, given p, which
// has the coarse points' rows. Each pass gives weights to the points that have
// strong connections to points which already have some. It runs on the host.
func multipass(e *local.Env, on ops.Graph, s *dist.Halo, p dist.Matrix) dist.Matrix {
	g := e.FetchGraph(on)
	for last := e.Sub(); ; {
		next := e.Sub()
		long := dist.WithGhostRows(next, p, s)
		known := next.FetchMatrix(long.Matrix)
		var more atomic.Int32
		g.Each(e.Scope, func(_, lo, hi int) {
			for i := lo; i < hi && more.Load() == 0; i++ {
				if known.Len(i) == 0 && reached(&g, &known, i) != 0 {
					more.Store(1)
				}
			}
		})
		if dist.SumInt(e, int(more.Load())) == 0 {
			next.Close()
			return p
		}
		tmp := e.Sub()
		p = long.With(next.PlaceMatrix(tmp.Scope, csr.Build(tmp.Scope, g.Rows, known.Cols, 2*g.MeanLen(), func(r *csr.Accumulator, i int) {
			multipassRow(r, &g, &known, i)
		})))
		tmp.Close()
		last.Close()
		last = next
	}
}

// reached is the sum of i's strong connections to rows of p that are not empty.
func reached(g *csr.Graph, p *csr.Matrix, i int) (sum float64) {
	columns, values, marks := g.MarkedRow(i)
	for k, j := range columns {
		if marks[k] != 0 && p.Len(int(j)) > 0 {
			sum += values[k]
		}
	}
	return sum
}

// multipassRow makes row i of the pass after p.
func multipassRow(r *csr.Accumulator, g *csr.Graph, p *csr.Matrix, i int) {
	if p.Len(i) > 0 {
		r.AddRow(1, p, i)
		return
	}
	known, all := reached(g, p, i), 0.0
	if known == 0 {
		return
	}
	columns, values, marks := g.MarkedRow(i)
	for k, j := range columns {
		if int(j) != i && !g.IsDirichlet(int(j)) {
			all += values[k]
		}
		if marks[k] != 0 {
			r.AddRow(values[k]/known, p, int(j))
		}
	}
	r.Scale(-all / g.Diagonal[i])
}
