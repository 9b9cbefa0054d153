// Replicas splits a job into two groups of ranks, which solve different systems
// for different lengths of time, and then meet at a barrier.
//
//	go build -tags mpi ./examples/replicas && mpirun -n 4 ./replicas
//
// If one group never arrives, the other gets an error at its deadline and the job ends.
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
	"time"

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

// patience is how long one replica waits for the other.
const patience = 10 * time.Minute

var problems = [2]string{"poisson2d", "aniso2d"}

func run(ctx context.Context, w io.Writer, world comm.Comm, d *device.Device, side int) error {
	replica := 2 * world.Rank() / world.Size()
	group, err := world.Split(ctx, replica, 0)
	if err != nil {
		return err
	}
	solves := 1 + 2*replica
	iterations, err := solve(ctx, group, d, problems[replica], side, solves)
	if err == nil && group.Rank() == 0 {
		_, err = fmt.Fprintf(w, "replica %d: %d × %s on %d of the ranks, in %d iterations\n", replica, solves, problems[replica], group.Size(), iterations)
	}
	err = errors.Join(err, group.Close())

	// Together is a barrier that also tells each replica if the other has failed.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err = world.Together(ctx, func() error { return err }); err == nil && world.Rank() == 0 {
		_, err = fmt.Fprintln(w, "the replicas have met")
	}
	return err
}

// solve takes each answer as the next right-hand side, and returns the iterations of all.
func solve(ctx context.Context, group comm.Comm, d *device.Device, problem string, side, solves int) (iterations int, err error) {
	rows, err := gallery.Part(problem, side, group.Rank(), group.Size())
	if err != nil {
		return 0, err
	}
	r, err := solver.NewResources(ctx, d, solver.Options{Comm: group})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	m, err := r.NewMatrix(ctx, rows)
	if err != nil {
		return 0, err
	}
	s, err := r.NewSolver(solver.Config{})
	if err != nil {
		return 0, err
	}
	if err := s.Setup(ctx, m); err != nil {
		return 0, err
	}
	b := slices.Repeat([]float64{1}, m.Rows())
	for range solves {
		x := make([]float64, len(b))
		result, err := s.Solve(ctx, b, x)
		if err != nil {
			return 0, err
		}
		b, iterations = x, iterations+result.Iterations
	}
	return iterations, nil
}
