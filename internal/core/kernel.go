package core

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Kernel is an entry point of a module.
type Kernel struct {
	module  *Module
	handle  driver.Function
	name    string
	what    string
	params  []Param
	offsets []int
	size    int

	maxShared atomic.Int64 // the dynamic shared memory that the driver allows it; zero until asked
}

// Valid reports whether k came from a module.
func (k *Kernel) Valid() bool { return k != nil && k.module != nil }

// Name returns the kernel's name in its module.
func (k *Kernel) Name() string { return k.name }

// Params describes the kernel's parameters.
func (k *Kernel) Params() []Param { return k.params }

// CheckCount fails unless the kernel takes n arguments.
func (k *Kernel) CheckCount(n int) error {
	if n != len(k.params) {
		return errs.Invalid("kernel %s takes %d arguments, not %d", k.name, len(k.params), n)
	}
	return nil
}

// pack lays out the arguments that put gives, in room if that is large enough.
func (k *Kernel) pack(room []byte, put func(i int, dst []byte)) []byte {
	packed := slices.Grow(room[:0], k.size)[:k.size]
	clear(packed)
	for i, p := range k.params {
		put(i, packed[p.Offset:p.Offset+p.Size])
	}
	return packed
}

// Launch queues a kernel whose arguments are the low bytes of one word each.
// It allocates nothing.
func (s *Stream) Launch(k *Kernel, g driver.Grid, args []uint64) error {
	if err := k.CheckCount(len(args)); err != nil {
		return err
	}
	return s.LaunchPacked(k, g, func(i int, dst []byte) {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], args[i])
		copy(dst, word[:])
	})
}

// LaunchPacked queues a kernel. It calls put, under the stream's lock, for the bytes of each argument.
func (s *Stream) LaunchPacked(k *Kernel, g driver.Grid, put func(i int, dst []byte)) error {
	m := k.module
	if err := s.On(m.dev); err != nil {
		return err
	}
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return errModuleClosed
	}
	m.mu.Lock()
	m.uses.Add(s)
	m.mu.Unlock()
	err := s.Queue(k.what, MayCapture, func(h driver.Stream) error {
		s.params = k.pack(s.params, put)
		return m.dev.gpu.Launch(k.handle, g, h, s.params, k.offsets)
	})
	if err != nil {
		return fmt.Errorf("launching %s: %w", k.name, err)
	}
	return nil
}

// AllowShared checks a launch's dynamic shared memory. With the kernel's own, the driver
// gives at most 48 KiB until it is asked for more, which is done here, once.
func (k *Kernel) AllowShared(bytes int) error {
	if bytes <= int(k.maxShared.Load()) {
		return nil
	}
	m, d := k.module, k.module.dev
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return errModuleClosed
	}
	limit, err := d.gpu.AllowShared(k.handle)
	if err != nil {
		return err
	}
	k.maxShared.Store(int64(limit))
	if bytes > limit {
		return errs.Invalid("%d bytes of shared memory and the kernel's own %d are too many: a block can have 48 KiB on any card, and %d KiB on %s",
			bytes, d.info.SharedBytes-limit, d.info.SharedBytes>>10, d)
	}
	return nil
}

// Occupancy returns the block size that keeps most threads resident, and the fewest blocks that fill the device.
func (k *Kernel) Occupancy(sharedBytes int) (threads, blocks int, err error) {
	if sharedBytes < 0 {
		return 0, 0, errs.Invalid("a block cannot have %d bytes of shared memory", sharedBytes)
	}
	if err := k.AllowShared(sharedBytes); err != nil {
		return 0, 0, fmt.Errorf("%s: %w", k.what, err)
	}
	m := k.module
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return 0, 0, errModuleClosed
	}
	return m.dev.gpu.Occupancy(k.handle, sharedBytes)
}
