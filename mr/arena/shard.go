package arena

// Which stream has which shard, and how superblocks move between shards.

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/stream"
)

// window is how many other shards one request looks at, before it grows the arena or looks at all.
const window = 32

type shard struct {
	suballoc.Allocator
	owner  *stream.Stream // the latest; Arena.mu guards it
	hoards bool           // it is in Arena.hoards, whose lock guards this
}

type binding struct {
	stream *stream.Stream
	home   *shard
	host   atomic.Pointer[shard] // whose gaps it uses, as home could not grow
}

func closed(s *stream.Stream) bool { return (*core.Stream)(s).Closed() }

// bind finds the shard of s. Only a stream's first call takes the lock.
func (a *Arena) bind(size int, s *stream.Stream) (*binding, error) {
	found, ok := a.bindings.Load(s)
	if !ok {
		if err := ledger.CheckRequest(a.dev, size, (*core.Stream)(s)); err != nil {
			return nil, err
		}
		var err error
		if found, err = a.admit(s); err != nil {
			return nil, err
		}
	}
	b := found.(*binding)
	// Two open streams with one slot would only take it from each other.
	slot := &a.recent[s.ID()%uint64(len(a.recent))]
	if other := slot.Load(); other == nil || closed(other.stream) {
		slot.Store(b)
	}
	return b, nil
}

// admit gives s a binding, unless another goroutine just has.
func (a *Arena) admit(s *stream.Stream) (any, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, ledger.Closed(name)
	}
	if b, ok := a.bindings.Load(s); ok {
		return b, nil
	}
	home, err := a.vacantShard(s)
	if err != nil {
		return nil, err
	}
	if a.bound >= max(64, a.sweepAt) {
		for other := range a.bindings.Range {
			if closed(other.(*stream.Stream)) {
				a.bindings.Delete(other)
				a.bound--
			}
		}
		a.sweepAt = 2 * a.bound
	}
	b := &binding{stream: s, home: home}
	home.owner = s
	a.bindings.Store(s, b)
	a.bound++
	return b, nil
}

// vacantShard returns one that a closed stream has left, or a new one. With no ID
// to spare, s shares another stream's. It needs a.mu.
func (a *Arena) vacantShard(s *stream.Stream) (*shard, error) {
	count := int(a.count.Load())
	for id := range count {
		if closed(a.shard(id).owner) {
			return a.shard(id), nil
		}
	}
	if count == len(a.byID) {
		return a.shard(int(s.ID() % uint64(count))), nil
	}
	x := new(shard)
	err := x.Init(suballoc.Config{Name: name, Upstream: superblocks{a, x}, Step: a.superblock, ID: count, Parent: &a.global, Reuse: a.reuse})
	if err == nil {
		a.byID[count].Store(x)
		a.count.Add(1)
	}
	return x, err
}

// shard returns nil for an ID that has not been given out.
func (a *Arena) shard(id int) *shard { return a.byID[id].Load() }

func (a *Arena) shards() suballoc.Group {
	g := make(suballoc.Group, a.count.Load())
	for id := range g {
		g[id] = &a.shard(id).Allocator
	}
	return g
}

// hoards is the shards that may hold more than one superblock, in the order in
// which they are asked for the rest.
type hoards struct {
	mu       sync.Mutex
	queue    []*shard
	sweptAll int // the bytes that were reserved when every shard last gave back all that it could
}

func (h *hoards) add(x *shard) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !x.hoards {
		x.hoards, h.queue = true, append(h.queue, x)
	}
}

// take removes the first few.
func (h *hoards) take() (some []*shard) {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := min(window, len(h.queue))
	some, h.queue = h.queue[:n], h.queue[n:]
	for _, x := range some {
		x.hoards = false
	}
	return some
}

// sweepIsDue is true once for each eighth that the reserved bytes change by.
func (h *hoards) sweepIsDue(reserved int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	due := max(reserved-h.sweptAll, h.sweptAll-reserved) > h.sweptAll/8
	if due {
		h.sweptAll = reserved
	}
	return due
}

// superblocks is the global heap, as one shard sees it.
type superblocks struct {
	*Arena
	asker *shard
}

func (g superblocks) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	b, err := g.global.Reuse(size, s, suballoc.Quick)
	if err == nil && b.Size == 0 {
		if err = g.takeBack(size); err == nil {
			b, err = g.global.Allocate(size, s)
		}
	}
	if err == nil && g.asker.Reserved()+size > g.superblock {
		g.hoards.add(g.asker)
	}
	return b, err
}

func (g superblocks) Free(b mr.Block, s *stream.Stream) error { return g.global.Free(b, s) }

// takeBack returns empty superblocks to the global heap, which lacks size bytes.
func (a *Arena) takeBack(size int) (err error) {
	if size > a.superblock && a.count.Load() <= window || a.hoards.sweepIsDue(a.global.Reserved()) {
		_, err = a.shards().Trim(ledger.MaxSize)
		return err
	}
	for _, x := range a.hoards.take() {
		if err == nil {
			_, err = x.Trim(a.superblock)
		}
		if x.Reserved() > a.superblock {
			a.hoards.add(x)
		}
	}
	return err
}
