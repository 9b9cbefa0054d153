package cuda

import (
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

// Capturing implements driver.GPU. The legacy stream counts as capturing while
// any blocking stream is, since it cannot be used then.
func (b *Backend) Capturing(s driver.Stream) (capturing bool, err error) {
	err = b.do(plain, func(f *frame) error {
		r := b.raw(f, StreamIsCapturing, uintptr(s), f.result(0))
		capturing = r == StreamCaptureImplicit || f.out[0] != CaptureStatusNone
		if capturing {
			return nil
		}
		return b.check(f, StreamIsCapturing, r)
	})
	return capturing, err
}

// BeginCapture implements driver.GPU.
func (b *Backend) BeginCapture(s driver.Stream) error {
	return b.run(plain, StreamBeginCapture, uintptr(s), CaptureModeThreadLocal)
}

// EndCapture implements driver.GPU.
func (b *Backend) EndCapture(s driver.Stream) (driver.Graph, error) {
	var exec uint64
	ended := false
	end := func(f *frame) error {
		err := b.call(f, StreamEndCapture, uintptr(s), f.result(1))
		ended = err == nil
		if !ended {
			return err
		}
		graph := uintptr(f.out[1])
		if graph == 0 { // the only sign of a spoilt capture that the header promises
			return b.check(f, StreamEndCapture, StreamCaptureInvalidated)
		}
		defer b.undo(f, GraphDestroy, graph)
		exec, err = b.get(f, GraphInstantiateWithFlags, graph, 0)
		return err
	}
	err := b.do(relaxed, end)
	if !ended {
		b.abandonCapture(s)
	}
	return driver.Graph(exec), err
}

// abandonCapture takes s out of capture if a failed call left it there. It has
// no error of its own: its caller reports the one that led here.
func (b *Backend) abandonCapture(s driver.Stream) {
	_ = b.do(releasing, func(f *frame) error {
		b.raw(f, StreamIsCapturing, uintptr(s), f.result(0))
		if f.out[0] != CaptureStatusNone && b.raw(f, StreamEndCapture, uintptr(s), f.result(1)) == Success && f.out[1] != 0 {
			b.undo(f, GraphDestroy, uintptr(f.out[1]))
		}
		return nil
	})
}

// LaunchGraph implements driver.GPU.
func (b *Backend) LaunchGraph(g driver.Graph, s driver.Stream) error {
	return b.run(plain, GraphLaunch, uintptr(g), uintptr(s))
}

// DestroyGraph implements driver.GPU.
func (b *Backend) DestroyGraph(g driver.Graph) error {
	return b.run(relaxed|releasing, GraphExecDestroy, uintptr(g))
}

// NewGraph implements driver.GPU.
func (b *Backend) NewGraph(chain []driver.Node) (driver.Graph, error) {
	var exec uint64
	err := b.do(relaxed, func(f *frame) (err error) {
		exec, err = b.build(f, func(graph uintptr) (err error) {
			var last uint64
			for i := 0; i < len(chain) && err == nil; i++ {
				if n := &chain[i]; n.Function != 0 {
					last, err = b.addKernel(f, graph, last, n)
				} else {
					last, err = b.addCopy(f, graph, last, oneRow(n.Dst, n.Src, n.Size))
				}
			}
			return err
		})
		return err
	})
	return driver.Graph(exec), err
}

// build returns the executable form of a graph to which fill adds the nodes.
func (b *Backend) build(f *frame, fill func(graph uintptr) error) (exec uint64, err error) {
	graph, err := b.get(f, GraphCreate, 0)
	if err != nil {
		return 0, err
	}
	defer b.undo(f, GraphDestroy, uintptr(graph))
	if err := fill(uintptr(graph)); err != nil {
		return 0, err
	}
	return b.get(f, GraphInstantiateWithFlags, uintptr(graph), 0)
}

// dependsOn returns a list of the node, or an empty one for zero.
func (f *frame) dependsOn(node uint64) (list, count uintptr) {
	if node == 0 {
		return 0, 0
	}
	f.out[1] = node
	return hostmem.Addr(&f.out[1]), 1
}

func (b *Backend) addKernel(f *frame, graph uintptr, after uint64, n *driver.Node) (node uint64, err error) {
	params, err := f.arguments(n.Params, n.Offsets)
	if err != nil {
		return 0, err
	}
	g := n.Grid
	f.kernel = KernelNode{
		Function: uint64(n.Function), Params: uint64(params), SharedBytes: g.SharedBytes,
		GridX: g.Blocks[0], GridY: g.Blocks[1], GridZ: g.Blocks[2],
		BlockX: g.Threads[0], BlockY: g.Threads[1], BlockZ: g.Threads[2],
	}
	list, count := f.dependsOn(after)
	return b.get(f, GraphAddKernelNode, graph, list, count, hostmem.Addr(&f.kernel))
}

func (b *Backend) addCopy(f *frame, graph uintptr, after uint64, c driver.Copy2D) (node uint64, err error) {
	f.copy3D = Memcpy3D{
		SrcType: MemoryUnified, Src: c.Src, DstType: MemoryUnified, Dst: c.Dst,
		Width: uint64(c.Width), Height: uint64(c.Height), Depth: 1,
	}
	if c.Height > 1 { // one row needs no pitch, and may be longer than any
		f.copy3D.SrcPitch, f.copy3D.DstPitch = uint64(c.SrcPitch), uint64(c.DstPitch)
	}
	list, count := f.dependsOn(after)
	return b.get(f, GraphAddMemcpyNode, graph, list, count, hostmem.Addr(&f.copy3D), b.context)
}
