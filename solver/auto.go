package solver

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
)

const (
	// denseRows is the size up to which a dense factorisation beats multigrid.
	denseRows = 500
	// skewedShare is the share of rows with strong convection at which the whole matrix counts as having it.
	skewedShare = 0.01
	// dominant is the largest linop.Assembled.Dominance at which Jacobi's method does without multigrid.
	dominant = 0.85
	// narrowSpectrum is the least linop.Assembled.JacobiSpread at which it does.
	narrowSpectrum = 0.08
	// fewRanks is the most on which one sweep of ILU does about as much as on one rank.
	fewRanks = 4
	// longRestart is for GMRES on a matrix with many eigenvalues that its preconditioner misses, as an indefinite one has.
	longRestart = 200
)

// planner lists the stages to try on a problem, likeliest first.
type planner struct {
	problem
	e      *local.Env
	config Config
	stages []*stage
}

// plan returns one stage, unless the method is Auto.
func plan(e *local.Env, c Config, p problem) []*stage {
	if p.m != nil {
		c.Preconditioner = nil
	}
	pl := planner{problem: p, e: e, config: c}
	switch {
	case c.Method != Auto:
		return []*stage{{config: c}}
	case p.m != nil || p.p == nil:
		// The user's operators are probed for symmetry only if FGMRES is slow.
		pl.add(Config{Method: FGMRES, Preconditioner: c.Preconditioner}, "")
		pl.addCG(c.Preconditioner)
	case c.Preconditioner != nil:
		pl.around(c.Preconditioner)
		pl.addLastResorts()
	case p.p.GlobalRows <= denseRows && p.fields == nil:
		pl.add(Config{Method: FGMRES, Preconditioner: &Config{Method: DenseLU}}, "")
	default:
		pl.choose()
		pl.addLastResorts()
	}
	return pl.stages
}

// add appends a Krylov method, which takes its other settings from the user's config. why is for the notes, if it comes first.
func (pl *planner) add(choice Config, why string) *stage {
	c := pl.config
	choice.BlockSize = cmp.Or(choice.BlockSize, c.BlockSize)
	c.Method, c.Preconditioner, c.BlockSize, c.Restart = choice.Method, choice.Preconditioner, choice.BlockSize, cmp.Or(choice.Restart, c.Restart)
	c, _ = c.resolve() // it has passed, and so do these changes
	st := &stage{config: c, choice: choice, why: why}
	pl.stages = append(pl.stages, st)
	return st
}

func (pl *planner) addFGMRES(m *Config, why string) {
	pl.add(Config{Method: FGMRES, Preconditioner: m}, why)
}

func (pl *planner) addCG(m *Config) {
	if pl.mayBeDefinite() {
		pl.add(Config{Method: CG, Preconditioner: m}, "")
	}
}

// around lists the Krylov methods for the user's choice of preconditioner. CG goes first if all is known to be symmetric.
func (pl *planner) around(m *Config) {
	_, assembled := pl.a.(*linop.Assembled)
	if assembled {
		pl.addCG(m)
	}
	pl.addFGMRES(m, "")
	if !assembled {
		pl.addCG(m)
	}
}

// choose lists the preconditioners that may suit the matrix.
func (pl *planner) choose() {
	a, is := pl.p, pl.p.Properties()
	blockSize, found := cmp.Or(pl.config.BlockSize, a.BlockSize()/a.Parts), ""
	if pl.config.BlockSize == 0 && a.BlockSize() == 1 {
		if blockSize = a.GuessBlockSize(); blockSize > 1 {
			pl.config.BlockSize, found = blockSize, fmt.Sprintf("the entries lie in %d×%[1]d blocks", blockSize)
		}
	}
	// The rows whose diagonal is zero, or has the less common sign. An imaginary one shows as zero.
	odd := a.GlobalRows - max(is.Positive, is.Negative)
	saddle := a.Parts == 1 && odd > a.GlobalRows/1000 && (is.Symmetric || is.Positive+is.Negative < a.GlobalRows)

	aggregation := &Config{Method: AMG, AMG: AMGConfig{SignedWeights: a.NearNullSpace.Count == 0}}
	switch {
	case pl.fields != nil:
		split := &Config{Method: FieldSplit}
		if saddle && pl.fields.Count == 2 {
			split.FieldSplit = &FieldSplitConfig{Composition: Schur}
		}
		pl.addFGMRES(split, "fields were given")
	case saddle:
		pl.addCheapDirect()
		pl.addSchur()
	case is.MayBeDefinite():
		pl.addDefinite(aggregation, found)
	case pl.simple() && odd == 0 && a.Dominance(*pl.weights) <= dominant:
		pl.add(Config{Method: BiCGStab, Preconditioner: &Config{Method: Jacobi}}, "the diagonal dominates every row")
	case is.Skewed < skewedShare || a.NearNullSpace.Count > 0:
		pl.addFGMRES(aggregation, found)
	default:
		pl.addCheapDirect()
		if blockSize > 1 {
			pl.addFGMRES(&Config{Method: CPR}, "the matrix has blocks and is far from symmetric")
		}
	}
	if !is.MayBeDefinite() {
		pl.addNonsymmetric(is)
	}
	if is.Symmetric || is.Skewed < skewedShare {
		pl.add(Config{Method: FGMRES, Restart: longRestart, Preconditioner: aggregation}, "")
	}
}

