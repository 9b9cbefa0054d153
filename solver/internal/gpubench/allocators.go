package main

import (
	"errors"
	"math"
	"time"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
)

// liveBlocks is how many blocks churn holds at a time.
const liveBlocks = 256

// churnSize is the size of the i-th allocation: from 256 bytes to 1 MiB, in no order.
func churnSize(i int) int { return 256 * (1 + i%4096*2731%4096) }

// churn is the time of an allocate and a free, when each new block replaces the oldest.
func churn[B any](b *bench, pairs int, allocate func(size int) (B, error), free func(B) error) (time.Duration, error) {
	return b.best(func() (_ time.Duration, err error) {
		live, made := make([]B, liveBlocks), 0
		start := time.Now()
		for i := 0; i < pairs+liveBlocks; i++ {
			if old := i - liveBlocks; old >= 0 && old < made {
				if failed := free(live[old%liveBlocks]); failed != nil {
					err = errors.Join(err, failed)
				}
			}
			if i < pairs && err == nil {
				if live[i%liveBlocks], err = allocate(churnSize(i)); err == nil {
					made++
				}
			}
		}
		return time.Since(start) / time.Duration(pairs), err
	})
}

func (b *bench) churnStack(spec string) (_ time.Duration, err error) {
	r, err := stack.Build(b.device, spec)
	if err != nil {
		return 0, err
	}
	defer closeInto(&err, r)
	return churn(b, b.pairs, func(size int) (mr.Block, error) { return r.Allocate(size, b.stream) },
		func(block mr.Block) error { return r.Free(block, b.stream) })
}

// churnDriver calls the driver itself, with the context already current, and
// a pool that never gives memory back.
func (b *bench) churnDriver() (plain, async time.Duration, err error) {
	gpu := (*core.Device)(b.device).GPU()
	pool, err := gpu.NewPool(math.MaxUint64)
	if err != nil {
		return 0, 0, err
	}
	err = b.stream.Use(func(handle uintptr) error {
		return gpu.Hold(func() (err error) {
			s := driver.Stream(handle)
			async, err = churn(b, b.pairs, func(size int) (uint64, error) { return gpu.AllocAsync(pool, size, s) },
				func(addr uint64) error { return gpu.FreeAsync(addr, s) })
			if err != nil {
				return err
			}
			plain, err = churn(b, max(b.pairs/50, liveBlocks), func(size int) (uint64, error) { return gpu.Alloc(driver.Device, size) },
				func(addr uint64) error { return gpu.Free(driver.Device, addr, 0) })
			return err
		})
	})
	return plain, async, errors.Join(err, b.stream.Sync(b.ctx), gpu.DestroyPool(pool))
}

func (b *bench) allocators() error {
	plain, async, err := b.churnDriver()
	if err != nil {
		return err
	}
	b.table("An allocate and a free on one stream, among 256 live blocks of up to 1 MiB.", "Allocator", "ns", "Speed beside cuMemAllocAsync")
	row := func(name string, pair time.Duration) {
		b.say("| %s | %d | %.3g× |", name, pair.Nanoseconds(), async.Seconds()/pair.Seconds())
	}
	row("cuMemAlloc", plain)
	row("cuMemAllocAsync", async)
	for _, spec := range []string{"pool", "arena"} {
		pair, err := b.churnStack(spec)
		if err != nil {
			return err
		}
		row(spec, pair)
		if spec == "pool" {
			b.pair = pair
		}
	}
	return nil
}
