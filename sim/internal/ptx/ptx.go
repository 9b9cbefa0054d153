// Package ptx interprets the PTX that nvcc emits for compute_70 to compute_90, more strictly than a GPU runs it.
//
// Parse decodes the text once. Run then executes one block at a time and one warp an instruction: a register is a
// column of 32 values, and an instruction is a loop over the active lanes. Lanes that branch apart become separate
// paths. The path with the lowest program counter runs first, so paths meet again where their branches do, and one
// that keeps looping gives way to the others, so a thread may spin on any other thread of its block. A block that
// spins on global memory is set aside in the same way: see block.go.
//
// Where hardware would carry on, this does not. Every access is checked for alignment and against the bounds of its
// own variable. Shared and local memory start out poisoned, as does a value shuffled from a lane that takes no part.
// A barrier that cannot complete is a fault. As on hardware, a thread that has exited is never waited for.
//
// The functions that loop over lanes are marked go:norace and go:nocheckptr. Only one goroutine runs a module at a
// time, and the checks that -race adds to every access would take most of a test's time.
package ptx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

const (
	maxSharedBytes  = 227 << 10 // the most of any card; the caller holds a launch to its own
	maxBlockThreads = 1024
	defaultBudget   = 1 << 28
)

// A Module is a loaded PTX text with its own .global variables.
type Module struct {
	kernels map[string]*Kernel
	prog    *program
	machine *machine
}

// A Kernel is an entry point of a Module.
type Kernel struct {
	fn      *function
	machine *machine // shared by the module's kernels
}

// A Param is the place of one kernel parameter in the parameter buffer.
type Param struct{ Offset, Size int }

// A Launch says how to run a kernel.
type Launch struct {
	Grid, Block [3]uint32
	SharedBytes int    // dynamic shared memory
	Seed        uint64 // 0 runs blocks and warps in order; anything else picks another order, the same each time
	Detect      bool   // look for races, strays, and reads of shared memory before any write
	Budget      int64  // warp instructions that may pass before some block ends; 0 means 2²⁸
	Extents     []Extent
}

// Memory is global memory, all of which lies below 1<<48.
type Memory interface {
	// Window returns the run of addressable bytes around addr, or nil if addr is not mapped. A window starts on a
	// 256-byte boundary and stays valid until Run returns.
	Window(addr uint64) *Window
}

// A Window is a run of addressable bytes, with a record of how a launch used them.
type Window struct {
	Base uint64
	Data []byte

	// One bit for each byte of Data (bit i%64 of word i/64), or all nil. The interpreter only sets bits.
	// Read marks bytes loaded before the launch had stored to them, Written bytes stored, and Atomic bytes
	// touched by atom or red.
	Read, Written, Atomic []uint64

	shadow *shadow
}

// Parse loads a PTX text, and refuses a malformed one with a *SyntaxError. What is only not supported refuses just
// the kernels that reach it: see Kernel.Err. The launches of a profiled module report their counts.
func Parse(src string, profiled bool) (*Module, error) {
	prog, err := compileCached(src, profiled)
	if err != nil {
		return nil, err
	}
	mod := &Module{kernels: map[string]*Kernel{}, prog: prog, machine: newMachine(prog)}
	for _, fn := range prog.functions {
		if fn.entry {
			mod.kernels[fn.name] = &Kernel{fn: fn, machine: mod.machine}
		}
	}
	return mod, nil
}

// compiled holds the programs parsed last, oldest first. A program never changes, so modules can share one.
var compiled struct {
	sync.Mutex
	programs []*program
}

func compileCached(src string, profiled bool) (*program, error) {
	const keep = 16
	compiled.Lock()
	defer compiled.Unlock()
	for _, prog := range compiled.programs {
		if prog.source == src && prog.profiled == profiled {
			return prog, nil
		}
	}
	prog, err := compile(src, profiled)
	if err != nil {
		return nil, err
	}
	if len(compiled.programs) == keep {
		compiled.programs = slices.Delete(compiled.programs, 0, 1)
	}
	compiled.programs = append(compiled.programs, prog)
	return prog, nil
}

// Kernel returns the entry point of that name, or nil if there is none.
func (m *Module) Kernel(name string) *Kernel { return m.kernels[name] }

// KernelNames returns the names of the entry points, sorted.
func (m *Module) KernelNames() []string { return slices.Sorted(maps.Keys(m.kernels)) }

