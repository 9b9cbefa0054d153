package sim_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// with runs fn with a stream of a kind, which is a new one where there can be more than one.
func (l *lab) with(kind string, fn func(*stream.Stream)) {
	perThread := func() error { return stream.PerThread(l.d, func(s *stream.Stream) error { fn(s); return nil }) }
	switch kind {
	case "legacy":
		fn(stream.Default(l.d))
	case "per-thread":
		l.ok(perThread())
	case "another thread's":
		done := make(chan error)
		go func() { done <- perThread() }()
		l.ok(<-done)
	case "blocking":
		fn(testenv.Stream(l.t, l.d, stream.Blocking()))
	case "non-blocking":
		fn(testenv.Stream(l.t, l.d))
	}
}

func TestEachCellOfTheDefaultStreamTableIsExact(t *testing.T) {
	columns := []string{"legacy", "per-thread", "another thread's", "blocking", "non-blocking"}
	for first, ordered := range map[string][]bool{
		"legacy":       {true, true, true, true, false},
		"per-thread":   {true, true, false, false, false},
		"blocking":     {true, false, false, false, false},
		"non-blocking": {false, false, false, false, false},
	} {
		for i, second := range columns {
			for _, waits := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s then %s/waits=%v", first, second, waits), func(t *testing.T) {
					l := newLab(t, sim.Options{})
					block := l.keep(mr.NewDevice(l.d), 64)
					l.with(first, func(a *stream.Stream) {
						l.fill(block, a)
						var filled stream.Mark
						if waits {
							filled, _ = a.Mark()
						}
						l.with(second, func(b *stream.Stream) {
							assert.NoError(t, errors.Join(b.WaitMark(filled), b.Fill(block.Ptr, 1, []byte{1}), b.Sync(t.Context())))
						})
						l.sync(a)
					})
					if waits || ordered[i] {
						l.finds("")
					} else {
						l.finds(sim.Race)
					}
				})
			}
		}
	}
}

// pick returns one value in the right version of a program, and another in the wrong one.
func pick[T any](right bool, ifRight, ifWrong T) T {
	if right {
		return ifRight
	}
	return ifWrong
}

