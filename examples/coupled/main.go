// Coupled steps a fluid and a solid solver on different communicators that overlap.
//
//	go build -tags mpi ./examples/coupled && mpirun -n 4 ./coupled
//
// The fluid has all ranks but the last, and the solid all but the first. At each
// step, each field is heated by the other's mean. Both solvers are made once.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

func main() {
	name := flag.String("device", "auto", "auto, host or cuda:N")
	side := flag.Int("side", 100, "grid points a side")
	flag.Parse()
	if err := launch(context.Background(), *name, *side); err != nil {
		log.Fatal(err)
	}
	mpi.Exit(0)
}

// launch calls run as a rank of the job or, if mpirun did not start it, alone.
func launch(ctx context.Context, name string, side int) (err error) {
	world := comm.Self()
	if mpi.Launched() {
		var job *mpi.Runtime
		if job, err = mpi.Open(mpi.Options{}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, job.Close()) }() // closes world too
		if world, err = job.World(ctx); err != nil {
			return err
		}
	}
	d, err := device.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, os.Stdout, world, d, side), d.Close())
}

const steps = 3

// A field is one instance of the solver. A rank that has no part in it leaves all but its description zero.
type field struct {
	name, problem string
	config        solver.Config
	without       int // the rank that has no part

	resources *solver.Resources
	solver    *solver.Solver
	x         []float64
}

func run(ctx context.Context, w io.Writer, world comm.Comm, d *device.Device, side int) (err error) {
	fields := [2]field{
		{name: "fluid", problem: "aniso2d", without: world.Size() - 1, config: solver.Config{
			Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: solver.AMGConfig{Coarsening: solver.HMIS}},
		}},
		{name: "solid", problem: "poisson2d", without: 0},
	}
	defer func() { err = errors.Join(err, fields[0].resources.Close(), fields[1].resources.Close()) }() // either order will do

	// A rank that is in both groups must take them in the same order as the others.
	for k := range fields {
		if err := fields[k].open(ctx, world, d, side); err != nil {
			return err
		}
	}
	means := make([]float64, len(fields))
	for step := 1; step <= steps; step++ {
		next := make([]float64, len(fields))
		// An error in one group becomes an error in the other too, instead of a hang in Sum.
		err := world.Together(ctx, func() (err error) {
			for k := range fields {
				if next[k], err = fields[k].step(ctx, 1+means[1-k], side); err != nil {
					return err
				}
			}
			return world.Sum(ctx, next)
		})
		means = next
		if err == nil && world.Rank() == 0 {
			_, err = fmt.Fprintf(w, "step %d: fluid %.4f, solid %.4f\n", step, means[0], means[1])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *field) open(ctx context.Context, world comm.Comm, d *device.Device, side int) error {
	colour := 0
	if world.Rank() == f.without && world.Size() > 1 {
		colour = -1
	}
	group, err := world.Split(ctx, colour, 0)
	if group == nil {
		return err
	}
	rows, err := gallery.Part(f.problem, side, group.Rank(), group.Size())
	if err == nil {
		f.resources, err = solver.NewResources(ctx, d, solver.Options{Comm: group})
	}
	if err := errors.Join(err, group.Close()); err != nil { // the instance has a duplicate
		return err
	}
	m, err := f.resources.NewMatrix(ctx, rows)
	if err != nil {
		return err
	}
	if f.solver, err = f.resources.NewSolver(f.config); err != nil {
		return err
	}
	f.x = make([]float64, m.Rows())
	return f.solver.Setup(ctx, m)
}

// step solves on the unit square with a uniform source, and returns this rank's part of the mean.
func (f *field) step(ctx context.Context, source float64, side int) (mean float64, err error) {
	if f.solver == nil {
		return 0, nil
	}
	cells := float64(side * side)
	if _, err := f.solver.Solve(ctx, slices.Repeat([]float64{source / cells}, len(f.x)), f.x); err != nil {
		return 0, fmt.Errorf("%s: %w", f.name, err)
	}
	for _, v := range f.x {
		mean += v / cells
	}
	return mean, nil
}
