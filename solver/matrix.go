package solver

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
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
	scalar    ops.Type // of the caller's entries
	// given is the entries as scalars, in the caller's order. It has no pattern if blocked shares its values.
	given   dist.Matrix
	blocked dist.Blocked
	options matrixOptions // only while it is being made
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

// MatrixOption tells the solver something about a matrix that it cannot see for itself.
// Each rank gives its own rows of every vector.
type MatrixOption func(*matrixOptions)

type matrixOptions struct {
	near, exact, axes     [][]float64
	constant              bool
	blockSize             int
	hasBlockSize, hasAxes bool
}

// WithBlockSize says that each n rows in turn are the unknowns of one node. Multigrid then coarsens
// by nodes, and smoothers invert the diagonal blocks. Entries that a block lacks count as zeros.
// A sparse.Typed has its own block size, which this replaces.
func WithBlockSize(n int) MatrixOption {
	return func(o *matrixOptions) { o.blockSize, o.hasBlockSize = n, true }
}

// settleBlockSize checks the block size of a matrix of so many rows, having taken it from the coordinates if there was none.
func (o *matrixOptions) settleBlockSize(e *local.Env, rows int) {
	if o.hasAxes && (len(o.axes) < 1 || len(o.axes) > 3) {
		e.Fail(invalidf("coordinates have 1 to 3 axes, not %d", len(o.axes)))
	}
	if o.hasAxes && !e.Failed() && !o.hasBlockSize && o.blockSize == 1 {
		all, nodes := dist.SumInt(e, rows), dist.SumInt(e, len(o.axes[0]))
		o.blockSize = max(all/max(nodes, 1), 1)
		if nodes*o.blockSize != all {
			e.Fail(invalidf("there are coordinates for %d nodes, which cannot share the %d rows evenly", nodes, all))
		}
	}
	checkBlockSize(e, o.blockSize, rows)
	for k := 0; k < len(o.axes) && !e.Failed(); k++ {
		if axis := o.axes[k]; len(axis)*o.blockSize != rows {
			e.Fail(invalidf("axis %d has the coordinates of %d nodes, and the matrix has %d rows at %d to a node", k, len(axis), rows, o.blockSize))
		} else if i := firstNonFinite(axis); i >= 0 {
			e.Fail(invalidf("axis %d has %v at node %d", k, axis[i], i))
		}
	}
}

// NewMatrix copies a to the device. On several ranks, each gives its own rows with
// the columns of the whole, and the whole is their rows in order of rank. A rank may have none.
func (r *Resources) NewMatrix(ctx context.Context, a sparse.Matrix, o ...MatrixOption) (*Matrix, error) {
	return r.newMatrix(ctx, o, func(m *Matrix) {
		e, tmp, pattern := m.env, m.env.Sub(), m.env.Sub()
		h := viewMatrix(tmp, a)
		m.scalar = h.scalar
		if !m.options.hasBlockSize {
			m.options.blockSize = h.blockSize
		}
		learnt := m.pattern.learnMeanwhile(h)
		rows := m.newLayout(h.Rows)
		checkSquare(e, a, rows.GlobalLen()/h.scalar.Parts())
		placed := ops.Matrix{Rows: h.Rows, Cols: h.Cols, Values: e.PlaceVec(tmp.Scope, h.Values)}
		var onHost *csr.Matrix
		if e.Alone() && h.names == nil && (m.options.hasAxes || m.options.blockSize*h.scalar.Parts() > 1) {
			onHost = &h.Matrix
		} else {
			placed.Offsets, placed.Columns = pattern.PlaceInts(tmp.Scope, h.Offsets), pattern.PlaceInts(tmp.Scope, h.Columns)
		}
		learnt()
		m.assemble(pattern, dist.NewMatrix(pattern, placed, rows, h.names), onHost)
		tmp.Close()
	})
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
		rows, pattern := m.newLayout(n), e.Sub()
		a := ops.Matrix{
			Rows: n, Cols: min(rows.GlobalLen(), sparse.MaxSize), Values: e.Vec(entries),
			Offsets: ops.Ints{Ptr: pattern.Scope.DeviceBytes(4 * (n + 1)), Len: n + 1},
			Columns: ops.Ints{Ptr: pattern.Scope.DeviceBytes(4 * entries), Len: entries},
		}
		e.Kernels.Memcpy(a.Offsets.Ptr, from[0], 4*(n+1))
		e.Kernels.Memcpy(a.Columns.Ptr, from[1], 4*entries)
		e.Kernels.Memcpy(a.Values.Ptr, from[2], 8*entries)
		validate(e, a)
		m.assemble(pattern, dist.NewMatrix(pattern, a, rows, nil), nil)
	})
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
	m := &Matrix{r: r, pattern: pattern{seed: maphash.MakeSeed()}, options: matrixOptions{blockSize: 1}}
	for _, o := range options {
		if o != nil {
			o(&m.options)
		}
	}
	err := r.do(ctx, "making a matrix", func() {
		m.env, m.born = r.env.Sub(), r.calls
		r.ifFailed(m.env.Close)
		place(m)
		if m.env.Failed() {
			return
		}
		var near linop.NearNullSpace
		near, m.null = m.options.placeSpaces(m.env, m.Rows(), m.scalar.Parts())
		m.options = matrixOptions{}
		if m.assembled != nil {
			m.assembled.NearNullSpace = near
		}
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// newLayout deals out the scalar rows, once the ranks have agreed on what those stand for.
func (m *Matrix) newLayout(rows int) dist.Layout {
	agree(m.env, "the matrix's type", m.scalar)
	return dist.NewLayout(m.env, rows)
}

// assemble takes over a, whose pattern and halo are in an Env of their own. If onHost is not
// nil it has the pattern, which then goes to the device only if the blocks' will not serve.
func (m *Matrix) assemble(pattern *local.Env, a dist.Matrix, onHost *csr.Matrix) {
	e, parts := m.env, m.scalar.Parts()
	m.options.settleBlockSize(e, a.Rows/parts)
	agree(e, "the block size", m.options.blockSize)
	n := m.options.blockSize * parts
	switch {
	case n == 1 || e.Failed():
	case onHost != nil:
		m.blocked = dist.BlockBy(e, a, *onHost, n)
	default:
		m.blocked = dist.Block(e, a, n)
	}
	if n > 1 && !m.blocked.Padded {
		a = dist.Matrix{Matrix: ops.Matrix{Values: a.Values}}
		pattern.Close()
	} else if onHost != nil {
		a.Offsets, a.Columns = pattern.PlaceInts(nil, onHost.Offsets), pattern.PlaceInts(nil, onHost.Columns)
	}
	m.given = a
	if n == 1 {
		m.blocked.Matrix = a
	}
	if !e.Failed() {
		m.assembled = linop.NewAssembled(e, m.blocked.Matrix, parts)
		m.op = m.assembled
	}
}

// Rows is the number of rows that this rank has.
func (m *Matrix) Rows() int {
	if m == nil || m.op == nil {
		return 0
	}
	return linop.Rows(m.op) / m.scalar.Parts()
}

// Nonzeros is the number of stored entries that this rank has, and zero if m is matrix-free.
func (m *Matrix) Nonzeros() int {
	if m == nil || m.assembled == nil {
		return 0
	}
	return m.given.Values.Len / (m.scalar.Parts() * m.scalar.Parts())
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
