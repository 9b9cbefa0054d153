package solver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/ops/cpu"
	"github.com/weir/weir/solver/internal/ops/gpu"
	"github.com/weir/weir/solver/internal/peer"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/stream"
)

// Options says what an instance is lent. It closes none of these, and makes its
// own for those that are left out.
type Options struct {
	// Memory holds matrices, hierarchies and vectors.
	Memory mr.Resource
	// MemorySpec, instead of Memory, describes a stack for the instance to build
	// and own. With neither, $WEIR_MEMORY describes it, or else it is a pool.
	MemorySpec string
	// Pinned supplies the memory through which a GPU reports its residuals, and
	// exchanges the ends of its vectors with other ranks.
	Pinned mr.Resource
	// Host supplies set-up's scratch. The default is Memory on the host device,
	// and mapped pages on a GPU.
	Host mr.Resource
	// Stream carries all the instance's work.
	Stream *stream.Stream
	// Comm is the ranks that share each matrix. It is duplicated, so the caller may
	// close it at any time. The default is comm.Self.
	Comm comm.Comm
}

// Resources is one instance of the solver. It shares nothing with any other but
// what Options lends to both.
type Resources struct {
	device *device.Device
	ranks  comm.Comm
	turn   chan struct{} // holds a token during each call, and guards all that follows
	job    work.Job
	env    *local.Env  // the root scope
	owned  []io.Closer // in the order made
	calls  int         // the collective ones so far, which is the same on every rank
	undo   []func()    // for the current one: see ifFailed
	closed bool        // Close has begun

	// For callbacks: see callback.go.
	nests   [maxDepth]nest
	depth   atomic.Int32
	engaged []any // the solvers and matrices of the calls under way
}

// Stats counts the bytes that an instance has asked of its resources: Memory,
// Pinned and Host together.
type Stats struct {
	LiveBytes, PeakBytes int
}

// NewResources makes an instance on d. All ranks of o.Comm call it.
func NewResources(ctx context.Context, d *device.Device, o Options) (*Resources, error) {
	if ctx == nil {
		return nil, invalidf("nil context")
	}
	if o.Comm == nil {
		o.Comm = comm.Self()
	} else if errs.Missing(o.Comm) {
		return nil, invalidf("Options.Comm is a nil pointer")
	}
	ranks, err := o.Comm.Duplicate(ctx)
	if err != nil {
		return nil, fmt.Errorf("solver: duplicating the communicator: %w", err)
	}
	r := &Resources{device: d, ranks: ranks, owned: []io.Closer{ranks}}
	r.makeTurns()
	r.env = &local.Env{Scope: r.job.Root(), Comm: ranks}
	if err := r.together(ctx, "making resources", func() error { return r.open(ctx, o) }); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (o Options) check(d *device.Device) error {
	switch {
	case d == nil:
		return invalidf("nil device")
	case o.Memory != nil && o.MemorySpec != "":
		return invalidf("Options has both Memory and MemorySpec")
	case o.Stream != nil && o.Stream.Device() != d:
		return invalidf("Options.Stream is not on %s: %w", d.Info().Name, device.ErrWrongDevice)
	}
	onGPU := !d.Info().Host
	for _, lent := range []struct {
		name     string
		resource mr.Resource
		suits    func(mr.Kind) bool
	}{
		{"Memory", o.Memory, func(k mr.Kind) bool { return k != mr.Host }},
		{"Pinned", o.Pinned, func(k mr.Kind) bool { return k == mr.Pinned }},
		{"Host", o.Host, func(k mr.Kind) bool { return k != mr.Device }},
	} {
		if lent.resource == nil {
			continue
		}
		if errs.Missing(lent.resource) {
			return invalidf("Options.%s is a nil pointer", lent.name)
		}
		switch space := lent.resource.Space(); {
		case space.Device != d:
			return invalidf("Options.%s is not on %s: %w", lent.name, d.Info().Name, device.ErrWrongDevice)
		case onGPU && !lent.suits(space.Kind):
			return invalidf("Options.%s cannot be %v memory", lent.name, space.Kind)
		}
	}
	return nil
}

// open makes what o lacks, noting each in r.owned so that Close can undo any part of it.
func (r *Resources) open(ctx context.Context, o Options) (err error) {
	d := r.device
	if err := o.check(d); err != nil {
		return err
	}
	if o.Stream == nil {
		if o.Stream, err = r.newStream(); err != nil {
			return err
		}
	}
	if o.Memory == nil {
		built, err := stack.Build(d, o.MemorySpec)
		if err != nil {
			return err
		}
		o.Memory, r.owned = built, append(r.owned, built)
	}
	j, e := &r.job, r.env
	j.Stream, j.Device, e.OnHost = o.Stream, o.Memory, d.Info().Host
	if e.OnHost {
		j.HostStream, j.Pinned, j.Host, j.Unified = o.Stream, o.Memory, cmp.Or(o.Host, o.Memory), o.Host == nil
		e.Kernels, e.Stages = cpu.New(j)
		return r.work(ctx, r.start)
	}
	j.Pinned, j.Host = cmp.Or(o.Pinned, mr.NewPinned(d)), cmp.Or(o.Host, mr.NewHost(d))
	if j.HostStream, err = r.newStream(); err != nil {
		return err
	}
	return r.work(ctx, func() {
		e.Kernels, e.Stages = gpu.New(e.Scope)
		if e.Alone() { // a graph cannot hold the messages of several ranks
			e.Graphs = e.Kernels.(ops.CUDAGrapher)
		}
		r.start()
		if !e.Failed() {
			e.Peers, err = peer.Connect(ctx, e.Comm, o.Stream, o.Memory)
			e.Fail(err)
		}
	})
}

func (r *Resources) start() {
	r.env.Open()
	agree(r.env, "its kind of device: either all ranks have a GPU or none does", r.env.OnHost) // the two coarsen in different steps
}

func (r *Resources) newStream() (*stream.Stream, error) {
	s, err := stream.New(r.device)
	if err == nil {
		r.owned = append(r.owned, s)
	}
	return s, err
}

// Stats may be called at any time, even during a solve or after Close.
func (r *Resources) Stats() Stats {
	if r == nil {
		return Stats{}
	}
	live, peak := r.job.Bytes()
	return Stats{live, peak}
}

// Close waits for the current call, then closes the instance's matrices and
// solvers and all that it made for itself. It is idempotent. If it fails, the
// instance can no longer be used, and another Close finishes the job.
func (r *Resources) Close() error {
	return r.release("closing", func() {
		if r.depth.Load() > 0 {
			r.job.Fail(fmt.Errorf("the resources are %w by the call that is running this callback", device.ErrInUse))
		} else if !r.closed && r.env.Kernels != nil {
			// Kernels may still be queued, and their memory is about to go.
			if err := r.job.Stream.Sync(context.Background()); !errors.Is(err, device.ErrLost) && !errors.Is(err, device.ErrClosed) {
				r.job.Fail(err)
			}
		}
		if r.job.Failed() {
			return
		}
		r.closed = true
		r.env.Scope.Clear()
		for stuck := r.job.Failed(); len(r.owned) > 0 && !stuck; {
			// A stack reports a log's or a guard's error once, from a Close that has done its work.
			last := len(r.owned) - 1
			err := r.owned[last].Close()
			r.job.Fail(err)
			stuck = err != nil && r.owned[last].Close() != nil
			if !stuck {
				r.owned = r.owned[:last]
			}
		}
	})
}
