package machine

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

type stream struct {
	id        uint64
	name      string
	context   *context
	blocking  bool // ordered with the legacy stream
	destroyed bool
	line      *race.Timeline

	jobs    []*job
	done    uint64 // jobs that have run
	place   int    // in scheduler.busy
	ahead   bool   // it is in context.ahead
	stalls  int
	capture *capture
	bounds  []span.Span // of the next launch's arguments
}

func (m *Machine) newStream(x *context, name string, blocking bool, made *race.Stack) *stream {
	m.lastID++
	name += " of " + x.String()
	return &stream{id: m.lastID, name: name, context: x, blocking: blocking, line: m.detector.NewTimeline(name, &x.order, made)}
}

func (s *stream) legacy() bool { return s == s.context.legacy }

func (s *stream) end() point { return point{s, s.done + uint64(len(s.jobs))} }

// implicitWaits adds to waits what the default-stream rules make s's next job wait for.
func (s *stream) implicitWaits(waits []point) []point {
	x := s.context
	switch {
	case s.legacy():
		for _, other := range x.ahead {
			waits, other.ahead = append(waits, other.end()), false
		}
		x.ahead = nil
	case s.blocking && len(x.legacy.jobs) > 0:
		waits = append(waits, x.legacy.end())
	}
	return waits
}

// implicitOrder is implicitWaits for the detector.
func (s *stream) implicitOrder() race.Point {
	switch {
	case s.legacy():
		return s.context.blocking.Now()
	case s.blocking && !s.destroyed:
		return s.context.legacy.line.Now()
	}
	return race.Point{}
}

// next returns the point at which s's next job would stand.
func (s *stream) next() race.Point { return s.line.Now().After(s.implicitOrder()) }

// publish makes the legacy stream's next job wait for s, if the rules say so.
func (s *stream) publish() {
	if !s.blocking {
		return
	}
	x := s.context
	x.blocking.Join(s.line.Now())
	if s.ahead {
		return
	}
	if len(x.ahead) == cap(x.ahead) { // a program may never use the legacy stream
		x.ahead = slices.DeleteFunc(x.ahead, func(other *stream) bool {
			other.ahead = len(other.jobs) > 0
			return !other.ahead
		})
		x.ahead = slices.Grow(x.ahead, len(x.ahead))
	}
	x.ahead, s.ahead = append(x.ahead, s), true
}

// lookUp returns the stream that a handle means on a thread, or nil.
func (m *Machine) lookUp(x *context, handle uintptr, thread osthread.ID) *stream {
	switch handle {
	case 0, cuda.StreamLegacy:
		return x.legacy
	case cuda.StreamPerThread:
		if x.perThread[thread] == nil {
			x.perThread[thread] = m.newStream(x, "the "+humanize.Ordinal(len(x.perThread)+1)+" per-thread stream", true, nil)
		}
		return x.perThread[thread]
	}
	return m.streams.live[handle].object
}

// stream returns the stream that argument i names.
func (c *call) stream(i int) (*stream, cuda.Result) {
	if c.args[i] > cuda.StreamPerThread {
		if s := c.streams.find(c, i); s != nil {
			return s, cuda.Success
		}
		return nil, cuda.InvalidHandle
	}
	if c.context == nil {
		return nil, c.noContext()
	}
	return c.lookUp(c.context, c.args[i], c.id), cuda.Success
}

// streamForWork is stream for a call that queues something.
func (c *call) streamForWork(i int) (*stream, cuda.Result) {
	s, r := c.stream(i)
	if s == nil {
		return nil, r
	}
	if s.context != c.context {
		return nil, c.refuse(race.WrongContext, cuda.InvalidContext, "used %s while %v was current", s.name, c.context)
	}
	if s.legacy() {
		if k := c.blockingCapture(s.context); k != nil {
			return nil, c.spoil(k, cuda.StreamCaptureImplicit, "used the default stream, which waits for it")
		}
	}
	return s, cuda.Success
}

// streamCreate ignores the priority, which promises no order.
func (c *call) streamCreate() cuda.Result {
	flags := uint32(c.args[1])
	if flags > cuda.StreamNonBlocking {
		return cuda.InvalidValue
	}
	c.context.created++
	made := c.detector.Here()
	s := c.newStream(c.context, "the "+humanize.Ordinal(c.context.created)+" stream", flags == 0, made)
	return put(c, 0, c.streams.add(s, made))
}

