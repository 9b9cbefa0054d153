package stress

// Streams that lag, and streams by the hundred. Only a simulator can stall a
// stream or count driver calls, so elsewhere these run with neither.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

const (
	waiters     = 96 // three times the large slots of the staging ring
	laggingRun  = 6000
	crowd       = 300
	crowdsBlock = 32 << 10

	// stuck is how long an idle stream's transfer may take before it counts as held up.
	stuck = 30 * time.Second
	// blocked is how long an operation may take before its resource is taken to be
	// waiting for a stalled stream, as a base's Free does.
	blocked = 100 * time.Millisecond
	// mostCalls is the most driver calls that an operation may make on average.
	mostCalls = 500
)

var errCliff = errors.New("cliff")

func (t *trial) stall(s *stream.Stream) (resume func()) {
	if t.Simulator == nil || t.failed() {
		return func() {}
	}
	return sync.OnceFunc(t.Simulator.Stall(s))
}

// meter returns a function that fails the trial if the operations since have been dear.
func (t *trial) meter() (check func()) {
	if t.Simulator == nil {
		return func() {}
	}
	calls, operations := t.Simulator.Stats().Calls, t.operations.Load()
	return func() {
		n := int(t.operations.Load() - operations)
		if each := (t.Simulator.Stats().Calls - calls) / max(n, 100); each > mostCalls {
			t.ok("with many frees pending", fmt.Errorf("%w: %d operations made %d driver calls each", errCliff, n, each))
		}
	}
}

// waiting stalls many streams, each with a small upload pending or a goroutine
// waiting in Get. Transfers on an idle stream must finish meanwhile.
func waiting(t *trial) {
	t.spawn(1, func(w *worker) {
		for w.next() {
			w.waitingRound()
		}
	})
}

func (w *worker) waitingRound() {
	// All are made before any stream stalls, so that none is given a stalled one's memory.
	var cells []*buffer.Buffer[uint32]
	for range 1 + waiters {
		s := w.newStream()
		defer w.close("a stream", s)
		if b, err := buffer.From([]uint32{uint32(len(cells))}, s, w.resource); w.served("making a buffer", err) {
			defer w.close("a buffer", b)
			cells = append(cells, b)
		}
	}
	if len(cells) == 0 {
		return
	}
	expect := func(ctx context.Context, b *buffer.Buffer[uint32], want uint32) {
		if got, err := b.Get(ctx, 0, b.Stream()); w.ok("reading an element", err) && got != want {
			w.corrupted("an element on %v read as %d, but was written as %d", b.Stream(), got, want)
		}
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithTimeout(w.ctx, stuck)
	defer cancel()
	for i, b := range cells[1:] {
		defer w.stall(b.Stream())()
		want := uint32(1 + i)
		if w.oneIn(2) {
			want = w.Uint32()
			w.ok("uploading beside stalled streams", b.CopyFrom(ctx, []uint32{want}, b.Stream()))
		}
		readers.Go(func() { expect(w.ctx, b, want) })
	}
	for idle, i := cells[0], uint32(0); i < 16 && !w.failed(); i++ {
		runtime.Gosched()
		w.ok("uploading on an idle stream", idle.CopyFrom(ctx, []uint32{i}, idle.Stream()))
		expect(ctx, idle, i)
	}
}

// lagging makes small blocks on one stream, fills them on stalled ones and frees
// them, thousands of times. The cost must stay constant, and when the fills run
// at last they must not land in a block that has been given out again.
func lagging(t *trial) {
	t.spawn(1, func(w *worker) {
		for w.next() {
			w.laggingRound(1 << (3 * w.IntN(3)))
		}
	})
}

func (w *worker) laggingRound(streams int) {
	home := w.newStream()
	defer w.close("a stream", home)
	users, resumes := make([]*stream.Stream, streams), make([]func(), streams)
	for i := range users {
		users[i] = w.newStream()
		defer w.close("a stream", users[i])
		resumes[i] = w.stall(users[i])
	}
	resume := func() {
		for _, r := range resumes {
			r()
		}
	}
	watchdog := time.AfterFunc(blocked, resume)
	defer watchdog.Stop()

	size, checkCost := min(512, w.largest), w.meter()
	var kept []*block
	for n := 1; ; n++ {
		watchdog.Reset(blocked)
		b, user := w.allocate(size, home), users[n%streams]
		switch {
		case b == nil:
		case n%64 == 0:
			b.pattern, kept = w.newPattern(), append(kept, b)
			w.fill(b)
		default:
			w.ok("waiting for another stream", user.Wait(home))
			w.fill(&block{b.Block, w.newPattern(), user})
			w.declareUse(b, user)
			w.free(b)
		}
		if n == laggingRun || !w.next() {
			break
		}
	}
	checkCost()
	resume()
	for _, user := range users {
		w.ok("waiting for a stream", user.Sync(w.ctx))
	}
	for _, b := range kept {
		w.check(b)
		w.free(b)
	}
}

// declareUse leaves it to the resource to order a block's free after the work on a
// second stream. If the resource cannot, the block's home waits.
func (t *trial) declareUse(b *block, s *stream.Stream) {
	err := mr.UseOn(t.resource, b.Block, s)
	if errors.Is(err, device.ErrUnsupported) {
		err = b.home.Wait(s)
	}
	t.ok("declaring a second use", err)
}

// manyStreams goes round hundreds of streams, each of which replaces the block that it holds.
func manyStreams(t *trial) {
	t.spawn(1, func(w *worker) {
		var streams []*stream.Stream
		var held [crowd]*block
		checkCost := w.meter()
		for i := 0; w.next(); i = (i + 1) % crowd {
			if i == len(streams) {
				streams = append(streams, w.newStream())
			}
			w.check(held[i])
			w.free(held[i])
			held[i] = w.written(w.size(crowdsBlock), streams[i])
		}
		checkCost()
		for i, s := range streams {
			w.check(held[i])
			w.free(held[i])
			w.close("a stream", s)
		}
	})
}
