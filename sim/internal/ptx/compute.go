package ptx

import (
	"math"
	"math/bits"
)

func (c *column) copyLanes(from *column, lanes []uint8) {
	for _, lane := range lanes {
		c[lane%warpSize] = from[lane%warpSize]
	}
}

func (c *column) setLanes(v uint64, lanes []uint8) {
	for _, lane := range lanes {
		c[lane%warpSize] = v
	}
}

// equalTo returns the lanes that agree with v in the bits of mask.
func (c *column) equalTo(v, mask uint64) (lanes uint32) {
	for i, own := range c {
		lanes |= uint32(bit((own^v)&mask == 0)) << i
	}
	return lanes
}

// span returns the range of lanes from the first of a mask to its last.
func span(mask uint32) (lo, hi int) { return lowest(mask), bits.Len32(mask) }

func asF64(v uint64) float64   { return math.Float64frombits(v) }
func asF32(v uint64) float32   { return math.Float32frombits(uint32(v)) }
func fromF64(x float64) uint64 { return math.Float64bits(x) }

// fromF32 gives every NaN the one pattern that a GPU's single-precision arithmetic does.
func fromF32(x float32) uint64 {
	if x != x {
		return 1<<31 - 1
	}
	return uint64(math.Float32bits(x))
}

// compute executes an arithmetic step. None can fault, so it is quickest to work through the gaps in the mask too,
// and keep those results out of the register where they would do harm.
//
//go:norace
//go:nocheckptr
func (m *machine) compute(f *frame, in *instr, mask uint32) {
	x, y, z := &f.regs[in.src[0]], &f.regs[in.src[1]], &f.regs[in.src[2]]
	once := f.uniformOperands(in) && in.op != opSelp
	into, lo, hi := &m.scratch, 0, 1
	if !once {
		lo, hi = span(mask)
		if run := mask >> (lo % warpSize); in.loose || mask == f.lanes || run&(run+1) == 0 || in.op == opScalar {
			into = f.writable(in.d)
		}
	}
	d := into[lo:hi]
	a, b, c := x[lo:hi][:len(d)], y[lo:hi][:len(d)], z[lo:hi][:len(d)]
	switch in.op {
	case opMove:
		copy(d, a)
	case opAdd:
		for i := range d {
			d[i] = a[i] + b[i]
		}
	case opSub:
		for i := range d {
			d[i] = a[i] - b[i]
		}
	case opMul:
		for i := range d {
			d[i] = a[i] * b[i]
		}
	case opMad:
		for i := range d {
			d[i] = a[i]*b[i] + c[i]
		}
	case opMadWideS:
		for i := range d {
			d[i] = uint64(int32(a[i]))*uint64(int32(b[i])) + c[i]
		}
	case opMadWideU:
		for i := range d {
			d[i] = uint64(uint32(a[i]))*uint64(uint32(b[i])) + c[i]
		}
	case opAnd:
		for i := range d {
			d[i] = a[i] & b[i]
		}
	case opOr:
		for i := range d {
			d[i] = a[i] | b[i]
		}
	case opXor:
		for i := range d {
			d[i] = a[i] ^ b[i]
		}
	case opShl:
		for i := range d {
			d[i] = a[i] << uint32(b[i])
		}
	case opShrU:
		width := in.imm
		for i := range d {
			d[i] = a[i] & width >> uint32(b[i])
		}
	case opShrS:
		above := in.imm % 64
		for i := range d {
			d[i] = uint64(int64(a[i]<<above) >> min(above+uint64(uint32(b[i])), 63))
		}
	case opMin:
		width, bias := in.imm, z[0]
		for i := range d {
			d[i] = min(a[i]&width^bias, b[i]&width^bias) ^ bias
		}
	case opMax:
		width, bias := in.imm, z[0]
		for i := range d {
			d[i] = max(a[i]&width^bias, b[i]&width^bias) ^ bias
		}
	case opPack:
		n := uint(in.imm % 64)
		for i := range d {
			d[i] = a[i]&lowBits(n) | b[i]<<n
		}
	case opSelp:
		p := uint64(f.test(in.p) >> lo)
		for i := range d {
			d[i] = b[i] ^ (a[i]^b[i])&-(p&1)
			p >>= 1
		}
	case opClock:
		for i := range d {
			d[i] = uint64(m.steps)
		}
	case opAddF64:
		for i := range d {
			d[i] = fromF64(asF64(a[i]) + asF64(b[i]))
		}
	case opSubF64:
		for i := range d {
			d[i] = fromF64(asF64(a[i]) - asF64(b[i]))
		}
	case opMulF64:
		for i := range d {
			d[i] = fromF64(asF64(a[i]) * asF64(b[i]))
		}
	case opDivF64:
		for i := range d {
			d[i] = fromF64(asF64(a[i]) / asF64(b[i]))
		}
	case opFmaF64:
		for i := range d {
			d[i] = fromF64(math.FMA(asF64(a[i]), asF64(b[i]), asF64(c[i])))
		}
	case opAddF32:
		for i := range d {
			d[i] = fromF32(asF32(a[i]) + asF32(b[i]))
		}
	case opSubF32:
		for i := range d {
			d[i] = fromF32(asF32(a[i]) - asF32(b[i]))
		}
	case opMulF32:
		for i := range d {
			d[i] = fromF32(asF32(a[i]) * asF32(b[i]))
		}
	case opDivF32:
		for i := range d {
			d[i] = fromF32(asF32(a[i]) / asF32(b[i]))
		}
	case opFmaF32:
		for i := range d {
			p, q, r := float64(asF32(a[i])), float64(asF32(b[i])), float64(asF32(c[i]))
			// Rounding twice is wrong only where the first lands on a tie, and ties lie elsewhere among subnormals.
			if sum := p*q + r; fromF64(sum)&(1<<29-1) != 1<<28 && (math.Abs(sum) >= 0x1p-126 || sum == 0) {
				d[i] = fromF32(float32(sum))
			} else {
				d[i] = f32.fma(p, q, r, toNearest)
			}
		}
	case opF32ToF64:
		for i := range d {
			d[i] = fromF64(float64(asF32(a[i])))
		}
	case opF64ToF32:
		for i := range d {
			d[i] = fromF32(float32(asF64(a[i])))
		}
	case opScalar:
		if once {
			d[0] = in.scalar(x[0], y[0], z[0])
			break
		}
		for _, lane := range m.list(mask) {
			i := lane % warpSize
			into[i] = in.scalar(x[i], y[i], z[i])
		}
	}
	if once {
		m.broadcast(f, in, mask, into[0])
	} else if into == &m.scratch {
		f.writable(in.d).copyLanes(into, m.list(mask))
	}
}

