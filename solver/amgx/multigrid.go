package amgx

import (
	"math"
	"strings"

	"github.com/weir/weir/solver"
)

var (
	cycles = map[string]solver.Cycle{"V": solver.VCycle, "W": solver.WCycle, "F": solver.FCycle, "CG": solver.CGCycle, "CGF": solver.FlexibleCGCycle}

	splittings     = map[string]solver.Coarsening{"PMIS": solver.PMIS, "HMIS": solver.HMIS, "AGGRESSIVE_PMIS": solver.PMIS, "AGGRESSIVE_HMIS": solver.HMIS}
	interpolations = map[string]solver.Interpolation{"D1": solver.Distance1, "D2": solver.Distance2, "MULTIPASS": solver.Multipass}

	aggregations = map[string]solver.Coarsening{"SIZE_2": solver.Size2, "SIZE_4": solver.Size4, "SIZE_8": solver.Size8, "MULTI_PAIRWISE": solver.MultiPairwise}
	singletons   = []solver.Singletons{solver.KeepSingletons, solver.JoinStrongest, solver.JoinBalanced}
)

func (s *scope) multigrid(depth int) solver.AMGConfig {
	const maxSweeps = 1000
	c := solver.AMGConfig{
		MaxLevels:    s.whole("max_levels", 100, 1, unbounded),
		Cycle:        choose(s, "cycle", "V", cycles),
		PreSweeps:    new(s.whole("presweeps", 1, 0, maxSweeps)),
		PostSweeps:   new(s.whole("postsweeps", 1, 0, maxSweeps)),
		Smoother:     new(s.method("smoother", smoother, depth+1)),
		CoarseSolver: new(s.method("coarse_solver", nested, depth+1)),
	}
	if c.Cycle == solver.CGCycle || c.Cycle == solver.FlexibleCGCycle {
		c.CycleIterations = s.whole("cycle_iters", 2, 1, maxSweeps)
	}
	if s.name("coarse_solver", "") == "NOSOLVER" {
		c.CoarseSweeps = new(s.whole("coarsest_sweeps", 2, 0, maxSweeps))
	} else if c.CoarseSolver.Method == solver.None { // one of no iterations, which no sweeps stand in for
		c.CoarseSweeps = new(0)
	}
	if c.CoarseSolver.Method == solver.DenseLU {
		c.CoarseRows = s.whole("dense_lu_num_rows", 128, 0, unbounded)
	}
	if c.CoarseRows == 0 {
		c.CoarseRows = max(s.whole("min_coarse_rows", 2, 0, unbounded), 1)
	}
	if choose(s, "algorithm", "CLASSICAL", map[string]bool{"CLASSICAL": true, "AGGREGATION": false}) {
		s.classical(&c)
	} else {
		s.aggregation(&c)
	}
	return c
}

func (s *scope) classical(c *solver.AMGConfig) {
	c.Coarsening = choose(s, "selector", "PMIS", splittings)
	choose(s, "strength", "AHAT", map[string]bool{"AHAT": true})
	c.StrengthThreshold = new(s.number("strength_threshold", 0.25, 0, 1))
	c.MaxRowSum = s.positive("max_row_sum", 1.1, math.MaxFloat64)
	c.MaxWeights = max(s.whole("interp_max_elements", -1, -unbounded, unbounded), 0)
	if factor := s.number("interp_truncation_factor", 1.1, 0, math.MaxFloat64); factor < 1 {
		c.TruncationFactor = factor
	}
	selector := s.name("selector", "PMIS")
	if strings.HasPrefix(selector, "AGGRESSIVE_") {
		c.AggressiveLevels, c.Interpolation = c.MaxLevels, solver.Multipass
		if name := s.name("interpolator", "MULTIPASS"); name != "MULTIPASS" {
			s.note(s.at("interpolator"), "taken as MULTIPASS, since %s cannot reach the coarse points of %s", name, selector)
		}
		return
	}
	c.Interpolation = choose(s, "interpolator", "D1", interpolations)
	c.AggressiveLevels = s.whole("aggressive_levels", 0, 0, unbounded)
	if c.AggressiveLevels > 0 {
		if name := s.name("aggressive_selector", "DEFAULT"); name != "DEFAULT" && name != selector {
			s.note(s.at("aggressive_selector"), "taken as %s, since Weir has one selector for all levels", selector)
		}
		choose(s, "aggressive_interpolator", "MULTIPASS", map[string]bool{"MULTIPASS": true})
	}
}

func (s *scope) aggregation(c *solver.AMGConfig) {
	c.Coarsening = choose(s, "selector", "PMIS", aggregations)
	c.SignedWeights = s.whole("weight_formula", 0, 0, 1) == 1
	c.Singletons = solver.JoinStrongest
	switch c.Coarsening {
	case solver.Size2: // which has no second way to merge, and takes 2 for 0
		c.Singletons = singletons[s.whole("merge_singletons", 1, 0, 2)%2]
	case solver.MultiPairwise:
		c.Singletons = singletons[s.whole("merge_singletons", 1, 0, 2)]
		c.Passes = s.whole("aggregation_passes", 3, 1, 16)
	}
	// AmgX scales the correction only under aggregation.
	switch mode := s.whole("error_scaling", 0, 0, unbounded); mode {
	case 0:
	case 2:
		c.ErrorScaling = solver.LeastResidual
	case 3:
		c.ErrorScaling = solver.LeastEnergy
	default:
		s.fail(s.at("error_scaling"), "%d is not supported; Weir has 0, 2 and 3", mode)
	}
}
