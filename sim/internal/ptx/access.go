package ptx

import (
	"math/bits"
	"unsafe"
)

// access executes a load, a store or an atomic. It finds the window for the first lane, lets a tight loop take as
// many lanes as fall in that window, and repeats.
//
//go:norace
func (m *machine) access(w *warp, f *frame, in *instr, mask uint32) {
	lanes := m.list(mask)
	addrs, offset := &f.regs[in.src[0]], in.imm
	if in.space != spaceGeneric && in.space != spaceGlobal {
		keep, base := lowBits(spaceShift), in.space.base()
		if in.short {
			keep = lowBits(32)
		}
		for _, lane := range lanes {
			m.scratch[lane%warpSize] = (addrs[lane%warpSize]+offset)&keep | base
		}
		addrs, offset = &m.scratch, 0
	}
	if in.align != in.size {
		for _, lane := range lanes {
			if addr := addrs[lane%warpSize] + offset; addr&uint64(in.align-1) != 0 {
				m.badAccess(Misaligned, w, in, lane, addr)
				return
			}
		}
	}
	if in.manner&strong != 0 {
		m.strongAccess(w, in, addrs, offset, lanes)
	}
	if m.prog.profiled && !in.rest {
		m.countAccess(in, addrs, offset, lanes)
	}

	once := in.op == opLoad && f.uniform[in.src[0]]
	for len(lanes) > 0 {
		addr := addrs[lanes[0]%warpSize] + offset
		if addr&uint64(in.size-1) != 0 {
			m.badAccess(Misaligned, w, in, lanes[0], addr)
			return
		}
		win, at := m.window(f, in, lanes[0], addr)
		if !win.holds(at, in.size) {
			m.badAccess(IllegalAddress, w, in, lanes[0], addr)
			return
		}
		t := transfer{win: win, addrs: addrs, delta: offset + (at - addr) - win.Base, lanes: lanes}
		sp := space(addr >> spaceShift)
		switch sp {
		case spaceLocal:
			t.lanes, once = lanes[:1], false
		case spaceParam:
		case spaceShared:
			if m.Detect {
				m.watchShared(w, f, in, &t, variableIndex(sp, addr))
			}
		default:
			if once {
				t.lanes = lanes[:1]
			}
			if m.Detect {
				m.watchGlobal(w, f, in, &t, sp)
			}
		}
		if once { // every lane loads the same word, and what is worked out from it is then done once too
			t.lanes = lanes[:1]
			t.run(f, in)
			m.broadcast(f, in, mask, f.regs[in.d][lanes[0]%warpSize])
			return
		}
		lanes = lanes[t.run(f, in):]
		if (in.op == opStore || t.changed) && sp.global() {
			m.spin.polls = 0
		}
	}
}

// strongAccess notes an access through which threads may be waiting for each other.
func (m *machine) strongAccess(w *warp, in *instr, addrs *column, offset uint64, lanes []uint8) {
	m.patience -= pollCost
	if addr := addrs[lanes[0]] + offset; in.op != opStore && in.mode != oneWay && space(addr>>spaceShift).global() {
		m.spin.poll(in.line, addr)
	}
	if m.Detect {
		m.signal(w.index, in, addrs, offset, lanes)
	}
}

// accessFor makes an access on behalf of a custom step, whose addresses and data need not be in registers.
func (m *machine) accessFor(w *warp, f *frame, in *instr, addrs, data *column, mask uint32) {
	if mask == 0 || m.fault != nil {
		return
	}
	step, p := *in, m.proxy
	step.src, step.d, step.loose = sources(1, 2), 2, false
	p.caller, p.regs[1], p.regs[2] = f, *addrs, *data
	m.access(w, p, &step, mask)
	*data = p.regs[2]
}

func (m *machine) badAccess(kind FaultKind, w *warp, in *instr, lane uint8, addr uint64) {
	m.stop(kind, w, in, 1<<lane, "%s", m.describe(addr))
	m.fault.Addr, m.fault.Size, m.fault.Write = addr, int(in.align), in.op != opLoad
}

// A transfer moves data between registers and one window, up to the first lane that is misaligned or outside it.
type transfer struct {
	win   *Window
	addrs *column
	delta uint64 // from an address to an offset in the window
	lanes []uint8

	changed bool // by an atomic
}

// offset returns a lane's place in the window, and whether the transfer can serve it.
func (t *transfer) offset(lane uint8, size uint64) (uint64, bool) {
	offset, end := t.addrs[lane%warpSize]+t.delta, uint64(len(t.win.Data))
	return offset, offset&(size-1) == 0 && offset <= end-size
}

