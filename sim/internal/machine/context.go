package machine

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
)

// A card is a device's memory, which all processes share.
type card struct{ capacity, used uint64 }

// A context is the primary context of a process on a device: the only kind there is here.
type context struct {
	*card
	index    int // in Machine.contexts
	process  int
	ordinal  int
	retained int
	fault    cuda.Result // sticky
	order    race.Device

	peers       uint64 // a bit for each device that has enabled access to it
	defaultPool uintptr
	shedding    []*pool // those that may hold more than their threshold

	created   int // streams, ever
	legacy    *stream
	perThread map[osthread.ID]*stream
	ahead     []*stream      // blocking streams with work that legacy has not waited for
	blocking  *race.Timeline // after the work of every blocking stream
}

const contextBase = 0xc0_0000

func (x *context) handle() uintptr { return contextBase + uintptr(x.index) }
func (x *context) lost() bool      { return x.fault != cuda.Success }

func (x *context) String() string {
	if x.process > 0 {
		return fmt.Sprintf("sim:%d in process %d", x.ordinal, x.process)
	}
	return fmt.Sprintf("sim:%d", x.ordinal)
}

// addContext is called for each device of process 0, then for each of process 1, and so on.
func (m *Machine) addContext() {
	i := len(m.contexts)
	x := &context{index: i, process: i / m.config.Devices, ordinal: i % m.config.Devices, perThread: map[osthread.ID]*stream{}}
	if x.process == 0 {
		x.card = &card{capacity: m.config.Capacity}
	} else {
		x.card = m.contexts[x.ordinal].card
	}
	x.legacy = m.newStream(x, "the default stream", false, nil)
	x.blocking = m.detector.NewTimeline("", &x.order, nil)
	m.contexts = append(m.contexts, x)
}

// lose ends a device. Its queued work will do nothing.
func (m *Machine) lose(x *context, fault cuda.Result) {
	if x.lost() {
		return
	}
	x.fault, x.order.Lost = fault, true
	m.unstalled.Broadcast()
	for _, k := range slices.Clone(m.captures) {
		if k.origin.context == x {
			m.finish(k)
		}
	}
}

// A thread is what the driver keeps for one OS thread.
type thread struct {
	top  *context // apart from the rest, so that the usual push allocates nothing
	rest []*context
	mode uint32 // of capture
}

func (c *call) saveThread() {
	if c.thread.top == nil && c.thread.mode == cuda.CaptureModeGlobal {
		delete(c.processes[c.process].threads, c.id)
	} else {
		c.processes[c.process].threads[c.id] = c.thread
	}
}

func (c *call) noContext() cuda.Result {
	if c.context != nil {
		return c.refuse(race.WrongContext, cuda.InvalidContext, "was called in the context of %v after its last release", c.context)
	}
	return c.refuse(race.WrongContext, cuda.InvalidContext, "was called with no context current")
}

func (c *call) ctxPush() cuda.Result {
	x := c.liveContext(0)
	if x == nil {
		return cuda.InvalidContext
	}
	if c.thread.top != nil {
		c.thread.rest = append(c.thread.rest, c.thread.top)
	}
	c.thread.top = x
	c.saveThread()
	return cuda.Success
}

func (c *call) ctxPop() cuda.Result {
	t := &c.thread
	if t.top == nil {
		return cuda.InvalidContext
	}
	put(c, 0, t.top.handle()) // the pointer may be null
	t.top = nil
	if last := len(t.rest) - 1; last >= 0 {
		t.top, t.rest = t.rest[last], t.rest[:last]
	}
	c.saveThread()
	return cuda.Success
}

// device returns the calling process's context on the device that has an ordinal, or nil.
func (c *call) device(ordinal int32) *context {
	if ordinal < 0 || int(ordinal) >= c.config.Devices {
		return nil
	}
	return c.contexts[c.process*c.config.Devices+int(ordinal)]
}

// located returns the device that l names, or nil.
func (c *call) located(l cuda.Location) *context {
	if l.Type != cuda.LocationDevice {
		return nil
	}
	return c.device(l.ID)
}

// onDevice calls fn for the device that argument i names.
func (c *call) onDevice(i int, fn func(*context) cuda.Result) cuda.Result {
	x := c.device(int32(c.args[i]))
	if x == nil {
		return cuda.InvalidDevice
	}
	return fn(x)
}

func (c *call) init() cuda.Result {
	if uint32(c.args[0]) != 0 {
		return cuda.InvalidValue
	}
	return cuda.Success
}

func (c *call) primaryCtxRetain() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result {
		x.retained++
		return put(c, 0, x.handle())
	})
}

// primaryCtxRelease leaves what a real reset would destroy, for Leaks to find.
func (c *call) primaryCtxRelease() cuda.Result {
	return c.onDevice(0, func(x *context) cuda.Result {
		if x.retained == 0 {
			return c.refuse(race.WrongContext, cuda.InvalidContext, "released the context of %v more often than it was retained", x)
		}
		x.retained--
		return cuda.Success
	})
}