func (c *call) streamDestroy() cuda.Result {
	s := c.streams.find(c, 0)
	if s == nil {
		return cuda.InvalidHandle
	}
	if k := s.capture; k != nil {
		c.spoil(k, cuda.Success, "destroyed one of its streams")
		if s == k.origin {
			c.finish(k)
		}
	}
	s.destroyed = true
	c.detector.Retire(s.line)
	c.streams.remove(c.args[0])
	return cuda.Success
}

func (c *call) streamGetID() cuda.Result {
	s, r := c.stream(0)
	if s == nil {
		return r
	}
	return put(c, 1, s.id)
}

func (c *call) streamGetCtx() cuda.Result {
	s, r := c.stream(0)
	if s == nil {
		return r
	}
	return put(c, 1, s.context.handle())
}

type event struct {
	context *context
	timed   bool
	*record

	interprocess bool
	export       uint64 // the number in its IPC handle, if it has one
	origin       *event // if it is imported; the two have one record
}

// A record is what an event was last given. The zero one has passed.
type record struct {
	point
	order   race.Point
	time    *time.Duration // when it passed, if the event is timed
	capture *capture       // instead of all that, if it was recorded in one
	nodes   []int          // of the capture, that it follows
}

func (c *call) eventCreate() cuda.Result {
	const blockingSync = 1
	flags := uint32(c.args[1])
	timed, interprocess := flags&cuda.EventDisableTiming == 0, flags&cuda.EventInterprocess != 0
	if flags&^(cuda.EventDisableTiming|cuda.EventInterprocess|blockingSync) != 0 || timed && interprocess {
		return cuda.InvalidValue
	}
	return c.events.create(c, &event{context: c.context, timed: timed, interprocess: interprocess, record: new(record)})
}

func (c *call) eventDestroy() cuda.Result {
	if e := c.events.live[c.args[0]].object; e != nil {
		delete(c.exports, e.export)
	}
	return c.events.destroy(c)
}

func (c *call) eventRecord() cuda.Result {
	e := c.event(0)
	if e == nil {
		return cuda.InvalidHandle
	}
	s, r := c.streamForWork(1)
	switch {
	case s == nil:
		return r
	case e.context != s.context:
		return c.refuse(race.WrongContext, cuda.InvalidHandle, "recorded an event of %v on %s", e.context, s.name)
	case s.capture != nil:
		return s.capture.record(e, s)
	}
	var t task
	*e.record = record{}
	if e.timed {
		m, when := c.Machine, new(time.Duration)
		e.time, t.run = when, func(*job) { *when = m.elapsed }
	}
	c.enqueue(s, t, nil)
	e.point, e.order = s.end(), s.line.Now()
	return cuda.Success
}

func (c *call) streamWaitEvent() cuda.Result {
	s, r := c.streamForWork(0)
	if s == nil {
		return r
	}
	e := c.event(1)
	switch {
	case e == nil:
		return cuda.InvalidHandle
	case uint32(c.args[2]) != 0:
		return cuda.InvalidValue
	case s.capture != nil || e.capture != nil:
		return c.waitInCapture(s, e)
	}
	s.line.Join(e.order)
	c.enqueue(s, task{}, nil, e.point)
	return cuda.Success
}

func (c *call) eventQuery() cuda.Result {
	e := c.event(0)
	if e == nil {
		return cuda.InvalidHandle
	}
	return c.query(e)
}

// eventSynchronize cannot block, so it is only for an event that has passed.
// Unlike a query, it lets the pools shed memory.
func (c *call) eventSynchronize() cuda.Result {
	r := c.eventQuery()
	if r == cuda.Success {
		c.event(0).context.shed()
	}
	return r
}

func (c *call) query(e *event) cuda.Result {
	switch {
	case e.context.lost():
		return e.context.fault
	case e.capture != nil:
		return c.spoil(e.capture, cuda.CapturedEvent, "asked about an event that was recorded in it")
	case !e.passed():
		c.stats.Waits++
		c.advance(e.point)
		return cuda.NotReady
	}
	c.detector.Saw(e.order)
	return cuda.Success
}

func (c *call) eventElapsed() cuda.Result {
	from, to := c.event(1), c.event(2)
	if from == nil || to == nil || from.time == nil || to.time == nil {
		return cuda.InvalidHandle
	}
	if r := max(c.query(from), c.query(to)); r != cuda.Success {
		return r
	}
	return put(c, 0, float32((*to.time-*from.time).Seconds()*1000))
}
