package machine

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// Observer returns the detector's hook for a device, or nil if the detector is off.
func (m *Machine) Observer(ordinal int) core.Observer {
	if m.detector == nil {
		return nil
	}
	return observer{m, m.contexts[ordinal]}
}

type observer struct {
	m       *Machine
	context *context
}

func (o observer) Stream(handle driver.Stream) any {
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	return o.m.lookUp(o.context, uintptr(handle), osthread.Current())
}

// about calls fn for a range of the driver's memory. Pageable memory is no
// business of the detector's, and nothing would tell it when that has gone.
func (o observer) about(addr uint64, size int, fn func(span.Span)) {
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	if r := o.m.regions.At(addr); size > 0 && (r != nil && !r.freed || o.m.reservations.At(addr) != nil) {
		fn(span.Of(addr, uint64(size)))
	}
}

func (o observer) Reserved(addr uint64, size int) { o.about(addr, size, o.m.detector.Reserved) }

func (o observer) Allocated(addr uint64, size int) { o.about(addr, size, o.m.detector.Allocated) }

func (o observer) Revived(addr uint64, size int) { o.about(addr, size, o.m.detector.Revived) }

func (o observer) Returned(addr uint64, size int) { o.about(addr, size, o.m.detector.Acquired) }

func (o observer) Freed(addr uint64, size int, streams []any) {
	o.about(addr, size, func(at span.Span) {
		var after []race.Point
		for _, token := range streams {
			if s, _ := token.(*stream); s != nil {
				after = append(after, s.next())
			}
		}
		o.m.detector.Freed(at, after)
	})
}

func (o observer) HostAccess(addr uint64, size int, write bool) {
	mode := race.Read
	if write {
		mode = race.Write
	}
	o.about(addr, size, func(at span.Span) { o.m.detector.HostAccess(at, mode) })
}

func (o observer) Bounds(token any, args []core.Range) {
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	if s, _ := token.(*stream); s != nil {
		s.bounds = spans(args)
	}
}

func (o observer) Declared(token any, reads, writes []core.Range) {
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	s, _ := token.(*stream)
	if s == nil {
		return
	}
	read, written := spans(reads), spans(writes)
	(&call{Machine: o.m}).submit(s, task{what: "another library's work", run: func(j *job) {
		for _, at := range read {
			j.op.Access(at, race.Read)
		}
		for _, at := range written {
			j.op.Access(at, race.Write)
		}
	}})
}

func spans(ranges []core.Range) (all []span.Span) {
	for _, r := range ranges {
		all = append(all, span.Of(r.Addr, uint64(r.Size)))
	}
	return all
}
