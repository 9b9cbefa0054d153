package ptx

import "encoding/binary"

// builtins are the functions that the driver supplies. Each is called for one thread, and returns its result.
var builtins = map[string]func(t thread, args [3]uint64) uint64{
	"__assertfail": func(t thread, args [3]uint64) uint64 {
		condition, file := t.text(args[0], maxOutput), t.text(args[1], maxOutput)
		if t.m.fault == nil {
			t.m.stop(Trap, t.w, t.in, 1<<t.lane, "assertion %q failed at line %d of %q", condition, args[2], file)
		}
		return 0
	},
	"vprintf": printf,
}

// maxOutput is the most that one launch prints, as the driver's buffer is by default.
const maxOutput = 1 << 20

// A thread is one lane in a call to a builtin.
type thread struct {
	m    *machine
	w    *warp
	f    *frame
	in   *instr
	lane int
}

func (m *machine) callBuiltin(w *warp, f *frame, in *instr, mask uint32) {
	for ; mask != 0 && m.fault == nil; mask &= mask - 1 {
		lane := lowest(mask)
		var args [3]uint64
		for i, p := range in.call.args[:min(len(in.call.args), len(args))] {
			args[i] = readWord(f.arg(lane, p))
		}
		result := builtins[in.call.callee.name](thread{m, w, f, in, lane}, args)
		for _, p := range in.call.results {
			copy(f.arg(lane, p), binary.LittleEndian.AppendUint64(nil, result))
		}
	}
}

// load reads a word at a generic address, with every check. It gives 0 after a fault.
func (t thread) load(addr uint64, size uint8) uint64 {
	var addrs, data column
	addrs[t.lane] = addr
	in := instr{op: opLoad, size: size, align: size, rest: true, line: t.in.line}
	t.m.accessFor(t.w, t.f, &in, &addrs, &data, 1<<t.lane)
	t.m.steps++
	return data[t.lane]
}

// text reads a C string, up to a limit.
func (t thread) text(addr uint64, limit int) string {
	var s []byte
	for ; len(s) < limit; addr++ {
		c := byte(t.load(addr, 1))
		if c == 0 {
			break
		}
		s = append(s, c)
	}
	return string(s)
}
