package stack_test

// Blocks that grow in place, through every layer.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/track"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

var growers = []string{
	"device", "virtual", "pool", "pool > virtual", "pool > pool", "arena", "arena > virtual", "binning > pool", "fixed",
	"aligned(to=4MiB) > pool", "guard > pool", "pool > guard", "prefetch > track > stats > limit(1GiB) > pool > virtual",
}

func grow(t testing.TB, r mr.Resource, b mr.Block, size, limit int, s *stream.Stream) mr.Block {
	t.Helper()
	grown, err := mr.Grow(r, b, size, limit, s)
	require.NoError(t, err)
	require.Equal(t, size, grown.Size)
	if b.Ptr != 0 {
		require.Equal(t, b.Ptr, grown.Ptr, "the block moved")
	}
	return grown
}

// tail is the last bytes of a block, for Paint and Expect.
func tail(b mr.Block) mr.Block { return mr.Block{Ptr: b.Ptr + device.Ptr(b.Size-1), Size: 1} }

func refusal(_ mr.Block, err error) error { return err }

func TestABlockGrowsInPlaceAndKeepsItsBytes(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		specs := growers
		if !d.Info().Host {
			specs = append([]string{"async", "pool > async"}, specs...)
		}
		for _, spec := range specs {
			t.Run(spec, func(t *testing.T) {
				r, s := build(t, d, spec), testenv.Stream(t, d)
				reporter, _ := mr.As[mr.Reporter](r)
				testenv.Free(t, r, s, grow(t, r, mr.Block{}, 0, mib, s))
				b := grow(t, r, mr.Block{}, 0, 1<<36, s)
				require.NotZero(t, b.Ptr)
				var ends []mr.Block
				for i, size := range []int{1, 300, 2 * mib, 2*mib + 1, 5 * mib} {
					b = grow(t, r, b, size, 0, s)
					ends = append(ends, tail(b))
					testenv.Paint(t, tail(b), byte(i), s)
				}
				for i, end := range ends {
					testenv.Expect(t, end, byte(i), s)
				}
				require.Less(t, d.Stats().Bytes, 12*mib)
				require.GreaterOrEqual(t, reporter.Stats().ReservedBytes, 5*mib)
				if !strings.HasPrefix(spec, "aligned") {
					require.Equal(t, 5*mib, reporter.Stats().LiveBytes)
				}
				if spec != "device" && spec != "virtual" { // which have nothing to close
					require.ErrorIs(t, r.Close(), device.ErrInUse)
				}
				testenv.Free(t, r, s, b)
				require.Zero(t, reporter.Stats().LiveBlocks)
			})
		}
	})
}

func TestGrowingByAMebibyteFillsAPoolWithoutMoving(t *testing.T) {
	const full = "(initial=64MiB, max=64MiB)"
	on(t, sim.Options{}, []string{"pool(max=64MiB) > virtual", "pool" + full, "arena" + full + " > virtual", "binning > pool(max=64MiB)"},
		func(t *testing.T, w world) {
			for range 2 { // the second needs the pages of the first
				resume := w.Stall(w.b)
				scratch := testenv.Allocate(t, w.r, 4096, w.b)
				testenv.Paint(t, scratch, 1, w.b)
				testenv.Free(t, w.r, w.b, scratch)
				resume()
				b := grow(t, w.r, mr.Block{}, 0, 1<<30, w.a)
				for b.Size < 64*mib {
					b = grow(t, w.r, b, b.Size+mib, 0, w.a)
					testenv.Paint(t, tail(b), 7, w.a)
				}
				require.ErrorIs(t, refusal(w.r.Grow(b, b.Size+1, 0, w.a)), mr.ErrOutOfMemory)
				require.ErrorIs(t, refusal(w.r.Allocate(1, w.a)), mr.ErrOutOfMemory)
				require.Equal(t, 64*mib, w.d.Stats().PeakBytes)
				testenv.Free(t, w.r, w.a, b)
			}
			testenv.Free(t, w.r, w.c, testenv.Allocate(t, w.r, 64*mib, w.c))
		})
}

