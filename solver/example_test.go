package solver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/stream"
)

func Example() {
	ctx := context.Background()
	d, err := device.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	r, err := solver.NewResources(ctx, d, solver.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close() // closes the matrix and the solver too

	a, err := gallery.Poisson3D(20)
	if err != nil {
		log.Fatal(err)
	}
	m, err := r.NewMatrix(ctx, a)
	if err != nil {
		log.Fatal(err)
	}
	s, err := r.NewSolver(solver.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Setup(ctx, m); err != nil {
		log.Fatal(err)
	}

	b, x := slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows())
	result, err := s.Solve(ctx, b, x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s by %s; the largest element is %.3f\n", result.Status, s.Config().Method, slices.Max(x))
	// Output: converged by cg; the largest element is 24.580
}

// Any method can precondition or smooth another.
func ExampleConfig() {
	c := solver.Config{
		Method:    solver.FGMRES,
		Tolerance: 1e-6,
		Preconditioner: &solver.Config{
			Method: solver.AMG,
			AMG: solver.AMGConfig{
				Coarsening: solver.HMIS,
				Cycle:      solver.WCycle,
				PreSweeps:  new(0),
				Smoother:   &solver.Config{Method: solver.DILU, Relaxation: 0.75},
			},
		},
	}
	fmt.Println(c.Validate())
	c.Preconditioner.AMG.Smoother.Relaxation = 75
	fmt.Println(c.Validate())
	// Output:
	// <nil>
	// solver: config: preconditioner.amg.smoother.relaxation: 75 is above the limit of 2
}

// A solve that falls short says why, and can be taken up where it ended.
func ExampleSolver_Solve() {
	ctx := context.Background()
	d, _ := device.Open("auto")
	defer d.Close()
	r, _ := solver.NewResources(ctx, d, solver.Options{})
	defer r.Close()
	a, _ := gallery.Poisson2D(50)
	m, _ := r.NewMatrix(ctx, a)
	s, _ := r.NewSolver(solver.Config{})
	s.Setup(ctx, m)

	b, x := slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows())
	result, err := s.Solve(ctx, b, x, solver.WithMaxIterations(2))
	fmt.Println(result.Status, errors.Is(err, solver.ErrNotConverged))
	result, err = s.Solve(ctx, b, x, solver.WithTolerance(1e-10))
	fmt.Println(result.Status, err)
	// Output:
	// iteration_limit true
	// converged <nil>
}

// New coefficients on the same pattern need no new coarsening.
func ExampleSolver_Refresh() {
	ctx := context.Background()
	d, _ := device.Open("auto")
	defer d.Close()
	r, _ := solver.NewResources(ctx, d, solver.Options{})
	defer r.Close()
	a, _ := gallery.Poisson2D(50)
	m, _ := r.NewMatrix(ctx, a)
	s, _ := r.NewSolver(solver.Config{})
	s.Setup(ctx, m)

	b, x := slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows())
	values := slices.Clone(a.Values())
	for range 3 {
		for k := range values {
			values[k] *= 2
		}
		stiffer, _ := a.WithValues(values)
		m.Update(ctx, stiffer)
		s.Refresh(ctx)
		result, _ := s.Solve(ctx, b, x) // from the last answer
		fmt.Printf("%s %.2f\n", result.Status, slices.Max(x))
	}
	// Output:
	// converged 95.72
	// converged 47.86
	// converged 23.93
}

// A system that is already on the device stays there.
func ExampleSolver_SolveBuffers() {
	ctx := context.Background()
	d, _ := device.Open("auto")
	defer d.Close()
	st, _ := stream.New(d)
	defer st.Close()
	memory := mr.NewDevice(d)
	offsets, _ := buffer.From([]int32{0, 2, 4}, st, memory)
	defer offsets.Close()
	columns, _ := buffer.From([]int32{0, 1, 0, 1}, st, memory)
	defer columns.Close()
	values, _ := buffer.From([]float64{2, -1, -1, 2}, st, memory)
	defer values.Close()
	b, _ := buffer.From([]float64{0, 3}, st, memory)
	defer b.Close()
	x, _ := buffer.From([]float64{0, 0}, st, memory)
	defer x.Close()

	r, _ := solver.NewResources(ctx, d, solver.Options{Stream: st})
	defer r.Close()
	m, _ := r.NewMatrixFromBuffers(ctx, offsets, columns, values)
	s, _ := r.NewSolver(solver.Config{})
	s.Setup(ctx, m)
	result, _ := s.SolveBuffers(ctx, b, x)

	answer := make([]float64, 2)
	x.CopyTo(ctx, answer, st)
	fmt.Printf("%s %.3f\n", result.Status, answer)
	// Output: converged [1.000 2.000]
}

