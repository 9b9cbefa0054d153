package adapt

import (
	"cmp"
	"container/list"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Tenant is one user of a Budget, and an mr.Resource. Its Allocate never waits:
// it is out of memory if the bytes are not there, or if a reservation is waiting for them.
type Tenant struct {
	layer  layer.Layer[none]
	budget *Budget
	name   string
	title  string // for errors

	// budget.mu guards the rest.
	bytes        quota
	live         int
	reservations int       // open or waiting
	queue        list.List // of *waiter: reservations that it has no room for
	promised     int       // the bytes of its reservations in the budget's queue
	extensions   int       // of its reservations, that are waiting
	contention   Contention
}

// Usage is what a tenant holds, in bytes.
type Usage struct {
	Tenant  string
	Live    int // in blocks, those of its reservations included
	Charged int // against its limit: its own blocks, and its reservations in full
	Limit   int
}

// Contention is how often a tenant's requests could not be met at once.
type Contention struct {
	Tenant string
	// Refusals counts the requests that were out of memory for the sake of the
	// budget, the tenant's limit or a reservation, and not of upstream.
	Refusals int
	Waiting  int           // calls of Reserve and Extend that are waiting now
	Waits    int           // those that have stopped waiting, for any reason
	Waited   time.Duration // the sum of those waits
}

// NewTenant adds a tenant that may hold up to limit bytes, or with zero the whole budget.
func (b *Budget) NewTenant(name string, limit int) (*Tenant, error) {
	b = ledger.OrZero(b)
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &Tenant{budget: b, name: name, title: "tenant " + cite.Quote(name), contention: Contention{Tenant: name}}
	switch {
	case b.closed:
		return nil, ledger.Closed("budget")
	case b.tenants[name] != nil:
		return nil, errs.Invalid("the budget already has a %s", t.title)
	}
	err := t.setLimit(limit)
	if err == nil {
		t.layer, err = layer.New[none](t.title, b.upstream)
	}
	if err != nil {
		return nil, err
	}
	b.tenants[name] = t
	return t, nil
}

// locked runs fn under the budget's lock, unless t came from no budget.
func (t *Tenant) locked(fn func() error) error {
	if t == nil || t.budget == nil {
		return core.ErrUnmade
	}
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	return fn()
}

func (t *Tenant) checkOpen() error {
	if t.budget.tenants[t.name] != t {
		return ledger.Closed(t.title)
	}
	return nil
}

// SetLimit changes the limit that NewTenant was given. A higher one serves the
// reservations that were waiting for it. A lower one takes nothing away: the tenant
// is refused until it is under it, and so are the waiting calls that could never be served.
func (t *Tenant) SetLimit(limit int) error {
	return t.locked(func() error {
		if err := t.checkOpen(); err != nil {
			return err
		}
		if err := t.setLimit(limit); err != nil {
			return err
		}
		t.refuseHopeless()
		t.serveWaiters()
		return nil
	})
}

func (t *Tenant) setLimit(limit int) error {
	if limit < 0 {
		return errs.Invalid("%s: the limit %d is negative", t.title, limit)
	}
	t.bytes.max = min(cmp.Or(limit, t.budget.bytes.max), t.budget.bytes.max)
	return nil
}

// Usage returns what the tenant holds now.
func (t *Tenant) Usage() (u Usage) {
	_ = t.locked(func() error { u = t.usage(); return nil })
	return u
}

func (t *Tenant) usage() Usage { return Usage{t.name, t.live, t.bytes.taken, t.bytes.max} }

// Contention returns what the tenant has been refused, and has waited for.
func (t *Tenant) Contention() (c Contention) {
	_ = t.locked(func() error { c = t.contention; return nil })
	return c
}

// charge takes bytes from the tenant and the budget, or gives them back.
func (t *Tenant) charge(n int) {
	t.bytes.taken += n
	t.budget.bytes.taken += n
}

func (t *Tenant) room() int { return max(min(t.bytes.room(), t.budget.bytes.room()), 0) }

// refuse counts a refusal. The reason, if any, is why free bytes do not serve.
func (t *Tenant) refuse(size int, reason string) error {
	t.contention.Refusals++
	name, room := fmt.Sprintf("%s (max %d of a budget of %d bytes)", t.title, t.bytes.max, t.budget.bytes.max), t.room()
	if reason != "" {
		name, room = name+", "+reason, 0
	}
	return overLimit(name, t.Space(), size, t.live, room)
}

// account is what a block is charged to: a tenant, or a reservation. Its methods need the budget's lock.
type account interface {
	debit(n int) error
	credit(n int)
}

func (t *Tenant) debit(n int) error {
	if n > t.room() {
		return t.refuse(n, "")
	}
	if ahead := t.waitersAhead(); ahead > 0 && n > 0 {
		return t.refuse(n, fmt.Sprintf("whose %d free bytes are kept for %s", t.room(), english.Plural(ahead, "waiting reservation", "")))
	}
	t.charge(n)
	return nil
}

func (t *Tenant) credit(n int) {
	t.charge(-n)
	t.serveWaiters()
}

// draw makes a request of upstream, at the cost of an account.
func (t *Tenant) draw(q layer.Request, from account) (b mr.Block, _ none, err error) {
	if err = t.locked(func() error { return from.debit(q.Extra()) }); err != nil {
		return b, none{}, err
	}
	b, err = q.Send(t.Upstream())
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if err != nil {
		from.credit(q.Extra())
	} else {
		t.live += q.Extra()
	}
	return b, none{}, err
}

// refund undoes draw.
func (t *Tenant) refund(b mr.Block, s *stream.Stream, to account) error {
	if err := t.Upstream().Free(b, s); err != nil {
		return err
	}
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	t.live -= b.Size
	to.credit(b.Size)
	return nil
}

// Allocate implements mr.Resource.
func (t *Tenant) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(t).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (t *Tenant) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(t).serve(layer.Growth(b, size, limit, s))
}

func (t *Tenant) serve(q layer.Request) (mr.Block, error) {
	return t.layer.Serve(q, func(none) (mr.Block, none, error) { return t.draw(q, t) })
}

// Free implements mr.Resource. The bytes go back to the budget at once.
func (t *Tenant) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(t).layer.Return(b, s, func(none) error { return t.refund(b, s, t) })
}

// Space implements mr.Resource.
func (t *Tenant) Space() mr.Space { return ledger.OrZero(t).layer.Space() }

// Upstream returns the resource that t was made over.
func (t *Tenant) Upstream() mr.Resource { return ledger.OrZero(t).layer.Upstream }

// Close takes the tenant out of its budget. With live blocks or reservations it returns device.ErrInUse.
func (t *Tenant) Close() error {
	if t == nil || t.budget == nil {
		return nil
	}
	return t.locked(t.close)
}

func (t *Tenant) close() error {
	if t.reservations > 0 {
		return fmt.Errorf("%s is %w by %d reservations", t.title, errs.ErrInUse, t.reservations)
	}
	err := t.layer.Close()
	if err == nil && t.checkOpen() == nil {
		delete(t.budget.tenants, t.name)
	}
	return err
}
