package partition

import (
	"context"
	"math"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/alltoall"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
)

// nodes says which rank has which nodes, before any move.
type nodes struct {
	comm      comm.Comm
	blockSize int
	starts    []int64 // each rank's first, and then the number of all
}

func (n nodes) first() int64 { return n.starts[n.comm.Rank()] }
func (n nodes) own() int     { return int(n.starts[n.comm.Rank()+1] - n.first()) }
func (n nodes) all() int64   { return n.starts[n.comm.Size()] }

func startsOf(ctx context.Context, c comm.Comm, own int) ([]int64, error) {
	starts := make([]int64, c.Size()+1)
	err := c.Gather(ctx, hostmem.Bytes([]int64{int64(own)}), hostmem.Bytes(starts[1:]))
	for rank := range c.Size() {
		starts[rank+1] += starts[rank]
	}
	return starts, err
}

// countNodes also checks the options.
func countNodes(ctx context.Context, c comm.Comm, rows int, o Options) (n nodes, err error) {
	n = nodes{comm: c, blockSize: max(o.BlockSize, 1)}
	if o.BlockSize < 0 || rows%n.blockSize != 0 {
		return n, errs.Invalid("the block size, %d, does not divide the %d rows", o.BlockSize, rows)
	}
	for k, axis := range o.Coordinates {
		if k > 2 || len(axis)*n.blockSize != rows || slices.ContainsFunc(axis, func(x float64) bool { return !(math.Abs(x) <= math.MaxFloat64) }) {
			return n, errs.Invalid("the coordinates must be up to 3 axes, each with a finite number for each of the %d nodes", rows/n.blockSize)
		}
	}
	mine := []float64{float64(n.blockSize), float64(len(o.Coordinates))}
	most := slices.Clone(mine)
	if err := c.Max(ctx, most); err != nil {
		return n, err
	}
	if !slices.Equal(mine, most) {
		return n, errs.Invalid("the ranks differ in the block size or in the number of axes")
	}
	n.starts, err = startsOf(ctx, c, rows/n.blockSize)
	return n, err
}

// sample picks one node at random from each run of so many, and calls fn for those of this rank, with the number of the run.
func (n nodes) sample(every int64, fn func(v, run int)) {
	for run := n.first() / every; run*every < n.first()+int64(n.own()); run++ {
		length := min(every, n.all()-run*every)
		if v := run*every + int64(ops.Random(run*every+every)*float64(length)) - n.first(); v >= 0 && v < int64(n.own()) {
			fn(int(v), int(run))
		}
	}
}

// spacing is the length of the runs for a sample that every rank can hold, and the size of that.
func (n nodes) spacing() (every int64, count int) {
	every = n.all()/int64(max(1<<15, 128*n.comm.Size())) + 1
	return every, int((n.all() + every - 1) / every)
}

// graph is a rank's rows as links between nodes. The nodes that they touch, its own among them, have a slot each.
type graph struct {
	nodes
	offsets, columns []int32
	slots            []int32   // of each column
	wanted           [][]int32 // the own nodes that each rank has slots for
}

func newGraph(ctx context.Context, n nodes, a *sparse.Rows) (g *graph, err error) {
	m, names := a.Compact()
	if rows, cols := a.Dims(); rows != n.own()*n.blockSize || rows > 0 && int64(cols) != n.all()*int64(n.blockSize) {
		return nil, errs.Invalid("this rank has %d rows of %d columns, and not %d of %d", rows, cols, n.own()*n.blockSize, n.all()*int64(n.blockSize))
	}
	g = &graph{nodes: n, offsets: m.Offsets(), columns: m.Columns(), slots: make([]int32, len(names))}
	asked, rank, slot, last := make([][]int32, n.comm.Size()), 0, int32(-1), int64(-1)
	for j, name := range names {
		if node := name / int64(n.blockSize); node != last {
			for node >= n.starts[rank+1] {
				rank++
			}
			asked[rank], slot, last = append(asked[rank], int32(node-n.starts[rank])), slot+1, node
		}
		g.slots[j] = slot
	}
	g.wanted, err = alltoall.Send(ctx, n.comm, asked)
	return g, err
}

// columnsOf returns those of all the rows of node v.
func (g *graph) columnsOf(v int) []int32 {
	return g.columns[g.offsets[v*g.blockSize]:g.offsets[(v+1)*g.blockSize]]
}

// spread returns a value for each slot, given one for each own node.
func spread[T any](ctx context.Context, g *graph, own []T) ([]T, error) {
	out := make([][]T, len(g.wanted))
	for rank, list := range g.wanted {
		out[rank] = make([]T, len(list))
		for k, v := range list {
			out[rank][k] = own[v]
		}
	}
	in, err := alltoall.Send(ctx, g.comm, out)
	return slices.Concat(in...), err
}

// judge returns the share of the entries that would join two ranks, and the most nodes that a rank would have.
func (g *graph) judge(ctx context.Context, owners []int32) (cut, largest float64, err error) {
	theirs, err := spread(ctx, g, owners)
	if err != nil {
		return 0, 0, err
	}
	sums := make([]float64, 2+g.comm.Size())
	sums[1] = float64(len(g.columns))
	for v, rank := range owners {
		sums[2+rank]++
		for _, j := range g.columnsOf(v) {
			if theirs[g.slots[j]] != rank {
				sums[0]++
			}
		}
	}
	err = g.comm.Sum(ctx, sums)
	return sums[0] / max(sums[1], 1), slices.Max(sums[2:]), err
}
