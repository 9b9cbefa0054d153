package sim

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/machine"
	"github.com/weir/weir/stream"
)

// Stall holds back all of s's work that has not run, and all its later work,
// until resume is called. That works after s is closed too, and more than once.
// Stalling anything but an open stream of g is a Finding.
func (g *GPU) Stall(s *stream.Stream) (resume func()) {
	if !g.valid() {
		return func() {}
	}
	ordinal, inner := slices.Index(g.devices, s.Device()), (*core.Stream)(s)
	if ordinal < 0 || inner.Closed() {
		machineOf(g).Misused(fmt.Sprintf("Stall was given %v, which is not an open stream of this simulator", s))
		return func() {}
	}
	return machineOf(g).Stall(ordinal, uintptr(inner.Handle()), inner.Thread())
}

// FailCall makes the k-th driver call from now, counted from 1, fail with
// CUDA_ERROR_UNKNOWN and have no effect. It replaces any earlier request, and a
// k below 1 only does that. fired reports whether the call has been made, so a
// loop over k knows when it has tried them all.
func (g *GPU) FailCall(k int) (fired func() bool) {
	if !g.valid() {
		return never
	}
	return machineOf(g).FailCall(machine.AnyCall, k)
}

// FailNamed is FailCall, but counts only the calls of one function, such as
// "cuMemMap". A name that Weir never calls is a Finding.
func (g *GPU) FailNamed(name string, k int) (fired func() bool) {
	if !g.valid() {
		return never
	}
	for fn := range cuda.NumFuncs {
		if fn.String() == name && fn != cuda.GetErrorName {
			return machineOf(g).FailCall(fn, k)
		}
	}
	machineOf(g).Misused(fmt.Sprintf("FailNamed was given %q, which is not a driver function that can fail here", name))
	return never
}

func never() bool { return false }

// Fault gives device i a sticky fault, as a kernel with a bad pointer would. Its
// queued work never runs, and calls fail with device.ErrLost. That is no Finding.
func (g *GPU) Fault(i int) {
	if g.Device(i) != nil {
		machineOf(g).Fault(i)
	} else if g.valid() {
		machineOf(g).Misused(fmt.Sprintf("Fault was given device %d of %d", i, g.perProcess))
	}
}
