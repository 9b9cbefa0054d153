package machine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/sim/internal/race"
)

// A scene is two non-blocking streams, and two blocks that have values.
type scene struct {
	*rig
	a, b, x, y uintptr
	right      bool
}

const size = 256

func (s scene) write(on uintptr) { s.fill(s.x, size, 1, on) }

// either does one thing in the right version of a program, and another in the wrong one.
func (s scene) either(right, wrong func()) {
	if !s.right {
		right = wrong
	}
	if right != nil {
		right()
	}
}

func (s scene) host(addr uintptr, write bool) { s.Observer(0).HostAccess(uint64(addr), size, write) }

// rules has a program for each of CUDA's rules on events, copies and frees.
var rules = []struct {
	name    string
	finds   race.Kind
	program func(scene)
}{
	{"a wait orders later work", race.Race, func(s scene) {
		s.write(s.a)
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.write(s.b)
	}},
	{"a wait does not order earlier work", race.Race, func(s scene) {
		s.write(s.a)
		s.either(func() { s.order(s.b, s.a); s.write(s.b) }, func() { s.write(s.b); s.order(s.b, s.a) })
	}},
	{"an event has only the work before it", race.Race, func(s scene) {
		s.either(func() { s.write(s.a); s.order(s.b, s.a) }, func() { s.order(s.b, s.a); s.write(s.a) })
		s.write(s.b)
	}},
	{"recording again overwrites", race.Race, func(s scene) {
		s.write(s.a)
		e := s.record(s.a)
		s.either(nil, func() { s.do(cuda.EventRecord, e, s.stream()) })
		s.wait(s.b, e)
		s.write(s.b)
	}},
	{"a later record does not move a wait", race.Race, func(s scene) {
		e := s.record(s.a)
		s.write(s.a)
		s.either(func() { s.do(cuda.EventRecord, e, s.a) }, nil)
		s.wait(s.b, e)
		s.do(cuda.EventRecord, e, s.a)
		s.write(s.b)
	}},
	{"an event never recorded is complete and empty", race.Race, func(s scene) {
		e := s.event()
		s.write(s.a)
		s.do(cuda.EventQuery, e)
		s.either(func() { s.do(cuda.EventRecord, e, s.a) }, nil)
		s.wait(s.b, e)
		s.write(s.b)
	}},
	{"waits are transitive, if the event is recorded again", race.Race, func(s scene) {
		middle := s.stream()
		s.write(s.a)
		e := s.record(middle)
		s.order(middle, s.a)
		s.either(func() { s.do(cuda.EventRecord, e, middle) }, nil)
		s.wait(s.b, e)
		s.write(s.b)
	}},
	{"destroying an event keeps its waits, and its handle forgets them", race.Race, func(s scene) {
		s.write(s.a)
		e := s.record(s.a)
		s.either(func() { s.wait(s.b, e); s.do(cuda.EventDestroy, e) }, func() { s.do(cuda.EventDestroy, e); s.wait(s.b, s.event()) })
		s.write(s.b)
	}},
	{"destroying a stream is no wait, though its handle is reused", race.Race, func(s scene) {
		s.write(s.a)
		e := s.record(s.a)
		s.do(cuda.StreamDestroy, s.a)
		require.Equal(s.t, s.a, s.stream())
		s.either(func() { s.wait(s.a, e) }, nil)
		s.write(s.a)
	}},
	{"a wait crosses devices, and legacy streams do not", race.Race, func(s scene) {
		s.write(legacy)
		e := s.record(legacy)
		s.onSecond(func() {
			s.either(func() { s.wait(legacy, e) }, nil)
			s.copy(s.alloc(size), s.x, size, legacy)
		})
	}},
	{"even a wait in the legacy stream orders blocking streams", race.Race, func(s scene) {
		s.write(s.blocking())
		s.either(func() { s.wait(legacy, s.event()) }, nil)
		s.write(s.blocking())
	}},
	{"the host learns order from a query, and not from work having run", race.Race, func(s scene) {
		s.write(s.a)
		s.either(func() { s.sync(s.a) }, func() { s.found() })
		s.write(s.b)
	}},
	{"a query does not order work that is already queued", race.Race, func(s scene) {
		s.write(s.a)
		s.either(func() { s.sync(s.a); s.write(s.b) }, func() { s.write(s.b); s.sync(s.a) })
	}},
	{"a graph follows its own last launch, and no other's", race.Race, func(s scene) {
		first := s.capture(s.a, func() { s.write(s.a) })
		second := first
		s.either(nil, func() { second = s.capture(s.a, func() { s.write(s.a) }) })
		s.do(cuda.GraphLaunch, first, s.a)
		s.do(cuda.GraphLaunch, second, s.b)
	}},
	{"reads share, and a write waits for all of them", race.Race, func(s scene) {
		s.copy(s.y, s.x, size, s.a)
		s.copy(s.alloc(size), s.x, size, s.b)
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.write(s.b)
	}},
	{"one byte in common is enough", race.Race, func(s scene) {
		s.fill(s.x, 101, 1, s.a)
		s.either(func() { s.fill(s.x+101, 9, 1, s.b) }, func() { s.fill(s.x+100, 9, 1, s.b) })
	}},
	{"a read before the only write is a race, and no more", race.Race, func(s scene) {
		fresh := s.alloc(size)
		s.fill(fresh, size, 1, s.a)
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.read(fresh, size, s.b)
	}},
	{"a pinned source is the copy's until it has passed", race.Race, func(s scene) {
		host := s.pinned(size)
		s.copy(s.x, host, size, s.a)
		s.host(host, false)
		s.either(func() { s.sync(s.a) }, nil)
		s.host(host, true)
	}},
	{"a pinned destination is the copy's until it has passed", race.Race, func(s scene) {
		host := s.pinned(size)
		s.copy(host, s.x, size, s.a)
		s.either(func() { s.sync(s.a) }, func() { s.sync(s.b) })
		s.host(host, false)
	}},
	{"a pinned source is changed through a kept slice", race.Race, func(s scene) {
		host, resume := s.pinned(size), s.Stall(0, s.a, 0)
		s.either(func() { s.copy(host, s.y, size, s.a) }, nil)
		s.copy(s.x, host, size, s.a)
		s.either(nil, func() { bytesAt(host, size)[9]++ })
		resume()
	}},
	{"a device-to-device copy does not make the host wait", race.Race, func(s scene) {
		s.copy(s.y, s.x, size, s.a)
		s.either(func() { s.sync(s.a) }, nil)
		s.write(s.b)
	}},
	{"a stream-ordered allocation exists from its place in the stream", race.Race, func(s scene) {
		p := s.get(cuda.MemAllocFromPoolAsync, size, s.pool(), s.a)
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.fill(p, size, 1, s.b)
	}},
	{"a stream-ordered free waits only for its stream", race.EarlyFree, func(s scene) {
		p := s.get(cuda.MemAllocFromPoolAsync, size, s.pool(), s.a)
		s.sync(s.a)
		s.fill(p, size, 1, s.a)
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.do(cuda.MemFreeAsync, p, s.b)
	}},
	{"giving a chunk back waits for its blocks' uses", race.EarlyFree, func(s scene) {
		p, o := s.get(cuda.MemAllocFromPoolAsync, size, s.pool(), s.a), s.Observer(0)
		s.sync(s.a)
		o.Allocated(uint64(p), 8)
		s.fill(p, 8, 1, s.a)
		o.Freed(uint64(p), 8, []any{o.Stream(driver.Stream(s.a))})
		s.either(func() { s.order(s.b, s.a) }, nil)
		s.do(cuda.MemFreeAsync, p, s.b)
	}},
	{"a free is no barrier", race.EarlyFree, func(s scene) {
		s.write(s.a)
		s.either(func() { s.sync(s.a) }, nil)
		s.do(cuda.MemFree, s.x)
	}},
	{"a pinned free is no barrier", race.EarlyFree, func(s scene) {
		host := s.pinned(size)
		s.copy(s.x, host, size, s.a)
		s.either(func() { s.sync(s.a) }, nil)
		s.do(cuda.MemFreeHost, host)
	}},
	{"an unmap is no barrier, though the address is mapped again", race.EarlyFree, func(s scene) {
		p := s.get(cuda.MemAddressReserve, page, page, 0, 0)
		s.mapPages(p, 1)
		_, kernel := s.load()
		s.launch(kernel, p, s.a)
		s.either(func() { s.sync(s.a) }, nil)
		s.do(cuda.MemUnmap, p, page)
		s.mapPages(p, 1)
	}},
	{"unloading a module is no barrier", race.EarlyFree, func(s scene) {
		module, kernel := s.load()
		s.launch(kernel, s.x, s.a)
		s.launch(kernel, s.y, s.b)
		s.sync(s.b)
		s.either(func() { s.sync(s.a) }, nil)
		s.do(cuda.ModuleUnload, module)
	}},
	{"a graph does not keep its memory", race.UseAfterFree, func(s scene) {
		g := s.capture(s.a, func() { s.write(s.a) })
		s.either(nil, func() { s.do(cuda.MemFree, s.x) })
		s.do(cuda.GraphLaunch, g, s.a)
	}},
	{"a suballocator hands a block to a stream that is not after its free", race.Race, func(s scene) {
		o := s.Observer(0)
		o.Allocated(uint64(s.x), size)
		s.write(s.a)
		o.Freed(uint64(s.x), size, []any{o.Stream(driver.Stream(s.a))})
		s.either(func() { s.order(s.b, s.a) }, nil)
		o.Allocated(uint64(s.x), size)
		s.write(s.b)
	}},
}

func TestEachRuleFlagsItsWrongProgramAndPassesTheRightOneOnAnySchedule(t *testing.T) {
	for _, rule := range rules {
		for _, right := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/right=%v", rule.name, right), func(t *testing.T) {
				for seed := range uint64(12) {
					r := newRig(t, seed)
					s := scene{r, r.stream(), r.stream(), r.alloc(size), r.alloc(size), right}
					r.fill(s.x, size, 2, s.a)
					r.fill(s.y, size, 3, s.a)
					r.sync(s.a)
					rule.program(s)
					if right {
						r.found()
					} else {
						r.found(rule.finds)
					}
				}
			})
		}
	}
}
