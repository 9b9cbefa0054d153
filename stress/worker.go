package stress

// Reading a block back would make the host wait for its stream, and a stream
// with nothing in flight has nothing to get wrong. So a check is only a copy
// into the worker's pinned tray, queued in stream order. The host waits, and
// looks at the copies, when the tray is full.

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

const (
	trayBytes  = 1 << 20
	maxPending = 256     // copies in a tray, or streams with unseen work
	window     = 4 << 10 // a block of more than three of these is sampled
)

// A block holds its pattern over and over, once the work on home has finished.
type block struct {
	mr.Block
	pattern [4]byte
	home    *stream.Stream // may be closed
}

// A sample is part of a block, on its way to the tray.
type sample struct {
	block
	offset, size int
}

// A worker is one goroutine's part in a trial.
type worker struct {
	*trial
	*rand.Rand
	index int

	pinned  mr.Resource
	tray    mr.Block
	used    int
	samples []sample
	busy    []*stream.Stream // given work since the last settle, the first first
}

// spawn runs fn on n goroutines, and waits for them.
func (t *trial) spawn(n int, fn func(*worker)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			w := &worker{trial: t, Rand: rand.New(rand.NewPCG(t.Seed, uint64(i))), index: i, pinned: mr.NewPinned(t.dev)}
			fn(w)
			w.settle()
			w.ok("freeing the tray", w.pinned.Free(w.tray, stream.Default(t.dev)))
		})
	}
	wg.Wait()
}

// next begins an operation, unless it is time to stop.
func (w *worker) next() bool { return w.begin() != 0 }

func (w *worker) oneIn(n int) bool { return w.IntN(n) == 0 }

// size draws from 1 to most, evenly in the logarithm, with powers of two and
// the sizes just past them favoured.
func (w *worker) size(most int) int {
	most = min(most, w.largest)
	power := 1 << w.IntN(bits.Len(uint(most)))
	if w.oneIn(4) {
		return min(power+w.IntN(2), most)
	}
	return min(power+w.IntN(power), most)
}

// anySize is mostly small, to keep the operations quick.
func (w *worker) anySize() int {
	if w.oneIn(32) {
		return w.size(maxSize)
	}
	return w.size(16 << 10)
}

// allocate returns an unwritten block, or nil if it was refused or unsound.
func (w *worker) allocate(size int, s *stream.Stream) *block {
	b, err := w.resource.Allocate(size, s)
	return w.accept(b, size, s, err)
}

func (w *worker) accept(b mr.Block, size int, s *stream.Stream, err error) *block {
	if !w.served("allocating", err) {
		return nil
	}
	if !w.claim(b, size) {
		w.ok("freeing", w.resource.Free(b, s))
		return nil
	}
	return &block{Block: b, home: s}
}

// written is allocate and write.
func (w *worker) written(size int, s *stream.Stream) *block {
	b := w.allocate(size, s)
	w.write(b)
	return b
}

// free, like write, check and move, does nothing with a nil block.
func (t *trial) free(b *block) {
	if b != nil {
		t.disclaim(b.Block)
		t.ok("freeing", t.resource.Free(b.Block, b.home))
	}
}

// move makes s the block's home.
func (t *trial) move(b *block, s *stream.Stream) {
	if b != nil && b.home != s && t.ok("waiting for another stream", s.Wait(b.home)) {
		b.home = s
	}
}

func (w *worker) newPattern() (p [4]byte) {
	binary.LittleEndian.PutUint32(p[:], w.Uint32())
	return p
}

func (b *block) bytes() []byte { return bytes.Repeat(b.pattern[:], b.Size/4+1)[:b.Size] }

// write gives a block a new pattern, by fills or through the staging ring.
func (w *worker) write(b *block) {
	if b == nil {
		return
	}
	w.touch(b.home)
	b.pattern = w.newPattern()
	if b.Size <= window && w.oneIn(4) {
		w.ok("uploading", b.home.Upload(w.ctx, b.Ptr, b.bytes()))
	} else {
		w.fill(b)
	}
}

// fill can be captured.
func (w *worker) fill(b *block) {
	whole := b.Size &^ 3
	w.ok("filling", b.home.Fill(b.Ptr, whole/4, b.pattern[:]))
	w.ok("filling", b.home.Fill(b.Ptr+device.Ptr(whole), 1, b.pattern[:b.Size-whole]))
}

func (w *worker) touch(s *stream.Stream) {
	if !slices.Contains(w.busy, s) {
		if len(w.busy) == maxPending {
			w.settle()
		}
		w.busy = append(w.busy, s)
	}
}

// check queues a comparison of a block with its pattern. Of a large one it takes
// both ends, and a part at random.
func (w *worker) check(b *block) {
	switch {
	case b == nil:
	case b.Size <= 3*window:
		w.take(sample{*b, 0, b.Size})
	default:
		for _, offset := range [...]int{0, w.IntN(b.Size - window), b.Size - window} {
			w.take(sample{*b, offset, window})
		}
	}
}

// checkOn is check on a stream that is not the block's home.
func (w *worker) checkOn(b *block, s *stream.Stream) { w.check(&block{b.Block, b.pattern, s}) }

func (w *worker) take(s sample) {
	if w.tray.Size == 0 {
		var err error
		if w.tray, err = w.pinned.Allocate(trayBytes, s.home); !w.ok("allocating the tray", err) {
			return
		}
	}
	if w.used+s.size > trayBytes || len(w.samples) == maxPending {
		w.settle()
	}
	w.touch(s.home)
	if w.ok("copying to the host", s.home.Copy(w.tray.Ptr+device.Ptr(w.used), s.Ptr+device.Ptr(s.offset), s.size)) {
		w.samples, w.used = append(w.samples, s), w.used+s.size
	}
}

// settle waits for the worker's streams, and looks at the samples. It waits for
// the newest first: where work runs late, an older stream's stray write then lands last.
func (w *worker) settle() {
	busy, samples := w.busy, w.samples
	w.busy, w.samples, w.used = busy[:0], samples[:0], 0
	arrived := true
	for _, s := range slices.Backward(busy) {
		arrived = w.ok("waiting for a stream", s.Sync(w.ctx)) && arrived
	}
	if !arrived || len(samples) == 0 {
		return
	}
	tray, err := mr.HostBytes(w.ctx, w.pinned, w.tray, samples[0].home)
	if !w.ok("reading the tray", err) {
		return
	}
	for _, s := range samples {
		w.compare(s, tray[:s.size])
		tray = tray[s.size:]
	}
}

func (t *trial) compare(s sample, got []byte) {
	// Bytes that repeat every four are all right if the first four are.
	if len(got) > 4 && bytes.Equal(got[4:], got[:len(got)-4]) {
		got = got[:4]
	}
	for i, b := range got {
		if want := s.pattern[(s.offset+i)%4]; b != want {
			t.corrupted("byte %d of the block of %d at %#x read as %#02x on %v, but was written as %#02x", s.offset+i, s.Size, s.Ptr, b, s.home, want)
			return
		}
	}
}
