package toolkit

import (
	"strings"
	"sync"
)

type nvtx struct {
	start func(name string) uint64
	end   func(id uint64)
}

var loadedNVTX = sync.OnceValue(loadNVTX)

// loadNVTX returns nil if there is no library.
func loadNVTX() *nvtx {
	n := new(nvtx)
	if load("WEIR_NVTX", []string{"libnvtx3interop.so.1", "libnvToolsExt.so.1"}, map[string]any{"nvtxRangeStartA": &n.start, "nvtxRangeEnd": &n.end}) != nil {
		return nil
	}
	return n
}

// StartRange starts an NVTX range. It is not the kind that is pushed and popped,
// which belongs to a thread, so end may be called from any goroutine.
func StartRange(name string) (end func()) { return loadedNVTX().startRange(name) }

func (n *nvtx) startRange(name string) (end func()) {
	if n == nil {
		return func() {}
	}
	id := n.start(strings.ReplaceAll(name, "\x00", " "))
	return sync.OnceFunc(func() { n.end(id) })
}
