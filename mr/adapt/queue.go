package adapt

// Who waits for a budget's bytes, and in which order. All of it needs the budget's lock.
//
// A new reservation waits in its tenant's queue until the tenant has room for it,
// and then in the budget's. So a tenant at its limit holds up no other.
//
// An extension goes before both queues, whose heads may be waiting for the very
// bytes that it holds. It is let in only if it would fit once all who are not
// waiting to extend had finished, and extensions are served in any order that fits.
// So the latest of them can always go on, and none is deadlocked.

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"slices"
	"time"
)

// waiter is a call of Reserve or Extend.
type waiter struct {
	*Reservation
	size    int
	arrival int
	since   time.Time
	done    chan error // gets the outcome

	queue *list.List // nil for an extension
	place *list.Element
}

// await queues a request for size more bytes of r, and waits for its outcome
// without the lock.
func (r *Reservation) await(ctx context.Context, size int, extension bool) error {
	t, b := r.tenant, r.tenant.budget
	b.arrivals++
	w := &waiter{Reservation: r, size: size, arrival: b.arrivals, done: make(chan error, 1)}
	if extension {
		if err := w.joinExtensions(); err != nil {
			return err
		}
	} else {
		w.join(&t.queue)
	}
	t.serveWaiters()
	if len(w.done) > 0 {
		return <-w.done
	}
	w.since = time.Now()
	t.contention.Waiting++
	b.mu.Unlock()
	select {
	case err := <-w.done:
		b.mu.Lock()
		return err
	case <-ctx.Done():
		b.mu.Lock()
	}
	if len(w.done) == 0 {
		w.finish(cancelled(t, size, ctx.Err()))
		t.serveWaiters()
	}
	return <-w.done
}

func cancelled(t *Tenant, size int, cause error) error {
	return fmt.Errorf("%s, waiting for %d bytes of its budget: %w", t.title, size, cause)
}

// join moves w to a queue. In a tenant's it takes its place by arrival, as it may be coming back.
func (w *waiter) join(queue *list.List) {
	t := w.tenant
	w.leaveQueue()
	w.queue = queue
	if queue == &t.budget.queue {
		w.place, t.promised = queue.PushBack(w), t.promised+w.size
		return
	}
	if last := queue.Back(); last == nil || last.Value.(*waiter).arrival < w.arrival {
		w.place = queue.PushBack(w)
		return
	}
	next := queue.Front()
	for next.Value.(*waiter).arrival < w.arrival {
		next = next.Next()
	}
	w.place = queue.InsertBefore(w, next)
}

func (w *waiter) leaveQueue() {
	if w.queue == &w.tenant.budget.queue {
		w.tenant.promised -= w.size
	}
	if w.queue != nil {
		w.queue.Remove(w.place)
	}
}

func bySize(x, y *waiter) int {
	return cmp.Or(cmp.Compare(x.size, y.size), cmp.Compare(x.arrival, y.arrival))
}

func (w *waiter) joinExtensions() error {
	t, b := w.tenant, w.tenant.budget
	if w.size > t.bytes.max-w.bytes.max {
		return t.refuse(w.size, "")
	}
	if w.size > min(t.bytes.max-t.bytes.stuck, b.bytes.max-b.bytes.stuck)-w.bytes.max {
		return t.refuseDeadlock(w.size)
	}
	i, _ := slices.BinarySearchFunc(b.extensions, w, bySize)
	b.extensions = slices.Insert(b.extensions, i, w)
	w.countExtension(+1)
	return nil
}

func (t *Tenant) refuseDeadlock(size int) error {
	return t.refuse(size, "where waiting could deadlock, as the bytes are held by reservations that are waiting to be extended too")
}

func (w *waiter) countExtension(sign int) {
	t := w.tenant
	t.extensions += sign
	t.bytes.stuck += sign * w.bytes.max
	t.budget.bytes.stuck += sign * w.bytes.max
}

// finish takes w out of its queue, and gives it its bytes unless there is an error.
func (w *waiter) finish(err error) {
	t, b := w.tenant, w.tenant.budget
	if w.queue != nil {
		w.leaveQueue()
	} else {
		i, _ := slices.BinarySearchFunc(b.extensions, w, bySize)
		b.extensions = slices.Delete(b.extensions, i, i+1)
		w.countExtension(-1)
	}
	if err == nil {
		t.charge(w.size)
		w.bytes.max += w.size
	}
	if !w.since.IsZero() {
		t.contention.Waiting--
		t.contention.Waits++
		t.contention.Waited += time.Since(w.since)
	}
	w.done <- err
}

// serveWaiters is called after any change to t's bytes, limit or waiters.
func (t *Tenant) serveWaiters() {
	b := t.budget
	for i := 0; i < len(b.extensions) && b.extensions[i].size <= b.bytes.room(); {
		if w := b.extensions[i]; w.size <= w.tenant.bytes.room() {
			w.finish(nil)
			w.tenant.promote()
		} else {
			i++
		}
	}
	t.promote()
	for b.queue.Len() > 0 && !b.extensionIsShort() {
		w := b.queue.Front().Value.(*waiter)
		switch {
		case w.tenant.extensions > 0 || w.size > max(w.tenant.bytes.room(), 0):
			w.join(&w.tenant.queue) // an extension or a lower limit has taken its room
		case w.size <= b.bytes.room():
			w.finish(nil)
		default:
			return
		}
	}
}

// promote moves to the budget's queue the reservations that t has room for.
func (t *Tenant) promote() {
	for t.queue.Len() > 0 && t.extensions == 0 {
		w := t.queue.Front().Value.(*waiter)
		if w.size > max(t.bytes.room()-t.promised, 0) {
			return
		}
		w.join(&t.budget.queue)
	}
}

// extensionIsShort reports whether an extension is waiting for the budget's
// bytes, and not only for its tenant's.
func (b *Budget) extensionIsShort() bool {
	return slices.ContainsFunc(b.extensions, func(w *waiter) bool { return w.size <= w.tenant.bytes.room() })
}

// waitersAhead counts the calls that have first claim on the bytes that are free to t.
func (t *Tenant) waitersAhead() int {
	b := t.budget
	if b.extensionIsShort() {
		return t.queue.Len() + b.queue.Len() + len(b.extensions)
	}
	return t.queue.Len() + b.queue.Len() + t.extensions
}

// refuseHopeless ends the waits that t's limit, now lower, could never let end.
func (t *Tenant) refuseHopeless() {
	b := t.budget
	for _, queue := range []*list.List{&t.queue, &b.queue} {
		for place := queue.Front(); place != nil; {
			w := place.Value.(*waiter)
			place = place.Next()
			if w.tenant == t && w.size > t.bytes.max {
				w.finish(t.refuse(w.size, ""))
			}
		}
	}
	stuck := 0
	for _, w := range slices.SortedFunc(slices.Values(b.extensions), func(x, y *waiter) int { return cmp.Compare(x.arrival, y.arrival) }) {
		switch room := t.bytes.max - w.bytes.max; {
		case w.tenant != t:
		case w.size > room:
			w.finish(t.refuse(w.size, ""))
		case w.size > room-stuck:
			w.finish(t.refuseDeadlock(w.size))
		default:
			stuck += w.bytes.max
		}
	}
}
