package machine

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

func (c *call) memset(unit uint64) cuda.Result {
	return c.submitFill(3, unit, uint32(c.args[1]), rows{c.word(0), 0, c.word(2), 1})
}

func (c *call) memset2D(unit uint64) cuda.Result {
	return c.submitFill(5, unit, uint32(c.args[2]), rows{c.word(0), c.word(1), c.word(3), c.word(4)})
}

// submitFill queues a fill on the stream in argument i. The width of dst is in units.
func (c *call) submitFill(i int, unit uint64, word uint32, dst rows) cuda.Result {
	s, r := c.streamForWork(i)
	if s == nil || dst.width == 0 || dst.height == 0 {
		return r
	}
	if dst.addr%unit != 0 || dst.height > 1 && dst.pitch%unit != 0 || dst.width > math.MaxInt64/unit {
		return cuda.InvalidValue
	}
	dst.width *= unit
	if to := c.reachRows(dst); to == nil || !to.openTo(s.context) {
		return cuda.InvalidValue
	}
	for bits := 8 * unit; bits < 32; bits *= 2 {
		word &= 1<<bits - 1
		word |= word << bits
	}
	m := c.Machine
	return c.submit(s, task{what: "a fill", run: func(j *job) {
		j.op.Within(dst.extent())
		m.elapsed += time.Duration(dst.size() / bytesPerNanosecond)
		if dst.height == 1 || dst.pitch == dst.width {
			m.fill(j, dst.extent(), word)
		} else {
			m.fillRows(j, dst, word)
		}
	}})
}

func (m *Machine) fill(j *job, dst span.Span, word uint32) {
	j.op.Access(dst, race.Write)
	for !dst.Empty() {
		r := m.need(j, dst.Lo)
		if r == nil {
			return
		}
		part := dst.Clip(r.Span)
		r.store.Fill(span.Of(part.Lo-r.Lo, part.Len()), word)
		dst.Lo = part.Hi
	}
}

// fillRows goes a page at a time, and gives the detector a bitmap of each, as rows
// may be millions. Rows start at multiples of the unit, so an address picks its byte of the word.
func (m *Machine) fillRows(j *job, dst rows, word uint32) {
	var pattern [4]byte
	binary.LittleEndian.PutUint32(pattern[:], word)
	var page span.Span
	var data []byte
	bitmap := make([]uint64, memory.PageSize/64+1)
	report := func() {
		if j.op != nil && !page.Empty() {
			j.op.AccessBits(page.Lo&^63, bitmap, race.Write)
			clear(bitmap)
		}
	}
	for _, row := range dst.each() {
		for addr := row.Lo; addr < row.Hi; addr++ {
			if addr >= page.Hi {
				report()
				data = m.bytesAt(j, addr)
				if data == nil {
					return
				}
				page = span.Of(addr, uint64(len(data)))
			}
			data[addr-page.Lo] = pattern[addr%4]
			bitmap[addr/64-page.Lo/64] |= 1 << (addr % 64)
		}
	}
	report()
}