// run returns the number of lanes that it served.
//
//go:norace
func (t *transfer) run(f *frame, in *instr) int {
	switch in.op {
	case opLoad:
		d := f.writable(in.d)
		switch {
		case in.size == 8:
			return load[uint64](t, d)
		case in.size == 4 && in.signed:
			return load[int32](t, d)
		case in.size == 4:
			return load[uint32](t, d)
		case in.size == 2 && in.signed:
			return load[int16](t, d)
		case in.size == 2:
			return load[uint16](t, d)
		case in.signed:
			return load[int8](t, d)
		default:
			return load[uint8](t, d)
		}
	case opStore:
		v := &f.regs[in.src[1]]
		switch in.size {
		case 8:
			return store[uint64](t, v)
		case 4:
			return store[uint32](t, v)
		case 2:
			return store[uint16](t, v)
		default:
			return store[uint8](t, v)
		}
	}
	switch in.size {
	case 8:
		return update[uint64](t, f, in)
	case 4:
		return update[uint32](t, f, in)
	default:
		return update[uint16](t, f, in)
	}
}

type word interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | uint64
}

// words views bytes as words of the given size. That is safe because the view ends within the bytes and holds no
// pointers, and because every processor that Weir builds for is little-endian, as a GPU is, and needs no alignment.
func words[T word](b []byte, size uint64) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uint64(len(b))/size)
}

// wordIndex divides an offset by the size of a word. A remainder is rotated into the top bits, so that one
// comparison with the length checks both the bounds and the alignment.
func wordIndex(offset, size uint64) uint64 {
	return bits.RotateLeft64(offset, -bits.TrailingZeros64(size))
}

// recordBytes views one of a window's records as bytes, which is safe as words is. Neighbouring lanes then seldom
// update the same element, which would make each wait for the last.
func recordBytes(record []uint64) []uint8 {
	return unsafe.Slice((*uint8)(unsafe.Pointer(unsafe.SliceData(record))), 8*len(record))
}

// recordBits returns the byte of a record, and the bits in it, that stand for the i-th word.
func recordBits(i, size uint64) (uint64, uint8) {
	return i / (8 / size), uint8(1<<size-1) << (i % (8 / size) * size)
}

//go:norace
//go:nocheckptr
func load[T word](t *transfer, d *column) int {
	size := uint64(unsafe.Sizeof(T(0)))
	data, addrs, delta := words[T](t.win.Data, size), t.addrs, t.delta
	read := recordBytes(t.win.Read)
	if read == nil {
		for n, lane := range t.lanes {
			i := wordIndex(addrs[lane%warpSize]+delta, size)
			if i >= uint64(len(data)) {
				return n
			}
			d[lane%warpSize] = uint64(data[i])
		}
		return len(t.lanes)
	}
	written := recordBytes(t.win.Written)[:len(read)]
	for n, lane := range t.lanes {
		i := wordIndex(addrs[lane%warpSize]+delta, size)
		if i >= uint64(len(data)) {
			return n
		}
		d[lane%warpSize] = uint64(data[i])
		at, own := recordBits(i, size)
		read[at] |= own &^ written[at]
	}
	return len(t.lanes)
}

//go:norace
//go:nocheckptr
func store[T word](t *transfer, v *column) int {
	size := uint64(unsafe.Sizeof(T(0)))
	data, addrs, delta, written := words[T](t.win.Data, size), t.addrs, t.delta, recordBytes(t.win.Written)
	for n, lane := range t.lanes {
		i := wordIndex(addrs[lane%warpSize]+delta, size)
		if i >= uint64(len(data)) {
			return n
		}
		data[i] = T(v[lane%warpSize])
		at, own := recordBits(i, size)
		if written != nil {
			written[at] |= own
		}
	}
	return len(t.lanes)
}

//go:norace
//go:nocheckptr
func update[T word](t *transfer, f *frame, in *instr) int {
	size := uint64(unsafe.Sizeof(T(0)))
	data, d, b, c := words[T](t.win.Data, size), f.writable(in.d), &f.regs[in.src[1]], &f.regs[in.src[2]]
	for n, lane := range t.lanes {
		i := wordIndex(t.addrs[lane]+t.delta, size)
		if i >= uint64(len(data)) {
			return n
		}
		old := uint64(data[i])
		data[i], d[lane] = T(in.scalar(old, b[lane], c[lane])), old
		t.changed = t.changed || uint64(data[i]) != old
		at, own := recordBits(i, size)
		if t.win.Atomic != nil {
			recordBytes(t.win.Atomic)[at] |= own
		}
	}
	return len(t.lanes)
}

// readWord returns the little-endian number in the first eight or fewer bytes of b.
func readWord(b []byte) (v uint64) {
	for i, x := range b {
		v |= uint64(x) << (8 * i)
	}
	return v
}
