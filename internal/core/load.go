package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cuda/toolkit"
	"github.com/weir/weir/internal/driver/image"
	"github.com/weir/weir/internal/errs"
)

// byteOrderMark starts text from some editors. Neither of NVIDIA's compilers takes it.
const byteOrderMark = "\ufeff"

func (d *Device) needKernels() error {
	return d.NeedGPU("PTX compiler: kernels run on cuda:N, or on a device from package sim")
}

// capability returns the compute capability as one number, such as 86.
func (d *Device) capability() int { return 10*d.info.Major + d.info.Minor }

// LoadPTX compiles and loads a module.
func (d *Device) LoadPTX(src string) (*Module, error) {
	if err := d.needKernels(); err != nil {
		return nil, err
	}
	if image.IsBinary([]byte(src[:min(len(src), image.HeaderBytes)])) {
		return nil, errs.Invalid("PTX is text, and this is a cubin or a fatbin; use LoadModule")
	}
	src = strings.TrimRight(src, "\x00") // as NVRTC's output ends
	if i := strings.IndexByte(src, 0); i >= 0 {
		return nil, errs.Invalid("PTX is text, and this has a zero byte at offset %d", i)
	}
	if !strings.Contains(src, ".version") {
		return nil, errs.Invalid(`this has no .version directive: give the text that "nvcc -ptx" writes, not a file's name or CUDA source`)
	}
	m, err := d.load(strings.TrimPrefix(src, byteOrderMark), parseEntries(src))
	if err != nil {
		return nil, fmt.Errorf("loading PTX: %w", err)
	}
	return m, nil
}

// SharedPTX is LoadPTX for the library's own kernels. It loads each text once, and the module stays until the device closes.
func (d *Device) SharedPTX(src string) (*Module, error) {
	d.loading.Lock()
	defer d.loading.Unlock()
	if m := d.shared[src]; m != nil {
		return m, nil
	}
	m, err := d.LoadPTX(src)
	if err == nil {
		d.shared[src] = m
	}
	return m, err
}

// LoadModule loads a cubin, a fatbin or PTX.
func (d *Device) LoadModule(data []byte) (*Module, error) {
	if !image.IsBinary(data) {
		return d.LoadPTX(string(data))
	}
	return d.loadBinary(data, "")
}

// loadBinary takes the types of parameters from ptx, unless the image has PTX of its own.
func (d *Device) loadBinary(data []byte, ptx string) (*Module, error) {
	if err := d.needKernels(); err != nil {
		return nil, err
	}
	code, err := image.Read(data, d.capability())
	if err != nil {
		return nil, err
	}
	if code.PTX != "" {
		ptx = code.PTX
	}
	m, err := d.load(string(data), entriesOf(code.Kernels, parseEntries(ptx)))
	if err != nil {
		return nil, fmt.Errorf("loading code for %s on %s, which is sm_%d: %w",
			strings.Join(code.Targets[:min(len(code.Targets), 24)], ", "), d, d.capability(), err)
	}
	return m, nil
}

// entriesOf describes the kernels of machine code, if there is any. That records no
// types, so they come from PTX where it lays the parameters out the same way.
func entriesOf(kernels map[string][]image.Param, typed map[string][]Param) map[string][]Param {
	if kernels == nil {
		return typed
	}
	entries := map[string][]Param{}
	for name, places := range kernels {
		params := typed[name]
		if !slices.EqualFunc(params, places, func(p Param, at image.Param) bool { return p.Offset == at.Offset && p.Size == at.Size }) {
			params = nil
			for _, at := range places {
				params = append(params, Param{Offset: at.Offset, Size: at.Size, Type: untyped(at.Size)})
			}
		}
		entries[name] = params
	}
	return entries
}

// untyped returns the PTX type for so many bytes of anything.
func untyped(size int) string {
	if size == 2 || size == 4 || size == 8 {
		return fmt.Sprint("b", 8*size)
	}
	return "b8"
}

func (d *Device) load(code string, entries map[string][]Param) (*Module, error) {
	const what = "modules being loaded"
	if err := d.Retain(what); err != nil {
		return nil, err
	}
	defer d.Release(what)
	handle, err := d.gpu.LoadModule(code)
	if err != nil {
		return nil, err
	}
	m := &Module{dev: d, handle: handle, entries: entries}
	d.mu.Lock()
	d.modules[m] = struct{}{}
	d.mu.Unlock()
	return m, nil
}

// Compile compiles CUDA C with NVRTC, and loads it.
//
// It asks for PTX, which suits any card. A driver refuses PTX from a toolkit newer
// than itself, but takes that toolkit's machine code, so that is the second try.
func (d *Device) Compile(name, source string, options []string) (*Module, error) {
	if err := d.needKernels(); err != nil {
		return nil, err
	}
	nvrtc, err := toolkit.NVRTC()
	if err != nil {
		return nil, err
	}
	build := func(more ...string) (*Module, error) {
		ptx, cubin, err := nvrtc.Compile(name, strings.TrimPrefix(source, byteOrderMark), slices.Concat(options, more))
		switch {
		case err != nil:
			return nil, fmt.Errorf("compiling %.60q: %w", name, err)
		case cubin != nil:
			return d.loadBinary(cubin, ptx)
		case ptx == "":
			return nil, errs.Invalid("compiling %.60q gave nothing that can be loaded; options such as -dlto make code for a linker", name)
		}
		return d.LoadPTX(ptx)
	}
	if slices.ContainsFunc(options, namesArch) {
		return build()
	}
	arch := nvrtc.Arch(d.capability())
	m, err := build(fmt.Sprint("-arch=compute_", arch))
	if errors.Is(err, errs.ErrUnsupported) {
		return build(fmt.Sprint("-arch=sm_", arch))
	}
	return m, err
}

func namesArch(option string) bool {
	option = strings.TrimSpace(option)
	return strings.HasPrefix(option, "-arch") || strings.HasPrefix(option, "--gpu-architecture")
}