// A Variable is a .global or .const variable.
type Variable struct {
	Name string
	Size int
	Init []byte // the start of its first contents, which the caller must not change; the rest is zero
}

// PlaceVariables puts the module's variables in Memory. For each, place returns the address of a window that holds
// just its contents, or 0 to leave them inside the module.
func (m *Module) PlaceVariables(place func(Variable) uint64) {
	for _, sp := range []space{spaceGlobal, spaceConst} {
		for i, v := range m.prog.variables[sp] {
			m.machine.placed[sp][i] = place(Variable{v.name, v.size, v.init})
		}
	}
}

// Err returns a *SyntaxError if the kernel reaches something that is not supported.
func (k *Kernel) Err() error {
	if k.fn.refusal == nil {
		return nil
	}
	return k.fn.refusal.quoting(k.machine.prog.source)
}

// StaticSharedBytes returns the size of the shared variables of the kernel and its callees.
func (k *Kernel) StaticSharedBytes() int { return k.fn.sharedBytes }

// MaxThreads returns the most threads that a block of the kernel may have.
func (k *Kernel) MaxThreads() int {
	return int(min(cmp.Or(volume(k.fn.needThreads), volume(k.fn.maxThreads), maxBlockThreads), maxBlockThreads))
}

// Params returns the kernel's parameters in order. The caller must not change them.
func (k *Kernel) Params() []Param { return k.fn.params }

// ParamBytes returns the size of the parameter buffer.
func (k *Kernel) ParamBytes() int { return k.fn.paramBytes() }

// Check returns the reason, if there is one, for which a driver would refuse the launch.
func (k *Kernel) Check(l Launch) error {
	fn := k.fn
	if !within(l.Grid, [3]uint32{1<<31 - 1, 65535, 65535}) {
		return fmt.Errorf("kernel %s: a grid of %v blocks is out of range", fn.name, l.Grid)
	}
	if !within(l.Block, [3]uint32{maxBlockThreads, maxBlockThreads, 64}) || volume(l.Block) > maxBlockThreads {
		return fmt.Errorf("kernel %s: a block of %v threads is out of range", fn.name, l.Block)
	}
	if most := volume(fn.maxThreads); most != 0 && volume(l.Block) > most {
		return fmt.Errorf("kernel %s: a block of %d threads exceeds its launch bound of %d", fn.name, volume(l.Block), most)
	}
	if volume(fn.needThreads) != 0 && l.Block != fn.needThreads {
		return fmt.Errorf("kernel %s: needs a block of %v threads, not %v", fn.name, fn.needThreads, l.Block)
	}
	if l.SharedBytes < 0 || l.SharedBytes > maxSharedBytes-fn.sharedBytes {
		return fmt.Errorf("kernel %s: %d static and %d dynamic bytes of shared memory do not fit in %d",
			fn.name, fn.sharedBytes, l.SharedBytes, maxSharedBytes)
	}
	return nil
}

// Run executes the kernel to its end or its first fault. The error is a *Fault, unless there is no report: then Err
// or Check refuses the launch, or params is shorter than ParamBytes. Only one kernel of a module may run at a time.
func (k *Kernel) Run(l Launch, params []byte, mem Memory) (*Report, error) {
	if err := cmp.Or(k.Err(), k.Check(l)); err != nil {
		return nil, err
	}
	if len(params) < k.ParamBytes() {
		return nil, fmt.Errorf("kernel %s: takes %d bytes of parameters, not %d", k.fn.name, k.ParamBytes(), len(params))
	}
	m := k.machine
	m.run(k.fn, l, params[:k.ParamBytes()], mem)
	if m.fault != nil {
		return &m.report, m.fault
	}
	return &m.report, nil
}

func within(dim, most [3]uint32) bool {
	return dim[0]-1 < most[0] && dim[1]-1 < most[1] && dim[2]-1 < most[2]
}

func volume(dim [3]uint32) uint64 { return uint64(dim[0]) * uint64(dim[1]) * uint64(dim[2]) }

// coordinates returns the position of the i-th element of a box, x running fastest.
func coordinates(i uint64, dim [3]uint32) [3]uint32 {
	x, y := uint64(dim[0]), uint64(dim[1])
	if i < x {
		return [3]uint32{uint32(i)}
	}
	return [3]uint32{uint32(i % x), uint32(i / x % y), uint32(i / x / y)}
}
