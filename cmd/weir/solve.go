package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/sparse/mtx"
)

type solveJob struct {
	*console
	team
	path, problem, rhs, guess string
	nearNullSpace, nullSpace  string
	config, device, memory    string
	out, html                 string
	tolerance                 float64
	maxIterations             int
	printConfig, json, help   bool
	wantsX                    bool // rank 0 has --out
}

func solveCommand(c *console) *cobra.Command {
	j := &solveJob{console: c}
	cmd := &cobra.Command{
		Use:   "solve (FILE.mtx | --problem NAME:N)",
		Short: "Solve a sparse linear system",
		Long: `Solve finds x in Ax = b. A comes from a Matrix Market file or is a model problem.
With no config it chooses a multigrid method to suit the matrix, and stops once
|b - Ax| <= 1e-8 |b|. It exits with 1 if it does not get there.
Built with -tags mpi and started by mpirun, it splits the rows among the ranks.`,
		Example: `  weir solve --problem poisson3d:100
  weir solve matrix.mtx --rhs b.mtx --out x.mtx --html solve.html
  weir solve matrix.mtx --config FGMRES_AGGREGATION.json --json
  weir solve bar.mtx --near-null-space rigid_modes.mtx
  weir solve --config PCG_V.json --print-config`,
		RunE: func(cmd *cobra.Command, args []string) error {
			refusal := j.check(args, cmd.Flags().Changed)
			return j.launch(c, refusal, j.choices(), func() error { return j.run(cmd.Context()) })
		},
	}
	// A rank that has nothing to solve joins the others too, since they would wait for it for ever.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return j.launch(c, flagError(cmd, err), nil, nil) })
	help := cmd.HelpFunc()
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		j.help = true
		c.helpErr = j.launch(c, nil, j.choices(), func() error {
			cmd.SetOut(c.stdout)
			help(cmd, args)
			return nil
		})
	})
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&j.problem, "problem", "", "a model problem as `NAME:N`, on a grid of N a side: "+strings.Join(problemNames(), ", "))
	suggest(cmd, "problem", strings.Fields(strings.Join(problemNames(), ": ")+":")...)
	f.StringVar(&j.rhs, "rhs", "", "b: a `FILE`, ones, or a-ones for A times ones (default the matrix file's own, else ones)")
	f.StringVar(&j.guess, "guess", "", "the first x: a `FILE`, or own for the matrix file's (default zero)")
	f.StringVar(&j.nearNullSpace, "near-null-space", "", "a `FILE` whose columns A nearly sends to zero, such as rigid-body modes")
	f.StringVar(&j.nullSpace, "null-space", "", "for a singular A: a `FILE` whose columns it sends to zero, or constant")
	f.StringVar(&j.config, "config", "", "a `FILE` with an AmgX config, or with Weir's own as JSON")
	f.Float64Var(&j.tolerance, "tol", 0, "stop at tolerance `X` (default the config's, else 1e-8 relative to b)")
	f.IntVar(&j.maxIterations, "max-iters", 0, "stop after `N` iterations (default the config's, else 1000)")
	deviceFlag(cmd, &j.device, "auto")
	memoryFlag(cmd, &j.memory)
	f.StringVar(&j.out, "out", "", "write x to this Matrix Market `FILE`")
	f.StringVar(&j.html, "html", "", "draw the convergence, the hierarchy, and where time and memory went, in this `FILE`")
	f.BoolVar(&j.printConfig, "print-config", false, "print the config in effect as JSON instead of solving; the matrix is optional")
	jsonFlag(cmd, &j.json)
	return cmd
}

// check refuses what can be seen to be wrong before any file is read.
func (j *solveJob) check(args []string, given func(flag string) bool) error {
	for _, f := range [...]struct{ flag, value string }{
		{"problem", j.problem}, {"rhs", j.rhs}, {"guess", j.guess}, {"near-null-space", j.nearNullSpace},
		{"null-space", j.nullSpace}, {"config", j.config}, {"out", j.out}, {"html", j.html},
	} {
		if given(f.flag) && f.value == "" { // as from a shell variable that is not set
			return fmt.Errorf("--%s is empty", f.flag)
		}
	}
	if len(args) > 0 {
		j.path = args[0]
	}
	switch {
	case len(args) > 1:
		return fmt.Errorf("solve takes one matrix, not %d files; b goes after --rhs", len(args))
	case j.path != "" && j.problem != "":
		return errors.New("solve takes a file or --problem, not both")
	case j.path == "" && j.problem == "" && !j.printConfig:
		return errors.New(`solve needs a Matrix Market file or --problem, as in "weir solve --problem poisson3d:50"`)
	case given("tol") && (!(j.tolerance > 0) || math.IsInf(j.tolerance, 0)):
		return fmt.Errorf("--tol is %v, but must be a finite number above zero", j.tolerance)
	case given("max-iters") && j.maxIterations < 1:
		return fmt.Errorf("--max-iters is %d, but must be at least 1", j.maxIterations)
	case j.printConfig && j.out+j.html != "":
		return errors.New("--print-config does not solve, so there is nothing for --out or --html")
	case j.out != "" && j.html != "" && samePlace(j.out, j.html):
		return fmt.Errorf("--out and --html are both %s", j.out)
	}
	return nil
}

