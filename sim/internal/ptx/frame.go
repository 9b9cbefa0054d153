package ptx

import (
	"bytes"
	"cmp"
	"encoding/binary"
)

const maxCallDepth = 1024

// A frame holds the registers and local memory of the lanes that entered a function together.
type frame struct {
	fn    *function
	regs  []column
	preds []uint32
	// uniform marks the columns that are known to hold one value in every lane. A step on those alone is done once.
	uniform []bool
	local   []byte // for each lane in turn, its .local and then its .param variables

	caller *frame
	site   int32 // of the call, in the caller
	depth  int
	blame  int32  // in a library's function, the line of the call from outside it, which reports name; otherwise 0
	lanes  uint32 // that have not yet left
	filled uint64 // the block for which its inputs were last filled
}

func (f *frame) test(p pred) uint32 { return f.preds[p.index] ^ p.flip }

func (f *frame) set(p pred, mask, v uint32) {
	r := &f.preds[p.index]
	*r ^= (*r ^ v ^ p.flip) & mask
}

func (f *frame) locals(lane int) []byte {
	return f.local[lane*(f.fn.localBytes+f.fn.argBytes):][:f.fn.localBytes]
}

func (f *frame) args(lane int) []byte {
	return f.local[lane*(f.fn.localBytes+f.fn.argBytes)+f.fn.localBytes:][:f.fn.argBytes]
}

func (f *frame) arg(lane int, p Param) []byte { return f.args(lane)[p.Offset:][:p.Size] }

func newFrame(fn *function) *frame {
	f := &frame{
		fn: fn, regs: make([]column, fn.columns), preds: make([]uint32, fn.preds), uniform: make([]bool, fn.columns),
		local: make([]byte, warpSize*(fn.localBytes+fn.argBytes)),
	}
	f.preds[pred{}.index] = allLanes
	f.uniform[0] = true
	for _, in := range fn.fixed {
		f.uniform[in.slot] = in.kind == inputConstant
		for lane := range uint(warpSize) {
			v := in.value
			switch in.kind {
			case inputLane:
				v = uint64(lane)
			case inputLaneMask:
				v = v&1*lowBits(lane) | v>>1&1<<lane | v>>2*(allLanes&^lowBits(lane+1))
			}
			f.regs[in.slot][lane] = v
		}
	}
	return f
}

// enter starts lanes on a function.
//
//go:norace
func (m *machine) enter(w *warp, fn *function, lanes uint32, caller *frame) *frame {
	var f *frame
	if spare := m.spare[fn.index]; len(spare) > 0 {
		f, m.spare[fn.index] = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		f = newFrame(fn)
	}
	f.caller, f.lanes, f.depth, f.blame = caller, lanes, 0, 0
	if caller != nil {
		f.depth = caller.depth + 1
	}
	if len(f.local) > 0 {
		poison(f.local)
	}
	if f.filled != m.serial {
		f.filled = m.serial
		for i := range fn.perBlock {
			in := &fn.perBlock[i]
			f.spread(in.slot, m.blockInput(in))
		}
	}
	for _, in := range fn.perUse {
		c, first := &f.regs[in.slot], uint64(w.index*warpSize)
		switch {
		case in.kind == inputWarp:
			f.spread(in.slot, uint64(w.index))
		case in.kind == inputFrame:
			f.spread(in.slot, uint64(f.depth+1)<<frameShift)
		case in.value == 0 && m.Block[1]*m.Block[2] == 1:
			for i := range c {
				c[i] = first + uint64(i)
			}
		default:
			for i := range c {
				c[i] = uint64(coordinates(first+uint64(i), m.Block)[in.value])
			}
		}
	}
	w.park(f, 0, lanes, ready)
	return f
}

// spread sets every lane of a column.
//
//go:norace
func (f *frame) spread(s slot, v uint64) {
	c := &f.regs[s]
	if f.uniform[s] && c[0] == v {
		return
	}
	f.uniform[s] = true
	for i := 0; i < warpSize; i += 4 {
		c[i], c[i+1], c[i+2], c[i+3] = v, v, v, v
	}
}

