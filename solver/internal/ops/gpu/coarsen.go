package gpu

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (k *kernels) FilterDiagonal(g ops.Graph, scale ops.Vec) {
	k.overGraph("filter_diagonal", g).vecs(scale).run()
}

func (k *kernels) Thresholds(scaled, plain ops.Vec, g ops.Graph, scale ops.Vec, theta, sameSign float64) {
	k.overGraph("thresholds", g).vecs(scale, scaled, plain).num(theta).num(sameSign).run()
}

func (k *kernels) SymmetricStrength(g ops.Graph, scale, scaled, plain ops.Vec, sameSign float64) {
	k.overGraph("symmetric_strength", g).vecs(scale, scaled, plain).num(sameSign).run()
}

func (k *kernels) ClassicalStrength(g ops.Graph, theta, maxRowSum float64) {
	k.overGraph("classical_strength", g).num(theta).num(maxRowSum).run()
}

func (k *kernels) MIS2Candidates(dst ops.Scalar, key ops.Vec, g ops.Graph, m ops.Mark, label ops.Vec, share float64, first int64) {
	k.overGraph("mis2_candidates", g).mark(m).vecs(key, label).num(share).word(uint64(first)).reduce(dst)
}

func (k *kernels) MIS2Propagate(best ops.Vec, g ops.Graph, m ops.Mark, key ops.Vec) {
	k.overGraph("mis2_propagate", g).mark(m).vecs(best, key).run()
}

func (k *kernels) MIS2Select(label ops.Vec, g ops.Graph, m ops.Mark, key, best ops.Vec) {
	k.overGraph("mis2_select", g).mark(m).vecs(label, key, best).run()
}

func (k *kernels) JoinAggregates(next ops.Vec, g ops.Graph, m ops.Mark, label, key ops.Vec) {
	k.overGraph("join_aggregates", g).mark(m).vecs(next, label, key).run()
}

func (k *kernels) SmoothProlongator(s *work.Scope, g ops.Graph, t ops.Matrix, omega float64) ops.Matrix {
	return k.build(s, "smooth_prolongator", g.Rows, t.Cols, meanLen(t)*min(ceilDiv(meanLen(g.Matrix), 4), 4), func(l *launch) {
		l.graph(g).matrix(t).num(omega)
	})
}

func (k *kernels) PMISMeasure(state ops.Vec, strong, strongT ops.Matrix, isolated float64, first int64) {
	k.overItems("pmis_measure", strong.Rows).matrix(strong).matrix(strongT).vecs(state).num(isolated).word(uint64(first)).run()
}

func (k *kernels) PMISSelectCoarse(next ops.Vec, strong, strongT ops.Matrix, state ops.Vec) {
	k.overRows("pmis_select_coarse", strong).matrix(strongT).vecs(next, state).run()
}

func (k *kernels) PMISMarkFine(dst ops.Scalar, next ops.Vec, strong ops.Matrix, state ops.Vec) {
	k.overRows("pmis_mark_fine", strong).vecs(next, state).reduce(dst)
}

func (k *kernels) Interpolate(s *work.Scope, g ops.Graph, rows, cols int, label ops.Vec, extended bool) ops.Matrix {
	return k.build(s, "interpolate", rows, cols, meanLen(g.Matrix)/3, func(l *launch) {
		l.graph(g).vecs(label).flag(extended)
	})
}

func (k *kernels) Truncate(s *work.Scope, p ops.Matrix, limit int, factor float64) ops.Matrix {
	return k.marked(s, ops.Graph{Matrix: p}, func(g ops.Graph) { k.overGraph("mark_kept", g).size(limit).num(factor).run() })
}

func (k *kernels) EdgeWeights(s *work.Scope, label ops.Vec, g ops.Graph, signed bool) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	g.Marks = tmp.DeviceBytes(g.Columns.Len)
	weights := newVec(tmp, g.Columns.Len)
	k.overGraph("edge_weights", g).vecs(weights, label).flag(signed).run()
	g.Values = weights
	return k.StrengthMatrix(s, g)
}

func (k *kernels) CoarseEdgeWeights(s *work.Scope, r, w, t ops.Matrix) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	product := func(s *work.Scope, a, b ops.Matrix, outer bool) ops.Matrix {
		return k.build(s, "coarse_edge_weights", a.Rows, b.Cols, productLanes(a, b), func(l *launch) { l.matrix(a).matrix(b).flag(outer) })
	}
	return product(s, r, product(tmp, w, t, false), true)
}

func (k *kernels) MatchPropose(choice ops.Vec, w ops.Matrix, label, id ops.Vec) {
	k.overRows("match_propose", w).vecs(choice, label, id).run()
}

func (k *kernels) MatchHandshake(next ops.Vec, w ops.Matrix, label, choice, id ops.Vec) {
	k.overRows("match_handshake", w).vecs(next, label, choice, id).run()
}
