package host

import (
	"math"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// foreign is a range that its owner vouches for. Such ranges may overlap.
type foreign struct {
	start, end uint64
	number     uint64 // tells it from others with its start
}

func (f *foreign) less(other *foreign) bool {
	return f.start < other.start || f.start == other.start && f.number < other.number
}

// Adopt lets copies and fills use a range of someone else's until forget is called.
func (b *Backend) Adopt(addr uint64, size int) (forget func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.adopted++
	f := &foreign{addr, addr + uint64(size), b.adopted}
	b.foreign.ReplaceOrInsert(f)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.foreign.Delete(f)
	}
}

func (b *Backend) viewForeign(addr uint64, size int) ([]byte, error) {
	found := false
	b.foreign.DescendLessOrEqual(&foreign{start: addr, number: math.MaxUint64}, func(f *foreign) bool {
		found = addr < f.end && uint64(size) <= f.end-addr
		return !found
	})
	if !found {
		return nil, errs.Invalid("%d bytes at %#x are not all allocated on host", size, addr)
	}
	return hostmem.Slice[byte](addr, size), nil
}
