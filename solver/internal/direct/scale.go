package direct

import (
	"fmt"
	"math"

	"github.com/weir/weir/solver/internal/work"
)

// reciprocal is a power of two near 1/x, so that scaling by it rounds nothing. It is 1 for zero.
func reciprocal(x float64) float64 {
	if x == 0 {
		return 1
	}
	exponent := min(math.Float64bits(x*math.Sqrt2)>>52, 2045)
	return math.Float64frombits((2046 - exponent) << 52)
}

// equilibrate returns scales that bring the largest entry of each row and column near 1. A general
// matrix has its rows scaled first, and then its columns, starting from the given scales if there are any.
func equilibrate(s *work.Scope, a Matrix, symmetric bool, start []float64) (rowScale, colScale []float64) {
	if symmetric {
		scale := equilibrateSymmetric(s, a)
		return scale, scale
	}
	n := a.Rows()
	rowScale, colScale = work.Make[float64](s, n), work.Filled(s, n, 0.0)
	for i := int32(0); int(i) < n && !s.Poll(int(i)); i++ {
		columns, values := a.entries(i)
		rowScale[i] = reciprocal(rowMax(s, &a, i, start))
		for k, j := range columns {
			colScale[j] = max(colScale[j], rowScale[i]*math.Abs(values[k]))
		}
	}
	for j, most := range colScale {
		colScale[j] = reciprocal(most)
	}
	return rowScale, colScale
}

// rowMax is the largest entry of row i, after scaling the columns if there are scales. It fails the job unless all are finite.
func rowMax(s *work.Scope, a *Matrix, i int32, colScale []float64) (most float64) {
	columns, values := a.entries(i)
	for k, v := range values {
		size := math.Abs(v)
		if !(size <= math.MaxFloat64) {
			s.Fail(fmt.Errorf("the entry in row %d and column %d is %v", i, columns[k], v))
			return 0
		}
		if colScale != nil {
			size *= colScale[columns[k]]
		}
		if size > most {
			most = size
		}
	}
	return most
}

// equilibrateSymmetric is the method of Bunch, J. ACM 18, 1971: each row in turn gets the largest scale that leaves
// its diagonal, and its entries in the rows before it, at most 1. A definite matrix thus gets a unit diagonal.
// The rows whose diagonal says nothing of their scale, such as constraints, go last.
func equilibrateSymmetric(s *work.Scope, a Matrix) []float64 {
	scale := work.Filled(s, a.Rows(), 0.0)
	tmp := s.Sub()
	defer tmp.Close()
	unit := work.Filled(tmp, a.Rows(), 0.0) // the scale that would make each diagonal entry 1
	for i := int32(0); int(i) < a.Rows() && !s.Poll(int(i)); i++ {
		if d := diagonal(&a, i); d != 0 {
			unit[i] = 1 / math.Sqrt(d)
		}
	}
	for i := int32(0); int(i) < a.Rows() && !s.Poll(int(i)); i++ {
		u := unit[i]
		if u == 0 {
			continue
		}
		unit[i] = 0
		coupling := u * rowMax(s, &a, i, unit) // the largest |aᵢⱼ|/√|aᵢᵢaⱼⱼ|, which is below 1 in a definite matrix
		unit[i] = u
		switch {
		case coupling > 0 && coupling <= 1:
			scale[i] = reciprocal(1 / u)
		case coupling > 0 && coupling*threshold <= 1, u*u*rowMax(s, &a, i, nil)*threshold <= 1:
			scale[i] = reciprocal(max(1/u, rowMax(s, &a, i, scale)))
		}
	}
	for i := int32(0); int(i) < a.Rows() && !s.Poll(int(i)); i++ {
		if scale[i] == 0 {
			most := rowMax(s, &a, i, scale)
			if most == 0 {
				most = math.Sqrt(rowMax(s, &a, i, nil))
			}
			scale[i] = reciprocal(max(most, math.Sqrt(diagonal(&a, i))))
		}
	}
	return scale
}

// diagonal is the magnitude of aᵢᵢ.
func diagonal(a *Matrix, i int32) float64 {
	columns, values := a.entries(i)
	for k, j := range columns {
		if j == i {
			return math.Abs(values[k])
		}
	}
	return 0
}

// judgeDiagonal reports whether some scaled diagonal entry is poor, in that it would fail as a pivot. It is hopeless
// if its row has no large entry in the column of a good pivot either, whose elimination would fill it in.
func judgeDiagonal(s *work.Scope, a Matrix, rowScale, colScale []float64) (poor, hopeless bool) {
	good := work.Make[bool](s, a.Rows())
	for i := int32(0); int(i) < a.Rows() && !s.Poll(int(i)); i++ {
		good[i] = diagonal(&a, i)*rowScale[i]*colScale[i] >= threshold
	}
	for i := int32(0); int(i) < a.Rows() && !s.Poll(int(i)) && !hopeless; i++ {
		if good[i] {
			continue
		}
		poor, hopeless = true, true
		columns, values := a.entries(i)
		for k, j := range columns {
			if good[j] && math.Abs(values[k])*rowScale[i]*colScale[j] >= diagonalThreshold {
				hopeless = false
			}
		}
	}
	return poor, hopeless
}
