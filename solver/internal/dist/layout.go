package dist

import (
	"slices"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
)

// fewestRows is about the fewest rows of a coarse level that are worth a rank of their own: with
// less, a product takes no longer than its messages.
func fewestRows(e *local.Env) int64 {
	if e.OnHost {
		return 1000
	}
	return 20_000
}

// Layout says which rank owns which elements of a vector.
type Layout struct {
	rank   int
	starts []int64 // each rank's first element, and then the length
}

// NewLayout returns the layout in which each rank in turn has as many elements as it says.
func NewLayout(e *local.Env, own int) Layout {
	l := Layout{e.Comm.Rank(), make([]int64, e.Comm.Size()+1)}
	if canSend(e) {
		e.Fail(e.Comm.Gather(e.Scope.Context(), hostmem.Bytes([]int64{int64(own)}), hostmem.Bytes(l.starts[1:])))
	}
	if e.Failed() {
		clear(l.starts)
	}
	l.starts[l.rank+1] = int64(own)
	for r := range e.Comm.Size() {
		l.starts[r+1] += l.starts[r]
	}
	return l
}

// Times is the layout in which each of l's elements has become n, as when nodes become their scalar rows.
func (l Layout) Times(n int) Layout {
	return l.mapped(func(start int64) int64 { return start * int64(n) })
}

func (l Layout) mapped(fn func(start int64) int64) Layout {
	l.starts = slices.Clone(l.starts)
	for r, start := range l.starts {
		l.starts[r] = fn(start)
	}
	return l
}

// First is the place of this rank's first element in the whole.
func (l Layout) First() int64 { return l.starts[l.rank] }

// LocalLen is the number of this rank's elements.
func (l Layout) LocalLen() int { return int(l.starts[l.rank+1] - l.starts[l.rank]) }

// GlobalLen is the number of all ranks' elements.
func (l Layout) GlobalLen() int { return int(l.starts[len(l.starts)-1]) }

func (l Layout) owns(g int64) bool { return uint64(g-l.First()) < uint64(l.LocalLen()) }

func (l Layout) owner(g int64) int {
	next, _ := slices.BinarySearch(l.starts, g+1)
	return next - 1
}

// agglomerated returns l with each run of ranks that have few elements, or if whole
// all the ranks, giving theirs to the first that has any.
func (l Layout) agglomerated(whole bool, few int64) Layout {
	starts, end := slices.Clone(l.starts), int64(l.GlobalLen())
	for lo := 0; lo < len(starts)-1; {
		hi := lo + 1
		for starts[hi] > starts[lo] && starts[hi] < end && (whole || max(starts[hi]-starts[lo], starts[hi+1]-starts[hi]) < few) {
			hi++
		}
		for r := lo + 1; r < hi; r++ {
			starts[r] = starts[hi]
		}
		lo = hi
	}
	return Layout{l.rank, starts}
}
