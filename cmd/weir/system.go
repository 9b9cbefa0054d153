package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/sparse/mtx"
)

// A system is this rank's share of what solve's flags say to solve.
type system struct {
	rows    int // of the whole
	a       sparse.Matrix
	b, x    []float64
	options []solver.MatrixOption
}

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

// buildProblem builds this rank's rows.
func (j *solveJob) buildProblem() (sparse.Matrix, error) {
	spec, ranks := j.problem, j.world.Size()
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
		return gallery.Part(key, n, j.world.Rank(), ranks)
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

// readMatrix returns this rank's rows, and of the file's other parts this rank's share.
// Each rank reads all of a file.
func (j *solveJob) readMatrix(ctx context.Context) (a sparse.Matrix, file *mtx.System, err error) {
	if j.path == "" {
		if a, err = j.buildProblem(); err != nil {
			return nil, nil, fmt.Errorf("--problem: %w", err)
		}
		return a, &mtx.System{}, nil
	}
	if file, err = readFile(ctx, j.console, j.path, mtx.Read); err != nil {
		return nil, nil, err
	}
	rows, cols := file.Matrix.Dims()
	if rows != cols {
		return nil, nil, fmt.Errorf("%s: the size line gives %d rows and %d columns, but only a square matrix can be solved", j.path, rows, cols)
	}
	if j.guess == "" && slices.ContainsFunc(file.Guess, func(v float64) bool { return v != 0 }) {
		j.warn(j.path, `x starts at zero; "--guess own" starts it at the file's guess`)
	}
	if j.world.Size() == 1 {
		return file.Matrix, file, nil
	}
	a, err = file.Matrix.Slice(j.share(rows, j.world.Rank()))
	return a, &mtx.System{RHS: j.own(file.RHS), Guess: j.own(file.Guess)}, err
}

// own returns this rank's share of v, which is nil only if v is.
func (j *solveJob) own(v []float64) []float64 {
	if lo, hi := j.share(len(v), j.world.Rank()); hi-lo < len(v) {
		return append([]float64{}, v[lo:hi]...)
	}
	return v
}

// rowSums sets b to A times ones.
func rowSums(b []float64, a sparse.Matrix) error {
	if part, ok := a.(*sparse.Rows); ok {
		a, _ = part.Compact()
	}
	_, cols := a.Dims()
	return a.MulVec(b, slices.Repeat([]float64{1}, cols))
}

func (j *solveJob) readSystem(ctx context.Context, rhsFromA bool) (system, error) {
	a, file, err := j.readMatrix(ctx)
	if err != nil {
		return system{}, err
	}
	own, rows := a.Dims()
	s := system{rows: rows, a: a, b: slices.Repeat([]float64{1}, own), x: make([]float64, own)}
	switch rhs := strings.ToLower(j.rhs); {
	case rhs == "" && file.RHS != nil:
		s.b = file.RHS
	case rhs == "a-ones", rhs == "" && rhsFromA:
		err = rowSums(s.b, a)
	case rhs != "" && rhs != "ones":
		s.b, err = j.readVector(ctx, "--rhs", j.rhs, rows)
	}
	if err != nil {
		return s, err
	}

	switch own := strings.EqualFold(j.guess, "own"); {
	case own && file.Guess == nil:
		err = errors.New("--guess own: the matrix comes with no first guess")
	case own:
		s.x = file.Guess
	case j.guess != "":
		s.x, err = j.readVector(ctx, "--guess", j.guess, rows)
	}
	if err != nil {
		return s, err
	}
	s.options, err = j.readSpaces(ctx, rows)
	return s, err
}

// readSpaces reads what the user knows of the matrix's null space.
func (j *solveJob) readSpaces(ctx context.Context, rows int) (options []solver.MatrixOption, err error) {
	if j.nearNullSpace != "" {
		vectors, err := j.readVectors(ctx, "--near-null-space", j.nearNullSpace, rows)
		if err != nil {
			return nil, err
		}
		options = append(options, solver.WithNearNullSpace(vectors...))
	}
	if strings.EqualFold(j.nullSpace, "constant") {
		options = append(options, solver.WithConstantNullSpace())
	} else if j.nullSpace != "" {
		vectors, err := j.readVectors(ctx, "--null-space", j.nullSpace, rows)
		if err != nil {
			return nil, err
		}
		options = append(options, solver.WithNullSpace(vectors...))
	}
	return options, nil
}

// readVectors returns this rank's share of each column of a file. A single row is one vector too.
func (j *solveJob) readVectors(ctx context.Context, flag, path string, rows int) ([][]float64, error) {
	a, err := readFile(ctx, j.console, path, mtx.ReadArray)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %w", flag, err)
	case len(a.Values) == rows && min(a.Rows, a.Cols) <= 1:
		return [][]float64{j.own(a.Values)}, nil
	case a.Rows != rows || len(a.Values) == 0:
		return nil, fmt.Errorf("%s %s: its size is %d×%d, but the matrix has %d rows", flag, path, a.Rows, a.Cols, rows)
	}
	var vectors [][]float64
	for v := range slices.Chunk(a.Values, rows) {
		vectors = append(vectors, j.own(v))
	}
	return vectors, nil
}

func (j *solveJob) readVector(ctx context.Context, flag, path string, rows int) ([]float64, error) {
	vectors, err := j.readVectors(ctx, flag, path, rows)
	if err != nil {
		return nil, err
	}
	if len(vectors) != 1 {
		return nil, fmt.Errorf("%s %s: it has %d columns, but a vector has one", flag, path, len(vectors))
	}
	return vectors[0], nil
}
