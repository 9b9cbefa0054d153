package adapt

import (
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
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

	mu         sync.Mutex // guards the rest, and the counts of the tenants and reservations
	bytes      quota
	tenants    map[string]*Tenant
	queue      list.List // of *waiter: reservations that their tenants have room for
	extensions []*waiter // by size
	arrivals   int
	closed     bool
}

// quota is a number of bytes to take from.
type quota struct {
	max, taken int
	stuck      int // of those taken, the bytes of reservations that are waiting for more
}

// room is negative if the maximum was lowered past what is taken.
func (q *quota) room() int { return q.max - q.taken }

// NewBudget makes a Budget over upstream.
func NewBudget(upstream mr.Resource, o BudgetOptions) (*Budget, error) {
	if errs.Missing(upstream) || o.Max <= 0 {
		return nil, errs.Invalid("budget: it needs an upstream resource, and a maximum of at least one byte")
	}
	return &Budget{upstream: upstream, bytes: quota{max: o.Max}, tenants: map[string]*Tenant{}}, nil
}

// Usage returns what each tenant holds, by name.
func (b *Budget) Usage() []Usage { return ofEachTenant(b, (*Tenant).usage) }

// Contention returns what each tenant has been refused and has waited for, by name.
func (b *Budget) Contention() []Contention {
	return ofEachTenant(b, func(t *Tenant) Contention { return t.contention })
}

func ofEachTenant[T any](b *Budget, read func(*Tenant) T) (all []T) {
	b = ledger.OrZero(b)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.sorted() {
		all = append(all, read(t))
	}
	return all
}

func (b *Budget) sorted() []*Tenant {
	return slices.SortedFunc(maps.Values(b.tenants), func(x, y *Tenant) int { return cmp.Compare(x.name, y.name) })
}

// Close closes the tenants. If any holds something it returns device.ErrInUse, and closes none.
func (b *Budget) Close() (err error) {
	b = ledger.OrZero(b)
	b.mu.Lock()
	defer b.mu.Unlock()
	tenants := b.sorted()
	for _, t := range tenants {
		// A reservation, or a block that has yet to grow, may have no bytes.
		if t.bytes.taken > 0 || t.reservations > 0 || t.layer.Count().Blocks > 0 {
			return fmt.Errorf("the budget is %w: %s holds %d bytes, and has %d reservations", errs.ErrInUse, t.title, t.bytes.taken, t.reservations)
		}
	}
	for _, t := range tenants {
		err = errors.Join(err, t.close())
	}
	b.closed = b.closed || err == nil
	return err
}