// broadcast gives a step the same result in every lane of the mask.
//
//go:norace
func (m *machine) broadcast(f *frame, in *instr, mask uint32, v uint64) {
	if in.loose || mask == f.lanes {
		f.spread(in.d, v)
	} else {
		f.writable(in.d).setLanes(v, m.list(mask))
	}
}

// compare returns the lanes for which a comparison holds. Those outside the mask are unspecified.
//
//go:norace
//go:nocheckptr
func compare(f *frame, in *instr, mask uint32) uint32 {
	lo, hi := span(mask)
	once := f.uniformOperands(in)
	if once {
		hi = lo + 1
	}
	a := f.regs[in.src[0]][lo:hi]
	b := f.regs[in.src[1]][lo:hi][:len(a)]
	var r uint64 // the first lane ends up highest
	width := in.imm
	switch in.op {
	case opEqual:
		for i := range a {
			r = 2*r + bit((a[i]^b[i])&width == 0)
		}
	case opLess:
		bias := f.regs[in.src[2]][0]
		for i := range a {
			r = 2*r + bit(a[i]&width^bias < b[i]&width^bias)
		}
	case opEqualF64:
		for i := range a {
			r = 2*r + bit(asF64(a[i]) == asF64(b[i]))
		}
	case opLessF64:
		for i := range a {
			r = 2*r + bit(asF64(a[i]) < asF64(b[i]))
		}
	case opLessEqualF64:
		for i := range a {
			r = 2*r + bit(asF64(a[i]) <= asF64(b[i]))
		}
	case opEqualF32:
		for i := range a {
			r = 2*r + bit(asF32(a[i]) == asF32(b[i]))
		}
	case opLessF32:
		for i := range a {
			r = 2*r + bit(asF32(a[i]) < asF32(b[i]))
		}
	case opLessEqualF32:
		for i := range a {
			r = 2*r + bit(asF32(a[i]) <= asF32(b[i]))
		}
	}
	if once {
		return everyLaneIf(r != 0)
	}
	return bits.Reverse32(uint32(r)) >> (warpSize - hi)
}
