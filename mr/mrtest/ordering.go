package mrtest

// The checks of stream order. The simulator runs a stream's work only when
// something waits for it, so a write queued before a free is still to come when
// the next owner writes; only the resource's ordering keeps them apart.

import (
	"errors"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// crowd allocates and paints enough blocks on s to use up what a resource would keep for that size.
func (f *fixture) crowd(size int, value byte, s *stream.Stream) []mr.Block {
	blocks := make([]mr.Block, 24)
	for i := range blocks {
		blocks[i] = f.allocate(size, s)
		f.paint(blocks[i], value, s)
	}
	return blocks
}

// survives has s take over memory that late streams have freed, and checks that their work cannot spoil it.
func (f *fixture) survives(size int, s *stream.Stream, late ...*stream.Stream) {
	blocks := f.crowd(size, 0xBB, s)
	f.must("waiting", s.Sync(f.ctx))
	for _, other := range late {
		f.must("waiting", other.Sync(f.ctx))
	}
	for _, b := range blocks {
		f.expect(b, 0xBB, s)
	}
	f.free(s, blocks...)
}

func checkReuse(f *fixture) {
	for _, size := range []int{f.size(1024), f.maxSize} {
		f.onEachStream(func(a *stream.Stream) {
			b := f.stream()
			f.free(a, f.crowd(size, 0xAA, a)...)
			f.survives(size, b, a)
			// An impossible request may merge free lists, and must not lose their order.
			// It may also empty them, so it has a round of its own.
			f.free(a, f.crowd(size, 0xAA, a)...)
			f.refusesRequest("a request for 1 PiB", mr.ErrOutOfMemory, 1<<50, f.stream())
			f.survives(size, b, a)
		})
	}
}

// checkSeveralStreams frees neighbours on two streams, neither of which allocated
// them. A third takes one block back, and its wait does not count for the heir.
func checkSeveralStreams(f *fixture) {
	for _, size := range []int{f.size(1024), f.maxSize} {
		f.onEachStream(func(heir *stream.Stream) {
			home, late := f.stream(), []*stream.Stream{f.stream(), f.stream()}
			blocks := f.crowd(size, 0xAA, home)
			for _, s := range late {
				f.must("waiting", s.Wait(home))
			}
			for i, b := range blocks {
				f.paint(b, 0xAA, late[i%2])
				f.free(late[i%2], b)
			}
			first := f.allocate(size, home)
			f.survives(size, heir, late...)
			f.free(home, first)
		})
	}
}

func checkHandleReuse(f *fixture) {
	for _, size := range []int{f.size(1024), f.maxSize} {
		a := f.stream()
		f.free(a, f.crowd(size, 0xAA, a)...)
		f.must("closing a stream", a.Close())
		f.survives(size, f.stream(), a)
	}
}

func checkHandoff(f *fixture) {
	type parcel struct {
		block mr.Block
		ready stream.Mark
	}
	own := f.stream()
	for _, pair := range [][2]*stream.Stream{{own, f.stream()}, {own, own}, {stream.Default(f.dev), own}, {nil, nil}} {
		on := func(s *stream.Stream, fn func(*stream.Stream)) {
			if s == nil {
				f.perThread(fn)
			} else {
				fn(s)
			}
		}
		const count = 30
		parcels := make(chan parcel, count)
		f.together(2, func(i int) {
			on(pair[i], func(s *stream.Stream) {
				if i == 1 {
					for p := range parcels {
						f.must("waiting for the producer", s.WaitMark(p.ready))
						f.expect(p.block, byte(p.block.Size), s)
						f.paint(p.block, 0, s)
						f.free(s, p.block)
					}
					return
				}
				defer close(parcels)
				for n := range count {
					b := f.allocate(f.size(1+n*9973), s)
					f.paint(b, byte(b.Size), s)
					ready, err := s.Mark()
					f.must("marking", err)
					parcels <- parcel{b, ready}
				}
			})
		})
	}
}

func checkDeclaredUse(f *fixture) {
	if _, ok := mr.As[mr.Owner](f.r); !ok || f.hostOnly() {
		return
	}
	a, user, size := f.stream(), f.stream(), f.size(4096)
	b := f.allocate(size, a)
	f.must("waiting", user.Wait(a))
	f.must("declaring a use", mr.UseOn(f.r, b, user))
	f.paint(b, 0xAA, user)
	f.free(a, b)
	f.refused("a double free", mr.ErrInvalidFree, f.r.Free(b, a))
	f.refused("declaring a use of a freed block", mr.ErrInvalidFree, mr.UseOn(f.r, b, user))
	f.survives(size, a, user)
}

func checkClosedStreams(f *fixture) {
	size := f.size(10000)
	closed := f.stream()
	blocks := f.crowd(size, 0xAA, closed)
	f.must("closing a stream", closed.Close())
	f.refusesRequest("a request on a closed stream", device.ErrClosed, 1, closed)
	f.free(closed, blocks...)
	f.survives(size, f.stream(), closed)

	f.perThread(func(s *stream.Stream) { closed, blocks = s, f.crowd(size, 0xAA, s) })
	f.refusesRequest("a request on a per-thread stream that has ended", device.ErrClosed, 1, closed)
	f.together(1, func(int) { f.free(closed, blocks...) })
	f.survives(size, f.stream(), closed)

	f.perThread(func(s *stream.Stream) {
		blocks = f.crowd(size, 0xAA, s)
		f.together(1, func(int) {
			f.free(s, blocks...)
			f.survives(size, f.stream(), s)
		})
	})
}

func checkCapture(f *fixture) {
	if f.dev.Info().Host || f.hostOnly() {
		return
	}
	s, size := f.stream(), f.size(4096)
	before := f.allocate(size, s)
	graph, err := s.Capture(func() error {
		return attempt(func() {
			f.paint(before, 0xAA, s)
			f.free(s, before)
			f.refused("a double free during capture", mr.ErrInvalidFree, f.r.Free(before, s))
			for _, size := range []int{size, f.maxSize, f.maxSize, f.maxSize} {
				b, err := f.r.Allocate(size, s)
				if errors.Is(err, stream.ErrCapturing) {
					continue
				}
				f.must("allocating during capture", err)
				f.paint(b, 0xAA, s)
				f.free(s, b)
			}
		})
	})
	f.must("capturing", err)
	launcher := f.stream()
	f.must("launching", graph.Launch(launcher))
	f.survives(size, s, launcher)
	f.must("launching", graph.Launch(launcher))
	f.must("closing the graph", graph.Close())
	f.survives(size, s, launcher)
}
