package machine

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// A StandIn runs in place of a kernel. An error or a panic is the kernel's fault.
type StandIn func(*StandInCall) error

// A StandInCall is a launch, as a StandIn sees it.
type StandInCall struct {
	Shape ptx.Launch
	Args  [][]byte

	l      *launch
	job    *job
	failed bool
}

// SetStandIn makes fn run in place of every kernel of that name. A nil fn undoes that.
func (m *Machine) SetStandIn(kernel string, fn StandIn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.standIns == nil {
		m.standIns = map[string]StandIn{}
	}
	m.standIns[kernel] = fn
}

func (l *launch) runStandIn(j *job, fn StandIn) {
	c := &StandInCall{Shape: l.shape, l: l, job: j}
	for _, p := range l.params {
		c.Args = append(c.Args, l.packed[p.Offset:][:p.Size])
	}
	defer func() {
		if r := recover(); r != nil {
			c.Fail(fmt.Errorf("panic: %v", r))
		}
		c.job = nil
	}()
	if err := fn(c); err != nil {
		c.Fail(err)
	}
}

// Fail ends the device. Only the first failure of a call is reported.
func (c *StandInCall) Fail(err error) { c.fail(cuda.LaunchFailed, false, err) }

func (c *StandInCall) fail(r cuda.Result, explained bool, err error) {
	if c.job != nil && !c.failed {
		c.failed = true
		c.l.fail(c.job, r, explained, "the Go stand-in failed: "+err.Error())
	}
}

// Transfer reads or writes the bytes at addr, with the checks that a kernel's access has.
func (c *StandInCall) Transfer(addr uint64, data []byte, write bool) {
	if c.job == nil || c.failed || len(data) == 0 {
		return
	}
	op, all, mode := c.job.op, span.Of(addr, uint64(len(data))), race.Read
	if write {
		mode = race.Write
	}
	for at := addr; at < all.Hi || at == addr; {
		r := c.l.usable(c.job, at, c.job.context.bit())
		if r == nil {
			c.fail(cuda.IllegalAddress, op.Explain(at), fmt.Errorf("illegal address: %s of %d bytes at %#x", verb(write), len(data), addr))
			return
		}
		start, page := r.store.Page(at - r.Lo)
		page = page[at-r.Lo-start : min(uint64(len(page)), r.Len()-start)]
		if write {
			at += uint64(copy(page, data[at-addr:]))
		} else {
			at += uint64(copy(data[at-addr:], page))
		}
	}
	starts := func(b span.Span) bool { return b.Covers(span.Of(addr, 1)) }
	covers := func(b span.Span) bool { return b.Covers(all) }
	if op != nil && slices.ContainsFunc(c.l.bounds, starts) && !slices.ContainsFunc(c.l.bounds, covers) {
		op.ReportBlock(race.OutOfBounds, fmt.Sprintf("a %s of %d bytes from %s runs past the length of its argument", verb(write), len(data), op.Locate(addr)), addr)
		return
	}
	op.Within(all)
	op.Access(all, mode)
}