// A rod with insulated ends has a temperature only up to a constant, and only if as much heat leaves as enters.
func ExampleWithConstantNullSpace() {
	ctx := context.Background()
	d, _ := device.Open("auto")
	defer d.Close()
	r, _ := solver.NewResources(ctx, d, solver.Options{})
	defer r.Close()
	a, _ := sparse.NewCSR(3, 3, []int32{0, 2, 5, 7}, []int32{0, 1, 0, 1, 2, 1, 2}, []float64{1, -1, -1, 2, -1, -1, 1})
	m, _ := r.NewMatrix(ctx, a, solver.WithConstantNullSpace())
	s, _ := r.NewSolver(solver.Config{})
	s.Setup(ctx, m)

	for _, b := range [][]float64{{3, -3, 0}, {4, -2, 1}} {
		x := make([]float64, 3)
		result, _ := s.Solve(ctx, b, x)
		fmt.Printf("%s %.3f\n", result.Status, x)
	}
	// Output:
	// converged [2.000 -1.000 -1.000]
	// inconsistent [2.000 -1.000 -1.000]
}

// Three goroutines stand for the processes of an MPI job, whose communicator comes from package comm/mpi.
func Example_ranks() {
	d, err := device.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	ranks, err := comm.InProcess(3)
	if err != nil {
		log.Fatal(err)
	}
	parts := make([][]float64, len(ranks))
	var wg sync.WaitGroup
	for i, world := range ranks {
		wg.Go(func() {
			defer world.Close()
			x, err := solveShare(context.Background(), d, world)
			if err != nil {
				log.Fatal(err)
			}
			parts[i] = x
		})
	}
	wg.Wait()
	fmt.Printf("rank 1 has %d rows, and their largest element is %.3f\n", len(parts[1]), slices.Max(parts[1]))
	// Output: rank 1 has 2667 rows, and their largest element is 24.580
}

func solveShare(ctx context.Context, d *device.Device, world comm.Comm) ([]float64, error) {
	a, err := gallery.Part("poisson3d", 20, world.Rank(), world.Size())
	if err != nil {
		return nil, err
	}
	own, _ := a.Dims()
	b, x := slices.Repeat([]float64{1}, own), make([]float64, own)
	return x, solve(ctx, d, solver.Options{Comm: world}, a, b, x)
}

func solve(ctx context.Context, d *device.Device, o solver.Options, a sparse.Matrix, b, x []float64) (err error) {
	r, err := solver.NewResources(ctx, d, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }() // closes the matrix and the solver too
	m, err := r.NewMatrix(ctx, a)
	if err != nil {
		return err
	}
	s, err := r.NewSolver(solver.Config{})
	if err != nil {
		return err
	}
	if err := s.Setup(ctx, m); err != nil {
		return err
	}
	_, err = s.Solve(ctx, b, x) // x holds the guess, and then the answer
	return err
}

