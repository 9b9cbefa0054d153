package toolkit

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/errs"
)

// Compiler is NVRTC. Each of its functions returns an nvrtcResult.
type Compiler struct {
	archs []int32 // rising

	describe        func(result int32) string
	create          func(program *uintptr, source, name string, headerCount int32, headers, headerNames uintptr) int32
	compile         func(program uintptr, count int32, options []*byte) int32
	destroy         func(program *uintptr) int32
	log, ptx, cubin output
}

// An output is something that a program has once it is compiled.
type output struct {
	size func(program uintptr, size *uint64) int32
	read func(program uintptr, dst []byte) int32
}

// The nvrtcResults that are the caller's doing.
const (
	invalidOption    = 5
	compilationError = 6
)

// NVRTC returns the compiler, or an ErrUnsupported that says how to provide it.
var NVRTC = sync.OnceValues(loadNVRTC)

func loadNVRTC() (*Compiler, error) {
	c := new(Compiler)
	var countArchs func(count *int32) int32
	var listArchs func(archs []int32) int32
	err := load("WEIR_NVRTC", []string{"libnvrtc.so.13", "libnvrtc.so.12"}, map[string]any{
		"nvrtcGetNumSupportedArchs": &countArchs, "nvrtcGetSupportedArchs": &listArchs, "nvrtcGetErrorString": &c.describe,
		"nvrtcCreateProgram": &c.create, "nvrtcCompileProgram": &c.compile, "nvrtcDestroyProgram": &c.destroy,
		"nvrtcGetProgramLogSize": &c.log.size, "nvrtcGetProgramLog": &c.log.read,
		"nvrtcGetPTXSize": &c.ptx.size, "nvrtcGetPTX": &c.ptx.read,
		"nvrtcGetCUBINSize": &c.cubin.size, "nvrtcGetCUBIN": &c.cubin.read,
	})
	if err != nil {
		return nil, fmt.Errorf("compiling CUDA C needs NVRTC: %w", err)
	}
	var count int32
	if err := c.check(countArchs(&count)); err != nil {
		return nil, err
	}
	c.archs = make([]int32, max(count, 1))
	return c, c.check(listArchs(c.archs))
}

func (c *Compiler) check(result int32) error {
	switch result {
	case 0:
		return nil
	case invalidOption, compilationError:
		return errs.Invalid("%s", c.describe(result))
	}
	return fmt.Errorf("%s (%d)", c.describe(result), result)
}

// Arch returns the newest architecture that the compiler knows up to a compute
// capability such as 86, or else its oldest.
func (c *Compiler) Arch(capability int) int {
	i, found := slices.BinarySearch(c.archs, int32(capability))
	if !found && i > 0 {
		i--
	}
	return int(c.archs[i])
}

// Compile returns the PTX of source and, if the options name a real architecture
// such as sm_86, its cubin. An error carries the compiler's log.
func (c *Compiler) Compile(name, source string, options []string) (ptx string, cubin []byte, err error) {
	if strings.Contains(name+source+strings.Join(options, ""), "\x00") {
		return "", nil, errs.Invalid("CUDA source, its name and its options are text, and one has a zero byte")
	}
	var program uintptr
	if err := c.check(c.create(&program, source, name, 0, 0, 0)); err != nil {
		return "", nil, err
	}
	defer c.destroy(&program)

	var pins runtime.Pinner
	defer pins.Unpin()
	pointers := make([]*byte, len(options))
	for i, option := range options {
		pointers[i] = &append([]byte(option), 0)[0]
		pins.Pin(pointers[i])
	}
	if err := c.check(c.compile(program, int32(len(pointers)), pointers)); err != nil {
		log, _ := c.fetch(program, c.log) // the first error says more than a second would
		return "", nil, fmt.Errorf("%w\n%s", err, strings.Trim(string(log), "\x00\n "))
	}
	text, err := c.fetch(program, c.ptx)
	if err != nil {
		return "", nil, err
	}
	cubin, err = c.fetch(program, c.cubin)
	return strings.TrimRight(string(text), "\x00"), cubin, err
}

func (c *Compiler) fetch(program uintptr, o output) ([]byte, error) {
	var size uint64
	if err := c.check(o.size(program, &size)); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, c.check(o.read(program, data))
}
