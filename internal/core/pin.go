package core

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/weir/weir/internal/errs"
)

// Pin keeps a container's memory in place, from before a launch notes its use
// until the kernel is queued. The container embeds it, which adds no exported
// method, and locks it as a sync.RWMutex to free or move the memory.
type Pin sync.RWMutex

func (p *Pin) pinLock() *sync.RWMutex { return (*sync.RWMutex)(p) }

// PinAll holds the Pin of each argument that has one, and lists them in the room of an empty slice.
func PinAll(locks []*sync.RWMutex, args []any) []*sync.RWMutex {
	for _, arg := range args {
		if p, ok := arg.(interface{ pinLock() *sync.RWMutex }); ok && !errs.Missing(arg) {
			locks = append(locks, p.pinLock())
		}
	}
	// A waiting writer shuts out readers, so each is taken once, and all in one order.
	slices.SortFunc(locks, func(a, b *sync.RWMutex) int {
		return cmp.Compare(reflect.ValueOf(a).Pointer(), reflect.ValueOf(b).Pointer())
	})
	locks = slices.Compact(locks)
	for _, l := range locks {
		l.RLock()
	}
	return locks
}

// Unpin undoes PinAll.
func Unpin(locks []*sync.RWMutex) {
	for _, l := range locks {
		l.RUnlock()
	}
}
