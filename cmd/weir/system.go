package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/sparse"
)

// A system is this rank's share of what solve's flags say to solve.
type system struct {
	a    *matrix
	b, x vectors // as many of each; x is complex if anything is
}

func (j *solveJob) readSystem(ctx context.Context, settings amgx.File) (s system, err error) {
	if s.a, err = j.readMatrix(ctx); err != nil {
		return s, err
	}
	if s.b, err = j.readRHS(ctx, s.a, settings.RHSFromA); err != nil {
		return s, err
	}
	if s.x, err = j.readGuess(ctx, s.a, len(s.b.re)); err != nil {
		return s, err
	}
	if !s.x.isComplex() && (s.a.im != nil || s.b.isComplex()) {
		s.x.im = filled(len(s.x.re[0]), len(s.x.re), 0)
	}
	if j.precision == "float32" && slices.ContainsFunc(slices.Concat(s.b.re, s.b.im, s.x.re, s.x.im), overflowsSingle) {
		return s, errors.New("--precision float32: b or the guess has a value too large for it")
	}
	single := j.precision != "float64"
	err = s.a.chooseType(s.x.isComplex(), single)
	if err == nil && single && (rounds(s.a.re) || rounds(s.a.im)) {
		j.warn(s.a.name, "its entries are rounded to single precision, and the residual is that of the rounded matrix")
	}
	return s, err
}

func overflowsSingle(v []float64) bool {
	return slices.ContainsFunc(v, func(x float64) bool { return math.Abs(x) > math.MaxFloat32 })
}

// rounds reports whether single precision would change an entry.
func rounds(a sparse.Matrix) bool {
	return slices.ContainsFunc(stored(a).Values(), func(x float64) bool { return float64(float32(x)) != x })
}

func (j *solveJob) readRHS(ctx context.Context, a *matrix, fromA bool) (vectors, error) {
	switch rhs := strings.ToLower(j.rhs); {
	case rhs == "" && a.rhs.re != nil:
		return a.rhs, nil
	case rhs == "a-ones", rhs == "" && fromA:
		return vectors{rowSums(a.re), rowSums(a.im)}, nil
	case rhs == "", rhs == "ones":
		own, _ := a.re.Dims()
		return vectors{re: filled(own, 1, 1)}, nil
	}
	return j.readVectors(ctx, "--rhs", j.rhs, a.rows)
}

// rowSums returns A times ones as one column, or nil if there is no A.
func rowSums(a sparse.Matrix) [][]float64 {
	if a == nil {
		return nil
	}
	rows, cols := stored(a).Dims()
	sums := filled(rows, 1, 0)
	_ = stored(a).MulVec(sums[0], filled(cols, 1, 1)[0]) // the sizes are its own
	return sums
}

// readGuess returns so many first guesses. A lone one serves every right-hand side.
func (j *solveJob) readGuess(ctx context.Context, a *matrix, count int) (x vectors, err error) {
	switch own := strings.EqualFold(j.guess, "own"); {
	case j.guess == "":
		if slices.ContainsFunc(slices.Concat(slices.Concat(a.guess.re, a.guess.im)...), func(v float64) bool { return v != 0 }) {
			j.warn(j.path, `x starts at zero; "--guess own" starts it at the file's guess`)
		}
		rows, _ := a.re.Dims()
		return vectors{re: filled(rows, count, 0)}, nil
	case own && a.guess.re == nil:
		return x, errors.New("--guess own: the matrix comes with no first guess")
	case own:
		x = a.guess
	default:
		if x, err = j.readVectors(ctx, "--guess", j.guess, a.rows); err != nil {
			return x, err
		}
	}
	if len(x.re) == 1 && count > 1 {
		x = vectors{slices.Repeat(x.re, count), slices.Repeat(x.im, count)}.slice(0, len(x.re[0]))
	}
	if len(x.re) != count {
		return x, fmt.Errorf("--guess %s: it has %d columns, and b has %d", j.guess, len(x.re), count)
	}
	return x, nil
}
