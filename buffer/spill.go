package buffer

// Spilling: what users see. evict.go has how room is made.

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/google/btree"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/stream"
)

// SpillOptions configures a Spiller. It borrows the resources, which are of its device.
type SpillOptions struct {
	// Pinned is where spilled buffers go first. Give it a maximum: when it is full, those
	// that have been there longest move on to Pageable. With nil they go straight there.
	Pinned mr.Resource
	// Pageable is where they go next. The default is mr.NewHost.
	Pageable mr.Resource
}

// Spiller is a resource that makes room when its upstream is full, by moving the
// least recently used of its registered buffers to the host. A call that uses
// such a buffer brings it back, which may spill others, and may block.
//
// A buffer is not moved while a call, unfinished work or an open graph uses it.
// When unfinished work is all that stands in its way, a request waits for that.
//
// An out-of-memory callback below a Spiller may close its buffers, but not use them.
type Spiller struct {
	id       uint64 // orders the turns of two
	dev      *core.Device
	upstream mr.Resource
	blocks   *adapt.Stats // over upstream: it knows which blocks came through here
	stores   [places]mr.Resource

	turn     chan struct{}   // holds a token while a call makes room
	backlogs [places]backlog // the turn guards them
	frees    atomic.Uint64

	mu    sync.Mutex // guards the rest, and each array's entry; taken before an array's mu
	lru   [places]*btree.BTreeG[entry]
	clock uint64
	stats SpillStats
}

// place is where a registered buffer is.
type place uint8

const (
	onDevice place = iota
	inPinned
	inPageable
	places
)

// entry is an array's position in a Spiller's order of use.
type entry struct {
	used  uint64 // the clock at its last use or move; zero if it has no position
	place place
	bytes int
	array weak.Pointer[array] // so that a dropped buffer is still reported
}

// spilling is the part of an array that a Spiller needs.
type spilling struct {
	registered bool      // the array's mu guards it
	away       *hostCopy // likewise; while it is set, the array's memory has no block
	entry      entry     // the Spiller's mu guards it
}

// SpillStats is where a Spiller's registered buffers are, and how often they have moved.
type SpillStats struct {
	DeviceBytes, PinnedBytes, PageableBytes int
	Spills, Restores                        int // moves off the device, and back
}

var lastSpillerID atomic.Uint64

// NewSpiller makes a Spiller over a resource of device memory.
func NewSpiller(upstream mr.Resource, o SpillOptions) (*Spiller, error) {
	if errs.Missing(upstream) {
		return nil, errs.Invalid("spiller: no upstream resource was given")
	}
	d := upstream.Space().Device
	if o.Pageable == nil {
		o.Pageable = mr.NewHost(d)
	}
	m := &Spiller{
		id: lastSpillerID.Add(1), dev: (*core.Device)(d), upstream: upstream, turn: make(chan struct{}, 1),
		stores: [places]mr.Resource{upstream, o.Pinned, o.Pageable},
	}
	for at, kind := range [places]mr.Kind{mr.Device, mr.Pinned, mr.Host} {
		switch r := m.stores[at]; {
		case r == nil:
		case errs.Missing(r):
			return nil, errs.Invalid("spiller: the resource of %v memory is a nil %T", kind, r)
		case r.Space().Device != d:
			return nil, fmt.Errorf("%w: spiller: the resource of %v memory is on %v, not on %v", errs.ErrWrongDevice, kind, r.Space().Device, d)
		case r.Space().Kind != kind && !d.Info().Host:
			return nil, errs.Invalid("spiller: a resource of %v memory was given for %v memory", r.Space().Kind, kind)
		}
		m.lru[at] = btree.NewG(16, func(a, b entry) bool { return a.used < b.used })
	}
	var err error
	if m.blocks, err = adapt.NewStats(upstream, adapt.StatsOptions{}); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Spiller) valid() bool { return m != nil && m.blocks != nil }

