package suballoc

// Giving memory back. As in grow.go, a.mu is let go around each call upstream.

import (
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/tlsf"
)

// Trim implements mr.Trimmer.
func (a *Allocator) Trim(keep int) (int, error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d bytes", keep)
	}
	a.lock()
	defer a.mu.Unlock()
	return a.trim(keep)
}

func (a *Allocator) trim(keep int) (int, error) {
	if err := a.poll(true); err != nil {
		return 0, err
	}
	if err := a.pollRetired(); err != nil {
		return 0, err
	}
	return a.shed(a.reserved-keep, false)
}

// shed gives back want bytes if it can, of what is idle and perhaps of what is pending.
func (a *Allocator) shed(want int, pendingToo bool) (int, error) {
	retired, err := a.shedRetired(want, pendingToo)
	if err != nil {
		return retired, err
	}
	runs, err := a.shedRuns(want-retired, pendingToo)
	return retired + runs, err
}

func (a *Allocator) idleRuns() (runs []run) {
	for i := range a.heap.Free(a.idle) {
		runs = append(runs, run{i, i, a.heap.At(i).Addr, a.heap.At(i).Size})
	}
	return runs
}

func (a *Allocator) shedRuns(want int, pendingToo bool) (released int, err error) {
	if want <= 0 {
		return 0, nil
	}
	var nodes []tlsf.Index
	var marks []core.Mark
	var fronts []watch
	take := func(runs []run) {
		for _, r := range runs {
			if addr, size := a.source.spare(r, want); size > 0 && want > 0 {
				marks = slices.AppendSeq(marks, a.marks(r.first, addr, size))
				claimed, front := a.claim(r.first, addr, size)
				nodes = append(nodes, claimed)
				if front.node != 0 {
					fronts = append(fronts, front)
				}
				want -= int(size)
			}
		}
	}
	if pendingToo {
		take(slices.Collect(a.pendingRuns()))
	}
	take(a.idleRuns())
	for _, front := range fronts {
		a.put(front.node, front.freed)
	}
	if len(nodes) == 0 {
		return 0, nil
	}

	// Upstream gets them on a stream that is ordered after every free in them.
	after := a.dev.After(marks)
	release := func(s *core.Stream) error {
		a.lock()
		defer a.mu.Unlock()
		for ; len(nodes) > 0; nodes = nodes[1:] {
			size := int(a.heap.At(nodes[0]).Size)
			if err := a.source.release(nodes[0], s); err != nil {
				return err
			}
			released += size
			a.count(-size)
		}
		return nil
	}
	err = a.unlocked(0, func() error {
		if a.cfg.Parent != nil {
			return release(after)
		}
		return after.Proxy(release)
	})
	end, _ := after.Mark() // cannot fail on a closed stream
	for _, i := range nodes {
		a.put(i, end)
	}
	return released, err
}

// Close gives everything back. If that fails, the allocator stays open.
func (a *Allocator) Close() error {
	a.lock()
	defer a.mu.Unlock()
	a.settle()
	if a.liveBlocks > 0 {
		return ledger.InUse(a.cfg.Name, a.liveBlocks, a.liveBytes, a.someLive())
	}
	a.closed = true
	_, err := a.shed(a.reserved, true)
	if err == nil && a.source != nil {
		err = a.source.close()
	}
	a.closed = err == nil
	a.collect(true)
	return err
}
