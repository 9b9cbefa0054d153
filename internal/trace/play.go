package trace

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
)

const (
	// steadyAfter is how long passes repeat by default, which is long enough
	// for the best of them to vary little.
	steadyAfter = 400 * time.Millisecond
	// batch is how many events are played between looks at the context.
	batch = 1 << 14
)

// queueWork lists the layers that queue work when they allocate. A log does not
// record the waits that kept the program's frees behind that work.
var queueWork = []string{"async", "guard", "prefetch"}

// Options says how to play a log.
type Options struct {
	// Passes is how many to time. With 0 they repeat until the best time is steady.
	Passes int
	// Placement adds a pass before those, which is not timed and fills Result.Placement.
	Placement bool
	// Progress is called now and then, outside the timing, with the events played so far in a pass.
	Progress func(played, of int)
}

// Result is what a replay measured.
type Result struct {
	Stack  string // the spec in full
	Passes int    // those that reached the end of the log
	// Best is the time of the fastest pass, and DriverCalls the calls that it made.
	Best        time.Duration
	DriverCalls uint64
	// PeakReservedBytes is the most that the device had handed out, by its own
	// count, when the first pass ended or failed.
	PeakReservedBytes int
	// Capacity is the most that the stack could hold: the free memory of its kind,
	// or a smaller max in the spec. It is 0 if the stack could not be built.
	Capacity int
	// Survived is the line of the request that ended the recorded run, if it
	// succeeded here, or 0.
	Survived  int
	Placement Placement
}

// Failure is the error of an event that could not be played.
type Failure struct {
	Event, Line int // counted from 1
	Action      string
	Size        int
	Stream      string // as the log names it
	LiveBytes   int    // just before it
	Err         error

	// Only if memory ran out.
	Cause   Cause
	Refusal *mr.OutOfMemoryError // of the layer that is fragmented, or else the outermost
}

func (f *Failure) Error() string {
	return fmt.Sprintf("event %d (line %d), %s %d bytes on stream %s: %v", f.Event, f.Line, f.Action, f.Size, f.Stream, f.Err)
}

func (f *Failure) Unwrap() error { return f.Err }

// Play plays the log, each time on new streams and a new stack, and leaves
// nothing outstanding. The device should be new, for its peak to be the replay's.
func (l *Log) Play(ctx context.Context, d *device.Device, spec string, o Options) (Result, error) {
	var r Result
	blocks := make([]mr.Block, l.slots)
	once := func(placement *Placement) (*pass, error) {
		p := &pass{Log: l, blocks: blocks, placement: placement, progress: o.Progress}
		err := p.open(d, spec)
		r.Capacity = p.capacity
		if err == nil {
			r.Stack = p.stack.String()
			err = p.run(ctx, d)
		}
		if r.Passes == 0 {
			r.PeakReservedBytes = d.Stats().PeakBytes
		}
		return p, errors.Join(err, p.close())
	}
	if o.Placement {
		if _, err := once(&r.Placement); err != nil {
			return r, err
		}
	}
	runtime.GC() // reading's garbage is not the stack's to pay for
	for start := time.Now(); r.Passes < max(o.Passes, 1) || o.Passes == 0 && time.Since(start) < steadyAfter; r.Passes++ {
		p, err := once(nil)
		if err != nil {
			return r, err
		}
		if r.Passes == 0 || p.elapsed < r.Best {
			r.Best, r.DriverCalls = p.elapsed, p.calls
		}
	}
	r.Survived = l.fatal
	return r, nil
}

// A pass plays the log once.
type pass struct {
	*Log
	blocks   []mr.Block // by slot
	capacity int
	queues   []*stream.Stream
	stack    *stack.Stack
	ordered  bool // a free on another stream must first wait for the allocation

	placement *Placement // nil in a pass that is timed
	progress  func(played, of int)

	played  int // events
	elapsed time.Duration
	calls   uint64
}

func (p *pass) open(d *device.Device, spec string) (err error) {
	if p.stack, err = stack.Build(d, spec); err != nil {
		return err
	}
	kind := driver.Host // managed memory overflows to the host, and pinned memory is there
	if p.stack.Space().Kind == mr.Device {
		kind = driver.Device
	}
	room, err := (*core.Device)(d).Room(kind)
	if err != nil {
		return err
	}
	most, _ := p.stack.Limits()
	p.capacity = min(most, d.Stats().Bytes+room)
	p.ordered = slices.ContainsFunc(p.stack.Layers(), func(name string) bool { return slices.Contains(queueWork, name) })
	for range p.streams {
		s, err := stream.New(d)
		if err != nil {
			return err
		}
		p.queues = append(p.queues, s)
	}
	return nil
}

func (p *pass) run(ctx context.Context, d *device.Device) error {
	top, before := p.stack.Upstream(), d.Stats().DriverCalls
	if p.placement != nil {
		top = newTracer(top, p.placement, p.origins)
	}
	for events := range slices.Chunk(p.events, batch) {
		start := time.Now()
		n, err := play(top, events, p.blocks, p.queues, p.ordered)
		p.elapsed += time.Since(start)
		p.played += n
		if err != nil {
			return p.failure(err)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("stopped after line %d of %d: %w", p.origins[p.played-1].line, p.LastLine(), ctx.Err())
		}
		if p.progress != nil {
			p.progress(p.played, len(p.events))
		}
	}
	p.calls = d.Stats().DriverCalls - before
	return nil
}

// play is the loop that is timed. It returns how many events succeeded.
func play(r mr.Resource, events []event, blocks []mr.Block, queues []*stream.Stream, ordered bool) (int, error) {
	for i := range events {
		var err error
		if e := &events[i]; e.size >= 0 {
			blocks[e.slot], err = r.Allocate(e.size, queues[e.stream])
		} else {
			if ordered && e.owner != e.stream {
				if err = queues[e.stream].Wait(queues[e.owner]); err != nil {
					return i, err
				}
			}
			err = r.Free(blocks[e.slot], queues[e.stream])
		}
		if err != nil {
			return i, err
		}
	}
	return len(events), nil
}

// failure describes the event that comes next.
func (p *pass) failure(err error) *Failure {
	e, at := p.events[p.played], p.origins[p.played]
	f := &Failure{Event: int(at.record), Line: int(at.line), Action: "allocate", Size: e.size, Stream: p.streams[e.stream], Err: err}
	f.LiveBytes = liveAfter(p.events[:p.played])
	if e.size < 0 {
		f.Action, f.Size = "free", ^e.size
	}
	if errors.As(err, &f.Refusal) {
		f.Cause = p.cause(f, f.Refusal)
	}
	return f
}

// close frees what is still live, each block on its own stream, and closes the
// stack and the streams.
func (p *pass) close() error {
	var first error
	keep := func(err error) {
		if first == nil {
			first = err
		}
	}
	seen := make([]bool, p.slots)
	for _, e := range slices.Backward(p.events[:p.played]) {
		if !seen[e.slot] && e.size >= 0 && e.slot != emptySlot {
			keep(p.stack.Free(p.blocks[e.slot], p.queues[e.stream]))
		}
		seen[e.slot] = true
	}
	if p.stack != nil {
		keep(p.stack.Close())
	}
	for _, s := range p.queues {
		keep(s.Close())
	}
	return first
}
