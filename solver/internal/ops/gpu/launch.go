package gpu

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/stream"
)

const (
	threads   = 256 // THREADS in common.cuh
	warpShift = 5
	warp      = 1 << warpShift
	// itemsPerThread spreads a vector kernel's fixed cost, such as its reduction.
	itemsPerThread = 4
)

// launch gathers a kernel's arguments, in the order of its parameters. Each takes
// a whole number of words, laid out as the struct of the same name in the CUDA source.
type launch struct {
	k      *kernels
	module int
	name   string
	blocks int
	words  []uint64
}

// kernel starts a launch. Nothing else may be launched until its run.
func (k *kernels) kernel(name string, blocks int) *launch {
	k.next = launch{k, doubleModule, name, blocks, k.next.words[:0]}
	return &k.next
}

// of takes the kernel from the module for v's precision.
func (l *launch) of(v ops.Vec) *launch {
	if v.Type.Single() {
		l.module = singleModule
	}
	return l
}

// overItems starts the launch of a kernel that strides over n items, and takes n first.
func (k *kernels) overItems(name string, n int) *launch {
	return k.kernel(name, ceilDiv(n, threads*itemsPerThread)).size(n)
}

// overTeams starts the launch of a kernel that gives each of n rows 2^shift threads, and takes Rows first.
func (k *kernels) overTeams(name string, n, shift int) *launch {
	return k.kernel(name, ceilDiv(n, threads>>shift)).pair(n, shift)
}

// overRows starts the launch of a kernel that takes Rows and a Matrix first.
func (k *kernels) overRows(name string, a ops.Matrix) *launch {
	return k.overTeams(name, a.Rows, teamShift(meanLen(a))).matrix(a)
}

// overGraph starts the launch of a kernel that takes Rows and a Graph first.
func (k *kernels) overGraph(name string, g ops.Graph) *launch {
	return k.overTeams(name, g.Rows, teamShift(meanLen(g.Matrix))).graph(g)
}

// teamShift gives a thread between four and eight of a row's entries, or more once a row fills a warp.
func teamShift(entries int) int { return min(bits.Len(uint(entries/8)), warpShift) }

func meanLen(a ops.Matrix) int { return ceilDiv(a.Columns.Len, max(a.Rows, 1)) }
func ceilDiv(a, b int) int     { return (a + b - 1) / b }

func (l *launch) word(w uint64) *launch {
	l.words = append(l.words, w)
	return l
}

func (l *launch) size(n int) *launch        { return l.word(uint64(min(n, math.MaxInt32))) }
func (l *launch) pair(a, b int) *launch     { return l.word(uint64(a) | uint64(b)<<32) }
func (l *launch) num(v float64) *launch     { return l.word(math.Float64bits(v)) }
func (l *launch) ptr(p device.Ptr) *launch  { return l.word(uint64(p)) }
func (l *launch) ints(v ops.Ints) *launch   { return l.ptr(v.Ptr) }
func (l *launch) mark(m ops.Mark) *launch   { return l.word(uint64(m)) }
func (l *launch) block(b ops.Block) *launch { return l.pair(b.Rows(), b.Cols()) }

func (l *launch) coef(c ops.Coef) *launch {
	return l.num(real(c.K)).num(imag(c.K)).word(uint64(c.Num)).word(uint64(c.Den))
}

func (l *launch) flag(b bool) *launch {
	if b {
		return l.word(1)
	}
	return l.word(0)
}

func (l *launch) vecs(vs ...ops.Vec) *launch {
	for _, v := range vs {
		l.ptr(v.Ptr)
	}
	return l
}

func (l *launch) matrix(a ops.Matrix) *launch {
	return l.ints(a.Offsets).ints(a.Columns).vecs(a.Values)
}

func (l *launch) graph(g ops.Graph) *launch {
	return l.matrix(g.Matrix).vecs(g.Diagonal).ptr(g.Marks).size(g.DenseRow)
}

// reduce runs a kernel whose last parameter is Totals, with those going to dst and the places after it.
func (l *launch) reduce(dst ops.Scalar) {
	l.blocks = min(max(l.blocks, 1), maxPartials)
	l.vecs(dst.Vec(), l.k.partials, l.k.tickets).run()
}

func (l *launch) run() {
	job := l.k.job
	if l.blocks == 0 || job.Failed() {
		return
	}
	kernel, err := l.k.entry(l.module, l.name, len(l.words))
	if err != nil {
		job.Fail(err)
		return
	}
	l.k.queue(kernel, l.blocks, l.words...)
}

func (s step) send(to *stream.Stream, words []uint64) error {
	if s.kernel == nil {
		return to.Copy(device.Ptr(words[0]), device.Ptr(words[1]), int(words[2]))
	}
	return (*core.Stream)(to).LaunchPacked(s.kernel, s.grid(), func(_ int, dst []byte) { words = takeArgument(dst, words) })
}

func (s step) grid() driver.Grid {
	return driver.Grid{Blocks: [3]uint32{uint32(s.blocks), 1, 1}, Threads: [3]uint32{threads, 1, 1}}
}

// takeArgument fills dst from the first of words, and returns the rest.
func takeArgument(dst []byte, words []uint64) []uint64 {
	copy(dst, hostmem.Bytes(words))
	return words[ceilDiv(len(dst), 8):]
}

// entry finds a kernel, loading its module if need be, and checks that it takes so many words.
func (k *kernels) entry(which int, name string, words int) (*core.Kernel, error) {
	m := &k.modules[which]
	if kernel, ok := m.entries[name]; ok {
		return kernel, nil
	}
	if m.Module == nil {
		loaded, err := (*core.Device)(k.job.Stream.Device()).SharedPTX([...]string{doublePTX, singlePTX, complexPTX, bordersPTX}[which])
		if err != nil {
			return nil, err
		}
		*m = module{loaded, map[string]*core.Kernel{}}
	}
	kernel, err := m.Kernel(name)
	if err != nil {
		return nil, err
	}
	want := 0
	for _, p := range kernel.Params() {
		want += ceilDiv(p.Size, 8)
	}
	if words != want {
		return nil, fmt.Errorf("kernel %s takes %d words of arguments, not %d", name, want, words)
	}
	m.entries[name] = kernel
	return kernel, nil
}
