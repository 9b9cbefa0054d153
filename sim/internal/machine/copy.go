package machine

import (
	"fmt"
	"hash/crc32"
	"iter"
	"time"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/span"
)

// bytesPerNanosecond gives timing events something to measure. It is no card's speed.
const bytesPerNanosecond = 100

// rows is the bytes that a copy or fill touches on one side.
type rows struct{ addr, pitch, width, height uint64 }

func oneRow(addr, size uint64) rows { return rows{addr, size, size, 1} }

func (r rows) size() uint64 { return r.width * r.height }

func (r rows) row(i uint64) span.Span { return span.Of(r.addr+i*r.pitch, r.width) }

func (r rows) extent() span.Span { return span.Span{Lo: r.addr, Hi: r.row(r.height - 1).Hi} }

func (r rows) each() iter.Seq2[uint64, span.Span] {
	return func(yield func(uint64, span.Span) bool) {
		for i := uint64(0); i < r.height && yield(i, r.row(i)); {
			i++
		}
	}
}

func (r rows) overlaps(other rows) bool {
	if r.extent().Clip(other.extent()).Empty() {
		return false
	}
	for i, k := uint64(0), uint64(0); i < r.height && k < other.height; {
		switch a, b := r.row(i), other.row(k); {
		case a.Hi <= b.Lo:
			i++
		case b.Hi <= a.Lo:
			k++
		default:
			return true
		}
	}
	return false
}

// reachRows is reach for rows, which are not empty.
func (m *Machine) reachRows(r rows) *region {
	if r.width > span.All.Len() || r.height > 1 && (r.pitch < r.width || r.pitch > cuda.MaxPitch || r.height > span.All.Len()/r.pitch) {
		return nil
	}
	return m.reach(r.addr, r.extent().Len())
}

func (c *call) memcpy() cuda.Result {
	s, r := c.streamForWork(3)
	if s == nil {
		return r
	}
	return c.submitCopy(s, s.context, s.context, oneRow(c.word(0), c.word(2)), oneRow(c.word(1), c.word(2)))
}

// memcpy2D takes only unified addresses with no offsets, as Weir gives them.
func (c *call) memcpy2D() cuda.Result {
	s, r := c.streamForWork(1)
	if s == nil {
		return r
	}
	p, _ := get[cuda.Memcpy2D](c, 0)
	if p.DstType != cuda.MemoryUnified || p.SrcType != cuda.MemoryUnified || p.DstX|p.DstY|p.SrcX|p.SrcY != 0 {
		return cuda.InvalidValue
	}
	return c.submitCopy(s, s.context, s.context, rows{p.Dst, p.DstPitch, p.Width, p.Height}, rows{p.Src, p.SrcPitch, p.Width, p.Height})
}

// submitCopy queues a copy on s. One from host to host is synchronous, pinned or not.
func (c *call) submitCopy(s *stream, to, from *context, dst, src rows) cuda.Result {
	if src.width == 0 || src.height == 0 {
		return cuda.Success
	}
	t := c.newTransfer(to, from, dst, src)
	if t == nil {
		return cuda.InvalidValue
	}
	r := c.submit(s, t.task())
	if t.toPinned && t.fromPinned && s.capture == nil {
		c.awaited = s.end()
	}
	return r
}

type transfer struct {
	*Machine
	dst, src             rows
	toPinned, fromPinned bool
}

// newTransfer returns nil unless each side can be found in its context. It refuses
// pageable memory, about which the real calls promise nothing.
func (m *Machine) newTransfer(to, from *context, dst, src rows) *transfer {
	into, outOf := m.reachRows(dst), m.reachRows(src)
	if into == nil || outOf == nil || !into.visible(to) || !outOf.visible(from) || dst.overlaps(src) {
		return nil
	}
	return &transfer{m, dst, src, into.kind == pinned, outOf.kind == pinned}
}

func (t *transfer) task() task { return task{what: "a copy", queue: t.queue, run: t.run} }

func (t *transfer) queue(j *job) {
	size := int(t.src.size())
	switch {
	case t.toPinned && !t.fromPinned:
		t.stats.BytesToHost += size
	case t.fromPinned && !t.toPinned:
		t.stats.BytesToDevice += size
	}
	j.checksum, _ = t.checksum(j)
}

// checksum is how a host that writes to the source behind Weir's back is caught.
func (t *transfer) checksum(j *job) (sum uint32, ok bool) {
	if j.op == nil {
		return 0, false
	}
	r := t.usable(j, t.src.addr, anyDevice)
	if r == nil || !r.onHost() || !r.Covers(t.src.extent()) {
		return 0, false
	}
	for _, row := range t.src.each() {
		sum = crc32.Update(sum, crc32.IEEETable, hostmem.Slice[byte](row.Lo, int(row.Len())))
	}
	return sum, true
}

func (t *transfer) run(j *job) {
	if sum, ok := t.checksum(j); ok && sum != j.checksum {
		j.op.Changed(t.src.extent())
	}
	j.op.Within(t.src.extent())
	j.op.Within(t.dst.extent())
	t.elapsed += time.Duration(t.src.size() / bytesPerNanosecond)
	for i, src := range t.src.each() {
		dst := t.dst.row(i)
		j.op.Copy(dst, src, t.toPinned && !t.fromPinned)
		for done := uint64(0); done < src.Len(); {
			from := t.bytesAt(j, src.Lo+done)
			if from == nil {
				return
			}
			to := t.bytesAt(j, dst.Lo+done)
			if to == nil {
				return
			}
			done += uint64(copy(to, from[:min(uint64(len(from)), src.Len()-done)]))
		}
	}
}

// bytesAt returns the bytes from addr to the end of its page, or faults and returns nil.
func (m *Machine) bytesAt(j *job, addr uint64) []byte {
	r := m.need(j, addr)
	if r == nil {
		return nil
	}
	start, data := r.store.Page(addr - r.Lo)
	return data[addr-r.Lo-start:]
}

// need returns the region at addr for a copy or fill, or faults and returns nil.
func (m *Machine) need(j *job, addr uint64) *region {
	r := m.usable(j, addr, anyDevice)
	if r == nil {
		m.fail(j, cuda.IllegalAddress, j.op.Explain(addr), fmt.Sprintf("there was no memory at %#x when the work ran", addr))
	}
	return r
}
