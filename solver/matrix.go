package solver

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
)

// Matrix is a square sparse matrix on an instance's device, which has its own copy of what it
// was made from, or else a matrix-free operator. Any number of the instance's solvers may use it.
type Matrix struct {
	r   *Resources
	env *local.Env
	op  linop.Op
	// assembled is op, or nil if that is matrix-free.
	assembled *linop.Assembled
	// triplets sums their values into the entries, if the matrix was made from them.
	triplets *ops.SELL
	// null is orthonormal.
	null    []ops.Vec
	born    int // the call that made it
	version int // counts the updates
	pattern pattern
	closed  bool
	torn    bool // an update failed part of the way through
}

// NewMatrix copies a to the device. On several ranks, each gives its own rows with
// the columns of the whole, and the whole is their rows in order of rank. A rank may have none.
func (r *Resources) NewMatrix(ctx context.Context, a sparse.Matrix, o ...MatrixOption) (*Matrix, error) {
	return r.newMatrix(ctx, o, func(m *Matrix) {
		e := m.env
		h, names := hostMatrix(e, a)
		m.pattern.learn(h, m.pattern.hash(h, names))
		rows := dist.NewLayout(e, h.Rows)
		checkSquare(e, a, rows)
		m.assemble(dist.NewMatrix(e, e.PlaceMatrix(nil, h), rows, names))
	})
}

// hostMatrix views a. Column j is column names[j] of the whole, if there are names.
func hostMatrix(e *local.Env, a sparse.Matrix) (h csr.Matrix, names []int64) {
	if errs.Missing(a) {
		e.Fail(invalidf("nil matrix"))
		return h, nil
	}
	c, _ := a.(*sparse.CSR)
	if rows, ok := a.(*sparse.Rows); ok {
		c, names = rows.Compact()
	}
	rows, cols := c.Dims()
	return csr.Matrix{Rows: rows, Cols: cols, Offsets: c.Offsets(), Columns: c.Columns(), Values: c.Values()}, names
}

func checkSquare(e *local.Env, a sparse.Matrix, l dist.Layout) {
	if e.Failed() {
		return
	}
	if rows, cols := a.Dims(); cols != l.GlobalLen() && rows+cols > 0 {
		e.Fail(invalidf("the matrix is %d×%d, not square", l.GlobalLen(), cols))
	}
}

// NewMatrixFromBuffers makes a square matrix from compressed sparse rows that
// are already on the device, where it copies and checks them. Row i has
// values[k] in column columns[k], for offsets[i] ≤ k < offsets[i+1], and its
// columns must rise. The copy is ordered after the work on each buffer's own stream.
// Several ranks give their rows as in NewMatrix, and the columns then pass through the host.
func (r *Resources) NewMatrixFromBuffers(ctx context.Context, offsets, columns *buffer.Buffer[int32],
	values *buffer.Buffer[float64], o ...MatrixOption) (*Matrix, error) {
	return r.newMatrix(ctx, o, func(m *Matrix) {
		e := m.env
		from := [...]device.Ptr{use(e, "offsets", offsets), use(e, "columns", columns), use(e, "values", values)}
		if e.Failed() {
			return
		}
		n, entries := offsets.Len()-1, values.Len()
		switch {
		case n < 0:
			e.Fail(invalidf("offsets is empty; it needs one more element than there are rows"))
		case columns.Len() != entries:
			e.Fail(invalidf("there are %d columns for %d values", columns.Len(), entries))
		case max(n, entries) > sparse.MaxSize || n == 0 && entries > 0:
			e.Fail(invalidf("a matrix cannot have %d rows and %d entries", n, entries))
		}
		rows := dist.NewLayout(e, n)
		a := ops.Matrix{
			Rows: n, Cols: min(rows.GlobalLen(), sparse.MaxSize), Values: e.Vec(entries),
			Offsets: ops.Ints{Ptr: e.Scope.DeviceBytes(4 * (n + 1)), Len: n + 1},
			Columns: ops.Ints{Ptr: e.Scope.DeviceBytes(4 * entries), Len: entries},
		}
		e.Kernels.Memcpy(a.Offsets.Ptr, from[0], 4*(n+1))
		e.Kernels.Memcpy(a.Columns.Ptr, from[1], 4*entries)
		e.Kernels.Memcpy(a.Values.Ptr, from[2], 8*entries)
		validate(e, a)
		m.assemble(dist.NewMatrix(e, a, rows, nil))
	})
}

// use orders the instance's stream after b's, and b's free after what the instance queues.
func use[T any](e *local.Env, name string, b *buffer.Buffer[T]) device.Ptr {
	switch {
	case e.Failed():
		return 0
	case b == nil:
		e.Fail(invalidf("%s is nil", name))
		return 0
	}
	if err := b.UseOn(e.Scope.Stream); err != nil {
		e.Fail(fmt.Errorf("%s: %w", name, err))
	} else if home := b.Stream(); home != e.Scope.Stream {
		e.Fail(e.Scope.Stream.Wait(home))
	}
	return b.Ptr()
}

