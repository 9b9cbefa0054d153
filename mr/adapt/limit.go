package adapt

import (
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// LimitOptions configures a Limit.
type LimitOptions struct {
	Max int // the most live bytes, counted as requested; it must be given
}

// Limit refuses a request that would take its live bytes past a maximum.
type Limit struct {
	adaptor[none]
	max  int64
	used atomic.Int64
}

// NewLimit makes a Limit over upstream.
func NewLimit(upstream mr.Resource, o LimitOptions) (*Limit, error) {
	if o.Max <= 0 {
		return nil, errs.Invalid("limit: the maximum must be at least one byte, not %d", o.Max)
	}
	l := &Limit{max: int64(o.Max)}
	return made(l, l.init("limit", upstream))
}

// Allocate implements mr.Resource.
func (l *Limit) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return l.layer.Lend(size, s, func() (b mr.Block, _ none, err error) {
		for used := l.used.Load(); ; used = l.used.Load() {
			if int64(size) > l.max-used {
				return b, none{}, overLimit(fmt.Sprintf("limit (max %d bytes)", l.max), l.Space(), size, int(used), int(l.max-used))
			}
			if l.used.CompareAndSwap(used, used+int64(size)) {
				break
			}
		}
		if b, err = l.Upstream().Allocate(size, s); err != nil {
			l.used.Add(-int64(size))
		}
		return b, none{}, err
	})
}

// overLimit is the refusal of something that only counts bytes.
func overLimit(name string, space mr.Space, size, live, room int) error {
	if err := space.Device.Err(); err != nil {
		return err
	}
	return &mr.OutOfMemoryError{Resource: name, Requested: size, Live: live, Reserved: live, LargestFree: room, Available: room}
}

// Free implements mr.Resource.
func (l *Limit) Free(b mr.Block, s *stream.Stream) error {
	return l.layer.Return(b, s, func(none) error {
		err := l.Upstream().Free(b, s)
		if err == nil {
			l.used.Add(-int64(b.Size))
		}
		return err
	})
}

// Live returns the bytes that count against the limit.
func (l *Limit) Live() int { return int(l.used.Load()) }

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (l *Limit) Close() error {
	if l == nil {
		return nil
	}
	return l.layer.Close()
}
