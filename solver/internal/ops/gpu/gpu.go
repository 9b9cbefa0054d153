// Package gpu is the solver's kernels for CUDA devices. They are written in
// CUDA C, and each .ptx file is what nvcc 12.0 makes of a .cu file (make ptx).
//
// Results do not depend on how the card schedules its work:
// there are no floating-point atomics, and the shape of every launch follows
// from the operands' sizes alone.
package gpu

import (
	_ "embed"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

var (
	//go:embed kernels.ptx
	doublePTX string
	//go:embed single.ptx
	singlePTX string
	//go:embed complex.ptx
	complexPTX string
	//go:embed borders.ptx
	bordersPTX string
)

// The modules, in that order. A device loads each when one of its kernels is first launched there.
const (
	doubleModule = iota
	singleModule
	complexModule
	bordersModule
	modules
)

type module struct {
	*core.Module
	entries map[string]*core.Kernel // those used so far
}

const (
	// maxPartials bounds the blocks of a reduction. It is MAX_PARTIALS in reduce.cuh.
	maxPartials = 4096
	// maxTotals is the most reductions that one kernel makes.
	maxTotals = 4
	// mailboxLen is how many numbers one wait can bring to the host.
	mailboxLen = 512
)

// kernels implements ops.Kernels, ops.Stages, ops.Aggregator and ops.CUDAGrapher.
type kernels struct {
	job     *work.Job
	scope   *work.Scope
	modules [modules]module
	next    launch     // reused, so that a launch allocates nothing
	open    *cudaGraph // or nil
	held    script     // the steps since it began

	partials, tickets ops.Vec  // see Totals in reduce.cuh
	sizes             ops.Vec  // numbers on their way to the host
	mailbox           mr.Block // pinned
}

// New returns the kernels and stages, with their scratch in s.
func New(s *work.Scope) (ops.Kernels, ops.Stages) {
	k := &kernels{
		job: s.Job, scope: s,
		partials: newVec(s, maxTotals*maxPartials), tickets: newVec(s, maxTotals), sizes: newVec(s, maxTotals),
		mailbox: s.PinnedBytes(8 * mailboxLen),
	}
	k.Fill(k.tickets, 0)
	return k, k
}

func newVec(s *work.Scope, n int) ops.Vec   { return ops.Vec{Ptr: s.DeviceBytes(8 * n), Len: n} }
func newInts(s *work.Scope, n int) ops.Ints { return ops.Ints{Ptr: s.DeviceBytes(4 * n), Len: n} }

func (k *kernels) Upload(dst device.Ptr, src []byte) {
	if len(src) > 0 && k.flush() {
		k.job.Fail(k.job.Stream.Upload(k.job.Context(), dst, src))
	}
}

func (k *kernels) Download(dst []byte, src device.Ptr) {
	if len(dst) > 0 && k.flush() {
		k.job.Fail(k.job.Stream.Download(k.job.Context(), dst, src))
	}
}

func (k *kernels) Memcpy(dst, src device.Ptr, size int) {
	if size > 0 && !k.job.Failed() {
		k.queue(nil, 0, uint64(dst), uint64(src), uint64(size))
	}
}

func (k *kernels) Read(dst []float64, src ops.Vec) {
	for lo := 0; lo < src.Len; lo += mailboxLen {
		hi := min(lo+mailboxLen, src.Len)
		k.Memcpy(k.mailbox.Ptr, src.Slice(lo, hi).Ptr, 8*(hi-lo))
		if !k.flush() {
			return
		}
		got, err := mr.HostBytes(k.job.Context(), k.job.Pinned, k.mailbox, k.job.Stream)
		k.job.Fail(err)
		copy(hostmem.Bytes(dst[lo:hi]), got)
	}
}

// readSizes waits for the first n of k.sizes. They are zero after a failure.
func (k *kernels) readSizes(n int) (sizes [maxTotals]float64) {
	k.Read(sizes[:n], k.sizes.Slice(0, n))
	return sizes
}
