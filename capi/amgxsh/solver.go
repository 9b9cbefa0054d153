//go:build linux && cgo

package main

import "C"

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/weir/weir/solver"
)

// ownKeys are the keys of a config that this library acts on, and package amgx does not.
var ownKeys = []string{
	"store_res_history", "print_solve_stats", "print_grid_stats", "obtain_timings",
	"structure_reuse_levels", "exception_handling", "matrix_writer", "determinism_flag",
}

// solverState is an AMGX_solver_handle. It reads its config once, when it is made.
type solverState struct {
	resident
	config                                 solver.Config
	keepsHistory                           bool
	printsSolve, printsGrid, printsTimings bool
	reuseLevels                            int

	matrix    *matrix // nil until it is set up
	placed    *solver.Matrix
	solver    *solver.Solver
	setupTime time.Duration
	outcome
}

func (*solverState) kind() (string, code) { return "solver", rcBadMode }

func newSolverState(o resident, c *config) (*solverState, error) {
	file, err := c.current().File(ownKeys...)
	if err != nil {
		return nil, rcBadConfiguration.wrap(err)
	}
	s := &solverState{
		resident: o, config: file.Config, outcome: outcome{status: statusFailed},
		keepsHistory: c.flag("solver", "store_res_history"),
		printsSolve:  c.flag("solver", "print_solve_stats"), printsTimings: c.flag("solver", "obtain_timings"),
	}
	if (s.keepsHistory || s.printsSolve) && !s.monitored() {
		return nil, rcBadConfiguration.errorf("store_res_history and print_solve_stats need monitor_residual=1")
	}
	grid, isMultigrid := c.multigrid("print_grid_stats")
	s.printsGrid = isMultigrid && cmp.Or(grid, "0") != "0"
	levels, _ := c.multigrid("structure_reuse_levels")
	s.reuseLevels, _ = strconv.Atoi(levels) // which gives 0 if it is not set
	if o.r.ranks.Rank() == 0 && !c.warned.Swap(true) {
		for _, warning := range file.Warnings {
			o.r.say("Weir: %s\n", warning)
		}
	}
	return s, nil
}

func (s *solverState) monitored() bool { return *s.config.Monitor }

// forget frees the set-up.
func (s *solverState) forget() error {
	err := s.solver.Close()
	if s.matrix != nil {
		err = errors.Join(err, s.matrix.release())
	}
	s.matrix, s.placed, s.solver = nil, nil, nil
	return err
}

// setUp is collective. Weir keeps the structure of all levels or of none, so it refreshes only if asked to keep all.
func (s *solverState) setUp(A *matrix) error {
	start := time.Now()
	if err := A.place(); err != nil {
		return err
	}
	var err error
	if s.placed == A.placed && (s.reuseLevels < 0 || s.reuseLevels >= len(s.solver.Hierarchy().Levels)) {
		err = s.solver.Refresh(ctx)
	} else {
		err = s.startAnew(A)
	}
	if err != nil {
		return errors.Join(err, s.forget())
	}
	s.setupTime = time.Since(start)
	if s.printsGrid && A.ranks.Rank() == 0 {
		s.r.say("AMG Grid:\n%v\n", s.solver.Hierarchy())
	}
	return nil
}

func (s *solverState) startAnew(A *matrix) error {
	A.users++ // first, since s may be its last user
	err := s.forget()
	s.matrix, s.placed = A, A.placed
	if err != nil {
		return err
	}
	s.solver, err = A.newSolver(s.config)
	return err
}

// newSolver returns a solver that is set up for A, which has been placed. It is collective.
func (A *matrix) newSolver(c solver.Config) (*solver.Solver, error) {
	s, err := A.instances[A.ranks].NewSolver(c)
	if err != nil {
		return nil, rcBadConfiguration.wrap(err)
	}
	if err := s.Setup(ctx, A.placed); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// system looks up the vectors of Ax = b. It is collective.
func (A *matrix) system(hb, hx handle) (b, x *vector, err error) {
	err = together(A.ranks, func() (err error) {
		if b, x, err = vectorPair(A.resident, hb, hx); err != nil {
			return err
		}
		return cmp.Or(A.checkVector("b", b), A.checkVector("x", x))
	})
	return b, x, err
}

func (s *solverState) solve(hb, hx handle, fromZero bool) error {
	s.outcome = outcome{status: statusFailed}
	A := s.matrix
	if A == nil {
		return rcBadConfiguration.errorf("the solver has not been set up")
	}
	b, x, err := A.system(hb, hx)
	switch {
	case err != nil:
	case fromZero && b == x:
		err = invalidf("b and x are one vector, which a zero guess would clear")
	case s.placed != A.placed: // it has been uploaded again, and the old system's answer would be wrong
		err = s.setUp(A)
	}
	if err == nil && fromZero {
		err = x.bytes.Fill(0, s.stream)
	}
	if err != nil {
		return err
	}
	var options []solver.SolveOption
	if s.keepsHistory || s.printsSolve {
		options = append(options, solver.WithHistory())
	}
	start := time.Now()
	result, err := s.mode.vector.solve(s.solver, b.buffer, x.buffer, options...)
	if err != nil && !errors.Is(err, solver.ErrNotConverged) {
		return err
	}
	s.outcome = newOutcome(result, s.monitored())
	if A.ranks.Rank() == 0 {
		s.printSolve(result, time.Since(start))
	}
	return nil
}

//export AMGX_solver_create
func AMGX_solver_create(out address, h handle, mode int32, cfg handle) code {
	return createResident(out, h, mode, func(o resident) (*solverState, error) {
		c, err := lookup[*config](cfg)
		if err != nil {
			return nil, err
		}
		return newSolverState(o, c)
	})
}

//export AMGX_solver_destroy
func AMGX_solver_destroy(h handle) code { return destroy(h, (*solverState).forget) }

//export AMGX_solver_setup
func AMGX_solver_setup(h, a handle) code {
	return with(h, func(s *solverState) error {
		A, err := beside[*matrix](s.resident, a)
		if err != nil {
			return err
		}
		return s.setUp(A)
	})
}

//export AMGX_solver_resetup
func AMGX_solver_resetup(h, a handle) code { return AMGX_solver_setup(h, a) }

//export AMGX_solver_solve
func AMGX_solver_solve(h, b, x handle) code {
	return with(h, func(s *solverState) error { return s.solve(b, x, false) })
}

//export AMGX_solver_solve_with_0_initial_guess
func AMGX_solver_solve_with_0_initial_guess(h, b, x handle) code {
	return with(h, func(s *solverState) error { return s.solve(b, x, true) })
}
