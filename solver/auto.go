package solver

import (
	"fmt"
	"math"

	"github.com/weir/weir/solver/internal/linop"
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
)

// plan lists the methods to try on a, in order. Only Auto has more than one.
func plan(c Config, a *linop.Assembled) []Config {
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
	if c.Preconditioner == nil && a.GlobalRows <= directRows {
		try(FGMRES, &Config{Method: DenseLU})
		return list
	}
	inner := []*Config{c.Preconditioner}
	if c.Preconditioner == nil {
		inner = multigrids(a)
	}
	if a.Properties().MayBeDefinite() {
		first := *inner[0]
		first.AMG.SinglePrecision = first.AMG.SinglePrecision || c.Preconditioner == nil
		try(CG, &first)
	}
	for _, p := range inner {
		try(FGMRES, p)
	}
	if inner[0].Method != ILU0 {
		try(FGMRES, &Config{Method: ILU0})
	}
	if a.GlobalRows <= lastResortRows {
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
	case s.Skewed < skewedShare || len(a.NearNullSpace) > 0:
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

// pace watches a method whose residual never rises. CG's can wander for hundreds
// of iterations and still arrive, so it is not judged this way.
type pace struct {
	iterations int
	from       float64 // the residual at the start of the window
	gain       float64 // the logarithm of the last window's reduction
}

// slow takes an iteration's residual, and reports whether the method is too slow.
func (p *pace) slow(residual, target float64) bool {
	if p.iterations++; p.iterations%paceWindow != 0 {
		return false
	}
	p.gain, p.from = math.Log(p.from/residual), residual
	return p.gain*paceHorizon < math.Log(residual/target)*paceWindow
}
