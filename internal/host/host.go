// Package host is the back end for the CPU: memory mapped outside Go's heap,
// and work done at once in the caller.
package host

import (
	"encoding/binary"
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
	mu     sync.RWMutex
	mapped *btree.BTreeG[span]
	bytes  int
}

type span struct{ start, end uint64 }

var _ driver.Backend = (*Backend)(nil)

// New returns a back end with nothing mapped.
func New() *Backend {
	return &Backend{
		total:  int(memory.TotalMemory()),
		mapped: btree.NewG(16, func(a, b span) bool { return a.start < b.start }),
	}
}

// Info implements driver.Backend.
func (b *Backend) Info() driver.Info {
	return driver.Info{Name: "host", Model: runtime.GOARCH + " CPU", TotalBytes: b.total, Multiprocessors: runtime.NumCPU()}
}

// Memory implements driver.Backend.
func (b *Backend) Memory() (free, total int, err error) {
	return int(memory.FreeMemory()), b.total, nil
}

// Alloc implements driver.Backend. Every kind is the same memory here.
func (b *Backend) Alloc(_ driver.Kind, size int) (uint64, error) {
	return b.add(size, func() (uint64, error) { return hostmem.Map(size) })
}

// Free implements driver.Backend.
func (b *Backend) Free(_ driver.Kind, addr uint64, size int) error {
	return b.remove(addr, size, hostmem.Unmap)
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
func (b *Backend) Map(addr uint64, pageSize int) error {
	_, err := b.add(pageSize, func() (uint64, error) { return addr, hostmem.Commit(addr, pageSize) })
	return err
}

// Unmap implements driver.Backend.
func (b *Backend) Unmap(addr uint64, pageSize int) error {
	return b.remove(addr, pageSize, hostmem.Decommit)
}

// add refuses to hold more than the machine has. The kernel would promise it,
// and kill the process when it was touched.
func (b *Backend) add(size int, get func() (uint64, error)) (uint64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size > b.total-b.bytes {
		return 0, errs.ErrOutOfMemory
	}
	addr, err := get()
	if err != nil {
		return 0, fmt.Errorf("%w: mapping pages: %w", errs.ErrOutOfMemory, err)
	}
	b.mapped.ReplaceOrInsert(span{addr, addr + uint64(size)})
	b.bytes += size
	return addr, nil
}

func (b *Backend) remove(addr uint64, size int, put func(uint64, int) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := put(addr, size); err != nil {
		return fmt.Errorf("unmapping pages: %w", err)
	}
	b.mapped.Delete(span{start: addr})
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
	for at := addr; at-addr < uint64(size); {
		var found span
		b.mapped.DescendLessOrEqual(span{start: at}, func(s span) bool { found = s; return false })
		if found.end <= at {
			return nil, errs.Invalid("%d bytes at %#x are not all allocated on host", size, addr)
		}
		at = found.end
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

// Set implements driver.Backend.
func (b *Backend) Set(dst uint64, value uint32, width, count int, _ driver.Stream) error {
	return b.Access(dst, width*count, func(mem []byte) {
		if value == 0 {
			clear(mem)
			return
		}
		var word [4]byte
		binary.LittleEndian.PutUint32(word[:], value)
		for done := copy(mem, word[:width]); done < len(mem); {
			done += copy(mem[done:], mem[:done])
		}
	})
}

// Close implements driver.Backend.
func (b *Backend) Close() error { return nil }
