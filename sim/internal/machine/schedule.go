package machine

// Scheduling.
//
// Weir never blocks in the driver: it polls events. So a query that finds its
// event pending says so, and then runs just the work that the event needs, which
// lets the next query succeed. Nothing else makes work run, but for its age: a
// job runs once maxAge later ones have been queued anywhere, which bounds what
// idle and destroyed streams hold. With a seed, work also runs early at random.

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/race"
)

const maxAge = 1024

type scheduler struct {
	queued   uint64        // jobs, ever; also the time that regions are born at
	recent   [maxAge]point // the last jobs queued
	busy     []*stream     // those with jobs
	seed     uint64
	random   *rand.Rand    // nil without a seed
	chances  int           // to run early: one for each job
	elapsed  time.Duration // the devices' clock
	noStalls bool
}

// A point is the place in a stream after its first count jobs.
type point struct {
	stream *stream
	count  uint64
}

func (p point) passed() bool { return p.stream == nil || p.count <= p.stream.done }

// A task is work as a call describes it. A graph queues one many times.
type task struct {
	what     string     // for reports; empty if it touches no memory
	queue    func(*job) // if set, called as it is queued
	run      func(*job) // if set, called in its turn, unless the device is lost
	finish   func()     // if set, called after its turn, even on a lost device
	captured *race.Stack
}

// A job is a task in a stream.
type job struct {
	task
	context  *context
	number   uint64 // among all jobs
	waits    []point
	op       *race.Op
	checksum uint32 // of a copy's source, if the host can reach it
}

// submit queues t on s, or captures it.
func (c *call) submit(s *stream, t task) cuda.Result {
	if s.capture != nil {
		t.captured = c.detector.Here()
		return s.capture.add(s, t)
	}
	var here *race.Stack
	if t.what != "" {
		here = c.detector.Here()
	}
	c.enqueue(s, t, here)
	return cuda.Success
}

// enqueue puts t at the end of s, to run after waits.
func (m *Machine) enqueue(s *stream, t task, here *race.Stack, waits ...point) {
	m.queued++
	j := &job{task: t, context: s.context, number: m.queued, waits: s.implicitWaits(waits)}
	s.line.Join(s.implicitOrder())
	if t.what != "" {
		j.op = m.detector.Queue(s.line, race.Origin{What: t.what, Queued: here, Captured: t.captured})
	}
	if t.queue != nil {
		t.queue(j)
	}
	if len(s.jobs) == 0 {
		s.place, m.busy = len(m.busy), append(m.busy, s)
	}
	s.jobs = append(s.jobs, j)
	s.publish()
	m.chances++

	slot := &m.recent[m.queued%maxAge]
	oldest := *slot
	*slot = s.end()
	m.advance(oldest)
}

// advance runs the work that p needs, until it meets a stall, and reports whether p has passed.
func (m *Machine) advance(p point) bool {
	for s := p.stream; !p.passed(); {
		if s.stalls > 0 && !m.noStalls && !s.context.lost() {
			return false
		}
		j := s.jobs[0]
		for _, wait := range j.waits {
			if !m.advance(wait) {
				return false
			}
		}
		m.elapsed += time.Microsecond
		if j.run != nil && !s.context.lost() {
			j.run(j)
		}
		j.op.Done()
		if j.finish != nil {
			j.finish()
		}
		s.done++
		s.jobs[0], s.jobs = nil, s.jobs[1:]
		if len(s.jobs) == 0 {
			last := m.busy[len(m.busy)-1]
			m.busy[s.place], last.place = last, s.place
			m.busy = slices.Delete(m.busy, len(m.busy)-1, len(m.busy))
		}
	}
	return true
}

// runEarly is the seeded schedule. It draws only when jobs are queued, so that
// how often the host polls does not change it.
func (m *Machine) runEarly() {
	for ; m.chances > 0; m.chances-- {
		if m.random != nil && len(m.busy) > 0 && m.random.IntN(3) == 0 {
			s := m.busy[m.random.IntN(len(m.busy))]
			m.advance(point{s, s.done + 1 + m.random.Uint64N(uint64(len(s.jobs)))})
		}
	}
}

// runOlderThan runs the jobs, stalled ones aside, that have at least age later ones.
func (m *Machine) runOlderThan(age uint64) {
	for _, s := range slices.Clone(m.busy) {
		for len(s.jobs) > 0 && s.jobs[0].number+age <= m.queued {
			if !m.advance(point{s, s.done + 1}) {
				break
			}
		}
	}
}

// fail ends j's device, and reports why unless the detector can say more.
func (m *Machine) fail(j *job, fault cuda.Result, explained bool, text string) {
	if !explained {
		m.report(j, race.Fault, text)
	}
	m.lose(j.context, fault)
}

func (m *Machine) report(j *job, kind race.Kind, text string) {
	if j.op != nil {
		j.op.Report(kind, text)
	} else {
		m.log.Add(kind, text+"\n  in "+j.what+" on "+j.context.String(), nil)
	}
}
