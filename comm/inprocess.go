package comm

import (
	"context"
	"runtime"
	"time"

	"github.com/weir/weir/comm/internal/wire"
	"github.com/weir/weir/internal/errs"
)

// maxInProcess bounds InProcess, whose bookkeeping grows as the square of the ranks.
const maxInProcess = 2048

// InProcess returns the n ranks of a new communicator, for n goroutines of this
// process. They run the same algorithms as ranks on MPI, and give the same bits.
// If each has a GPU, a solver instance copies from one to another directly.
// It starts no goroutine itself. n is at most 2,048.
func InProcess(n int) ([]Comm, error) {
	if n < 1 || n > maxInProcess {
		return nil, errs.Invalid("%d in-process ranks: the number must be from 1 to %d", n, maxInProcess)
	}
	net := &memory{ports: make([]wire.Port, n), crowded: n > runtime.GOMAXPROCS(0)}
	ranks := make([]Comm, n)
	for i := range ranks {
		net.ports[i].Network = net
		ranks[i] = newWorld(&net.ports[i], i, n)
	}
	return ranks, nil
}

// Share is Gather for a Go value, and returns nil unless the ranks are in one process.
// The solver calls it once on a communicator of its own, in order to find the other ranks' streams.
func (c *group) Share(ctx context.Context, v any) ([]any, error) {
	net, ok := c.box.Port.Network.(*memory)
	if !ok {
		return nil, nil
	}
	c.box.Shared.Store(&v)
	if err := c.Sum(ctx, nil); err != nil {
		return nil, err
	}
	all := make([]any, len(c.peers))
	for rank := range all {
		if box := net.ports[c.peers[rank].node].Box(c.peers[rank].box); box != nil {
			all[rank] = *box.Shared.Load()
		}
	}
	return all, nil
}

// memory is the network of in-process ranks: a sender delivers its own frames.
type memory struct {
	ports   []wire.Port
	crowded bool // there are more ranks than processors
}

func (m *memory) Send(node int, f *wire.Frame) error {
	m.ports[node].Deliver(f)
	return nil
}

// Idle spins for about as long as waking a thread takes, unless that would keep
// the awaited rank from running.
func (m *memory) Idle(waited time.Duration) time.Duration {
	switch {
	case m.crowded || waited > 50*time.Microsecond:
		return forever
	case waited > 2*time.Microsecond:
		runtime.Gosched()
	}
	return 0
}

func (*memory) Refusal() error { return nil }
func (*memory) Poll() error    { return nil }
func (*memory) Abandon(int)    {}
func (*memory) Close() error   { return nil }
