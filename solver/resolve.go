package solver

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/sparse"
)

// Limits on a Config. Each is far beyond use, and keeps a slip of the keyboard
// from becoming a huge allocation or an endless iteration.
const (
	maxNesting   = 8
	maxRestart   = 1000
	maxShadow    = 64
	maxDegree    = 100
	maxSweeps    = 1000
	maxPasses    = 16
	maxFillLevel = 100
)

// A role is the place of a method in a Config, which decides its defaults.
type role int

const (
	outermost role = iota
	preconditioner
	smoother
	coarseSolver
)

// Validate reports the first setting that is out of range, by its JSON key
// path, in an error that matches device.ErrInvalid.
func (c Config) Validate() error {
	_, err := c.resolve()
	return err
}

// resolve returns a deep copy of c with every default filled in, and without
// the settings that its methods do not read.
func (c Config) resolve() (Config, error) {
	var err error
	out := keys{err: &err}.config(c, outermost)
	return out, err
}

// resolvedInner is resolve for one of Weir's own preconditioners.
func resolvedInner(c Config) *Config { return new(keys{err: new(error)}.config(c, preconditioner)) }

// keys checks the settings of one JSON object. The first fault goes to *err.
type keys struct {
	path  string
	depth int
	err   *error
}

func (k keys) in(key string) keys { return keys{k.path + key + ".", k.depth, k.err} }

func (k keys) fail(key, format string, args ...any) {
	if *k.err == nil {
		*k.err = invalidf("config: %s%s: %s", k.path, key, fmt.Sprintf(format, args...))
	}
}

// oneOf checks an enumeration, whose first name is its default.
func oneOf[T ~string](k keys, key string, v T, names ...T) T {
	if v != "" && !slices.Contains(names, v) {
		list := make([]string, len(names))
		for i, n := range names {
			list[i] = string(n)
		}
		k.fail(key, "%s is not one of %s", cite.Quote(string(v)), strings.Join(list, ", "))
	}
	return cmp.Or(v, names[0])
}

// within checks 0 ≤ v ≤ limit, which no NaN passes.
func within[T int | float64](k keys, key string, v, limit T) T {
	switch {
	case v > limit:
		k.fail(key, "%v is above the limit of %v", v, limit)
	case v < 0 || math.IsNaN(float64(v)):
		k.fail(key, "%v is not zero or a positive number", v)
	}
	return v
}

// optional is within for a setting whose zero is not its default.
func optional[T int | float64](k keys, key string, v *T, fallback, limit T) *T {
	if v == nil {
		return &fallback
	}
	return new(within(k, key, *v, limit))
}

func (k keys) nested(key string, c *Config, r role) *Config {
	if k.depth == maxNesting {
		k.fail(key, "methods are nested more than %d deep", maxNesting)
	}
	if *k.err != nil {
		return &Config{}
	}
	k.depth++
	return new(k.in(key).config(*cmp.Or(c, &Config{}), r))
}

func (k keys) config(c Config, r role) Config {
	if c.Method == "" {
		c.Method = [...]Method{Auto, AMG, Chebyshev, DenseLU}[r]
		if r == smoother && c.Preconditioner == nil {
			c.Preconditioner = &Config{Method: Jacobi}
		}
	}
	out := Config{Method: oneOf(k, "method", c.Method, Auto, None, CG, FlexibleCG, BiCGStab, GMRES, FGMRES, IDR,
		IDRMinSync, AMG, Chebyshev, ChebyshevPolynomial, Jacobi, JacobiL1, GaussSeidel, DILU, ILU0, ILU, ILUT, DenseLU, SparseLU, FieldSplit, CPR)}
	switch {
	case c.Method == Auto && r != outermost:
		k.fail("method", "auto can only be the outermost method")
	case c.Method == None && r == outermost:
		k.fail("method", "none cannot be the outermost method")
	case c.Method == None:
		return out
	}
	k.stopping(&out, c, r)
	out.BlockSize = within(k, "block_size", c.BlockSize, sparse.MaxBlockSize)
	if oneOf(k, "scaling", c.Scaling, NoScaling, DiagonalSymmetric, DiagonalRows, Binormal) != NoScaling {
		out.Scaling = c.Scaling
	}

	switch c.Method {
	case Auto, CG, FlexibleCG, BiCGStab, GMRES, FGMRES, IDR, IDRMinSync, Chebyshev:
		if c.Preconditioner != nil {
			out.Preconditioner = k.nested("preconditioner", c.Preconditioner, preconditioner)
		}
	default:
		if c.Preconditioner != nil && c.Preconditioner.Method != None {
			k.fail("preconditioner", "%s takes no preconditioner", c.Method)
		}
	}

	restart := cmp.Or(within(k, "restart", c.Restart, maxRestart), 30)
	shadow := cmp.Or(within(k, "shadow_vectors", c.ShadowVectors, maxShadow), 4)
	relaxation := within(k, "relaxation", c.Relaxation, 2)
	switch c.Method {
	case Auto, GMRES, FGMRES:
		out.Restart = restart
	case IDR, IDRMinSync:
		out.ShadowVectors = shadow
	case Jacobi, JacobiL1, GaussSeidel, DILU, ILU0, ILU, ILUT:
		if c.Method == Jacobi && r == smoother {
			relaxation = cmp.Or(relaxation, 2.0/3)
		}
		out.Relaxation = cmp.Or(relaxation, 1)
		out.Symmetric = c.Symmetric && c.Method == GaussSeidel
		out.Order = k.order(c, r)
		k.fill(&out, c)
	case FieldSplit:
		out.FieldSplit = k.in("field_split").fieldSplit(*cmp.Or(c.FieldSplit, &FieldSplitConfig{}))
	case CPR:
		out.CPR = k.in("cpr").cpr(c.CPR)
	case Chebyshev, ChebyshevPolynomial:
		out.Chebyshev = k.in("chebyshev").chebyshev(c)
	case AMG:
		out.AMG = k.in("amg").amg(c.AMG)
		out.AMG.SinglePrecision = c.AMG.SinglePrecision
		if c.AMG.SinglePrecision && r == outermost {
			k.fail("amg.single_precision", "the outermost method would solve the rounded system; use it in a preconditioner")
		}
	}
	return out
}

