// Package trace reads an allocation log, in RMM's CSV format or as a PyTorch
// memory snapshot, and plays it against a stack of memory resources.
//
// Reading does all the matching: each block gets a slot, which is used again
// once the block is freed, and each stream gets an index. Playing is then two
// table look-ups and one call for each event.
package trace

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/internal/text/cite"
)

const (
	maxStreams = 1 << 16
	maxLines   = math.MaxInt32

	// perThread is the handle that means a different stream on every thread.
	perThread = 2
	// emptySlot holds the null block that every request for no bytes gets.
	emptySlot = 0
)

// Log is a log that is ready to play.
type Log struct {
	// Allocations and PeakLiveBytes count the requests that succeeded when the
	// log was recorded.
	Allocations, PeakLiveBytes int
	// NeededBytes is the peak with the request that ended the recorded run, if one
	// did. No stack can play the log in less.
	NeededBytes int
	// Warnings say what was left out or mended, a line each.
	Warnings []string

	events  []event
	origins []origin // of each event
	streams []string // their names in the log
	slots   int
	// fatal is the line of the failed request that the recorded run never got
	// past, or 0. It is the only failure among the events.
	fatal int
}

type event struct {
	size   int // of an allocation; a free has the complement, which is negative
	slot   uint32
	stream uint16
	owner  uint16 // the stream that allocated the block
}

// An origin is an event's place in the file. Both numbers count from 1.
type origin struct{ line, record int32 }

// Read reads a log, as RMM writes it or as a spreadsheet saves it again. The log
// may begin in mid-run and may be cut off in mid-line. Or it reads a snapshot.
func Read(r io.Reader) (*Log, error) {
	plain, err := text.Uncompress(r)
	if err != nil {
		return nil, err
	}
	if isPickle(plain) {
		return readSnapshot(plain)
	}
	lines, err := text.NewLines(plain)
	if err != nil {
		return nil, err
	}
	b := newBuilder()
	t := &table{lines: lines, warn: b.warn}
	for {
		rec, err := t.next()
		if errors.Is(err, io.EOF) {
			return b.finish()
		}
		if err == nil && lines.Unfinished() && b.shortened(rec) {
			t.cutOff(lines.Number())
			continue
		}
		if err == nil {
			err = b.add(rec, lines.Number())
		}
		if err != nil {
			return nil, err
		}
	}
}

// A builder matches a log's frees with its allocations.
type builder struct {
	Log
	at        origin
	live      map[uint64]event // by pointer
	liveBytes int
	spare     []uint32 // slots
	indices   map[streamKey]uint16

	// The latest failure, unless an allocation has succeeded since.
	failure struct {
		event
		origin
		before int // the index of the event after it
	}
	unmatched, unfreed, resized, failures tally
}

func newBuilder() *builder {
	return &builder{Log: Log{slots: 1}, live: map[uint64]event{}, indices: map[streamKey]uint16{}}
}

type streamKey struct {
	handle uint64
	thread string // for perThread alone
}

// A tally counts one kind of oddity, so that a million of them make one warning.
type tally struct{ count, first int }

func (t *tally) add(at origin) {
	t.count++
	if t.count == 1 {
		t.first = int(at.line)
	}
}

func (b *builder) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) add(r record, line int) error {
	if line > maxLines {
		return fmt.Errorf("the log is longer than the limit of %d lines", maxLines)
	}
	b.at = origin{int32(line), b.at.record + 1}
	s, err := b.stream(r)
	if err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	e := event{size: r.size, slot: emptySlot, stream: s, owner: s}
	old, live := b.live[r.pointer]

	switch {
	case r.action == failure:
		b.failures.add(b.at)
		b.failure.event, b.failure.origin, b.failure.before = e, b.at, len(b.events)
	case r.action == allocate:
		if live {
			b.unfreed.add(b.at)
			b.free(r.pointer, old, old.owner)
		}
		b.liveBytes += r.size
		if b.liveBytes < 0 {
			return fmt.Errorf("line %d: more bytes are live than any machine can address", line)
		}
		b.allocate(r.pointer, e)
	case live:
		if old.size != r.size {
			b.resized.add(b.at)
		}
		b.free(r.pointer, old, s)
	case r.pointer == 0 && r.size == 0:
		e.size = ^0
		b.emit(e)
	default:
		b.unmatched.add(b.at)
	}
	return nil
}

