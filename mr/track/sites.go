package track

// Each call stack that has allocated is a site, with running sums.
//
// A program that runs out of memory frees most of it on the way out, so the
// sites also keep what they held at the peak. Copying every site at each new
// peak would make a growing program quadratic. Instead the peaks are numbered,
// and a site saves its sum the first time that it changes after one. A site that
// has not saved since the latest peak still holds what it held then.

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr/internal/ledger"
)

// Amount is a number of blocks, and their bytes as requested.
type Amount struct{ Blocks, Bytes int }

func (a *Amount) add(b Amount) { a.Blocks, a.Bytes = a.Blocks+b.Blocks, a.Bytes+b.Bytes }

// Holder sums the allocations of one call stack.
type Holder struct {
	// Function is the innermost caller outside Weir's own packages,
	// and Stack is all the calls, as a panic prints them. Both are empty with NoStacks.
	Function, Stack string

	Live      Amount // now
	AtPeak    Amount // when the tracker's live bytes were at their highest
	Allocated Amount // since the tracker was made
}

type site struct {
	printed func() string
	frames  func() []frame

	// sites.mu guards the rest.
	inUse, saved, allocated Amount
	savedAt                 int // the number of the peak that saved belongs to
}

type sites struct {
	mu         sync.Mutex       // guards the rest
	byStack    map[string]*site // by the bytes of the return addresses
	all        []*site          // in the order first seen
	live, peak int              // bytes
	peaks      int
}

// allocated counts a new block, and returns its site.
func (t *sites) allocated(stack []uintptr, size int) *site {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byStack[string(hostmem.Bytes(stack))]
	if s == nil {
		kept := append([]uintptr(nil), stack...)
		s = &site{
			printed: sync.OnceValue(func() string { return callers.Format(kept) }),
			frames:  sync.OnceValue(func() []frame { return resolve(kept) }),
		}
		if t.byStack == nil {
			t.byStack = map[string]*site{}
		}
		t.byStack[string(hostmem.Bytes(kept))], t.all = s, append(t.all, s)
	}
	s.allocated.add(Amount{1, size})
	t.change(s, Amount{1, size})
	return s
}

// grown counts the bytes that one of a site's blocks has gained.
func (t *sites) grown(s *site, extra int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.allocated.Bytes += extra
	t.change(s, Amount{0, extra})
}

// hold changes what a site has in use.
func (t *sites) hold(s *site, by Amount) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.change(s, by)
}

func (t *sites) change(s *site, by Amount) {
	s.saved, s.savedAt = t.atPeak(s), t.peaks
	s.inUse.add(by)
	t.live += by.Bytes
	if t.live > t.peak {
		t.peak = t.live
		t.peaks++
	}
}

func (t *sites) atPeak(s *site) Amount {
	if s.savedAt == t.peaks {
		return s.saved
	}
	return s.inUse
}

// sums returns the sites, and for each a Holder with its amounts at one instant.
func (t *sites) sums() ([]*site, []Holder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	holders := make([]Holder, len(t.all))
	for i, s := range t.all {
		holders[i] = Holder{Live: s.inUse, AtPeak: t.atPeak(s), Allocated: s.allocated}
	}
	return t.all, holders
}

// Holders lists every call stack that has allocated, by the bytes that it has in
// use and then by those that it had at the peak, most first.
func (t *Tracker) Holders() []Holder {
	all, holders := ledger.OrZero(t).sites.sums()
	for i, s := range all {
		if frames := s.frames(); len(frames) > 0 {
			holders[i].Function, holders[i].Stack = frames[0].function, s.printed()
		}
	}
	slices.SortStableFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.Live.Bytes, a.Live.Bytes), cmp.Compare(b.AtPeak.Bytes, a.AtPeak.Bytes))
	})
	return holders
}
