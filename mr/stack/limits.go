package stack

import (
	"math"

	"github.com/weir/weir/mr/internal/ledger"
)

// fixedSize is the size of a fixed layer that is given none.
const fixedSize = 1 << 20

// Limits returns the most bytes that the spec allows in all, which is its smallest max,
// and in one request, which is the size of a fixed layer. No limit is math.MaxInt.
func (st *Stack) Limits() (total, request int) {
	total, request = math.MaxInt, math.MaxInt
	for _, t := range ledger.OrZero(st).terms {
		size := fixedSize
		for _, a := range t.args {
			switch {
			case a.key == "max":
				total = min(total, a.value.n)
			case a.key == "size" && a.value.n > 0:
				size = a.value.n
			}
		}
		if t.name == "fixed" {
			request = min(request, size)
		}
	}
	return total, request
}
