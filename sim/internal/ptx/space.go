package ptx

import "fmt"

// An addressSpace finds the window for a generic address. Each variable is a window of its own.
type addressSpace struct {
	memory Memory
	recent [64]*Window  // of memory, by the line of the instruction that last used it
	nearby [256]*Window // of memory, by address

	variables   [spaceCode][]Window // global and constant ones are filled in at first use
	placed      [spaceCode][]uint64 // the address in memory of each variable that is there
	sharedAt    []int               // by variable: where it starts in the block's shared memory
	sharedBytes int
	params      Window
	local       Window // of the lane last looked up
}

// attach prepares the address space for a launch.
func (m *machine) attach(params []byte, mem Memory) {
	m.memory, m.params, m.sharedBytes = mem, Window{Base: spaceParam.base(), Data: params}, 0
	for _, v := range m.kernel.shared {
		m.sharedAt[v.index] = m.sharedBytes
		m.sharedBytes += roundUp(m.sizeOf(v), 8)
	}
}

func (m *machine) sizeOf(v *variable) int {
	if v.space == spaceShared && v.index == dynamicShared {
		return m.SharedBytes
	}
	return v.size
}

// mapShared points the shared variables at the running block's memory.
//
//go:norace
func (m *machine) mapShared() {
	for _, v := range m.kernel.shared {
		win := &m.variables[spaceShared][v.index]
		win.Base, win.Data = spaceShared.base()+v.addr, m.shared[m.sharedAt[v.index]:][:m.sizeOf(v)]
	}
}

// detach forgets what was only lent for the launch.
func (m *machine) detach() {
	m.memory, m.params = nil, Window{}
	clear(m.recent[:])
	clear(m.nearby[:])
	for _, v := range m.kernel.shared {
		m.variables[spaceShared][v.index] = Window{}
	}
}

func (w *Window) holds(addr uint64, size uint8) bool {
	return w != nil && addr-w.Base < uint64(len(w.Data)) && addr-w.Base+uint64(size) <= uint64(len(w.Data))
}

// memoryWindow returns the window of Memory that should hold addr, or nil.
//
//go:norace
func (m *machine) memoryWindow(in *instr, addr uint64) *Window {
	recent, nearby := &m.recent[uint(in.line)%uint(len(m.recent))], &m.nearby[addr>>14%uint64(len(m.nearby))]
	if !(*recent).holds(addr, 1) {
		if !(*nearby).holds(addr, 1) && m.memory != nil {
			*nearby = m.memory.Window(addr)
		}
		*recent = *nearby
	}
	return *recent
}

// window returns the window in which an access by one lane should lie, or nil if the access may not go there. It
// also returns the address as the window knows it, which differs for a variable that has been placed in Memory.
//
//go:norace
func (m *machine) window(f *frame, in *instr, lane uint8, addr uint64) (*Window, uint64) {
	if addr>>spaceShift >= uint64(spaceCode) {
		return nil, addr
	}
	switch sp := space(addr >> spaceShift); {
	case sp == spaceGeneric:
		return m.memoryWindow(in, addr), addr
	case in.space == spaceGlobal && sp != spaceGlobal,
		in.op != opLoad && (sp == spaceConst || sp == spaceParam),
		in.op == opAtomic && sp == spaceLocal:
		return nil, addr
	case sp == spaceParam:
		return &m.params, addr
	case sp == spaceLocal:
		for ; f != nil; f = f.caller {
			base := sp.base() + uint64(f.depth+1)<<frameShift
			switch (addr - base) / paramArea {
			case 0:
				m.local.Base, m.local.Data = base, f.locals(int(lane))
				return &m.local, addr
			case 1:
				m.local.Base, m.local.Data = base+paramArea, f.args(int(lane))
				return &m.local, addr
			}
		}
		return nil, addr
	default:
		return m.variableAt(in, sp, addr)
	}
}

// variableIndex returns the number of the variable whose range of addresses holds addr.
func variableIndex(sp space, addr uint64) uint64 { return (addr-sp.base())>>sp.shift() - 1 }

//go:norace
func (m *machine) variableAt(in *instr, sp space, addr uint64) (*Window, uint64) {
	i := variableIndex(sp, addr)
	if i >= uint64(len(m.variables[sp])) {
		return nil, addr
	}
	win, v := &m.variables[sp][i], m.prog.variables[sp][i]
	switch offset, placed := addr-(sp.base()|v.addr), m.placed[sp][i]; {
	case placed != 0 && offset < uint64(v.size):
		return m.memoryWindow(in, placed+offset), placed + offset
	case placed == 0 && win.Data == nil && sp != spaceShared:
		win.Base, win.Data = sp.base()|v.addr, make([]byte, v.size)
		copy(win.Data, v.init)
	}
	return win, addr
}

// describe says where an address outside Memory lies, for a report.
func (m *machine) describe(addr uint64) string {
	if addr>>spaceShift >= uint64(spaceCode) {
		return ""
	}
	switch sp := space(addr >> spaceShift); sp {
	case spaceGeneric:
		return ""
	case spaceParam:
		return fmt.Sprintf("offset %d of the parameters", addr-sp.base())
	case spaceLocal:
		return fmt.Sprintf("offset %d of local memory", int64(addr+paramArea/2)%paramArea-paramArea/2)
	default:
		// An address just below a variable is more likely meant for it than for the one before.
		i := variableIndex(sp, addr+1<<(sp.shift()-2))
		if i >= uint64(len(m.variables[sp])) {
			return fmt.Sprintf("no %s variable is there", sp)
		}
		v := m.prog.variables[sp][i]
		what := fmt.Sprintf("%s variable %s (%d bytes)", sp, v.name, v.size)
		if sp == spaceShared && i <= reservedShared {
			what = fmt.Sprintf("%s (%d bytes)", v.name, m.sizeOf(v))
		}
		return fmt.Sprintf("offset %d of %s", int64(addr-(sp.base()|v.addr)), what)
	}
}
