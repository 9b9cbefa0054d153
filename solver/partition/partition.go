// Package partition gives ranks other rows of a matrix, so that they have less to exchange.
//
// A solve on several ranks wants each rank's rows to be neighbours. If they are not, make a
// Plan, move the matrix and the vectors by it, solve, and move x back. No rank ever holds
// the whole matrix. Every call is collective, and fails on all ranks or on none.
package partition

import (
	"context"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/alltoall"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
)

const (
	// tolerable is the share of the links between nodes that may be cut before New looks for a better partition.
	tolerable = 0.05
	// imbalance is the most nodes that a rank may get, over the mean.
	imbalance = 1.2
)

// Options says what is known of a matrix beside its entries.
type Options struct {
	// BlockSize is the number of rows in a node, which stay together. Zero stands for 1.
	BlockSize int
	// Coordinates has, for each of up to three axes, the places of this rank's nodes. They are tried before the graph.
	Coordinates [][]float64
}

// Plan says to which rank each node goes. There the nodes keep their order.
type Plan struct {
	// Before and After are the shares of the links between nodes that join two ranks.
	Before, After float64

	nodes
	owners  []int32 // of this rank's nodes
	places  []int64 // their new numbers
	arrived []int   // how many nodes come from each rank
}

// New plans for a square matrix, of which each rank of c gives its rows. It returns nil unless it
// can cut the share of the entries that join two ranks to a third, or by a quarter of all entries. An order that
// is nearly as good often follows the physics, and suits the smoothers better.
func New(ctx context.Context, c comm.Comm, a *sparse.Rows, o Options) (p *Plan, err error) {
	if errs.Missing(c) {
		return nil, errs.Invalid("nil communicator")
	}
	err = c.Together(ctx, func() error {
		own, _ := a.Dims()
		n, err := countNodes(ctx, c, own, o)
		if err != nil {
			return err
		}
		g, err := newGraph(ctx, n, a)
		if err == nil {
			p, err = choose(ctx, g, o.Coordinates)
		}
		return err
	}, errs.ErrInvalid)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func choose(ctx context.Context, g *graph, axes [][]float64) (*Plan, error) {
	before, _, err := g.judge(ctx, slices.Repeat([]int32{int32(g.comm.Rank())}, g.own()))
	if err != nil || before <= tolerable {
		return nil, err
	}
	methods := []func() ([]int32, error){
		func() ([]int32, error) { return byCoordinates(ctx, g.nodes, axes) },
		func() ([]int32, error) { return byClusters(ctx, g) },
	}
	if len(axes) == 0 {
		methods = methods[1:]
	}
	for _, method := range methods {
		owners, err := method()
		if err != nil {
			return nil, err
		}
		after, largest, err := g.judge(ctx, owners)
		if err != nil {
			return nil, err
		}
		if (after <= before/3 || after <= before-0.25) && largest <= imbalance*float64(g.all())/float64(g.comm.Size())+1 {
			p := &Plan{Before: before, After: after, nodes: g.nodes, owners: owners}
			return p, p.number(ctx)
		}
	}
	return nil, nil
}

// number finds each node's new number.
func (p *Plan) number(ctx context.Context) error {
	c, going := p.comm, make([][]int, p.comm.Size())
	for rank := range going {
		going[rank] = []int{0}
	}
	for _, rank := range p.owners {
		going[rank][0]++
	}
	coming, err := alltoall.Send(ctx, c, going)
	if err != nil {
		return err
	}
	p.arrived = slices.Concat(coming...)
	count := 0
	for _, n := range p.arrived {
		count += n
	}
	starts, err := startsOf(ctx, c, count)
	if err != nil {
		return err
	}
	next := int(starts[c.Rank()])
	for rank, n := range p.arrived {
		coming[rank][0], next = next, next+n
	}
	firsts, err := alltoall.Send(ctx, c, coming)
	if err != nil {
		return err
	}
	p.places = make([]int64, len(p.owners))
	for v, rank := range p.owners {
		p.places[v] = int64(firsts[rank][0])
		firsts[rank][0]++
	}
	return nil
}
