package machine

import (
	hostmemory "github.com/pbnjay/memory"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// maxHostBytes is the most that one pinned or managed allocation may take.
const maxHostBytes = 1 << 40

type regionKind uint8

const (
	plain regionKind = iota
	pooled
	mapped
	managed
	pinned
)

// A region is one allocation or mapping.
type region struct {
	span.Span
	kind    regionKind
	context *context
	store   *memory.Store
	made    *race.Stack

	// Only jobs queued after it was made may use it. Others meant whatever was
	// at its address before.
	born     uint64
	devices  uint64    // a bit for each one whose kernels may use it; none until it is usable
	pool     *pool     // if pooled
	freed    bool      // if pooled: its free is queued
	physical *physical // if mapped
	variable bool      // of a module, which frees it

	export  uint64           // the number in its IPC handle, if it has one
	imports map[*context]int // how many times each has opened that
}

func (r *region) onHost() bool { return r.kind >= managed }

func (x *context) bit() uint64 { return 1 << x.index }

func (c *call) addRegion(r *region) {
	r.born, r.made = c.queued, c.detector.Here()
	c.regions.Set(r.Span, r)
}

// regionAt returns the live region that starts at addr, or nil.
func (m *Machine) regionAt(addr uint64) *region {
	if r := m.regions.At(addr); r != nil && r.Lo == addr && !r.freed && !r.variable {
		return r
	}
	return nil
}

func (m *Machine) removeRegion(r *region) {
	m.regions.Set(r.Span, nil)
	m.detector.Forget(r.Span)
	if r.kind <= pooled {
		m.space.Give(r.Span)
	}
}

// reach returns the region that size bytes at addr start in, or nil unless they
// all lie in one allocation or in adjacent, accessible mappings.
func (m *Machine) reach(addr, size uint64) *region {
	first, s := m.regions.At(addr), span.Of(addr, size)
	if first == nil || first.freed || size > span.All.Len()-addr {
		return nil
	}
	if first.kind != mapped && !first.Covers(s) {
		return nil
	}
	if first.kind == mapped {
		for _, r := range m.regions.Each(s) {
			if r == nil || r.kind != mapped || r.devices == 0 {
				return nil
			}
		}
	}
	return first
}

// usable returns the region at addr if j may use it from one of devices, or nil.
func (m *Machine) usable(j *job, addr, devices uint64) *region {
	if r := m.regions.At(addr); r != nil && r.born < j.number && r.devices&devices != 0 {
		return r
	}
	return nil
}

// charge takes size bytes of x's capacity, if it has them.
func (x *context) charge(size uint64) bool {
	if size > x.capacity-x.used {
		return false
	}
	x.used += size
	return true
}

func (m *Machine) countAllocation(size uint64) {
	m.stats.Allocations++
	m.stats.Bytes += int(size)
}

func (c *call) memGetInfo() cuda.Result {
	put(c, 0, c.context.capacity-c.context.used)
	return put(c, 1, c.context.capacity)
}

func (c *call) memAlloc() cuda.Result {
	size := c.word(1)
	if size == 0 {
		return cuda.InvalidValue
	}
	at, ok := c.space.Take(size, memory.Alignment)
	if !ok {
		return cuda.OutOfMemory
	}
	if !c.context.charge(size) {
		c.space.Give(at)
		return cuda.OutOfMemory
	}
	return c.allocated(&region{Span: at, kind: plain, store: memory.NewDevice(size), devices: c.context.bit() | c.context.peers})
}

func (c *call) memAllocManaged() cuda.Result {
	const attachHost = 2
	if flags := uint32(c.args[2]); flags != cuda.AttachGlobal && flags != attachHost {
		return cuda.InvalidValue
	}
	return c.allocOnHost(managed)
}

func (c *call) memHostAlloc() cuda.Result { return c.allocOnHost(pinned) }

// allocOnHost takes none of a device's capacity: managed memory may exceed it.
func (c *call) allocOnHost(kind regionKind) cuda.Result {
	size := c.word(1)
	if size == 0 {
		return cuda.InvalidValue
	}
	if total := hostmemory.TotalMemory(); kind == pinned && total > 0 && size > total {
		return c.refuse(race.Fault, cuda.OutOfMemory, "was asked for more than the host has, which a real driver pins until the machine runs out")
	}
	if size > maxHostBytes {
		return cuda.OutOfMemory
	}
	store, addr, err := memory.NewHost(size)
	if err != nil {
		return cuda.OutOfMemory
	}
	return c.allocated(&region{Span: span.Of(addr, size), kind: kind, store: store, devices: c.siblings(c.context)})
}

const anyDevice = ^uint64(0)

func (c *call) allocated(r *region) cuda.Result {
	r.context = c.context
	c.addRegion(r)
	c.countAllocation(r.Len())
	c.detector.Acquired(r.Span)
	return put(c, 0, r.Lo)
}

func (c *call) memFree() cuda.Result {
	r := c.regionAt(c.word(0))
	if r == nil || r.kind == pinned || r.kind == mapped {
		return cuda.InvalidValue
	}
	return c.free(r)
}

func (c *call) memFreeHost() cuda.Result {
	r := c.regionAt(c.word(0))
	if r == nil || r.kind != pinned {
		return cuda.InvalidValue
	}
	return c.free(r)
}

// free waits for nothing. Work that still needs r will fault.
func (c *call) free(r *region) cuda.Result {
	if r.context.process != c.process {
		return cuda.InvalidValue
	}
	if result := c.unexport(r); result != cuda.Success {
		return result
	}
	switch r.kind {
	case plain:
		r.context.used -= r.Len()
	case pooled:
		r.pool.lent -= footprint(r.Len())
		r.pool.settle()
	default:
		if hostmem.Unmap(r.Lo, int(r.Len())) != nil {
			return cuda.Unknown
		}
	}
	c.stats.Bytes -= int(r.Len())
	c.detector.Released(r.Span, c.fn.String())
	c.removeRegion(r)
	return cuda.Success
}
