package ops

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/work"
)

// Kernels queues work on one instance's stream. Errors go to the instance's
// work.Job, after which nothing more is queued.
//
// Reductions add up in an order fixed by the operands' sizes, and give zero for
// no elements. Outputs need no earlier contents. An output may be the very same
// Vec as an input, except as the x of an SpMV. Only ToSELL and Diagonal allocate.
//
// A kernel's vectors have one precision, but a diagonal d is always F64. Reductions
// are summed in double precision. Only ToSELL, UpdateSELL and Diagonal take block matrices.
type Kernels interface {
	// Upload copies to the device. src is free on return.
	Upload(dst device.Ptr, src []byte)
	// Download copies from the device, and waits.
	Download(dst []byte, src device.Ptr)
	// Read is Download for a few numbers, at the least latency.
	Read(dst []float64, src Vec)
	// Memcpy copies between two places, on the device or pinned, that do not overlap.
	Memcpy(dst, src device.Ptr, size int)

	// Convert sets z = x, where one is in single precision and the other in double.
	Convert(z, x Vec)
	// Fill sets each real number of x to v.
	Fill(x Vec, v float64)
	// FillRandom sets xᵢ = (2·Random(first+i) − 1)·√|dᵢ|. d may be absent.
	FillRandom(x Vec, first int64, d Vec)
	// Gather sets zᵢ = x[indexᵢ], or zero if that index is negative. z is F64.
	Gather(z, x Vec, index Ints)
	// Axpby sets z = a·x + b·y. y may be absent.
	Axpby(z Vec, a Coef, x Vec, b Coef, y Vec)
	// PointwiseMul sets z = k·d∘x, element by element.
	PointwiseMul(z Vec, k float64, d, x Vec)
	// Dot sets dst = x·y = Σx̄ᵢyᵢ.
	Dot(dst Scalar, x, y Vec)
	// AxpyDot sets z += a·x, and then dst = y·z. a must not refer to dst.
	AxpyDot(dst Scalar, z Vec, a Coef, x, y Vec)
	// Asum sets dst = Σ|xᵢ|.
	Asum(dst Scalar, x Vec)
	// Amax sets dst = max |xᵢ|, counting NaN as infinite.
	Amax(dst Scalar, x Vec)

	// ToSELL copies a's first cols columns into s. If single, it may round the values
	// to 24 bits, provided that none loses more than that to float32's range.
	ToSELL(s *work.Scope, a Matrix, cols int, single bool) SELL
	// UpdateSELL gives p, which is not single, the values of a, which has the pattern that p was made from.
	UpdateSELL(p SELL, a Matrix)
	// SpMV sets y = b + k·Ax. b may be absent.
	SpMV(y, b Vec, k float64, a SELL, x Vec)
	// SpMVDot sets y = Ax, and dst to the real part of x·y.
	SpMVDot(dst Scalar, y Vec, a SELL, x Vec)
	// Relax sets y = keep·x + old·y + ω·d∘(b − Ax). y is not read if old is zero.
	Relax(y Vec, keep, old, omega float64, d, b Vec, a SELL, x Vec)
	// SpMM does several products, of one type and on distinct vectors, in one pass over a.
	SpMM(a SELL, products []Product)
	// SpMVRows sets yᵢ += k·dᵢ·(Ax)ᵣ for each row r of a, where i = rowsᵣ. d may be absent, and x is F64.
	SpMVRows(y Vec, rows Ints, k float64, d Vec, a Matrix, x Vec)
	// Substitute is a step of a triangular solve. It sets xᵢ −= (Ax)ᵢ for each i in rows.
	// None of those rows of a has an entry in any of those columns.
	Substitute(rows Ints, a Matrix, x Vec)
	// Clamp brings the magnitude of s's real part to between least and most.
	Clamp(s Scalar, least, most float64)

	// The remaining kernels are for F64 alone.

	// Gemv sets y = Mx, for M stored by rows.
	Gemv(y, m, x Vec)

	// Diagonal sets dᵢ = aᵢᵢ or, if l1, Σⱼ|aᵢⱼ| with the sign of aᵢᵢ.
	Diagonal(d Vec, a Matrix, l1 bool)
	// Reciprocal sets dᵢ = 1/dᵢ or, where that is not finite, 0; and dst to the
	// first such place, as an encoded BadDiagonal.
	Reciprocal(dst Scalar, d Vec)
	// ToWeights sets dᵢ = 1/dᵢ or, if root, 1/√|dᵢ|; and 1 where that is not finite.
	ToWeights(d Vec, root bool)
	// Validate sets dst to the first defect in a, encoded. It trusts only a's lengths.
	Validate(dst Scalar, a Matrix)
}

// Product is the operands of an SpMV or, if it has a D, of a Relax with ω = −K.
type Product struct {
	Y, B, D, X   Vec
	K, Keep, Old float64
}

// Sweeper is an optional ability of Kernels: a triangular solve in the order of the rows, which is serial.
type Sweeper interface {
	// Sweep is Substitute for each row in turn, from the first or, if backward, from the last.
	Sweep(a Matrix, x Vec, backward bool)
}

// Unpacker is an optional ability of Kernels, which saves keeping a matrix beside its SELL.
type Unpacker interface {
	// FromSELL undoes ToSELL, but for its rounding. It may leave out zeros, and share a's memory.
	FromSELL(s *work.Scope, a SELL) Matrix
}

// Viewer is an optional ability of Kernels, which saves a copy of a matrix.
type Viewer interface {
	// View returns a's first cols columns where they lie, so it sees any change of a's values.
	// Its SpMV is slower than that of a copy by ToSELL.
	View(a Matrix, cols int) SELL
}
