package machine

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
)

type module struct {
	context   *context
	code      *ptx.Module
	functions map[string]uintptr
	users     race.Object
	unloaded  bool
	lastJob   uint64 // the last one queued before it was unloaded
}

type function struct {
	module *module
	code   *ptx.Kernel
	what   string
}

func (c *call) moduleLoad() cuda.Result {
	if c.args[1] == 0 {
		return cuda.InvalidValue
	}
	code, err := ptx.Parse(hostmem.String(c.word(1)))
	if err != nil {
		c.logJIT(err.Error())
		return cuda.InvalidPTX
	}
	return c.modules.create(c, &module{context: c.context, code: code, functions: map[string]uintptr{}})
}

// logJIT fills the error log that cuModuleLoadDataEx's options name, if they name one.
func (c *call) logJIT(text string) {
	if c.args[3] == 0 || c.args[4] == 0 {
		return
	}
	count := int(uint32(c.args[2]))
	values := hostmem.Slice[uint64](c.word(4), count)
	var log uint64
	var size *uint64
	for i, option := range hostmem.Slice[uint32](c.word(3), count) {
		switch option {
		case cuda.JITErrorLog:
			log = values[i]
		case cuda.JITErrorLogSize:
			size = &values[i]
		}
	}
	if log != 0 && size != nil && uint32(*size) > 0 {
		*size = uint64(putString(log, int(uint32(*size)), text))
	}
}

func (c *call) moduleUnload() cuda.Result {
	mod := c.modules.find(c, 0)
	if mod == nil {
		return cuda.InvalidHandle
	}
	if mod.context != c.context {
		return c.refuse(race.WrongContext, cuda.InvalidContext, "unloaded a module of %v while %v was current", mod.context, c.context)
	}
	c.detector.Destroy(&mod.users, "a module was unloaded")
	mod.unloaded, mod.lastJob = true, c.queued
	for _, handle := range mod.functions {
		c.functions.remove(handle)
	}
	c.modules.remove(c.args[0])
	return cuda.Success
}

func (c *call) moduleGetFunction() cuda.Result {
	mod := c.modules.find(c, 1)
	if mod == nil {
		return cuda.InvalidHandle
	}
	if c.args[2] == 0 {
		return cuda.InvalidValue
	}
	name := hostmem.String(c.word(2))
	if mod.functions[name] == 0 {
		code := mod.code.Kernel(name)
		if code == nil {
			return cuda.NotFound
		}
		mod.functions[name] = c.functions.add(&function{mod, code, "kernel " + name}, nil)
	}
	return put(c, 0, mod.functions[name])
}

// A launch is a kernel with its shape and arguments.
type launch struct {
	*Machine
	*function
	shape  ptx.Launch
	params []byte
}

func (c *call) launchKernel() cuda.Result {
	s, r := c.streamForWork(8)
	if s == nil {
		return r
	}
	number := func(i int) uint32 { return uint32(c.args[i]) }
	t, r := c.kernelTask(s.context, cuda.KernelNode{
		Function: c.word(0), GridX: number(1), GridY: number(2), GridZ: number(3),
		BlockX: number(4), BlockY: number(5), BlockZ: number(6), SharedBytes: number(7), Params: c.word(9), Extra: c.word(10),
	})
	if r != cuda.Success {
		return r
	}
	return c.submit(s, t)
}

// kernelTask checks a launch on x, for a stream or a graph, and copies its arguments.
func (c *call) kernelTask(x *context, p cuda.KernelNode) (task, cuda.Result) {
	f := c.functions.named(c, uintptr(p.Function))
	if f == nil {
		return task{}, cuda.InvalidHandle
	}
	if f.module.context != x {
		return task{}, c.refuse(race.WrongContext, cuda.InvalidHandle, "launched %s of %v on %v", f.what, f.module.context, x)
	}
	l := &launch{Machine: c.Machine, function: f, params: make([]byte, f.code.ParamBytes())}
	l.shape.Grid, l.shape.Block = [3]uint32{p.GridX, p.GridY, p.GridZ}, [3]uint32{p.BlockX, p.BlockY, p.BlockZ}
	l.shape.SharedBytes, l.shape.Detect = int(p.SharedBytes), c.detector != nil
	params := f.code.Params()
	switch {
	case p.Extra != 0: // arguments packed in one buffer
		return task{}, cuda.NotSupported
	case f.code.Check(l.shape) != nil, len(params) > 0 && p.Params == 0:
		return task{}, cuda.InvalidValue
	}
	for i, addr := range hostmem.Slice[uint64](p.Params, len(params)) {
		copy(l.params[params[i].Offset:], hostmem.Slice[byte](addr, params[i].Size))
	}
	return task{what: f.what, queue: l.queue, run: l.run}, cuda.Success
}

func (l *launch) queue(j *job) {
	l.stats.Launches++
	l.module.users.Use(j.op)
}

var faultResults = map[ptx.FaultKind]cuda.Result{
	ptx.IllegalAddress: cuda.IllegalAddress,
	ptx.Misaligned:     cuda.MisalignedAddress,
	ptx.Trap:           cuda.LaunchFailed,
	ptx.Deadlock:       cuda.LaunchTimeout,
	ptx.Timeout:        cuda.LaunchTimeout,
}

func (l *launch) run(j *job) {
	if mod := l.module; mod.unloaded {
		l.fail(j, cuda.LaunchFailed, j.op != nil && j.number <= mod.lastJob, "the kernel's module had been unloaded")
		return
	}
	shape := l.shape
	if l.random != nil {
		shape.Seed = (l.seed+j.number)<<1 | 1
	}
	l.view.open(l.Machine, j)
	hazards, err := l.code.Run(shape, l.params, &l.view)
	if j.op != nil && !l.module.code.HasGlobals() { // those could hold pointers that no view sees
		l.view.checkOverruns(l.params)
	}
	l.view.close()
	l.elapsed += time.Duration(shape.Grid[0]) * time.Duration(shape.Block[0])

	for _, h := range hazards {
		kind := race.Unwritten
		if h.Race {
			kind = race.SharedRace
		}
		l.report(j, kind, h.Text)
	}
	if f, ok := errors.AsType[*ptx.Fault](err); ok {
		explained := f.Kind == ptx.IllegalAddress && f.Size > 0 && j.op.Explain(f.Addr)
		l.fail(j, faultResults[f.Kind], explained, f.Error()+l.near(j, f))
	} else if err != nil {
		l.fail(j, cuda.LaunchFailed, false, err.Error())
	}
}

// near says what the address of a fault is in, or just past, if anything.
func (m *Machine) near(j *job, f *ptx.Fault) string {
	if f.Kind != ptx.IllegalAddress || f.Size == 0 {
		return ""
	}
	if r := m.regions.At(f.Addr); r != nil && r.context != j.context && !r.onHost() {
		return fmt.Sprintf("; that is memory of %v", r.context)
	}
	for back := range min(f.Addr, 256) {
		if r := m.regions.At(f.Addr - back); r != nil && r.Hi < f.Addr+uint64(f.Size) {
			return fmt.Sprintf("; that is past the end of the %d bytes at %#x", r.Len(), r.Lo)
		}
	}
	return ""
}
