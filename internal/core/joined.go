package core

// Joined streams, which stand for a set of marks, and the proxies that take work for them.

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weir/weir/internal/errs"
)

// A stream that gets no more work never queries its own fences. One unseen mark
// of it would keep every joined stream that it is part of pending, each with a
// list in a suballocator. So it is asked once for this many of them.
const joinsPerPoll = 32

// After returns a closed stream whose end is after all the marks. It exists
// only here, and not in the driver. A run of calls with the same marks gets the
// same stream, so that a suballocator keeps those frees on one list. The caller
// must hold no stream's lock.
func (d *Device) After(marks []Mark) *Stream {
	var parts []Mark
	for _, m := range marks {
		switch {
		case m.Known():
		case m.stream.kind == joined:
			parts = append(parts, m.stream.parts...)
		default:
			parts = append(parts, m)
		}
	}
	// Of each stream, only the latest mark matters.
	slices.SortFunc(parts, func(a, b Mark) int { return cmp.Or(cmp.Compare(a.stream.id, b.stream.id), cmp.Compare(b.seq, a.seq)) })
	parts = slices.CompactFunc(parts, func(a, b Mark) bool { return a.stream == b.stream })
	j := d.lastJoined.Load()
	if j == nil || !slices.Equal(j.parts, parts) {
		j = &Stream{dev: d, id: lastID.Add(1), kind: joined, parts: parts}
		j.state.Store(1<<seqShift | closed | marked)
		d.lastJoined.Store(j)
		for _, m := range parts {
			if m.stream.joins.Add(1)%joinsPerPoll == 0 {
				_, _ = m.stream.Poll() // on a failure its marks only stay pending
			}
		}
	}
	j.Refresh()
	return j
}

// Parts returns the marks that a joined stream stands for, and nil for any other stream.
func (s *Stream) Parts() []Mark { return s.parts }

// Actual returns s or, for a joined stream, the newest of those that it stands for.
func (s *Stream) Actual() *Stream {
	if n := len(s.parts); n > 0 {
		return s.parts[n-1].stream
	}
	return s
}

// Refresh is Seen, after taking in what is known of a joined stream's parts.
// It makes no driver call.
func (s *Stream) Refresh() uint64 {
	if s.kind == joined && !slices.ContainsFunc(s.parts, func(m Mark) bool { return !m.Known() }) {
		s.passed.Store(s.seq())
	}
	return s.Seen()
}

// Proxy calls fn with a stream that takes work and is ordered after s: s
// itself, or a new one when s is closed or another thread's. On a lost device,
// where no stream takes work, it is s. If s closes under fn and makes it fail,
// fn is called again.
func (s *Stream) Proxy(fn func(*Stream) error) error {
	err := s.Ready(s.dev)
	if err == nil {
		if err = fn(s); !errors.Is(err, errs.ErrClosed) || !s.Closed() {
			return err
		}
	}
	if s.dev.Err() != nil {
		return fn(s)
	}
	if !errors.Is(err, errs.ErrClosed) && !errors.Is(err, errs.ErrWrongThread) {
		return err
	}
	m, err := s.Mark()
	if err != nil {
		return err
	}
	proxy, err := s.dev.NewStream(false, 0)
	if err == nil {
		defer proxy.Discard()
		if err = proxy.WaitMark(m); err == nil {
			return fn(proxy)
		}
	}
	if errs.UnlessLost(err) == nil {
		return fn(s)
	}
	return err
}

// Discard closes a stream of Weir's own whose job has an outcome already, so
// that nobody could act on an error. A passing failure is tried again; a
// lasting one leaves the stream for the device's Close to name.
func (s *Stream) Discard() {
	if s.Close() != nil {
		_ = s.Close()
	}
}