// choices are what the ranks must have in common. Paths may differ, and the solver compares the configs.
func (j *solveJob) choices() []choice {
	source := func(value string, keywords ...string) string {
		if word := strings.ToLower(value); value == "" || slices.Contains(keywords, word) {
			return word
		}
		return "a file"
	}
	return []choice{
		{"--help", fmt.Sprint(j.help)},
		{"--print-config", fmt.Sprint(j.printConfig)},
		{"--problem", strings.ToLower(strings.ReplaceAll(j.problem, " ", ""))},
		{"whether there is a matrix file", source(j.path)},
		{"--rhs", source(j.rhs, "ones", "a-ones")},
		{"--guess", source(j.guess, "own")},
		{"--near-null-space", source(j.nearNullSpace)},
		{"--null-space", source(j.nullSpace, "constant")},
	}
}

// settleOutputs makes rank 0's outputs the job's, and finds out whether they can be written.
func (j *solveJob) settleOutputs() error {
	first, err := j.onFirst(j.out != "", j.html != "")
	if err != nil {
		return err
	}
	j.wantsX = first[0]
	switch {
	case j.out != "" && !first[0]:
		err = errors.New("--out must be given to rank 0, which alone writes files")
	case j.html != "" && !first[1]:
		err = errors.New("--html must be given to rank 0, which alone writes files")
	case j.world.Rank() > 0: // it may not see rank 0's folders
		j.out, j.html = "", ""
	default:
		err = cmp.Or(checkOutput("--out", j.out, j.inputs()...), checkOutput("--html", j.html, append(j.inputs(), j.guess)...))
	}
	return j.agree(err)
}

// inputs are the files that the job reads, but for the guess, which x may replace.
func (j *solveJob) inputs() []string {
	return []string{j.path, j.rhs, j.config, j.nearNullSpace, j.nullSpace}
}

func (j *solveJob) run(ctx context.Context) error {
	if err := j.settleOutputs(); err != nil {
		return err
	}
	d, closeDevice, err := openDevice(j.team.device(j.device), sim.Options{})
	if err := j.agree(err); err != nil {
		if d != nil {
			_ = closeDevice() // nothing was made on it
		}
		return err
	}
	r := &solveRecord{
		solveReport: solveReport{Device: d.Info().Name, Ranks: j.world.Size(), RelativeResidual: unknown, InitialResidual: unknown, Residual: unknown},
		timeline:    timeline{start: time.Now(), device: d},
	}
	err = j.agree(errors.Join(j.solveOn(ctx, d, r), asFailure(closeDevice())))
	r.PeakBytes, r.LeakedBytes = d.Stats().PeakBytes, d.Stats().Bytes
	if err = errors.Join(err, asFailure(j.total(&r.solveReport))); !failed(err) && (err != nil || j.printConfig) {
		return err
	}
	return j.report(ctx, r, err)
}

// report writes the page and the result of a job that ran, and ended with err.
func (j *solveJob) report(ctx context.Context, r *solveRecord, err error) error {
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
	f.MemorySpec = cmp.Or(j.memory, f.MemorySpec)
	return f, checkMemory(f.MemorySpec, []string{j.out, j.html}, append(j.inputs(), j.guess)...)
}