// A system needs no matrix, only a product.
func ExampleResources_NewOperator() {
	const n = 7
	ctx := context.Background()
	d, err := device.Open("host")
	if err != nil {
		log.Fatal(err)
	}
	r, err := solver.NewResources(ctx, d, solver.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// The matrix (−1, 2, −1), which is never stored.
	chain, err := r.NewOperator(ctx, n, solver.HostOperator(func(y, x []float64) error {
		for i := range y {
			y[i] = 2 * x[i]
			if i > 0 {
				y[i], y[i-1] = y[i]-x[i-1], y[i-1]-x[i]
			}
		}
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	s, err := r.NewSolver(solver.Config{Method: solver.CG})
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Setup(ctx, chain); err != nil {
		log.Fatal(err)
	}
	b, x := make([]float64, n), make([]float64, n)
	b[n-1] = n + 1
	_, err = s.Solve(ctx, b, x)
	fmt.Printf("%.0f %v\n", x, errors.Join(err, r.Close(), d.Close()))
	// Output: [1 2 3 4 5 6 7] <nil>
}

// onHost returns an instance on the CPU, and the function that closes it.
func onHost(ctx context.Context) (*solver.Resources, func()) {
	d, err := device.Open("host")
	if err != nil {
		log.Fatal(err)
	}
	r, err := solver.NewResources(ctx, d, solver.Options{})
	if err != nil {
		log.Fatal(err)
	}
	return r, func() {
		if err := errors.Join(r.Close(), d.Close()); err != nil {
			log.Fatal(err)
		}
	}
}

// defaultSolver returns one that is set up for a.
func defaultSolver(ctx context.Context, r *solver.Resources, a sparse.Matrix) *solver.Solver {
	m, err := r.NewMatrix(ctx, a)
	if err != nil {
		log.Fatal(err)
	}
	s, err := r.NewSolver(solver.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Setup(ctx, m); err != nil {
		log.Fatal(err)
	}
	return s
}

func Example_blocks() {
	ctx := context.Background()
	r, done := onHost(ctx)
	defer done()

	// Two nodes of two unknowns. Each block is stored by rows.
	offsets, columns := []int32{0, 1, 2}, []int32{1, 0}
	links := []float32{-1, 0, 0, -1, -1, 0, 0, -1}
	diagonal := []float32{4, 1, 0, 3, 4, 1, 0, 3}
	a, err := sparse.NewBSR(2, 2, offsets, columns, links, diagonal)
	if err != nil {
		log.Fatal(err)
	}

	x := make([]float32, 4)
	if _, err := solver.Solve(ctx, defaultSolver(ctx, r, a), []float32{5, 4, 5, 4}, x); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", x)
	// Output: [1.000 2.000 1.000 2.000]
}

func ExampleSolve() {
	ctx := context.Background()
	r, done := onHost(ctx)
	defer done()

	a, err := sparse.NewBSR(1, 2, []int32{0, 2, 4}, []int32{0, 1, 0, 1}, []complex128{2, 1i, -1i, 2}, nil)
	if err != nil {
		log.Fatal(err)
	}
	s := defaultSolver(ctx, r, a)
	b, x := []complex128{1 + 3i, 3 + 1i}, make([]complex128, 2)
	result, err := solver.Solve(ctx, s, b, x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.1f\n", result.Status, x)
	// Output: converged [(1.0+1.0i) (1.0+1.0i)]
}

func ExampleSolveMany() {
	ctx := context.Background()
	r, done := onHost(ctx)
	defer done()
	a, err := gallery.Poisson2D(30)
	if err != nil {
		log.Fatal(err)
	}
	s, n := defaultSolver(ctx, r, a), 30*30

	b := [][]float64{slices.Repeat([]float64{1}, n), slices.Repeat([]float64{math.NaN()}, n)}
	x := [][]float64{make([]float64, n), make([]float64, n)}
	results, err := solver.SolveMany(ctx, s, b, x)
	fmt.Println(results[0].Status, results[1].Status)
	fmt.Println(err)
	// Output:
	// converged failed
	// right-hand side 1: solver: b is not finite at element 0
}

func ExampleEigen() {
	ctx := context.Background()
	r, done := onHost(ctx)
	defer done()
	a, err := gallery.Poisson2D(30)
	if err != nil {
		log.Fatal(err)
	}
	m, err := r.NewMatrix(ctx, a)
	if err != nil {
		log.Fatal(err)
	}

	modes, err := solver.Eigen[float64](ctx, m, solver.EigenOptions{Count: 4})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f\n", modes.Values)
	// Output: [0.020523 0.051201 0.051201 0.081880]
}