func TestAGrownBlocksPagesStayUntilItsUsesHaveRun(t *testing.T) {
	on(t, sim.Options{}, []string{"pool", "arena > virtual", "binning > pool"}, func(t *testing.T, w world) {
		b := grow(t, w.r, mr.Block{}, mib, 8*mib, w.a)
		require.NoError(t, mr.UseOn(w.r, b, w.b))
		b = grow(t, w.r, b, 4*mib, 0, w.a)
		resume := w.Stall(w.b)
		testenv.Paint(t, tail(b), 1, w.b)
		testenv.Free(t, w.r, w.a, b) // and does not wait
		for _, want := range []int{0, 4 * mib} {
			released, err := w.r.Trim(0)
			require.NoError(t, err)
			require.Equal(t, want, released)
			resume()
			testenv.Sync(t, w.b)
		}
	})
}

func TestGrowableBlocksThatComeAndGoKeepMemoryFlat(t *testing.T) {
	on(t, sim.Options{}, both(""), func(t *testing.T, w world) {
		for range 50 {
			b := grow(t, w.r, mr.Block{}, 4*mib, 1<<30, w.a)
			testenv.Paint(t, b, 1, w.a)
			testenv.Free(t, w.r, w.a, b)
			testenv.Sync(t, w.a)
		}
		require.LessOrEqual(t, w.d.Stats().PeakBytes, 8*mib)
	})
}

func TestGrowthCountsInEveryAdaptor(t *testing.T) {
	d, log := testenv.Host(t), filepath.Join(t.TempDir(), "log.csv")
	r, s := build(t, d, fmt.Sprintf("log(path='%s', flush=on) > track > stats > limit(max=5000) > pool", log)), testenv.Stream(t, d)
	asked := 0
	retry, err := adapt.NewRetry(r, adapt.RetryOptions{OnOutOfMemory: func(size int, _ error) bool { asked = size; return false }})
	testenv.Keep(t, retry, err)
	budget, err := adapt.NewBudget(retry, adapt.BudgetOptions{Max: 6000})
	testenv.Keep(t, budget, err)
	tenant, err := budget.NewTenant("a", 0)
	require.NoError(t, err)

	b := grow(t, tenant, mr.Block{}, 0, mib, s)
	require.ErrorIs(t, budget.Close(), device.ErrInUse)
	b = grow(t, tenant, grow(t, tenant, b, 1000, 0, s), 5000, 0, s)
	require.ErrorContains(t, refusal(tenant.Grow(b, 6001, 0, s)), `tenant "a"`)
	require.ErrorContains(t, refusal(tenant.Grow(b, 5001, 0, s)), "limit (max 5000 bytes)")
	require.Equal(t, 1, asked)
	require.Equal(t, adapt.Usage{Tenant: "a", Live: 5000, Charged: 5000, Limit: 6000}, tenant.Usage())
	stats, _ := mr.As[*adapt.Stats](r)
	require.Equal(t, adapt.Counts{
		Bytes: adapt.Counter{Current: 5000, Peak: 5000, Total: 5000}, Blocks: adapt.Counter{Current: 1, Peak: 1, Total: 1},
	}, stats.Counts())
	tracker, _ := mr.As[*track.Tracker](r)
	require.Len(t, tracker.Holders(), 1)
	require.Equal(t, track.Amount{Blocks: 1, Bytes: 5000}, tracker.Holders()[0].Live)
	require.Contains(t, tracker.Holders()[0].Function, "stack_test.grow")
	testenv.Free(t, tenant, s, b)
	require.Zero(t, stats.Counts().Bytes.Current)

	text, err := os.ReadFile(log)
	require.NoError(t, err)
	var events []string
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(line, ",")
		events = append(events, fields[2]+" "+fields[4])
	}
	require.Equal(t, []string{"Action Size", "allocate 1000", "free 1000", "allocate 5000", "allocate failure 1", "free 5000"}, events)
}

