package solver

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/stream"
)

// Operator is a linear operator of the user's: a matrix-free system for NewOperator, or a
// preconditioner for WithPreconditioner. A *Matrix is one, and so is a *Solver that is set up.
type Operator interface {
	// Apply sets y = Ax by work that it queues on s. The vectors are this rank's rows. They do
	// not overlap, and are lent only for the call. y has no contents yet, and x must not be changed.
	//
	// Apply may call the instance that is applying it: from its own goroutine, or from any
	// other with ctx. An error or a panic ends the solve on every rank.
	Apply(ctx context.Context, y, x Vector, s *stream.Stream) error
}

// HostOperator returns the Operator that calls fn to set y = Ax in host memory. On a GPU it copies
// both vectors, and waits for the device. y starts as zeros. fn must neither change x nor keep the slices.
func HostOperator(fn func(y, x []float64) error) Operator {
	if fn == nil {
		return nil
	}
	return &hostOperator{fn: fn}
}

type hostOperator struct {
	fn     func(y, x []float64) error
	copies sync.Pool // of *[]float64, for GPUs
}

func (h *hostOperator) Apply(ctx context.Context, y, x Vector, s *stream.Stream) error {
	return hold(ctx, s, []Vector{y, x}, func(v []ops.Vec) error {
		y, x := v[0], v[1]
		if s.Device().Info().Host {
			out := hostmem.Slice[float64](uint64(y.Ptr), y.Len)
			clear(out)
			return h.fn(out, hostmem.Slice[float64](uint64(x.Ptr), x.Len))
		}
		room, _ := h.copies.Get().(*[]float64)
		if room == nil || len(*room) != y.Len+x.Len {
			room = new(make([]float64, y.Len+x.Len))
		}
		defer h.copies.Put(room)
		out, in := (*room)[:y.Len:y.Len], (*room)[y.Len:]
		clear(out)
		if err := s.Download(ctx, hostmem.Bytes(in), x.Ptr); err != nil {
			return err
		}
		if err := h.fn(out, in); err != nil {
			return err
		}
		return s.Upload(ctx, y.Ptr, hostmem.Bytes(out))
	})
}

// NewOperator returns the matrix-free system that op multiplies by, of which this rank has so many
// rows. It borrows op, and calls it only from the instance's calls. The Krylov methods need nothing
// more. Multigrid and the other preconditioners need WithPreconditionerMatrix.
func (r *Resources) NewOperator(ctx context.Context, rows int, op Operator, o ...MatrixOption) (*Matrix, error) {
	return r.newMatrix(ctx, o, func(m *Matrix) {
		e := m.env
		switch {
		case errs.Missing(op):
			e.Fail(invalidf("nil operator"))
		case rows < 0 || rows > sparse.MaxSize:
			e.Fail(invalidf("an operator cannot have %d rows; the most on one rank is %d", rows, sparse.MaxSize))
		default:
			m.options.settleBlockSize(e, rows)
			m.op = &userOperator{callback{r, op, "operator"}, m.newLayout(rows), e.Vec(rows)}
		}
	})
}

// Apply sets y = Ax, in the order of s. The vectors must not overlap.
func (m *Matrix) Apply(ctx context.Context, y, x Vector, s *stream.Stream) error {
	return m.resources().onVectors(ctx, "applying a matrix", s, []Vector{y, x}, func(e *local.Env, v []ops.Vec) {
		e.Fail(m.usable())
		checkLen(e, "y", v[0].Len, linop.Rows(m.op))
		if overlap(v[0], v[1]) {
			e.Fail(invalidf("y and x overlap, which a product does not allow"))
		}
		m.r.agreeUnlessNested("which matrix it applies", m.born)
		if !e.Failed() {
			m.r.engaged = append(m.r.engaged, m)
			linop.Mul(v[0], m.op, v[1])
		}
	})
}

// Apply sets y to an approximation of A⁻¹x, in the order of s, so that the solver can precondition
// another. It runs Config.MaxIterations iterations, or one if that was left out, from a zero guess. It
// tests no residual, and so never returns ErrNotConverged. Auto applies the preconditioner that it chose, once.
func (s *Solver) Apply(ctx context.Context, y, x Vector, on *stream.Stream) error {
	return s.resources().onVectors(ctx, "applying a solver", on, []Vector{y, x}, func(e *local.Env, v []ops.Vec) {
		c := s.beginApply(v[0].Len, v[1].Len)
		if !e.Failed() {
			e.Copy(c.b, v[1])
			e.Copy(v[0], s.apply(ctx, c))
		}
	})
}

// ApplyHost is Apply for vectors on the host, as another library's Krylov method has them. x must be finite.
func (s *Solver) ApplyHost(ctx context.Context, y, x []float64) error {
	return s.resources().do(ctx, "applying a solver", func() {
		c := s.beginApply(len(y), len(x))
		if !s.env.Failed() {
			_, _ = c.load(hostVector[float64](x), "x", c.b) // which fails the job
			c.store(hostVector[float64](y), s.apply(ctx, c))
		}
	})
}

func (s *Solver) beginApply(yLen, xLen int) *column {
	e := s.env
	e.Fail(s.ready())
	if e.Failed() {
		return nil
	}
	checkLen(e, "y", yLen, linop.Rows(s.a))
	checkLen(e, "x", xLen, linop.Rows(s.a))
	s.r.agreeUnlessNested("which solver it applies", s.call)
	s.engage()
	return s.columnFor(s.prepared, columnKey{scalar: s.system.matrix.scalar &^ ops.F32})
}

// apply returns the solver's rough answer to c.b.
func (s *Solver) apply(ctx context.Context, c *column) ops.Vec {
	e, st, x := c.e, s.stages[0], &c.x
	run, ok := st.runners[c]
	if !ok { // there are no rows
		return c.b
	}
	if e.Alone() {
		e.Call.Caller = ctx
	}
	s.refreshStage(st)
	x.Zero = true
	if s.config.Method == Auto && run.preconditioner != nil {
		x.Axpy(e, ops.Const(1), run.preconditioner.Apply(c.b))
	} else {
		inner := method.Inner{A: s.a, Method: run.method, Monitor: method.Monitor{Env: e}}
		inner.Run(c.b, x, s.steps)
	}
	project(e, s.system.matrix.null, x.Materialise(e))
	e.Fail(ctx.Err()) // the methods have stopped short if so
	return x.Vec
}

// agreeUnlessNested is agree for a call that a solve may make at every iteration, where it would cost too much.
func (r *Resources) agreeUnlessNested(what string, value int) {
	if r.depth.Load() == 0 && !r.env.Alone() {
		agree(r.env, what, value)
	}
}
