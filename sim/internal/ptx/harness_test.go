package ptx

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim/internal/ptx/ptxtest"
)

const (
	windowBytes = 64 << 10
	bufferApart = 1 << 32
)

// buffers is a Memory that maps each buffer, in place, far from the others.
type buffers struct {
	windows map[uint64]*Window
	count   uint64
	record  bool
}

func (b *buffers) Window(addr uint64) *Window { return b.windows[addr&^(windowBytes-1)] }

func (b *buffers) add(data []byte) uint64 {
	if b.windows == nil {
		b.windows = map[uint64]*Window{}
	}
	b.count++
	base := b.count * bufferApart
	for at := 0; at < len(data); at += windowBytes {
		w := &Window{Base: base + uint64(at), Data: data[at:min(at+windowBytes, len(data))]}
		n := (len(w.Data) + 63) / 64
		if b.record {
			w.Read, w.Written, w.Atomic = make([]uint64, n), make([]uint64, n), make([]uint64, n)
		}
		b.windows[w.Base] = w
	}
	return base
}

// A job is a kernel with its arguments in place.
type job struct {
	Launch
	kernel *Kernel
	params []byte
	memory *buffers
	report Report // of the last run
}

func (j *job) run() ([]Hazard, error) {
	report, err := j.kernel.Run(j.Launch, j.params, j.memory)
	if report == nil {
		return nil, err
	}
	defer report.Close()
	j.report = *report
	return report.Hazards, err
}

func prepare(t testing.TB, l ptxtest.Launch, detect bool) *job {
	t.Helper()
	m, err := Parse(l.PTX, false)
	require.NoError(t, err)
	k := m.Kernel(l.Kernel)
	require.NotNil(t, k, l.Kernel)
	j := &job{
		Launch: Launch{Grid: l.Grid, Block: l.Block, SharedBytes: l.SharedBytes, Detect: detect},
		kernel: k, params: make([]byte, k.ParamBytes()), memory: &buffers{record: detect},
	}
	require.Len(t, l.Args, len(k.Params()))
	for i, p := range k.Params() {
		value := l.Args[i].Bytes
		if l.Args[i].Buffer {
			value = binary.LittleEndian.AppendUint64(nil, j.memory.add(value))
		}
		require.Len(t, value, p.Size, "argument %d", i)
		copy(j.params[p.Offset:], value)
	}
	return j
}

func (j *job) mustRun(t testing.TB) {
	t.Helper()
	hazards, err := j.run()
	require.NoError(t, err)
	require.Empty(t, hazards)
}

const header = ".version 8.0\n.target sm_70\n.address_size 64\n"

// wrap makes a module of some declarations and the body of a kernel, k. In the body %rd0 points to a buffer, %r0 is
// the thread's index, %rd9 points to the thread's own 64-bit word of the buffer, and the first line is bodyLine.
func wrap(declarations, body string) string {
	return header + strings.ReplaceAll(declarations, "\n", " ") + "\n" +
		".entry k(.param .u64 buffer) { .reg .pred %p<10>; .reg .b16 %h<10>; .reg .b32 %r<10>; .reg .b64 %rd<10>;" +
		"ld.param.u64 %rd0, [buffer]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd9, %r0, 8, %rd0;\n" + body + "\n}\n"
}

const bodyLine = 6

// snippet prepares one block of a wrapped kernel, and returns its buffer too, which has a word for each thread.
func snippet(t testing.TB, threads int, declarations, body string) (*job, []uint64) {
	t.Helper()
	buffer := make([]uint64, threads)
	return prepare(t, ptxtest.Launch{
		PTX: wrap(declarations, body), Kernel: "k", Grid: ptxtest.Line(1), Block: ptxtest.Line(threads),
		Args: []ptxtest.Arg{ptxtest.Buffer(buffer)},
	}, true), buffer
}
