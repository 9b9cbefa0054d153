package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/sparse"
)

type solveJob struct {
	matrixJob
	rhs, guess        string
	config, precision string
	printConfig       bool
}

var precisions = []string{"float64", "float32", "mixed"}

func solveCommand(c *console) *cobra.Command {
	j := &solveJob{matrixJob: matrixJob{console: c}}
	cmd := &cobra.Command{
		Use:   "solve (FILE.mtx | --problem NAME:N)",
		Short: "Solve a sparse linear system",
		Long: `Solve finds x in Ax = b. A comes from a Matrix Market file, real or complex, or is a model problem.
With no config it chooses a multigrid method to suit the matrix, and stops once
|b - Ax| <= 1e-8 |b|. It exits with 1 if it does not get there.
Given a list of devices, or built with -tags mpi and started by mpirun, it splits the rows among the ranks.`,
		Example: `  weir solve --problem poisson3d:100
  weir solve matrix.mtx --rhs b.mtx --out x.mtx --html solve.html
  weir solve matrix.mtx --config FGMRES_AGGREGATION.json --json
  weir solve beam.mtx --block-size 3 --coords nodes.mtx
  weir solve --config PCG_V.json --print-config`,
	}
	j.attach(cmd, j.check, j.choices, func() (*matrixJob, func(context.Context) error) {
		own := *j
		return &own.matrixJob, own.run
	})
	j.matrixFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&j.nullSpace, "null-space", "", "for a singular A: a `FILE` whose columns it sends to zero, or constant")
	f.StringVar(&j.rhs, "rhs", "", "b: a `FILE` with a column for each right-hand side, ones, or a-ones for A times ones (default the matrix file's own, else ones)")
	f.StringVar(&j.guess, "guess", "", "the first x: a `FILE`, or own for the matrix file's (default zero)")
	f.StringVar(&j.precision, "precision", "float64", "the numbers' `TYPE`: float64, float32, or mixed for a float32 matrix with float64 vectors")
	suggest(cmd, "precision", precisions...)
	f.StringVar(&j.config, "config", "", "a `FILE` with an AmgX config, or with Weir's own as JSON")
	f.Float64Var(&j.tolerance, "tol", 0, "stop at tolerance `X` (default the config's, else 1e-8 relative to b, or 1e-4 in float32)")
	f.IntVar(&j.maxIterations, "max-iters", 0, "stop after `N` iterations (default the config's, else 1000)")
	j.deviceFlag(cmd)
	memoryFlag(cmd, &j.memory)
	f.StringVar(&j.out, "out", "", "write x to this Matrix Market `FILE`")
	f.StringVar(&j.html, "html", "", "draw the convergence, the hierarchy, and where time and memory went, in this `FILE`")
	f.BoolVar(&j.printConfig, "print-config", false, "print the config in effect as JSON instead of solving; the matrix is optional")
	jsonFlag(cmd, &j.json)
	return cmd
}

func (j *solveJob) check(cmd *cobra.Command, args []string) error {
	j.precision = strings.ToLower(strings.TrimSpace(j.precision))
	if err := j.matrixJob.check(cmd, args, "b goes after --rhs", j.printConfig); err != nil {
		return err
	}
	switch {
	case !slices.Contains(precisions, j.precision):
		return fmt.Errorf("--precision: %s is not float64, float32 or mixed", cite.Quote(j.precision))
	case j.printConfig && j.out+j.html != "":
		return errors.New("--print-config does not solve, so there is nothing for --out or --html")
	}
	return nil
}

func (j *solveJob) choices() []choice {
	return append(j.matrixJob.choices("solve"),
		choice{"--print-config", fmt.Sprint(j.printConfig)},
		choice{"--rhs", source(j.rhs, "ones", "a-ones")},
		choice{"--guess", source(j.guess, "own")},
		choice{"--precision", j.precision})
}

func (j *solveJob) run(ctx context.Context) error {
	if err := j.settleOutputs(j.inputs(j.rhs, j.config), j.guess); err != nil {
		return err
	}
	r := &solveRecord{}
	r.RelativeResidual, r.InitialResidual, r.Residual = unknown, unknown, unknown
	err := j.onDevice(&r.jobReport, func(d *device.Device) error {
		r.start, r.device = time.Now(), d
		return j.solveOn(ctx, d, r)
	})
	if r.Device == "" || !failed(err) && (err != nil || j.printConfig) {
		return err
	}
	r.fail(err)
	if j.html != "" && !errors.Is(err, context.Canceled) {
		err = errors.Join(err, unwritten("--html", r.writePage(ctx, j.html, j.path+j.problem)))
		r.fail(err)
	}
	if j.json {
		j.printJSON(r.solveReport)
	} else {
		r.print(j.console)
	}
	return err
}

