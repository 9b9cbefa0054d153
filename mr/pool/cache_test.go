package pool

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

// Contended is a pool whose every request has just been through heavy contention.
type Contended struct{ *Pool }

func NewContended(d *device.Device, o Options) (Contended, error) {
	p, err := New(mr.NewDevice(d), o)
	return Contended{p}, err
}

func (p Contended) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if size <= p.largest && p.mu.TryLock() {
		p.switchOn(int(s.ID() % slots))
		p.mu.Unlock()
	}
	return p.Pool.Allocate(size, s)
}

func TestOnlyFrequentCollisionsSwitchACacheOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testenv.Host(t)
		p, err := New(mr.NewDevice(d), Options{})
		testenv.Keep(t, p, err)
		s := testenv.Stream(t, d)
		for range 10 * collisions {
			time.Sleep(period / 4)
			p.collided(256, s)
			p.collided(2*maxCached, s)
		}
		require.Empty(t, p.all())
		for range 2 * collisions {
			p.collided(256, s)
		}
		small, large := testenv.Allocate(t, p, 256, s), testenv.Allocate(t, p, 2*maxCached, s)
		require.Equal(t, 256, p.all().Stats().LiveBytes)
		require.Equal(t, 256+2*maxCached, p.Stats().LiveBytes)
		require.ErrorContains(t, p.Close(), "2 live blocks")

		inside, beside, untagged := small, small, small
		inside.Ptr, beside.Ptr, untagged.Tag = small.Ptr+8, small.Ptr+256, 0
		for want, b := range map[string]mr.Block{"8 bytes inside": inside, "no live block": beside, "no tag": untagged} {
			require.ErrorContains(t, p.Free(b, s), want)
			require.ErrorContains(t, p.UseOn(b, s), want)
		}
		testenv.Free(t, p, s, small, large)
		require.ErrorIs(t, p.Free(small, s), mr.ErrInvalidFree)
	})
}

func TestCachesGiveUpEverythingBeforeThePoolIsFull(t *testing.T) {
	const size, fit = 48 << 10, 341 // the size does not divide a page
	d := testenv.GPU(t)
	p, err := NewContended(d, Options{Initial: 16 * mib, Max: 16 * mib})
	testenv.Keep(t, p, err)
	var streams []*stream.Stream
	var blocks []mr.Block
	for range 20 {
		streams = append(streams, testenv.Stream(t, d))
	}
	for i := range fit {
		blocks = append(blocks, testenv.Allocate(t, p, size, streams[i%20]))
		testenv.Paint(t, blocks[i], 1, streams[i%20])
	}
	_, err = p.Allocate(size, streams[0])
	oom, _ := errors.AsType[*mr.OutOfMemoryError](err)
	require.Equal(t, []int{fit * size, 16 << 10, 16 << 10}, []int{oom.Live, oom.LargestFree, oom.Available})
	for i, b := range blocks {
		testenv.Free(t, p, streams[i%20], b)
	}
	require.Equal(t, 16*mib, p.Stats().LargestFree)
	whole := testenv.Allocate(t, p, 16*mib, streams[0])
	testenv.Paint(t, whole, 2, streams[0])
	testenv.Expect(t, whole, 2, streams[0])
	testenv.Free(t, p, streams[0], whole)
}

func TestIdleSuperblocksAreTakenBackBeforeThePoolGrows(t *testing.T) {
	d := testenv.Fast(t)
	p, err := NewContended(d, Options{})
	testenv.Keep(t, p, err)
	for range 8 {
		s, blocks := testenv.Stream(t, d), make([]mr.Block, 256)
		for i := range blocks {
			blocks[i] = testenv.Allocate(t, p, 64<<10, s)
		}
		testenv.Free(t, p, s, blocks...)
	}
	require.LessOrEqual(t, p.Stats().PeakReservedBytes, 40*mib, "128 MiB passed through the caches")
}

func TestGoroutinesThatContendNeverRunOutOrMiscount(t *testing.T) {
	const goroutines, each, size = 4, 64, 64 << 10 // which fills the pool exactly
	d := testenv.Host(t)
	p, err := NewContended(d, Options{Initial: 16 * mib, Max: 16 * mib})
	testenv.Keep(t, p, err)
	var wg sync.WaitGroup
	for seed := range uint64(goroutines) {
		s, rng := testenv.Stream(t, d), rand.New(rand.NewPCG(seed, 0))
		wg.Go(func() {
			var held []mr.Block
			for round := 0; round < 200 || len(held) > 0; round++ {
				for round < 200 && len(held) < each {
					b, err := p.Allocate(size, s)
					if !assert.NoError(t, err) {
						break
					}
					held = append(held, b)
				}
				assert.LessOrEqual(t, p.Stats().LiveBytes, 16*mib)
				for n := 1 + rng.IntN(each); n > 0 && len(held) > 0; n-- {
					i := rng.IntN(len(held))
					assert.NoError(t, p.Free(held[i], s))
					held = slices.Delete(held, i, i+1)
				}
			}
		})
	}
	wg.Wait()
	require.Zero(t, p.Stats().LiveBlocks)
	for _, a := range append(p.all(), &p.main) {
		require.NoError(t, a.Check())
	}
}
