// Newton solves the nonlinear diffusion equation −∇·((1 + u²)∇u) = f on the unit
// square, with u = 0 on its edge. Its vectors stay on the device, and it has no kernels of its own.
//
// With φ = u + u³/3 the equation is F(u) = Lφ − f = 0, where L is the Laplacian. The
// Jacobian, Jv = L((1 + u²)∘v), is matrix-free. An assembled copy of it, which is brought up
// to date only now and then, gives the multigrid preconditioner.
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

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/stream"
)

const (
	source   = 40.0
	maxSteps = 20
	lag      = 3 // Newton steps for each assembly
	perCell  = 8 // triplets
)

func main() {
	name := flag.String("device", "auto", "auto, host or cuda:N")
	side := flag.Int("side", 200, "grid points a side")
	flag.Parse()
	d, err := device.Open(*name)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(context.Background(), os.Stdout, d, *side), d.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, d *device.Device, side int) (err error) {
	p := &problem{n: side * side}
	defer func() { err = errors.Join(err, p.close()) }()
	if err := p.open(ctx, d, side); err != nil {
		return err
	}
	if err := p.newton(ctx, log.New(w, "", 0)); err != nil {
		return err
	}
	centre, err := p.u.Get(ctx, side/2*side+side/2, p.s)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "u = %.6f at the centre\n", centre)
	return err
}

// triplets returns L by finite volumes. Through each of its four faces, a cell's φ adds
// to its own row and takes from its neighbour's. Triplet k is in the column of cell k mod side².
func triplets(side int) (i, j []int32, values []float64) {
	for _, face := range [][2]int{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
		for _, own := range []bool{true, false} {
			for cell := range side * side {
				x, y := cell%side+face[0], cell/side+face[1]
				row, v := cell, 0.0
				if own {
					v = 1
				} else if min(x, y) >= 0 && max(x, y) < side {
					row, v = y*side+x, -1
				}
				i, j, values = append(i, int32(row)), append(j, int32(cell)), append(values, v)
			}
		}
	}
	return i, j, values
}

type problem struct {
	n     int
	s     *stream.Stream
	r     *solver.Resources
	owned []io.Closer

	laplacian, jacobian, assembled *solver.Matrix
	weights, values                *buffer.Buffer[float64] // of the triplets of L, and of the Jacobian
	u, residual, step              *buffer.Buffer[float64]
	ones, conductivity, scratch    solver.Vector
	load                           float64 // f times a cell's area
}

func (p *problem) open(ctx context.Context, d *device.Device, side int) (err error) {
	if p.s, err = stream.New(d); err != nil {
		return err
	}
	p.owned = append(p.owned, p.s)
	i, j, weights := triplets(side)
	rows, columns := upload(p, i, &err), upload(p, j, &err)
	p.weights, p.values = upload(p, weights, &err), upload(p, weights, &err)
	filled := func(v float64) *buffer.Buffer[float64] { return upload(p, slices.Repeat([]float64{v}, p.n), &err) }
	p.u, p.residual, p.step = filled(0), filled(0), filled(0)
	p.ones, p.conductivity, p.scratch = solver.VectorOf(filled(1)), solver.VectorOf(filled(1)), solver.VectorOf(filled(0))
	p.load = source / float64((side+1)*(side+1))
	if err != nil {
		return err
	}

	if p.r, err = solver.NewResources(ctx, d, solver.Options{Stream: p.s}); err != nil {
		return err
	}
	p.owned = append(p.owned, p.r) // which closes the matrices and the solver
	if p.laplacian, err = p.r.NewMatrixFromTriplets(ctx, p.n, rows, columns, p.weights); err != nil {
		return err
	}
	if p.assembled, err = p.r.NewMatrixFromTriplets(ctx, p.n, rows, columns, p.values); err != nil {
		return err
	}
	p.jacobian, err = p.r.NewOperator(ctx, p.n, p)
	return err
}

func (p *problem) close() (err error) {
	for _, c := range slices.Backward(p.owned) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// upload returns a buffer that closes with p, and adds any failure to *failed.
func upload[T any](p *problem, v []T, failed *error) *buffer.Buffer[T] {
	b, err := buffer.From(v, p.s, mr.NewDevice(p.s.Device()))
	*failed, p.owned = errors.Join(*failed, err), append(p.owned, b)
	return b
}

// Apply makes p the Jacobian at the present u.
func (p *problem) Apply(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
	if err := p.r.PointwiseMul(ctx, p.scratch, p.conductivity, x, s); err != nil {
		return err
	}
	return p.laplacian.Apply(ctx, y, p.scratch, s)
}

// evaluate brings the conductivity and the residual up to date with u, and returns ‖F(u)‖.
func (p *problem) evaluate(ctx context.Context) (float64, error) {
	r, s, u, f, k, phi := p.r, p.s, solver.VectorOf(p.u), solver.VectorOf(p.residual), p.conductivity, p.scratch
	err := errors.Join(
		r.PointwiseMul(ctx, k, u, u, s),
		r.PointwiseMul(ctx, phi, k, u, s),
		r.Axpby(ctx, 1, p.ones, 1, k, s),       // k = 1 + u²
		r.Axpby(ctx, 1, u, 1.0/3, phi, s),      // φ = u + u³/3
		p.laplacian.Apply(ctx, f, phi, s),      // F = Lφ
		r.Axpby(ctx, -p.load, p.ones, 1, f, s), // F = Lφ − f
	)
	if err != nil {
		return 0, err
	}
	return r.Norm(ctx, f, s)
}

// assemble gives the assembled Jacobian the present conductivity.
func (p *problem) assemble(ctx context.Context) error {
	for k := range perCell {
		weights, err1 := solver.VectorOf(p.weights).Slice(k*p.n, (k+1)*p.n)
		values, err2 := solver.VectorOf(p.values).Slice(k*p.n, (k+1)*p.n)
		if err := errors.Join(err1, err2, p.r.PointwiseMul(ctx, values, weights, p.conductivity, p.s)); err != nil {
			return err
		}
	}
	return p.assembled.UpdateFromTriplets(ctx, p.values)
}

func (p *problem) newton(ctx context.Context, out *log.Logger) error {
	multigrid := &solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{CoarseRows: 20}}
	linear, err := p.r.NewSolver(solver.Config{Method: solver.FGMRES, Tolerance: 1e-4, Preconditioner: multigrid})
	if err != nil {
		return err
	}
	if err := linear.SetupWith(ctx, p.jacobian, solver.WithPreconditionerMatrix(p.assembled)); err != nil {
		return err
	}
	var first float64
	for step := range maxSteps {
		norm, err := p.evaluate(ctx)
		if step == 0 {
			first = norm
		}
		if err != nil || norm <= 1e-9*first {
			return err
		}
		if step%lag == 1 {
			if err := errors.Join(p.assemble(ctx), linear.Refresh(ctx)); err != nil {
				return err
			}
		}
		// u = u − J⁻¹F
		if err := p.step.Fill(0, p.s); err != nil {
			return err
		}
		result, err := linear.SolveBuffers(ctx, p.residual, p.step)
		if err != nil {
			return err
		}
		if err := p.r.Axpby(ctx, -1, solver.VectorOf(p.step), 1, solver.VectorOf(p.u), p.s); err != nil {
			return err
		}
		out.Printf("step %d: residual %.2e, %d iterations", step+1, norm, result.Iterations)
	}
	return fmt.Errorf("no convergence in %d Newton steps", maxSteps)
}
