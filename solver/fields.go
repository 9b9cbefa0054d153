package solver

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/split"
	"github.com/weir/weir/solver/internal/work"
)

// maxFields bounds a field split, each of whose fields takes a pass over the matrix to set up.
const maxFields = 64

// FieldSplitConfig holds the settings of FieldSplit.
type FieldSplitConfig struct {
	// By defaults to ByComponent if there are Components. Otherwise it is the first of
	// ByIndex, ByComponent and ByDiagonal that the system has the means for.
	By Partition `json:"by,omitzero"`
	// Components lists, for each field, its components of a node. The default is a field for each.
	Components [][]int `json:"components,omitzero"`
	// Composition defaults to Multiplicative, but to Schur for ByDiagonal.
	Composition Composition `json:"composition,omitzero"`
	// Solvers has the method for each field in turn. One that is left out is a cycle of AMG. But the Schur
	// complement gets Jacobi, as suits Stokes flow, unless the first field is like a mass matrix, as in Darcy flow.
	Solvers []Config `json:"solvers,omitzero"`
}

// Partition names a way to divide the unknowns into fields.
type Partition string

// The partitions.
const (
	ByIndex     Partition = "index"     // as WithFields gives them
	ByComponent Partition = "component" // by their places in a block
	// ByDiagonal has two fields, as a saddle-point system does. The second is the rows whose
	// diagonal is zero, or has the less common sign.
	ByDiagonal Partition = "diagonal"
)

// Composition names a way to combine the fields' solvers.
type Composition string

// The compositions.
const (
	Multiplicative Composition = "multiplicative" // block Gauss-Seidel: each field sees the corrections of those before it
	Additive       Composition = "additive"       // block Jacobi, which is symmetric if the solvers are
	// Schur is for two fields. It solves for the second with A₁₁ − A₁₀·diag(A₀₀)⁻¹·A₀₁, and then for the first.
	Schur Composition = "schur"
)

// CPRConfig holds the settings of CPR.
type CPRConfig struct {
	// Component is the pressure's place in a block, from 0.
	Component int `json:"component,omitzero"`
	// Pressure solves for the pressure. The default is a cycle of AMG.
	Pressure *Config `json:"pressure,omitzero"`
	// Smoother then works on the whole system. The default is ILU0: in Natural order on the host, and Multicolour on a GPU.
	Smoother *Config `json:"smoother,omitzero"`
}

// WithFields gives the rows of each field, for FieldSplit, which Auto then chooses. Each row is in exactly
// one. On several ranks, each lists its own rows, counting from its first. There may be up to 64 fields.
func WithFields(rows ...[]int32) SetupOption {
	return func(s *system) { s.fieldRows, s.hasFields = rows, true }
}

// WithFieldPreconditioner has m, which applies an approximate inverse to vectors of one field's rows in rising order,
// take the place of that field's solver. Under Schur, field 1's stands for the inverse of the Schur complement.
func WithFieldPreconditioner(field int, m Operator) SetupOption {
	return func(s *system) { s.fieldOperators = append(s.fieldOperators, fieldOperator{field, m}) }
}

type fieldOperator struct {
	field int
	op    Operator
}

// checkFields is system.check for the options above.
func (s system) checkFields(solver *Solver) error {
	for _, f := range s.fieldOperators {
		switch {
		case errs.Missing(f.op):
			return invalidf("set-up: nil preconditioner for field %d", f.field)
		case f.op == Operator(solver):
			return invalidf("set-up: a solver cannot be its own preconditioner")
		}
	}
	switch uses := s.hasFields || s.fieldOperators != nil; {
	case s.hasFields && (len(s.fieldRows) < 1 || len(s.fieldRows) > maxFields):
		return invalidf("set-up: there may be 1 to %d fields, not %d", maxFields, len(s.fieldRows))
	case uses && (s.hasPreconditioner || cmp.Or(s.other, s.matrix).assembled == nil):
		return invalidf("set-up: fields need a preconditioner that is built from an assembled matrix")
	case uses && !solver.config.splitsFields() && (solver.config.Method != Auto || solver.config.Preconditioner != nil || !s.hasFields):
		return invalidf("set-up: fields need %s as the method or its preconditioner, or WithFields under %s", FieldSplit, Auto)
	}
	return nil
}

// splitsFields reports whether c, or a preconditioner inside it, is a field split.
func (c Config) splitsFields() bool {
	return c.Method == FieldSplit || c.Preconditioner != nil && c.Preconditioner.splitsFields()
}

