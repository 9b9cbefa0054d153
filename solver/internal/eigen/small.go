package eigen

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/solver/internal/csr"
)

// smallBasis is orthonormal vectors on the host, real or complex. A complex one has its parts side by side.
type smallBasis struct {
	parts   int
	vectors [][]float64
	span    [][]float64 // each of them and, if complex, i times it: a real basis of their span
}

// add makes v orthonormal to the basis and adds it, unless no more than least of it is left.
func (b *smallBasis) add(v []float64, least float64) bool {
	if csr.Orthonormalize(v, b.span, make([]float64, len(b.span)), floats.Dot) <= least {
		return false
	}
	b.vectors, b.span = append(b.vectors, v), append(b.span, v)
	if b.parts == 2 {
		turned := make([]float64, len(v))
		for i := 0; i < len(v); i += 2 {
			turned[i], turned[i+1] = -v[i+1], v[i]
		}
		b.span = append(b.span, turned)
	}
	return true
}

// hermitianEigen takes the upper triangle of an n×n matrix. It returns the eigenvalues, rising, and the first count
// eigenvectors. A complex matrix is solved in its real form, which has each pair twice: as v and as iv.
// If the matrix is not finite the values are NaN.
func hermitianEigen(upper []complex128, n, parts, count int) (values []float64, basis smallBasis) {
	h, sound := mat.NewSymDense(n*parts, nil), true
	for i := range n {
		for j, v := range upper[:n-i] {
			j += i
			sound = sound && v*0 == 0
			h.SetSym(i*parts, j*parts, real(v))
			if parts == 2 {
				h.SetSym(2*i+1, 2*j+1, real(v))
			}
			if parts == 2 && j > i {
				h.SetSym(2*i, 2*j+1, -imag(v))
				h.SetSym(2*i+1, 2*j, imag(v))
			}
		}
		upper = upper[n-i:]
	}
	var eigen mat.EigenSym
	var vectors mat.Dense
	if !sound || !eigen.Factorize(h, true) {
		return slices.Repeat([]float64{math.NaN()}, count), smallBasis{vectors: slices.Repeat([][]float64{make([]float64, n*parts)}, count), parts: parts}
	}
	eigen.VectorsTo(&vectors)
	basis.parts = parts
	for k, value := range eigen.RawValues() {
		if len(basis.vectors) == count || basis.add(mat.Col(nil, k, &vectors), 0.05) {
			values = append(values, value)
		}
	}
	return values, basis
}
