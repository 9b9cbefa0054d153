package solver

import (
	"fmt"
	"math"

	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/method"
)

const (
	// directRows is the size up to which a dense factorisation beats multigrid.
	directRows = 500
	// lastResortRows is the size up to which it is worth a few seconds when all else has failed.
	lastResortRows = 2048
	// skewedShare is the share of rows with strong convection at which the whole matrix counts as having it.
	skewedShare = 0.01

	// A method is too slow if, at its pace over the last paceWindow iterations,
	// it would need more than paceHorizon to finish.
	paceWindow, paceHorizon = 30, 300
	// CG has diverged if its residual is runaway times its smallest, which was over patience iterations ago.
	runaway, patience = 1e4, 100
)

// plan lists the methods to try on p, in order. Only Auto has more than one.
func plan(c Config, p problem) []Config {
	if p.m != nil {
		c.Preconditioner = nil
	}
	if c.Method != Auto {
		return []Config{c}
	}
	var list []Config
	try := func(outer Method, inner *Config) {
		next := c
		next.Method, next.Preconditioner = outer, inner
		next, _ = next.resolve() // c has passed, and so do these changes
		list = append(list, next)
	}
	builds := p.m == nil && p.p != nil // Weir has a matrix to build preconditioners from
	inner := []*Config{c.Preconditioner}
	switch {
	case !builds || c.Preconditioner != nil:
	case p.p.GlobalRows > directRows:
		inner = multigrids(p.p)
	default:
		try(FGMRES, &Config{Method: DenseLU})
		return list
	}
	tryCG := func() {
		first := inner[0]
		if builds && c.Preconditioner == nil {
			first = new(*first)
			first.AMG.SinglePrecision = true
		}
		if p.mayBeDefinite() {
			try(CG, first)
		}
	}
	// CG goes first if all is known to be symmetric. The user's operators are probed only if FGMRES is slow.
	_, assembled := p.a.(*linop.Assembled)
	if assembled && builds {
		tryCG()
	}
	for _, m := range inner {
		try(FGMRES, m)
	}
	if !assembled || !builds {
		tryCG()
	}
	if builds && inner[0].Method != ILU0 {
		try(FGMRES, &Config{Method: ILU0})
	}
	if builds && p.p.GlobalRows <= lastResortRows {
		try(FGMRES, &Config{Method: DenseLU})
	}
	return list
}

// multigrids lists the preconditioners that may suit a, likeliest first.
// Smoothed aggregation is the cheapest, but strong convection defeats it and its
// polynomial smoother. Rows in different units or signs defeat any Galerkin
// product until they are scaled, yet scaling spoils a matrix with jumps.
func multigrids(a *linop.Assembled) []*Config {
	aggregation := &Config{Method: AMG}
	classical := &Config{Method: AMG, AMG: AMGConfig{Coarsening: HMIS, MaxWeights: 4, Smoother: &Config{Method: ILU0}}}
	scaled := new(*classical)
	scaled.Scaling = DiagonalRows
	switch s := a.Properties(); {
	case a.Properties().MayBeDefinite():
		return []*Config{aggregation}
	case s.Skewed < skewedShare || a.NearNullSpace.Count > 0:
		return []*Config{aggregation, classical, scaled}
	case s.MixedSigns:
		return []*Config{scaled, classical}
	}
	return []*Config{classical, scaled, aggregation}
}

// name is how the notes refer to a method.
func name(c Config) string {
	text := string(c.Method)
	if c.Method == AMG {
		text = fmt.Sprintf("%s amg", c.AMG.Coarsening)
	}
	if c.Scaling != "" {
		text += fmt.Sprintf(" and %s scaling", c.Scaling)
	}
	if p := c.Preconditioner; p != nil && p.Method != None {
		text += " with " + name(*p)
	}
	return text
}

// pace decides when Auto gives up on a method.
type pace struct {
	// wanders is for CG, whose residual can rise for hundreds of iterations and still arrive.
	wanders    bool
	iterations int
	from       float64 // the residual at the start of the window
	gain       float64 // the logarithm of the last window's reduction
	least      float64 // the smallest residual so far
	leastAt    int     // and its iteration, which is zero if none has been below the first
}

func newPace(m Method, residual float64) *pace {
	return &pace{wanders: m == CG, from: residual, least: residual}
}

// restart begins again from a residual in another norm.
func (p *pace) restart(residual float64) {
	*p = pace{wanders: p.wanders, from: residual, least: residual}
}

// judge takes an iteration's residual, and returns why the method should stop, or Running.
func (p *pace) judge(residual, target float64) method.Stop {
	p.iterations++
	switch {
	case !p.wanders && p.iterations%paceWindow == 0:
		p.gain, p.from = math.Log(p.from/residual), residual
		if p.gain*paceHorizon < math.Log(residual/target)*paceWindow {
			return method.Stalled
		}
	case residual < p.least:
		p.least, p.leastAt = residual, p.iterations
	case p.wanders && p.leastAt > 0 && p.iterations > p.leastAt+patience && residual > runaway*p.least:
		return method.Diverged
	}
	return method.Running
}
