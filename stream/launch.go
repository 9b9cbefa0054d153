package stream

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/plain"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Dim is a size in up to three dimensions. A Y or Z of zero counts as one.
type Dim struct{ X, Y, Z int }

// Grid is the shape of a launch. One with neither blocks nor threads launches nothing.
type Grid struct {
	Blocks      Dim
	Threads     Dim // in each block
	SharedBytes int // dynamic shared memory for each block, up to Info's SharedBytes with the kernel's own
}

// Cover returns a one-dimensional grid with at least n threads, 256 to a block.
// For no threads it is the zero Grid.
func Cover(n int) Grid {
	if n == 0 {
		return Grid{}
	}
	blocks := n // so that a negative count is refused at the launch
	if n > 0 {
		blocks = (n-1)/256 + 1
	}
	return Grid{Blocks: Dim{X: blocks}, Threads: Dim{X: 256}}
}

// Launch queues a kernel. The arguments are taken now, and checked against the
// kernel's parameters. Each is one of:
//
//   - a buffer, a view, a scalar or a device.Ptr, such as a block's, for a pointer;
//   - any integer or bool, for an integer that it fits in;
//   - a float32 or float64, for either;
//   - a struct or array without Go pointers, for a struct of the same size.
func (s *Stream) Launch(k *device.Kernel, g Grid, args ...any) (err error) {
	kernel := (*core.Kernel)(k)
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	if !kernel.Valid() {
		return errs.Invalid("no kernel was given; use Module.Kernel")
	}
	grid, err := g.lower()
	if err == nil {
		err = kernel.AllowShared(g.SharedBytes)
	}
	if err != nil {
		return fmt.Errorf("launching %s: %w", kernel.Name(), err)
	}
	if err := kernel.CheckCount(len(args)); err != nil {
		return err
	}
	params := kernel.Params()
	for i, p := range params {
		if _, ok := args[i].(Memory); ok && (p.Size != 8 || p.Type[0] == 'f') {
			return fmt.Errorf("launching %s: argument %d: %w", kernel.Name(), i+1,
				errs.Invalid("a %T stands for its address, and this .%s parameter is no pointer", args[i], p.Type))
		}
	}
	held, err := s.hold(args, core.Work)
	if err != nil {
		return fmt.Errorf("launching %s: %w", kernel.Name(), err)
	}
	defer func() { err = errs.Also(err, held.release()) }()
	var packed []byte
	for i, p := range params {
		arg := args[i]
		if _, ok := arg.(Memory); ok {
			arg = device.Ptr(held.ranges[i].Addr)
		}
		packed = append(packed, make([]byte, p.Offset-len(packed))...)
		if packed, err = pack(packed, p, arg); err != nil {
			return fmt.Errorf("launching %s: argument %d: %w", kernel.Name(), i+1, err)
		}
	}
	if g.Blocks.X == 0 {
		return s.core().Ready(s.core().Device())
	}
	return s.core().LaunchPacked(kernel, grid, func(i int, dst []byte) {
		copy(dst, packed[params[i].Offset:])
		if i == 0 { // under the stream's lock, so that no other launch comes between
			s.core().Bound(sized(held.ranges))
		}
	})
}

// lower checks g against the limits of every card since compute capability 3.
func (g Grid) lower() (driver.Grid, error) {
	blocks, blocksOK := g.Blocks.lower(Dim{math.MaxInt32, math.MaxUint16, math.MaxUint16})
	threads, threadsOK := g.Threads.lower(Dim{1024, 1024, 64})
	switch count := threads[0] * threads[1] * threads[2]; {
	case g.Blocks == Dim{} && g.Threads == Dim{}:
		return driver.Grid{}, nil
	case !blocksOK || g.Blocks.X == 0:
		return driver.Grid{}, errs.Invalid("%v blocks is outside 1 to {2147483647 65535 65535}", g.Blocks)
	case !threadsOK || count < 1 || count > 1024:
		return driver.Grid{}, errs.Invalid("a block has 1 to 1024 threads, at most 64 along Z, not %v", g.Threads)
	case g.SharedBytes < 0 || g.SharedBytes > math.MaxInt32:
		return driver.Grid{}, errs.Invalid("a block cannot have %d bytes of shared memory", g.SharedBytes)
	}
	return driver.Grid{Blocks: blocks, Threads: threads, SharedBytes: uint32(g.SharedBytes)}, nil
}

func (d Dim) lower(limit Dim) (_ [3]uint32, ok bool) {
	ok = min(d.X, d.Y, d.Z) >= 0 && d.X <= limit.X && d.Y <= limit.Y && d.Z <= limit.Z
	return [3]uint32{uint32(d.X), uint32(max(d.Y, 1)), uint32(max(d.Z, 1))}, ok
}

// pack appends the bytes of one argument.
func pack(dst []byte, p core.Param, arg any) ([]byte, error) {
	word := func(bits uint64) ([]byte, error) {
		return binary.LittleEndian.AppendUint64(dst, bits)[:len(dst)+p.Size], nil
	}
	_, isPtr := arg.(device.Ptr)
	v := reflect.ValueOf(arg)
	integer := p.Type[0] != 'f' && p.Size <= 8 && (!isPtr || p.Size == 8)
	// nvcc declares signed and unsigned parameters alike, so either range is accepted.
	bits := 8 * p.Size
	switch {
	case v.CanInt() && integer && (v.Int()>>bits == 0 || v.Int()>>(bits-1) == -1):
		return word(uint64(v.Int()))
	case v.CanUint() && integer && v.Uint()>>bits == 0:
		return word(v.Uint())
	case v.Kind() == reflect.Bool && integer:
		if v.Bool() {
			return word(1)
		}
		return word(0)
	case v.CanFloat() && (p.Type == "f64" || p.Type == "b64" && v.Kind() == reflect.Float64) && p.Size == 8:
		return word(math.Float64bits(v.Float()))
	case v.CanFloat() && (p.Type == "f32" || p.Type == "b32") && p.Size == 4:
		return word(uint64(math.Float32bits(float32(v.Float()))))
	case (v.Kind() == reflect.Struct || v.Kind() == reflect.Array || v.CanComplex()) && int(v.Type().Size()) == p.Size:
		if err := plain.Check(v.Type()); err != nil {
			return nil, err
		}
		return append(dst, hostmem.ValueBytes(v)...), nil
	case v.Kind() == reflect.Slice:
		return nil, errs.Invalid("a %T cannot be reached from a kernel; copy it to the device with buffer.From", arg)
	case v.CanInt() && p.Type[0] == 'f':
		return nil, errs.Invalid("%T %v does not fit a .%s parameter; pass a float, such as %d.0", arg, arg, p.Type, v.Int())
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return nil, errs.Invalid("%T %v does not fit a .%s parameter of %d bytes", arg, arg, p.Type, p.Size)
	}
	return nil, errs.Invalid("a %T cannot be passed as a .%s parameter of %d bytes", arg, p.Type, p.Size)
}
