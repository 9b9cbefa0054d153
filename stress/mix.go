package stress

import (
	"errors"
	"slices"
	"sync"

	"github.com/weir/weir/stream"
)

const (
	mixStreams = 16
	mixBlocks  = 256 // the most that are live, over all goroutines
	mixGraphs  = 2   // the most that each goroutine keeps open
)

// A mix is one goroutine's random program, on its share of the streams.
type mix struct {
	*worker
	lanes     []lane
	room      int // for blocks
	blocks    []*held
	graphs    []*replay
	callbacks sync.WaitGroup
}

// A lane is a place for a stream, which a new one takes now and then.
type lane struct {
	*stream.Stream
	capturable bool
}

type held struct {
	*block
	shared bool // another stream may still be reading it, so it is not written again
}

// A replay is a graph that gives a block a pattern, through scratch of its own.
type replay struct {
	*stream.Graph
	target  *block
	pattern [4]byte
	scratch *block
	freed   bool // scratch was, during the capture
}

// actions has each kind of operation as often as its weight.
var actions = slices.Concat(
	weight(26, (*mix).add), weight(26, (*mix).remove), weight(6, (*mix).churn), weight(3, (*mix).clone),
	weight(6, (*mix).rewrite), weight(8, (*mix).inspect), weight(8, (*mix).handOver), weight(6, (*mix).share),
	weight(3, (*mix).turnOver), weight(2, (*mix).sync), weight(1, (*mix).trimSome), weight(2, (*mix).freeInCallback),
	weight(1, (*mix).capture), weight(2, (*mix).launch),
)

func weight(n int, action func(*mix)) []func(*mix) { return slices.Repeat([]func(*mix){action}, n) }

// mixOn shares the streams among some goroutines. The first is the default stream.
func mixOn(t *trial, goroutines int) {
	t.spawn(goroutines, func(w *worker) {
		m := &mix{worker: w, room: mixBlocks / goroutines, lanes: make([]lane, mixStreams/goroutines)}
		for i := range m.lanes {
			m.open(i)
		}
		for m.next() {
			actions[m.IntN(len(actions))](m)
		}
		for len(m.graphs) > 0 {
			m.closeGraph()
		}
		for len(m.blocks) > 0 {
			m.remove()
		}
		m.callbacks.Wait()
		for _, l := range m.lanes {
			m.close("a stream", l)
		}
	})
}

func (m *mix) open(i int) {
	switch {
	case i == 0 && m.index == 0:
		m.lanes[i] = lane{stream.Default(m.dev), false}
	case m.oneIn(8):
		m.lanes[i] = lane{m.newStream(stream.Blocking()), false}
	default:
		m.lanes[i] = lane{m.newStream(), !m.dev.Info().Host}
	}
}

func (m *mix) anyLane() lane { return m.lanes[m.IntN(len(m.lanes))] }

// anyBlock returns a block whose home is open, or nil if there are no blocks.
func (m *mix) anyBlock() *held {
	if len(m.blocks) == 0 {
		return nil
	}
	b := m.blocks[m.IntN(len(m.blocks))]
	m.rehome(b.block)
	return b
}

func (m *mix) rehome(b *block) {
	if !slices.ContainsFunc(m.lanes, func(l lane) bool { return l.Stream == b.home }) {
		m.move(b, m.anyLane().Stream)
	}
}

// takeBlock is for freeing, so the block's home may be closed.
func (m *mix) takeBlock() *block {
	if len(m.blocks) == 0 {
		return nil
	}
	i := m.IntN(len(m.blocks))
	b := m.blocks[i]
	m.blocks = slices.Delete(m.blocks, i, i+1)
	return b.block
}

// keep holds on to a new block. It frees another if there is no room, or the new one was refused.
func (m *mix) keep(b *block) {
	if b == nil || len(m.blocks) >= m.room {
		m.remove()
	}
	if b != nil {
		m.blocks = append(m.blocks, &held{block: b})
	}
}

func (m *mix) add() { m.keep(m.written(m.anySize(), m.anyLane().Stream)) }

func (m *mix) remove() {
	b := m.takeBlock()
	if b != nil && !m.oneIn(4) {
		m.rehome(b)
		m.check(b)
	}
	m.free(b)
}

