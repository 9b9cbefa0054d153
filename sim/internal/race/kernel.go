package race

import (
	"fmt"
	"iter"

	"github.com/weir/weir/sim/internal/span"
)

// The interpreter finds the mistakes that lie inside one launch. This file has what it needs to judge and report them.

// A Block is a live block, as it was when some work was queued.
type Block struct {
	span.Span
	Lent bool // by a resource, and not straight from the driver
}

// Blocks yields the live blocks that meet s.
func (op *Op) Blocks(s span.Span) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for _, b := range op.blocks.Each(s) {
			if b.live() && !yield(Block{b.Span, b.state == lent}) {
				return
			}
		}
	}
}

// BlockAt returns the live block that holds addr, if there is one.
func (op *Op) BlockAt(addr uint64) (Block, bool) {
	b := op.blocks.At(addr)
	if !b.live() {
		return Block{}, false
	}
	return Block{b.Span, b.state == lent}, true
}

// Locate says where addr is.
func (op *Op) Locate(addr uint64) string {
	if b, ok := op.BlockAt(addr); ok {
		return fmt.Sprintf("byte %d of a block of %d", addr-b.Lo, b.Len())
	}
	return fmt.Sprintf("the memory at %#x", addr)
}

// Report adds a finding about op alone.
func (op *Op) Report(kind Kind, text string) { op.report(kind, text, nil) }

// ReportBlock is Report for a mistake in the use of the block at addr, which also accounts for op's unwritten reads.
func (op *Op) ReportBlock(kind Kind, text string, addr uint64) {
	op.raced = true
	op.report(kind, text, op.blocks.At(addr))
}

func (op *Op) report(kind Kind, text string, b *block) {
	op.d.log.add(key{kind: kind, a: op.Queued, text: op.What}, nil, func() string {
		return text + "\n  in " + op.describe() + b.origin()
	})
}

// First returns the first address in s that a kernel's bitmap from base picks, or s.Hi.
func First(s span.Span, base uint64, bitmap []uint64) uint64 {
	return search(s, &mask{base, bitmap}, nil, false)
}
