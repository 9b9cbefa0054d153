package core

// Filling memory with a pattern of any length, by memsets alone. A memset stores
// words of 1, 2 or 4 bytes. The pattern's commonest word goes everywhere first. Each
// run of another word is then one strided memset, with a row for each element.
// Nothing is copied, since the driver makes the host wait for a copy within pinned memory.

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Fill queues stores of count copies of pattern. The pattern travels in the
// calls' own arguments, so it is taken now and nothing waits for a buffer.
func (s *Stream) Fill(dst uint64, count int, pattern []byte) error {
	if count < 0 || len(pattern) > 0 && count > math.MaxInt/len(pattern) {
		return errs.Invalid("cannot fill %d elements of %d bytes", count, len(pattern))
	}
	total := count * len(pattern)
	switch {
	case total == 0:
		return s.Ready(s.dev)
	case s.dev.gpu == nil:
		return s.Queue("a fill", MayCapture, func(driver.Stream) error {
			return s.dev.host.Access(dst, total, func(mem []byte) { repeat(mem, pattern) })
		})
	}
	width := 4
	for (dst|uint64(len(pattern)))%uint64(width) != 0 {
		width /= 2
	}
	words, counts := make([]uint32, len(pattern)/width), map[uint32]int{}
	var commonest uint32
	for i := range words {
		var padded [4]byte
		copy(padded[:width], pattern[i*width:])
		words[i] = binary.LittleEndian.Uint32(padded[:])
		counts[words[i]]++
		if counts[words[i]] > counts[commonest] {
			commonest = words[i]
		}
	}
	return s.Queue("a fill", MayCapture, func(h driver.Stream) error {
		err := s.dev.gpu.Set(dst, commonest, width, total/width, h)
		for at, end := 0, 0; at < len(words) && err == nil; at = end {
			for end < len(words) && words[end] == words[at] {
				end++
			}
			first := dst + uint64(at*width)
			switch {
			case words[at] == commonest:
			case count == 1:
				err = s.dev.gpu.Set(first, words[at], width, end-at, h)
			default:
				err = s.dev.gpu.Set2D(first, len(pattern), words[at], width, end-at, count, h)
			}
		}
		return err
	})
}

// repeat fills the host's memory in one pass, where strided stores would make several.
func repeat(mem, pattern []byte) {
	if bytes.Count(pattern, []byte{0}) == len(pattern) {
		clear(mem)
		return
	}
	for done := copy(mem, pattern); done < len(mem); {
		done += copy(mem[done:], mem[:done])
	}
}
