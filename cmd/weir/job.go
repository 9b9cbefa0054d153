package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
)

// A matrixJob is what solve and eigen have in common: a matrix, a team that works on it, and their flags.
type matrixJob struct {
	*console
	team
	path, problem            string
	blockSize                int // 0 unless given
	coords                   string
	nearNullSpace, nullSpace string
	device, memory           string
	out, html                string
	tolerance                float64
	maxIterations            int
	json, help, keepOrder    bool
	plan                     *partition.Plan // nil unless the rows have been repartitioned
	wantsOut                 bool            // rank 0 has --out
}

// attach has cmd run as one of a team. check refuses what can be seen to be wrong before any file is read.
func (j *matrixJob) attach(cmd *cobra.Command, check func(*cobra.Command, []string) error, choices func() []choice, fork fork) {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refusal := check(cmd, args)
		return j.launch(j.console, refusal, choices(), func() error {
			if strings.Contains(j.device, ",") {
				return j.runOnNode(cmd, fork)
			}
			_, run := fork()
			return run(cmd.Context())
		})
	}
	// A rank that has nothing to do joins the others too, since they would wait for it for ever.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return j.launch(j.console, flagError(cmd, err), nil, nil) })
	help := cmd.HelpFunc()
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		j.help = true
		j.helpErr = j.launch(j.console, nil, choices(), func() error {
			cmd.SetOut(j.stdout)
			help(cmd, args)
			return nil
		})
	})
}

// matrixFlags adds the flags that describe the matrix.
func (j *matrixJob) matrixFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&j.problem, "problem", "", "a model problem as `NAME:N`, on a grid of N a side: "+strings.Join(problemNames(), ", "))
	suggest(cmd, "problem", strings.Fields(strings.Join(problemNames(), ": ")+":")...)
	f.IntVar(&j.blockSize, "block-size", 0, "each `N` rows in turn are the unknowns of one node (default the matrix file's own, else what --coords implies, else 1)")
	f.StringVar(&j.coords, "coords", "", "a `FILE` with a row for each node and a column for each axis, from which come the rigid-body modes")
	f.StringVar(&j.nearNullSpace, "near-null-space", "", "a `FILE` whose columns A nearly sends to zero, such as rigid-body modes")
	f.BoolVar(&j.keepOrder, "keep-order", false, "on several ranks, deal a file's rows in its own order even if that is a poor partition")
}

// deviceFlag adds --device.
func (j *matrixJob) deviceFlag(cmd *cobra.Command) {
	deviceFlag(cmd, &j.device, "auto")
	cmd.Flag("device").Usage += ", or a list such as cuda:0,cuda:1 to split the rows among them"
}

// check refuses bad arguments, and bad values of the shared flags. second says where a second file belongs.
func (j *matrixJob) check(cmd *cobra.Command, args []string, second string, matrixOptional bool) error {
	given := cmd.Flags().Changed
	for _, name := range []string{"problem", "coords", "near-null-space", "null-space", "rhs", "guess", "mass", "config", "out", "html"} {
		if given(name) && cmd.Flag(name).Value.String() == "" { // as from a shell variable that is not set
			return fmt.Errorf("--%s is empty", name)
		}
	}
	if len(args) > 0 {
		j.path = args[0]
	}
	switch {
	case len(args) > 1:
		return fmt.Errorf("%s takes one matrix, not %d files; %s", cmd.Name(), len(args), second)
	case j.path != "" && j.problem != "":
		return fmt.Errorf("%s takes a file or --problem, not both", cmd.Name())
	case j.path == "" && j.problem == "" && !matrixOptional:
		return fmt.Errorf(`%s needs a Matrix Market file or --problem, as in "weir %[1]s --problem poisson3d:50"`, cmd.Name())
	case given("block-size") && (j.blockSize < 1 || j.blockSize > sparse.MaxBlockSize):
		return fmt.Errorf("--block-size is %d, but must be from 1 to %d", j.blockSize, sparse.MaxBlockSize)
	case given("tol") && (!(j.tolerance > 0) || math.IsInf(j.tolerance, 0)):
		return fmt.Errorf("--tol is %v, but must be a finite number above zero", j.tolerance)
	case given("max-iters") && j.maxIterations < 1:
		return fmt.Errorf("--max-iters is %d, but must be at least 1", j.maxIterations)
	case j.out != "" && j.html != "" && samePlace(j.out, j.html):
		return fmt.Errorf("--out and --html are both %s", j.out)
	}
	return nil
}

// choices are what the ranks must have in common. Paths may differ, and the solver compares what it is given.
func (j *matrixJob) choices(command string) []choice {
	return []choice{
		{"the command", command},
		{"--help", fmt.Sprint(j.help)},
		{"--problem", strings.ToLower(strings.ReplaceAll(j.problem, " ", ""))},
		{"whether there is a matrix file", source(j.path)},
		{"--block-size", fmt.Sprint(j.blockSize)},
		{"--keep-order", fmt.Sprint(j.keepOrder)},
		{"--coords", source(j.coords)},
		{"--near-null-space", source(j.nearNullSpace)},
		{"--null-space", source(j.nullSpace, "constant")},
	}
}

