package adapt

import (
	"context"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Reservation is bytes of a budget set aside for one job, and an mr.Resource
// that allocates within them. Jobs that reserve all they need at the start
// cannot deadlock by each holding half.
type Reservation struct {
	adaptor[none]
	tenant  *Tenant
	bytes   quota
	release sync.Once
}

// Reserve waits until the tenant and the budget have size bytes, first come
// first served. If ctx ends first, it returns an error that matches ctx's,
// and holds nothing. More than could ever be had is out of memory at once.
func (t *Tenant) Reserve(ctx context.Context, size int) (*Reservation, error) {
	if ctx == nil || size < 0 {
		return nil, errs.Invalid("a reservation needs a context, and a size that is not negative")
	}
	if t.budget == nil {
		return nil, core.ErrUnmade
	}
	if size > t.bytes.max {
		return nil, t.refuse(size)
	}
	r := &Reservation{tenant: t}
	r.bytes.init(size)
	if err := r.init(fmt.Sprintf("reservation of tenant %q", t.name), t.Upstream()); err != nil {
		return nil, err
	}
	if err := t.countReservation(+1); err != nil {
		return nil, err
	}
	err := t.bytes.wait(ctx, size)
	if err == nil {
		if err = t.budget.bytes.wait(ctx, size); err == nil {
			return r, nil
		}
		t.bytes.give(size)
	}
	_ = t.countReservation(-1) // the tenant cannot close while this one is counted
	return nil, fmt.Errorf("tenant %q, waiting for %d bytes of its budget: %w", t.name, size, err)
}

func (t *Tenant) countReservation(n int) error {
	b := t.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tenants[t.name] != t {
		return ledger.Closed(fmt.Sprintf("tenant %q", t.name))
	}
	t.reservations += n
	return nil
}

func (r *Reservation) refuse(size int) error {
	name := fmt.Sprintf("a reservation of %d bytes by tenant %q", r.bytes.max, r.tenant.name)
	return overLimit(name, r.Space(), size, r.bytes.max-r.bytes.room(), r.bytes.room())
}

// Allocate implements mr.Resource.
func (r *Reservation) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return r.layer.Lend(size, s, func() (mr.Block, none, error) { return r.tenant.draw(size, s, r.refuse, &r.bytes) })
}

// Free implements mr.Resource. The bytes stay reserved.
func (r *Reservation) Free(b mr.Block, s *stream.Stream) error {
	return r.layer.Return(b, s, func(none) error { return r.tenant.refund(b, s, &r.bytes) })
}

// Close gives the bytes back to the budget. With live blocks it returns device.ErrInUse.
func (r *Reservation) Close() error {
	if r == nil {
		return nil
	}
	err := r.layer.Close()
	if t := r.tenant; err == nil && t != nil {
		r.release.Do(func() {
			giveAll(r.bytes.max, []*quota{&t.bytes, &t.budget.bytes})
			err = t.countReservation(-1)
		})
	}
	return err
}
