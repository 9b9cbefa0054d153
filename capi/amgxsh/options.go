//go:build linux && cgo

package main

import (
	"cmp"
	"strconv"

	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
)

// ownKeys are the keys of a config that this library acts on, and package amgx does not.
var ownKeys = []string{
	"store_res_history", "print_solve_stats", "print_grid_stats", "obtain_timings",
	"structure_reuse_levels", "exception_handling", "matrix_writer", "determinism_flag",
}

// options is what a solver takes from its config.
type options struct {
	from                                   *amgx.Settings
	config                                 solver.Config
	keepsHistory                           bool
	printsSolve, printsGrid, printsTimings bool
	reuseLevels                            int
}

func readOptions(s *amgx.Settings) (o options, warnings []string, err error) {
	file, err := s.File(ownKeys...)
	if err != nil {
		return o, nil, rcBadConfiguration.wrap(err)
	}
	grid, isMultigrid := multigridValue(s, "print_grid_stats")
	levels, _ := multigridValue(s, "structure_reuse_levels")
	o = options{
		from: s, config: file.Config, keepsHistory: isSet(s.Value("solver", "store_res_history")),
		printsSolve: isSet(s.Value("solver", "print_solve_stats")), printsTimings: isSet(s.Value("solver", "obtain_timings")),
		printsGrid: isMultigrid && isSet(grid), reuseLevels: whole(levels),
	}
	if (o.keepsHistory || o.printsSolve) && !*o.config.Monitor {
		err = rcBadConfiguration.errorf("store_res_history and print_solve_stats need monitor_residual=1")
	}
	return o, file.Warnings, err
}

// multigridValue returns the value of a key of the solver, or else of its preconditioner, and whether that is AMG.
func multigridValue(s *amgx.Settings, key string) (value string, ok bool) {
	if cmp.Or(s.Value("solver"), "AMG") == "AMG" {
		return s.Value("solver", key), true
	}
	return s.Value("solver", "preconditioner", key), cmp.Or(s.Value("solver", "preconditioner"), "AMG") == "AMG"
}

// whole is the value of an integer key, and 0 if that is not set.
func whole(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}

func isSet(value string) bool { return whole(value) != 0 }
