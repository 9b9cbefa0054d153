package machine

import (
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
)

const (
	warpSize        = 32
	maxBlockThreads = 1024
	// defaultShared is the shared memory that a block can have until its kernel opts in to more.
	defaultShared = 48 << 10
)

// limits are those of one multiprocessor, from the CUDA programming guide's table.
type limits struct {
	threads, blocks int // resident
	blockShared     int // the most shared memory that one block can opt in to
	reserved        int // shared memory that the system takes for each block
}

func (m *Machine) limits() limits {
	const kib = 1 << 10
	switch c := m.capability(); {
	case c < 70:
		return limits{2048, 32, 48 * kib, 0}
	case c < 75:
		return limits{2048, 32, 96 * kib, 0}
	case c < 80:
		return limits{1024, 16, 64 * kib, 0}
	case c == 80:
		return limits{2048, 32, 163 * kib, kib}
	case c == 87:
		return limits{1536, 16, 163 * kib, kib}
	case c < 90 || c >= 120:
		return limits{1536, 16, 99 * kib, kib}
	}
	return limits{2048, 32, 227 * kib, kib}
}

func (f *function) staticShared() int {
	if f.code == nil {
		return 0
	}
	return f.code.StaticSharedBytes()
}

func (f *function) maxThreads() int {
	if f.code == nil {
		return maxBlockThreads
	}
	return f.code.MaxThreads()
}

// sharedLimit is the most dynamic shared memory that a launch may ask for.
func (f *function) sharedLimit() int {
	if f.maxShared > 0 {
		return f.maxShared
	}
	return defaultShared - f.staticShared()
}

func (c *call) funcGetAttribute() cuda.Result {
	switch f := c.functions.find(c, 2); {
	case f == nil:
		return cuda.InvalidHandle
	case uint32(c.args[1]) == cuda.FuncMaxThreads:
		return put(c, 0, int32(f.maxThreads()))
	case uint32(c.args[1]) != cuda.FuncStaticShared:
		return cuda.InvalidValue
	default:
		return put(c, 0, int32(f.staticShared()))
	}
}

func (c *call) funcSetAttribute() cuda.Result {
	f, bytes := c.functions.find(c, 0), int(int32(c.args[2]))
	if f == nil {
		return cuda.InvalidHandle
	}
	if uint32(c.args[1]) != cuda.FuncMaxDynamicShared || bytes < 0 || f.staticShared()+bytes > c.limits().blockShared {
		return cuda.InvalidValue
	}
	f.maxShared = bytes
	return cuda.Success
}

// occupancy picks the largest block that keeps the most threads resident. PTX has
// no real registers, so they are never the limit.
func (c *call) occupancy() cuda.Result {
	f := c.functions.find(c, 2)
	if f == nil {
		return cuda.InvalidHandle
	}
	if c.args[3] != 0 || c.args[5] != 0 || c.word(4) > uint64(f.sharedLimit()) {
		return cuda.InvalidValue
	}
	limits := c.limits()
	room := limits.blocks
	if shared := f.staticShared() + int(c.word(4)) + limits.reserved; shared > 0 {
		room = min(room, (limits.blockShared+limits.reserved)/shared)
	}
	var threads, blocks int
	for size := f.maxThreads(); size > 0; size = (size - 1) / warpSize * warpSize {
		if n := min(room, limits.threads/size); n*size > blocks*threads {
			threads, blocks = size, n
		}
	}
	put(c, 0, int32(blocks*multiprocessors))
	return put(c, 1, int32(threads))
}

func (c *call) moduleGetGlobal() cuda.Result {
	mod := c.modules.find(c, 2)
	if mod == nil {
		return cuda.InvalidHandle
	}
	if c.args[3] == 0 {
		return cuda.InvalidValue
	}
	r := mod.variables[hostmem.String(c.word(3))]
	if r == nil {
		return cuda.NotFound
	}
	put(c, 0, r.Lo) // either pointer may be null
	put(c, 1, r.Len())
	return cuda.Success
}
