package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/image"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

type module struct {
	context   *context
	kernels   map[string]*function
	variables map[string]*region
	users     race.Object
	unloaded  bool
	lastJob   uint64 // the last one queued before it was unloaded
}

type function struct {
	module     *module
	name, what string
	handle     uintptr // once it has been asked for
	params     []ptx.Param
	code       *ptx.Kernel // nil in a cubin
	maxShared  int         // dynamic bytes, if they have been set
}

func (c *call) newModule() *module {
	return &module{context: c.context, kernels: map[string]*function{}, variables: map[string]*region{}}
}

func (mod *module) addKernel(name string, params []ptx.Param, code *ptx.Kernel) *function {
	mod.kernels[name] = &function{module: mod, name: name, what: "kernel " + name, params: params, code: code}
	return mod.kernels[name]
}

func (c *call) moduleLoad() cuda.Result {
	if c.args[1] == 0 {
		return cuda.InvalidValue
	}
	mod := c.newModule()
	if r := c.loadImage(mod, c.word(1)); r != cuda.Success {
		return r
	}
	return c.modules.create(c, mod)
}

// loadImage finds the image's length as the driver does, from what is in it.
func (c *call) loadImage(mod *module, addr uint64) cuda.Result {
	if text := hostmem.String(addr); !image.IsBinary([]byte(text)) {
		return c.loadPTX(mod, text, true)
	}
	size := image.Length(hostmem.At[[image.HeaderBytes]byte](addr))
	return c.loadBinary(mod, hostmem.Slice[byte](addr, int(size)))
}

// loadBinary runs a fatbin's PTX in place of its machine code. Any other kernel needs a stand-in.
func (c *call) loadBinary(mod *module, data []byte) cuda.Result {
	code, err := image.Read(data, c.capability())
	if err != nil {
		c.logJIT(err.Error())
		return cuda.InvalidImage
	}
	if !code.Fits && c.config.Major != 0 {
		return cuda.NoBinaryForGPU
	}
	if code.PTX != "" {
		if r := c.loadPTX(mod, code.PTX, code.Kernels == nil); r != cuda.Success {
			return r
		}
	}
	for name, places := range code.Kernels {
		var params []ptx.Param
		for _, at := range places {
			params = append(params, ptx.Param{Offset: at.Offset, Size: at.Size})
		}
		samePlace := func(a, b ptx.Param) bool { return a.Offset == b.Offset && a.Size == b.Size }
		if f := mod.kernels[name]; f == nil || !slices.EqualFunc(f.params, params, samePlace) {
			mod.addKernel(name, params, nil)
		}
	}
	for _, v := range code.Variables {
		if mod.variables[v.Name] == nil {
			c.addVariable(mod, ptx.Variable{Name: v.Name, Size: v.Size, Init: v.Init})
		}
	}
	return cuda.Success
}

// loadPTX refuses a text in which no kernel can run, since the log of a load is where a program looks for the reason.
// compiled says that a real driver would compile the text, and so must understand it.
func (c *call) loadPTX(mod *module, text string, compiled bool) cuda.Result {
	refuse := func(r cuda.Result, err error) cuda.Result {
		c.logJIT(err.Error())
		return r
	}
	code, err := ptx.Parse(text, c.config.Profile)
	if err != nil {
		return refuse(cuda.InvalidPTX, err)
	}
	if err := code.CheckDriver(c.config.DriverVersion); err != nil && compiled && c.config.DriverVersion != 0 {
		return refuse(cuda.UnsupportedPTXVersion, err)
	}
	if err := code.CheckCard(c.config.Major, c.config.Minor); err != nil && compiled && c.config.Major != 0 {
		return refuse(cuda.InvalidPTX, err)
	}
	usable := false
	var first error
	for _, name := range code.KernelNames() {
		k := code.Kernel(name)
		f := mod.addKernel(name, k.Params(), k)
		if !usable {
			err := c.refusal(f)
			usable, first = err == nil, cmp.Or(first, err)
		}
	}
	if !usable && first != nil {
		return refuse(cuda.InvalidPTX, first)
	}
	code.PlaceVariables(func(v ptx.Variable) uint64 {
		if strings.HasPrefix(v.Name, "$") { // the compiler's strings, which no program can name
			return 0
		}
		return c.addVariable(mod, v)
	})
	return cuda.Success
}

