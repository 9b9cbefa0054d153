package adapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// ErrCorrupted means that a Guard found a write just outside a block, or to a freed one.
var ErrCorrupted = errors.New("memory corrupted")

// The bytes that a Guard fills with. As floating-point numbers, the first poison
// reads as NaN and the second as a huge negative value.
const (
	zoneByte  = 0xFD
	freshByte = 0xFF
	freedByte = 0xFE
)

// GuardOptions configures a Guard.
type GuardOptions struct {
	// Zone is the bytes on each side of a block, up to 64 KiB. It is rounded up
	// to mr.Alignment, which is also the default.
	Zone int
	// Quarantine is the most bytes of freed blocks, zones included, that are kept
	// from upstream to see whether they are written to. Zero is 4 MiB; use 1 for none.
	Quarantine int
	// OnCorruption, if set, hears of each damaged block as soon as it is found.
	OnCorruption func(error)
}

// Guard finds writes just outside a block and writes after its free, on any
// device. It also poisons memory, so that a read before the first write or
// after the free gives nonsense.
//
// Allocate fills the red zones and the block. Free copies the zones out, poisons
// the block, and keeps it in quarantine. When later frees push it out, its poison
// is copied out too, and it goes upstream. All of that is queued on the caller's
// stream, and the host looks at a copy only once it has arrived, so nothing
// waits. What it finds is returned by Check and Close.
//
// The quarantine is emptied before a request is refused. A Guard cannot allocate
// during a capture. It is an mr.Resource, Owner, Trimmer and Reporter.
type Guard struct {
	wrapper
	zone, quarantine int
	lab              lab
	flushing         atomic.Int32 // calls of flush in progress
	flushed          atomic.Int64 // bytes that they have released

	mu             sync.Mutex // guards the rest
	held           []*freed   // the quarantine, oldest first
	heldBytes      int
	reserved, peak int
}

// freed is a block that its user has given back.
type freed struct {
	block, whole mr.Block
	stack        callers.Stack
	poisoned     core.Mark
	grew         bool // it only grew, and left its old end behind
}

// NewGuard makes a Guard over upstream. It has a stream of its own, so it must be closed before its device.
func NewGuard(upstream mr.Resource, o GuardOptions) (*Guard, error) {
	if o.Zone < 0 || o.Zone > 64<<10 {
		return nil, errs.Invalid("guard: a zone has up to 64 KiB, not %d bytes", o.Zone)
	}
	if o.Quarantine < 0 {
		return nil, errs.Invalid("guard: the quarantine of %d bytes is negative", o.Quarantine)
	}
	g := &Guard{zone: ledger.RoundUp(cmp.Or(o.Zone, 1), mr.Alignment), quarantine: cmp.Or(o.Quarantine, 4<<20)}
	var err error
	if g.layer, err = layer.New[wrapping]("guard", upstream); err != nil {
		return nil, err
	}
	space := g.Space()
	if space.Kind == mr.Host && !space.Device.Info().Host {
		return nil, fmt.Errorf("%w: guard: work on %v cannot reach pageable host memory", errs.ErrUnsupported, space.Device)
	}
	if err := g.lab.open(space.Device, o.OnCorruption); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Guard) device() *core.Device { return (*core.Device)(g.Space().Device) }

// Allocate implements mr.Resource.
func (g *Guard) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(g).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (g *Guard) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(g).serve(layer.Growth(b, size, limit, s))
}

func (g *Guard) serve(q layer.Request) (mr.Block, error) {
	s := q.Stream
	if on := (*core.Stream)(s); on.Valid() && on.Capturing() != nil {
		return mr.Block{}, fmt.Errorf("%w: a guard cannot fill red zones on %v", errs.ErrCapturing, s)
	}
	for round := 0; ; round++ {
		before := g.flushed.Load()
		b, refusal := g.surround(q)
		if !errors.Is(refusal, mr.ErrOutOfMemory) || round == ledger.Patience {
			return b, refusal
		}
		// Upstream's Free may wait, so blocks with unfinished work go only if that could help.
		oom, known := errors.AsType[*mr.OutOfMemoryError](refusal)
		st := g.Stats()
		helps := !known || oom.Available+st.ReservedBytes-st.LiveBytes >= q.Extra()
		_, err := g.flush(0, func(f *freed) bool { return helps || passed(f) })
		if err == nil && helps {
			// Another goroutine may have taken the blocks that this request lacks.
			err = core.Until(context.Background(), func() (bool, error) { return g.flushing.Load() == 0, nil })
		}
		if err != nil || g.flushed.Load() == before {
			return mr.Block{}, cmp.Or(err, refusal)
		}
	}
}

