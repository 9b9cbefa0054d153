package mrtest

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

var checks = []check{
	{"space", checkSpace},
	{"zero bytes", checkZero},
	{"sizes", checkSizes},
	{"overlap", checkOverlap},
	{"random mix", checkMix},
	{"goroutines", checkGoroutines},
	{"producer and consumer", checkHandoff},
	{"reuse on another stream", checkReuse},
	{"frees on several streams", checkSeveralStreams},
	{"reuse of a stream's handle", checkHandleReuse},
	{"declared use", checkDeclaredUse},
	{"closed streams", checkClosedStreams},
	{"bad frees", checkBadFrees},
	{"racing frees", checkRacingFrees},
	{"bad requests", checkBadRequests},
	{"out of memory", checkOutOfMemory},
	{"capture", checkCapture},
	{"stats and trim", checkStats},
	{"current resource", checkCurrent},
	{"close with live blocks", checkClose},
	{"lost device", checkLost},
}

func checkSpace(f *fixture) {
	space := f.r.Space()
	if space.Device != f.dev || space.Kind > mr.Host {
		f.failf("the space is %v memory of %v, but the resource was made on %v", space.Kind, space.Device, f.dev)
	}
	s := f.stream()
	b := f.allocate(f.size(100), s)
	f.paint(b, 7, s)
	if space.Kind != mr.Device {
		if mem := f.hostBytes(b, s); len(mem) != b.Size || mem[0] != 7 {
			f.failf("the host does not see what was written to %v memory", space.Kind)
		}
	}
	f.free(s, b)
}

func checkZero(f *fixture) {
	s := f.stream()
	before := f.dev.Stats().DriverCalls
	b, err := f.r.Allocate(0, s)
	f.must("allocating zero bytes", err)
	if b != (mr.Block{}) {
		f.failf("zero bytes should give the zero Block, not %+v", b)
	}
	f.free(s, b, b)
	if calls := f.dev.Stats().DriverCalls - before; calls != 0 {
		f.failf("zero bytes took %d driver calls", calls)
	}
}

func checkSizes(f *fixture) {
	f.onEachStream(func(s *stream.Stream) {
		for i, size := range []int{1, 4, 255, 256, 257, 1 << 10, 4097, 1 << 20, f.maxSize} {
			b := f.allocate(f.size(size), s)
			f.paint(b, byte(i), s)
			f.expect(b, byte(i), s)
			f.free(s, b)
		}
		// A resource may lack a gibibyte, but must say so properly.
		if f.r.Space().Kind != mr.Device {
			return
		}
		if b, err := f.r.Allocate(1<<30, s); !errors.Is(err, mr.ErrOutOfMemory) {
			f.must("allocating 1 GiB", err)
			f.free(s, b)
		}
	})
}

// randomSize favours no order of magnitude.
func (f *fixture) randomSize(rng *rand.Rand) int {
	return max(1, int(math.Pow(float64(f.maxSize), rng.Float64())))
}

func checkOverlap(f *fixture) {
	s, rng := f.stream(), rand.New(rand.NewPCG(1, 1))
	blocks := []mr.Block{f.allocate(f.size(8), s), f.allocate(f.size(8), s)}
	for range 98 {
		blocks = append(blocks, f.allocate(f.randomSize(rng), s))
	}
	f.disjoint(blocks)
	for i, b := range blocks {
		f.paint(b, byte(i), s)
	}
	for i, b := range blocks {
		f.expect(b, byte(i), s)
	}
	f.free(s, blocks...)
}

// mix allocates, paints, checks and frees at random, and ends with nothing live.
func (f *fixture) mix(seed uint64, steps int, s *stream.Stream) {
	rng := rand.New(rand.NewPCG(seed, 2))
	var live []mr.Block
	colour := func(b mr.Block) byte { return byte(uint64(b.Size) + seed) }
	for step := 0; step < steps || len(live) > 0; step++ {
		if len(live) == 0 || step < steps && len(live) < 24 && rng.IntN(100) < 53 {
			b := f.allocate(f.randomSize(rng), s)
			live = append(live, b)
			f.disjoint(live)
			f.paint(b, colour(b), s)
			continue
		}
		i := rng.IntN(len(live))
		if rng.IntN(4) == 0 { // not always, or nothing would ever be freed under queued work
			f.expect(live[i], colour(live[i]), s)
		}
		f.free(s, live[i])
		live = slices.Delete(live, i, i+1)
	}
}

