package machine

// Processes, and the memory and events that they share.
//
// Each process has its own context on each device, and its own table of driver
// functions. It can reach another's memory only while it has imported it. An import
// has the exporter's address, so the detector finds races between processes too.

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
)

// Process returns the driver as process i sees it. The machine itself is that of process 0.
func (m *Machine) Process(i int) cuda.Table {
	if i == 0 {
		return m
	}
	return &m.processes[i]
}

type process struct {
	*Machine
	number  int
	threads map[osthread.ID]thread // those that differ from a new one
}

// Call implements cuda.Table.
func (p *process) Call(fn cuda.Func, args []uintptr) cuda.Result {
	return p.callFrom(p.number, fn, args)
}

// siblings returns a bit for each context of x's process.
func (m *Machine) siblings(x *context) uint64 {
	return (1<<m.config.Devices - 1) << (x.process * m.config.Devices)
}

// knows reports whether a process has r among its addresses.
func (r *region) knows(process int) bool {
	for x := range r.imports {
		if x.process == process {
			return true
		}
	}
	return r.context.process == process
}

// lastExport numbers exports, so that no handle means anything to another machine.
var lastExport atomic.Uint64

// export stores where the first argument points the handle of an object, whose number is kept in *number.
func (c *call) export(object any, number *uint64) cuda.Result {
	if *number == 0 {
		*number = lastExport.Add(1)
		c.exports[*number] = object
	}
	var h driver.IPCHandle
	binary.LittleEndian.PutUint64(h[:], *number)
	return put(c, 0, h)
}

// exported returns the object that the handle in the second argument names, or nil.
func exported[T any](c *call) *T {
	h, _ := get[driver.IPCHandle](c, 1)
	object, _ := c.exports[binary.LittleEndian.Uint64(h[:])].(*T)
	return object
}

func (c *call) ipcGetMemHandle() cuda.Result {
	r := c.regionAt(c.word(1))
	if r == nil || r.kind != plain || r.context.process != c.process {
		return cuda.InvalidValue
	}
	return c.export(r, &r.export)
}

func (c *call) ipcOpenMemHandle() cuda.Result {
	r, x := exported[region](c), c.context
	switch {
	case r == nil || uint32(c.args[2]) != cuda.IPCLazyPeerAccess:
		return cuda.InvalidValue
	case r.context.process == c.process:
		return cuda.InvalidContext
	case !linked(x, r.context):
		return cuda.PeerAccessUnsupported
	}
	if r.imports == nil {
		r.imports = map[*context]int{}
	}
	r.imports[x]++
	r.devices |= x.bit()
	return put(c, 0, r.Lo)
}

// ipcCloseMemHandle waits for nothing. Work that still needs the memory will fault.
func (c *call) ipcCloseMemHandle() cuda.Result {
	r, x := c.regionAt(c.word(0)), c.context
	if r == nil || r.imports[x] == 0 {
		return cuda.InvalidValue
	}
	r.imports[x]--
	if r.imports[x] == 0 {
		delete(r.imports, x)
		r.devices &^= x.bit()
	}
	return cuda.Success
}

// unexport ends the handle of a region that is being freed, unless another process has it open.
func (c *call) unexport(r *region) cuda.Result {
	if len(r.imports) > 0 {
		return c.refuse(race.EarlyFree, cuda.InvalidValue, "freed memory that another process has imported")
	}
	delete(c.exports, r.export)
	return cuda.Success
}

func (c *call) ipcGetEventHandle() cuda.Result {
	e := c.event(1)
	if e == nil {
		return cuda.InvalidHandle
	}
	if !e.interprocess {
		return cuda.InvalidValue
	}
	return c.export(e, &e.export)
}

func (c *call) ipcOpenEventHandle() cuda.Result {
	origin := exported[event](c)
	switch {
	case origin == nil:
		return cuda.InvalidValue
	case origin.context.process == c.process:
		return cuda.InvalidContext
	}
	return c.events.create(c, &event{context: c.context, record: origin.record, origin: origin})
}

// event returns the event that argument i names, or reports that there is none.
func (c *call) event(i int) *event {
	e := c.events.find(c, i)
	if e != nil && e.origin != nil && c.exports[e.origin.export] == nil {
		c.refuse(race.DeadHandle, cuda.InvalidHandle, "was given an imported event that its exporter has destroyed")
		return nil
	}
	return e
}
