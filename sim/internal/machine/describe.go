package machine

import (
	"cmp"
	"fmt"

	"github.com/weir/weir/internal/cuda"
)

// multiprocessors are few, so that grids sized by them are quick to interpret.
const multiprocessors = 4

// capability returns the compute capability as one number, such as 86.
func (m *Machine) capability() int { return 10*cmp.Or(m.config.Major, 7) + m.config.Minor }

func (c *call) driverGetVersion() cuda.Result {
	return put(c, 0, int32(cmp.Or(c.config.DriverVersion, cuda.APIVersion)))
}

func (c *call) deviceGetCount() cuda.Result { return put(c, 0, int32(c.config.Devices)) }

func (c *call) deviceGet() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result { return put(c, 0, int32(x.ordinal)) })
}

// putText is for a call that takes a buffer, its size and a device.
func (c *call) putText(text func(*context) string) cuda.Result {
	return c.onDevice(2, func(x *context) cuda.Result {
		size := int(int32(c.args[1]))
		if size <= 0 {
			return cuda.InvalidValue
		}
		putString(c.word(0), size, text(x))
		return cuda.Success
	})
}

func (c *call) deviceGetName() cuda.Result {
	return c.putText(func(*context) string { return "Weir simulated GPU" })
}

func (c *call) deviceGetPCIBusID() cuda.Result {
	return c.putText(func(x *context) string { return fmt.Sprintf("0000:%02X:00.0", 0x1a+x.ordinal) })
}

func (c *call) deviceGetUUID() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result {
		return put(c, 0, [16]byte{'w', 'e', 'i', 'r', 15: byte(x.ordinal)})
	})
}

func (c *call) deviceGetAttribute() cuda.Result {
	return c.onDevice(2, func(*context) cuda.Result {
		var value int
		switch uint32(c.args[1]) {
		case cuda.AttrMultiprocessors:
			value = multiprocessors
		case cuda.AttrMajor:
			value = c.capability() / 10
		case cuda.AttrMinor:
			value = c.capability() % 10
		case cuda.AttrSharedOptIn:
			value = c.limits().blockShared
		case cuda.AttrConcurrentManaged, cuda.AttrVirtualMemory, cuda.AttrMemoryPools:
			value = 1
		default:
			return cuda.InvalidValue
		}
		return put(c, 0, int32(value))
	})
}

func (c *call) deviceTotalMem() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result { return put(c, 0, x.capacity) })
}

func (c *call) pointerAttribute() cuda.Result {
	r := c.regions.At(c.word(2))
	if r == nil || r.freed || !r.knows(c.process) {
		return cuda.InvalidValue
	}
	whole := r.Span
	if r.kind == mapped {
		whole = c.reservations.At(r.Lo).Span
	}
	choose := func(condition bool, yes, no uint32) cuda.Result {
		if condition {
			return put(c, 0, yes)
		}
		return put(c, 0, no)
	}
	switch uint32(c.args[1]) {
	case cuda.PointerMemoryType:
		return choose(r.kind == pinned, cuda.MemoryHost, cuda.MemoryDevice)
	case cuda.PointerManaged:
		return choose(r.kind == managed, 1, 0)
	case cuda.PointerExportable:
		return choose(r.kind == plain, 1, 0)
	case cuda.PointerDevice:
		return put(c, 0, int32(r.context.ordinal))
	case cuda.PointerStart:
		return put(c, 0, whole.Lo)
	case cuda.PointerSize:
		return put(c, 0, whole.Len())
	}
	return cuda.InvalidValue
}
