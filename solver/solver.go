package solver

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/local"
)

// Solver is a method, and once it is set up, what that has worked out about a matrix.
type Solver struct {
	r      *Resources
	config Config // resolved
	steps  int    // the iterations of one Apply
	// ownTolerance says that the caller left the tolerance to Weir.
	ownTolerance bool
	shown        atomic.Pointer[shown]

	// The rest is guarded by r.turn.
	env       *local.Env // parent of the next three
	lasting   *local.Env // what lasts until the next Setup: the fields
	structure *local.Env // what Refresh keeps: the transfers
	numbers   *local.Env // what Refresh makes anew: everything else
	transfers []*amg.Transfers
	system    system // zero until a Setup succeeds
	born      int    // the call of that Setup
	*prepared        // nil unless the last Setup or Refresh succeeded
	closed    bool
}

// shown is what Config and Hierarchy report, without waiting for a call in progress.
type shown struct {
	config Config
	levels []Level
}

// NewSolver checks c, and returns a solver that is yet to be set up. It keeps a copy of c.
// It talks to no other rank; Setup checks that they all gave the same.
func (r *Resources) NewSolver(c Config) (*Solver, error) {
	steps, ownTolerance := cmp.Or(c.MaxIterations, 1), c.Tolerance == 0
	c, err := c.resolve()
	if err != nil {
		return nil, err
	}
	s := &Solver{r: r, config: c, steps: steps, ownTolerance: ownTolerance}
	s.shown.Store(&shown{config: c})
	err = r.inTurn(context.Background(), "making a solver", func() error {
		s.env = r.env.Sub()
		s.lasting, s.structure, s.numbers = s.env.Sub(), s.env.Sub(), s.env.Sub()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Solver) resources() *Resources {
	if s == nil {
		return nil
	}
	return s.r
}

// Config returns the configuration in effect, with every default filled in.
// After Setup, Auto is replaced by the method that it chose first. A solve that
// goes on to another says so in Result.Notes.
func (s *Solver) Config() Config {
	if s.resources() == nil {
		return Config{}
	}
	c, _ := s.shown.Load().config.resolve() // for its deep copy: it has been resolved before
	return c
}

// Hierarchy returns the levels that the last Setup or Refresh made.
func (s *Solver) Hierarchy() Hierarchy {
	if s.resources() == nil {
		return Hierarchy{}
	}
	return Hierarchy{slices.Clone(s.shown.Load().levels)}
}

// Close frees the set-up. It is idempotent, and if it fails another Close finishes the job.
func (s *Solver) Close() error {
	return s.resources().release("closing a solver", func() {
		s.env.Fail(s.r.checkFree(s, "solver"))
		if s.env.Failed() {
			return
		}
		s.closed, s.system, s.prepared, s.transfers = true, system{}, nil, nil
		s.env.Close()
	})
}
