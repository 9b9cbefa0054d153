package adapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// BudgetOptions configures a Budget.
type BudgetOptions struct {
	Max int // the bytes that all tenants share, counted as requested; it must be given
}

// Budget shares a number of bytes, from one resource, among named tenants. It
// counts bytes and sets none aside, so upstream should have more than Max, to
// allow for rounding and fragmentation.
type Budget struct {
	upstream mr.Resource
	bytes    quota

	mu      sync.Mutex // guards the rest
	tenants map[string]*Tenant
	closed  bool
}

// quota is a number of bytes to take from, first come first served.
type quota struct {
	max   int
	sem   *semaphore.Weighted
	taken atomic.Int64
}

func (q *quota) init(n int) { q.max, q.sem = n, semaphore.NewWeighted(int64(n)) }

func (q *quota) room() int { return q.max - int(q.taken.Load()) }

func (q *quota) try(n int) bool {
	ok := q.sem.TryAcquire(int64(n))
	if ok {
		q.taken.Add(int64(n))
	}
	return ok
}

func (q *quota) wait(ctx context.Context, n int) error {
	err := q.sem.Acquire(ctx, int64(n))
	if err == nil {
		q.taken.Add(int64(n))
	}
	return err
}

func (q *quota) give(n int) {
	q.taken.Add(-int64(n))
	q.sem.Release(int64(n))
}

// NewBudget makes a Budget over upstream.
func NewBudget(upstream mr.Resource, o BudgetOptions) (*Budget, error) {
	if errs.Missing(upstream) || o.Max <= 0 {
		return nil, errs.Invalid("budget: it needs an upstream resource, and a maximum of at least one byte")
	}
	b := &Budget{upstream: upstream, tenants: map[string]*Tenant{}}
	b.bytes.init(o.Max)
	return b, nil
}

// Tenant is one user of a Budget, and an mr.Resource. Its Allocate never waits:
// it is out of memory if the bytes are not there, or if a reservation is waiting for them.
type Tenant struct {
	adaptor[none]
	budget       *Budget
	name         string
	bytes        quota
	live         atomic.Int64
	reservations int // open or waiting; budget.mu guards it
}

// NewTenant adds a tenant that may hold up to limit bytes, or with zero the whole budget.
func (b *Budget) NewTenant(name string, limit int) (*Tenant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return nil, ledger.Closed("budget")
	case limit < 0:
		return nil, errs.Invalid("tenant %q: the limit %d is negative", name, limit)
	case b.tenants[name] != nil:
		return nil, errs.Invalid("the budget already has a tenant %q", name)
	}
	t := &Tenant{budget: b, name: name}
	t.bytes.init(min(cmp.Or(limit, b.bytes.max), b.bytes.max))
	if err := t.init(fmt.Sprintf("tenant %q", name), b.upstream); err != nil {
		return nil, err
	}
	b.tenants[name] = t
	return t, nil
}

// Usage is what a tenant holds, in bytes.
type Usage struct {
	Tenant  string
	Live    int // in blocks, those of its reservations included
	Charged int // against its limit: its own blocks, and its reservations in full
	Limit   int
}

// Usage returns what the tenant holds now.
func (t *Tenant) Usage() Usage {
	return Usage{t.name, int(t.live.Load()), int(t.bytes.taken.Load()), t.bytes.max}
}

// Usage returns what each tenant holds, by name.
func (b *Budget) Usage() (all []Usage) {
	for _, t := range b.sorted() {
		all = append(all, t.Usage())
	}
	return all
}

func (b *Budget) sorted() []*Tenant {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.tenants), func(x, y *Tenant) int { return cmp.Compare(x.name, y.name) })
}

// Close closes the tenants. If any holds something it returns device.ErrInUse, and closes none.
func (b *Budget) Close() (err error) {
	if b == nil {
		return nil
	}
	for _, t := range b.sorted() {
		b.mu.Lock()
		open := t.reservations // which may be for no bytes
		b.mu.Unlock()
		if u := t.Usage(); u.Charged > 0 || open > 0 {
			return fmt.Errorf("the budget is %w: tenant %q holds %d bytes, and has %d reservations", errs.ErrInUse, u.Tenant, u.Charged, open)
		}
	}
	for _, t := range b.sorted() {
		err = errors.Join(err, t.Close())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = b.closed || err == nil
	return err
}

func (t *Tenant) refuse(size int) error {
	name := fmt.Sprintf("tenant %q (max %d of a budget of %d bytes)", t.name, t.bytes.max, t.budget.bytes.max)
	return overLimit(name, t.Space(), size, int(t.live.Load()), min(t.bytes.room(), t.budget.bytes.room()))
}

// draw allocates from upstream against the quotas.
func (t *Tenant) draw(size int, s *stream.Stream, refuse func(int) error, quotas ...*quota) (b mr.Block, _ none, err error) {
	for k, q := range quotas {
		if !q.try(size) {
			giveAll(size, quotas[:k])
			return b, none{}, refuse(size)
		}
	}
	if b, err = t.Upstream().Allocate(size, s); err != nil {
		giveAll(size, quotas)
		return b, none{}, err
	}
	t.live.Add(int64(size))
	return b, none{}, nil
}

// refund undoes draw.
func (t *Tenant) refund(b mr.Block, s *stream.Stream, quotas ...*quota) error {
	err := t.Upstream().Free(b, s)
	if err == nil {
		t.live.Add(-int64(b.Size))
		giveAll(b.Size, quotas)
	}
	return err
}

func giveAll(n int, quotas []*quota) {
	for _, q := range quotas {
		q.give(n)
	}
}

// Allocate implements mr.Resource.
func (t *Tenant) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return t.layer.Lend(size, s, func() (mr.Block, none, error) { return t.draw(size, s, t.refuse, &t.bytes, &t.budget.bytes) })
}

// Free implements mr.Resource. The bytes go back to the budget at once.
func (t *Tenant) Free(b mr.Block, s *stream.Stream) error {
	return t.layer.Return(b, s, func(none) error { return t.refund(b, s, &t.bytes, &t.budget.bytes) })
}

// Close takes the tenant out of its budget. With live blocks or reservations it returns device.ErrInUse.
func (t *Tenant) Close() error {
	if t == nil || t.budget == nil {
		return nil
	}
	b := t.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.reservations > 0 {
		return fmt.Errorf("tenant %q is %w by %d reservations", t.name, errs.ErrInUse, t.reservations)
	}
	err := t.layer.Close()
	if err == nil && b.tenants[t.name] == t {
		delete(b.tenants, t.name)
	}
	return err
}
