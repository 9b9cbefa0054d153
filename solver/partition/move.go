package partition

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/alltoall"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
)

// together runs fn on all the ranks of a plan.
func together[T any](ctx context.Context, p *Plan, fn func() (T, error)) (result T, err error) {
	var none T
	if p == nil || p.comm == nil {
		return none, errs.Invalid("there is no plan")
	}
	err = p.comm.Together(ctx, func() (err error) {
		result, err = fn()
		return err
	}, errs.ErrInvalid)
	if err != nil {
		return none, err
	}
	return result, nil
}

// forward sends each node's items to its new rank, and returns those that come here. add appends a node's size(v) items to a list.
func forward[T any](ctx context.Context, p *Plan, size func(v int) int, add func(list []T, v int) []T) ([]T, error) {
	sizes, out := make([]int, p.comm.Size()), make([][]T, p.comm.Size())
	for v, rank := range p.owners {
		sizes[rank] += size(v)
	}
	for v, rank := range p.owners {
		if out[rank] == nil {
			out[rank] = make([]T, 0, sizes[rank])
		}
		out[rank] = add(out[rank], v)
	}
	in, err := alltoall.Send(ctx, p.comm, out)
	return slices.Concat(in...), err
}

// Matrix returns this rank's rows of a matrix after its rows and columns have been renumbered.
// Its rows must be split as those that the plan was made for, but it may have other entries.
func (p *Plan) Matrix(ctx context.Context, a *sparse.Rows) (*sparse.Rows, error) {
	return together(ctx, p, func() (*sparse.Rows, error) {
		g, err := newGraph(ctx, p.nodes, a)
		if err != nil {
			return nil, err
		}
		places, err := spread(ctx, g, p.places)
		if err != nil {
			return nil, err
		}
		m, names := a.Compact()
		offsets, n := m.Offsets(), p.blockSize
		lengths, err := forward(ctx, p, func(int) int { return n }, func(list []int32, v int) []int32 {
			for i := v * n; i < v*n+n; i++ {
				list = append(list, offsets[i+1]-offsets[i])
			}
			return list
		})
		if err != nil {
			return nil, err
		}
		entries := func(v int) int { return len(g.columnsOf(v)) }
		columns, err := forward(ctx, p, entries, func(list []int64, v int) []int64 {
			for _, j := range g.columnsOf(v) {
				list = append(list, places[g.slots[j]]*int64(n)+names[j]%int64(n))
			}
			return list
		})
		if err != nil {
			return nil, err
		}
		values, err := forward(ctx, p, entries, func(list []float64, v int) []float64 { return append(list, m.Values()[offsets[v*n]:offsets[v*n+n]]...) })
		if err != nil {
			return nil, err
		}
		offsets = append(make([]int32, 1, len(lengths)+1), lengths...)
		for i := range lengths {
			offsets[i+1] += offsets[i]
		}
		return sparse.NewRows(int(p.all())*n, offsets, columns, values)
	})
}

// width is how many elements a vector has for each of so many nodes.
func (p *Plan) width(v []float64, nodes int) (int, error) {
	switch len(v) {
	case nodes * p.blockSize:
		return p.blockSize, nil
	case nodes:
		return 1, nil
	}
	return 0, errs.Invalid("the vector has %d elements, for %d nodes of %d rows", len(v), nodes, p.blockSize)
}

// Forward returns this rank's part of a vector in the new order. It has an element for each row, or for each node.
func (p *Plan) Forward(ctx context.Context, x []float64) ([]float64, error) {
	return together(ctx, p, func() ([]float64, error) {
		width, err := p.width(x, p.own())
		if err != nil {
			return nil, err
		}
		return forward(ctx, p, func(int) int { return width }, func(list []float64, v int) []float64 { return append(list, x[v*width:][:width]...) })
	})
}

// Back undoes Forward.
func (p *Plan) Back(ctx context.Context, x []float64) ([]float64, error) {
	return together(ctx, p, func() ([]float64, error) {
		nodes, out := 0, make([][]float64, len(p.arrived))
		for _, n := range p.arrived {
			nodes += n
		}
		width, err := p.width(x, nodes)
		if err != nil {
			return nil, err
		}
		for rank, n := range p.arrived {
			out[rank], x = x[:n*width], x[n*width:]
		}
		in, err := alltoall.Send(ctx, p.comm, out)
		if err != nil {
			return nil, err
		}
		counts := make([]int, len(in))
		for _, rank := range p.owners {
			counts[rank]++
		}
		back := make([]float64, 0, p.own()*width)
		for _, rank := range p.owners {
			width := len(in[rank]) / counts[rank]
			back, in[rank] = append(back, in[rank][:width]...), in[rank][width:]
			counts[rank]--
		}
		return back, nil
	})
}
