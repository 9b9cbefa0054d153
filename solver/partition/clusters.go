package partition

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/alltoall"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/order"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/stream"
)

const (
	unreached = -1
	// maxRadius bounds the rounds in which clusters grow from one sowing.
	maxRadius = 400
	// sparesPerRank is how many clusters for each rank collect the nodes that the first sowing does not reach.
	sparesPerRank = 16
)

// byClusters partitions a graph that no rank could hold. The ranks grow clusters around a sample of the nodes, and
// rank 0 partitions the much smaller graph of those.
func byClusters(ctx context.Context, g *graph) ([]int32, error) {
	clusterOf, count, err := growClusters(ctx, g)
	if err != nil {
		return nil, err
	}
	edges, err := gatherEdges(ctx, g, clusterOf)
	if err != nil {
		return nil, err
	}
	weights, parts := make([]float64, count), make([]float64, count)
	for _, k := range clusterOf {
		weights[k]++
	}
	if err := g.comm.Sum(ctx, weights); err != nil {
		return nil, err
	}
	if g.comm.Rank() == 0 {
		if err := partitionClusters(ctx, parts, clusterGraph(edges, weights, g.all()), g.comm.Size()); err != nil {
			return nil, err
		}
	}
	if err := g.comm.Max(ctx, parts); err != nil {
		return nil, err
	}
	for v, k := range clusterOf {
		clusterOf[v] = int32(parts[k])
	}
	return clusterOf, nil
}

// growClusters has each node join its nearest seed. Small components with no seed get theirs from ever denser sowings.
func growClusters(ctx context.Context, g *graph) (clusterOf []int32, count int, err error) {
	every, seeds := g.spacing()
	clusterOf, spares := slices.Repeat([]int32{unreached}, g.own()), sparesPerRank*g.comm.Size()
	g.sample(every, func(v, run int) { clusterOf[v] = int32(run) })
	for radius := 0; ; radius++ {
		theirs, err := spread(ctx, g, clusterOf)
		if err != nil {
			return nil, 0, err
		}
		var joined, left float64
		for v := range clusterOf {
			if clusterOf[v] != unreached {
				continue
			}
			if k := slices.IndexFunc(g.columnsOf(v), func(j int32) bool { return theirs[g.slots[j]] != unreached }); k >= 0 {
				clusterOf[v] = theirs[g.slots[g.columnsOf(v)[k]]]
				joined++
			} else {
				left++
			}
		}
		sums := []float64{joined, left}
		if err := g.comm.Sum(ctx, sums); err != nil || sums[1] == 0 {
			return clusterOf, seeds + spares, err
		}
		if sums[0] == 0 || radius == maxRadius {
			every, radius = (every+1)/2, 0
			g.sample(every, func(v, run int) {
				if clusterOf[v] == unreached {
					clusterOf[v] = int32(seeds + run%spares)
				}
			})
		}
	}
}

// An edge has the numbers of two clusters, the lower in its upper half.
type edge uint64

func (e edge) ends() (a, b int32) { return int32(e >> 32), int32(uint32(e)) }

// gatherEdges returns on rank 0 the edges between clusters, each once.
func gatherEdges(ctx context.Context, g *graph, clusterOf []int32) ([]edge, error) {
	theirs, err := spread(ctx, g, clusterOf)
	if err != nil {
		return nil, err
	}
	found := map[edge]struct{}{}
	for v, a := range clusterOf {
		for _, j := range g.columnsOf(v) {
			if b := theirs[g.slots[j]]; b != a {
				found[edge(min(a, b))<<32|edge(max(a, b))] = struct{}{}
			}
		}
	}
	// Every rank may have found nearly all of them, so they share the work of dropping repeats.
	out := make([][]edge, g.comm.Size())
	for e := range maps.Keys(found) {
		a, _ := e.ends()
		out[int(a)%len(out)] = append(out[int(a)%len(out)], e)
	}
	in, err := alltoall.Send(ctx, g.comm, out)
	if err != nil {
		return nil, err
	}
	edges := slices.Concat(in...)
	slices.Sort(edges)
	clear(out)
	out[0] = slices.Compact(edges)
	in, err = alltoall.Send(ctx, g.comm, out)
	return slices.Concat(in...), err
}

func clusterGraph(edges []edge, weights []float64, nodes int64) order.Graph {
	g := order.Graph{Offsets: make([]int32, len(weights)+2), Adjacent: make([]int32, 2*len(edges))}
	for _, w := range weights { // none may be zero, and their sum must fit in 32 bits
		g.Weights = append(g.Weights, 1+int32(w/float64(nodes)*(1<<28)))
	}
	for _, e := range edges {
		a, b := e.ends()
		g.Offsets[a+2]++
		g.Offsets[b+2]++
	}
	for k := 2; k < len(g.Offsets); k++ {
		g.Offsets[k] += g.Offsets[k-1]
	}
	for _, e := range edges {
		a, b := e.ends()
		g.Adjacent[g.Offsets[a+1]], g.Adjacent[g.Offsets[b+1]] = b, a
		g.Offsets[a+1]++
		g.Offsets[b+1]++
	}
	g.Offsets = g.Offsets[:len(weights)+1]
	return g
}

// partitionClusters fills in parts, with scratch from the host.
func partitionClusters(ctx context.Context, parts []float64, g order.Graph, ranks int) (err error) {
	host, err := device.Open("host")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	job := work.Job{HostStream: stream.Default(host), Host: mr.NewHost(host)}
	job.Begin(ctx)
	s := job.Root()
	for k, part := range order.Partition(s, g, ranks) {
		parts[k] = float64(part)
	}
	s.Close()
	return job.End()
}
