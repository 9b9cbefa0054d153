package tlsf

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClassesRiseWithSizeAndStayInRange(t *testing.T) {
	last := uint32(0)
	for size := uint64(Unit); size <= MaxSize; size += max(Unit, size/97/Unit*Unit) {
		c := classOf(size)
		require.Contains(t, []uint32{last, last + 1}, c, "size %d", size)
		last = c
	}
	require.Equal(t, classOf(100*Unit), classOf(101*Unit))
	require.NotEqual(t, classOf(101*Unit), classOf(102*Unit))
}

// The model is one owner for each unit of a small range: a list, or taken.
func TestTheHeapAgreesWithAPlainModel(t *testing.T) {
	const units, base = 600, 1 << 20
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		h := New(0, 0)
		lists := []*List{h.NewList(), h.NewList()}
		model := slices.Repeat([]ListID{lists[0].ID}, units)
		h.Put(lists[0], h.Add(base, units*Unit), 0)
		own := func(i Index, from []ListID, to ListID) {
			n := h.At(i)
			for u := (n.Addr - base) / Unit; u < (n.Addr-base+n.Size)/Unit; u++ {
				require.Contains(t, from, model[u])
				model[u] = to
			}
		}
		longest := func(id ListID) (best uint64) {
			run := uint64(0)
			for _, owner := range model {
				run += Unit
				if owner != id {
					run = 0
				}
				best = max(best, run)
			}
			return best
		}
		var taken []Index
		for range 400 {
			l, size := lists[rng.IntN(2)], uint64(1+rng.IntN(90))*Unit
			i := h.FindAny(l, size)
			require.Equal(t, longest(l.ID) >= size, i != 0)
			require.Equal(t, longest(l.ID), h.Largest(l))
			switch op := rng.IntN(5); {
			case op < 2 && len(taken) > 0:
				k := rng.IntN(len(taken))
				own(taken[k], []ListID{0}, l.ID)
				h.Put(l, taken[k], 0)
				taken = slices.Delete(taken, k, k+1)
			case op == 2 && i != 0: // from the node's last unit on, into a free neighbour if there is one
				n := *h.At(i)
				want := uint64(Unit)
				if h.At(n.Next).List != 0 {
					want += Unit
				}
				got := h.Claim(i, n.Addr+n.Size-Unit, want)
				require.Equal(t, [2]uint64{n.Addr + n.Size - Unit, want}, [2]uint64{h.At(got).Addr, h.At(got).Size})
				own(got, []ListID{lists[0].ID, lists[1].ID}, 0)
				taken = append(taken, got)
			case i != 0:
				got := h.Carve(l, i, size)
				require.Equal(t, size, h.At(got).Size)
				own(got, []ListID{l.ID}, 0)
				taken = append(taken, got)
			}
			total, err := h.Check()
			require.NoError(t, err)
			require.EqualValues(t, units*Unit, total)
		}
	}
}

func TestCoalescingKeepsTheLatestNote(t *testing.T) {
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {0, 2, 1}, {1, 0, 2}} {
		for latest := range 3 {
			h := New(0, 0)
			l := h.NewList()
			whole := h.Put(l, h.Add(Unit, 3*Unit), 0)
			parts := []Index{h.Carve(l, whole, Unit), h.Carve(l, whole, Unit), h.Carve(l, whole, Unit)}
			for _, k := range order {
				note := uint64(1)
				if k == latest {
					note = 9
				}
				whole = h.Put(l, parts[k], note)
			}
			require.Equal(t, [2]uint64{3 * Unit, 9}, [2]uint64{h.At(whole).Size, h.At(whole).Note})
		}
	}
}

func TestATagIsGoodForOneLoan(t *testing.T) {
	h := New(5, 0)
	l := h.NewList()
	i := h.Add(Unit, Unit)
	addr, first := h.Lend(i, 100)
	require.Equal(t, 5, IDOf(first))
	require.Equal(t, i, h.Lookup(addr, first, 100))
	require.Zero(t, h.Lookup(addr, first, 101))
	h.Put(l, i, 100)
	require.Zero(t, h.Lookup(addr, first, 100))
	_, second := h.Lend(h.Carve(l, i, Unit), 100)
	require.Zero(t, h.Lookup(addr, first, 100))
	require.Equal(t, i, h.Lookup(addr, second, 100))
}
