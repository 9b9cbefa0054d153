package stress

import (
	"runtime"
	"sync"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// perThread has goroutines that change thread between visits to their per-thread
// streams. Each visit frees a block under a pending write, keeps another for the
// next visit, and posts a third for any goroutine to free, perhaps while this
// visit still lasts.
func perThread(t *trial) {
	const workers = 16
	posted := make(chan *block, 2*workers)
	t.spawn(workers, func(w *worker) {
		var kept *block
		visit := func(s *stream.Stream) error {
			size := w.anySize()
			w.free(w.written(size, s))
			w.move(kept, s)
			w.check(kept)
			w.free(kept)
			kept = w.written(size, s)
			posted <- w.written(w.anySize(), s)
			runtime.Gosched()
			b := <-posted
			if w.oneIn(2) {
				w.move(b, s)
				w.check(b)
			}
			w.free(b)
			if w.oneIn(8) {
				w.settle()
			}
			return nil
		}
		for w.next() {
			w.ok("using a per-thread stream", stream.PerThread(w.dev, visit))
			runtime.Gosched()
		}
		w.free(kept)
	})
}

// A parcel is a block that is ready at a mark. If it is a buffer's, it goes back
// by closing that.
type parcel struct {
	*block
	ready  stream.Mark
	buffer *buffer.Buffer[byte]
}

// producerConsumer has three goroutines write on their streams, and three read
// on theirs. A block is freed on the consumer's stream, and a buffer on the
// producer's, which by then has moved on or closed.
func producerConsumer(t *trial) {
	const pairs = 3
	parcels := make(chan parcel, 16)
	var producers sync.WaitGroup
	producers.Add(pairs)
	t.spawn(2*pairs, func(w *worker) {
		s := w.newStream()
		defer w.close("a stream", s)
		if w.index >= pairs {
			for p := range parcels {
				w.consume(p, s)
			}
			return
		}
		for w.next() {
			if p := w.produce(s); p.block != nil {
				parcels <- p
			}
		}
		producers.Done()
		if w.index == 0 {
			producers.Wait()
			close(parcels)
		}
	})
}

func (w *worker) produce(s *stream.Stream) (p parcel) {
	var err error
	size := w.anySize()
	if w.oneIn(2) {
		p.block = w.allocate(size, s)
	} else if p.buffer, err = buffer.New[byte](size, s, w.resource); w.served("making a buffer", err) {
		p.block = &block{Block: mr.Block{Ptr: p.buffer.Ptr(), Size: size}, home: s}
		if !w.claim(p.Block, size) {
			w.close("a buffer", p.buffer)
			return parcel{}
		}
	}
	w.write(p.block)
	p.ready, err = s.Mark()
	w.ok("marking a stream", err)
	return p
}

func (w *worker) consume(p parcel, s *stream.Stream) {
	if w.ok("waiting for a mark", s.WaitMark(p.ready)) && (p.buffer == nil || w.ok("using a buffer", p.buffer.UseOn(s))) {
		p.home = s
		w.check(p.block)
	}
	if p.buffer == nil {
		w.free(p.block)
		return
	}
	w.disclaim(p.Block)
	w.close("a buffer", p.buffer)
}

// handleReuse destroys a stream that has a write pending to a block that it
// frees. The next stream is likely to get its handle, asks for the same size, and
// keeps its block until the old write must have landed.
func handleReuse(t *trial) {
	t.spawn(1, func(w *worker) {
		var kept []*block
		review := func() {
			w.settle()
			s := w.newStream()
			for _, b := range kept {
				w.move(b, s)
				w.check(b)
				w.free(b)
			}
			kept = kept[:0]
			w.close("a stream", s)
		}
		defer review()
		for w.next() {
			size, old := w.anySize(), w.newStream()
			b := w.written(size, old)
			w.write(b)
			if w.oneIn(2) {
				w.free(b)
				b = nil
			}
			w.close("a stream", old)
			heir := w.newStream()
			w.free(b)
			kept = append(kept, w.written(size, heir))
			w.close("a stream", heir)
			if w.oneIn(8) {
				review()
			}
		}
	})
}

// plantedRace leaves out the wait between a write and a read. It frees nothing
// that is in use, so it cannot harm a real card.
func plantedRace(t *trial) {
	t.spawn(1, func(w *worker) {
		writer, reader := w.newStream(), w.newStream()
		defer w.close("a stream", writer)
		defer w.close("a stream", reader)
		b := w.written(min(w.largest, 1<<20), writer)
		defer w.free(b)
		for w.settle(); b != nil && w.next(); w.settle() {
			w.write(b)
			w.checkOn(b, reader) // lacks reader.Wait(writer)
		}
	})
}