func validate(e *local.Env, a ops.Matrix) {
	e.Kernels.Validate(e.Scratch, a)
	if flaw, row := e.Defect(a.Rows); flaw != 0 {
		e.Fail(invalidf("row %d (counting from 0) %s", row, map[ops.Defect]string{
			ops.BadOffsets: fmt.Sprintf("has offsets that do not rise from 0 to the %d entries", a.Values.Len),
			ops.BadColumn:  fmt.Sprintf("has a column outside 0 to %d", a.Cols-1),
			ops.BadOrder:   "has columns that repeat or are out of order",
			ops.BadValue:   "has a value that is not finite",
		}[flaw]))
	}
}

func (r *Resources) newMatrix(ctx context.Context, options []MatrixOption, place func(*Matrix)) (*Matrix, error) {
	var spaces nullSpaces
	for _, o := range options {
		if o != nil {
			o(&spaces)
		}
	}
	m := &Matrix{r: r, pattern: pattern{seed: maphash.MakeSeed()}}
	err := r.do(ctx, "making a matrix", func() {
		m.env, m.born = r.env.Sub(), r.calls
		r.ifFailed(m.env.Close)
		place(m)
		if m.env.Failed() {
			return
		}
		var near []ops.Vec
		near, m.null = spaces.place(m.env, m.Rows())
		if m.assembled != nil {
			m.assembled.NearNullSpace = near
		}
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Matrix) assemble(a dist.Matrix) {
	if !m.env.Failed() {
		m.assembled = linop.NewAssembled(m.env, a)
		m.op = m.assembled
	}
}

// Rows is the number of rows that this rank has.
func (m *Matrix) Rows() int {
	if m == nil || m.op == nil {
		return 0
	}
	return linop.Rows(m.op)
}

// Nonzeros is the number of stored entries that this rank has, and zero if m is matrix-free.
func (m *Matrix) Nonzeros() int {
	if m == nil || m.assembled == nil {
		return 0
	}
	return m.assembled.CSR.Values.Len
}

func (m *Matrix) resources() *Resources {
	if m == nil {
		return nil
	}
	return m.r
}

// usable says why m cannot be solved with, if it cannot.
func (m *Matrix) usable() error {
	switch {
	case m.closed:
		return fmt.Errorf("the matrix is %w", device.ErrClosed)
	case m.torn:
		return invalidf("the matrix's last update failed; update it again")
	}
	return nil
}

// Update gives m the coefficients of a, which must have m's pattern.
//
// Solvers of m solve the new system from then on. Until Refresh or Setup they keep what
// they worked out from the old coefficients, which can slow a solve or stop it converging.
func (m *Matrix) Update(ctx context.Context, a sparse.Matrix) error {
	var h csr.Matrix
	return m.update(ctx, func(e *local.Env) {
		var names []int64
		h, names = hostMatrix(e, a)
		if h.Rows != m.assembled.Rows {
			e.Fail(invalidf("the pattern has changed: %d rows, not %d", h.Rows, m.assembled.Rows))
		}
		checkSquare(e, a, m.assembled.CSR.Layout)
		m.pattern.check(e, m.assembled.CSR, h, names)
	}, func(e *local.Env) { e.Kernels.Upload(m.assembled.CSR.Values.Ptr, hostmem.Bytes(h.Values)) })
}

// UpdateFromBuffer is Update for coefficients that are already on the device, in m's own order.
func (m *Matrix) UpdateFromBuffer(ctx context.Context, values *buffer.Buffer[float64]) error {
	var next ops.Vec
	return m.update(ctx, func(e *local.Env) {
		next = useValues(e, values, m.Nonzeros(), "entries")
		if finite(e.Amax(next)) {
			return
		}
		offsets := e.FetchInts(m.assembled.CSR.Offsets)
		after, _ := slices.BinarySearch(offsets, int32(firstNonFinite(e.FetchVec(next))+1))
		e.Fail(invalidf("row %d (counting from 0) has a value that is not finite", after-1))
	}, func(e *local.Env) {
		e.Copy(m.assembled.CSR.Values, next)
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

// wait waits for the instance's stream, so that the caller's buffers are the caller's again.
func wait(e *local.Env) {
	if !e.Failed() {
		e.Fail(e.Scope.Stream.Sync(e.Scope.Context()))
	}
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
		m.assembled.Update(m.assembled.CSR)
	})
}

// Close frees the matrix. Its solvers can then only be set up anew, or closed.
// It is idempotent, and if it fails another Close finishes the job.
func (m *Matrix) Close() error {
	return m.resources().release("closing a matrix", func() {
		m.env.Fail(m.r.checkFree(m, "matrix"))
		if m.env.Failed() {
			return
		}
		m.closed = true
		m.env.Close()
	})
}

// firstNonFinite returns the place of the first NaN or infinity in v, or -1.
func firstNonFinite(v []float64) int {
	return slices.IndexFunc(v, func(x float64) bool { return !finite(x) })
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
