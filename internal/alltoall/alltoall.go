// Package alltoall is MPI_Alltoallv for slices.
package alltoall

import (
	"context"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/hostmem"
)

// Send gives each rank its list, and returns the list that each has given this one. It is collective.
// T has no pointers. A rank's list for itself is returned as it is.
func Send[T any](ctx context.Context, c comm.Comm, out [][]T) ([][]T, error) {
	given, due := make([]int, c.Size()), make([]int, c.Size())
	for rank, list := range out {
		given[rank] = len(list)
	}
	if err := c.AllToAll(ctx, hostmem.Bytes(given), hostmem.Bytes(due)); err != nil {
		return nil, err
	}
	in := make([][]T, c.Size())
	var sends, receives []comm.Message
	for rank := range in {
		if rank == c.Rank() {
			in[rank] = out[rank]
			continue
		}
		if given[rank] > 0 {
			sends = append(sends, comm.Message{Rank: rank, Data: hostmem.Bytes(out[rank])})
		}
		if due[rank] > 0 {
			in[rank] = make([]T, due[rank])
			receives = append(receives, comm.Message{Rank: rank, Data: hostmem.Bytes(in[rank])})
		}
	}
	return in, c.Exchange(ctx, sends, receives, nil)
}
