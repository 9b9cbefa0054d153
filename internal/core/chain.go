package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Chain is work for a graph that is built from nodes, each after the one before.
// Weir's own graphs are made so, as another library's cudaDeviceSynchronize would
// fail during a capture, and spoil it. The zero Chain is empty.
//
// The graph holds its modules open, but no memory: that must outlive it.
type Chain struct {
	nodes   []driver.Node
	modules []*Module
}

// Launch adds a kernel. It calls put for the bytes of each argument.
func (c *Chain) Launch(k *Kernel, g driver.Grid, put func(i int, dst []byte)) {
	c.nodes = append(c.nodes, driver.Node{Function: k.handle, Grid: g, Params: k.pack(nil, put), Offsets: k.offsets})
	if !slices.Contains(c.modules, k.module) {
		c.modules = append(c.modules, k.module)
	}
}

// Copy adds a copy between ranges of device or pinned memory that do not overlap.
func (c *Chain) Copy(dst, src uint64, size int) {
	if size != 0 {
		c.nodes = append(c.nodes, driver.Node{Dst: dst, Src: src, Size: size})
	}
}

// NewGraph builds the graph of a chain.
func (d *Device) NewGraph(c *Chain) (*Graph, error) {
	if err := d.NeedGPU("graphs"); err != nil {
		return nil, err
	}
	if err := d.Retain(graphsHold); err != nil {
		return nil, err
	}
	g := &Graph{dev: d, pool: newGraphPool(d)}
	var err error
	for i := 0; i < len(c.modules) && err == nil; i++ {
		err = c.modules[i].holdFor(g)
	}
	if err == nil {
		g.exec, err = d.gpu.NewGraph(c.nodes)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("building a graph: %w", err), g.Close())
	}
	return g, nil
}

// holdFor keeps m loaded until g has closed and finished.
func (m *Module) holdFor(g *Graph) error {
	m.life.RLock()
	defer m.life.RUnlock()
	switch {
	case m.closed:
		return errModuleClosed
	case m.dev != g.dev:
		return fmt.Errorf("%w: the module is on %s, not on %s", errs.ErrWrongDevice, m.dev, g.dev)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uses.graphs = append(slices.DeleteFunc(m.uses.graphs, (*Graph).finished), g)
	return nil
}
