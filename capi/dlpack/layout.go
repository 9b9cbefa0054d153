//go:build linux

package dlpack

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
)

// maxDims is NumPy's limit too.
const maxDims = 64

// DataType is DLPack's type of an element.
type DataType struct {
	// Code is 0 for a signed integer, 1 unsigned, 2 float, 4 bfloat, 5 complex and 6 bool.
	Code, Bits uint8
	// Lanes is the length of a short vector, and 1 for a scalar.
	Lanes uint16
}

var codes = map[reflect.Kind]uint8{
	reflect.Int: 0, reflect.Int8: 0, reflect.Int16: 0, reflect.Int32: 0, reflect.Int64: 0,
	reflect.Uint: 1, reflect.Uint8: 1, reflect.Uint16: 1, reflect.Uint32: 1, reflect.Uint64: 1,
	reflect.Float32: 2, reflect.Float64: 2, reflect.Complex64: 5, reflect.Complex128: 5, reflect.Bool: 6,
}

// typeOf is the zero DataType if DLPack has no name for T.
func typeOf[T any]() DataType {
	t := reflect.TypeFor[T]()
	if code, ok := codes[t.Kind()]; ok {
		return DataType{code, uint8(8 * t.Size()), 1}
	}
	return DataType{}
}

// Layout says how a range of memory is an array.
type Layout struct {
	Type  DataType
	Shape []int64
	// Strides count elements. Nil means C's order, with no gaps.
	Strides []int64
	// Kind is that of the memory, which matters only on a GPU.
	Kind     mr.Kind
	ReadOnly bool
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("dlpack: %w: %s", device.ErrInvalid, fmt.Sprintf(format, args...))
}

// Steps returns l.Strides, or those that nil stands for.
func (l Layout) Steps() []int64 {
	if l.Strides != nil {
		return l.Strides
	}
	strides, step := make([]int64, len(l.Shape)), int64(1)
	for axis, n := range slices.Backward(l.Shape) {
		strides[axis] = step
		step *= n
	}
	return strides
}

// Bytes returns the distance from the start of the first element to the end of the last.
// It returns an error if there can be no such array, or if a stride goes backwards.
func (l Layout) Bytes() (int, error) {
	bits := int64(l.Type.Bits) * int64(l.Type.Lanes)
	switch {
	case bits == 0 || bits%8 != 0:
		return 0, invalidf("an element of %d bits is not a whole number of bytes", bits)
	case len(l.Shape) > maxDims:
		return 0, invalidf("%d dimensions are over the limit of %d", len(l.Shape), maxDims)
	case l.Strides != nil && len(l.Strides) != len(l.Shape):
		return 0, invalidf("there are %d strides for %d dimensions", len(l.Strides), len(l.Shape))
	case slices.ContainsFunc(l.Shape, func(n int64) bool { return n < 0 }):
		return 0, invalidf("the shape is %v", l.Shape)
	case slices.Contains(l.Shape, 0):
		return 0, nil
	}
	last, most := int64(0), math.MaxInt64/bits
	for axis, stride := range slices.Backward(l.Steps()) {
		steps := l.Shape[axis] - 1
		switch {
		case steps == 0:
		case stride < 0:
			return 0, fmt.Errorf("dlpack: %w: the strides are %v, and a buffer cannot go backwards", device.ErrUnsupported, l.Strides)
		case stride > (most-last)/steps:
			return 0, invalidf("an array of shape %v is too large", l.Shape)
		}
		last += steps * stride
	}
	return int((last + 1) * bits / 8), nil
}

// Device returns DLPack's type and number for this kind of d's memory, as Python's __dlpack_device__ does.
func (l Layout) Device(d *device.Device) (deviceType, id int) {
	switch {
	case d.Info().Host || l.Kind == mr.Host:
		return onCPU, 0
	case l.Kind == mr.Pinned:
		return onCUDAHost, 0
	case l.Kind == mr.Managed:
		return onCUDAManaged, foreign.Ordinal(d)
	}
	return onCUDA, foreign.Ordinal(d)
}
