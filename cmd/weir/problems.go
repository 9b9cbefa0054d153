package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
)

var problems = map[string]struct {
	build              func(n int) (*sparse.CSR, error)
	dimensions, points float64 // of the grid and the stencil
}{
	"poisson2d": {gallery.Poisson2D, 2, 5},
	"poisson3d": {gallery.Poisson3D, 3, 7},
	"poisson27": {gallery.Poisson27, 3, 27},
	"aniso2d":   {gallery.Aniso2D, 2, 5},
}

func problemNames() []string { return slices.Sorted(maps.Keys(problems)) }

// buildProblem builds the rows that fall to one of so many ranks.
func buildProblem(spec string, rank, ranks int) (sparse.Matrix, error) {
	name, size, _ := strings.Cut(spec, ":")
	key := strings.ToLower(strings.TrimSpace(name))
	p, known := problems[key]
	if !known {
		return nil, fmt.Errorf("there is no problem %s, only %s", cite.Quote(name), strings.Join(problemNames(), ", "))
	}
	n, err := strconv.Atoi(strings.TrimSpace(size))
	if err != nil {
		return nil, fmt.Errorf("%s needs the number of points on a side, as in %s:100", cite.Quote(spec), name)
	}
	// Go cannot recover from running out of memory, so look first.
	const entryBytes = 12
	if need, have := math.Pow(float64(n), p.dimensions)*p.points*entryBytes/float64(ranks), hostBytes(); n > 0 && need > float64(have) {
		return nil, fmt.Errorf("the matrix of %s takes %.3g GiB, and this machine has %s", spec, need/(1<<30), byteSize(have))
	}
	if ranks > 1 {
		return gallery.Part(key, n, rank, ranks)
	}
	return p.build(n)
}

// hostBytes returns the size of this machine's memory, or no limit if that is unknown.
func hostBytes() int {
	d, err := device.Open("host")
	if err != nil {
		return math.MaxInt
	}
	defer func() { _ = d.Close() }() // nothing was made on it
	return cmp.Or(d.Info().TotalBytes, math.MaxInt)
}
