package order

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/work"
)

func open(t testing.TB) *work.Scope {
	d := testenv.Host(t)
	s, m := testenv.Stream(t, d), mr.NewDevice(d)
	job := &work.Job{Stream: s, HostStream: s, Device: m, Host: m}
	job.Begin(t.Context())
	root := job.Root()
	t.Cleanup(func() {
		root.Close()
		require.NoError(t, job.End())
	})
	return root
}

// build makes a graph with so many vertices at each node, from edges between the nodes.
func build(nodes, block int, edges [][2]int) Graph {
	sets := make([]map[int32]bool, nodes*block)
	for v := range sets {
		sets[v] = map[int32]bool{}
	}
	for v := range nodes * min(block-1, 1) {
		edges = append(edges, [2]int{v, v})
	}
	for _, e := range edges {
		for k := range block * block {
			u, v := e[0]*block+k/block, e[1]*block+k%block
			sets[u][int32(v)], sets[v][int32(u)] = true, true
		}
	}
	g := Graph{Offsets: []int32{0}, Weights: slices.Repeat([]int32{1}, len(sets))}
	for _, set := range sets {
		g.Adjacent = append(g.Adjacent, slices.Sorted(maps.Keys(set))...)
		g.Offsets = append(g.Offsets, int32(len(g.Adjacent)))
	}
	return g
}

func mesh(nx, ny, nz, block int) Graph {
	var edges [][2]int
	for i := range nx * ny * nz {
		for _, axis := range [][2]int{{1, nx}, {nx, ny}, {nx * ny, nz}} {
			if i/axis[0]%axis[1]+1 < axis[1] {
				edges = append(edges, [2]int{i, i + axis[0]})
			}
		}
	}
	return build(nx*ny*nz, block, edges)
}

// random may have loops, islands, blocks and a dense vertex.
func random(rng *rand.Rand) Graph {
	block := 1 + rng.IntN(4)/3
	n := 1 + rng.IntN(400/block)
	var edges [][2]int
	for range rng.IntN(3 * n) {
		edges = append(edges, [2]int{rng.IntN(n), rng.IntN(n)})
	}
	for v := range n * (rng.IntN(4) / 3) {
		edges = append(edges, [2]int{n / 2, v})
	}
	return build(n, block, edges)
}

// check repeats the elimination on a dense table.
func check(t *testing.T, g Graph, o Order) {
	n := g.Len()
	for k, v := range slices.Sorted(slices.Values(o.Vertices)) {
		require.True(t, int(v) == k, "not a permutation")
	}
	step, filled := make([]int, n), make([]bool, n*n)
	for k, v := range o.Vertices {
		step[v] = k
	}
	want := Order{Vertices: o.Vertices, Dissected: o.Dissected}
	for k, v := range o.Vertices {
		for _, u := range g.neighbours(v) {
			filled[k*n+step[u]] = true
		}
		count, parent := 1, -1
		for i := k + 1; i < n; i++ {
			if filled[k*n+i] {
				count++
				if parent < 0 {
					parent = i
				}
				filled[parent*n+i] = true
			}
		}
		want.Counts, want.Parent = append(want.Counts, int32(count)), append(want.Parent, int32(parent))
		want.Flops += float64(count * count)
	}
	require.Equal(t, want, o)
}

func TestOrdersPredictTheirFill(t *testing.T) {
	s, rng := open(t), rand.New(rand.NewPCG(1, 2))
	for range testenv.Rounds(100, 5000) {
		g := random(rng)
		require.True(t, IsSymmetric(s, g.Offsets, g.Adjacent))
		o, ok := Find(s, g, unlimited)
		require.True(t, ok)
		check(t, g, o)
		c, group := compress(s, g)
		check(t, g, expand(s, eliminate(s, c, dissect(s, c)), c.Weights, group))
		s.Clear()
	}
	assert.False(t, IsSymmetric(s, []int32{0, 1, 2, 3}, []int32{1, 2, 0}))
}

func TestATreeHasNoFill(t *testing.T) {
	var edges [][2]int
	for v := 1; v < 1000; v++ {
		edges = append(edges, [2]int{v, v / 3})
	}
	o, _ := Find(open(t), build(1000, 1, edges), unlimited)
	assert.EqualValues(t, 2, slices.Max(o.Counts))
}

func TestOnlyCostlyMeshesAreDissected(t *testing.T) {
	s := open(t)
	flat, _ := Find(s, mesh(60, 60, 1, 1), unlimited)
	assert.False(t, flat.Dissected)
	assert.Less(t, flat.Flops, 12*60*60*60.0) // the natural order takes 60⁴

	g := mesh(16, 16, 16, 3)
	c, _ := compress(s, g)
	assert.Equal(t, 16*16*16, c.Len())
	vertices, _ := minimumDegree(s, c, nil, unlimited)
	solid, _ := Find(s, g, unlimited)
	assert.True(t, solid.Dissected)
	assert.Less(t, solid.Flops, 0.85*eliminate(s, c, vertices).Flops)
	assert.Less(t, Estimate(s, g), solid.Flops)
	assert.Greater(t, Estimate(s, g), solid.Flops/16)
	_, ok := Find(s, g, solid.Flops/100)
	assert.False(t, ok)
}

func TestBisectSeparatesInTheShareAskedFor(t *testing.T) {
	s, g := open(t), mesh(40, 90, 1, 1)
	for _, share := range []float64{0.5, 0.3} {
		sides := Bisect(s, g, share, 0.03)
		var count [3]int
		for v, side := range sides {
			count[side]++
			for _, u := range g.neighbours(int32(v)) {
				require.False(t, side == Left && sides[u] == Right)
			}
		}
		assert.LessOrEqual(t, count[Separator], 48)
		assert.InDelta(t, share, float64(count[Left])/float64(g.Len()), 0.03)
	}
}

// countdown is a context that ends once it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestDissectionCanBeCancelledAtAnyPoint(t *testing.T) {
	s, g := open(t), mesh(16, 17, 1, 1)
	for k := 0; ; k++ {
		ctx := &countdown{t.Context(), k}
		err := s.Nest(ctx, func() { eliminate(s, g, dissect(s, g)) })
		s.Clear()
		if ctx.left >= 0 {
			require.NoError(t, err)
			return
		}
		require.ErrorIs(t, err, context.Canceled)
	}
}
