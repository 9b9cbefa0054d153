package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Memory is an argument that stands for its address, as buffers, views and scalars do.
// For any other type Launch and UseWith call UseOn, so that it is not freed under their work.
type Memory interface {
	Ptr() device.Ptr
	UseOn(s *Stream) error
}

// heldMemory is the Memory among some arguments, kept in place until release.
type heldMemory struct {
	ranges  []core.Range // by argument; a Size of unsized where it is not known
	release func() error
}

const unsized = -1

// sized leaves out the ranges whose size is not known.
func sized(ranges []core.Range) []core.Range {
	return slices.DeleteFunc(slices.Clone(ranges), func(r core.Range) bool { return r.Size == unsized })
}

// hold declares that s uses each argument that is Memory, and finds its address.
func (s *Stream) hold(args []any, p core.Purpose) (held heldMemory, err error) {
	held.ranges = make([]core.Range, len(args))
	ops := make([]core.Operand, 0, len(args))
	var opArgs, others []int // indices of args: for each of ops, and of the Memory that is not Weir's own
	for i, arg := range args {
		held.ranges[i].Size = unsized
		if _, ok := arg.(Memory); !ok {
			continue
		}
		op, own := core.OperandOf(arg)
		if op.Of != nil {
			ops, opArgs = append(ops, op), append(opArgs, i)
		}
		if !own {
			others, p = append(others, i), max(p, core.Calling)
		}
	}
	if held.release, err = core.Hold(context.Background(), s.core(), ops, p); err != nil {
		if failed, ok := errors.AsType[core.OperandError](err); ok {
			err = fmt.Errorf("argument %d: %w", opArgs[failed.Index]+1, err)
		}
		return held, err
	}
	for k, i := range opArgs {
		held.ranges[i] = ops[k].Range
		// A graph may be launched when the buffer is longer than it is now.
		if op, _ := core.OperandOf(args[i]); op.Size == core.Whole && p != core.Lend && s.core().Capturing() != nil {
			held.ranges[i].Size = unsized
		}
	}
	for _, i := range others {
		m, _ := args[i].(Memory)
		if err := m.UseOn(s); err != nil {
			return held, errs.Also(fmt.Errorf("argument %d: %w", i+1, err), held.release())
		}
		held.ranges[i] = core.Range{Addr: uint64(m.Ptr()), Size: unsized}
	}
	return held, nil
}
