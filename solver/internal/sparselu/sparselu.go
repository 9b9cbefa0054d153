// Package sparselu makes a method of package direct. One rank gathers the matrix and factors it on
// the host, and each solve takes the residual there and the correction back.
package sparselu

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/pbnjay/memory"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/direct"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// ErrOverBudget is the error, on every rank, of a factorisation that was not started because of its cost.
var ErrOverBudget = linop.UnsuitableError("the factorisation would take too long, or over half of the host's memory")

// LU is a factored matrix.
type LU struct {
	// Entries counts the values in the factors, and Nullity the pivots that were zero.
	Entries, Nullity int

	a               *linop.Assembled
	gather, scatter *dist.Halo
	factors         *direct.Factors // on the rank that has gathered
}

// Factor fails the job with ErrOverBudget if it would take more than maxFlops, unless that is zero.
// If a is singular, the result solves any system that has a solution.
func Factor(e *local.Env, a *linop.Assembled, maxFlops float64) *LU {
	lu, tmp := &LU{a: a}, e.Sub()
	defer tmp.Close()
	lu.gather, lu.scatter = dist.OnOneRank(e, a.Layout())
	o := direct.Options{Symmetric: a.Properties().Symmetric, MaxFlops: maxFlops, Singular: a.IsCoarse()}
	whole := dist.WithGhostRows(tmp, a.CSR.Scalar(tmp), lu.gather)
	err := e.Scope.Try(func() {
		if lu.scatter.LocalLen() > 0 {
			lu.factors = factor(e.Scope, inOrder(tmp, whole), o)
		}
	})
	// With a budget the caller has other methods, so all ranks must hear of a want of memory at this step.
	declined := errors.Is(err, ErrOverBudget) || maxFlops > 0 && errors.Is(err, errs.ErrOutOfMemory)
	if !declined {
		e.Fail(err)
	}
	if dist.Any(e, declined) {
		e.Fail(ErrOverBudget)
	}
	if lu.factors != nil {
		lu.Entries, lu.Nullity = lu.factors.Entries, lu.factors.Nullity
	}
	lu.Entries, lu.Nullity = dist.SumInt(e, lu.Entries), dist.SumInt(e, lu.Nullity)
	return lu
}

// inOrder returns a gathered matrix on the host, with the columns numbered as in the whole.
func inOrder(e *local.Env, a dist.Matrix) direct.Matrix {
	h := e.FetchMatrix(a.Matrix)
	if !e.Alone() {
		columns := work.Make[int32](e.Scope, len(h.Columns))
		for k := range columns {
			columns[k] = int32(a.Halo.Global(h.Columns[k]))
		}
		h.Columns = columns
	}
	return direct.Matrix{Pattern: direct.Pattern{Offsets: h.Offsets, Columns: h.Columns}, Values: h.Values}
}

// factor allows for zero pivots only once it has met one, since that takes more of the small ones for zero.
func factor(s *work.Scope, a direct.Matrix, o direct.Options) (f *direct.Factors) {
	own := s.Sub()
	err := s.Try(func() {
		an, host := direct.Analyse(own, a, o), memory.TotalMemory()
		switch {
		case s.Failed():
		case an == nil || o.MaxFlops > 0 && host > 0 && uint64(an.Bytes) > host/2:
			s.Fail(ErrOverBudget)
		case host > 0 && uint64(an.Bytes) > host:
			s.Fail(fmt.Errorf("%w: sparse LU would need %s, and the host has %s", errs.ErrOutOfMemory, humanize.IBytes(uint64(an.Bytes)), humanize.IBytes(host)))
		default:
			f = direct.Factor(own, an, a)
		}
	})
	if err == nil {
		return f
	}
	own.Close()
	if _, singular := errors.AsType[*direct.SingularError](err); singular && !o.Singular {
		o.Singular = true
		return factor(s, a, o)
	}
	s.Fail(err)
	return nil
}

// New is a method.Factory for the step x += A⁻¹(b − Ax).
func (lu *LU) New(e *local.Env) method.Stepper {
	n := lu.a.Rows
	// On the rank that gathers, long is the whole vector. On the others it is their part, first as their own and then as ghosts.
	long, y := e.Doubles(lu.gather.Len()), e.Vec(n)
	var onHost []float64
	if !e.OnHost && lu.factors != nil {
		onHost = work.Make[float64](e.Scope, long.Len)
	}
	return method.Correction(e, lu.a, 1, linop.Func(func(r ops.Vec) ops.Vec {
		e.Copy(long, r)
		dist.Exchange(e, lu.gather, long)
		if lu.factors != nil {
			lu.solve(e, long, onHost)
		}
		dist.Exchange(e, lu.scatter, long)
		e.Copy(y, long.Slice(0, n))
		return y
	}))
}

// solve sets v = A⁻¹v. On a GPU that passes through onHost.
func (lu *LU) solve(e *local.Env, v ops.Vec, onHost []float64) {
	if e.OnHost {
		onHost = e.FetchVec(v)
	} else {
		e.Kernels.Download(hostmem.Bytes(onHost), v.Ptr)
	}
	if !e.Failed() {
		lu.factors.Solve(onHost, onHost)
		local.PutBack(e, v.Ptr, onHost)
	}
}