// addVariable returns the address of a new variable, or 0 if it can have none.
func (c *call) addVariable(mod *module, v ptx.Variable) uint64 {
	size := uint64(v.Size)
	if size == 0 {
		return 0
	}
	at, ok := c.space.Take(size, memory.Alignment)
	if !ok {
		return 0
	}
	r := &region{Span: at, kind: plain, context: mod.context, store: memory.NewDevice(size), devices: mod.context.bit(), variable: true}
	r.store.Fill(span.Of(0, size), 0)
	for done := 0; done < len(v.Init); {
		_, page := r.store.Page(uint64(done))
		done += copy(page, v.Init[done:])
	}
	c.addRegion(r)
	c.detector.Defined(at)
	mod.variables[v.Name] = r
	return at.Lo
}

// refusal returns the reason, if there is one, for which f cannot run.
func (m *Machine) refusal(f *function) error {
	switch {
	case m.standIns[f.name] != nil:
		return nil
	case f.code == nil:
		return errors.New("the simulator runs no machine code: load PTX, or give it a Go function with StandIn")
	}
	return f.code.Err()
}

// Refusal implements cuda.Explainer.
func (m *Machine) Refusal(module uintptr, kernel string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mod := m.modules.live[module].object; mod != nil && mod.kernels[kernel] != nil {
		if err := m.refusal(mod.kernels[kernel]); err != nil {
			return fmt.Errorf("kernel %s: %w", kernel, err)
		}
	}
	return nil
}

// logJIT fills the error log that cuModuleLoadDataEx's options name, if they name one.
func (c *call) logJIT(text string) {
	if c.args[3] == 0 || c.args[4] == 0 {
		return
	}
	count := int(uint32(c.args[2]))
	values := hostmem.Slice[uint64](c.word(4), count)
	var log uint64
	var size *uint64
	for i, option := range hostmem.Slice[uint32](c.word(3), count) {
		switch option {
		case cuda.JITErrorLog:
			log = values[i]
		case cuda.JITErrorLogSize:
			size = &values[i]
		}
	}
	if log != 0 && size != nil && uint32(*size) > 0 {
		*size = uint64(putString(log, int(uint32(*size)), text))
	}
}

func (c *call) moduleUnload() cuda.Result {
	mod := c.modules.find(c, 0)
	if mod == nil {
		return cuda.InvalidHandle
	}
	if mod.context != c.context {
		return c.refuse(race.WrongContext, cuda.InvalidContext, "unloaded a module of %v while %v was current", mod.context, c.context)
	}
	c.detector.Destroy(&mod.users, "a module was unloaded")
	mod.unloaded, mod.lastJob = true, c.queued
	for _, f := range mod.kernels {
		c.functions.remove(f.handle)
	}
	for _, r := range mod.variables {
		c.detector.Released(r.Span, c.fn.String())
		c.removeRegion(r)
	}
	c.modules.remove(c.args[0])
	return cuda.Success
}

func (c *call) moduleGetFunction() cuda.Result {
	mod := c.modules.find(c, 1)
	if mod == nil {
		return cuda.InvalidHandle
	}
	if c.args[2] == 0 {
		return cuda.InvalidValue
	}
	switch f := mod.kernels[hostmem.String(c.word(2))]; {
	case f == nil:
		return cuda.NotFound
	case c.refusal(f) != nil && f.code == nil:
		return cuda.NotSupported
	case c.refusal(f) != nil:
		return cuda.InvalidPTX
	case f.handle == 0:
		f.handle = c.functions.add(f, nil)
		fallthrough
	default:
		return put(c, 0, f.handle)
	}
}
