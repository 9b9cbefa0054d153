package dist_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/ops/cpu"
	"github.com/weir/weir/solver/internal/ops/gpu"
	"github.com/weir/weir/solver/internal/peer"
	"github.com/weir/weir/solver/internal/work"
)

// A lab is one rank of one trial. All ranks draw the same random numbers, and so
// know the whole of each operand. Those are small integers, so every sum is exact.
type lab struct {
	*local.Env
	t   testing.TB
	rng *rand.Rand
	n   int
	// starts is the partition of the rows, in which some ranks are often empty.
	starts []int
	rows   dist.Layout
}

func newEnv(t testing.TB, c comm.Comm, d *device.Device) *local.Env {
	p, err := pool.New(mr.NewDevice(d), pool.Options{})
	memory, s := testenv.Keep(t, p, err), testenv.Stream(t, d)
	j := &work.Job{Stream: s, HostStream: s, Device: memory, Pinned: memory, Host: memory, Unified: true}
	root := j.Root()
	b := &local.Env{Scope: root, Comm: c, OnHost: d.Info().Host}
	j.Begin(t.Context())
	if b.OnHost {
		b.Kernels, b.Stages = cpu.New(j)
	} else {
		j.HostStream, j.Pinned, j.Host, j.Unified = testenv.Stream(t, d), mr.NewPinned(d), mr.NewHost(d), false
		b.Kernels, b.Stages = gpu.New(root)
	}
	b.Peers, err = peer.Connect(t.Context(), c, s, memory)
	require.NoError(t, err)
	t.Cleanup(func() {
		testenv.Sync(t, s)
		root.Clear()
		require.NoError(t, j.End())
	})
	b.Open()
	return b
}

// trials runs fn on random partitions, over several numbers of ranks.
func trials(t *testing.T, fn func(l *lab)) {
	run := func(size, count int, open func(t testing.TB, rank int) *device.Device) {
		ranks.Run(t, size, func(t testing.TB, c comm.Comm) {
			e := newEnv(t, c, open(t, c.Rank()))
			for seed := range count {
				l := &lab{Env: e.Sub(), t: t, rng: rand.New(rand.NewPCG(uint64(seed), uint64(size)))}
				l.n = 1 + l.rng.IntN(14)
				l.starts = []int{0, l.n}
				for range size - 1 {
					l.starts = append(l.starts, l.rng.IntN(l.n+1))
				}
				slices.Sort(l.starts)
				l.rows = dist.NewLayout(l.Env, l.starts[c.Rank()+1]-l.starts[c.Rank()])
				fn(l)
				l.Close()
			}
		})
	}
	for _, size := range []int{1, 2, 3, 6} {
		run(size, testenv.Rounds(15, 300), func(t testing.TB, _ int) *device.Device { return testenv.Host(t) })
	}
	run(3, testenv.Rounds(1, 10), func(t testing.TB, _ int) *device.Device { return testenv.GPU(t) })
	node := sim.Test(t, sim.Options{Devices: 3})
	run(3, testenv.Rounds(2, 10), func(_ testing.TB, rank int) *device.Device { return node.Device(rank) })
}

func (l *lab) own(whole []float64) []float64 { return whole[l.rows.First():][:l.rows.LocalLen()] }

func (l *lab) vector() ([]float64, ops.Vec) {
	v := make([]float64, l.n)
	for i := range v {
		v[i] = float64(l.rng.IntN(19) - 9)
	}
	return v, l.PlaceVec(nil, l.own(v))
}

// matrix has positive entries in no pattern, and often empty rows and columns.
func (l *lab) matrix() (*mat.Dense, dist.Matrix) {
	whole, h := mat.NewDense(l.n, l.n, nil), csr.Matrix{Rows: l.rows.LocalLen(), Cols: l.n, Offsets: []int32{0}}
	for range l.rng.IntN(3 * l.n) {
		whole.Set(l.rng.IntN(l.n), l.rng.IntN(l.n), float64(1+l.rng.IntN(9)))
	}
	for i := range h.Rows {
		for j, v := range whole.RawRowView(int(l.rows.First()) + i) {
			if v != 0 {
				h.Columns, h.Values = append(h.Columns, int32(j)), append(h.Values, v)
			}
		}
		h.Offsets = append(h.Offsets, int32(len(h.Columns)))
	}
	return whole, dist.NewMatrix(l.Env, l.PlaceMatrix(nil, h), l.rows, nil)
}

