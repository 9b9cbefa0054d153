package solver

import (
	"hash/maphash"
	"slices"
	"weak"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
)

// pattern knows a host matrix that has the pattern of one on the device, and so can recognise others without fetching that.
type pattern struct {
	// A sparse.Matrix never changes, and shares its offsets only with those that WithValues makes of it.
	offsets weak.Pointer[int32]
	sum     uint64
	seed    maphash.Seed
}

func (p *pattern) learn(h csr.Matrix, sum uint64) {
	if len(h.Offsets) > 0 {
		p.offsets, p.sum = weak.Make(&h.Offsets[0]), sum
	}
}

func (p *pattern) hash(h csr.Matrix, names []int64) uint64 {
	var hash maphash.Hash
	hash.SetSeed(p.seed)
	for _, part := range [...][]byte{hostmem.Bytes(h.Offsets), hostmem.Bytes(h.Columns), hostmem.Bytes(names)} {
		_, _ = hash.Write(part) // it never fails
	}
	return hash.Sum64()
}

// check fails e unless h, which has as many rows as old, has its pattern.
func (p *pattern) check(e *local.Env, old dist.Matrix, h csr.Matrix, names []int64) {
	if e.Failed() || p.offsets.Value() == &h.Offsets[0] {
		return
	}
	sum := p.hash(h, names)
	if sum != p.sum {
		comparePatterns(e, old, h, names)
	}
	if !e.Failed() {
		p.learn(h, sum)
	}
}

func comparePatterns(e *local.Env, old dist.Matrix, h csr.Matrix, names []int64) {
	same := func(j, kept int32) bool {
		if names != nil {
			return names[j] == old.Halo.Global(kept)
		}
		return int64(j) == old.Halo.Global(kept)
	}
	offsets, columns := e.FetchInts(old.Offsets), e.FetchInts(old.Columns)
	for i := 0; i < h.Rows && !e.Failed(); i++ {
		if row, _ := h.Row(i); !slices.EqualFunc(row, columns[offsets[i]:offsets[i+1]], same) {
			e.Fail(invalidf("the pattern has changed in row %d (counting from 0)", i))
		}
	}
}
