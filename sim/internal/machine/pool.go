package machine

import (
	"slices"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/memory"
)

// A pool is the driver's stream-ordered allocator. It keeps accounts only: each
// allocation gets new addresses, so a use out of order cannot pass unseen. Like
// the real one, it may meet a request from frees that are still queued.
type pool struct {
	context   *context
	threshold uint64
	reserved  uint64 // of the device's capacity
	lent      uint64
	returning uint64 // freed, but the stream has not got there
	peers     uint64 // a bit for each other device that may use it
	destroyed bool
	isDefault bool
}

func footprint(size uint64) uint64 { return memory.RoundUp(size, memory.Alignment) }

// trim releases what it safely can, down to keep bytes.
func (p *pool) trim(keep uint64) {
	keep = memory.RoundUp(min(max(keep, p.lent+p.returning), p.reserved), granularity)
	if keep < p.reserved {
		p.context.used -= p.reserved - keep
		p.reserved = keep
	}
}

// settle follows each change that may leave p with more than it should keep.
func (p *pool) settle() {
	x := p.context
	if p.destroyed {
		p.trim(0)
	} else if !slices.Contains(x.shedding, p) {
		x.shedding = append(x.shedding, p)
	}
}

// shed is what pools do when the host synchronises.
func (x *context) shed() {
	for _, p := range x.shedding {
		p.trim(p.threshold)
	}
	x.shedding = nil
}

func (c *call) defaultPool() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result {
		if x.defaultPool == 0 {
			x.defaultPool = c.pools.add(&pool{context: x, isDefault: true}, nil)
		}
		return put(c, 0, x.defaultPool)
	})
}

func (c *call) poolCreate() cuda.Result {
	props, ok := get[cuda.PoolProps](c, 1)
	x := c.located(props.Location)
	if !ok || x == nil || props != (cuda.PoolProps{AllocType: cuda.AllocationPinned, Location: props.Location}) {
		return cuda.InvalidValue
	}
	return c.pools.create(c, &pool{context: x})
}

func (c *call) poolDestroy() cuda.Result {
	p := c.pools.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	if p.isDefault {
		return cuda.InvalidValue
	}
	p.destroyed = true
	p.settle()
	c.pools.remove(c.args[0])
	return cuda.Success
}

func (c *call) poolSetAttribute() cuda.Result {
	p := c.pools.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	if uint32(c.args[1]) != cuda.PoolReleaseThreshold || c.args[2] == 0 {
		return cuda.InvalidValue
	}
	p.threshold, _ = get[uint64](c, 2)
	p.settle()
	return cuda.Success
}

func (c *call) poolGetAttribute() cuda.Result {
	p := c.pools.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	switch uint32(c.args[1]) {
	case cuda.PoolReleaseThreshold:
		return put(c, 2, p.threshold)
	case cuda.PoolReservedCurrent:
		return put(c, 2, p.reserved)
	}
	return cuda.InvalidValue
}

func (c *call) poolTrim() cuda.Result {
	p := c.pools.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	p.trim(c.word(1))
	return cuda.Success
}

const graphMemory = "would give the graph memory of its own, which the simulator does not model"

func (c *call) allocAsync() cuda.Result {
	p := c.pools.find(c, 2)
	if p == nil {
		return cuda.InvalidHandle
	}
	s, r := c.streamForWork(3)
	size := c.word(1)
	switch {
	case s == nil:
		return r
	case s.capture != nil:
		return c.spoil(s.capture, cuda.StreamCaptureUnsupported, graphMemory)
	case size == 0:
		return cuda.InvalidValue
	}
	at, ok := c.space.Take(size, memory.Alignment)
	if !ok {
		return cuda.OutOfMemory
	}
	need := max(p.reserved, memory.RoundUp(p.lent+footprint(size), granularity))
	if !p.context.charge(need - p.reserved) {
		c.space.Give(at)
		return cuda.OutOfMemory
	}
	p.reserved, p.lent = need, p.lent+footprint(size)
	block := &region{Span: at, kind: pooled, context: p.context, store: memory.NewDevice(size), pool: p}
	c.addRegion(block)
	c.countAllocation(size)
	s.line.Join(s.implicitOrder())
	c.detector.AcquiredOn(at, s.line)
	c.enqueue(s, task{run: func(*job) { block.devices = p.context.bit() | p.peers }}, nil)
	return put(c, 0, at.Lo)
}

func (c *call) freeAsync() cuda.Result {
	s, r := c.streamForWork(1)
	if s == nil {
		return r
	}
	block := c.regionAt(c.word(0))
	switch {
	case block == nil || block.kind != pooled:
		return cuda.InvalidValue
	case s.capture != nil:
		return c.spoil(s.capture, cuda.InvalidValue, "freed memory that is not the graph's")
	case s.context.lost():
		return c.free(block)
	}
	m, p, size := c.Machine, block.pool, footprint(block.Len())
	block.freed = true
	p.lent, p.returning = p.lent-size, p.returning+size
	m.stats.Bytes -= int(block.Len())
	m.detector.Released(block.Span, c.fn.String(), s.next())
	m.enqueue(s, task{finish: func() {
		p.returning -= size
		p.settle()
		m.removeRegion(block)
	}}, nil)
	return cuda.Success
}
