package cuda

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/driver/osthread"
)

// holders mirrors the top of the driver's context stack, for the threads that
// are inside Hold. Like that stack, it is shared by all devices.
var holders struct {
	count atomic.Int32 // len(of), to skip the lock
	mu    sync.Mutex
	of    map[osthread.ID]*Backend
}

// held reports whether the caller is inside b's Hold. A held thread runs no
// other goroutine, so an unlocked caller cannot get a stale yes.
func (b *Backend) held() bool {
	if holders.count.Load() == 0 {
		return false
	}
	holders.mu.Lock()
	defer holders.mu.Unlock()
	return holders.of[osthread.Current()] == b
}

func swapHolder(b *Backend) (old *Backend) {
	thread := osthread.Current()
	holders.mu.Lock()
	defer holders.mu.Unlock()
	if holders.of == nil {
		holders.of = map[osthread.ID]*Backend{}
	}
	old = holders.of[thread]
	holders.of[thread] = b
	if b == nil {
		delete(holders.of, thread)
	}
	holders.count.Store(int32(len(holders.of)))
	return old
}

// Hold implements driver.GPU.
func (b *Backend) Hold(fn func() error) error {
	return b.do(relaxed, func(*frame) error {
		defer swapHolder(swapHolder(b))
		return fn()
	})
}

// Lend implements driver.GPU. It pushes the context even inside Hold: setting a
// context replaces the top of the thread's stack, and Hold's must outlast fn.
func (b *Backend) Lend(fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer swapHolder(swapHolder(nil))
	return b.do(plain, func(*frame) error { return fn() })
}
