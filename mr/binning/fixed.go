package binning

import (
	"cmp"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/stream"
)

// maxBlock is the largest block of a fixed resource or a bin.
const maxBlock = 1 << 36

// FixedOptions configures a Fixed.
type FixedOptions struct {
	Size   int // of a block, up to 64 GiB; zero is 1 MiB
	Blocks int // taken from upstream at a time, up to 65,536; zero is 128, or as many as fit in 16 MiB
}

// Fixed lends blocks of one size, whatever is asked, so it cannot fragment. A
// larger request is out of memory. It is an mr.Resource, Owner, Trimmer and Reporter.
type Fixed struct{ a suballoc.Allocator }

// NewFixed makes a fixed-size resource that borrows upstream. It starts empty.
func NewFixed(upstream mr.Resource, o FixedOptions) (*Fixed, error) {
	f := new(Fixed)
	if err := initFixed(&f.a, "fixed resource", upstream, o); err != nil {
		return nil, err
	}
	return f, nil
}

func initFixed(a *suballoc.Allocator, name string, upstream mr.Resource, o FixedOptions) error {
	if o.Size < 0 || o.Size > maxBlock || o.Blocks < 0 || o.Blocks > 1<<16 {
		return errs.Invalid("%s: blocks have up to 64 GiB and come up to 65536 at a time, not %d bytes and %d", name, o.Size, o.Blocks)
	}
	size := cmp.Or(o.Size, 1<<20)
	padded := ledger.RoundUp(size, mr.Alignment)
	blocks := cmp.Or(o.Blocks, max(1, min(128, 16<<20/padded)))
	return a.Init(suballoc.Config{Name: name, Upstream: upstream, Block: size, Step: blocks * padded})
}

// Allocate implements mr.Resource.
func (f *Fixed) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(f).a.Allocate(size, s)
}

// Grow implements mr.Grower. The block's pages are its own, and count as reserved.
func (f *Fixed) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(f).a.Grow(b, size, limit, s)
}

// Free implements mr.Resource. It never waits.
func (f *Fixed) Free(b mr.Block, s *stream.Stream) error { return ledger.OrZero(f).a.Free(b, s) }

// Space implements mr.Resource.
func (f *Fixed) Space() mr.Space { return ledger.OrZero(f).a.Space() }

// Upstream returns the resource that f was made over.
func (f *Fixed) Upstream() mr.Resource { return ledger.OrZero(f).a.Upstream() }

// Verify implements mr.Owner.
func (f *Fixed) Verify(b mr.Block) error { return ledger.OrZero(f).a.Verify(b) }

// UseOn implements mr.Owner.
func (f *Fixed) UseOn(b mr.Block, s *stream.Stream) error { return ledger.OrZero(f).a.UseOn(b, s) }

// Stats implements mr.Reporter.
func (f *Fixed) Stats() mr.Stats { return ledger.OrZero(f).a.Stats() }

// Trim implements mr.Trimmer.
func (f *Fixed) Trim(keep int) (released int, err error) { return ledger.OrZero(f).a.Trim(keep) }

// Close gives all memory back to upstream. With live blocks it returns device.ErrInUse.
func (f *Fixed) Close() error {
	return ledger.OrZero(f).a.Close()
}