// requireRows checks that a has a row for each element of rows, and that it is want's.
func (l *lab) requireRows(want mat.Matrix, a dist.Matrix, rows *dist.Halo) {
	l.t.Helper()
	h := l.FetchMatrix(a.Matrix)
	require.NoError(l.t, l.Scope.Err())
	require.Equal(l.t, [2]int{rows.Len(), a.Halo.Len()}, [2]int{a.Rows, a.Cols})
	for i := range h.Rows {
		got := make([]float64, a.Halo.GlobalLen())
		columns, values := h.Row(i)
		for k, j := range columns {
			got[a.Halo.Global(j)] = values[k]
		}
		require.Equal(l.t, mat.Row(nil, int(rows.Global(int32(i))), want), got, "row %d of partition %v", i, l.starts)
	}
}

func (l *lab) requireMatrix(want mat.Matrix, a dist.Matrix) {
	l.t.Helper()
	l.requireRows(want, a, a.Layout.NoGhosts())
}

func (l *lab) requireVec(want []float64, v ops.Vec) {
	l.t.Helper()
	got := l.FetchVec(v)
	require.NoError(l.t, l.Scope.Err())
	require.True(l.t, slices.Equal(want, got), "%v is not %v, in partition %v", got, want, l.starts)
}

func product(factors ...mat.Matrix) *mat.Dense {
	var p mat.Dense
	p.Product(factors...)
	return &p
}

func TestMatrixAlgebraMatchesDenseMatricesLong(t *testing.T) {
	trials(t, func(l *lab) {
		wholeA, a := l.matrix()
		wholeB, b := l.matrix()
		l.requireMatrix(wholeA.T(), dist.Transpose(l.Env, a))
		l.requireMatrix(product(wholeA, wholeB), dist.SpGEMM(l.Env, l.Env, a, b))
		l.requireMatrix(product(wholeB.T(), wholeA, wholeB), dist.Galerkin(l.Env, a, b, func(r dist.Matrix) {
			wholeX, x := l.vector()
			y := l.Vec(x.Len)
			dist.ToSELL(l.Env, r, false).Apply(y, ops.Vec{}, 1, x)
			l.requireVec(l.own(product(wholeB.T(), mat.NewVecDense(l.n, wholeX)).RawMatrix().Data), y)
		}))
		l.requireRows(wholeB, dist.WithGhostRows(l.Env, b, a.Halo), a.Halo)
		whole := dist.FullHalo(l.Env, l.rows)
		require.Equal(l.t, l.n*min(l.rows.LocalLen(), 1), whole.Len())
		l.requireRows(wholeA, dist.WithGhostRows(l.Env, a, whole), whole)

		var sum mat.Dense
		sum.Add(wholeA, wholeB)
		l.requireMatrix(&sum, dist.SpAdd(l.Env, &a, &b))
		l.requireMatrix(wholeA, a)
		l.requireMatrix(wholeB, b)
	})
}

func TestOverlapAddsTheRowsOfGhostsWithRisingColumnsLong(t *testing.T) {
	trials(t, func(l *lab) {
		whole, a := l.matrix()
		wide, near := dist.Overlap(l.Env, a), mat.NewDense(l.n, l.n, nil)
		for i := range int32(a.Halo.Len()) {
			near.SetRow(int(a.Halo.Global(i)), whole.RawRowView(int(a.Halo.Global(i))))
		}
		l.requireRows(near, wide, wide.Halo)
		for h, i := l.FetchMatrix(wide.Matrix), 0; i < h.Rows; i++ {
			columns, _ := h.Row(i)
			require.True(l.t, slices.IsSorted(columns))
		}
	})
}

func TestProductsAndReductionsMatchTheWholeLong(t *testing.T) {
	trials(t, func(l *lab) {
		whole, a := l.matrix()
		wholeX, x := l.vector()
		wholeB, b := l.vector()
		wholeD, d := l.vector()
		p, y := dist.ToSELL(l.Env, a, false), l.Vec(x.Len)
		ax := product(whole, mat.NewVecDense(l.n, wholeX)).RawMatrix().Data
		p.ApplyDot(l.Scratch, y, x)
		require.Equal(l.t, floats.Dot(wholeX, ax), dist.Sum(l.Env, l.Value(l.Scratch)))
		l.requireVec(l.own(ax), y)

		want := make([]float64, l.n)
		for i := range want {
			want[i] = 2*wholeX[i] + 3*ax[i] + 5*wholeD[i]*(wholeB[i]-ax[i])
		}
		p.Relax(y, 2, 3, 5, d, b, x)
		l.requireVec(l.own(want), y)

		l.Scale(a.Values, ops.Const(2), a.Values)
		p.Update(a)
		p.Apply(y, b, -1, x)
		l.requireVec(l.own(floats.AddScaledTo(want, wholeB, -2, ax)), y)

		require.Equal(l.t, floats.Norm(wholeX, 1)/float64(l.n), dist.Norm(l.Env, dist.L1Scaled, x))
		require.Equal(l.t, max(floats.Max(wholeX), -floats.Min(wholeX)), dist.Norm(l.Env, dist.LMax, x))
		long := l.Filled(150, float64(l.rows.LocalLen())) // more than one message holds
		dist.AllReduce(l.Env, long)
		l.requireVec(slices.Repeat([]float64{float64(l.n)}, 150), long)
	})
}

