package local

import (
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
)

// Scalars is a method's numbers on the device. Each has room for an imaginary part, which
// stays zero unless the vectors are complex. So the host's arithmetic on them is written once.
type Scalars struct {
	e      *Env
	device ops.Vec
	host   []complex128
}

// Scalars returns n that are zero.
func (e *Env) Scalars(n int) Scalars {
	s := Scalars{e, e.Doubles(2 * n), make([]complex128, n)}
	s.Clear()
	return s
}

// Clear sets them all to zero.
func (s Scalars) Clear() { s.e.Kernels.Fill(s.device, 0) }

// At is the place of the i-th.
func (s Scalars) At(i int) ops.Scalar { return s.device.At(2 * i) }

// Vec views the first n as their parts.
func (s Scalars) Vec(n int) ops.Vec { return s.device.Slice(0, 2*n) }

// Read waits for the first n. The slice lasts until the next Read.
func (s Scalars) Read(n int) []complex128 {
	s.e.Kernels.Read(hostmem.As[float64](s.host[:n]), s.Vec(n))
	return s.host[:n]
}
