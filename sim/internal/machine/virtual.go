package machine

import (
	"math/bits"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// granularity is the unit of virtual memory, and of what a pool reserves.
const granularity = 2 << 20

// hostPage is the least alignment of a reservation.
const hostPage = 4 << 10

type reservation struct {
	span.Span
	mappings int
	made     *race.Stack
}

// A physical is memory from cuMemCreate. Its handle and each mapping keep it alive.
type physical struct {
	context *context
	store   *memory.Store
	holders int
}

func (m *Machine) letGo(p *physical) {
	p.holders--
	if p.holders == 0 {
		p.context.used -= p.store.Size()
		m.stats.Bytes -= int(p.store.Size())
	}
}

// pages returns the range in arguments i and i+1, if it is whole pages.
func (c *call) pages(i int) (span.Span, bool) {
	addr, size := c.word(i), c.word(i+1)
	return span.Of(addr, size), size != 0 && (addr|size)%granularity == 0 && max(addr, size) < memory.Device.Hi
}

// propDevice returns the device that the CUmemAllocationProp in argument i names, or nil.
func (c *call) propDevice(i int) *context {
	prop, ok := get[cuda.AllocationProp](c, i)
	if !ok || prop != (cuda.AllocationProp{Type: cuda.AllocationPinned, Location: prop.Location}) {
		return nil
	}
	return c.located(prop.Location)
}

func (c *call) granularity() cuda.Result {
	const recommended = 1
	if c.propDevice(1) == nil || uint32(c.args[2]) > recommended {
		return cuda.InvalidValue
	}
	return put[uint64](c, 0, granularity)
}

// addressReserve ignores the address that is asked for, which is only a hint. With
// no alignment given, cuda.h does not promise one that cuMemMap accepts.
func (c *call) addressReserve() cuda.Result {
	size, align := c.word(1), c.word(2)
	if size == 0 || size%granularity != 0 || bits.OnesCount64(align) > 1 || c.args[4] != 0 {
		return cuda.InvalidValue
	}
	at, ok := c.space.Take(size, max(align, hostPage))
	if !ok {
		return cuda.OutOfMemory
	}
	c.reservations.Set(at, &reservation{Span: at, made: c.detector.Here()})
	return put(c, 0, at.Lo)
}

func (c *call) addressFree() cuda.Result {
	at := span.Of(c.word(0), c.word(1))
	if r := c.reservations.At(at.Lo); r == nil || r.Span != at || r.mappings > 0 {
		return cuda.InvalidValue
	}
	c.reservations.Set(at, nil)
	c.detector.Forget(at)
	c.space.Give(at)
	return cuda.Success
}

func (c *call) memCreate() cuda.Result {
	size, x := c.word(1), c.propDevice(2)
	if x == nil || size == 0 || size%granularity != 0 || c.args[3] != 0 {
		return cuda.InvalidValue
	}
	if !x.charge(size) {
		return cuda.OutOfMemory
	}
	c.countAllocation(size)
	return c.physicals.create(c, &physical{x, memory.NewDevice(size), 1})
}

func (c *call) memRelease() cuda.Result {
	p := c.physicals.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	c.physicals.remove(c.args[0])
	c.letGo(p)
	return cuda.Success
}

func (c *call) memMap() cuda.Result {
	p := c.physicals.find(c, 3)
	if p == nil {
		return cuda.InvalidHandle
	}
	at, ok := c.pages(0)
	home := c.reservations.At(at.Lo)
	if !ok || home == nil || !home.Covers(at) || at.Len() > p.store.Size() || c.args[2]|c.args[4] != 0 {
		return cuda.InvalidValue
	}
	for _, r := range c.regions.Each(at) {
		if r != nil {
			return cuda.InvalidValue
		}
	}
	p.holders++
	home.mappings++
	c.addRegion(&region{Span: at, kind: mapped, context: p.context, store: p.store, physical: p})
	c.detector.Acquired(at)
	return cuda.Success
}

// mappings returns those that exactly tile the range in the first two arguments, or nil.
func (c *call) mappings() (all []*region) {
	at, ok := c.pages(0)
	if !ok {
		return nil
	}
	for part, r := range c.regions.Each(at) {
		if r == nil || r.kind != mapped || r.Span != part {
			return nil
		}
		all = append(all, r)
	}
	return all
}

// memUnmap waits for nothing. Work that still needs the range will fault.
func (c *call) memUnmap() cuda.Result {
	all := c.mappings()
	if all == nil {
		return cuda.InvalidValue
	}
	for _, r := range all {
		c.detector.Released(r.Span, c.fn.String())
		c.removeRegion(r)
		c.reservations.At(r.Lo).mappings--
		c.letGo(r.physical)
	}
	return cuda.Success
}

func (c *call) memSetAccess() cuda.Result {
	all := c.mappings()
	if all == nil {
		return cuda.InvalidValue
	}
	grant, revoke, result := c.accessList(2, all[0].context)
	if result != cuda.Success {
		return result
	}
	for _, r := range all {
		r.devices = r.devices&^revoke | grant
	}
	return cuda.Success
}
