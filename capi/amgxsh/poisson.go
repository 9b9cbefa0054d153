//go:build linux && cgo

package main

import "C"

import (
	"cmp"

	"github.com/weir/weir/sparse"
)

// poisson7 returns one rank's box of the seven-point Laplacian. Boxes, and the points of each, go x first.
func poisson7(t scalar, rank int, box, boxes [3]int) blockCSR {
	split := func(i int, sides [3]int) [3]int {
		return [3]int{i % sides[0], i / sides[0] % sides[1], i / sides[0] / sides[1]}
	}
	n, corner := box[0]*box[1]*box[2], split(rank, boxes)
	a := blockCSR{bx: 1, by: 1, offsets: make([]int32, 1, n+1), columns: make([]int32, 0, 7*n)}
	values := make([]float64, 7*n*t.parts())
	add := func(point [3]int, value float64) {
		owner, within := 0, 0
		for axis := 2; axis >= 0; axis-- {
			if point[axis] < 0 || point[axis] >= box[axis]*boxes[axis] {
				return
			}
			owner, within = owner*boxes[axis]+point[axis]/box[axis], within*box[axis]+point[axis]%box[axis]
		}
		values[len(a.columns)*t.parts()] = value
		a.columns = append(a.columns, int32(owner*n+within))
	}
	for i := range n {
		p := split(i, box)
		x, y, z := corner[0]*box[0]+p[0], corner[1]*box[1]+p[1], corner[2]*box[2]+p[2]
		for k, point := range [...][3]int{{x, y, z - 1}, {x, y - 1, z}, {x - 1, y, z}, {x, y, z}, {x + 1, y, z}, {x, y + 1, z}, {x, y, z + 1}} {
			add(point, [...]float64{-1, -1, -1, 6, -1, -1, -1}[k])
		}
		a.offsets = append(a.offsets, int32(len(a.columns)))
	}
	a.values = narrow(t, values[:len(a.columns)*t.parts()])
	return a
}

//export AMGX_generate_distributed_poisson_7pt
func AMGX_generate_distributed_poisson_7pt(h, hb, hx handle, _depth, _rings, nx, ny, nz, px, py, pz int32) code {
	return with(h, func(m *matrix) error {
		ranks := m.r.ranks
		var rows blockCSR
		var l layout
		err := together(ranks, func() error {
			b, x, err := vectorPair(m.resident, hb, hx)
			n := float64(nx) * float64(ny) * float64(nz) // which cannot overflow
			switch {
			case err != nil:
				return err
			case min(px, py, pz) < 1 || float64(px)*float64(py)*float64(pz) != float64(ranks.Size()):
				return invalidf("%d×%d×%d boxes are not one for each of the %d ranks", px, py, pz, ranks.Size())
			case min(nx, ny, nz) < 1 || n*float64(max(7, ranks.Size())) > sparse.MaxSize:
				return invalidf("a box cannot have %d×%d×%d points", nx, ny, nz)
			}
			for _, side := range [...]int32{nx, ny, nz, px, py} {
				if err := agree(ranks, "the grid", int(side)); err != nil {
					return err
				}
			}
			all := ones(m.mode.vector, int(n))
			if err := cmp.Or(b.set(1, all), x.set(1, all)); err != nil {
				return err
			}
			rows = poisson7(m.mode.matrix, ranks.Rank(), [3]int{int(nx), int(ny), int(nz)}, [3]int{int(px), int(py), int(pz)})
			l, _, err = newLayout(ranks, rows)
			return err
		})
		if err != nil {
			return err
		}
		return m.assignGlobal(rows, l)
	})
}