// source is a flag's value with any path left out.
func source(value string, keywords ...string) string {
	if word := strings.ToLower(value); value == "" || slices.Contains(keywords, word) {
		return word
	}
	return "a file"
}

// inputs are the files that describe the matrix, and those others.
func (j *matrixJob) inputs(others ...string) []string {
	return append(others, j.path, j.coords, j.nearNullSpace, j.nullSpace)
}

// settleOutputs makes rank 0's outputs the job's, and finds out whether they can be written.
// They may not replace the inputs, except that --out may replace the guess.
func (j *matrixJob) settleOutputs(inputs []string, guess string) error {
	first, err := j.onFirst(j.out != "", j.html != "")
	if err != nil {
		return err
	}
	j.wantsOut = first[0]
	switch {
	case j.out != "" && !first[0]:
		err = errors.New("--out must be given to rank 0, which alone writes files")
	case j.html != "" && !first[1]:
		err = errors.New("--html must be given to rank 0, which alone writes files")
	case j.world.Rank() > 0: // it may not see rank 0's folders
		j.out, j.html = "", ""
	default:
		err = cmp.Or(checkOutput("--out", j.out, inputs...), checkOutput("--html", j.html, append(inputs, guess)...))
	}
	return j.agree(err)
}

// onDevice runs fn on this rank's device, and completes r with the team's totals. r.Device is empty if fn did not run.
func (j *matrixJob) onDevice(r *jobReport, fn func(*device.Device) error) error {
	d, closeDevice, err := j.openDevice(j.device)
	if err := j.agree(err); err != nil {
		if d != nil {
			_ = closeDevice() // nothing was made on it
		}
		return err
	}
	r.Device, r.Ranks = d.Info().Name, j.world.Size()
	err = j.agree(errors.Join(fn(d), asFailure(closeDevice())))
	r.PeakBytes, r.LeakedBytes = d.Stats().PeakBytes, d.Stats().Bytes
	return errors.Join(err, asFailure(j.total(r)))
}

func (j *matrixJob) newResources(ctx context.Context, d *device.Device, memory string) (*solver.Resources, error) {
	if logs := len(stack.LogPaths(memory)) > 0; logs && j.node != nil {
		return nil, errors.New("a log layer cannot serve a list of devices, which would all write one file")
	} else if logs && j.world.Size() > 1 {
		j.say("warning: every rank writes a log, so each needs a path of its own")
	}
	resources, err := solver.NewResources(ctx, d, solver.Options{MemorySpec: memory, Comm: j.world})
	return resources, classify(err)
}

// manyNonzeros is the size from which a matrix is worth a garbage collection.
const manyNonzeros = 1 << 20

// upload takes the entries out of m. The solver recomputes the final residual
// from its own copy, so the host's would only add to set-up's peak.
func upload(ctx context.Context, resources *solver.Resources, m *matrix) (*solver.Matrix, error) {
	if m.entries.Nonzeros() >= manyNonzeros { // the solver's memory is not Go's, so nothing else would start one
		debug.FreeOSMemory()
		defer debug.FreeOSMemory()
	}
	a, err := resources.NewMatrix(ctx, m.entries, m.options...)
	*m = matrix{name: m.name, moved: m.moved}
	return a, m.blame(err)
}

// heading says what is being worked on, and where.
func (j *matrixJob) heading(d *device.Device) string {
	where := describeDevice(d.Info())
	if j.world.Size() > 1 {
		where = fmt.Sprintf("%d ranks, the first on %s", j.world.Size(), where)
	}
	return oneLine(j.path+j.problem) + " on " + where
}

// convergenceBar shows the share of the digits that an iteration has gained. finish erases it, and returns the seconds that it ran.
func (j *matrixJob) convergenceBar() (show func(solver.Progress), finish func() float64) {
	bar, first, start := j.progress("solving", steps), 0.0, time.Now()
	show = func(p solver.Progress) {
		first = max(first, p.Residual/p.Target)
		bar.Describe(fmt.Sprintf("iteration %d, residual %.1e", p.Iteration, p.Relative))
		if done := 1 - math.Log(p.Residual/p.Target)/math.Log(first); done > 0 {
			_ = bar.Set(int(min(steps*done, steps-1)))
		}
	}
	return show, func() float64 {
		_ = bar.Finish()
		return time.Since(start).Seconds()
	}
}

// note tells the user of what Weir decided by itself, once for each thing.
func (j *matrixJob) note(r *jobReport, notes ...string) {
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
			if !strings.HasPrefix(note, "hint: ") {
				note = "note: " + note
			}
			j.say(note)
		}
	}
}
