package ptx

import "strings"

var videoOperations = map[string]func(a, b int64) int64{
	"add":     func(a, b int64) int64 { return a + b },
	"sub":     func(a, b int64) int64 { return a - b },
	"absdiff": func(a, b int64) int64 { return max(a-b, b-a) },
	"min":     func(a, b int64) int64 { return min(a, b) },
	"max":     func(a, b int64) int64 { return max(a, b) },
	"shl":     func(a, b int64) int64 { return a << b },
	"shr":     func(a, b int64) int64 { return a >> b },
}

// video decodes the video instructions as CUDA's intrinsics and CUB use them: on whole registers, with no selectors.
// A 2 or 4 in the name cuts the words into that many parts, and .add sums the parts' results onto a third operand.
func (d *decoder) video() {
	name := strings.TrimRight(d.base[1:], "24")
	to, left, right := d.takeType(kindInteger), d.takeType(kindInteger), d.takeType(kindInteger)
	d.require(to.bits == 32 && left.bits == 32 && right.bits == 32)
	f, sat, sums := videoOperations[name], d.has("sat"), d.has("add")
	operands := 3
	if last := d.base[len(d.base)-1]; isDigit(last) {
		to.bits /= uint(last - '0')
		left.bits, right.bits = to.bits, to.bits
	} else if !sums {
		operands = 2
	}
	if name == "shl" || name == "shr" {
		shift, limit := f, needFrom(d, countLimits)
		f = func(a, n int64) int64 { return shift(a, int64(limit(uint64(n)))) }
	}
	d.plainScalar(func(a, b, sum uint64) (packed uint64) {
		for at := uint(0); at < 32; at += to.bits {
			v := uint64(f(int64(left.extend(a>>at)), int64(right.extend(b>>at))))
			if sat {
				v = to.clamp(v, true)
			}
			packed, sum = packed|v&to.mask()<<at, sum+v
		}
		if sums {
			return sum
		}
		return packed
	}, b32, operands)
}
