// Package race finds uses of memory that nothing orders.
//
// Each stream is a Timeline. Work gets its place in the order when it is
// queued, and its accesses are checked when it runs, against a shadow of the
// last write and the later reads of every byte. Work runs in some order that
// respects every wait, so of two conflicting accesses the second to run finds
// the first, whichever schedule the simulator picks.
//
// One counter times everything. A comes before B if they share a timeline, if
// B's vector clock has reached A, or if the host had seen A finish by the time
// it queued B. The third rule lets a clock drop whatever the host has seen, so
// clocks stay short, and are shared by all the work between two waits.
//
// Nothing here locks: the driver's lock guards it all. A nil Detector, and the
// nil Timelines and Ops that it returns, do nothing.
package race

import (
	"cmp"
	"slices"
)

// maxRetired is how many destroyed streams are remembered although the host
// never waited for them. An older one counts as waited for, which can hide a
// race but not invent one.
const maxRetired = 256

// Device is what a device's timelines share.
type Device struct {
	// Lost says that the device runs no more work, so nothing can race with it.
	Lost bool
}

// Timeline is a stream's place in the order.
type Timeline struct {
	name   string
	made   *Stack
	device *Device
	born   uint64     // sorts clocks
	last   uint64     // when its latest Op was queued
	after  []stamp    // its clock; replaced, never changed
	seen   []sighting // rising
	ran    uint64     // when the latest Op that has run was queued
}

// A stamp is the work on a timeline up to a time.
type stamp struct {
	line *Timeline
	time uint64
}

// A sighting says when the host learnt that work up to a time had finished.
type sighting struct{ upTo, when uint64 }

// Point is a place in a timeline, with all that comes before it.
type Point struct {
	stamp
	after []stamp // by line.born
}

// NewTimeline starts a timeline. made is where its stream was created, or nil.
func (d *Detector) NewTimeline(name string, device *Device, made *Stack) *Timeline {
	if d == nil {
		return nil
	}
	return &Timeline{name: name, made: made, device: device, born: d.tick()}
}

// Now returns the point after the work so far.
func (t *Timeline) Now() Point {
	if t == nil {
		return Point{}
	}
	return Point{stamp{t, t.last}, t.after}
}

// Join puts t's later work after p.
func (t *Timeline) Join(p Point) {
	if t != nil {
		t.after = t.Now().After(p).after
	}
}

// After returns p, moved so that it comes after q as well.
func (p Point) After(q Point) Point {
	if q.line == nil {
		return p
	}
	var news []stamp
	add := func(s stamp) {
		if !s.passed() && !p.reached(s) {
			news = append(news, s)
		}
	}
	for _, s := range q.after {
		add(s)
	}
	add(q.stamp)
	if news != nil {
		slices.SortFunc(news, func(a, b stamp) int { return cmp.Compare(a.line.born, b.line.born) })
		p.after = merge(news, p.after)
	}
	return p
}

// merge returns news and what they leave of old, less what the host has seen.
func merge(news, old []stamp) []stamp {
	all := make([]stamp, 0, len(news)+len(old))
	for _, s := range old {
		for len(news) > 0 && news[0].line.born < s.line.born {
			all, news = append(all, news[0]), news[1:]
		}
		if superseded := len(news) > 0 && news[0].line == s.line; !superseded && !s.passed() {
			all = append(all, s)
		}
	}
	return append(all, news...)
}

// reached reports whether waits alone put p after s.
func (p Point) reached(s stamp) bool {
	if s.line == p.line {
		return s.time <= p.time
	}
	i, ok := slices.BinarySearchFunc(p.after, s.line.born, func(e stamp, born uint64) int {
		return cmp.Compare(e.line.born, born)
	})
	return ok && s.time <= p.after[i].time
}

// passed reports whether the host has seen s finish.
func (s stamp) passed() bool {
	seen := s.line.seen
	return s.time == 0 || len(seen) > 0 && s.time <= seen[len(seen)-1].upTo
}

// passedBy reports whether the host knew by a time that s had finished. The
// time must be no earlier than the horizon. The host's own stamps have no line.
func (s stamp) passedBy(time uint64) bool {
	if s.line == nil {
		return s.time < time
	}
	seen := s.line.seen
	i, _ := slices.BinarySearchFunc(seen, s.time, func(e sighting, t uint64) int { return cmp.Compare(e.upTo, t) })
	return i < len(seen) && seen[i].when < time || s.line.device.Lost
}

// Saw says that the host has learnt that p is passed.
func (d *Detector) Saw(p Point) {
	if p.line == nil {
		return
	}
	d.saw(p.stamp)
	for _, s := range p.after {
		d.saw(s)
	}
}

// saw keeps only the sightings that some waiting Op could tell apart.
func (d *Detector) saw(s stamp) {
	if s.passed() {
		return
	}
	seen := s.line.seen
	if last := len(seen) - 1; last >= 0 && d.newest() < seen[last].when {
		seen = seen[:last]
	}
	seen = append(seen, sighting{s.time, d.tick()})
	for horizon := d.horizon(); len(seen) > 1 && seen[1].when < horizon; {
		seen = seen[1:]
	}
	s.line.seen = seen
}

// Retire says that t's stream is destroyed.
func (d *Detector) Retire(t *Timeline) {
	if d == nil {
		return
	}
	d.retired = append(d.retired, t)
	for tries := 2; tries > 0 && len(d.retired) > maxRetired; tries-- {
		oldest := d.retired[0]
		d.retired[0], d.retired = nil, d.retired[1:]
		if end := oldest.Now(); end.waiting() || slices.ContainsFunc(end.after, stamp.waiting) {
			d.retired = append(d.retired, oldest)
		} else {
			d.Saw(end)
			oldest.after = nil // or each timeline would keep all its forerunners alive
		}
	}
}

func (s stamp) waiting() bool { return s.line.ran < s.time }
