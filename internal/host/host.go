// Package host is the back end for the CPU: memory mapped outside Go's heap,
// and work done at once in the caller.
package host

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/google/btree"
	"github.com/pbnjay/memory"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Backend is the CPU. It knows what it has mapped, so that a copy to a wild
// address is an error and not a crash.
type Backend struct {
	total int

	// mu guards the rest. A copy holds it for reading, so its pages stay mapped.
	mu      sync.RWMutex
	mapped  *btree.BTreeG[span]
	bytes   int
	foreign *btree.BTreeG[*foreign]
	adopted uint64 // foreign ranges, ever
	slabs   *slabs
}

// A span is an allocation, or a page from Map. Only pages run on into each other.
type span struct {
	start, end uint64
	page       bool
}

var _ driver.Backend = (*Backend)(nil)

// New returns a back end with nothing mapped.
func New() *Backend {
	total := int(memory.TotalMemory())
	return &Backend{
		total:   total,
		foreign: btree.NewG(16, (*foreign).less),
		slabs:   newSlabs(total),
		mapped:  btree.NewG(16, func(a, b span) bool { return a.start < b.start }),
	}
}

// Info implements driver.Backend.
func (b *Backend) Info() driver.Info {
	return driver.Info{Name: "host", Model: runtime.GOARCH + " CPU", TotalBytes: b.total, Multiprocessors: runtime.NumCPU()}
}

// Memory implements driver.Backend. The kernel counts a block's untouched pages as free, and Alloc does not.
func (b *Backend) Memory() (free, total int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(int(memory.FreeMemory()), b.total-b.bytes), b.total, nil
}

// Alloc implements driver.Backend. Every kind is the same memory here. Like Map,
// it refuses to hold more than the machine has: the kernel would promise it, and
// kill the process when it was touched.
func (b *Backend) Alloc(_ driver.Kind, size int) (uint64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size > b.total-b.bytes {
		return 0, errs.ErrOutOfMemory
	}
	addr, err := b.slabs.alloc(size)
	if err != nil {
		return 0, fmt.Errorf("%w: mapping pages: %w", errs.ErrOutOfMemory, err)
	}
	b.mapped.ReplaceOrInsert(span{start: addr, end: addr + uint64(size)})
	b.bytes += size
	return addr, nil
}

// Free implements driver.Backend.
func (b *Backend) Free(_ driver.Kind, addr uint64, size int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.slabs.free(addr, size); err != nil {
		return fmt.Errorf("unmapping pages: %w", err)
	}
	b.mapped.Delete(span{start: addr})
	b.bytes -= size
	return nil
}

// PageSize implements driver.Backend.
func (b *Backend) PageSize() (int, error) { return hostmem.HugePage, nil }

// Reserve implements driver.Backend.
func (b *Backend) Reserve(size int) (uint64, error) {
	addr, err := hostmem.Reserve(size)
	if err != nil {
		return 0, fmt.Errorf("%w: reserving addresses: %w", errs.ErrOutOfMemory, err)
	}
	return addr, nil
}

// Unreserve implements driver.Backend.
func (b *Backend) Unreserve(addr uint64, size int) error { return hostmem.Unmap(addr, size) }

// Map implements driver.Backend.
func (b *Backend) Map(addr uint64, size, pageSize int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size > b.total-b.bytes {
		return errs.ErrOutOfMemory
	}
	if err := hostmem.Commit(addr, size); err != nil {
		return fmt.Errorf("%w: mapping pages: %w", errs.ErrOutOfMemory, err)
	}
	for at := addr; at < addr+uint64(size); at += uint64(pageSize) {
		b.mapped.ReplaceOrInsert(span{at, at + uint64(pageSize), true})
	}
	b.bytes += size
	return nil
}

// Unmap implements driver.Backend.
func (b *Backend) Unmap(addr uint64, size, pageSize int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := hostmem.Decommit(addr, size); err != nil {
		return fmt.Errorf("unmapping pages: %w", err)
	}
	for at := addr; at < addr+uint64(size); at += uint64(pageSize) {
		b.mapped.Delete(span{start: at})
	}
	b.bytes -= size
	return nil
}

// Access calls fn on a range, or fails if any of it is not mapped.
func (b *Backend) Access(addr uint64, size int, fn func([]byte)) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	mem, err := b.view(addr, size)
	if err == nil {
		fn(mem)
	}
	return err
}

func (b *Backend) view(addr uint64, size int) ([]byte, error) {
	for at, runsOn := addr, true; at-addr < uint64(size); {
		var found span
		b.mapped.DescendLessOrEqual(span{start: at}, func(s span) bool { found = s; return false })
		if found.end <= at || at > addr && (!runsOn || !found.page) {
			return b.viewForeign(addr, size)
		}
		at, runsOn = found.end, found.page
	}
	return hostmem.Slice[byte](addr, size), nil
}

// Copy implements driver.Backend.
func (b *Backend) Copy(dst, src uint64, size int, _ driver.Stream) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	to, err := b.view(dst, size)
	if err != nil {
		return err
	}
	from, err := b.view(src, size)
	copy(to, from)
	return err
}

// extent is the bytes from the start of the first row to the end of the last.
func extent(pitch, width, height int) int { return (height-1)*pitch + width }

// Copy2D implements driver.Backend.
func (b *Backend) Copy2D(c driver.Copy2D, _ driver.Stream) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	to, err := b.view(c.Dst, extent(c.DstPitch, c.Width, c.Height))
	if err != nil {
		return err
	}
	from, err := b.view(c.Src, extent(c.SrcPitch, c.Width, c.Height))
	if err != nil {
		return err
	}
	for row := range c.Height {
		copy(to[row*c.DstPitch:][:c.Width], from[row*c.SrcPitch:])
	}
	return nil
}

// Close implements driver.Backend.
func (b *Backend) Close() error { return nil }
