// Refresh times the life of a solver whose coefficients change, which the weir
// command cannot: a set-up, a solve, and a refresh for other coefficients. It runs
// on the host, and prints JSON for the bench program.
//
//	refresh NAME:N constant|random
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
)

// Both the set-up and the refresh count from CSR on the host to ready.
type report struct {
	Setup      float64 `json:"setup_seconds"`
	Solve      float64 `json:"solve_seconds"`
	Iterations int     `json:"iterations"`
	Refresh    float64 `json:"refresh_seconds"`
}

var models = map[string]func(int) (*sparse.CSR, error){
	"poisson2d": gallery.Poisson2D, "poisson3d": gallery.Poisson3D, "poisson27": gallery.Poisson27, "aniso2d": gallery.Aniso2D,
}

func main() {
	r, err := run(os.Args[1:])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(r)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "refresh:", err)
		os.Exit(1)
	}
}

func run(args []string) (r report, err error) {
	usage := errors.New("the arguments are NAME:N and constant or random")
	if len(args) != 2 || args[1] != "constant" && args[1] != "random" {
		return r, usage
	}
	name, number, _ := strings.Cut(args[0], ":")
	side, err := strconv.Atoi(number)
	if err != nil || models[name] == nil {
		return r, usage
	}
	first, err := models[name](side)
	if err != nil {
		return r, err
	}
	next, err := roughen(first, 1)
	if err == nil && args[1] == "random" {
		first, err = roughen(first, 2)
	}
	if err != nil {
		return r, err
	}
	return measure(context.Background(), first, next)
}

// roughen scales each edge of the grid by its own factor, from a half to one and
// a half. It keeps the symmetry and the row sums, so the matrix stays definite.
func roughen(a *sparse.CSR, seed uint64) (*sparse.CSR, error) {
	offsets, columns, values := a.Offsets(), a.Columns(), slices.Clone(a.Values())
	var source rand.PCG
	random := rand.New(&source)
	for i := range int32(len(offsets) - 1) {
		diagonal := offsets[i] + int32(slices.Index(columns[offsets[i]:offsets[i+1]], i))
		for k := offsets[i]; k < offsets[i+1]; k++ {
			if j := columns[k]; j != i {
				source.Seed(seed, uint64(min(i, j))<<32|uint64(max(i, j)))
				change := values[k] * (random.Float64() - 0.5)
				values[k] += change
				values[diagonal] -= change
			}
		}
	}
	return a.WithValues(values)
}

func measure(ctx context.Context, first, next *sparse.CSR) (r report, err error) {
	d, err := device.Open("host")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	resources, err := solver.NewResources(ctx, d, solver.Options{})
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, resources.Close()) }()
	s, err := resources.NewSolver(solver.Config{})
	if err != nil {
		return r, err
	}
	rows, _ := first.Dims()
	b, x := slices.Repeat([]float64{1}, rows), make([]float64, rows)

	start := time.Now()
	a, err := resources.NewMatrix(ctx, first)
	if err == nil {
		err = s.Setup(ctx, a)
	}
	r.Setup = time.Since(start).Seconds()
	if err != nil {
		return r, err
	}

	start = time.Now()
	result, err := s.Solve(ctx, b, x)
	r.Solve, r.Iterations = time.Since(start).Seconds(), result.Iterations
	if err != nil {
		return r, err
	}

	start = time.Now()
	if err = a.Update(ctx, next); err == nil {
		err = s.Refresh(ctx)
	}
	r.Refresh = time.Since(start).Seconds()
	if err != nil {
		return r, err
	}

	clear(x)
	_, err = s.Solve(ctx, b, x) // a refresh counts only if it leaves a solver that converges
	return r, err
}