func TestACorrectionSparesTheNextProductItsExchangeLong(t *testing.T) {
	trials(t, func(l *lab) {
		wholeA, a := l.matrix()
		wholeP, p := l.matrix()
		wholeX, x := l.vector()
		wholeC, c := l.vector()
		fine := dist.ToSELL(l.Env, a, false)
		prolong, y := dist.Prolongation(l.Env, fine, p, false), l.Vec(x.Len)
		fine.Apply(y, ops.Vec{}, 1, x)
		prolong.Correct(fine, x, c)
		before := l.Comm.Traffic()
		fine.Apply(y, ops.Vec{}, 1, x)
		require.Equal(l.t, before, l.Comm.Traffic())
		floats.Add(wholeX, product(wholeP, mat.NewVecDense(l.n, wholeC)).RawMatrix().Data)
		l.requireVec(l.own(wholeX), x)
		l.requireVec(l.own(product(wholeA, mat.NewVecDense(l.n, wholeX)).RawMatrix().Data), y)
	})
}

func TestAgglomerationMovesASmallLevelToTheFirstRankWithRowsLong(t *testing.T) {
	trials(t, func(l *lab) {
		wholeA, a := l.matrix()
		wholeP, p := l.matrix()
		wholeV, v := l.vector()
		if l.rng.IntN(2) == 0 {
			made := p
			p = dist.MakeProlongator(l.Env, l.Env, a, func(*work.Scope) dist.Matrix { return made })
		}
		p, move := dist.Agglomerate(l.Env, p, l.n%2 == 0)
		if l.rows.First() > 0 || l.rows.LocalLen() == 0 {
			wholeV = nil
		}
		l.requireVec(wholeV, move(l.Env, v, 1))
		l.requireMatrix(wholeP, p)
		coarse := dist.Galerkin(l.Env, a, p, nil)
		require.Len(l.t, wholeV, coarse.Rows)
		l.requireMatrix(product(wholeP.T(), wholeA, wholeP), coarse)
	})
}

func TestGalerkinWithinRefusesTooManyValuesOrTerms(t *testing.T) {
	e := newEnv(t, comm.Self(), testenv.Host(t))
	// full has so many rows and columns, and every entry.
	full := func(rows, cols int) dist.Matrix {
		h := csr.Matrix{Rows: rows, Cols: cols, Offsets: []int32{0}, Values: slices.Repeat([]float64{1}, rows*cols)}
		for k := range rows * cols {
			h.Columns = append(h.Columns, int32(k%cols))
			if (k+1)%cols == 0 {
				h.Offsets = append(h.Offsets, int32(k+1))
			}
		}
		return dist.Matrix{Matrix: e.PlaceMatrix(nil, h), Layout: dist.NewLayout(e, rows), Halo: dist.NewLayout(e, cols).NoGhosts()}
	}
	// RAP has 100 values, and 100 terms for each row of A.
	for _, c := range []struct {
		rows, limit int
		ok          bool
	}{{20, 100, true}, {20, 99, false}, {200, 400, true}, {200, 399, false}} {
		_, ok := dist.GalerkinWithin(e, full(c.rows, c.rows), full(c.rows, 10), c.limit, nil)
		require.Equal(t, c.ok, ok, "%+v", c)
	}
}

func TestLocalizeNumbersLabelsInOrderOfRankLong(t *testing.T) {
	trials(t, func(l *lab) {
		// Each rank has given out a label for each of its rows, and each row bears any or none.
		first := make([]float64, l.Comm.Size())
		first[l.Comm.Rank()] = dist.FirstLabel(l.Comm.Rank())
		require.NoError(l.t, l.Comm.Sum(l.t.Context(), first))
		labels, want := make([]float64, l.n), make([]float64, l.n)
		for i := range labels {
			g := l.rng.IntN(l.n+1) - 1
			labels[i], want[i] = ops.Undecided, float64(g)
			if g >= 0 {
				after, _ := slices.BinarySearch(l.starts, g+1)
				labels[i] = first[after-1] + float64(g-l.starts[after-1])
			}
		}
		v := l.PlaceVec(nil, l.own(labels))
		s := dist.Localize(l.Env, v, l.rows.LocalLen())
		l.Edit(v, func(local []float64) {
			for i, j := range local {
				if j >= 0 {
					local[i] = float64(s.Global(int32(j)))
				}
			}
		})
		l.requireVec(l.own(want), v)
	})
}
