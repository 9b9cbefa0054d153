//go:build linux && cgo

package main

import "C"

import (
	"cmp"
	"errors"
	"time"

	"github.com/weir/weir/solver"
)

// solverState is an AMGX_solver_handle.
type solverState struct {
	resident
	source *config
	options

	matrix    *matrix // nil until it is set up
	placed    *solver.Matrix
	solver    *solver.Solver
	setupTime time.Duration
	outcome
}

func (*solverState) kind() (string, code) { return "solver", rcBadMode }

// readConfig catches up with any parameters that have been added.
func (s *solverState) readConfig() error {
	settings := s.source.settings.Load()
	if settings == s.from {
		return nil
	}
	next, warnings, err := readOptions(settings)
	if err != nil {
		return err
	}
	s.options = next
	if s.r.ranks.Rank() == 0 && !s.source.warned.Swap(true) {
		for _, warning := range warnings {
			s.r.say("Weir: %s\n", warning)
		}
	}
	return nil
}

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
func (s *solverState) setUp(m *matrix) error {
	start := time.Now()
	if err := together(m.ranks, s.readConfig); err != nil {
		return err
	}
	if err := m.place(); err != nil {
		return err
	}
	var err error
	if s.placed == m.placed && (s.reuseLevels < 0 || s.reuseLevels >= len(s.solver.Hierarchy().Levels)) {
		err = s.solver.Refresh(ctx)
	} else {
		err = s.startAnew(m)
	}
	if err != nil {
		return errors.Join(err, s.forget())
	}
	s.setupTime = time.Since(start)
	if s.printsGrid && m.ranks.Rank() == 0 {
		s.r.say("AMG Grid:\n%v\n", s.solver.Hierarchy())
	}
	return nil
}

func (s *solverState) startAnew(m *matrix) error {
	m.users++ // first, since s may be its last user
	err := s.forget()
	s.matrix, s.placed = m, m.placed
	if err != nil {
		return err
	}
	s.solver, err = m.newSolver(s.config)
	return err
}

// newSolver returns a solver that is set up for m, which has been placed. It is collective.
func (m *matrix) newSolver(c solver.Config) (*solver.Solver, error) {
	s, err := m.instances[m.ranks].NewSolver(c)
	if err != nil {
		return nil, rcBadConfiguration.wrap(err)
	}
	if err := s.Setup(ctx, m.placed); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// system looks up the vectors of Ax = b, and brings the options up to date. It is collective.
func (s *solverState) system(m *matrix, hb, hx handle) (b, x *vector, err error) {
	err = together(m.ranks, func() (err error) {
		if b, x, err = vectorPair(m.resident, hb, hx); err != nil {
			return err
		}
		return cmp.Or(m.checkVector("b", b), m.checkVector("x", x), s.readConfig())
	})
	return b, x, err
}

func (s *solverState) solve(hb, hx handle, fromZero bool) error {
	s.outcome = outcome{status: statusFailed}
	m := s.matrix
	if m == nil {
		return rcBadConfiguration.errorf("the solver has not been set up")
	}
	b, x, err := s.system(m, hb, hx)
	switch {
	case err != nil:
	case fromZero && b == x:
		err = invalidf("b and x are one vector, which a zero guess would clear")
	case s.placed != m.placed: // it has been uploaded again, and the old system's answer would be wrong
		err = s.setUp(m)
	}
	if err == nil && fromZero {
		err = x.bytes.Fill(0, s.stream)
	}
	if err != nil {
		return err
	}
	o := []solver.SolveOption{solver.WithTolerance(s.config.Tolerance), solver.WithMaxIterations(s.config.MaxIterations)}
	if s.keepsHistory || s.printsSolve {
		o = append(o, solver.WithHistory())
	}
	start := time.Now()
	result, err := s.mode.vector.solve(s.solver, b.buffer, x.buffer, o...)
	if err != nil && !errors.Is(err, solver.ErrNotConverged) {
		return err
	}
	s.outcome = newOutcome(result, *s.config.Monitor)
	if m.ranks.Rank() == 0 {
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
		s := &solverState{resident: o, source: c, outcome: outcome{status: statusFailed}}
		return s, s.readConfig()
	})
}

//export AMGX_solver_destroy
func AMGX_solver_destroy(h handle) code { return destroy(h, (*solverState).forget) }

//export AMGX_solver_setup
func AMGX_solver_setup(h, a handle) code {
	return with(h, func(s *solverState) error {
		m, err := beside[*matrix](s.resident, a)
		if err != nil {
			return err
		}
		return s.setUp(m)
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
