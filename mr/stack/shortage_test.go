package stack_test

// Misuse, limits and running out of memory, alone and under contention.

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/mr/binning"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestEachBadFreeIsExplained(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "binning", "device", "stats > pool", "guard"), func(t *testing.T, w world) {
		other := build(t, w.d, w.r.String())
		b := testenv.Allocate(t, w.r, 1024, w.a)
		before := w.held()
		for want, err := range map[string]error{
			"512 bytes at .* has 1024 bytes":  w.r.Free(mr.Block{Ptr: b.Ptr, Size: 512, Tag: b.Tag}, w.a),
			"4096 bytes at .* has 1024 bytes": w.r.Free(mr.Block{Ptr: b.Ptr, Size: 4096, Tag: b.Tag}, w.a),
			"256 bytes inside":                w.r.Free(mr.Block{Ptr: b.Ptr + 256, Size: 1024, Tag: b.Tag}, w.a),
			"tag is stale":                    w.r.Free(mr.Block{Ptr: b.Ptr, Size: 1024, Tag: b.Tag + 1<<40}, w.a),
			"it has no tag":                   w.r.Free(mr.Block{Ptr: b.Ptr, Size: 1024}, w.a),
			"another resource's":              other.Free(b, w.a),
		} {
			require.ErrorIs(t, err, mr.ErrInvalidFree)
			require.Regexp(t, want, err.Error())
		}
		require.Equal(t, before, w.held())
		require.ErrorContains(t, w.r.Close(), "1 live block ")
		testenv.Free(t, w.r, w.a, b)
		require.ErrorContains(t, w.r.Free(b, w.a), "freed already")
	})
}

func TestOutOfMemoryGivesTheFigures(t *testing.T) {
	on(t, sim.Options{}, both("(initial=4MiB, max=4MiB)"), func(t *testing.T, w world) {
		var blocks []mr.Block
		for range 4 {
			blocks = append(blocks, testenv.Allocate(t, w.r, mib, w.a))
		}
		testenv.Free(t, w.r, w.a, blocks[0], blocks[2])
		_, err := w.r.Allocate(2*mib, w.a)
		name := fmt.Sprintf("%s (max 4194304 bytes)", w.r.Layers()[0])
		require.Equal(t, &mr.OutOfMemoryError{Resource: name, Requested: 2 * mib, Live: 2 * mib, Reserved: 4 * mib, LargestFree: mib, Available: 2 * mib}, err)
		require.EqualError(t, err, "out of memory in "+name+": asked for 2.0 MiB (2097152 bytes), with 2.0 MiB live, 4.0 MiB reserved, largest free 1.0 MiB")
		testenv.Free(t, w.r, w.a, blocks[1], blocks[3])
	})
}

func TestARefusalOfPagesCountsThoseThatAreMapped(t *testing.T) {
	on(t, sim.Options{Capacity: 8 * mib}, []string{"pool > virtual"}, func(t *testing.T, w world) {
		defer testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 6*mib, w.a))
		_, err := w.r.Allocate(4*mib, w.a)
		require.ErrorContains(t, err, "pages of sim:0: asked for 4.0 MiB (4194304 bytes), with 6.0 MiB live, 6.0 MiB reserved")
	})
}

func TestPaddingIsNotCountedAsAvailable(t *testing.T) {
	on(t, sim.Options{}, both("(max=1024)"), func(t *testing.T, w world) {
		for range 3 {
			defer testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 1, w.a))
		}
		_, err := w.r.Allocate(512, w.a)
		oom, ok := errors.AsType[*mr.OutOfMemoryError](err)
		require.True(t, ok, err)
		require.Equal(t, 256, oom.Available)
	})
}

func TestGrowthBacksOffWhenUpstreamRefuses(t *testing.T) {
	on(t, sim.Options{}, append(both(" > limit(max=6000)"), "pool > pool > limit(max=6000)"), func(t *testing.T, w world) {
		for _, size := range []int{1000, 4000, 500} {
			defer testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, size, w.a))
		}
		_, err := w.r.Allocate(2000, w.a)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.ErrorContains(t, err, "limit (max 6000 bytes)")
	})
}

// Exactly as many requests succeed as there is room for, however they interleave.
func TestLimitsAreExactUnderContention(t *testing.T) {
	const size, room = 256 << 10, 32
	specs := append(both("(max=8MiB)"), "pool", "arena", "pool > virtual", "pool(max=8MiB) > virtual", "limit(max=8MiB) > pool", "device",
		"binning > limit(max=8MiB)", "fixed(size=256KiB) > limit(max=8MiB)", "pool > pool > limit(max=8MiB)", "stats > arena > limit(max=8MiB)")
	on(t, sim.Options{Capacity: size * room}, specs, func(t *testing.T, w world) {
		var streams []*stream.Stream
		for range 8 {
			streams = append(streams, testenv.Stream(t, w.d))
		}
		for range 10 {
			var granted atomic.Int32
			var asked, done sync.WaitGroup
			asked.Add(len(streams))
			for _, s := range streams {
				done.Go(func() {
					var mine []mr.Block
					for range room / 4 {
						b, err := w.r.Allocate(size, s)
						if !errors.Is(err, mr.ErrOutOfMemory) {
							assert.NoError(t, errors.Join(err, s.Fill(b.Ptr, 1, []byte{1})))
							mine = append(mine, b)
							granted.Add(1)
						}
						runtime.Gosched()
					}
					asked.Done()
					asked.Wait()
					for _, b := range mine {
						assert.NoError(t, w.r.Free(b, s))
					}
				})
			}
			done.Wait()
			require.EqualValues(t, room, granted.Load())
		}
	})
}