// churn frees a block that no work has used.
func (m *mix) churn() { m.free(m.allocate(m.anySize(), m.anyLane().Stream)) }

func (m *mix) clone() {
	if from := m.anyBlock(); from != nil {
		b := m.allocate(from.Size, from.home)
		if b != nil {
			b.pattern = from.pattern
			m.ok("copying", b.home.Copy(b.Ptr, from.Ptr, b.Size))
		}
		m.keep(b)
	}
}

func (m *mix) rewrite() {
	if b := m.anyBlock(); b != nil && !b.shared {
		m.write(b.block)
	}
}

func (m *mix) inspect() {
	if b := m.anyBlock(); b != nil {
		m.check(b.block)
	}
}

func (m *mix) handOver() {
	if b := m.anyBlock(); b != nil {
		m.move(b.block, m.anyLane().Stream)
	}
}

// share reads a block on a second stream.
func (m *mix) share() {
	b, s := m.anyBlock(), m.anyLane().Stream
	if b == nil || !m.ok("waiting for another stream", s.Wait(b.home)) {
		return
	}
	m.checkOn(b.block, s)
	m.declareUse(b.block, s)
	b.shared = true
}

func (m *mix) turnOver() {
	i := m.IntN(len(m.lanes))
	m.close("a stream", m.lanes[i])
	m.open(i)
}

func (m *mix) sync() { m.ok("waiting for a stream", m.anyLane().Sync(m.ctx)) }

func (m *mix) trimSome() { m.trim(m.IntN(2) * m.IntN(4*maxSize)) }

// freeInCallback frees a block from another goroutine, whatever its home is doing by then.
func (m *mix) freeInCallback() {
	b := m.takeBlock()
	if b == nil {
		return
	}
	m.rehome(b)
	m.check(b)
	m.callbacks.Add(1)
	callback := func(err error) {
		defer m.callbacks.Done()
		m.ok("waiting for a callback", err)
		m.free(b)
	}
	if err := b.home.AfterFunc(callback); err != nil {
		callback(err)
	}
}

// capture makes a graph that allocates and frees, if the resource allows that.
func (m *mix) capture() {
	if len(m.graphs) == mixGraphs {
		m.closeGraph()
	}
	l := m.anyLane()
	if !l.capturable {
		return
	}
	g := &replay{target: m.written(m.anySize(), l.Stream), pattern: m.newPattern()}
	if g.target == nil {
		return
	}
	var err error
	g.Graph, err = l.Capture(func() error { m.record(g); return nil })
	m.ok("capturing", err)
	m.graphs = append(m.graphs, g)
}

func (m *mix) record(g *replay) {
	s, size := g.target.home, g.target.Size
	b, err := m.resource.Allocate(size, s)
	if !errors.Is(err, stream.ErrCapturing) {
		g.scratch = m.accept(b, size, s, err)
	}
	if g.scratch == nil {
		m.fill(&block{g.target.Block, g.pattern, s})
		return
	}
	m.fill(&block{b, g.pattern, s})
	m.ok("copying", s.Copy(g.target.Ptr, b.Ptr, size))
	// The scratch stays claimed: nobody may be given it until the graph closes.
	if err := m.resource.Free(b, s); !errors.Is(err, stream.ErrCapturing) {
		g.freed = m.ok("freeing during a capture", err)
	}
}

func (m *mix) launch() {
	if len(m.graphs) == 0 {
		return
	}
	g := m.graphs[m.IntN(len(m.graphs))]
	m.move(g.target, m.anyLane().Stream)
	m.write(g.target)
	if m.ok("launching a graph", g.Launch(g.target.home)) {
		g.target.pattern = g.pattern
		m.check(g.target)
	}
}

func (m *mix) closeGraph() {
	g := m.graphs[0]
	m.graphs = slices.Delete(m.graphs, 0, 1)
	if g.freed {
		m.disclaim(g.scratch.Block)
	} else if g.scratch != nil {
		g.scratch.home = g.target.home // which is after every launch
		m.free(g.scratch)
	}
	m.close("a graph", g)
	m.keep(g.target)
}
