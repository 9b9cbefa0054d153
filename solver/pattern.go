package solver

import (
	"hash/maphash"
	"slices"
	"sync"
	"weak"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// pattern knows a host matrix that has the pattern of one on the device, and so can recognise others without fetching that.
type pattern struct {
	// A sparse.Matrix never changes, and shares its offsets only with those that WithValues makes of it.
	offsets weak.Pointer[int32]
	sum     uint64
	seed    maphash.Seed
}

func (p *pattern) learn(h hostMatrix, sum uint64) {
	p.sum = sum
	if len(h.Offsets) > 0 && !h.scalar.Complex() { // a complex matrix's are a copy
		p.offsets = weak.Make(&h.Offsets[0])
	}
}

// learnMeanwhile hashes h's pattern on another goroutine, while the caller copies it to the device. It must stay as it is until wait returns.
func (p *pattern) learnMeanwhile(h hostMatrix) (wait func()) {
	var hashing sync.WaitGroup
	hashing.Go(func() { p.learn(h, p.hash(h)) })
	return hashing.Wait
}

func (p *pattern) hash(h hostMatrix) uint64 {
	var hash maphash.Hash
	hash.SetSeed(p.seed)
	for _, part := range [...][]byte{hostmem.Bytes(h.Offsets), hostmem.Bytes(h.Columns), hostmem.Bytes(h.names)} {
		_, _ = hash.Write(part) // it never fails
	}
	return hash.Sum64()
}

// check fails e unless h has the pattern of the old matrix, whose rows are as many.
func (p *pattern) check(e *local.Env, h hostMatrix, old func() (_ ops.Matrix, global func(int32) int64)) {
	if e.Failed() || p.offsets.Value() == &h.Offsets[0] {
		return
	}
	sum := p.hash(h)
	if sum != p.sum {
		a, global := old()
		comparePatterns(e, a, global, h)
	}
	if !e.Failed() {
		p.learn(h, sum)
	}
}

func comparePatterns(e *local.Env, old ops.Matrix, global func(int32) int64, h hostMatrix) {
	same := func(j, kept int32) bool {
		if h.names != nil {
			return h.names[j] == global(kept)
		}
		return int64(j) == global(kept)
	}
	offsets, columns := e.FetchInts(old.Offsets), e.FetchInts(old.Columns)
	for i := 0; i < h.Rows && !e.Failed(); i++ {
		if row, _ := h.Row(i); !slices.EqualFunc(row, columns[offsets[i]:offsets[i+1]], same) {
			e.Fail(invalidf("the pattern has changed in row %d (counting from 0)", i/h.scalar.Parts()))
		}
	}
}
