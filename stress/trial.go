package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/btree"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// maxSize is the largest request. It is past a page, a superblock and the largest bin.
const maxSize = 4 << 20

// A trial is one scenario on one resource. Its methods are safe from any goroutine.
//
// A failure is recorded here and not returned, so a scenario reads as the
// program that it is. It finishes the operation in hand, and then cleans up.
type trial struct {
	Options
	dev      *device.Device
	resource mr.Resource
	before   device.Stats
	largest  int // a size that the resource serves when it is empty

	// stop is looked at between operations, and ctx, which never ends, serves within them.
	stop, ctx context.Context
	deadline  time.Time // zero for none
	limit     int64

	operations, refusals, corruptions atomic.Int64
	failure                           atomic.Pointer[error] // the first

	mu   sync.Mutex
	live *btree.BTreeG[mr.Block] // by address
}

func newTrial(ctx context.Context, d *device.Device, factory Factory, o Options) (*trial, error) {
	t := &trial{Options: o, dev: d, before: d.Stats(), stop: ctx, ctx: context.WithoutCancel(ctx)}
	t.live = btree.NewG(8, func(a, b mr.Block) bool { return a.Ptr < b.Ptr })
	var err error
	if t.resource, err = factory(d); err != nil {
		return nil, fmt.Errorf("making the resource: %w", err)
	}
	switch {
	case t.resource == nil:
		return nil, fmt.Errorf("%w: the factory returned no resource and no error", device.ErrInvalid)
	case t.resource.Space().Device != d:
		err = fmt.Errorf("%w: the resource is on %v, not on %v", device.ErrWrongDevice, t.resource.Space().Device, d)
	case t.resource.Space().Kind == mr.Host && !d.Info().Host:
		err = fmt.Errorf("%w: work on %v cannot reach pageable host memory", device.ErrUnsupported, d)
	default:
		return t, nil
	}
	return nil, errors.Join(err, t.closeResource())
}

func (t *trial) closeResource() error {
	if c, ok := t.resource.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

func (t *trial) run(s scenario) Result {
	start := time.Now()
	t.limit = math.MaxInt64
	if t.Operations > 0 {
		t.limit = int64(max(t.Operations/s.cost, 1))
	}
	t.findLargest()
	if !t.failed() {
		s.run(t)
	}
	t.ok("closing the resource", t.closeResource())

	after := t.dev.Stats()
	r := Result{
		Scenario: s.name, Operations: int(t.operations.Load()), Refusals: int(t.refusals.Load()),
		Corruptions: int(t.corruptions.Load()), LeakedBytes: max(after.Bytes-t.before.Bytes, 0), Elapsed: time.Since(start),
	}
	if t.failed() {
		r.Err = *t.failure.Load()
	}
	if streams := max(after.Streams-t.before.Streams, 0); r.LeakedBytes > 0 || streams > 0 {
		r.Err = errors.Join(r.Err, fmt.Errorf("%w: %d bytes and %d streams were left on %v", errLeak, r.LeakedBytes, streams, t.dev))
	}
	if r.Err != nil {
		r.Err = fmt.Errorf("%s: %w", s.name, r.Err)
	}
	return r
}

// findLargest halves a request until it is served, so that a resource with small
// blocks or a low limit is tested with sizes that it can take.
func (t *trial) findLargest() {
	s := stream.Default(t.dev)
	for t.largest = maxSize; ; t.largest /= 2 {
		b, err := t.resource.Allocate(t.largest, s)
		if errors.Is(err, mr.ErrOutOfMemory) && t.largest > 1 {
			continue
		}
		if t.ok("allocating from the empty resource", err) {
			t.ok("freeing", t.resource.Free(b, s))
		}
		return
	}
}

// begin counts an operation and returns its number, from 1, or 0 if it is time to stop.
func (t *trial) begin() int {
	for {
		n := t.operations.Load()
		late := n > 0 && !t.deadline.IsZero() && time.Now().After(t.deadline)
		if late || n == t.limit || t.failed() || t.stop.Err() != nil {
			return 0
		}
		if t.operations.CompareAndSwap(n, n+1) {
			return int(n + 1)
		}
	}
}

func (t *trial) failed() bool { return t.failure.Load() != nil }

// ok reports whether a call succeeded, and fails the trial if not.
func (t *trial) ok(what string, err error) bool {
	if err != nil {
		t.failure.CompareAndSwap(nil, new(fmt.Errorf("%s: %w", what, err)))
	}
	return err == nil
}

// served is ok for a call that may run out of memory.
func (t *trial) served(what string, err error) bool {
	if errors.Is(err, mr.ErrOutOfMemory) {
		t.refusals.Add(1)
		return false
	}
	return t.ok(what, err)
}

func (t *trial) corrupted(format string, args ...any) {
	t.corruptions.Add(1)
	t.failure.CompareAndSwap(nil, new(fmt.Errorf("%w: %s", errCorrupted, fmt.Sprintf(format, args...))))
}

// claim enters a new block among the live ones, or reports why it is not safe to use.
func (t *trial) claim(b mr.Block, size int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var below mr.Block
	t.live.DescendLessOrEqual(mr.Block{Ptr: b.Ptr + device.Ptr(size-1)}, func(b mr.Block) bool { below = b; return false })
	switch {
	case b.Size != size || b.Ptr == 0 || b.Ptr%mr.Alignment != 0:
		t.corrupted("asked for %d aligned bytes, and got %d at %#x", size, b.Size, b.Ptr)
	case below.Ptr+device.Ptr(below.Size) > b.Ptr:
		t.corrupted("the new block of %d bytes at %#x overlaps the live one of %d at %#x", b.Size, b.Ptr, below.Size, below.Ptr)
	default:
		t.live.ReplaceOrInsert(b)
		return true
	}
	return false
}

// disclaim comes before a block's free, since another goroutine may get it at once.
func (t *trial) disclaim(b mr.Block) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.live.Delete(b)
}

// newStream returns the default stream after a failure, so that the operation in hand can end.
func (t *trial) newStream(o ...stream.Option) *stream.Stream {
	s, err := stream.New(t.dev, o...)
	if !t.ok("making a stream", err) {
		return stream.Default(t.dev)
	}
	return s
}

func (t *trial) close(what string, c io.Closer) { t.ok("closing "+what, c.Close()) }

// trim asks the resource, if it keeps free memory, to give some back.
func (t *trial) trim(keep int) {
	if r, ok := mr.As[mr.Trimmer](t.resource); ok {
		_, err := r.Trim(keep)
		t.ok("trimming", err)
	}
}
