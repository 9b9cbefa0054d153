// Package binning serves requests from blocks of a few fixed sizes.
//
// A Binning has a Fixed-like bin for each size. A request goes to the smallest
// bin that holds it, and straight upstream if none does; a free finds its bin by
// the block's size. With bins of 256 and 1024 bytes, 300 bytes take a block of
// 1024, and 2000 go upstream. Each bin orders streams as a pool does, has a lock
// of its own, and starts empty. When upstream refuses, the other bins give back
// what they can spare.
//
// Over a pool this keeps small, short-lived blocks from splitting large ranges.
// The cost is rounding: up to half of each block, with the default sizes.
package binning

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/stream"
)

const name = "binning resource"

// Options configures a Binning.
type Options struct {
	// Sizes lists the bins, at most 256, in any order. With none, they are the
	// powers of two from 256 bytes to 1 MiB.
	Sizes []int
}

// Binning is an mr.Resource, Owner, Trimmer and Reporter.
type Binning struct {
	sizes    []int
	bins     suballoc.Group
	space    mr.Space
	large    *ledger.Ledger[struct{}] // the blocks that went straight upstream
	upstream meter
}

// meter is the upstream, with a count of what the bins and large blocks hold of it.
type meter struct {
	mr.Resource
	mu          sync.Mutex
	bytes, peak int
}

func (m *meter) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	b, err := m.Resource.Allocate(size, s)
	return b, m.add(size, err)
}

func (m *meter) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	grown, err := mr.Grow(m.Resource, b, size, limit, s)
	return grown, m.add(size-b.Size, err)
}

func (m *meter) Free(b mr.Block, s *stream.Stream) error {
	return m.add(-b.Size, m.Resource.Free(b, s))
}

func (m *meter) add(bytes int, err error) error {
	if err == nil {
		m.mu.Lock()
		m.bytes += bytes
		m.peak = max(m.peak, m.bytes)
		m.mu.Unlock()
	}
	return err
}

// New makes a binning resource that borrows upstream.
func New(upstream mr.Resource, o Options) (*Binning, error) {
	if errs.Missing(upstream) {
		return nil, errs.Invalid("%s: no upstream resource was given", name)
	}
	r := &Binning{sizes: slices.Compact(slices.Sorted(slices.Values(o.Sizes))), upstream: meter{Resource: upstream}}
	for size := mr.Alignment; len(o.Sizes) == 0 && size <= 1<<20; size *= 2 {
		r.sizes = append(r.sizes, size)
	}
	if r.sizes[0] < 1 || len(r.sizes) > 256 {
		return nil, errs.Invalid("%s: there are at most 256 bins, each of at least one byte", name)
	}
	for _, size := range r.sizes {
		bin := new(suballoc.Allocator)
		if err := initFixed(bin, fmt.Sprintf("bin of %d bytes", size), &r.upstream, FixedOptions{Size: size}); err != nil {
			return nil, err
		}
		r.bins = append(r.bins, bin)
	}
	r.space = upstream.Space()
	r.large = ledger.New[struct{}](name, r.space.Device)
	return r, nil
}

// binFor returns nil for a size that goes upstream.
func (r *Binning) binFor(size int) *suballoc.Allocator {
	if i, _ := slices.BinarySearch(r.sizes, size); i < len(r.bins) {
		return r.bins[i]
	}
	return nil
}

// Allocate implements mr.Resource.
func (r *Binning) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	r = ledger.OrZero(r)
	b, err := r.allocate(size, s)
	if err == nil || !errors.Is(err, mr.ErrOutOfMemory) {
		return b, err
	}
	return r.bins.Insist(size, func() (mr.Block, error) { return r.allocate(size, s) })
}

func (r *Binning) allocate(size int, s *stream.Stream) (mr.Block, error) {
	if bin := r.binFor(size); bin != nil {
		return bin.Allocate(size, s)
	}
	b, err := r.large.Allocate(size, (*core.Stream)(s), func() (ledger.Block, struct{}, error) {
		b, err := r.upstream.Allocate(size, s)
		return ledger.Block(b), struct{}{}, err
	})
	return mr.Block(b), err
}

