package solver_test

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// A rank is a communicator, and a device of this rank's own.
type rank struct {
	comm.Comm
	d *device.Device
}

// A story is what each of four ranks does. Each is told in process and under
// mpirun, on the host and on a GPU.
type story struct {
	name string
	tell func(t testing.TB, r rank)
}

var rankDevices = map[string]func(testing.TB) *device.Device{"host": testenv.Host, "gpu": testenv.GPU}

func tellInProcess(t *testing.T, stories []story) {
	for _, s := range stories {
		for name, open := range rankDevices {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				ranks.Run(t, 4, func(t testing.TB, c comm.Comm) { s.tell(t, rank{c, open(t)}) })
			})
		}
	}
}

// onHosts runs fn on n in-process ranks of the host device.
func onHosts(t testing.TB, n int, fn func(t testing.TB, r rank)) {
	t.Helper()
	ranks.Run(t, n, func(t testing.TB, c comm.Comm) { fn(t, rank{c, testenv.Host(t)}) })
}

// afford is small on the simulator, which is slow, unless $WEIR_LONG is set.
func (r rank) afford(small, full int) int {
	if r.d.Info().Host {
		return full
	}
	return testenv.Rounds(small, full)
}

// among returns the rank's place in the group that has its colour. It has no Comm if that is negative.
func (r rank) among(t testing.TB, colour int) rank {
	t.Helper()
	c, err := r.Split(t.Context(), colour, 0)
	require.NoError(t, err)
	if c != nil {
		testenv.Keep(t, c, nil)
	}
	return rank{c, r.d}
}

func (r rank) open(t testing.TB) *solver.Resources {
	t.Helper()
	return open(t, r.d, solver.Options{Comm: r.Comm})
}

// most is the largest v of any rank.
func (r rank) most(t testing.TB, v float64) float64 {
	t.Helper()
	all := []float64{v}
	require.NoError(t, r.Max(t.Context(), all))
	return all[0]
}

// requireSame checks that v prints alike on all ranks.
func (r rank) requireSame(t testing.TB, v any) {
	t.Helper()
	sum := float64(crc32.ChecksumIEEE(fmt.Append(nil, v)))
	require.Equal(t, r.most(t, sum), -r.most(t, -sum), "the ranks differ; this one has %v", v)
}

// A share is one rank's rows of a system. Its instance has the whole matrix, to check answers by.
type share struct {
	rank
	instance
	lo, hi int
}

// cut deals a's rows to the ranks in proportion to their weights, or else evenly.
func (r rank) cut(a *sparse.CSR, weights ...int) share {
	before, own, total := r.Rank(), 1, r.Size()
	if weights != nil {
		before, own, total = 0, weights[r.Rank()], 0
		for k, w := range weights {
			total += w
			if k < r.Rank() {
				before += w
			}
		}
	}
	return share{r, instance{a: a}, rows(a) * before / total, rows(a) * (before + own) / total}
}

func (s share) own(v []float64) []float64 { return v[s.lo:s.hi] }

func (s share) rowsOf(a *sparse.CSR) *sparse.Rows { return must(a.Slice(s.lo, s.hi)) }

func (s share) zeros() []float64 { return make([]float64, s.hi-s.lo) }

// whole puts the ranks' parts of a vector together.
func (s share) whole(t testing.TB, part []float64) []float64 {
	t.Helper()
	v := make([]float64, rows(s.a))
	copy(v[s.lo:], part)
	require.NoError(t, s.Sum(t.Context(), v))
	return v
}

func (s share) setUp(t testing.TB, r *solver.Resources, c solver.Config, o ...solver.MatrixOption) share {
	t.Helper()
	m, err := r.NewMatrix(t.Context(), s.rowsOf(s.a), o...)
	require.NoError(t, err)
	s.instance = instance{must(r.NewSolver(c)), r, m, s.a}
	require.NoError(t, s.Setup(t.Context(), m))
	return s
}

// converge takes the whole of b and returns the whole of x, which it holds to 1e-8 by a residual of its own.
func (s share) converge(t testing.TB, b []float64) ([]float64, solver.Result) {
	t.Helper()
	part := s.zeros()
	result, err := s.Solve(t.Context(), s.own(b), part)
	require.NoError(t, err, "notes: %q", result.Notes)
	s.requireSame(t, result)
	x := s.whole(t, part)
	require.LessOrEqual(t, relativeResidual(s.a, b, x), 1.001e-8)
	return x, result
}

// requireBlamed checks that every rank has one error, of the given kind, that names the culprit.
func (r rank) requireBlamed(t testing.TB, err error, culprit int, kind error, says string) {
	t.Helper()
	var blame *comm.RankError
	require.ErrorAs(t, err, &blame, says)
	require.ErrorIs(t, err, kind)
	require.Equal(t, culprit, blame.Rank, "%v", err)
	require.Regexp(t, fmt.Sprintf("rank %d: .*%s", culprit, says), err.Error())
	r.requireSame(t, err)
}
