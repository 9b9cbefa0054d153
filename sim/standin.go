package sim

import (
	"fmt"
	"reflect"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core/plain"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/machine"
	"github.com/weir/weir/stream"
)

// Call is one launch, as a stand-in sees it. It is good only until that returns.
// After a mistake in its use the device is lost, and reads give zeros.
type Call struct {
	Grid stream.Grid

	args  [][]byte
	inner interface { // a *machine.StandInCall, hidden as GPU.machine is
		Transfer(addr uint64, data []byte, write bool)
		Fail(error)
	}
}

// StandIn makes fn run in place of every kernel of that name: one that the
// interpreter refuses or is slow at, or one in a cubin. Call it before loading
// the module. A nil fn takes the stand-in away.
//
// fn runs once for each launch, in its stream's order, on whichever goroutine
// lets that work run. It must call no part of Weir but Arg, Read and Write, whose
// accesses the detector checks. An error or a panic is a Fault.
func (g *GPU) StandIn(kernel string, fn func(*Call) error) {
	if !g.valid() {
		return
	}
	var standIn machine.StandIn
	if fn != nil {
		standIn = func(c *machine.StandInCall) error {
			dim := func(d [3]uint32) stream.Dim { return stream.Dim{X: int(d[0]), Y: int(d[1]), Z: int(d[2])} }
			return fn(&Call{stream.Grid{Blocks: dim(c.Shape.Grid), Threads: dim(c.Shape.Block), SharedBytes: c.Shape.SharedBytes}, c.Args, c})
		}
	}
	machineOf(g).SetStandIn(kernel, standIn)
}

// Arg returns argument i, counted from 0. T must be of its size: device.Ptr for a pointer, int32 for an int.
func Arg[T any](c *Call, i int) T {
	v := make([]T, 1)
	switch data, ok := bytesOf(c, v); {
	case !ok:
	case i < 0 || i >= len(c.args):
		c.inner.Fail(fmt.Errorf("there is no argument %d among %d", i, len(c.args)))
	case len(data) != len(c.args[i]):
		c.inner.Fail(fmt.Errorf("argument %d has %d bytes, and a %T has %d", i, len(c.args[i]), v[0], len(data)))
	default:
		copy(data, c.args[i])
	}
	return v[0]
}

// Read returns a copy of the n values at p.
func Read[T any](c *Call, p device.Ptr, n int) []T {
	values := make([]T, max(n, 0))
	if data, ok := bytesOf(c, values); ok {
		c.inner.Transfer(uint64(p), data, false)
	}
	return values
}

// Write stores values at p.
func Write[T any](c *Call, p device.Ptr, values []T) {
	if data, ok := bytesOf(c, values); ok {
		c.inner.Transfer(uint64(p), data, true)
	}
}

func bytesOf[T any](c *Call, values []T) (_ []byte, ok bool) {
	if c == nil || c.inner == nil {
		return nil, false
	}
	if err := plain.Check(reflect.TypeFor[T]()); err != nil {
		c.inner.Fail(err)
		return nil, false
	}
	return hostmem.Bytes(values), true
}