// Grow implements mr.Grower. Such a block goes straight upstream, whatever its size.
func (r *Binning) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	r = ledger.OrZero(r)
	if bin := r.binFor(b.Size); bin != nil && b.Size > 0 && !r.large.Has(ledger.Block(b)) {
		_, err := bin.Grow(b, size, limit, s) // which says why it cannot
		return mr.Block{}, r.explain(b, err)
	}
	return r.bins.Insist(size-b.Size, func() (mr.Block, error) {
		grown, err := r.large.Grow(ledger.Block(b), size, limit, (*core.Stream)(s), func(struct{}) (ledger.Block, struct{}, error) {
			grown, err := r.upstream.Grow(b, size, limit, s)
			return ledger.Block(grown), struct{}{}, err
		})
		return mr.Block(grown), err
	})
}

// Free implements mr.Resource. It waits only if the block is in no bin, and upstream's Free waits.
func (r *Binning) Free(b mr.Block, s *stream.Stream) error {
	r = ledger.OrZero(r)
	if bin := r.binFor(b.Size); bin != nil {
		if err := bin.Free(b, s); err == nil || !r.large.Has(ledger.Block(b)) {
			return r.explain(b, err)
		}
	}
	_, toOwner := mr.As[mr.Owner](r.Upstream())
	return r.explain(b, r.large.Forward(ledger.Block(b), (*core.Stream)(s), toOwner, func(_ struct{}, s *core.Stream) error {
		return r.upstream.Free(b, (*stream.Stream)(s))
	}))
}

// explain looks in every bin, as a wrong size sends a block to the wrong one.
func (r *Binning) explain(b mr.Block, err error) error {
	if err == nil || !errors.Is(err, mr.ErrInvalidFree) {
		return err
	}
	if holder := r.large.Holder(b.Ptr); holder != (ledger.Block{}) {
		return ledger.Misuse(name, ledger.Block(b), holder)
	}
	return r.bins.Diagnose(name, b)
}

// Space implements mr.Resource.
func (r *Binning) Space() mr.Space { return ledger.OrZero(r).space }

// Upstream returns the resource that r was made over.
func (r *Binning) Upstream() mr.Resource { return ledger.OrZero(r).upstream.Resource }

// Verify implements mr.Owner.
func (r *Binning) Verify(b mr.Block) error {
	r = ledger.OrZero(r)
	if bin := r.binFor(b.Size); bin != nil && !r.large.Has(ledger.Block(b)) {
		return r.explain(b, bin.Verify(b))
	}
	return r.explain(b, r.large.Verify(ledger.Block(b)))
}

// UseOn implements mr.Owner.
func (r *Binning) UseOn(b mr.Block, s *stream.Stream) error {
	r = ledger.OrZero(r)
	if bin := r.binFor(b.Size); bin != nil && !r.large.Has(ledger.Block(b)) {
		return r.explain(b, bin.UseOn(b, s))
	}
	return r.explain(b, r.large.UseOn(ledger.Block(b), (*core.Stream)(s)))
}

// Stats implements mr.Reporter.
func (r *Binning) Stats() mr.Stats {
	r = ledger.OrZero(r)
	st, large := r.bins.Stats(), r.large.Count()
	st.LiveBlocks += large.Blocks
	st.LiveBytes += large.Bytes
	r.upstream.mu.Lock()
	defer r.upstream.mu.Unlock()
	st.ReservedBytes, st.PeakReservedBytes = r.upstream.bytes, r.upstream.peak
	return st
}

// Trim implements mr.Trimmer.
func (r *Binning) Trim(keep int) (released int, err error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d bytes", keep)
	}
	return ledger.OrZero(r).bins.Trim(r.Stats().ReservedBytes - keep)
}

// Close gives all memory back to upstream. With live blocks it returns device.ErrInUse.
func (r *Binning) Close() error {
	r = ledger.OrZero(r)
	return r.large.CloseWith(func() error { return r.bins.Close(name) })
}