// surround gets the block, and fills it and its zones. When a block grows, the
// zone at its end is checked, and moves.
func (g *Guard) surround(q layer.Request) (mr.Block, error) {
	s, old := q.Stream, q.From
	return g.wrap(q, 2*g.zone, func(before, whole mr.Block) (p device.Ptr, err error) {
		p = whole.Ptr + device.Ptr(g.zone)
		if q.IsNew() {
			err = s.Fill(whole.Ptr, g.zone, []byte{zoneByte})
		} else {
			err = g.lab.submit(&freed{block: old, stack: callers.Capture(), grew: true}, zoneByte, (*core.Stream)(s), extent{old.Size, g.zone})
		}
		// The old zone is overwritten last, so a failure leaves it whole.
		if err == nil {
			err = s.Fill(p+device.Ptr(q.Size), g.zone, []byte{zoneByte})
		}
		if err == nil {
			err = s.Fill(p+device.Ptr(old.Size), q.Extra(), []byte{freshByte})
		}
		if err == nil || !q.IsNew() {
			g.count(whole.Size - before.Size)
		}
		if o := g.device().Observer(); o != nil && q.IsNew() {
			o.Allocated(uint64(p), q.Size) // poison does not count as written
		} else if o != nil && err == nil {
			o.Revived(uint64(p), q.Size)
		}
		return p, err
	})
}

func (g *Guard) count(bytes int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reserved += bytes
	g.peak = max(g.peak, g.reserved)
}

// Free implements mr.Resource.
func (g *Guard) Free(b mr.Block, s *stream.Stream) error {
	f := &freed{block: b, stack: callers.Capture()}
	return ledger.OrZero(g).layer.Free(ledger.Block(b), (*core.Stream)(s), func(x wrapping, s *core.Stream) error {
		f.whole = x.whole
		return s.Proxy(func(s *core.Stream) error { return g.retire(f, s) })
	})
}

// retire checks the zones of f, poisons it, and finds it room in the quarantine if it can.
func (g *Guard) retire(f *freed, s *core.Stream) (err error) {
	if f.whole.Size <= g.quarantine {
		// Only blocks that s is ordered after can leave, or s would have to wait.
		leaving := g.take(g.quarantine-f.whole.Size, func(old *freed) bool { return old.poisoned.Stream() == s || passed(old) })
		if _, err := g.evict(leaving, s); err != nil {
			return err
		}
	}
	err = g.lab.submit(f, zoneByte, s, extent{-g.zone, g.zone}, extent{f.block.Size, g.zone})
	if err == nil {
		err = s.Fill(uint64(f.block.Ptr), f.block.Size, []byte{freedByte})
	}
	if err == nil {
		f.poisoned, err = s.Mark()
	}
	if err == nil && g.hold(f, s) {
		return nil
	}
	return g.giveBack(f, s, err)
}

func (g *Guard) hold(f *freed, s *core.Stream) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.whole.Size > g.quarantine-g.heldBytes {
		return false
	}
	if o := g.device().Observer(); o != nil {
		o.Freed(uint64(f.block.Ptr), f.block.Size, s.Tokens())
	}
	g.held, g.heldBytes = append(g.held, f), g.heldBytes+f.whole.Size
	return true
}

// giveBack frees f upstream, unless the work before that failed on a device that still runs.
func (g *Guard) giveBack(f *freed, s *core.Stream, failed error) error {
	if failed != nil && g.device().Err() == nil {
		return failed
	}
	if o := g.device().Observer(); o != nil {
		o.Returned(uint64(f.whole.Ptr), f.whole.Size)
	}
	err := g.Upstream().Free(f.whole, (*stream.Stream)(s))
	if err == nil {
		g.count(-f.whole.Size)
	}
	return err
}

// take removes the oldest blocks that may leave, until the quarantine has at
// most keep bytes.
func (g *Guard) take(keep int, may func(*freed) bool) (leaving []*freed) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var staying []*freed
	for _, f := range g.held {
		if g.heldBytes <= keep {
			break
		}
		if may(f) {
			leaving, g.heldBytes = append(leaving, f), g.heldBytes-f.whole.Size
		} else {
			staying = append(staying, f)
		}
	}
	g.held = g.held[len(leaving):]
	copy(g.held, staying)
	return leaving
}

