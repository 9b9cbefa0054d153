package stack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

var suballocators = []string{"pool", "arena", "binning", "fixed", "pool > virtual"}

func TestTheFastPathMakesNoDriverCallAndNoGoAllocation(t *testing.T) {
	on(t, sim.Options{NoDetector: true}, suballocators, func(t *testing.T, w world) {
		kept := testenv.Allocate(t, w.r, 256, w.a)
		var err error
		pair := func() {
			b, allocErr := w.r.Allocate(1000, w.a)
			err = errors.Join(err, allocErr, w.r.Free(b, w.a))
		}
		for range 2 { // on an idle stream, and then behind unfinished work
			pair()
			before := w.Stats().Calls
			require.Zero(t, testing.AllocsPerRun(100, pair))
			require.Equal(t, before, w.Stats().Calls)
			testenv.Paint(t, kept, 1, w.a)
		}
		before := w.Stats().Calls
		pair() // the first free after new work
		require.Equal(t, before, w.Stats().Calls)
		require.NoError(t, errors.Join(err, w.r.Free(kept, w.a)))
	})
}

func TestOthersKeepGoingWhileOneGrows(t *testing.T) {
	for name, over := range map[string]func(mr.Resource) (closer, error){
		"pool":  func(up mr.Resource) (closer, error) { return pool.New(up, pool.Options{}) },
		"arena": func(up mr.Resource) (closer, error) { return arena.New(up, arena.Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Each(t, func(t *testing.T, d *device.Device) {
				up := &slow{Resource: mr.NewDevice(d), entered: make(chan struct{}), leave: make(chan struct{})}
				r, err := over(up)
				testenv.Keep(t, r, err)
				var grower, others sync.WaitGroup
				held := testenv.Stream(t, d)
				grower.Go(func() {
					b, err := r.Allocate(slowSize, held)
					assert.NoError(t, errors.Join(err, r.Free(b, held)))
				})
				<-up.entered
				for i := range 16 {
					s := testenv.Stream(t, d)
					others.Go(func() {
						for n := range 50 {
							b, err := r.Allocate(1+n*37, s)
							got := []byte{0}
							assert.NoError(t, errors.Join(err, s.Fill(b.Ptr, b.Size, []byte{byte(i)}), s.Download(t.Context(), got, b.Ptr), r.Free(b, s)))
							assert.EqualValues(t, i, got[0])
						}
					})
				}
				others.Wait()
				close(up.leave)
				grower.Wait()
			})
		})
	}
}

type closer interface {
	mr.Resource
	Close() error
}

const slowSize = 256 * mib

// slow holds one large allocation until it is told to leave.
type slow struct {
	mr.Resource
	entered, leave chan struct{}
}

func (r *slow) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if size >= slowSize {
		close(r.entered)
		<-r.leave
	}
	return r.Resource.Allocate(size, s)
}

// churn replaces one of 256 live blocks, n times. Unless took is nil, it gets the time of each.
func churn(r mr.Resource, s *stream.Stream, n int, took []time.Duration) error {
	rng := rand.NewPCG(1, 2)
	var live [256]mr.Block
	var last time.Duration
	start := time.Now()
	for i := range n + len(live) {
		x := rng.Uint64()
		slot := &live[x%256]
		if i >= n {
			slot = &live[i-n]
		}
		err := r.Free(*slot, s)
		*slot = mr.Block{}
		if err == nil && i < n {
			*slot, err = r.Allocate(1+int(x>>48), s)
		}
		if err != nil {
			return err
		}
		if i < len(took) {
			now := time.Since(start)
			took[i], last = now-last, now
		}
	}
	return nil
}

// BenchmarkChurn reports the wall time of one allocate and free, with the pairs
// shared among goroutines that each have a stream with unfinished work.
func BenchmarkChurn(b *testing.B) { benchmarkChurn(b, false) }

// BenchmarkTail is BenchmarkChurn with each pair timed, for the 99.9th percentile. That includes one reading of the clock.
func BenchmarkTail(b *testing.B) { benchmarkChurn(b, true) }

func benchmarkChurn(b *testing.B, timeEach bool) {
	for _, spec := range []string{"pool", "arena", "binning", "async", "device"} {
		for _, goroutines := range []int{1, 2, 16} {
			b.Run(fmt.Sprintf("%s/goroutines=%d", spec, goroutines), func(b *testing.B) {
				d := testenv.Fast(b)
				r := build(b, d, spec)
				var streams []*stream.Stream
				for range goroutines {
					s := testenv.Stream(b, d)
					testenv.Paint(b, testenv.Scratch(b, 256, s), 1, s)
					streams = append(streams, s)
				}
				pairs, took := max(b.N/goroutines, 1), make([][]time.Duration, goroutines)
				for i := 0; timeEach && i < goroutines; i++ {
					took[i] = slices.Repeat([]time.Duration{1}, pairs) // so that its pages are there
				}
				b.ResetTimer()
				var wg sync.WaitGroup
				for i, s := range streams {
					wg.Go(func() { assert.NoError(b, churn(r, s, pairs, took[i])) })
				}
				wg.Wait()
				b.StopTimer()
				all := slices.Concat(took...)
				if timeEach {
					slices.Sort(all)
					b.ReportMetric(float64(all[len(all)*999/1000]), "p99.9-ns")
				}
			})
		}
	}
}

// BenchmarkPair is the shortest life of a block: it is freed before the next is allocated.
func BenchmarkPair(b *testing.B) {
	for _, spec := range suballocators {
		b.Run(spec, func(b *testing.B) {
			d := testenv.Fast(b)
			r, s := build(b, d, spec).Upstream(), testenv.Stream(b, d)
			for b.Loop() {
				block, err := r.Allocate(256, s)
				if err == nil {
					err = r.Free(block, s)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
