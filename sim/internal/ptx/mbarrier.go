package ptx

// An mbarrier is a word of shared memory that is changed by atomics, so the search for races needs to know no more.
// From the bottom it holds three counts: the arrivals that the phase still needs, those that each phase expects, and
// the bytes still to be copied. Its top bit is the parity of the phase.
const (
	countBits = 21
	countMask = 1<<countBits - 1
	phaseBit  = 63
)

func barrierWord(pending, expected, bytes, phase uint64) uint64 {
	return pending&countMask | expected&countMask<<countBits | bytes&countMask<<(2*countBits) | phase<<phaseBit
}

// memoryBarrier decodes mbarrier.
func (d *decoder) memoryBarrier() {
	d.require(d.has("b64"))
	d.take("release", "acquire", "relaxed")
	d.scope()
	zero := d.constant(0)
	switch operation := d.take("init", "inval", "arrive", "arrive_drop", "expect_tx", "test_wait", "try_wait", "pending_count"); operation {
	case "init":
		in := d.access(opStore, b64, 0)
		in.src[1] = d.apply(d.temp(), func(n, _, _ uint64) uint64 { return barrierWord(n, n, 0, 0) }, d.src(1, b32))
		d.emit(in)
	case "inval":
		d.hint()
	case "arrive", "arrive_drop":
		d.take("noComplete")
		count, bytes := d.constant(1), zero
		if d.has("expect_tx") {
			bytes = d.src(2, b32)
		} else if len(d.args) > 2 {
			count = d.src(2, b32)
		}
		d.assign(d.dst(b64), opMove, d.updateBarrier(d.access(opAtomic, b64, 1), count, bytes, operation == "arrive_drop"))
	case "expect_tx":
		d.updateBarrier(d.access(opAtomic, b64, 0), zero, d.src(1, b32), false)
	case "test_wait", "try_wait":
		d.testBarrier()
	case "pending_count":
		d.assign(d.dst(b32), opAnd, d.src(1, b64), d.constant(countMask))
	default:
		d.unsupported()
	}
}

// updateBarrier emits arrivals and a change in the bytes expected, and returns the word as it was.
func (d *decoder) updateBarrier(in instr, arrivals, bytes slot, drop bool) slot {
	d.emit(instr{op: opFence, manner: blockScope})
	in.d, in.src[1], in.src[2], in.manner, in.mode = d.temp(), arrivals, bytes, strong, oneWay
	in.scalar = func(old, arrivals, bytes uint64) uint64 {
		pending, expected := old-arrivals, old>>countBits-arrivals*bit(drop)
		bytes += old >> (2 * countBits)
		if (pending|bytes)&countMask == 0 {
			return barrierWord(expected, expected, 0, ^old>>phaseBit)
		}
		return barrierWord(pending, expected, bytes, old>>phaseBit)
	}
	d.emit(in)
	return in.d
}

// testBarrier decodes the test of whether a phase is over. The phase is given by its parity, or by an arrival in it.
func (d *decoder) testBarrier() {
	in := d.access(opLoad, b64, 1)
	in.d, in.manner = d.temp(), strong
	d.emit(in)
	phase := d.src(2, b32)
	if !d.has("parity") {
		phase = d.shiftDown(d.temp(), phase, phaseBit)
	}
	d.used = len(d.args) // a time limit may follow
	d.emit(instr{op: opEqual, imm: 1, out: d.predicateTarget(d.arg(0)).not(), src: sources(d.shiftDown(d.temp(), in.d, phaseBit), phase)})
}
