package amgx

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/solver"
)

// A role is the job of a method, which decides what it reads.
type role int

const (
	outermost role = iota
	nested         // a preconditioner or a coarse solver
	smoother       // runs its multigrid's sweeps, whatever its own stopping rule
)

var (
	defaultMethods = map[string]string{"solver": "AMG", "preconditioner": "AMG", "smoother": "BLOCK_JACOBI", "coarse_solver": "DENSE_LU_SOLVER"}

	methods = map[string]solver.Method{
		"AMG": solver.AMG, "CG": solver.CG, "PCG": solver.CG, "PCGF": solver.FlexibleCG,
		"BICGSTAB": solver.BiCGStab, "PBICGSTAB": solver.BiCGStab, "GMRES": solver.GMRES, "FGMRES": solver.FGMRES,
		"IDR": solver.IDR, "IDRMSYNC": solver.IDRMinSync,
		"CHEBYSHEV": solver.Chebyshev, "CHEBYSHEV_POLY": solver.ChebyshevPolynomial,
		"BLOCK_JACOBI": solver.Jacobi, "JACOBI_L1": solver.JacobiL1, "MULTICOLOR_GS": solver.GaussSeidel,
		"MULTICOLOR_DILU": solver.DILU, "MULTICOLOR_ILU": solver.ILU0,
		"GS": solver.GaussSeidel, "CF_JACOBI": solver.Jacobi, "POLYNOMIAL": solver.Chebyshev, "KPZ_POLYNOMIAL": solver.Chebyshev,
		"DENSE_LU_SOLVER": solver.DenseLU, "NOSOLVER": solver.None,
	}
	preconditioned = []string{"PCG", "PCGF", "PBICGSTAB", "GMRES", "FGMRES", "IDR", "IDRMSYNC", "CHEBYSHEV"}
	// needScope would, at the top level, be their own inner methods without end.
	needScope = []string{"AMG", "PCG", "PCGF", "PBICGSTAB", "FGMRES"}

	rules = map[string]solver.Convergence{
		"ABSOLUTE": solver.Absolute, "COMBINED_REL_INI_ABS": solver.AbsoluteOrRelative,
		"RELATIVE_INI": solver.RelativeToInitial, "RELATIVE_INI_CORE": solver.RelativeToInitial,
		"RELATIVE_MAX": solver.RelativeToMax, "RELATIVE_MAX_CORE": solver.RelativeToMax,
	}
	norms    = map[string]solver.Norm{"L1": solver.L1, "L1_SCALED": solver.L1Normalized, "L2": solver.L2, "LMAX": solver.LMax}
	scalings = map[string]solver.Scaling{
		"NONE": "", "DIAGONAL_SYMMETRIC": solver.DiagonalSymmetric, "BINORMALIZATION": solver.Binormal, "NBINORMALIZATION": solver.Binormal,
	}
)

// method translates the method that a key of this scope names.
func (s *scope) method(key string, r role, depth int) solver.Config {
	c := solver.Config{Method: choose(s, key, defaultMethods[key], methods)}
	name, at, own := s.name(key, defaultMethods[key]), s.at(key), s.top
	if v := s.values[key]; v != nil {
		own = v.inner
	}
	switch {
	case r == outermost && c.Method == solver.None:
		s.fail(at, "NOSOLVER cannot be the outermost method")
	case r != outermost && own == s.top && s.values[key] == nil && name == "AMG":
		s.fail(at, "this is missing, and its default, AMG, needs a scope of its own: give it one, or say NOSOLVER")
	case r != outermost && own == s.top && slices.Contains(needScope, name):
		s.fail(at, `%s needs a scope of its own here, as in "%[2]s": {"solver": "%[1]s"} or %[2]s(inner)=%[1]s`, name, key)
	case r != smoother && name == "CF_JACOBI":
		s.fail(at, "CF_JACOBI needs the coarse points of a level, so it can only be a smoother")
	case depth >= maxNesting, name == "POLYNOMIAL" && depth+1 >= maxNesting: // that one has Jacobi inside
		s.fail(at, "methods are nested more than %d deep", maxNesting)
	}
	if s.err != nil || c.Method == solver.None {
		return c
	}

	if r == outermost || r == nested && c.Method != solver.DenseLU {
		own.stopping(&c, r)
		if c.MaxIterations == 0 && r == nested {
			s.note(at, "left out, as its max_iters is 0")
			return solver.Config{Method: solver.None}
		}
	}
	if key == "preconditioner" && c.MaxIterations > 1 && own.values["max_iters"] == nil {
		s.note(at, "each application runs up to %d iterations, AmgX's default; max_iters of 1 is usual", c.MaxIterations)
	}
	if name != "CF_JACOBI" {
		c.Scaling = choose(own, "scaling", "NONE", scalings)
	}
	if slices.Contains(preconditioned, name) {
		if p := own.method("preconditioner", nested, depth+1); p.Method != solver.None {
			c.Preconditioner = &p
		}
	}
	own.particulars(&c, name, depth)
	return c
}

