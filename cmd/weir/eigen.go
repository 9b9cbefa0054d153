package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
)

type eigenJob struct {
	matrixJob
	mass    string
	count   int
	largest bool
}

// An eigenReport's relative residual is the largest of its pairs'.
type eigenReport struct {
	jobReport
	Eigenvalues []figure `json:"eigenvalues"`
	Residuals   []figure `json:"relative_residuals"`
}

func eigenCommand(c *console) *cobra.Command {
	j := &eigenJob{matrixJob: matrixJob{console: c}}
	cmd := &cobra.Command{
		Use:   "eigen (FILE.mtx | --problem NAME:N)",
		Short: "Find a few eigenvalues of a symmetric or Hermitian matrix",
		Long: `Eigen finds the smallest or largest eigenvalues of Ax = λx, or with --mass of Ax = λBx, and their vectors.
It runs LOBPCG with multigrid as the preconditioner, and stops once every pair has
|Ax - λBx| <= 1e-8 |λBx|. It exits with 1 if it does not get there.
Given a list of devices, or built with -tags mpi and started by mpirun, it splits the rows among the ranks.`,
		Example: `  weir eigen --problem poisson2d:200 --count 8
  weir eigen stiffness.mtx --mass mass.mtx --coords nodes.mtx --count 6 --out modes.mtx`,
	}
	j.attach(cmd, j.check, j.choices, func() (*matrixJob, func(context.Context) error) {
		own := *j
		return &own.matrixJob, own.run
	})
	j.matrixFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&j.mass, "mass", "", "B, which must be positive definite, from this `FILE` (default the identity)")
	f.IntVar(&j.count, "count", 1, "find `K` eigenpairs")
	f.BoolVar(&j.largest, "largest", false, "find the largest eigenvalues, and not the smallest")
	f.Float64Var(&j.tolerance, "tol", 0, "stop at the relative residual `X` (default 1e-8)")
	f.IntVar(&j.maxIterations, "max-iters", 0, "stop after `N` iterations (default 1000)")
	j.deviceFlag(cmd)
	memoryFlag(cmd, &j.memory)
	f.StringVar(&j.out, "out", "", "write the eigenvectors as the columns of this Matrix Market `FILE`")
	jsonFlag(cmd, &j.json)
	return cmd
}

func (j *eigenJob) check(cmd *cobra.Command, args []string) error {
	if j.count < 1 {
		return fmt.Errorf("--count is %d, but must be at least 1", j.count)
	}
	return j.matrixJob.check(cmd, args, "B goes after --mass", false)
}

func (j *eigenJob) choices() []choice {
	return append(j.matrixJob.choices("eigen"), choice{"--mass", source(j.mass)})
}

func (j *eigenJob) run(ctx context.Context) error {
	if err := j.settleOutputs(j.inputs(j.mass), ""); err != nil {
		return err
	}
	r := &eigenReport{jobReport{RelativeResidual: unknown}, []figure{}, []figure{}}
	err := j.onDevice(&r.jobReport, func(d *device.Device) error { return j.searchOn(ctx, d, r) })
	if r.Device == "" || err != nil && !failed(err) {
		return err
	}
	r.fail(err)
	if j.json {
		j.printJSON(r)
	} else {
		r.print(j.console)
	}
	return err
}

// readPencil returns this rank's rows of A and of B, which is nil without --mass. If one is complex, both are.
func (j *eigenJob) readPencil(ctx context.Context) (a, b *matrix, isComplex bool, err error) {
	if err := checkMemory(j.memory, []string{j.out}, j.inputs(j.mass)...); err != nil {
		return nil, nil, false, err
	}
	if a, err = j.readMatrix(ctx); err != nil {
		return nil, nil, false, err
	}
	if j.mass == "" {
		return a, nil, a.im != nil, a.chooseType(a.im != nil, false)
	}
	if b, err = j.readMatrixFile(ctx, j.mass, func(int, int) int { return j.unit }); err != nil {
		return nil, nil, false, fmt.Errorf("--mass %w", err)
	}
	if b.rows != a.rows {
		return nil, nil, false, fmt.Errorf("--mass %s: it has %d rows, and the matrix %d", j.mass, b.rows, a.rows)
	}
	isComplex = a.im != nil || b.im != nil
	if err := j.moveMatrix(ctx, b); err != nil {
		return nil, nil, false, err
	}
	return a, b, isComplex, errors.Join(a.chooseType(isComplex, false), b.chooseType(isComplex, false))
}

func (j *eigenJob) searchOn(ctx context.Context, d *device.Device, r *eigenReport) (err error) {
	var host, mass *matrix
	var isComplex bool
	err = j.jointly(func() (err error) {
		host, mass, isComplex, err = j.readPencil(ctx)
		return interrupted(err)
	})
	if err != nil {
		return err
	}
	j.notePlan(&r.jobReport)
	r.Rows, r.Nonzeros, r.BlockSize = host.rows, host.entries.Nonzeros(), host.blockSize

	start := time.Now()
	resources, err := j.newResources(ctx, d, j.memory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, asFailure(resources.Close())) }()
	o := solver.EigenOptions{Count: j.count, Largest: j.largest, Tolerance: j.tolerance, MaxIterations: j.maxIterations}
	a, err := upload(ctx, resources, host)
	if err == nil && mass != nil {
		o.Mass, err = upload(ctx, resources, mass)
	}
	r.SetupSeconds = time.Since(start).Seconds()
	if err != nil {
		return classify(err)
	}

	search := searchAs[float64]
	if isComplex {
		search = searchAs[complex128]
	}
	v, err := search(ctx, j, a, o, r)
	if !j.json && len(r.Eigenvalues) > 0 {
		j.printf("%s\n", j.heading(d))
	}
	err = classify(host.blame(err))
	if j.wantsOut && (err == nil || errors.Is(err, solver.ErrNotConverged)) {
		err = errors.Join(err, j.writeOut(ctx, v, r.Rows, err != nil && ctx.Err() != nil))
	}
	return err
}

// searchAs finds eigenvectors of type T, and puts the rest of the result in r.
func searchAs[T float64 | complex128](ctx context.Context, j *eigenJob, a *solver.Matrix, o solver.EigenOptions, r *eigenReport) (vectors, error) {
	show, finish := j.convergenceBar()
	o.Progress = show
	result, err := solver.Eigen[T](ctx, a, o)
	r.SolveSeconds = finish()
	r.Status, r.Iterations, r.Eigenvalues, r.Residuals = string(result.Status), result.Iterations, figures(result.Values), figures(result.Residuals)
	if len(r.Residuals) > 0 {
		r.RelativeResidual = slices.Max(r.Residuals)
	}
	j.note(&r.jobReport, result.Notes...)
	return splitParts(result.Vectors), err
}

func (r *eigenReport) print(c *console) {
	if len(r.Eigenvalues) == 0 {
		return
	}
	table := [][]string{{"eigenvalue", "relative residual"}}
	for k, value := range r.Eigenvalues {
		table = append(table, []string{fmt.Sprintf("%.12e", value), fmt.Sprintf("%.2e", r.Residuals[k])})
	}
	c.printTable(table)
	c.printf("%s\n", ending(r.Status, r.Iterations))
	r.printCosts(c)
}
