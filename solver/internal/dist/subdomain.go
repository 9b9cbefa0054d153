package dist

import (
	"slices"

	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// maxOverlap is the most times its own rows that the mean rank's subdomain may have.
const maxOverlap = 5

// A Subdomain is a rank's rows and those of other ranks that lie near them, in the order of the whole.
type Subdomain struct {
	halo  *Halo // of the scalar rows
	below int   // how many ghosts come before the own rows
}

// NewSubdomain takes in up to so many layers of a's neighbouring rows. It returns the subdomain's rows of a, with their entries in
// out. A column beyond the rows stands for any that is outside. It returns nil if even one layer would be too large.
func NewSubdomain(e, out *local.Env, a Matrix, layers int) (*Subdomain, ops.Matrix) {
	tmp := e.Sub()
	defer tmp.Close()
	var rows *Halo
	wide := a
	for k := 0; k < layers && SumInt(e, wide.Halo.Len()) <= maxOverlap*a.Layout.GlobalLen(); k++ {
		rows = wide.Halo
		wide = WithGhostRows(tmp, a, rows)
	}
	if rows == nil || e.Failed() {
		return nil, a.Matrix
	}
	own, n := rows.LocalLen(), a.Block.Rows()
	below, _ := slices.BinarySearch(rows.ghosts, rows.First())
	order, to := work.Make[int32](tmp.Scope, rows.Len()), work.Make[int32](tmp.Scope, len(wide.Halo.ghosts))
	for i := range order {
		switch {
		case i < below:
			order[i] = int32(own + i)
		case i < below+own:
			order[i] = int32(i - below)
		default:
			order[i] = int32(i)
		}
	}
	for j := range to {
		switch k, inside := slices.BinarySearch(rows.ghosts, wide.Halo.ghosts[j]); {
		case !inside:
			to[j] = int32(rows.Len() + j)
		case k < below:
			to[j] = int32(k)
		default:
			to[j] = int32(own + k)
		}
	}
	m := e.Stages.SelectRows(out.Scope, wide.Matrix, tmp.PlaceInts(nil, order))
	e.Stages.Renumber(m.Columns, ops.Renumbering{Own: ops.Range{Hi: own}, Shift: below, To: tmp.PlaceInts(nil, to)})
	m.Cols = m.Rows + len(to)
	scalars := rows.Times(tmp, n)
	return &Subdomain{newHalo(e, scalars.Layout, scalars.ghosts), below * n}, m
}

// Len is the number of scalar rows.
func (s *Subdomain) Len() int { return s.halo.Len() }

// Ghosts is how many of those are other ranks'.
func (s *Subdomain) Ghosts() int { return len(s.halo.ghosts) }

// Own is this rank's part of a vector on the subdomain.
func (s *Subdomain) Own(long ops.Vec) ops.Vec { return long.Slice(s.below, s.below+s.halo.LocalLen()) }

// Extend sets long to x on the whole subdomain. scratch has a double for each of the Ghosts.
func (s *Subdomain) Extend(e *local.Env, long, x, scratch ops.Vec) {
	if !s.halo.isolated() && !e.Failed() {
		exchangeInto(e, s.halo, scratch, x, nil)
	}
	e.Copy(long, scratch.Slice(0, s.below))
	e.Copy(s.Own(long), x)
	e.Copy(long.Slice(s.below+x.Len, long.Len), scratch.Slice(s.below, scratch.Len))
}