// order returns "" for the default, and for one that makes no difference to the method.
func (k keys) order(c Config, r role) Order {
	isJacobi := c.Method == Jacobi || c.Method == JacobiL1
	switch oneOf(k, "order", c.Order, Multicolour, Natural, CoarseFirst, FineFirst) {
	case Natural:
		if !isJacobi {
			return Natural
		}
	case CoarseFirst, FineFirst:
		if !isJacobi || r != smoother || c.BlockSize != 0 || cmp.Or(c.Scaling, NoScaling) != NoScaling {
			k.fail("order", "%s is only for a smoother that is jacobi or jacobi_l1, with no scaling or block size of its own", c.Order)
		}
		return c.Order
	}
	return ""
}

func (k keys) stopping(out *Config, c Config, r role) {
	limit := within(k, "max_iterations", c.MaxIterations, math.MaxInt)
	switch r {
	case outermost:
		out.MaxIterations, out.NoIterations = cmp.Or(limit, 1000), c.NoIterations
	case preconditioner, coarseSolver:
		out.MaxIterations = cmp.Or(limit, 1)
	}
	tolerance := cmp.Or(within(k, "tolerance", c.Tolerance, math.MaxFloat64), 1e-8)
	relative := cmp.Or(within(k, "relative_tolerance", c.RelativeTolerance, math.MaxFloat64), 1e-12)
	rule := oneOf(k, "convergence", c.Convergence, RelativeToRHS, RelativeToInitial, RelativeToMax, Absolute, AbsoluteOrRelative)
	norm := oneOf(k, "norm", c.Norm, L2, L1, L1Scaled, LMax, L1Normalized, RowScaled, Preconditioned)

	monitor := *cmp.Or(c.Monitor, new(r == outermost))
	if !monitor && r != outermost {
		return
	}
	out.Monitor, out.Tolerance, out.Convergence, out.Norm = &monitor, tolerance, rule, norm
	out.ComponentNorms = c.ComponentNorms
	if _, plain := plainNorms[norm]; c.ComponentNorms && !plain {
		k.fail("component_norms", "the norm %s is of the whole system", norm)
	}
	if rule == AbsoluteOrRelative {
		out.RelativeTolerance = relative
	}
}

func (k keys) fill(out *Config, c Config) {
	switch c.Method {
	case ILU:
		out.Order, out.FillLevel = cmp.Or(c.Order, Natural), within(k, "fill_level", c.FillLevel, maxFillLevel)
	case ILUT:
		out.DropTolerance = cmp.Or(within(k, "drop_tolerance", c.DropTolerance, 1), 1e-3)
		out.FillEntries = cmp.Or(within(k, "fill_entries", c.FillEntries, math.MaxInt), 10)
	}
}

// fieldSplit leaves empty the settings whose defaults depend on the matrix.
func (k keys) fieldSplit(c FieldSplitConfig) *FieldSplitConfig {
	out := &FieldSplitConfig{By: c.By, Composition: c.Composition}
	oneOf(k, "by", c.By, ByIndex, ByComponent, ByDiagonal)
	oneOf(k, "composition", c.Composition, Multiplicative, Additive, Schur)
	if len(c.Components) > 0 && cmp.Or(c.By, ByComponent) == ByComponent {
		out.By = ByComponent
		var seen [sparse.MaxBlockSize]bool
		for f, group := range c.Components {
			if len(group) == 0 {
				k.fail("components", "field %d has none", f)
			}
			for _, component := range group {
				within(k, "components", component, len(seen)-1)
				if *k.err != nil {
					return out
				}
				if seen[component] {
					k.fail("components", "%d is there twice", component)
				}
				seen[component] = true
			}
			out.Components = append(out.Components, slices.Clone(group))
		}
	}
	within(k, "solvers", len(c.Solvers), maxFields)
	for f := 0; f < len(c.Solvers) && *k.err == nil; f++ {
		out.Solvers = append(out.Solvers, *k.nested(fmt.Sprintf("solvers[%d]", f), &c.Solvers[f], preconditioner))
	}
	return out
}