// settings combines the config with the flags, which override it.
func (j *solveJob) settings(ctx context.Context) (f amgx.File, err error) {
	if j.config != "" {
		if f, err = readFile(ctx, j.console, j.config, readConfig); err != nil {
			return f, err
		}
	}
	if j.tolerance > 0 {
		f.Config.Tolerance, f.Config.Monitor = j.tolerance, new(true)
	}
	if j.maxIterations > 0 {
		f.Config.MaxIterations, f.Config.NoIterations = j.maxIterations, false
	}
	j.blockSize, f.MemorySpec = cmp.Or(j.blockSize, f.BlockSize), cmp.Or(j.memory, f.MemorySpec)
	return f, checkMemory(f.MemorySpec, []string{j.out, j.html}, j.inputs(j.rhs, j.config, j.guess)...)
}

func (j *solveJob) solveOn(ctx context.Context, d *device.Device, r *solveRecord) (err error) {
	var settings amgx.File
	var sys system
	hasMatrix := j.path+j.problem != ""
	err = j.jointly(func() (err error) {
		settings, err = j.settings(ctx)
		if err == nil && hasMatrix {
			sys, err = j.readSystem(ctx, settings)
		}
		return interrupted(err)
	})
	r.end("read")
	if err != nil {
		return err
	}
	j.notePlan(&r.jobReport)
	j.warn(j.config, settings.Warnings...)

	start, memory := time.Now(), "device" // printing a config should neither fill a pool nor replace a log
	if hasMatrix {
		r.Rows, r.Nonzeros, r.BlockSize, memory = sys.a.rows, sys.a.entries.Nonzeros(), sys.a.blockSize, settings.MemorySpec
	}
	resources, err := j.newResources(ctx, d, memory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, asFailure(resources.Close())) }()
	r.resources = resources
	if j.html != "" {
		defer r.watch()()
	}
	s, err := resources.NewSolver(settings.Config)
	if err := j.agree(classify(err)); err != nil { // making a solver is not collective, and what follows is
		return err
	}
	if hasMatrix {
		err = j.setUp(ctx, resources, s, sys.a, &r.timeline)
	}
	r.SetupSeconds = time.Since(start).Seconds()
	if err != nil {
		return classify(err)
	}
	r.Config = &ownConfig{s.Config(), settings.MemorySpec}
	if j.precision == "float32" && settings.Config.Tolerance == 0 { // the solver's default for these vectors is not the one that it shows
		r.Config.Tolerance = 0
	}
	if j.printConfig {
		j.printJSON(r.Config)
		return nil
	}

	h := s.Hierarchy()
	r.Hierarchy, r.Levels, r.OperatorComplexity = h.Levels, len(h.Levels), h.OperatorComplexity()
	if !j.json {
		j.printf("%s\n%s\n", j.heading(d), h)
	}
	err = j.iterate(ctx, s, &sys, r)
	if j.wantsOut && (err == nil || errors.Is(err, solver.ErrNotConverged)) {
		err = errors.Join(err, j.writeOut(ctx, sys.x, r.Rows, err != nil && ctx.Err() != nil))
		r.end("write")
	}
	return err
}

func (j *solveJob) setUp(ctx context.Context, resources *solver.Resources, s *solver.Solver, m *matrix, t *timeline) error {
	bar := j.progress("setting up", -1)
	defer func() { _ = bar.Finish() }()
	a, err := upload(ctx, resources, m)
	t.end("upload")
	if err == nil {
		err = m.blame(s.Setup(ctx, a))
		t.end("set-up")
	}
	return err
}

func (j *solveJob) iterate(ctx context.Context, s *solver.Solver, sys *system, r *solveRecord) error {
	solve := solveAs[float64]
	single, isComplex := j.precision == "float32", sys.x.isComplex()
	switch {
	case single && isComplex:
		solve = solveAs[complex64]
	case single:
		solve = solveAs[float32]
	case isComplex:
		solve = solveAs[complex128]
	}
	return classify(solve(ctx, j, s, sys, r))
}

// solveAs solves with vectors of type T. Like reading them, converting them is no part of the solve's time.
func solveAs[T sparse.Scalar](ctx context.Context, j *solveJob, s *solver.Solver, sys *system, r *solveRecord) (err error) {
	b, x := joinParts[T](sys.b), joinParts[T](sys.x)
	show, finish := j.convergenceBar()
	results, targets := make([]solver.Result, 1), make([]float64, len(b))
	o := []solver.SolveOption{solver.WithHistory(), solver.WithProgress(func(p solver.Progress) {
		targets[p.Column] = p.Target
		show(p)
	})}
	if len(b) == 1 { // its error need not say which it is
		results[0], err = solver.Solve(ctx, s, b[0], x[0], o...)
	} else {
		results, err = solver.SolveMany(ctx, s, b, x, o...)
	}
	r.SolveSeconds = finish()
	r.end("solve")
	sys.x = splitParts(x)
	r.keep(results, targets)
	for _, result := range results {
		j.note(&r.jobReport, result.Notes...)
	}
	return err
}
