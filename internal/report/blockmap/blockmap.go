// Package blockmap packs a replay's blocks for the page that draws them.
//
// A million events as JSON would be slow to load and too large to mail. So each
// table is columns of small numbers: a column is its length and then its values,
// all as unsigned varints, and the columns together are compressed with gzip.
// blocks.js reads them in the same order.
package blockmap

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/weir/weir/internal/trace"
	"github.com/weir/weir/mr"
)

// PackBlocks packs what the log says, which is the same for every stack.
func PackBlocks(blocks []trace.Block) []byte {
	var c columns
	c.addRising(len(blocks), func(i int) uint64 { return uint64(blocks[i].From) })
	c.add(len(blocks), func(i int) uint64 { return uint64(max(blocks[i].To-blocks[i].From, 0)) })
	c.add(len(blocks), func(i int) uint64 { return uint64(blocks[i].Size) })
	c.add(len(blocks), func(i int) uint64 { return uint64(blocks[i].Stream) })
	c.add(len(blocks), func(i int) uint64 { return uint64(blocks[i].FreedOn) })
	return c.compress()
}

// PackPlacement packs where one stack put the blocks, and what it reserved.
func PackPlacement(blocks []trace.Block, t trace.Placement) []byte {
	var c columns
	runs := layOut(blocks, t.Addresses)
	c.add(len(t.Addresses), func(i int) uint64 { return runs.offset(t.Addresses[i] / unit) })
	c.addRising(len(runs), func(i int) uint64 { return runs[i].offset })
	c.addRising(len(runs), func(i int) uint64 { return runs[i].start })
	c.addRising(len(t.Reserved), func(i int) uint64 { return uint64(t.Reserved[i].Line) })
	c.add(len(t.Reserved), func(i int) uint64 { return uint64(t.Reserved[i].Bytes) })
	return c.compress()
}

// unit is the bytes in which addresses and offsets are counted.
const unit = mr.Alignment

// A run is a range of addresses that are all used at some time, and its offset on the map.
type run struct{ start, end, offset uint64 }

type layout []run

// layOut puts the used addresses on one axis, in order. Chunks can lie terabytes
// apart, so the ranges that no block ever touches shrink, to a fifth of the axis at most.
func layOut(blocks []trace.Block, addresses []uint64) (runs layout) {
	// The union of intervals needs only their starts and their ends, each sorted.
	starts, ends := make([]uint64, len(addresses)), make([]uint64, len(addresses))
	for i, address := range addresses {
		starts[i] = address / unit
		ends[i] = starts[i] + (uint64(blocks[i].Size)+unit-1)/unit
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for i := range starts {
		if i == 0 || starts[i] > ends[i-1] {
			runs = append(runs, run{start: starts[i]})
		}
		runs[len(runs)-1].end = ends[i]
	}

	var used uint64
	for _, r := range runs {
		used += r.end - r.start
	}
	widest := used / uint64(4*max(len(runs), 25))
	for i := 1; i < len(runs); i++ {
		below := runs[i-1]
		runs[i].offset = below.offset + below.end - below.start + min(runs[i].start-below.end, widest)
	}
	return runs
}

func (l layout) offset(address uint64) uint64 {
	r := l[sort.Search(len(l), func(i int) bool { return l[i].end > address })]
	return r.offset + address - r.start
}

type columns struct{ data []byte }

func (c *columns) add(n int, value func(i int) uint64) {
	c.data = binary.AppendUvarint(c.data, uint64(n))
	for i := range n {
		c.data = binary.AppendUvarint(c.data, value(i))
	}
}

// addRising adds values that never fall, as their differences.
func (c *columns) addRising(n int, value func(i int) uint64) {
	c.add(n, func(i int) uint64 {
		if i == 0 {
			return value(0)
		}
		return value(i) - value(i-1)
	})
}

func (c *columns) compress() []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // a valid level, and a Buffer takes every write
	_, _ = w.Write(c.data)
	_ = w.Close()
	return packed.Bytes()
}
