//go:build amd64 || arm64

package cuda

import (
	"fmt"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Load returns NVIDIA's driver, which stays loaded for the life of the process.
var Load = sync.OnceValues(func() (Table, error) { return load("libcuda.so.1") })

// library holds the address of each function.
type library [NumFuncs]uintptr

func (l *library) Call(f Func, args []uintptr) Result {
	r, _, _ := purego.SyscallN(l[f], args...)
	return Result(r)
}

func load(path string) (Table, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w: no NVIDIA driver is installed (%w)", errs.ErrNoDevice, err)
	}
	// Looking a plain name up with dlsym would find its oldest form, with 32-bit sizes.
	resolve, err := purego.Dlsym(handle, "cuGetProcAddress_v2")
	if err != nil {
		return nil, fmt.Errorf("%w: the NVIDIA driver is older than CUDA 12.0; update it", errs.ErrNoDevice)
	}
	size := hostmem.SizeOf[frame]()
	addr, err := hostmem.Map(size)
	if err != nil {
		return nil, fmt.Errorf("mapping a call frame: %w", err)
	}
	defer hostmem.Unmap(addr, size) //nolint:errcheck // cannot fail on a whole mapping
	f, l := hostmem.At[frame](addr), new(library)
	for fn := range NumFuncs {
		f.blob[copy(f.blob[:], fn.String())] = 0
		r, _, _ := purego.SyscallN(resolve, hostmem.Addr(&f.blob), f.result(0), APIVersion, 0, f.result(1))
		if Result(r) != Success || f.out[0] == 0 {
			return nil, fmt.Errorf("%w: the NVIDIA driver does not provide %v (error %d)", errs.ErrNoDevice, fn, Result(r))
		}
		l[fn] = uintptr(f.out[0])
	}
	return l, nil
}
