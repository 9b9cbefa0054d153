package sim

import "github.com/weir/weir/internal/errs"

// SynchronizeFrees makes cuMemFree, cuMemFreeHost, cuMemUnmap and cuMemSetAccess
// wait for all the work on their device from now on, as a real driver's may.
// Behind a Stall they then block, and blocked counts the calls that are waiting so.
// The detector still takes none of them for a barrier.
func (g *GPU) SynchronizeFrees() (blocked func() int) {
	if !g.valid() {
		return func() int { return 0 }
	}
	machineOf(g).SynchronizeFrees()
	return machineOf(g).Blocked
}

// Synchronize does to device i what another library's cudaDeviceSynchronize
// would. It waits for all the work there or, during a capture, fails and spoils
// the capture. The detector does not take it for a barrier.
func (g *GPU) Synchronize(i int) error {
	if g.Device(i) == nil {
		return errs.Invalid("the simulator has no device %d", i)
	}
	return machineOf(g).Synchronize(i)
}
