package race

import (
	"math/bits"

	"github.com/weir/weir/sim/internal/span"
)

// A mask picks out bytes, one bit for each from base, which is a multiple of 64.
// The nil mask picks them all. It lets a scattered access be one link in a
// history, where its runs would be thousands.
type mask struct {
	base uint64
	bits []uint64
}

// Most of a kernel's bitmap is blank, and one comparison skips this many words of it.
const stride = 32

var noBits [stride]uint64

// trimmed returns a mask of the bitmap from its first word that picks a byte to its last.
//
//go:norace
func trimmed(base uint64, bitmap []uint64) mask {
	for len(bitmap) >= stride && *(*[stride]uint64)(bitmap) == noBits {
		base, bitmap = base+64*stride, bitmap[stride:]
	}
	for len(bitmap) >= stride && *(*[stride]uint64)(bitmap[len(bitmap)-stride:]) == noBits {
		bitmap = bitmap[:len(bitmap)-stride]
	}
	for len(bitmap) > 0 && bitmap[0] == 0 {
		base, bitmap = base+64, bitmap[1:]
	}
	for len(bitmap) > 0 && bitmap[len(bitmap)-1] == 0 {
		bitmap = bitmap[:len(bitmap)-1]
	}
	return mask{base, bitmap}
}

// word returns the bits of the 64 bytes from addr.
func (m *mask) word(addr uint64) uint64 {
	if m == nil {
		return ^uint64(0)
	}
	return m.bits[(addr-m.base)/64]
}

// search returns the first address in s that a picks and b picks too, or does
// not if without is set; or s.Hi if there is none.
//
//go:norace
func search(s span.Span, a, b *mask, without bool) uint64 {
	var flip uint64
	if without {
		flip = ^flip
		if b == nil {
			return s.Hi
		}
	}
	skip := s.Lo % 64
	for addr := s.Lo - skip; addr < s.Hi; addr, skip = addr+64, 0 {
		if word := (a.word(addr) & (b.word(addr) ^ flip)) >> skip; word != 0 {
			return min(addr+skip+uint64(bits.TrailingZeros64(word)), s.Hi)
		}
	}
	return s.Hi
}

// common returns the first run in s that both masks pick, which may be empty.
func common(s span.Span, a, b *mask) span.Span {
	s.Lo = search(s, a, b, false)
	s.Hi = search(s, nil, a, true)
	s.Hi = search(s, nil, b, true)
	return s
}

// covers reports whether m picks every byte of s that other does.
func (m *mask) covers(s span.Span, other *mask) bool { return search(s, other, m, true) == s.Hi }

// next returns the first run that m picks in s from addr on, which may be empty.
func (m *mask) next(s span.Span, addr uint64) span.Span {
	return common(span.Span{Lo: addr, Hi: s.Hi}, m, nil)
}