func checkMix(f *fixture) { f.onEachStream(func(s *stream.Stream) { f.mix(1, 100, s) }) }

func checkGoroutines(f *fixture) {
	shared := []*stream.Stream{f.stream(), f.stream(), stream.Default(f.dev)}
	f.together(5, func(i int) {
		if i < len(shared) {
			f.mix(uint64(i), 60, shared[i])
		} else {
			f.perThread(func(s *stream.Stream) { f.mix(uint64(i), 60, s) })
		}
	})
}

func checkBadFrees(f *fixture) {
	s := f.stream()
	size := f.size(1024)
	b, other := f.allocate(size, s), f.allocate(size, s)
	f.paint(b, 1, s)
	foreigner := mr.NewDevice(f.dev)
	foreign, err := foreigner.Allocate(size, s)
	f.must("allocating from the device", err)
	for _, bad := range []struct {
		what  string
		block mr.Block
	}{
		{"a free with too small a size", mr.Block{Ptr: b.Ptr, Size: size - 1, Tag: b.Tag}},
		{"a free with too large a size", mr.Block{Ptr: b.Ptr, Size: size * 4, Tag: b.Tag}},
		{"a free with no size", mr.Block{Ptr: b.Ptr, Tag: b.Tag}},
		{"a free with a negative size", mr.Block{Ptr: b.Ptr, Size: -size, Tag: b.Tag}},
		{"a free by an interior pointer", mr.Block{Ptr: b.Ptr + 256, Size: size, Tag: b.Tag}},
		{"a free of a made-up block", mr.Block{Ptr: 256, Size: size, Tag: math.MaxUint64}},
		{"a free of another resource's block", foreign},
	} {
		f.refused(bad.what, mr.ErrInvalidFree, f.r.Free(bad.block, s))
	}
	f.must("freeing to the device", foreigner.Free(foreign, s))
	f.refused("a free on no stream", nil, f.r.Free(b, nil))
	f.refused("a free on another device's stream", device.ErrWrongDevice, f.r.Free(b, f.otherDevice()))
	f.expect(b, 1, s)

	f.free(s, b)
	f.refused("a double free", mr.ErrInvalidFree, f.r.Free(b, s))
	again := f.allocate(size, s)
	f.refused("a stale free, after its address may have been reused", mr.ErrInvalidFree, f.r.Free(b, s))
	f.disjoint([]mr.Block{again, other})
	f.free(s, again, other)
}

// otherDevice returns a stream that is not of the resource's device.
func (f *fixture) otherDevice() *stream.Stream {
	if f.gpu != nil {
		return stream.Default(f.gpu.Device(1))
	}
	host, err := device.Open("host") // it holds nothing, so needs no Close
	f.must("opening host", err)
	return stream.Default(host)
}

func checkRacingFrees(f *fixture) {
	streams := []*stream.Stream{f.stream(), f.stream(), f.stream(), f.stream()}
	for range 20 {
		b := f.allocate(f.size(1024), streams[0])
		f.must("waiting", streams[0].Sync(f.ctx))
		var won atomic.Int32
		f.together(len(streams), func(i int) {
			if err := f.r.Free(b, streams[i]); err == nil {
				won.Add(1)
			} else {
				f.refused("the losing free", mr.ErrInvalidFree, err)
			}
		})
		if won.Load() != 1 {
			f.failf("%d of %d racing frees of one block succeeded", won.Load(), len(streams))
		}
	}
}

func (f *fixture) refusesRequest(what string, want error, size int, s *stream.Stream) {
	b, err := f.r.Allocate(size, s)
	f.refused(what, want, err)
	if b != (mr.Block{}) {
		f.failf("%s was refused, but returned the block %+v", what, b)
	}
}

