//go:build amd64 || arm64

package cuda

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Load returns NVIDIA's driver, which stays loaded for the life of the process.
var Load = sync.OnceValues(func() (Table, error) { return load("libcuda.so.1") })

// library holds the address of each function.
type library [NumFuncs]uintptr

func (l *library) Call(f Func, args []uintptr) Result {
	if runtime.GOARCH == "amd64" && (f == IPCOpenMemHandle || f == IPCOpenEventHandle) {
		return l.callWithHandle(f, args)
	}
	r, _, _ := purego.SyscallN(l[f], args...)
	return Result(r)
}

// callWithHandle passes by value the IPC handle that args[1] points to. On amd64 a
// struct of that size goes on the stack, where the words after the sixth go, and
// the other arguments close up. On arm64 the pointer is what C passes.
func (l *library) callWithHandle(f Func, args []uintptr) Result {
	const registers, words = 6, len(driver.IPCHandle{}) / 8
	all := make([]uintptr, registers)
	all[0] = args[0]
	copy(all[1:], args[2:])
	for i := range words {
		all = append(all, *hostmem.At[uintptr](uint64(args[1]) + uint64(8*i)))
	}
	r, _, _ := purego.SyscallN(l[f], all...)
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
