//go:build linux && cgo

package main

import "C"

import (
	"math/cmplx"
	"slices"

	"github.com/weir/weir/sparse"
)

// The properties that a matrix can have.
const (
	symmetricPattern = 1 << iota
	symmetric        // A = Aᵀ exactly, pattern included
	dominant         // |aᵢᵢ| ≥ Σ|aᵢⱼ| over j ≠ i, in every row
)

// entry returns the k-th stored value of a matrix from whole.
func entry(parts []*sparse.CSR, k int) complex128 {
	if len(parts) == 1 {
		return complex(parts[0].Values()[k], 0)
	}
	return complex(parts[0].Values()[k], parts[1].Values()[k])
}

func propertiesOf(parts []*sparse.CSR) int {
	has := symmetricPattern | symmetric | dominant
	offsets, columns := parts[0].Offsets(), parts[0].Columns()
	for i := range int32(len(offsets) - 1) {
		var diagonal, others float64
		for k := int(offsets[i]); k < int(offsets[i+1]); k++ {
			j, value := columns[k], entry(parts, k)
			if j == i {
				diagonal = cmplx.Abs(value)
				continue
			}
			others += cmplx.Abs(value)
			if at, found := slices.BinarySearch(columns[offsets[j]:offsets[j+1]], i); !found {
				has &^= symmetricPattern | symmetric
			} else if entry(parts, int(offsets[j])+at) != value {
				has &^= symmetric
			}
		}
		if diagonal < others {
			has &^= dominant
		}
	}
	return has
}

// answer stores at each address whether the matrix has that property. It is collective.
func answer(h handle, questions map[int]address) code {
	return with(h, func(m *matrix) error {
		has := []float64{0}
		err := together(m.ranks, func() error {
			parts, err := m.whole(nil)
			if err != nil {
				return err
			} else if parts != nil {
				has[0] = float64(propertiesOf(parts))
			}
			return m.ranks.Max(ctx, has)
		})
		if err != nil {
			return err
		}
		for property, out := range questions {
			setInt("the place for an answer", out, min(int(has[0])&property, 1))
		}
		return nil
	})
}

//export AMGX_matrix_check_symmetry
func AMGX_matrix_check_symmetry(h handle, pattern, values address) code {
	return answer(h, map[int]address{symmetricPattern: pattern, symmetric: values})
}

//export AMGX_matrix_check_diag_dominant
func AMGX_matrix_check_diag_dominant(h handle, out address) code {
	return answer(h, map[int]address{dominant: out})
}
