package device

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Module is code that has been loaded on a device.
type Module core.Module

// Kernel is an entry point of a Module. Launch it with stream.Stream.Launch.
type Kernel core.Kernel

// LoadPTX loads the text that "nvcc -ptx" writes. A refusal carries the
// compiler's messages. On host the error is ErrUnsupported.
func (d *Device) LoadPTX(src string) (*Module, error) {
	m, err := d.core().LoadPTX(src)
	return (*Module)(m), err
}

// LoadModule loads what "nvcc -cubin", "nvcc -fatbin" or "nvcc -ptx" writes. One with
// no code that the card can run is an ErrUnsupported that lists what it has.
//
// Machine code records the sizes of parameters but not their types. So unless a
// fatbin has PTX too, a launch cannot notice an integer that is passed for a float.
func (d *Device) LoadModule(image []byte) (*Module, error) {
	m, err := d.core().LoadModule(image)
	return (*Module)(m), err
}

// Compile compiles CUDA C++ with NVRTC, and loads it. The name stands for the source
// in the compiler's log, which a refusal carries. The options are NVRTC's, such as
// "-DN=4", "-I/usr/local/cuda/include" or "-lineinfo". The architecture is the
// device's, unless they have an "-arch".
//
// NVRTC is the library that $WEIR_NVRTC names, or else the one that is installed.
// Without it the error is ErrUnsupported.
func (d *Device) Compile(name, source string, options ...string) (*Module, error) {
	m, err := d.core().Compile(name, source, options)
	return (*Module)(m), err
}

// Occupancy suggests a shape for launches with sharedBytes of dynamic shared memory.
// threads is the block size that keeps the most threads running at once, given the
// kernel's registers and shared memory, and blocks is how many of those fill the device.
func (k *Kernel) Occupancy(sharedBytes int) (threads, blocks int, err error) {
	if !(*core.Kernel)(k).Valid() {
		return 0, 0, errs.Invalid("no kernel was given; use Module.Kernel")
	}
	return (*core.Kernel)(k).Occupancy(sharedBytes)
}

// Kernel finds an entry point by its name in the module.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if !(*core.Module)(m).Valid() {
		return nil, errs.Invalid("no module was given; use Device.LoadPTX")
	}
	k, err := (*core.Module)(m).Kernel(name)
	return (*Kernel)(k), err
}

// Close waits for the streams that launched the module's kernels, and unloads
// it. While an open graph has one of them, or a buffer has one of its
// variables, it returns ErrInUse.
func (m *Module) Close() error {
	if !(*core.Module)(m).Valid() {
		return nil
	}
	return (*core.Module)(m).Close()
}