func (j *solveJob) solveOn(ctx context.Context, d *device.Device, r *solveRecord) (err error) {
	settings, err := j.settings(ctx)
	var sys system
	if err == nil && j.path+j.problem != "" {
		sys, err = j.readSystem(ctx, settings.RHSFromA)
	}
	r.end("read")
	if err := j.agree(interrupted(err)); err != nil {
		return err
	}
	j.warn(j.config, settings.Warnings...)
	if j.world.Size() > 1 && len(stack.LogPaths(settings.MemorySpec)) > 0 {
		j.say("warning: every rank writes a log, so each needs a path of its own")
	}
	r.Rows = sys.rows
	if sys.a != nil {
		r.Nonzeros = sys.a.Nonzeros()
	}

	start, options := time.Now(), solver.Options{MemorySpec: settings.MemorySpec, Comm: j.world}
	if sys.a == nil { // only to print the config, which should neither fill a pool nor replace a log
		options.MemorySpec = "device"
	}
	resources, err := solver.NewResources(ctx, d, options)
	if err != nil {
		return classify(err)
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
	if sys.a != nil {
		err = j.setUp(ctx, resources, s, &sys, &r.timeline)
	}
	r.SetupSeconds = time.Since(start).Seconds()
	if err != nil {
		return classify(err)
	}
	r.Config = &ownConfig{s.Config(), settings.MemorySpec}
	if j.printConfig {
		j.printJSON(r.Config)
		return nil
	}

	h := s.Hierarchy()
	r.Hierarchy, r.Levels, r.OperatorComplexity = h.Levels, len(h.Levels), h.OperatorComplexity()
	if !j.json {
		where := describeDevice(d.Info())
		if r.Ranks > 1 {
			where = fmt.Sprintf("%d ranks, the first on %s", r.Ranks, where)
		}
		j.printf("%s on %s\n%s\n", oneLine(j.path+j.problem), where, h)
	}
	err = j.iterate(ctx, s, sys, r)
	if j.wantsX && (err == nil || errors.Is(err, solver.ErrNotConverged)) {
		err = errors.Join(err, unwritten("--out", j.writeAnswer(ctx, sys, err != nil && ctx.Err() != nil)))
		r.end("write")
	}
	return err
}

// writeAnswer has rank 0 write x, unless it has been abandoned.
func (j *solveJob) writeAnswer(ctx context.Context, sys system, abandoned bool) error {
	x, err := j.gather(sys.x, sys.rows)
	if err != nil || abandoned || j.world.Rank() > 0 {
		return err
	}
	return writeFile(ctx, j.out, func(w io.Writer) error { return mtx.WriteArray(w, &mtx.Array{Rows: len(x), Cols: 1, Values: x}) })
}

// manyNonzeros is the size from which a matrix is worth a garbage collection.
const manyNonzeros = 1 << 20

// setUp takes the matrix out of sys. The solver recomputes the final residual
// from its own copy, so the host's would only add to set-up's peak.
func (j *solveJob) setUp(ctx context.Context, resources *solver.Resources, s *solver.Solver, sys *system, t *timeline) error {
	bar := j.progress("setting up", -1)
	defer func() { _ = bar.Finish() }()
	a, err := resources.NewMatrix(ctx, sys.a, sys.options...)
	sys.a, sys.options = nil, nil
	if err == nil && a.Nonzeros() >= manyNonzeros {
		debug.FreeOSMemory() // the solver's memory is not Go's, so nothing else would start one
	}
	t.end("upload")
	if err == nil {
		err = s.Setup(ctx, a)
		t.end("set-up")
	}
	if errors.Is(err, device.ErrInvalid) {
		return fmt.Errorf("%s: %w", j.path+j.problem, err)
	}
	return err
}

func (j *solveJob) iterate(ctx context.Context, s *solver.Solver, sys system, r *solveRecord) error {
	bar, first := j.progress("solving", steps), 0.0
	show := func(p solver.Progress) {
		if j.html != "" {
			r.Residuals, r.Target = append(r.Residuals, figure(p.Residual)), figure(p.Target)
		}
		first = max(first, p.Residual)
		bar.Describe(fmt.Sprintf("iteration %d, residual %.1e", p.Iteration, p.Relative))
		if done := math.Log(first/p.Residual) / math.Log(first/p.Target); done > 0 { // the share of the digits
			_ = bar.Set(int(min(steps*done, steps-1)))
		}
	}
	start := time.Now()
	result, err := s.Solve(ctx, sys.b, sys.x, solver.WithProgress(show))
	r.SolveSeconds = time.Since(start).Seconds()
	r.end("solve")
	_ = bar.Finish()

	r.Status, r.Iterations, r.Notes = string(result.Status), result.Iterations, result.Notes
	if result.Status != solver.Failed {
		r.InitialResidual, r.Residual, r.RelativeResidual = figure(result.InitialResidual), figure(result.Residual), figure(result.RelativeResidual)
	}
	for _, note := range result.Notes {
		j.say("note: " + note)
	}
	return classify(err)
}
