package solver

import (
	"math"

	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
)

// Auto judges a method by its progress for its cost. A cost is counted, never timed, so that a solve
// repeats. Its unit is one entry of a product in compressed rows on the host, which is about a nanosecond.
const (
	// A sparse factorisation has a cost for each row and each entry, of ordering and assembling them, and then for its arithmetic.
	directPerRow, directPerEntry, flopsPerUnit = 1200, 90, 35
	// negligible is a saving that is no reason to leave multigrid, while that works.
	negligible = 2e7
	// lastResortFlops is about a minute's work.
	lastResortFlops = 2e12
	// An iteration is so many times cheaper on a GPU, and on several ranks by their number, if each has rankRows.
	gpuSpeedup, rankRows = 20, 200_000

	// A method is too slow if, at its pace over the last paceWindow iterations,
	// it would need more than paceHorizon to finish.
	paceWindow, paceHorizon = 30, 300
	// jacobiHorizon is both for Jacobi's method, which was chosen in the hope that it would be quick. So many iterations
	// cost about what multigrid's set-up does, and outlast the plateau that a stray eigenvalue causes.
	jacobiHorizon = 100
	// After each forecastWindow iterations, the rest of them are weighed against a factorisation.
	forecastWindow = 15
	// CG has diverged if its residual is runaway times its smallest, which was over patience iterations ago.
	runaway, patience = 1e4, 100
)

// iterationCost is that of one iteration of c on a, without the methods inside it or the factors of SparseLU.
func iterationCost(c Config, a *linop.Assembled) float64 {
	products, vectors := 0.6, 3 // a packed matrix is the quicker
	switch c.Method {
	case GaussSeidel, DILU, ILU0, ILU, ILUT:
		products = 4
	case Chebyshev: // as a smoother, before and after
		products *= float64(2*c.Chebyshev.Degree - 1)
	case GMRES, FGMRES:
		vectors += min(c.Restart, longRestart) / 2
	}
	return products*float64(a.GlobalEntries) + float64(vectors*a.GlobalRows)
}

// hardSolve is the cost to expect of multigrid with ILU on a: its set-up, and some thirty iterations.
func hardSolve(a *linop.Assembled) float64 {
	return 450*float64(a.GlobalEntries) + 1200*float64(a.GlobalRows)
}

// affordableFlops is the most that a factorisation of a may take, if it is to be sooner done than iterations of the given cost.
func affordableFlops(e *local.Env, a *linop.Assembled, cost float64) float64 {
	cost /= float64(min(e.Comm.Size(), 1+a.GlobalRows/rankRows))
	if !e.OnHost {
		cost /= gpuSpeedup
	}
	return min(flopsPerUnit*(cost-directPerRow*float64(a.GlobalRows)-directPerEntry*float64(a.GlobalEntries)), lastResortFlops)
}

// pace follows a method's progress, and decides when Auto gives up on it.
type pace struct {
	// wanders is for CG, whose residual can rise for hundreds of iterations and still arrive.
	wanders bool
	// hopeful is for Jacobi's method as the first choice. Multigrid comes next, so it is not weighed against a factorisation.
	hopeful      bool
	horizon      float64
	iterations   int
	long, recent window
	least        float64 // the smallest residual so far
	leastAt      int     // and its iteration, which is zero if none has been below the first
}

// window measures the gain over each run of so many iterations.
type window struct {
	length int
	from   float64 // the residual at its start
	rate   float64 // the logarithm of the last one's reduction, for each iteration
}

// ends reports whether this iteration ends a run.
func (w *window) ends(iteration int, residual float64) bool {
	if iteration%w.length != 0 {
		return false
	}
	w.rate, w.from = math.Log(w.from/residual)/float64(w.length), residual
	return true
}

// remaining is how many iterations it would take to reach the target.
func (w *window) remaining(target float64) float64 {
	return math.Log(w.from/target) / max(w.rate, math.SmallestNonzeroFloat64)
}

func newPace(st *stage, residual float64) *pace {
	c := st.config
	p := &pace{wanders: c.Method == CG, horizon: paceHorizon}
	p.long.length, p.recent.length = max(paceWindow, c.Restart), forecastWindow
	if st.why != "" && c.Preconditioner.Method == Jacobi {
		p.wanders, p.hopeful, p.horizon, p.long.length = false, true, jacobiHorizon, jacobiHorizon
	}
	p.restart(residual)
	return p
}

// restart begins again from a residual in another norm.
func (p *pace) restart(residual float64) {
	p.iterations, p.leastAt = 0, 0
	p.least, p.long.from, p.recent.from = residual, residual, residual
}

// judge takes an iteration's residual, and returns why the method should stop, or Running.
// Now and then it forecasts the iterations to come, which is otherwise zero.
func (p *pace) judge(residual, target float64) (_ method.Stop, forecast float64) {
	p.iterations++
	if residual < p.least {
		p.least, p.leastAt = residual, p.iterations
	}
	// The first window says little: the residual of a smooth right-hand side rises at first.
	if p.recent.ends(p.iterations, residual) && p.iterations > forecastWindow && !p.hopeful {
		forecast = p.recent.remaining(target)
	}
	switch {
	case !p.wanders && p.long.ends(p.iterations, residual) && p.long.remaining(target) > p.horizon:
		return method.Stalled, forecast
	case p.wanders && p.leastAt > 0 && p.iterations > p.leastAt+patience && residual > runaway*p.least:
		return method.Diverged, forecast
	}
	return method.Running, forecast
}
