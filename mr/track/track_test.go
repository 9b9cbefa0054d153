package track_test

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/mr/track"
	"github.com/weir/weir/stream"
)

func tracked(t testing.TB, d *device.Device, spec string) (*stack.Stack, *track.Tracker, *stream.Stream) {
	s := testenv.Stream(t, d)
	st, err := stack.Build(d, spec)
	tracker, _ := mr.As[*track.Tracker](testenv.Keep(t, st, err))
	return st, tracker, s
}

// flat returns what "pprof -top" shows: a sample type's sum for each innermost function.
func flat(t *testing.T, tracker *track.Tracker, sampleType string) map[string]int64 {
	var file bytes.Buffer
	require.NoError(t, tracker.WriteProfile(&file))
	p, err := profile.Parse(&file)
	require.NoError(t, err)
	index, err := p.SampleIndexByName(sampleType)
	require.NoError(t, err)
	sums := map[string]int64{}
	for _, s := range p.Sample {
		name := s.Location[0].Line[0].Function.Name
		if s.Value[index] != 0 {
			sums[name[strings.LastIndexByte(name, '.')+1:]] += s.Value[index]
		}
	}
	return sums
}

func leaky(t *testing.T, r mr.Resource, s *stream.Stream) {
	b, err := buffer.New[float64](1000, s, r)
	testenv.Keep(t, b, err)
}

func tidy(t *testing.T, r mr.Resource, s *stream.Stream) {
	b, err := r.Allocate(1<<20, s)
	require.NoError(t, err)
	require.NoError(t, r.Free(b, s))
}

func TestTheProfileNamesTheLeakingFunctionAndItsBytes(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, tracker, s := tracked(t, d, "stats > limit(max=1GiB) > track > pool")
		for range 3 {
			tidy(t, r, s)
			leaky(t, r, s)
		}
		assert.Equal(t, map[string]int64{"leaky": 24000}, flat(t, tracker, ""), "the default is inuse_space")
		assert.Equal(t, map[string]int64{"leaky": 3}, flat(t, tracker, "inuse_objects"))
		assert.Equal(t, map[string]int64{"leaky": 24000, "tidy": 3 << 20}, flat(t, tracker, "alloc_space"))
		assert.Equal(t, map[string]int64{"leaky": 3, "tidy": 3}, flat(t, tracker, "alloc_objects"))
		assert.Equal(t, map[string]int64{"leaky": 16000, "tidy": 1 << 20}, flat(t, tracker, "peak_space"))

		first := tracker.Holders()[0]
		assert.True(t, strings.HasSuffix(first.Function, "track_test.leaky"), first.Function)
		assert.Contains(t, first.Stack, "track_test.go:")
		assert.Equal(t, first.Stack, tracker.Live()[0].Stack)
		assert.ErrorContains(t, r.Close(), "track_test.leaky")
	})
}

func TestRefusedCallsAreNotCounted(t *testing.T) {
	d := testenv.Host(t)
	r, tracker, s := tracked(t, d, "track(stacks=false) > pool(max=1MiB)")
	leaky(t, r, s)
	_, err := r.Allocate(2<<20, s)
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	_, err = r.Allocate(0, s)
	require.NoError(t, err)
	wrong := tracker.Live()[0].Block
	wrong.Size++
	require.ErrorIs(t, r.Free(wrong, s), mr.ErrInvalidFree)

	one := track.Amount{Blocks: 1, Bytes: 8000}
	assert.Equal(t, []track.Holder{{Live: one, AtPeak: one, Allocated: one}}, tracker.Holders())
	assert.Equal(t, map[string]int64{"(call stacks are off)": 8000}, flat(t, tracker, ""))
}

// A stubborn resource refuses frees while it is told to.
type stubborn struct {
	mr.Resource
	refusal error
}

func (r *stubborn) Free(b mr.Block, s *stream.Stream) error {
	if r.refusal != nil {
		return r.refusal
	}
	return r.Resource.Free(b, s)
}

func TestABlockThatUpstreamWillNotFreeStaysInUse(t *testing.T) {
	d := testenv.Host(t)
	s, upstream := testenv.Stream(t, d), &stubborn{mr.NewDevice(d), device.ErrLost}
	tracker, err := track.New(upstream, track.Options{})
	leaky(t, testenv.Keep(t, tracker, err), s)
	before := tracker.Holders()
	require.ErrorIs(t, tracker.Free(tracker.Live()[0].Block, s), device.ErrLost)
	assert.Equal(t, before, tracker.Holders())
	upstream.refusal = nil
}

