package solver

import (
	"context"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
)

// Update gives m the coefficients of a, which must have m's pattern and type.
//
// Solvers of m solve the new system from then on. Until Refresh or Setup they keep what
// they worked out from the old coefficients, which can slow a solve or stop it converging.
func (m *Matrix) Update(ctx context.Context, a sparse.Matrix) error {
	var h hostMatrix
	return m.update(ctx, func(e *local.Env) {
		h = viewMatrix(e, a)
		m.checkType(e, h.scalar)
		if h.Rows != m.assembled.Rows {
			e.Fail(invalidf("the pattern has changed: %d rows, not %d", h.Rows/h.scalar.Parts(), m.Rows()))
		}
		checkSquare(e, a, m.assembled.GlobalRows/m.scalar.Parts())
		m.pattern.check(e, h, func() (ops.Matrix, func(int32) int64) { return m.givenPattern(e) })
	}, func(e *local.Env) { e.Kernels.Upload(m.given.Values.Ptr, hostmem.Bytes(h.Values)) })
}

func (m *Matrix) checkType(e *local.Env, t ops.Type) {
	if t != m.scalar {
		e.Fail(invalidf("the values are %s, and the matrix is %s", typeNames[t], typeNames[m.scalar]))
	}
}

// givenPattern returns m.given with its pattern, and the place in the whole of each column. It talks to no other rank.
func (m *Matrix) givenPattern(e *local.Env) (_ ops.Matrix, global func(int32) int64) {
	if m.given.Halo != nil {
		return m.given.Matrix, m.given.Halo.Global
	}
	a, n := m.blocked, int32(m.assembled.BlockSize())
	return e.Stages.Expand(e.Scope, a.Matrix.Matrix), func(j int32) int64 { return a.Halo.Global(j/n)*int64(n) + int64(j%n) }
}

// UpdateFromBuffer is Update for coefficients that are already on the device, in m's own order.
func (m *Matrix) UpdateFromBuffer(ctx context.Context, values *buffer.Buffer[float64]) error {
	var next ops.Vec
	return m.update(ctx, func(e *local.Env) {
		m.checkType(e, ops.F64)
		next = useValues(e, values, m.Nonzeros(), "entries")
		if finite(e.Amax(next)) {
			return
		}
		given, _ := m.givenPattern(e)
		offsets := e.FetchInts(given.Offsets)
		after, _ := slices.BinarySearch(offsets, int32(firstNonFinite(e.FetchVec(next))+1))
		e.Fail(invalidf("row %d (counting from 0) has a value that is not finite", after-1))
	}, func(e *local.Env) {
		e.Copy(m.given.Values, next)
		wait(e)
	})
}

// useValues is use for the values of so many entries or triplets.
func useValues(e *local.Env, values *buffer.Buffer[float64], n int, noun string) ops.Vec {
	p := use(e, "values", values)
	if !e.Failed() && values.Len() != n {
		e.Fail(invalidf("there are %d values for the matrix's %d %s", values.Len(), n, noun))
	}
	return ops.Vec{Ptr: p, Len: n}
}

// update calls write only if check finds nothing wrong on any rank.
func (m *Matrix) update(ctx context.Context, check, write func(*local.Env)) error {
	return m.resources().do(ctx, "updating a matrix", func() {
		switch {
		case m.closed:
			m.env.Fail(m.usable())
		case m.assembled == nil:
			m.env.Fail(invalidf("a matrix-free operator has no coefficients to update; its solvers see whatever it does at each call"))
		default:
			m.env.Fail(m.r.checkFree(m, "matrix"))
		}
		if m.env.Failed() {
			return
		}
		e := m.env.Sub()
		defer e.Close()
		check(e)
		agree(e, "which matrix it updates", m.born)
		if e.Failed() {
			return
		}
		m.version, m.torn = m.version+1, false
		m.r.ifFailed(func() { m.torn = true })
		write(e)
		m.blocked.Update(e, m.given.Values)
		m.assembled.Update(m.assembled.CSR)
	})
}
