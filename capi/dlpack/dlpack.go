//go:build linux

// Package dlpack passes buffers to and from other array libraries, such as NumPy, PyTorch and CuPy, with no copy.
//
// In DLPack the consumer names its stream, and the producer orders that stream after the work that
// fills the array. The consumer calls the tensor's deleter when it has finished. It needs no cgo.
package dlpack

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Form is which of DLPack's two structs a tensor is.
type Form int

const (
	// Versioned is DLManagedTensorVersioned, of DLPack 1.
	Versioned Form = iota
	// Legacy is DLManagedTensor, which cannot say that an array is read-only.
	Legacy
)

// Tensor is the address of a struct that C can read.
type Tensor struct {
	Address uintptr
	Form    Form
}

// loan is a tensor that has gone out. It is pinned until its deleter is called.
type loan struct {
	versioned versionedHeader
	legacy    legacyHeader
	sizes     []int64 // the shape, and then the strides
	pinner    runtime.Pinner
	done      func()
}

var (
	loans   sync.Map // by address
	deleter = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(address uintptr) {
			if v, ok := loans.LoadAndDelete(address); ok {
				v.(*loan).pinner.Unpin()
				_ = foreign.Try(func() error { v.(*loan).done(); return nil }) // a panic must not reach C
			}
		})
	})
)

// Lend returns a tensor for memory that the caller keeps alive until done is called, from any thread.
// It orders no streams. Export is Lend for a buffer.
func Lend(d *device.Device, p device.Ptr, l Layout, f Form, done func()) (Tensor, error) {
	if _, err := l.Bytes(); err != nil {
		return Tensor{}, err
	}
	switch {
	case d == nil || done == nil:
		return Tensor{}, invalidf("the device or the function is nil")
	case l.ReadOnly && f == Legacy:
		return Tensor{}, fmt.Errorf("dlpack: %w: a legacy tensor cannot be read-only", device.ErrUnsupported)
	}
	n, v := len(l.Shape), &loan{sizes: slices.Concat(l.Shape, l.Steps(), []int64{0}), done: done}
	v.pinner.Pin(v)
	v.pinner.Pin(&v.sizes[0])
	deviceType, id := l.Device(d)
	t := tensor{
		data: uintptr(p), deviceType: int32(deviceType), deviceID: int32(id), ndim: int32(n), dtype: l.Type,
		shape: uintptr(unsafe.Pointer(&v.sizes[0])), strides: uintptr(unsafe.Pointer(&v.sizes[n])),
	}
	v.legacy = legacyHeader{tensor: t, deleter: deleter()}
	v.versioned = versionedHeader{major: majorVersion, deleter: deleter(), tensor: t}
	if l.ReadOnly {
		v.versioned.flags = readOnlyFlag
	}
	address := uintptr(unsafe.Pointer(&v.versioned))
	if f == Legacy {
		address = uintptr(unsafe.Pointer(&v.legacy))
	}
	loans.Store(address, v)
	return Tensor{address, f}, nil
}

// Export gives b away. The consumer's stream is ordered after the work so far on b's own, and the deleter
// closes b, in order after the consumer's work. A nil consumer is the host, for which Export waits.
// A zero l.Type is that of T, and a nil l.Shape is one dimension. After an error, b is still the caller's.
func Export[T any](ctx context.Context, b *buffer.Buffer[T], l Layout, f Form, consumer *stream.Stream) (Tensor, error) {
	if b == nil {
		return Tensor{}, invalidf("the buffer is nil")
	}
	l.Type = cmp.Or(l.Type, typeOf[T]())
	if l.Shape == nil {
		l.Shape = []int64{int64(b.Len())}
	}
	on := cmp.Or(consumer, b.Stream())
	size, err := l.Bytes()
	if err = cmp.Or(b.UseOn(on), err); err != nil {
		return Tensor{}, err
	}
	if has := b.Len() * int(reflect.TypeFor[T]().Size()); size > has {
		return Tensor{}, invalidf("the layout takes %d bytes, and the buffer has %d", size, has)
	}
	if consumer == nil {
		err = on.Sync(ctx)
	} else {
		err = consumer.Wait(b.Stream())
	}
	if err != nil {
		return Tensor{}, err
	}
	return Lend(on.Device(), b.Ptr(), l, f, func() { _ = b.Close() }) // a deleter cannot fail
}

// Import makes a buffer of a tensor that its producer has ordered before s. The buffer reaches from the first
// element to the last, and T must be their type, or byte. Closing it calls the deleter, once the work that
// uses it has finished. Nothing stops a write to a read-only one. After an error, t is still the caller's.
func Import[T any](t Tensor, s *stream.Stream) (b *buffer.Buffer[T], l Layout, err error) {
	if s == nil {
		return nil, l, invalidf("the stream is nil")
	}
	err = foreign.Try(func() error {
		h, err := t.header()
		if err != nil {
			return err
		}
		if l, err = h.layout(s.Device()); err != nil {
			return err
		}
		size, err := l.Bytes()
		if err != nil {
			return err
		}
		if want := typeOf[T](); want != l.Type && want != typeOf[byte]() {
			return invalidf("the elements are %+v, not %v", l.Type, reflect.TypeFor[T]())
		}
		p := h.data + uintptr(h.byteOffset)
		if s.Device().Info().Host && size > 0 { // only the ends, as the rest may be a file that is never read
			foreign.At[byte]("the tensor's data", p)
			foreign.At[byte]("the end of the tensor's data", p+uintptr(size)-1)
		}
		b, err = buffer.Wrap[T](device.Ptr(p), size/int(reflect.TypeFor[T]().Size()), s, func() {
			if h.deleter != 0 {
				purego.SyscallN(h.deleter, t.Address)
			}
		})
		return err
	})
	return b, l, err
}

// header copies t's struct, of either form.
func (t Tensor) header() (versionedHeader, error) {
	if t.Form == Legacy {
		h := foreign.At[legacyHeader]("the tensor", t.Address)
		return versionedHeader{deleter: h.deleter, tensor: h.tensor}, nil
	}
	if major := *foreign.At[uint32]("the tensor", t.Address); major != majorVersion {
		return versionedHeader{}, fmt.Errorf("dlpack: %w: the tensor is of version %d, not %d", device.ErrUnsupported, major, majorVersion)
	}
	return *foreign.At[versionedHeader]("the tensor", t.Address), nil
}

// layout returns that of a tensor whose memory d can use.
func (h versionedHeader) layout(d *device.Device) (Layout, error) {
	l := Layout{Type: h.dtype, ReadOnly: h.flags&readOnlyFlag != 0}
	kind, known := map[int32]mr.Kind{onCPU: mr.Host, onCUDA: mr.Device, onCUDAHost: mr.Pinned, onCUDAManaged: mr.Managed}[h.deviceType]
	if onHost := d.Info().Host; !known || onHost && kind == mr.Device || !onHost && kind == mr.Host {
		return l, fmt.Errorf("dlpack: %w: %s cannot use memory of device type %d", device.ErrWrongDevice, d, h.deviceType)
	}
	if h.ndim < 0 || h.ndim > maxDims {
		return l, invalidf("the tensor has %d dimensions, and the limit is %d", h.ndim, maxDims)
	}
	l.Kind, l.Shape = kind, foreign.Copy[int64]("the tensor's shape", h.shape, int(h.ndim))
	if h.strides != 0 {
		l.Strides = foreign.Copy[int64]("the tensor's strides", h.strides, int(h.ndim))
	}
	return l, nil
}
