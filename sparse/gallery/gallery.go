// Package gallery builds the model problems that multigrid solvers are measured
// on. Each is a stencil on a grid of n points a side, numbered with x running
// fastest, with the Dirichlet boundary eliminated and no scaling by the mesh
// width. All are symmetric and positive definite.
//
// A grid whose matrix would have more than sparse.MaxSize entries is refused
// before anything is allocated.
package gallery

import (
	"math"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/internal/csr"
)

// Poisson2D returns the five-point Laplacian (4, −1) with n² rows.
func Poisson2D(n int) (*sparse.CSR, error) { return whole("poisson2d", n) }

// Poisson3D returns the seven-point Laplacian (6, −1) with n³ rows.
func Poisson3D(n int) (*sparse.CSR, error) { return whole("poisson3d", n) }

// Aniso2D returns five-point anisotropic diffusion with n² rows: 2.002 on the
// diagonal, −1 along x and −0.001 along y.
func Aniso2D(n int) (*sparse.CSR, error) { return whole("aniso2d", n) }

// Poisson27 returns the 27-point Laplacian (26, −1) with n³ rows.
func Poisson27(n int) (*sparse.CSR, error) { return whole("poisson27", n) }

// Part builds only one rank's share of a problem, whose name is that of its
// function in lower case. Of N rows in all, rank r has those from r·N/ranks up to
// (r+1)·N/ranks, rounded down. The limit on entries applies to each share.
func Part(name string, n, rank, ranks int) (*sparse.Rows, error) {
	g, err := newGrid(name, n)
	if err != nil {
		return nil, err
	}
	if rank < 0 || rank >= ranks {
		return nil, errs.Invalid("there is no rank %d among %d", rank, ranks)
	}
	most := math.Ceil(g.rows()/float64(ranks)) * float64(len(g.stencil))
	if most > sparse.MaxSize || g.rows()*float64(ranks) > 1<<62 {
		return nil, errs.Invalid("a grid of %d a side gives each of %d ranks up to %.3g entries, over the limit of %d", n, ranks, most, sparse.MaxSize)
	}
	total := n * n * g.depth
	lo, hi := rank*total/ranks, (rank+1)*total/ranks
	offsets, columns, values := build[int64](g, lo, hi, int(most))
	names, short := csr.Compact(columns)
	a := csr.Arrays{Rows: hi - lo, Cols: len(names), Offsets: offsets, Columns: short, Values: values}
	return (*sparse.Rows)(csr.AdoptRows(total, csr.Adopt(a, nil), names)), nil
}

func whole(name string, n int) (*sparse.CSR, error) {
	g, err := newGrid(name, n)
	if err != nil {
		return nil, err
	}
	var entries float64 // exact within the limit, and cannot overflow beyond it
	for _, p := range g.stencil {
		entries += float64(n-p.x*p.x) * float64(n-p.y*p.y) * float64(g.depth-p.z*p.z)
	}
	if entries > sparse.MaxSize {
		return nil, errs.Invalid("a grid of %d a side gives %.3g entries, over the limit of %d", n, entries, sparse.MaxSize)
	}
	a := csr.Arrays{Rows: int(g.rows()), Cols: int(g.rows())}
	a.Offsets, a.Columns, a.Values = build[int32](g, 0, a.Rows, int(entries))
	return (*sparse.CSR)(csr.Adopt(a, nil)), nil
}

// A point is a neighbour at most one step away along each axis. A stencil lists
// its points in the order of the unknowns, so rows come out sorted.
type point struct {
	x, y, z int
	value   float64
}

// star returns the stencil that couples along the axes only. On a flat grid the
// points along z fall outside, and so drop out.
func star(centre, x, y, z float64) []point {
	return []point{{0, 0, -1, z}, {0, -1, 0, y}, {-1, 0, 0, x}, {0, 0, 0, centre}, {1, 0, 0, x}, {0, 1, 0, y}, {0, 0, 1, z}}
}

func box() []point {
	all := make([]point, 27)
	for k := range all {
		all[k] = point{k%3 - 1, k/3%3 - 1, k/9 - 1, -1}
	}
	all[13].value = 26
	return all
}

// A grid is n×n×depth points.
type grid struct {
	n, depth int
	stencil  []point
}

func newGrid(name string, n int) (grid, error) {
	if n < 1 {
		return grid{}, errs.Invalid("a grid needs at least 1 point a side, not %d", n)
	}
	switch name {
	case "poisson2d":
		return grid{n, 1, star(4, -1, -1, 0)}, nil
	case "aniso2d":
		return grid{n, 1, star(2.002, -1, -0.001, 0)}, nil
	case "poisson3d":
		return grid{n, n, star(6, -1, -1, -1)}, nil
	case "poisson27":
		return grid{n, n, box()}, nil
	}
	return grid{}, errs.Invalid("there is no problem %.60q, only aniso2d, poisson27, poisson2d and poisson3d", name)
}

// rows cannot overflow.
func (g grid) rows() float64 { return float64(g.n) * float64(g.n) * float64(g.depth) }

// build makes the rows from lo up to hi, which have at most so many entries.
func build[T int32 | int64](g grid, lo, hi, entries int) (offsets []int32, columns []T, values []float64) {
	offsets, columns, values = make([]int32, 1, hi-lo+1), make([]T, 0, entries), make([]float64, 0, entries)
	for n, row := g.n, lo; row < hi; row++ {
		x, y, z := row%n, row/n%n, row/n/n
		for _, p := range g.stencil {
			if i, j, k := x+p.x, y+p.y, z+p.z; inside(i, n) && inside(j, n) && inside(k, g.depth) {
				columns = append(columns, T((k*n+j)*n+i))
				values = append(values, p.value)
			}
		}
		offsets = append(offsets, int32(len(columns)))
	}
	return offsets, columns, values
}

func inside(i, n int) bool { return uint(i) < uint(n) }
