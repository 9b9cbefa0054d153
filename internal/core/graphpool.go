package core

import (
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/errs"
)

// GraphPool is graphs that use the same memory for their temporaries, so their
// launches take turns. Every graph is in one, by default alone. The suballocators
// keep the memory, and give it up when the last graph closes. The pool is then over.
type GraphPool struct {
	dev    *Device
	launch sync.Mutex // held for the length of a launch

	mu     sync.Mutex // guards the rest
	graphs int        // that are open, or being captured
	last   Mark       // after every launch, and every capture's start
	held   []func(last Mark)
}

func newGraphPool(d *Device) *GraphPool { return &GraphPool{dev: d, graphs: 1} }

// Pool returns the graph's pool.
func (g *Graph) Pool() *GraphPool { return g.pool }

// enter counts one more graph, in p or else in a new pool.
func (p *GraphPool) enter(d *Device) (*GraphPool, error) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	switch {
	case p == nil || p.graphs == 0:
		return newGraphPool(d), nil
	case p.dev != d:
		return nil, fmt.Errorf("%w: the pool's graphs are on %s, not on %s", errs.ErrWrongDevice, p.dev, d)
	}
	p.graphs++
	return p, nil
}

func (p *GraphPool) leave() {
	var held []func(Mark)
	p.mu.Lock()
	p.graphs--
	if p.graphs == 0 {
		held, p.held = p.held, nil
	}
	last := p.last
	p.mu.Unlock()
	for _, release := range held {
		release(last)
	}
}

// Hold has release called when the last graph closes, with a mark that is after
// every launch. It is for a caller that is capturing one of them.
func (p *GraphPool) Hold(release func(last Mark)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = append(p.held, release)
}

func (p *GraphPool) lastLaunch() Mark {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// advance moves the pool's mark past m, which is after waited.
func (p *GraphPool) advance(waited, m Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last != waited {
		m = p.dev.Latest(p.last, m)
	}
	p.last = m
}

// Latest returns a mark that is after both. The caller must hold no stream's lock.
func (d *Device) Latest(a, b Mark) Mark {
	m, _ := d.After([]Mark{a, b}).Mark() // cannot fail on a closed stream
	return m
}

// Within reports whether the caller is capturing s, which is ordered there after every
// use. A suballocator can then be given the thing at once, to reuse in that capture.
func (u *Uses) Within(s *Stream) bool {
	if s.Capturing() == nil {
		return false
	}
	g, err := s.ownCapture() // another goroutine's could end at any moment
	return g != nil && err == nil &&
		!slices.ContainsFunc(u.graphs, func(user *Graph) bool { return user != g }) &&
		!slices.ContainsFunc(u.Streams(), func(user *Stream) bool { return !s.Follows(user, user.CapturePoint()) })
}