func (b *builder) allocate(pointer uint64, e event) {
	if pointer != 0 {
		if n := len(b.spare); n > 0 {
			e.slot, b.spare = b.spare[n-1], b.spare[:n-1]
		} else {
			e.slot = uint32(b.slots)
			b.slots++
		}
		b.live[pointer] = e
		b.failure.origin = origin{}
	}
	b.Allocations++
	b.PeakLiveBytes = max(b.PeakLiveBytes, b.liveBytes)
	b.emit(e)
}

func (b *builder) free(pointer uint64, e event, stream uint16) {
	delete(b.live, pointer)
	b.liveBytes -= e.size
	b.spare = append(b.spare, e.slot)
	e.size, e.stream = ^e.size, stream
	b.emit(e)
}

func (b *builder) emit(e event) {
	b.events, b.origins = append(b.events, e), append(b.origins, b.at)
}

func (r record) streamKey() streamKey {
	if r.stream == perThread {
		return streamKey{perThread, string(r.thread)}
	}
	return streamKey{handle: r.stream}
}

func (b *builder) stream(r record) (uint16, error) {
	key := r.streamKey()
	index, known := b.indices[key]
	if known {
		return index, nil
	}
	if len(b.streams) == maxStreams {
		return 0, fmt.Errorf("the log has more streams than the limit of %d", maxStreams)
	}
	name := fmt.Sprintf("%#x", key.handle)
	if key.thread != "" {
		name += " of thread " + cite.Quote(key.thread)
	}
	index, b.streams = uint16(len(b.streams)), append(b.streams, name)
	b.indices[key] = index
	return index, nil
}

// shortened reports whether a record's stream is new but begins like a known
// one, as it does when a line is cut within its last field.
func (b *builder) shortened(r record) bool {
	if _, known := b.indices[r.streamKey()]; known || r.stream == perThread || r.stream == 0 {
		return false
	}
	stump := fmt.Sprintf("%#x", r.stream)
	return slices.ContainsFunc(b.streams, func(name string) bool { return strings.HasPrefix(name, stump) })
}

func (b *builder) finish() (*Log, error) {
	b.NeededBytes = b.PeakLiveBytes
	// A failure that only frees follow is what ended the run, so it is tried
	// again. The program got past the others, and they changed nothing.
	if f := b.failure; f.line > 0 {
		f.slot = uint32(b.slots)
		b.events, b.origins = slices.Insert(b.events, f.before, f.event), slices.Insert(b.origins, f.before, f.origin)
		b.slots, b.fatal = b.slots+1, int(f.line)
		b.failures.count--
		live := liveAfter(b.events[:f.before])
		b.NeededBytes = max(b.NeededBytes, live+min(f.size, math.MaxInt-live))
	}
	if b.Allocations == 0 && b.fatal == 0 {
		return nil, errors.New("the log has no allocations")
	}
	report := func(t tally, what string) {
		if t.count > 0 {
			b.warn("line %d: %s (%d in all)", t.first, what, t.count)
		}
	}
	report(b.unmatched, "skipped a free with no allocation before it, as in a log begun in mid-run")
	report(b.unfreed, "a live pointer is allocated again, so its free is taken to be lost")
	report(b.resized, "a free has another size than its allocation, whose size is used")
	report(b.failures, "skipped a failed request that the program went on from")
	log := b.Log // a copy, so that the builder's maps can go
	return &log, nil
}