var programs = []struct {
	name    string
	finds   sim.Kind
	program func(l *lab, right bool)
}{
	{"a fill after the free", sim.UseAfterFree, func(l *lab, right bool) {
		block := l.allocate(l.pool, 100)
		if right {
			l.fill(block, l.a)
		}
		l.ok(l.pool.Free(block, l.a))
		if !right {
			l.fill(block, l.a)
		}
	}},
	{"a free on a stream that is not after the kernel", sim.EarlyFree, func(l *lab, right bool) {
		block := l.allocate(l.pool, 100)
		l.ok(l.b.Wait(l.a))
		l.ok(l.b.Launch(l.kernel("put"), stream.Cover(25), block.Ptr, 25, 1))
		l.ok(l.pool.Free(block, pick(right, l.b, l.a)))
	}},
	{"a kernel one element past the end", sim.OutOfBounds, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("put"), stream.Cover(26), l.keep(l.pool, 100).Ptr, pick(right, 25, 26), 1))
	}},
	{"a fill that runs into the next block", sim.OutOfBounds, func(l *lab, right bool) {
		x, y := l.keep(l.pool, 256), l.keep(l.pool, 256)
		l.ok(l.a.Fill(min(x.Ptr, y.Ptr), pick(right, 256, 257), []byte{1}))
	}},
	{"a kernel runs into the next block, to which it has no pointer", sim.OutOfBounds, func(l *lab, right bool) {
		x, y, table, far := l.keep(l.pool, 1<<16), l.keep(l.pool, 1<<16), l.keep(l.pool, 8), l.keep(l.pool, 1<<17)
		require.Equal(l.t, x.Ptr+1<<16, y.Ptr)
		l.ok(l.a.Upload(l.t.Context(), table.Ptr, binary.LittleEndian.AppendUint64(nil, uint64(pick(right, y.Ptr, far.Ptr)))))
		n := pick(right, 1<<14, 1<<14+1)
		l.ok(l.a.Launch(l.kernel("both"), stream.Cover(n), x.Ptr, table.Ptr, n))
	}},
	{"a kernel past the end of the driver's own block", sim.Fault, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("put"), stream.Cover(26), l.keep(mr.NewDevice(l.d), 100).Ptr, pick(right, 25, 26), 1))
	}},
	{"a kernel reads what only the block's last owner wrote", sim.Unwritten, func(l *lab, right bool) {
		total, old := l.keep(l.pool, 4), l.allocate(l.pool, 100)
		l.fill(total, l.a)
		l.fill(old, l.a)
		l.ok(l.pool.Free(old, l.a))
		block := l.keep(l.pool, 100)
		require.Equal(l.t, old.Ptr, block.Ptr)
		l.ok(l.a.Launch(l.kernel("put"), stream.Cover(25), block.Ptr, 25, pick(right, 1, 2)))
		l.ok(l.a.Launch(l.kernel("sum"), stream.Cover(25), block.Ptr, 25, total.Ptr))
	}},
	{"a download reaches the tail that a resize added", sim.Unwritten, func(l *lab, right bool) {
		v, err := buffer.From([]int32{1, 2}, l.a, l.pool)
		testenv.Keep(l.t, v, err)
		l.ok(v.Resize(1000, l.a))
		clone, err := v.Clone(l.a, l.pool)
		testenv.Keep(l.t, clone, err)
		l.ok(clone.CopyToAt(l.t.Context(), make([]int32, pick(right, 2, 3)), 0, l.a))
	}},
	{"atomics on two streams share a total, which a fill must follow", sim.Race, func(l *lab, right bool) {
		block, total, sum := l.keep(l.pool, 100), l.keep(l.pool, 4), l.kernel("sum")
		l.fill(block, l.a)
		l.fill(total, l.a)
		l.ok(l.b.Wait(l.a))
		l.ok(l.a.Launch(sum, stream.Cover(25), block.Ptr, 25, total.Ptr))
		l.ok(l.b.Launch(sum, stream.Cover(25), block.Ptr, 25, total.Ptr))
		l.ok(l.b.Wait(l.a))
		l.fill(total, pick(right, l.b, l.a))
	}},
	{"kernels on two streams interleave, or collide", sim.Race, func(l *lab, right bool) {
		const n = 40_000 // three pages
		block, put := l.keep(l.pool, 4*n+8), l.kernel("put")
		l.ok(l.b.Wait(l.a))
		l.ok(l.a.Launch(put, stream.Cover(n/50), block.Ptr, n, 50))
		l.ok(l.b.Launch(put, stream.Cover(n/50), block.Ptr+4, n, pick(right, 50, 51)))
	}},
	{"a kernel lacks a barrier", sim.SharedRace, func(l *lab, right bool) {
		block := l.keep(l.pool, 256)
		l.fill(block, l.a)
		l.ok(l.a.Launch(l.kernel("reverse"), stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 64}}, block.Ptr, right))
	}},
	{"a kernel clears a total to which other blocks add", sim.Race, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("count"), grid(3, 64), upload(l, []int32{0}), !right))
	}},
	{"a slow warp overwrites what the others have read", sim.Race, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("normalise"), grid(1, 64), upload(l, wholeNumbers[float32](64, 9)), right))
	}},
	{"blocks share a variable without atomics", sim.Race, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("ticket"), grid(3, 1), l.keep(l.pool, 12).Ptr, right))
	}},
	{"one block signals another with no fence", sim.Race, func(l *lab, right bool) {
		l.ok(l.a.Launch(l.kernel("hand_over"), grid(3, 1), l.keep(l.pool, 8).Ptr, right))
	}},
	{"a kernel goes past a buffer's length, within its capacity", sim.OutOfBounds, func(l *lab, right bool) {
		v := upload(l, make([]int32, 100))
		l.ok(v.Resize(50, l.a))
		l.ok(l.a.Launch(l.kernel("put"), stream.Cover(100), v, pick(right, 50, 51), 1))
	}},
	{"a kernel strays into another of its arguments", sim.OutOfBounds, func(l *lab, right bool) {
		x, total := upload(l, make([]int32, 64)), upload(l, []int32{0})
		l.ok(l.a.Launch(l.kernel("sum"), stream.Cover(65), x, pick(right, 64, 65), total))
	}},
	{"the host waits for the wrong stream before it takes pinned bytes", sim.Race, func(l *lab, right bool) {
		pinned := mr.NewPinned(l.d)
		block := l.keep(pinned, 100)
		l.fill(block, l.b)
		_, err := mr.HostBytes(l.t.Context(), pinned, block, pick(right, l.b, l.a))
		l.ok(err)
	}},
	{"a Go slice is free on return from an upload, but pinned bytes are not from a copy", sim.Race, func(l *lab, right bool) {
		pinned := mr.NewPinned(l.d)
		from, to := l.keep(pinned, 100), l.keep(l.pool, 100)
		data, err := mr.HostBytes(l.t.Context(), pinned, from, l.a)
		l.ok(err)
		defer l.Stall(l.a)()
		if right {
			data = make([]byte, 100)
			l.ok(l.a.Upload(l.t.Context(), to.Ptr, data))
		} else {
			l.ok(l.a.Copy(to.Ptr, from.Ptr, 100))
		}
		data[50]++
	}},
}

