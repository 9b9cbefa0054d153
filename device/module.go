package device

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Module is PTX that has been loaded on a device.
type Module core.Module

// Kernel is an entry point of a Module. Launch it with stream.Stream.Launch.
type Kernel core.Kernel

// LoadPTX loads the text that "nvcc -ptx" writes. A refusal carries the
// compiler's messages. On host the error is ErrUnsupported.
func (d *Device) LoadPTX(src string) (*Module, error) {
	m, err := d.core().LoadPTX(src)
	return (*Module)(m), err
}

// Kernel finds an entry point by its name in the PTX.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if !(*core.Module)(m).Valid() {
		return nil, errs.Invalid("no module was given; use Device.LoadPTX")
	}
	k, err := (*core.Module)(m).Kernel(name)
	return (*Kernel)(k), err
}

// Close waits for the streams that launched the module's kernels, and unloads
// it. While an open graph has one of them it returns ErrInUse.
func (m *Module) Close() error {
	if !(*core.Module)(m).Valid() {
		return nil
	}
	return (*core.Module)(m).Close()
}
