package machine

// Graphs.
//
// An executable graph divides its nodes into branches, each a chain. The first runs
// on the stream that launches it, and each other on a stream of the graph's own.
// So branches run in any order, and the detector finds races between them as it
// does between streams.

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/race"
)

type node struct {
	task
	after  []int // earlier nodes
	branch int   // in an executable graph
}

type graph struct {
	context *context
	nodes   []node
	// The rest is an executable graph's.
	branches []*stream // the first is a place for the stream of a launch
	last     edge      // it runs after its last launch
}

// An edge is a place to wait for, as both the scheduler and the detector know it.
type edge struct {
	point point
	order race.Point
}

func (s *stream) edge() edge { return edge{s.end(), s.line.Now()} }

// follow makes s's later work wait for e.
func (m *Machine) follow(s *stream, e edge) {
	s.line.Join(e.order)
	m.enqueue(s, task{}, nil, e.point)
}

func (c *call) graphCreate() cuda.Result {
	if uint32(c.args[1]) != 0 {
		return cuda.InvalidValue
	}
	return c.graphs.create(c, &graph{context: c.context})
}

// addNode does what is common to the cuGraphAdd functions. A node's handle is its graph's
// with the node's number, from 1, above it.
func (c *call) addNode(work func() (task, cuda.Result)) cuda.Result {
	const numberShift = 44
	g := c.graphs.find(c, 1)
	if g == nil {
		return cuda.InvalidHandle
	}
	if c.args[4] == 0 || c.args[2] == 0 && c.args[3] != 0 {
		return cuda.InvalidValue
	}
	var after []int
	for _, handle := range hostmem.Slice[uint64](c.word(2), int(c.args[3])) {
		i := int(handle>>numberShift) - 1
		if handle%(1<<numberShift) != c.word(1) || i < 0 || i >= len(g.nodes) || slices.Contains(after, i) {
			return cuda.InvalidValue
		}
		after = append(after, i)
	}
	t, r := work()
	if r != cuda.Success {
		return r
	}
	t.captured = c.detector.Here()
	g.nodes = append(g.nodes, node{task: t, after: after})
	return put(c, 0, c.word(1)|uint64(len(g.nodes))<<numberShift)
}

func (c *call) addKernelNode() cuda.Result {
	return c.addNode(func() (task, cuda.Result) {
		p, _ := get[cuda.KernelNode](c, 4)
		return c.kernelTask(c.context, p, nil)
	})
}

// addMemcpyNode takes only one layer at unified addresses with no offsets, as Weir gives them.
func (c *call) addMemcpyNode() cuda.Result {
	return c.addNode(func() (task, cuda.Result) {
		p, _ := get[cuda.Memcpy3D](c, 4)
		x := c.liveContext(5)
		if x == nil {
			return task{}, cuda.InvalidContext
		}
		if p.DstType != cuda.MemoryUnified || p.SrcType != cuda.MemoryUnified || p.DstX|p.DstY|p.DstZ|p.SrcX|p.SrcY|p.SrcZ != 0 ||
			p.Width == 0 || p.Height == 0 || p.Depth != 1 {
			return task{}, cuda.InvalidValue
		}
		t := c.newTransfer(x, x, rows{p.Dst, p.DstPitch, p.Width, p.Height}, rows{p.Src, p.SrcPitch, p.Width, p.Height})
		if t == nil {
			return task{}, cuda.InvalidValue
		}
		return t.task(), cuda.Success
	})
}

func (c *call) graphInstantiate() cuda.Result {
	from := c.graphs.find(c, 1)
	if from == nil {
		return cuda.InvalidHandle
	}
	g := &graph{context: from.context, nodes: slices.Clone(from.nodes), branches: []*stream{nil}}
	var tails []int // the last node of each branch
	for i := range g.nodes {
		n := &g.nodes[i]
		n.branch = slices.IndexFunc(tails, func(tail int) bool { return slices.Contains(n.after, tail) })
		if n.branch < 0 {
			n.branch, tails = len(tails), append(tails, 0)
		}
		tails[n.branch] = i
	}
	for i := 1; i < len(tails); i++ {
		g.branches = append(g.branches, c.newStream(g.context, fmt.Sprintf("branch %d of a graph", i+1), false, c.detector.Here()))
	}
	return c.execs.create(c, g)
}

func (c *call) graphExecDestroy() cuda.Result {
	g := c.execs.find(c, 0)
	if g == nil {
		return cuda.InvalidHandle
	}
	for _, s := range g.branches[1:] {
		c.detector.Retire(s.line)
	}
	return c.execs.destroy(c)
}

func (c *call) graphLaunch() cuda.Result {
	g := c.execs.find(c, 0)
	if g == nil {
		return cuda.InvalidHandle
	}
	s, r := c.streamForWork(1)
	switch {
	case s == nil:
		return r
	case s.capture != nil:
		return c.spoil(s.capture, cuda.StreamCaptureUnsupported, "cannot be captured")
	case g.context != s.context:
		return c.refuse(race.WrongContext, cuda.InvalidContext, "launched a graph of %v on %s", g.context, s.name)
	}
	here := c.detector.Here()
	g.branches[0] = s
	c.follow(s, g.last)
	for _, branch := range g.branches[1:] {
		c.follow(branch, s.edge())
	}
	ends := make([]edge, len(g.nodes))
	for i, n := range g.nodes {
		on := g.branches[n.branch]
		for _, earlier := range n.after {
			if g.nodes[earlier].branch != n.branch {
				c.follow(on, ends[earlier])
			}
		}
		c.enqueue(on, n.task, here)
		ends[i] = on.edge()
	}
	for _, branch := range g.branches[1:] {
		c.follow(s, branch.edge())
	}
	g.last = s.edge()
	return cuda.Success
}
