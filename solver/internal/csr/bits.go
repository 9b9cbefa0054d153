package csr

import (
	"math/bits"

	"github.com/weir/weir/solver/internal/work"
)

// SetBits lists the members of a bit set that is given as n words of 32, each with its place among all the words.
func SetBits(s *work.Scope, n int, word func(k int) (place int32, set uint32)) []int32 {
	count := 0
	for k := 0; k < n && !s.Failed(); k++ {
		_, set := word(k)
		count += bits.OnesCount32(set)
	}
	list := work.Make[int32](s, count)[:0]
	for k := 0; len(list) < cap(list); k++ {
		for place, set := word(k); set != 0; set &= set - 1 {
			list = append(list, 32*place+int32(bits.TrailingZeros32(set)))
		}
	}
	return list
}