func checkBadRequests(f *fixture) {
	s := f.stream()
	first := f.allocate(1, s)
	for _, size := range []int{-1, math.MinInt, math.MaxInt, math.MaxInt - 100, math.MaxInt - 4096} {
		f.refusesRequest("a negative or overflowing size", nil, size, s)
	}
	f.refusesRequest("a request on no stream", nil, 1, nil)
	f.refusesRequest("a request on another device's stream", device.ErrWrongDevice, 1, f.otherDevice())
	second := f.allocate(1, s)
	f.disjoint([]mr.Block{first, second})
	f.free(s, first, second)
}

func checkOutOfMemory(f *fixture) {
	s := f.stream()
	b := f.allocate(f.size(4096), s)
	f.paint(b, 9, s)
	streams := []*stream.Stream{s, f.stream(), stream.Default(f.dev)}
	f.together(len(streams), func(i int) {
		for _, size := range []int{1 << 50, 1 << 44} {
			if size < 1<<50 && f.r.Space().Kind == mr.Managed {
				continue // a driver may promise any amount of that
			}
			f.refusesRequest("a request for terabytes", mr.ErrOutOfMemory, size, streams[i])
			f.mix(uint64(i), 10, streams[i])
		}
	})
	f.expect(b, 9, s)
	f.free(s, b)
}

func checkStats(f *fixture) {
	s := f.stream()
	reporter, reports := mr.As[mr.Reporter](f.r)
	kept, dropped := f.allocate(f.size(1000), s), f.allocate(f.maxSize, s)
	f.paint(kept, 3, s)
	f.paint(dropped, 4, s)
	f.free(s, dropped)
	if reports {
		if st := reporter.Stats(); st.LiveBlocks < 1 || st.LiveBytes < kept.Size || st.ReservedBytes < st.LiveBytes || st.PeakReservedBytes < st.ReservedBytes {
			f.failf("with %d bytes live, the stats are %+v", kept.Size, st)
		}
	}
	trimmer, trims := mr.As[mr.Trimmer](f.r)
	if trims {
		_, err := trimmer.Trim(0)
		f.must("trimming under queued work", err)
	}
	f.expect(kept, 3, s)
	f.free(s, kept)
	f.must("waiting", s.Sync(f.ctx))
	if trims {
		_, err := trimmer.Trim(0)
		f.must("trimming", err)
	}
	f.mix(3, 10, s)
}

func checkCurrent(f *fixture) {
	previous, err := mr.SetCurrent(f.dev, f.r)
	f.must("making the resource current", err)
	s := stream.Default(f.dev)
	f.together(4, func(int) {
		b, err := mr.Current(f.dev).Allocate(f.size(100), s)
		f.must("allocating from the current resource", err)
		f.free(s, b)
	})
	_, err = mr.SetCurrent(f.dev, previous)
	f.must("restoring the current resource", err)
}

func checkClose(f *fixture) {
	closer, ok := f.r.(io.Closer)
	if !ok {
		return
	}
	s := f.stream()
	b := f.allocate(f.size(1024), s)
	f.paint(b, 5, s)
	f.refused("Close with a live block", device.ErrInUse, closer.Close())
	f.mix(4, 10, s)
	f.expect(b, 5, s)
	f.paint(b, 6, s) // so that Close has queued work to come after
	f.free(s, b)
	f.must("Close", closer.Close())
	f.refusesRequest("a request after Close", device.ErrClosed, 1, s)
	f.refused("a free after Close", nil, f.r.Free(b, s))
}

func checkLost(f *fixture) {
	if f.gpu == nil {
		return
	}
	s, closed := f.stream(), f.stream()
	a, b, c := f.allocate(f.size(1024), s), f.allocate(f.size(1024), closed), f.allocate(1, s)
	f.paint(a, 1, s)
	f.paint(b, 2, closed)
	f.free(s, c)
	f.must("closing a stream", closed.Close())
	f.gpu.Fault(0)
	f.must("freeing on a lost device", errors.Join(f.r.Free(a, s), f.r.Free(b, closed)))
	f.refused("Sync on a lost device", device.ErrLost, errors.Join(s.Sync(f.ctx), closed.Sync(f.ctx), stream.Default(f.dev).Sync(f.ctx)))
	f.refusesRequest("a huge request on a lost device", device.ErrLost, 1<<50, s)
}
