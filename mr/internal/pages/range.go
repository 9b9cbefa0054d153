package pages

import "github.com/weir/weir/mr/internal/ledger"

// Range is reserved addresses, with pages behind the first of them. Its owner
// makes one call at a time.
type Range struct {
	Addr     uint64
	mapper   Mapper
	reserved int
	mapped   int
}

// NewRange reserves addresses for limit bytes, and maps none.
func (m Mapper) NewRange(limit int) (*Range, error) {
	r := &Range{mapper: m, reserved: ledger.RoundUp(limit, m.Size)}
	var err error
	if r.Addr, err = m.Reserve(r.reserved); err != nil {
		return nil, err
	}
	return r, nil
}

// Mapped returns how many bytes have memory behind them.
func (r *Range) Mapped() int { return r.mapped }

// Extend maps the pages that size bytes lack, or none of them.
func (r *Range) Extend(size int) error {
	more := ledger.RoundUp(size, r.mapper.Size) - r.mapped
	if more <= 0 {
		return nil
	}
	err := r.mapper.Map(r.Addr+uint64(r.mapped), more)
	if err == nil {
		r.mapped += more
	}
	return err
}

// Release gives back the pages, which no queued work may use, and then the
// addresses. After a failure it can be called again.
func (r *Range) Release() error {
	if err := r.mapper.Unmap(r.Addr, r.mapped); err != nil {
		return err
	}
	r.mapped = 0
	return r.mapper.Unreserve(r.Addr, r.reserved)
}