func TestAGuardFindsAWritePastTheEndThatGrowthCovers(t *testing.T) {
	d := testenv.Host(t)
	r, s := build(t, d, "guard"), testenv.Stream(t, d)
	b := grow(t, r, mr.Block{}, 100, 1000, s)
	require.NoError(t, s.Fill(b.Ptr, 101, []byte{1}))
	testenv.Free(t, r, s, grow(t, r, b, 1000, 0, s))
	guard, _ := mr.As[*adapt.Guard](r)
	err := guard.Check(t.Context())
	require.ErrorIs(t, err, adapt.ErrCorrupted)
	require.ErrorContains(t, err, "offset 100 of the block of 100 bytes")
}

func TestMisuseOfGrowthChangesNothing(t *testing.T) {
	on(t, sim.Options{}, growers, func(t *testing.T, w world) {
		old := grow(t, w.r, mr.Block{}, 100, 1000, w.a)
		b, plain := grow(t, w.r, old, 200, 0, w.a), testenv.Allocate(t, w.r, 100, w.a)
		before := w.held()
		require.NoError(t, w.c.Close())
		for what, c := range map[string]struct{ err, want error }{
			"smaller":           {refusal(w.r.Grow(b, 199, 0, w.a)), device.ErrInvalid},
			"past the limit":    {refusal(w.r.Grow(b, 1001, mib, w.a)), device.ErrInvalid},
			"a plain block":     {refusal(w.r.Grow(plain, 200, 200, w.a)), device.ErrInvalid},
			"a limit too low":   {refusal(w.r.Grow(mr.Block{}, 2, 1, w.a)), device.ErrInvalid},
			"a negative size":   {refusal(w.r.Grow(mr.Block{}, -1, 1, w.a)), device.ErrInvalid},
			"no stream":         {refusal(w.r.Grow(b, 300, 0, nil)), device.ErrInvalid},
			"a closed stream":   {refusal(w.r.Grow(b, 300, 0, w.c)), device.ErrClosed},
			"the old block":     {refusal(w.r.Grow(old, 300, 0, w.a)), mr.ErrInvalidFree},
			"freeing the old":   {w.r.Free(old, w.a), mr.ErrInvalidFree},
			"too much memory":   {refusal(w.r.Grow(mr.Block{}, 1<<44, 1<<44, w.a)), mr.ErrOutOfMemory},
			"too many address":  {refusal(w.r.Grow(mr.Block{}, 1, 1<<61, w.a)), mr.ErrOutOfMemory},
			"a foreign adaptor": {refusal(mr.Grow(struct{ mr.Resource }{w.r}, mr.Block{}, 1, 1, w.a)), device.ErrUnsupported},
		} {
			require.ErrorIs(t, c.err, c.want, what)
		}
		require.Equal(t, before.LiveBytes, w.held().LiveBytes)
		require.Equal(t, b, grow(t, w.r, b, 200, 0, w.a))
		require.Zero(t, grow(t, w.r, mr.Block{}, 0, 0, w.a))
		testenv.Free(t, w.r, w.a, grow(t, w.r, b, 1000, 0, w.a), plain)
	})
	on(t, sim.Options{}, []string{"pool > pinned", "managed"}, func(t *testing.T, w world) {
		require.ErrorIs(t, refusal(w.r.Grow(mr.Block{}, 1, 1, w.a)), device.ErrUnsupported)
	})
}

func TestGrowthSurvivesTheFailureOfAnyDriverCall(t *testing.T) {
	on(t, sim.Options{}, []string{"virtual", "pool(max=6MiB)", "arena > virtual", "guard(quarantine=0) > pool"}, func(t *testing.T, w world) {
		for k := 1; ; k++ {
			fired := w.FailCall(k)
			var b mr.Block
			twice := func(call func() error) {
				if err := call(); err != nil {
					require.NoError(t, call(), "call %d, after %v", k, err)
				}
			}
			for _, size := range []int{1, 4*mib + 1} {
				twice(func() error {
					grown, err := w.r.Grow(b, size, 8*mib, w.a)
					if err == nil {
						b = grown
					}
					return err
				})
			}
			twice(func() error { return w.r.Free(b, w.a) })
			twice(func() error { _, err := w.r.Trim(0); return errors.Join(err, w.a.Sync(t.Context())) })
			if !fired() {
				w.FailCall(0)
				return
			}
		}
	})
}
