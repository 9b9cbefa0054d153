package csr

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/ops"
)

// Orthonormalize is a step of modified Gram-Schmidt. It makes v a unit vector orthogonal
// to those in basis, and returns its length along that new direction. If v lay in
// their span, it and the length are zero. It adds v's part along each to parts. dot is the inner product.
func Orthonormalize(v []float64, basis [][]float64, parts []float64, dot func(x, y []float64) float64) float64 {
	before := math.Sqrt(dot(v, v))
	for range 2 { // a second sweep removes what rounding left behind
		for k, q := range basis {
			// v = v − (q·v)q
			part := dot(q, v)
			floats.AddScaled(v, -part, q)
			parts[k] += part
		}
	}
	after := math.Sqrt(dot(v, v))
	if !(after > ops.Dependent*before) {
		clear(v)
		return 0
	}
	floats.Scale(1/after, v)
	return after
}