// placeFields takes the system's lists of rows onto the device.
func (s *Solver) placeFields() {
	sys, e := &s.system, s.lasting
	e.Scope.Clear()
	if !sys.hasFields {
		return
	}
	tmp := e.Sub()
	defer tmp.Close()
	of := work.Filled[int32](tmp.Scope, sys.matrix.Rows(), -1)
	for f, rows := range sys.fieldRows {
		for k := 0; k < len(rows) && !e.Scope.Poll(k); k++ {
			switch i := rows[k]; {
			case i < 0 || int(i) >= len(of):
				e.Fail(invalidf("set-up: field %d has row %d, and the matrix has %d rows", f, i, len(of)))
			case of[i] >= 0:
				e.Fail(invalidf("set-up: row %d is in field %d and again in field %d", i, of[i], f))
			default:
				of[i] = int32(f)
			}
		}
	}
	if i := slices.Index(of, -1); i >= 0 {
		e.Fail(invalidf("set-up: row %d is in no field", i))
	}
	sys.fields = new(split.Label(e, len(sys.fieldRows), len(of), sys.matrix.scalar.Parts(), func(i int) int { return int(of[i]) }))
	sys.fieldRows = nil
}

// fieldSplit gives what the user said of fields to the first split that it meets.
func (b *builder) fieldSplit(c FieldSplitConfig, a *linop.Assembled) method.Factory[method.Stepper] {
	e, tmp, given, operators := b.e, b.e.Sub(), b.fields, b.fieldOperators
	defer tmp.Close()
	b.fields, b.fieldOperators = nil, nil
	size := a.BlockSize() / a.Parts

	var fields split.Fields
	switch {
	case c.By == ByIndex && given == nil:
		e.Fail(invalidf("set-up: a field split by %s needs WithFields", ByIndex))
	case c.By == ByIndex || c.By == "" && given != nil:
		fields = *given
	case c.By == ByComponent || c.By == "" && size > 1:
		if c.Components == nil {
			for k := range size {
				c.Components = append(c.Components, []int{k})
			}
		}
		if all := slices.Concat(c.Components...); len(all) != size || slices.Max(all) >= size {
			e.Fail(invalidf("set-up: the fields have the components %v, and the block size is %d", c.Components, size))
		}
		fields = split.ByComponent(tmp, a, c.Components)
	default:
		fields, c.Composition = split.ByDiagonal(tmp, a), cmp.Or(c.Composition, Schur)
	}
	if c.Composition == Schur && fields.Count != 2 {
		e.Fail(invalidf("set-up: %s takes two fields, and there are %d", Schur, fields.Count))
	}
	if len(c.Solvers) > fields.Count {
		e.Fail(invalidf("set-up: there are %d solvers for %d fields", len(c.Solvers), fields.Count))
	}
	for f := range operators {
		if f < 0 || f >= fields.Count {
			e.Fail(invalidf("set-up: there is a preconditioner for field %d, and the fields are 0 to %d", f, fields.Count-1))
		}
	}

	how := map[Composition]split.Composition{Additive: split.Additive, Schur: split.Schur}[c.Composition]
	// If A₀₀ is near its diagonal, the approximate Schur complement is near the true one. If not, only its diagonal is of use.
	nearDiagonal := false
	return split.New(e, a, fields, how, func(f int, part *linop.Assembled) split.Solver {
		if _, given := operators[1]; f == 0 && c.Composition == Schur && len(c.Solvers) < 2 && !given {
			nearDiagonal = part.Properties().Positive+part.Properties().Negative == part.GlobalRows && part.JacobiSpread() >= narrowSpectrum
		}
		solver := resolvedInner(Config{Method: AMG})
		switch user, ok := operators[f]; {
		case ok:
			return user.preconditioner(part.Rows)
		case f < len(c.Solvers):
			solver = &c.Solvers[f]
		case f == 1 && c.Composition == Schur && !nearDiagonal:
			solver = resolvedInner(Config{Method: Jacobi})
		}
		return b.preconditioner(solver, matrixProblem(part))
	}).New
}

func (b *builder) cpr(c CPRConfig, a *linop.Assembled) method.Factory[method.Stepper] {
	if size := a.BlockSize() / a.Parts; size == 1 || c.Component >= size {
		b.e.Fail(invalidf("set-up: %s needs blocks that have a component %d among others, and the block size is %d", CPR, c.Component, size))
		return nil
	}
	whole := b.preconditioner(cmp.Or(c.Smoother, resolvedInner(*incomplete(b.e))), matrixProblem(a))
	return split.CPR(b.e, a, c.Component, func(p *linop.Assembled) split.Solver { return b.preconditioner(c.Pressure, matrixProblem(p)) }, whole).New
}