// evict checks the poison of taken blocks on s, which is ordered after their
// frees, and gives them to upstream. What it cannot give goes back into quarantine.
func (g *Guard) evict(leaving []*freed, s *core.Stream) (released int, err error) {
	for i, f := range leaving {
		if o := g.device().Observer(); o != nil {
			o.Revived(uint64(f.block.Ptr), f.block.Size) // it is the guard's to read
		}
		if err = g.giveBack(f, s, g.lab.submit(f, freedByte, s, extent{0, f.block.Size})); err != nil {
			f.poisoned, _ = s.Mark() // good even with an error, as s is not in capture
			g.restore(leaving[i:])
			break
		}
		released += f.whole.Size
	}
	return released, err
}

func (g *Guard) restore(blocks []*freed) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = slices.Insert(g.held, 0, blocks...)
	for _, f := range blocks {
		g.heldBytes += f.whole.Size
	}
}

// flush is take and evict, on a stream of its own.
func (g *Guard) flush(keep int, may func(*freed) bool) (released int, err error) {
	g.flushing.Add(1)
	defer func() {
		g.flushed.Add(int64(released))
		g.flushing.Add(-1)
	}()
	leaving := g.take(keep, may)
	if len(leaving) == 0 {
		return 0, nil
	}
	marks := marksOf(leaving)
	err = g.device().After(marks).Proxy(func(s *core.Stream) (err error) {
		released, err = g.evict(leaving, s)
		leaving = nil
		if err == nil && !slices.ContainsFunc(marks, func(m core.Mark) bool { return !m.Known() }) {
			// Only the guard's own copies are queued, and after them the blocks are idle upstream.
			err = errs.UnlessLost(s.Sync(context.Background()))
		}
		return err
	})
	g.restore(leaving)
	return released, err
}

func passed(f *freed) bool { return f.poisoned.Known() }

// Space implements mr.Resource.
func (g *Guard) Space() mr.Space { return ledger.OrZero(g).layer.Space() }

// Upstream returns the resource that g was made over.
func (g *Guard) Upstream() mr.Resource { return ledger.OrZero(g).layer.Upstream }

// Verify implements mr.Owner.
func (g *Guard) Verify(b mr.Block) error { return ledger.OrZero(g).layer.Verify(ledger.Block(b)) }

// UseOn implements mr.Owner.
func (g *Guard) UseOn(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(g).layer.UseOn(ledger.Block(b), (*core.Stream)(s))
}

// Trim implements mr.Trimmer. It ends the quarantine of blocks whose frees have passed.
func (g *Guard) Trim(keep int) (released int, err error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d bytes", keep)
	}
	g = ledger.OrZero(g)
	for _, m := range g.marks() {
		if _, err := m.Passed(); err != nil {
			return 0, err
		}
	}
	g.mu.Lock()
	live := g.reserved - g.heldBytes
	g.mu.Unlock()
	return g.flush(keep-live, passed)
}

// Stats implements mr.Reporter. Reserved bytes include the zones and the quarantine.
func (g *Guard) Stats() mr.Stats {
	g = ledger.OrZero(g)
	live := g.layer.Count()
	g.mu.Lock()
	defer g.mu.Unlock()
	return mr.Stats{LiveBlocks: live.Blocks, LiveBytes: live.Bytes, ReservedBytes: g.reserved, PeakReservedBytes: g.peak}
}

// Check waits for the frees so far, ends their quarantine, and returns an
// ErrCorrupted for the damage found since the last Check. To catch a write after
// a free, wait for the stream that may have made it first.
func (g *Guard) Check(ctx context.Context) error {
	g = ledger.OrZero(g)
	if err := g.empty(ctx); err != nil {
		return err
	}
	return g.lab.findings()
}

func (g *Guard) empty(ctx context.Context) error {
	for _, m := range g.marks() {
		if err := m.Wait(ctx); err != nil {
			return err
		}
	}
	if _, err := g.flush(0, passed); err != nil {
		return err
	}
	return g.lab.await(ctx)
}

// marks returns the frees of the blocks in quarantine.
func (g *Guard) marks() []core.Mark {
	g.mu.Lock()
	defer g.mu.Unlock()
	return marksOf(g.held)
}

func marksOf(blocks []*freed) []core.Mark {
	marks := make([]core.Mark, len(blocks))
	for i, f := range blocks {
		marks[i] = f.poisoned
	}
	return marks
}

// Close is a last Check: it has closed even when it returns ErrCorrupted. With
// live blocks it returns device.ErrInUse.
func (g *Guard) Close() error {
	g = ledger.OrZero(g)
	err := g.layer.CloseWith(func() error {
		if _, err := g.flush(0, func(*freed) bool { return true }); err != nil {
			return err
		}
		return g.lab.close()
	})
	if err != nil {
		return err
	}
	return g.lab.findings()
}
