package mr

import (
	"errors"
	"fmt"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/pages"
	"github.com/weir/weir/stream"
)

// NewVirtual returns device memory that is mapped page by page (2 MiB, on
// today's cards and on host) into reserved addresses.
//
// By itself it gives each block whole pages. Its use is directly under a pool or
// an arena, which then maps pages itself: it grows in place, and Trim unmaps
// every free page, wherever it lies. With an adaptor between them, the pool
// takes ordinary chunks instead, so that the adaptor sees every byte.
func NewVirtual(d *device.Device) (Resource, error) {
	mapper, err := pages.Open((*core.Device)(d))
	if err != nil {
		return nil, err
	}
	v := &virtual{newBase("virtual resource", spaceOf(d, Device), nil, nil), mapper}
	v.canMap = true
	return v, nil
}

type virtual struct {
	*base
	mapper pages.Mapper
}

// Mapper implements pages.Source.
func (v *virtual) Mapper() pages.Mapper { return v.mapper }

func (v *virtual) Allocate(size int, s *stream.Stream) (Block, error) {
	b, err := v.book.Allocate(size, (*core.Stream)(s), func() (ledger.Block, *pages.Range, error) {
		return v.extend(nil, size, size)
	})
	return Block(b), err
}

func (r *base) Grow(b Block, size, limit int, s *stream.Stream) (Block, error) {
	grown, err := r.book.Grow(ledger.Block(b), size, limit, (*core.Stream)(s), func(mapped *pages.Range) (ledger.Block, *pages.Range, error) {
		if !r.canMap {
			return ledger.Block{}, nil, fmt.Errorf("%w: this resource's %v memory cannot be mapped page by page, so its blocks cannot grow",
				errs.ErrUnsupported, r.space.Kind)
		}
		return r.extend(mapped, size, limit)
	})
	return Block(grown), err
}

// extend maps size bytes of a range or, given nil, of a new one for limit bytes.
func (r *base) extend(mapped *pages.Range, size, limit int) (ledger.Block, *pages.Range, error) {
	if size > r.space.Device.Info().TotalBytes {
		return ledger.Block{}, mapped, r.explain(size, ErrOutOfMemory)
	}
	isNew := mapped == nil
	if isNew {
		var err error
		if mapped, err = r.reserve(limit); err != nil {
			return ledger.Block{}, nil, err
		}
	}
	before := mapped.Mapped()
	if err := r.explain(size-before, mapped.Extend(size)); err != nil {
		if isNew {
			err = errors.Join(err, mapped.Release())
		}
		return ledger.Block{}, mapped, err
	}
	r.mapped.Add(int64(mapped.Mapped() - before))
	return r.book.Mint(device.Ptr(mapped.Addr), size), mapped, nil
}

func (r *base) reserve(limit int) (*pages.Range, error) {
	mapper, err := pages.Open((*core.Device)(r.space.Device))
	if err != nil {
		return nil, err
	}
	mapped, err := mapper.NewRange(limit)
	if errors.Is(err, ErrOutOfMemory) {
		err = &OutOfMemoryError{Resource: fmt.Sprintf("the address space of %v", r.space.Device), Requested: limit}
	}
	return mapped, err
}

func (r *base) unmap(mapped *pages.Range, s *stream.Stream) error {
	if err := finish(s); err != nil {
		return err
	}
	before := mapped.Mapped()
	err := mapped.Release()
	r.mapped.Add(int64(mapped.Mapped() - before))
	return err
}
