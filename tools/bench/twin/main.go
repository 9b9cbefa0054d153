// Twin does in Go what testdata/twin.c does through libamgxsh: it solves poisson3d:N with an AmgX config, from
// and to arrays of its own. It runs on the host, and prints JSON for the bench program.
//
//	twin N CONFIG
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("the arguments are N and CONFIG")
	}
	ctx, given := context.Background(), must(gallery.Poisson3D(must(strconv.Atoi(os.Args[1]))))
	n, _ := given.Dims()
	b, x := slices.Repeat([]float64{1}, n), make([]float64, n)
	r := must(solver.NewResources(ctx, must(device.Open("host")), solver.Options{}))
	s := must(r.NewSolver(must(amgx.Parse(strings.NewReader(os.Args[2]))).Config))

	start := time.Now()
	a := must(r.NewMatrix(ctx, must(sparse.NewCSR(n, n, given.Offsets(), given.Columns(), given.Values()))))
	if err := s.Setup(ctx, a); err != nil {
		log.Fatal(err)
	}
	ready := time.Now()
	result := must(s.Solve(ctx, b, x))
	fmt.Printf(`{"setup_seconds": %g, "solve_seconds": %g, "iterations": %d}`+"\n", ready.Sub(start).Seconds(), time.Since(ready).Seconds(), result.Iterations)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
