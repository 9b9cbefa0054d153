package adapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/stream"
)

const (
	keptFindings = 16
	// missesPerReview is how many samples that have not arrived one review may ask about.
	missesPerReview = 16
)

// lab brings samples of a Guard's memory to the host in stream order, and
// looks at each once it has arrived.
type lab struct {
	notify func(error)
	// Room is taken and given back on a stream that never has work, so that
	// reusing it orders none of the program's streams after another.
	room suballoc.Allocator
	idle *stream.Stream

	mu      sync.Mutex // guards the rest
	pending []sample   // in the order in which to ask about them
	pollAt  int
	found   []error
	missed  int // findings past keptFindings
}

// extent is bytes at an offset from the start of a block.
type extent struct{ offset, size int }

// sample is extents of a block, copied end to end, that should all hold one value.
type sample struct {
	of      *freed
	extents []extent // none if the copy failed
	want    byte
	copy    mr.Block
	arrived core.Mark
}

func (l *lab) open(d *device.Device, notify func(error)) (err error) {
	l.notify = notify
	if err = l.room.Init(suballoc.Config{Name: "guard's pinned memory", Upstream: mr.NewPinned(d), Step: 64 << 10}); err == nil {
		l.idle, err = stream.New(d)
	}
	return err
}

// submit queues the copy of a sample on s.
func (l *lab) submit(f *freed, want byte, s *core.Stream, extents ...extent) error {
	if err := l.review(false); err != nil {
		return err
	}
	size := 0
	for _, e := range extents {
		size += e.size
	}
	if size == 0 { // a block that never grew
		return nil
	}
	room, err := l.room.Allocate(size, l.idle)
	if err != nil {
		return err
	}
	to := uint64(room.Ptr)
	for _, e := range extents {
		err = errors.Join(err, s.Copy(to, uint64(f.block.Ptr)+uint64(e.offset), e.size))
		to += uint64(e.size)
	}
	if err != nil {
		extents = nil
	}
	arrived, markErr := s.Mark()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, sample{f, extents, want, room, arrived})
	return errors.Join(err, markErr)
}

// review looks at the samples that have arrived. Unless told to look at all, it waits
// for more to gather and gives up after a few misses, so that a stuck stream costs a constant.
func (l *lab) review(all bool) (err error) {
	var found []error
	l.mu.Lock()
	if all || len(l.pending) >= l.pollAt {
		var late []sample
		for ; len(l.pending) > 0 && (all || len(late) < missesPerReview); l.pending = l.pending[1:] {
			x := l.pending[0]
			arrived, failed := x.arrived.Passed()
			err = cmp.Or(err, failed)
			if arrived {
				if damage := l.damage(x); damage != nil {
					found = append(found, damage)
				}
			} else if !errors.Is(failed, errs.ErrLost) {
				late = append(late, x)
				continue
			}
			err = cmp.Or(err, l.room.Free(x.copy, l.idle))
		}
		l.pending = append(l.pending, late...)
		l.pollAt = len(l.pending) + min(len(late), missesPerReview/2)
	}
	kept := min(len(found), keptFindings-len(l.found))
	l.found, l.missed = append(l.found, found[:kept]...), l.missed+len(found)-kept
	l.mu.Unlock()
	for _, damage := range found {
		if l.notify != nil {
			l.notify(damage)
		}
	}
	return err
}

func (l *lab) damage(x sample) error {
	if o := (*core.Stream)(l.idle).Device().Observer(); o != nil {
		o.HostAccess(uint64(x.copy.Ptr), x.copy.Size, true) // as a write, since to the detector poison is unwritten
	}
	got := hostmem.Slice[byte](uint64(x.copy.Ptr), x.copy.Size)
	for _, e := range x.extents {
		if i := slices.IndexFunc(got[:e.size], func(b byte) bool { return b != x.want }); i >= 0 {
			when := "which was freed"
			if x.want == freedByte {
				when = "after it was freed"
			} else if x.of.grew {
				when = "which then grew"
			}
			return fmt.Errorf("%w: a write at offset %d of the block of %d bytes at %#x, %s at:\n%s",
				ErrCorrupted, e.offset+i, x.of.block.Size, x.of.block.Ptr, when, &x.of.stack)
		}
		got = got[e.size:]
	}
	return nil
}

// await waits for the samples so far, and looks at them.
func (l *lab) await(ctx context.Context) error {
	l.mu.Lock()
	pending := slices.Clone(l.pending)
	l.mu.Unlock()
	for _, x := range pending {
		if err := errs.UnlessLost(x.arrived.Wait(ctx)); err != nil {
			return err
		}
	}
	return l.review(true)
}

// findings returns the damage found since the last call.
func (l *lab) findings() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.missed > 0 {
		l.found = append(l.found, fmt.Errorf("and %d more blocks", l.missed))
	}
	err := errors.Join(l.found...)
	l.found, l.missed = nil, 0
	return err
}

// close leaves the lab usable if it fails.
func (l *lab) close() error {
	if err := errs.UnlessLost(l.await(context.Background())); err != nil {
		return err
	}
	if err := l.room.Close(); err != nil {
		return err
	}
	err := l.idle.Close()
	if err != nil {
		l.room.Reopen()
	}
	return err
}
