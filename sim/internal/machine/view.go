package machine

import (
	"fmt"

	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
)

// maxSpareWindows bounds the bitmaps that are kept from one launch to the next.
const maxSpareWindows = 256

// A view is memory as the running kernel sees it: one window for each page.
type view struct {
	m       *Machine
	job     *job
	byBase  map[uint64]*window
	windows []*window // in the order they were opened
	spare   []*window // with clear bitmaps
	extents []ptx.Extent
}

type window struct {
	ptx.Window
	bitmaps *[3][memory.PageSize / 64]uint64 // nil if the detector is off
}

func (v *view) open(m *Machine, j *job) {
	v.m, v.job = m, j
	if v.byBase == nil {
		v.byBase = map[uint64]*window{}
	}
}

// Window implements ptx.Memory.
func (v *view) Window(addr uint64) *ptx.Window {
	r := v.m.usable(v.job, addr, v.job.context.bit())
	if r == nil {
		return nil
	}
	start, data := r.store.Page(addr - r.Lo)
	data = data[:min(uint64(len(data)), r.Len()-start)]
	w := v.byBase[r.Lo+start]
	if w != nil {
		return &w.Window
	}
	if last := len(v.spare) - 1; last >= 0 {
		w, v.spare = v.spare[last], v.spare[:last]
	} else {
		w = new(window)
		if v.job.op != nil {
			w.bitmaps = new([3][memory.PageSize / 64]uint64)
		}
	}
	w.Base, w.Data = r.Lo+start, data
	if b, words := w.bitmaps, (len(data)+63)/64; b != nil {
		w.Read, w.Written, w.Atomic = b[0][:words], b[1][:words], b[2][:words]
	}
	v.byBase[w.Base], v.windows = w, append(v.windows, w)
	return &w.Window
}

// A use is a thread's access to an address.
type use struct {
	site  ptx.Site
	addr  uint64
	write bool
}

func (u use) String() string {
	return fmt.Sprintf("the %s at %#x is by %v", verb(u.write), u.addr, u.site)
}

func verb(write bool) string {
	if write {
		return "write"
	}
	return "read"
}

// declareAccesses gives the kernel's accesses to the detector. Read has only loads
// that came before the kernel's own stores, so it goes first; atomics may follow them.
func (v *view) declareAccesses(report *ptx.Report) {
	var w *window
	op := v.job.op
	op.Witness = func(addr uint64, mode race.Mode) fmt.Stringer {
		if site, ok := report.Who(&w.Window, addr, mode != race.Read); ok {
			return use{site, addr, mode != race.Read}
		}
		return nil
	}
	for _, w = range v.windows {
		op.AccessBits(w.Base, w.Read, race.Read)
		op.AccessBits(w.Base, w.Written, race.Write)
		op.AccessBits(w.Base, w.Atomic, race.Atomic)
	}
}

func (v *view) close() {
	for _, w := range v.windows {
		clear(w.Read)
		clear(w.Written)
		clear(w.Atomic)
		delete(v.byBase, w.Base)
		w.Data = nil
		if len(v.spare) < maxSpareWindows {
			v.spare = append(v.spare, w)
		}
	}
	clear(v.windows)
	v.job, v.windows = nil, v.windows[:0]
}
