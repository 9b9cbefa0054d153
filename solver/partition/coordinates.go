package partition

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir/weir/internal/hostmem"
)

type point [3]float64

// compareAlong orders points by one axis, and those of a plane by the others.
func compareAlong(axis int, p, q point) int {
	return cmp.Or(cmp.Compare(p[axis], q[axis]), cmp.Compare(p[(axis+1)%3], q[(axis+1)%3]), cmp.Compare(p[(axis+2)%3], q[(axis+2)%3]))
}

// byCoordinates is recursive coordinate bisection (Berger and Bokhari, 1987). All ranks find the same cuts in a sample of the nodes.
func byCoordinates(ctx context.Context, n nodes, axes [][]float64) ([]int32, error) {
	at := func(v int) (p point) {
		for k, axis := range axes {
			p[k] = axis[v]
		}
		return p
	}
	every, count := n.spacing()
	sample := make([]point, count)
	n.sample(every, func(v, run int) { sample[run] = at(v) })
	if err := n.comm.Sum(ctx, hostmem.As[float64](sample)); err != nil {
		return nil, err
	}
	root, owners := bisectPoints(sample, 0, n.comm.Size()), make([]int32, n.own())
	for v := range owners {
		owners[v] = root.owner(at(v))
	}
	return owners, nil
}

// A region is a rank's, or else is cut in two.
type region struct {
	rank         int32
	axis         int
	cut          point // the first of above
	below, above *region
}

// bisectPoints shares some points among the ranks from first on, by cuts across the longest side.
func bisectPoints(points []point, first, ranks int) *region {
	r := &region{rank: int32(first)}
	if ranks == 1 || len(points) == 0 {
		return r
	}
	longest := 0.0
	for axis := range len(point{}) {
		compare := func(p, q point) int { return cmp.Compare(p[axis], q[axis]) }
		if side := slices.MaxFunc(points, compare)[axis] - slices.MinFunc(points, compare)[axis]; side > longest {
			r.axis, longest = axis, side
		}
	}
	slices.SortFunc(points, func(p, q point) int { return compareAlong(r.axis, p, q) })
	half := len(points) * (ranks / 2) / ranks
	r.cut = points[half]
	r.below, r.above = bisectPoints(points[:half], first, ranks/2), bisectPoints(points[half:], first+ranks/2, ranks-ranks/2)
	return r
}

func (r *region) owner(p point) int32 {
	for r.below != nil {
		if compareAlong(r.axis, p, r.cut) < 0 {
			r = r.below
		} else {
			r = r.above
		}
	}
	return r.rank
}