// addDefinite starts with CG on smoothed aggregation. That estimates the spectrum before it coarsens,
// and makes way for Jacobi's method if it is narrow, as for a mass matrix or a well-connected graph.
func (pl *planner) addDefinite(aggregation *Config, why string) {
	rounded := new(*aggregation)
	rounded.AMG.SinglePrecision = true
	// Wider aggregates save more in set-up than a second smoothing step costs, and that step saves iterations.
	rounded.AMG.AggressiveLevels, rounded.AMG.Smoother = 1, &Config{Chebyshev: ChebyshevConfig{Degree: 2}}
	if _, assembled := pl.a.(*linop.Assembled); !assembled || !pl.mayBeDefinite() {
		pl.addFGMRES(aggregation, why)
		pl.addCG(rounded)
		return
	}
	pl.add(Config{Method: CG, Preconditioner: rounded}, why).skipIfNarrow = pl.simple()
	pl.add(Config{Method: CG, Preconditioner: &Config{Method: Jacobi}}, "the spectrum of D⁻¹A is narrow").standby = true
	pl.add(Config{Method: CG, Preconditioner: rounded}, why).standby = true
	pl.addFGMRES(aggregation, why)
}

// addSchur first leaves the fields' solvers to the split, and then tries multigrid on both.
func (pl *planner) addSchur() {
	const why = "some rows have no diagonal, or one of the other sign, as in a saddle-point system"
	for _, solvers := range [][]Config{nil, {{Method: AMG}, {Method: AMG}}} {
		split := &FieldSplitConfig{By: ByDiagonal, Composition: Schur, Solvers: solvers}
		pl.add(Config{Method: FGMRES, Restart: min(2*pl.config.Restart, maxRestart), Preconditioner: &Config{Method: FieldSplit, FieldSplit: split}}, why)
	}
}

// addNonsymmetric smooths with ILU, since strong convection defeats a polynomial smoother. Aggregation is the
// cheaper coarsening, and the classical one the more robust. Rows in different units or signs
// defeat any Galerkin product until they are scaled, yet scaling spoils a matrix with jumps.
func (pl *planner) addNonsymmetric(is linop.Properties) {
	const why = "the matrix is far from symmetric"
	classical := Config{Method: AMG, AMG: AMGConfig{Coarsening: HMIS, MaxWeights: 4, Smoother: &Config{Method: ILU0}}}
	scaled := classical
	scaled.Scaling = DiagonalRows
	if is.MixedSigns() {
		pl.addFGMRES(&scaled, "the diagonal has both signs")
		pl.addFGMRES(&classical, why)
		return
	}
	// A sweep carries a flow across about one rank. A GPU's, by colours, stops at each border, so on many GPUs aggregation stalls.
	aggregation := &Config{Method: AMG, AMG: AMGConfig{Smoother: incomplete(pl.e)}}
	manyRanks := pl.e.Comm.Size() > fewRanks
	if manyRanks {
		aggregation.AMG.PreSweeps, aggregation.AMG.PostSweeps = new(2), new(2)
	}
	if pl.e.OnHost || !manyRanks {
		pl.addFGMRES(aggregation, why)
	}
	pl.addFGMRES(&classical, why)
	pl.addFGMRES(&scaled, why)
}

// incomplete is ILU(0) in the order that suits the device.
func incomplete(e *local.Env) *Config {
	if e.OnHost {
		return &Config{Method: ILU0, Order: Natural}
	}
	return &Config{Method: ILU0}
}

// direct is for FGMRES, which refines the answer.
var direct = Config{Method: FGMRES, Restart: 10, Preconditioner: &Config{Method: SparseLU}}

// addCheapDirect is for a matrix on which multigrid would be hard work. On a flat mesh a factorisation is often less.
func (pl *planner) addCheapDirect() {
	if flops := affordableFlops(pl.e, pl.p, hardSolve(pl.p)-negligible); pl.simple() && flops > 0 {
		pl.add(direct, "a sparse factorisation is cheap").maxFlops = flops
	}
}

// addLastResorts ends the list with the methods that ask least of a matrix, and of memory.
func (pl *planner) addLastResorts() {
	if m := pl.config.Preconditioner; m == nil || m.Method != ILU0 {
		pl.addFGMRES(incomplete(pl.e), "")
	}
	pl.add(Config{Method: BiCGStab, Preconditioner: &Config{Method: Jacobi}}, "").standby = true
	pl.add(direct, "").maxFlops = lastResortFlops
}

// name is how the notes refer to a method.
func name(c Config) string {
	text := string(c.Method)
	switch {
	case c.Method == AMG && c.AMG.Smoother.Method != Chebyshev:
		text = fmt.Sprintf("%s amg on %s", c.AMG.Coarsening, c.AMG.Smoother.Method)
	case c.Method == AMG:
		text = fmt.Sprintf("%s amg", c.AMG.Coarsening)
	case c.Method == FieldSplit:
		text = strings.TrimSpace(fmt.Sprintf("%s %s", c.FieldSplit.Composition, text))
		for f, solver := range c.FieldSplit.Solvers {
			text += fmt.Sprintf(", %s on field %d", name(solver), f)
		}
	case c.Restart == longRestart:
		text += fmt.Sprintf("(%d)", c.Restart)
	}
	if c.Scaling != "" {
		text += fmt.Sprintf(" and %s scaling", c.Scaling)
	}
	if p := c.Preconditioner; p != nil && p.Method != None {
		text += " with " + name(*p)
	}
	return text
}
