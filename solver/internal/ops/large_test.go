package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// A GPU's reductions, scans and hash tables have a bounded number of blocks,
// each of which takes several turns only when the operands are this large.
func TestLongOperands(t *testing.T) {
	if testenv.Rounds(0, 1) == 0 {
		t.Skip("set WEIR_LONG to run this test")
	}
	runOn(t, testenv.Fast(t), true, true, func(l *lab) {
		l.sub("vectors", func(l *lab) {
			const n = 4_300_003
			label := l.picks(n, ops.Selected, ops.Excluded)
			dl, s, count := l.vec(label), l.scalar(), 0
			l.Dot(s, dl, dl)
			l.expect("Dot", s.Vec(), dot(label, label))
			for i := range label {
				if label[i] == ops.Selected {
					label[i] = float64(count)
					count++
				}
			}
			require.Equal(l.t, count, l.Enumerate(l.scope, dl, ops.Selected, 0))
			l.expect("Enumerate", dl, label...)
		})
		check := func(l *lab, a matrix) {
			x, y, s := l.picks(a.cols, 1, 2, 3), l.blank(len(a.rows)), l.scalar()
			l.SpMVDot(s, y, l.ToSELL(l.scope, l.matrix(a), a.cols, false), l.vec(x))
			l.expect("SpMVDot", y, a.times(x)...)
			l.expect("its sum", s.Vec(), dot(x, a.times(x)))
		}
		l.sub("slices", func(l *lab) { check(l, grid(1100, 1001)) })
		l.sub("rows", func(l *lab) {
			check(l, scattered(l.Rand, 1_100_000, 1_100_000, func(i int) int { return l.IntN(3) + int(when(i%99_999 == 0, 500)) }))
		})
		l.sub("tables", func(l *lab) {
			a := scattered(l.Rand, 4200, 50, func(int) int { return 1 })
			b := scattered(l.Rand, 50, 5000, func(int) int { return 900 })
			da, db := l.matrix(a), l.matrix(b)
			l.expectMatrix("SpGEMM", product(a, b), func(s *work.Scope) ops.Matrix { return l.SpGEMM(s, da, db) })
		})
	})
}
