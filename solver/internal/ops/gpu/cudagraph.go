package gpu

import (
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/stream"
)

const (
	// minSteps and maxSteps bound the runs that are worth a graph. A W cycle can be far longer.
	minSteps, maxSteps = 3, 1 << 13
	// maxGraphs allows for a first iteration that differs, and for two vectors that take turns.
	maxGraphs = 4
)

// step is a launch or, with no kernel, a copy. Its words are the kernel's
// arguments, or else the copy's destination, source and size.
type step struct {
	kernel        *core.Kernel
	blocks, words int
}

// script is a run of steps, with their words end to end.
type script struct {
	steps []step
	words []uint64
}

type graph struct {
	*stream.Graph
	script
}

// cudaGraph implements ops.CUDAGraph. While it is open, steps gather in kernels.held.
type cudaGraph struct {
	k      *kernels
	graphs []graph // the one that was used last comes last
}

func (k *kernels) NewCUDAGraph() ops.CUDAGraph { return &cudaGraph{k: k} }

func (b *cudaGraph) Begin() {
	if b.k.open == nil {
		b.k.open = b
	}
}

func (b *cudaGraph) End() {
	k := b.k
	if k.open != b {
		return
	}
	if len(k.held.steps) >= minSteps && !k.job.Failed() {
		if g := b.graphOf(k.held); g != nil {
			k.job.Fail(g.Launch(k.job.Stream))
		}
		k.held.steps = k.held.steps[:0]
	}
	k.flush()
}

// graphOf finds or builds the graph of s. It is nil after a failure.
func (b *cudaGraph) graphOf(s script) *stream.Graph {
	job := b.k.job
	for i, g := range b.graphs {
		if slices.Equal(g.steps, s.steps) && slices.Equal(g.words, s.words) {
			b.graphs = append(slices.Delete(b.graphs, i, i+1), g)
			return g.Graph
		}
	}
	job.Fail(b.keep(maxGraphs - 1))
	if job.Failed() {
		return nil
	}
	g, err := s.build(job.Stream.Device())
	job.Fail(err)
	if err == nil {
		b.graphs = append(b.graphs, graph{g, script{slices.Clone(s.steps), slices.Clone(s.words)}})
	}
	return g
}

// build makes the script's graph from nodes. A capture could collide with other libraries.
func (s script) build(d *device.Device) (*stream.Graph, error) {
	var chain core.Chain
	rest := s.words
	for _, step := range s.steps {
		words := rest[:step.words]
		rest = rest[step.words:]
		if step.kernel == nil {
			chain.Copy(words[0], words[1], int(words[2]))
		} else {
			chain.Launch(step.kernel, step.grid(), func(_ int, dst []byte) { words = takeArgument(dst, words) })
		}
	}
	g, err := (*core.Device)(d).NewGraph(&chain)
	return (*stream.Graph)(g), err
}

// keep closes all but the n graphs that were used last.
func (b *cudaGraph) keep(n int) error {
	for len(b.graphs) > n {
		if err := b.graphs[0].Close(); err != nil {
			return err
		}
		b.graphs = slices.Delete(b.graphs, 0, 1)
	}
	return nil
}

func (b *cudaGraph) Close() error { return b.keep(0) }

// queue sends a step to the stream, unless a cudaGraph is open and holds it back.
func (k *kernels) queue(kernel *core.Kernel, blocks int, words ...uint64) {
	k.held.steps = append(k.held.steps, step{kernel, blocks, len(words)})
	k.held.words = append(k.held.words, words...)
	if k.open == nil || len(k.held.steps) > maxSteps {
		k.flush()
	}
}

func (k *kernels) Flush() { k.flush() }

// flush ends any cudaGraph, sends its steps one by one, and reports whether the job can go on.
func (k *kernels) flush() bool {
	if !k.job.Failed() {
		k.job.Fail(k.play(k.held))
	}
	k.open, k.held = nil, script{k.held.steps[:0], k.held.words[:0]}
	return !k.job.Failed()
}

func (k *kernels) play(s script) error {
	for _, step := range s.steps {
		if err := step.send(k.job.Stream, s.words[:step.words]); err != nil {
			return err
		}
		s.words = s.words[step.words:]
	}
	return nil
}