// allocateAt allocates from a call stack of its own for each depth.
func allocateAt(depth int, r mr.Resource, size int, s *stream.Stream) (mr.Block, error) {
	if depth > 0 {
		return allocateAt(depth-1, r, size, s)
	}
	return r.Allocate(size, s)
}

func TestThePeakIsWhatACopyAtEachNewHighWouldHold(t *testing.T) {
	upstream, _, s := tracked(t, testenv.Host(t), "pool")
	rapid.Check(t, func(t *rapid.T) {
		tracker, err := track.New(upstream, track.Options{})
		require.NoError(t, err)
		var held [4][]mr.Block
		var now, want, got [4]int
		live, peak := 0, 0
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			at, size := rapid.IntRange(0, 3).Draw(t, "site"), rapid.IntRange(-500, 500).Draw(t, "size")
			switch {
			case size > 0:
				b, err := allocateAt(at, tracker, size, s)
				require.NoError(t, err)
				held[at] = append(held[at], b)
			case len(held[at]) == 0:
				continue
			default:
				require.NoError(t, tracker.Free(held[at][0], s))
				size, held[at] = -held[at][0].Size, held[at][1:]
			}
			now[at], live = now[at]+size, live+size
			if live > peak {
				peak, want = live, now
			}
		}
		for _, a := range tracker.Live() {
			require.NoError(t, tracker.Free(a.Block, s))
		}
		for _, h := range tracker.Holders() {
			got[strings.Count(h.Stack, "allocateAt")-1] += h.AtPeak.Bytes
			require.Zero(t, h.Live)
		}
		require.Equal(t, want, got)
	})
}

func TestProfilesCanBeTakenWhileOthersAllocate(t *testing.T) {
	r, tracker, s := tracked(t, testenv.Host(t), "track > pool")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				tidy(t, r, s)
			}
		})
	}
	for range 10 {
		assert.LessOrEqual(t, flat(t, tracker, "peak_objects")["tidy"], int64(4))
	}
	group.Wait()
	assert.Equal(t, map[string]int64{"tidy": 800}, flat(t, tracker, "alloc_objects"))
}

// A fullDisk takes so many bytes.
type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

func TestAProfileThatCannotBeWrittenIsAnError(t *testing.T) {
	_, tracker, _ := tracked(t, testenv.Host(t), "track > pool")
	assert.Empty(t, flat(t, tracker, ""))
	assert.ErrorIs(t, tracker.WriteProfile(&fullDisk{20}), io.ErrShortWrite)
	assert.ErrorIs(t, tracker.WriteProfile(nil), device.ErrInvalid)
	assert.ErrorIs(t, new(track.Tracker).WriteProfile(io.Discard), device.ErrInvalid)
}

func TestAPoolLinksNoProfilerAndAStackNoServer(t *testing.T) {
	data.Root(t)
	for pkg, unwanted := range map[string]string{"../pool": "github.com/google/pprof", "../stack": "net/http"} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		assert.NotContains(t, string(deps), unwanted, pkg)
	}
}

func BenchmarkAllocateAndFree(b *testing.B) {
	for _, spec := range []string{"pool", "track(stacks=false) > pool", "track > pool"} {
		b.Run(spec, func(b *testing.B) {
			r, _, s := tracked(b, testenv.Fast(b), spec)
			b.ReportAllocs()
			for b.Loop() {
				block, err := r.Allocate(1000, s)
				if err != nil || r.Free(block, s) != nil {
					b.Fatal("a call failed:", err)
				}
			}
		})
	}
}

func TestADeepStackIsWhole(t *testing.T) {
	r, tracker, s := tracked(t, testenv.Host(t), "track > pool")
	for _, depth := range []int{100, 101} {
		b, err := allocateAt(depth, r, 1000+depth, s)
		require.NoError(t, err)
		defer func() { require.NoError(t, r.Free(b, s)) }()
	}
	holders := tracker.Holders()
	require.Len(t, holders, 2)
	assert.Equal(t, 102, strings.Count(holders[0].Stack, ".allocateAt\n"))
	assert.Contains(t, holders[0].Stack, "TestADeepStackIsWhole")
}
