package machine

import (
	"time"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// A launch is a kernel with its shape and arguments.
type launch struct {
	*Machine
	*function
	shape  ptx.Launch
	packed []byte      // the arguments
	bounds []span.Span // of those that have a length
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
	}, s.bounds)
	s.bounds = nil
	if r != cuda.Success {
		return r
	}
	return c.submit(s, t)
}

// kernelTask checks a launch on x, for a stream or a graph, and copies its arguments.
func (c *call) kernelTask(x *context, p cuda.KernelNode, bounds []span.Span) (task, cuda.Result) {
	f := c.functions.named(c, uintptr(p.Function))
	if f == nil {
		return task{}, cuda.InvalidHandle
	}
	if f.module.context != x {
		return task{}, c.refuse(race.WrongContext, cuda.InvalidHandle, "launched %s of %v on %v", f.what, f.module.context, x)
	}
	l := &launch{Machine: c.Machine, function: f, bounds: bounds}
	l.shape.Grid, l.shape.Block = [3]uint32{p.GridX, p.GridY, p.GridZ}, [3]uint32{p.BlockX, p.BlockY, p.BlockZ}
	l.shape.SharedBytes, l.shape.Detect = int(p.SharedBytes), c.detector != nil
	switch {
	case p.Extra != 0: // arguments packed in one buffer
		return task{}, cuda.NotSupported
	case f.code != nil && f.code.Check(l.shape) != nil, len(f.params) > 0 && p.Params == 0, l.shape.SharedBytes > f.sharedLimit():
		return task{}, cuda.InvalidValue
	}
	for i, addr := range hostmem.Slice[uint64](p.Params, len(f.params)) {
		l.packed = append(l.packed, make([]byte, f.params[i].Offset-len(l.packed))...)
		l.packed = append(l.packed, hostmem.Slice[byte](addr, f.params[i].Size)...)
	}
	return task{what: f.what, queue: l.queue, run: l.run}, cuda.Success
}

func (l *launch) queue(j *job) {
	l.stats.Launches++
	l.module.users.Use(j.op)
}

func (l *launch) run(j *job) {
	if mod := l.module; mod.unloaded {
		l.fail(j, cuda.LaunchFailed, j.op != nil && j.number <= mod.lastJob, "the kernel's module had been unloaded")
		return
	}
	l.elapsed += time.Duration(l.shape.Grid[0]) * time.Duration(l.shape.Block[0])
	if fn := l.standIns[l.name]; fn != nil {
		l.runStandIn(j, fn)
	} else {
		l.interpret(j)
	}
}
