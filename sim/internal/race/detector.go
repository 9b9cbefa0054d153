package race

import (
	"container/list"
	"fmt"

	"github.com/weir/weir/sim/internal/span"
)

// Detector checks accesses and frees, and adds what it finds to a Log.
type Detector struct {
	log     *Log
	now     uint64
	waiting list.List // the Ops that have not run, oldest first
	retired []*Timeline

	// Blocks come and go in the host's order, but an Op's accesses are known only
	// when it runs, so each Op keeps the map as it was when it was queued.
	blocks   *span.Map[*block]
	snapshot *span.Map[*block] // of blocks; nil once they differ
	released []*free           // the latest calls that gave memory back to the driver

	shadow  *span.Map[*access]
	written *span.Map[*block] // the block that each byte was last given a value in
	sweepAt int
	scratch []span.Span
}

// New returns a detector that knows no memory.
func New(log *Log) *Detector {
	return &Detector{log: log, blocks: span.NewMap[*block](), shadow: span.NewMap[*access](), written: span.NewMap[*block]()}
}

// Op is one piece of queued work, or one access by the host.
type Op struct {
	Point
	Origin
	d      *Detector
	blocks *span.Map[*block]
	place  *list.Element
	ran    uint64
	// What has been reported of it, so that one mistake makes one finding.
	raced, outlived bool

	// Witness is set while a kernel's accesses are being given. It describes a thread that used a byte, or returns nil.
	Witness func(addr uint64, mode Mode) fmt.Stringer
}

// Origin says what a piece of work is, and who asked for it.
type Origin struct {
	What     string
	Queued   *Stack
	Captured *Stack // if it is part of a graph
}

func (d *Detector) tick() uint64 {
	d.now++
	return d.now
}

// horizon is the earliest time that any Op yet to be checked was queued at.
func (d *Detector) horizon() uint64 {
	if e := d.waiting.Front(); e != nil {
		return e.Value.(*Op).time
	}
	return d.now + 1
}

// newest is when the last waiting Op was queued, or zero.
func (d *Detector) newest() uint64 {
	if e := d.waiting.Back(); e != nil {
		return e.Value.(*Op).time
	}
	return 0
}

// Here returns the caller's stack.
func (d *Detector) Here() *Stack {
	if d == nil {
		return nil
	}
	return d.log.Here()
}

// Queue puts work at the end of t. Done must follow, once it has run.
func (d *Detector) Queue(t *Timeline, origin Origin) *Op {
	if d == nil {
		return nil
	}
	if d.snapshot == nil {
		d.snapshot = d.blocks.Clone()
	}
	t.last = d.tick()
	op := &Op{Point: t.Now(), Origin: origin, d: d, blocks: d.snapshot}
	op.place = d.waiting.PushBack(op)
	return op
}

// Done says that op has made all its accesses.
func (op *Op) Done() {
	if op == nil {
		return
	}
	d := op.d
	d.waiting.Remove(op.place)
	op.line.ran = max(op.line.ran, op.time)
	op.ran, op.after, op.blocks, op.place, op.Witness = d.tick(), nil, nil, nil, nil
	d.sweep()
}

// follows reports whether op comes after an Op that has run.
func (op *Op) follows(earlier *Op) bool {
	return earlier.line != nil && op.reached(earlier.stamp) || earlier.passedBy(op.time)
}

// HostAccess checks a read or write that the host makes now.
func (d *Detector) HostAccess(s span.Span, mode Mode) {
	op := &Op{Point: Point{stamp: stamp{time: d.tick()}}, Origin: Origin{Queued: d.Here()}, d: d, blocks: d.blocks}
	op.Access(s, mode)
	op.ran, op.blocks = d.tick(), nil
	d.sweep()
}

// describe names op, with its stacks.
func (op *Op) describe() string {
	if op.line == nil {
		return "the host, at:" + op.Queued.String()
	}
	stream := op.line.name
	if site := op.line.made.Site(); site != "" {
		stream += " (made at " + site + ")"
	}
	text := fmt.Sprintf("%s on %s, queued at:%v", op.What, stream, op.Queued)
	if op.Captured != nil {
		text += fmt.Sprintf("\n  and captured at:%v", op.Captured)
	}
	return text
}

// Object is something other than memory that queued work needs, such as a module.
type Object struct{ users []*Op }

// Use says that op, which has just been queued, needs o.
func (o *Object) Use(op *Op) {
	if op == nil {
		return
	}
	kept := o.users[:0]
	for _, user := range o.users {
		if !op.follows(user) {
			kept = append(kept, user)
		}
	}
	o.users = append(kept, op) //nolint:gocritic // kept is o.users, filtered in place
}

// Destroy reports the work that may still need o. what says what is done to it.
func (d *Detector) Destroy(o *Object, what string) {
	for _, user := range o.users {
		if !user.passedBy(d.now + 1) {
			here := d.Here()
			d.log.add(key{kind: EarlyFree, a: here, b: user.Queued}, nil, func() string {
				return fmt.Sprintf("%s, and nothing orders that after its use\n  used by %s\n  given back at:%v", what, user.describe(), here)
			})
		}
	}
}