// together runs fn on a goroutine for each of n new streams.
func together(t *testing.T, d *device.Device, n int, fn func(i int, s *stream.Stream)) {
	var wg sync.WaitGroup
	for i := range n {
		s := testenv.Stream(t, d)
		wg.Go(func() { fn(i, s) })
	}
	wg.Wait()
}

func TestMisuseAndShortageFromManyGoroutinesChangeNothing(t *testing.T) {
	const capacity = 32 * mib // of which managed memory takes none
	specs := slices.DeleteFunc(slices.Clone(generalPurpose), func(s string) bool { return strings.HasSuffix(s, "managed") })
	on(t, sim.Options{Capacity: capacity}, specs, func(t *testing.T, w world) {
		together(t, w.d, 4, func(i int, s *stream.Stream) {
			var live []mr.Block
			for size := 1000 * (i + 1); ; size *= 4 {
				b, err := w.r.Allocate(size, s)
				if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok {
					assert.GreaterOrEqual(t, oom.Requested, size)
					break
				}
				if !assert.NoError(t, errors.Join(err, s.Fill(b.Ptr, 1, []byte{byte(i)}))) {
					break
				}
				live = append(live, b)
				assert.ErrorIs(t, w.r.Free(mr.Block{Ptr: b.Ptr, Size: size + 1, Tag: b.Tag}, s), mr.ErrInvalidFree)
				assert.ErrorIs(t, w.r.Free(mr.Block{Ptr: b.Ptr + 256, Size: size, Tag: b.Tag}, s), mr.ErrInvalidFree)
				_, err = w.r.Allocate(math.MaxInt, s)
				assert.ErrorIs(t, err, device.ErrInvalid)
				runtime.Gosched()
			}
			for _, b := range live {
				got := []byte{0xFF}
				assert.NoError(t, errors.Join(s.Download(t.Context(), got, b.Ptr), w.r.Free(b, s), s.Sync(t.Context())))
				assert.EqualValues(t, i, got[0])
				assert.ErrorIs(t, w.r.Free(b, s), mr.ErrInvalidFree)
			}
		})
		require.Zero(t, w.held().LiveBlocks)
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, capacity-2*mib, w.a))
	})
}

// Each round takes all there is, in blocks of another size than the round before.
// So every goroutine needs memory back that any of them may be the one to trim.
func TestNoRequestIsRefusedWhileAnotherGoroutineMakesRoom(t *testing.T) {
	const total, goroutines = 8 * mib, 8
	for spec, overhead := range map[string]int{
		"pool": 0, "arena": 0, "arena(max=8MiB)": 0, "pool > virtual": 0, "binning": 0, "binning > pool": 0, "guard(quarantine=8MiB)": 512,
	} {
		on(t, sim.Options{Capacity: total, NoDetector: true}, []string{spec}, func(t *testing.T, w world) {
			for round := range testenv.Rounds(6, 200) {
				size := total / goroutines >> (round % 2)
				var asked sync.WaitGroup
				asked.Add(goroutines)
				together(t, w.d, goroutines, func(_ int, s *stream.Stream) {
					var mine []mr.Block
					for range total / goroutines / size {
						b, err := w.r.Allocate(size-overhead, s)
						assert.NoError(t, err, "round %d", round)
						mine = append(mine, b)
					}
					asked.Done()
					asked.Wait()
					for _, b := range mine {
						assert.NoError(t, w.r.Free(b, s))
					}
					assert.NoError(t, s.Close())
				})
			}
		})
	}
}

// busy refuses large requests, and first lets the rest of the program run a little.
type busy struct {
	mr.Resource
	meanwhile func()
}

func (r *busy) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if size < slowSize {
		return r.Resource.Allocate(size, s)
	}
	r.meanwhile()
	return mr.Block{}, mr.ErrOutOfMemory
}

func TestARequestThatCannotBeMetEndsThoughOthersKeepFreeing(t *testing.T) {
	for name, over := range map[string]func(mr.Resource) (closer, error){
		"pool":    func(up mr.Resource) (closer, error) { return pool.New(up, pool.Options{}) },
		"arena":   func(up mr.Resource) (closer, error) { return arena.New(up, arena.Options{}) },
		"binning": func(up mr.Resource) (closer, error) { return binning.New(up, binning.Options{}) },
		"guard":   func(up mr.Resource) (closer, error) { return adapt.NewGuard(up, adapt.GuardOptions{}) },
	} {
		t.Run(name, func(t *testing.T) {
			d := testenv.Host(t)
			up, s, other := &busy{Resource: mr.NewDevice(d)}, testenv.Stream(t, d), testenv.Stream(t, d)
			r, err := over(up)
			testenv.Keep(t, r, err)
			refusals := 0
			up.meanwhile = func() {
				refusals++
				require.Less(t, refusals, 2000)
				testenv.Free(t, r, other, testenv.Allocate(t, r, 256, other))
			}
			_, err = r.Allocate(slowSize, s)
			require.ErrorIs(t, err, mr.ErrOutOfMemory)
		})
	}
}