func (s *scope) stopping(c *solver.Config, r role) {
	c.MaxIterations = s.whole("max_iters", 100, 0, unbounded)
	c.NoIterations = c.MaxIterations == 0
	// AmgX clears the top level's flag once one method has read it, so that inner methods do not inherit it.
	c.Monitor = new((r == outermost || s != s.top) && s.flag("monitor_residual"))
	if !*c.Monitor && r != outermost {
		return
	}
	c.Tolerance = s.positive("tolerance", 1e-12, math.MaxFloat64)
	c.Convergence = choose(s, "convergence", "ABSOLUTE", rules)
	c.Norm = choose(s, "norm", "L2", norms)
	c.ComponentNorms = !s.flag("use_scalar_norm") && c.Norm != solver.L1Normalized
	if c.Convergence == solver.AbsoluteOrRelative {
		c.RelativeTolerance = s.positive("alt_rel_tolerance", 1e-12, math.MaxFloat64)
	}
}

// particulars reads the keys that belong to the method of that name alone.
func (s *scope) particulars(c *solver.Config, name string, depth int) {
	switch name {
	case "GMRES", "FGMRES":
		c.Restart = s.whole("gmres_n_restart", 20, 1, 1000)
		if name == "GMRES" {
			break
		}
		if kept := s.whole("gmres_krylov_dim", 0, 0, unbounded); kept > 0 && kept < c.Restart {
			s.fail(s.at("gmres_krylov_dim"), "Weir has no truncated GMRES, so this must be 0 or at least gmres_n_restart")
		}
	case "IDR", "IDRMSYNC":
		c.ShadowVectors = s.whole("subspace_dim_s", 8, 1, 64)
	case "GS":
		c.Order = solver.Natural
	case "CF_JACOBI":
		c.Order = []solver.Order{solver.CoarseFirst, solver.FineFirst}[s.whole("cf_smoothing_mode", 0, 0, 1)]
	case "MULTICOLOR_GS":
		c.Symmetric = s.flag("symmetric_GS")
		s.require("GS_L1_variant", 0, "Weir has no l1 Gauss-Seidel")
	case "MULTICOLOR_ILU":
		c.FillLevel = s.whole("ilu_sparsity_level", 0, 0, 100)
		if c.FillLevel > 0 { // the fill is that of the rows' own order, and is of little use in any other
			c.Method, c.Order = solver.ILU, solver.Natural
		}
	case "CHEBYSHEV":
		c.Chebyshev = s.interval(c.Preconditioner != nil)
		c.Chebyshev.Degree = s.whole("chebyshev_polynomial_order", 5, 1, 100)
	case "CHEBYSHEV_POLY":
		order := s.whole("chebyshev_polynomial_order", 5, -unbounded, unbounded)
		c.Chebyshev.Degree = min(max(order, 1), 10)
		if c.Chebyshev.Degree != order {
			s.note(s.at("chebyshev_polynomial_order"), "%d is taken as %d, as in AmgX", order, c.Chebyshev.Degree)
		}
	case "KPZ_POLYNOMIAL": // the order is that of the polynomial that stands for the inverse, and the residual takes one product more
		order, ratio := max(s.whole("kpz_order", 3, 0, 99), 1), s.whole("kpz_mu", 4, 2, unbounded)
		c.Chebyshev = solver.ChebyshevConfig{KPZ: true, Degree: order + 1, Spectrum: solver.RowSumBound, Ratio: float64(ratio)}
	case "POLYNOMIAL": // the same on Jacobi, with one step more
		c.Preconditioner = &solver.Config{Method: solver.Jacobi}
		c.Chebyshev = solver.ChebyshevConfig{KPZ: true, Degree: cmp.Or(s.whole("kpz_order", 3, 0, 98), 6) + 2, Spectrum: solver.EstimateMax, Ratio: 4}
	case "AMG":
		c.AMG = s.multigrid(depth)
	}
	switch name {
	case "BLOCK_JACOBI", "JACOBI_L1", "CF_JACOBI", "GS", "MULTICOLOR_GS", "MULTICOLOR_DILU", "MULTICOLOR_ILU":
		c.Relaxation = cmp.Or(s.number("relaxation_factor", 0.9, 0, 2), 1) // AmgX takes 0 for 1
	}
}

// interval translates the way in which Chebyshev bounds the spectrum.
func (s *scope) interval(preconditioned bool) solver.ChebyshevConfig {
	const ratio = 8
	switch mode := s.whole("chebyshev_lambda_estimate_mode", 0, 0, 3); {
	case mode == 0:
		return solver.ChebyshevConfig{Spectrum: solver.EstimateBoth}
	case mode == 1:
		return solver.ChebyshevConfig{Spectrum: solver.EstimateMax, Ratio: ratio}
	case !preconditioned:
		return solver.ChebyshevConfig{Spectrum: solver.RowSumBound, Ratio: ratio}
	case mode == 2:
		return solver.ChebyshevConfig{Spectrum: solver.GivenBounds, Min: 0.9 / ratio, Max: 0.9}
	}
	c := solver.ChebyshevConfig{
		Spectrum: solver.GivenBounds,
		Min:      s.number("cheby_min_lambda", 0.125, 0, math.MaxFloat64),
		Max:      s.number("cheby_max_lambda", 1, 0, math.MaxFloat64),
	}
	if c.Max <= c.Min {
		s.fail(s.at("cheby_max_lambda"), "%v is not above cheby_min_lambda, %v", c.Max, c.Min)
	}
	return c
}