func (k keys) cpr(c CPRConfig) CPRConfig {
	out := CPRConfig{Component: within(k, "component", c.Component, sparse.MaxBlockSize-1), Pressure: k.nested("pressure", c.Pressure, preconditioner)}
	if c.Smoother != nil {
		out.Smoother = k.nested("smoother", c.Smoother, preconditioner)
	}
	return out
}

func (k keys) chebyshev(parent Config) ChebyshevConfig {
	c := parent.Chebyshev
	out := ChebyshevConfig{Degree: cmp.Or(within(k, "degree", c.Degree, maxDegree), 2)}
	if parent.Method == ChebyshevPolynomial {
		return out
	}
	out.KPZ = c.KPZ
	out.Spectrum = oneOf(k, "spectrum", c.Spectrum, EstimateMax, EstimateBoth, RowSumBound, GivenBounds)
	switch out.Spectrum {
	case GivenBounds:
		out.Min, out.Max = within(k, "min", c.Min, math.MaxFloat64), within(k, "max", c.Max, math.MaxFloat64)
		if out.Max <= out.Min {
			k.fail("max", "%v is not above min, %v", c.Max, c.Min)
		} else if c.KPZ && c.Min == 0 {
			k.fail("min", "kpz needs it above zero")
		}
	case EstimateMax, RowSumBound:
		out.Ratio = cmp.Or(within(k, "ratio", c.Ratio, math.MaxFloat64), float64(min(4*out.Degree, 8)))
		if out.Ratio <= 1 {
			k.fail("ratio", "%v is not above 1", c.Ratio)
		}
	}
	if p := parent.Preconditioner; out.Spectrum == RowSumBound && p != nil && p.Method != None {
		k.fail("spectrum", "row_sum_bound does not bound a preconditioned matrix")
	}
	return out
}

func (k keys) amg(c AMGConfig) AMGConfig {
	out := AMGConfig{
		Coarsening:   oneOf(k, "coarsening", c.Coarsening, SmoothedAggregation, PMIS, HMIS, Size2, Size4, Size8, MultiPairwise),
		MaxLevels:    cmp.Or(within(k, "max_levels", c.MaxLevels, math.MaxInt), 50),
		CoarseRows:   cmp.Or(within(k, "coarse_rows", c.CoarseRows, math.MaxInt), denseRows),
		Cycle:        oneOf(k, "cycle", c.Cycle, VCycle, WCycle, FCycle, CGCycle, FlexibleCGCycle),
		PreSweeps:    optional(k, "pre_sweeps", c.PreSweeps, 1, maxSweeps),
		PostSweeps:   optional(k, "post_sweeps", c.PostSweeps, 1, maxSweeps),
		CoarseSweeps: optional(k, "coarse_sweeps", c.CoarseSweeps, 2, maxSweeps),
		ErrorScaling: oneOf(k, "error_scaling", c.ErrorScaling, NoErrorScaling, LeastResidual, LeastEnergy),
	}
	steps := cmp.Or(within(k, "cycle_iterations", c.CycleIterations, maxSweeps), 2)
	if out.Cycle == CGCycle || out.Cycle == FlexibleCGCycle {
		out.CycleIterations = steps
	}

	threshold := optional(k, "strength_threshold", c.StrengthThreshold, 0.25, 1)
	interpolation := oneOf(k, "interpolation", c.Interpolation, Distance2, Distance1, Multipass)
	singletons := oneOf(k, "singletons", c.Singletons, JoinStrongest, JoinBalanced, KeepSingletons)
	passes := cmp.Or(within(k, "passes", c.Passes, maxPasses), 3)
	smooth := *cmp.Or(c.Smoother, &Config{})
	switch out.Coarsening {
	case SmoothedAggregation:
		out.StrengthThreshold, out.SignedWeights = threshold, c.SignedWeights
		out.AggressiveLevels = max(c.AggressiveLevels, 0) // a stored config may have anything here
		if smooth.Order == CoarseFirst || smooth.Order == FineFirst {
			k.fail("smoother.order", "smoothed aggregation has no coarse points")
		}
		if smooth.Method == "" {
			smooth.Chebyshev.Degree = cmp.Or(smooth.Chebyshev.Degree, 1)
		}
	case PMIS, HMIS:
		out.StrengthThreshold, out.Interpolation = threshold, interpolation
		out.AggressiveLevels = within(k, "aggressive_levels", c.AggressiveLevels, math.MaxInt)
		out.MaxRowSum = within(k, "max_row_sum", c.MaxRowSum, math.MaxFloat64)
		out.MaxWeights = within(k, "max_weights", c.MaxWeights, math.MaxInt)
		out.TruncationFactor = within(k, "truncation_factor", c.TruncationFactor, 1)
	case MultiPairwise:
		out.Passes = passes
		fallthrough
	default:
		out.SignedWeights, out.Singletons = c.SignedWeights, singletons
	}
	out.Smoother = k.nested("smoother", &smooth, smoother)
	out.CoarseSolver = k.nested("coarse_solver", c.CoarseSolver, coarseSolver)
	return out
}
