package core

// How package stream reaches the buffers that are its arguments, though it lies below them.

import (
	"context"
	"reflect"

	"github.com/weir/weir/internal/errs"
)

// Operand is the bytes of a buffer that some work uses.
type Operand struct {
	Of     Container
	Offset int
	Range  // Hold sets Addr, and replaces a Size of Whole
}

// Whole is the Size of an Operand that is all of its buffer, however long that is when it is held.
const Whole = -1

// Purpose says why operands are held.
type Purpose uint8

const (
	// Work is for queueing work that touches the memory from the stream's device.
	Work Purpose = iota
	// Copying is for queueing a copy, which reaches other GPUs without peer access.
	Copying
	// Calling is Work that first calls a program's own Memory, which may need room on
	// the device. So a spill does not wait for it.
	Calling
	// Waiting is Work during which the host may wait for long. So Close does not wait for it.
	Waiting
	// Lend is Work by code that may hold the operands for long, and call back into
	// Weir. Nothing waits for it: what would move the memory fails instead.
	Lend
	// Purposes is how many there are.
	Purposes
)

// Container is the state behind a buffer.
type Container interface {
	// Hold is the function Hold. Every operand is of the receiver's type.
	Hold(ctx context.Context, s *Stream, ops []Operand, p Purpose) (release func() error, err error)
	// WaitAtClose makes the Close of a new buffer from Wrap wait for its work, and so call its release itself.
	WaitAtClose()
}

// Hold finds the operands' addresses, and declares that s uses them. Until
// release is called, after the work has been queued, their memory is not freed,
// moved or spilled. release frees those that were closed meanwhile.
func Hold(ctx context.Context, s *Stream, ops []Operand, p Purpose) (release func() error, err error) {
	if len(ops) == 0 {
		return func() error { return nil }, nil
	}
	return ops[0].Of.Hold(ctx, s, ops, p)
}

// OperandError is Hold's refusal of one of its operands.
type OperandError struct {
	Index int
	Err   error
}

func (e OperandError) Error() string { return e.Err.Error() }

func (e OperandError) Unwrap() error { return e.Err }

// Carrier is the first field of a buffer or a view. Embedding it adds no exported name.
type Carrier struct{ op Operand }

// Carry wraps an operand.
func Carry(op Operand) Carrier { return Carrier{op} }

// Carried undoes Carry.
func Carried(c Carrier) Operand { return c.op }

func (c Carrier) carried() Operand { return c.op }

// OperandOf returns the operand of a buffer, a scalar or a view that a constructor made,
// and otherwise the zero Operand. For a program's own type that embeds one of those it
// returns that one's, and false: the type may have a Ptr method of its own.
func OperandOf(arg any) (op Operand, own bool) {
	if c, ok := arg.(interface{ carried() Operand }); ok && !errs.Missing(arg) {
		op = c.carried()
	}
	if op.Of == nil {
		return op, false
	}
	t := reflect.TypeOf(arg)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return op, t.Field(0).Type == reflect.TypeFor[Carrier]()
}