func TestMistakesInsideAPoolAreFoundOnAnySchedule(t *testing.T) {
	for _, p := range programs {
		for _, right := range []bool{true, false} {
			for seed := range uint64(4) {
				t.Run(fmt.Sprintf("%s/right=%v/seed=%d", p.name, right, seed), func(t *testing.T) {
					l := newLab(t, sim.Options{Seed: seed})
					p.program(l, right)
					l.finds(pick(right, "", p.finds))
				})
			}
		}
	}
}

func allocateTheBlock(l *lab) mr.Block { return l.keep(l.pool, 100) }

func produce(l *lab, block mr.Block) { l.fill(block, l.a) }

func consume(l *lab, p device.Ptr) { l.ok(l.b.Download(l.t.Context(), make([]byte, 10), p)) }

func TestAReportNamesBothAccessesAndTheAllocation(t *testing.T) {
	l := newLab(t, sim.Options{})
	block := allocateTheBlock(l)
	for range 3 { // and is made once
		produce(l, block)
		consume(l, block.Ptr+20)
		l.sync(l.a)
	}
	text := l.finds(sim.Race)
	require.Regexp(t, `(?s)bytes \[20, 30\) of a block of 100\n`+
		`  written by a fill on the 1st stream of sim:0 .*sim_test.produce .*detector_test.go:\d+.*`+
		`  read by a copy on the 2nd stream of sim:0 .*sim_test.consume .*`+
		`  the block, at 0x\w+, was allocated at:.*sim_test.allocateTheBlock`, text)
	require.NotContains(t, text, "internal/core")
}

func TestManyReadsThatRunBeforeTheirWritesAreStillRaces(t *testing.T) {
	l := newLab(t, sim.Options{})
	resume := l.Stall(l.a)
	var allocators []func(*lab) mr.Block // each with a call stack of its own
	for next := allocateTheBlock; len(allocators) < 20; {
		inner := next
		allocators, next = append(allocators, inner), func(l *lab) mr.Block { return inner(l) }
	}
	for _, allocate := range allocators {
		block := allocate(l)
		produce(l, block)
		consume(l, block.Ptr)
		consume(l, block.Ptr+10)
	}
	resume()
	found := l.Findings()
	require.NotEmpty(t, found)
	for _, f := range found {
		require.Equal(t, sim.Race, f.Kind, f.Text)
	}
}

func TestWithoutTheDetectorOnlyFaultsAreFound(t *testing.T) {
	l := newLab(t, sim.Options{NoDetector: true})
	block := l.keep(l.pool, 100)
	l.fill(block, l.a)
	l.fill(block, l.b)
	l.finds("")
	l.ok(l.a.Launch(l.kernel("put"), stream.Cover(1), device.Ptr(0), 1, 1))
	require.ErrorIs(t, l.a.Sync(t.Context()), device.ErrLost)
	require.Contains(t, l.finds(sim.Fault), "kernel put")
}