// writable returns a column that is about to be written lane by lane.
func (f *frame) writable(s slot) *column {
	f.uniform[s] = false
	return &f.regs[s]
}

func (f *frame) uniformOperands(in *instr) bool {
	return f.uniform[in.src[0]] && f.uniform[in.src[1]] && f.uniform[in.src[2]]
}

//go:norace
func (m *machine) blockInput(in *input) uint64 {
	switch in.kind {
	case inputBlockDim:
		return uint64(m.Block[in.value])
	case inputGridDim:
		return uint64(m.Grid[in.value])
	case inputBlockIndex:
		return uint64(m.index[in.value])
	case inputDynamicShared:
		return uint64(m.SharedBytes)
	case inputTotalShared:
		return uint64(m.SharedBytes + m.kernel.sharedBytes)
	}
	t := sized(kindBits, 8*uint(in.size))
	if in.sign {
		t.kind = kindSigned
	}
	return t.extend(readWord(m.params.Data[in.value:][:in.size]))
}

// leave takes lanes out of a frame, which is used again once it has none.
//
//go:norace
func (m *machine) leave(f *frame, lanes uint32) {
	if f.lanes &^= lanes; f.lanes == 0 {
		m.spare[f.fn.index] = append(m.spare[f.fn.index], f)
	}
}

// call runs the call at pc, which may lead different lanes to different functions.
func (m *machine) call(w *warp, f *frame, pc int32, mask uint32) {
	in := &f.fn.code[pc]
	for mask != 0 {
		callee, lanes := in.call.callee, mask
		if callee == nil {
			addrs := &f.regs[in.src[0]]
			addr := addrs[lowest(mask)]
			lanes = mask & addrs.equalTo(addr, b64.mask())
			if i := addr - spaceCode.base(); i < uint64(len(m.prog.functions)) {
				callee = m.prog.functions[i]
			}
			if callee == nil || callee.entry || callee.code == nil || !in.call.fits(callee) {
				m.stop(IllegalAddress, w, in, lanes, "%#x is not the address of a function that takes these arguments", addr)
				return
			}
		}
		switch {
		case callee.code == nil:
			m.callBuiltin(w, f, in, lanes)
			w.park(f, pc+1, lanes, ready)
			return
		case f.depth+1 == maxCallDepth || (f.depth+1)*(callee.localBytes+callee.argBytes) > 2*maxLocalBytes:
			m.stop(IllegalAddress, w, in, lanes, "the stack overflows in a call to %s, %d deep", callee.name, f.depth+1)
			return
		}
		inner := m.enter(w, callee, lanes, f)
		inner.site = pc
		if callee.library {
			inner.blame = cmp.Or(f.blame, in.line)
		}
		m.copyArgs(inner, callee.params, f, in.call.args, lanes)
		mask &^= lanes
	}
}

func (m *machine) returnFrom(w *warp, f *frame, lanes uint32) {
	m.copyArgs(f.caller, f.caller.fn.code[f.site].call.results, f, f.fn.results, lanes)
	w.park(f.caller, f.site+1, lanes, ready)
	m.leave(f, lanes)
}

//go:norace
func (m *machine) copyArgs(to *frame, toPlaces []Param, from *frame, fromPlaces []Param, lanes uint32) {
	for i, place := range toPlaces {
		for _, lane := range m.list(lanes) {
			copy(to.arg(int(lane), place), from.arg(int(lane), fromPlaces[i]))
		}
	}
}

// poisonWord is a NaN as a float32 and, doubled, as a float64, and far out of range as an index.
const poisonWord = 0x7ff7dead

var poisonPage = bytes.Repeat(binary.LittleEndian.AppendUint32(nil, poisonWord), 1024)

//go:norace
func poison(b []byte) {
	for len(b) > 0 {
		b = b[copy(b, poisonPage):]
	}
}
