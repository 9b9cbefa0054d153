package adapt

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Reservation is bytes of a budget set aside for one job, and an mr.Resource
// that allocates within them. Jobs that reserve all they need at the start
// cannot deadlock by each holding half.
type Reservation struct {
	layer  layer.Layer[none]
	tenant *Tenant

	// The budget's lock guards the rest.
	bytes     quota
	extending bool
	closed    bool
}

var errBadReservation = errs.Invalid("a reservation needs a context, and a size that is not negative")

// Reserve waits until the tenant and the budget have size bytes, first come
// first served. If ctx ends first, it returns an error that matches ctx's,
// and holds nothing. More than could ever be had is out of memory at once.
func (t *Tenant) Reserve(ctx context.Context, size int) (*Reservation, error) {
	if ctx == nil || size < 0 {
		return nil, errBadReservation
	}
	r := &Reservation{tenant: t}
	err := t.locked(func() (err error) {
		if err := t.checkOpen(); err != nil {
			return err
		}
		if size > t.bytes.max {
			return t.refuse(size, "")
		}
		if err := ctx.Err(); err != nil {
			return cancelled(t, size, err)
		}
		if r.layer, err = layer.New[none]("reservation of "+t.title, t.Upstream()); err != nil {
			return err
		}
		t.reservations++
		if err = r.await(ctx, size, false); err != nil {
			t.reservations--
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Extend adds more bytes to the reservation. It waits for them as Reserve does,
// but ahead of new reservations. If it fails, the reservation is as it was.
//
// Jobs that each wait for what another holds would deadlock, so a call that
// could lead to that is out of memory at once: its job should finish with what
// it has, or give up.
func (r *Reservation) Extend(ctx context.Context, more int) error {
	if ctx == nil || more < 0 {
		return errBadReservation
	}
	t := ledger.OrZero(r).tenant
	return t.locked(func() error {
		switch {
		case r.closed:
			return ledger.Closed("reservation")
		case r.extending:
			return errExtending
		case ctx.Err() != nil:
			return cancelled(t, more, ctx.Err())
		case more == 0:
			return nil
		}
		r.extending = true
		defer func() { r.extending = false }()
		return r.await(ctx, more, true)
	})
}

var errExtending = fmt.Errorf("the reservation is %w by a call of Extend", errs.ErrInUse)

func (r *Reservation) debit(n int) error {
	if n > r.bytes.room() {
		r.tenant.contention.Refusals++
		name := fmt.Sprintf("a reservation of %d bytes by %s", r.bytes.max, r.tenant.title)
		return overLimit(name, r.Space(), n, r.bytes.taken, r.bytes.room())
	}
	r.bytes.taken += n
	return nil
}

func (r *Reservation) credit(n int) { r.bytes.taken -= n }

// Allocate implements mr.Resource.
func (r *Reservation) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (r *Reservation) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Growth(b, size, limit, s))
}

func (r *Reservation) serve(q layer.Request) (mr.Block, error) {
	return r.layer.Serve(q, func(none) (mr.Block, none, error) { return r.tenant.draw(q, r) })
}

// Free implements mr.Resource. The bytes stay reserved.
func (r *Reservation) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(r).layer.Return(b, s, func(none) error { return r.tenant.refund(b, s, r) })
}

// Space implements mr.Resource.
func (r *Reservation) Space() mr.Space { return ledger.OrZero(r).layer.Space() }

// Upstream returns the resource that r was made over.
func (r *Reservation) Upstream() mr.Resource { return ledger.OrZero(r).layer.Upstream }

// Close gives the bytes back to the budget. With live blocks, or while Extend
// is waiting, it returns device.ErrInUse.
func (r *Reservation) Close() error {
	if r == nil || r.tenant == nil {
		return nil
	}
	return r.tenant.locked(func() error {
		if r.extending {
			return errExtending
		}
		if err := r.layer.Close(); err != nil || r.closed {
			return err
		}
		r.closed = true
		r.tenant.reservations--
		r.tenant.credit(r.bytes.max)
		r.bytes.max = 0
		return nil
	})
}
