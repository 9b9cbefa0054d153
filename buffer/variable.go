package buffer

import (
	"reflect"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Variable returns a module's __device__ or __constant__ variable, as a buffer of
// as many elements as it holds. Closing the buffer leaves the variable as it is, and
// the module cannot close before then.
//
// Kernels reach the variable by name, so order them with its other uses as any two
// pieces of work are ordered: on one stream, or with Wait.
func Variable[T any](m *device.Module, name string, s *stream.Stream) (*Buffer[T], error) {
	if err := checkElements[T](0, s); err != nil {
		return nil, err
	}
	if !(*core.Module)(m).Valid() {
		return nil, errs.Invalid("no module was given; use Device.LoadPTX")
	}
	at, giveBack, err := (*core.Module)(m).Variable(name, (*core.Stream)(s))
	if err != nil {
		return nil, err
	}
	elem, size := reflect.TypeFor[T](), hostmem.SizeOf[T]()
	mem := &memory{kind: mr.Device, block: mr.Block{Ptr: device.Ptr(at.Addr), Size: at.Size}, release: giveBack}
	if size == 0 || at.Size%size != 0 || at.Addr%uint64(elem.Align()) != 0 {
		err = errs.Invalid("variable %.60q is %d bytes at %#x, which is no array of %v", name, at.Size, at.Addr, elem)
	} else {
		mem.capacity, err = at.Size/size, mem.init(s)
	}
	if err != nil {
		return nil, errs.Also(err, giveBack((*core.Stream)(s)))
	}
	return newBuffer[T](&array{mem: mem, n: mem.capacity}, callers.Capture()), nil
}