// Register lets m spill a buffer or a scalar that was allocated from it, until that closes.
//
// Ptr, UseOn and Host give out the address, and so bring the buffer back and undo Register.
// Call it again once the work that uses the address is queued. Ptr inside Stream.UseWith does not undo it.
func (m *Spiller) Register(b stream.Memory) error {
	if !m.valid() {
		return core.ErrUnmade
	}
	op, _ := core.OperandOf(b)
	a, ok := op.Of.(*array)
	switch {
	case !ok:
		return errNoBuffer
	case a.spiller() != m:
		return errs.Invalid("the buffer was not allocated from this Spiller")
	case a.growth != nil:
		return fmt.Errorf("%w: a growable buffer keeps its address, so it cannot be spilled", errs.ErrUnsupported)
	case peek(a, func(a *array) bool { return a.registered }):
		return nil
	}
	if err := holdAll(context.Background(), []*array{a}, core.Work); err != nil {
		return err
	}
	err := a.mem.watch()
	a.mu.Lock()
	a.registered = err == nil
	a.mu.Unlock()
	return errs.Also(err, a.leave(core.Work))
}

// spiller returns the Spiller that the array came from, or nil.
func (a *array) spiller() *Spiller {
	m, _ := a.resource.(*Spiller)
	return m
}

// track makes an array the most recently used in the place where it now is, or
// forgets it if it is registered no more. The caller holds no lock.
func (a *array) track() {
	m := a.spiller()
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	e := &a.entry
	if e.used != 0 {
		m.lru[e.place].Delete(*e)
		*m.stats.bytes(e.place) -= e.bytes
		e.used = 0
	}
	if !a.registered || a.mem.capacity == 0 {
		return
	}
	m.clock++
	e.used, e.place, e.bytes, e.array = m.clock, onDevice, a.bytes(a.mem.capacity), weak.Make(a)
	if a.away != nil {
		e.place = a.away.place
	}
	m.lru[e.place].ReplaceOrInsert(*e)
	*m.stats.bytes(e.place) += e.bytes
}

func (s *SpillStats) bytes(at place) *int {
	return [places]*int{&s.DeviceBytes, &s.PinnedBytes, &s.PageableBytes}[at]
}

// Allocate implements mr.Resource.
func (m *Spiller) Allocate(size int, s *stream.Stream) (b mr.Block, err error) {
	err = m.request(size, func() (err error) {
		b, err = m.blocks.Allocate(size, s)
		return err
	})
	return b, err
}

// Grow implements mr.Grower.
func (m *Spiller) Grow(b mr.Block, size, limit int, s *stream.Stream) (grown mr.Block, err error) {
	err = m.request(size-b.Size, func() (err error) {
		grown, err = mr.Grow(m.blocks, b, size, limit, s)
		return err
	})
	return grown, err
}

// Free implements mr.Resource.
func (m *Spiller) Free(b mr.Block, s *stream.Stream) error {
	if !m.valid() {
		return core.ErrUnmade
	}
	defer m.frees.Add(1)
	return m.blocks.Free(b, s)
}

// Space implements mr.Resource.
func (m *Spiller) Space() mr.Space {
	if !m.valid() {
		return mr.Space{}
	}
	return m.upstream.Space()
}

// Upstream returns the resource that the Spiller was made over.
func (m *Spiller) Upstream() mr.Resource {
	if !m.valid() {
		return nil
	}
	return m.upstream
}

// Stats returns the counts so far.
func (m *Spiller) Stats() SpillStats {
	if !m.valid() {
		return SpillStats{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stats
}

// Close refuses further allocations. With live blocks or spilled buffers it returns device.ErrInUse.
func (m *Spiller) Close() error {
	if !m.valid() {
		return nil
	}
	m.turn <- struct{}{} // so that no buffer is between two places
	defer func() { <-m.turn }()
	stats := m.Stats()
	if away := stats.PinnedBytes + stats.PageableBytes; away > 0 {
		return fmt.Errorf("the spiller is %w: its buffers have %d bytes on the host", errs.ErrInUse, away)
	}
	if err := m.blocks.Close(); err != nil {
		return fmt.Errorf("closing the spiller: %w", err)
	}
	return nil
}
