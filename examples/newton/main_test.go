package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

// want is u at the centre, by another route: one linear solve for φ, and then the root of u + u³/3 = φ.
func want(t *testing.T, side int) float64 {
	a, err := gallery.Poisson2D(side)
	require.NoError(t, err)
	r, err := solver.NewResources(t.Context(), testenv.Host(t), solver.Options{})
	m, err := testenv.Keep(t, r, err).NewMatrix(t.Context(), a)
	require.NoError(t, err)
	s, err := r.NewSolver(solver.Config{Tolerance: 1e-12})
	require.NoError(t, errors.Join(err, s.Setup(t.Context(), m)))
	phi := make([]float64, side*side)
	_, err = s.Solve(t.Context(), slices.Repeat([]float64{source / float64((side+1)*(side+1))}, len(phi)), phi)
	require.NoError(t, err)
	return 2 * math.Sinh(math.Asinh(1.5*phi[side/2*side+side/2])/3)
}

func TestNewtonFindsTheSolution(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, testenv.Host(t), 60))
	assert.Contains(t, out.String(), fmt.Sprintf("u = %.6f at", want(t, 60)))
	assert.Less(t, strings.Count(out.String(), "step"), 10, "Newton's method converges quadratically")
}

func TestOnAGPUTheVectorsStayOnTheDevice(t *testing.T) {
	const side = 12
	g := sim.Test(t, sim.Options{Seed: 1})
	p := &problem{n: side * side}
	defer func() { require.NoError(t, p.close()) }()
	require.NoError(t, p.open(t.Context(), g.Device(0), side))
	var out strings.Builder
	before := g.Stats()
	require.NoError(t, p.newton(t.Context(), log.New(&out, "", 0)))
	after := g.Stats()

	// The scalars of each iteration, and the last level of each set-up, come to less than one vector a step.
	steps := strings.Count(out.String(), "step")
	assert.Less(t, after.BytesToHost-before.BytesToHost, 8*p.n*steps)
	assert.Less(t, after.BytesToDevice-before.BytesToDevice, 8*p.n*steps)
	centre, err := p.u.Get(t.Context(), side/2*side+side/2, p.s)
	require.NoError(t, err)
	assert.InDelta(t, want(t, side), centre, 1e-7)
}
