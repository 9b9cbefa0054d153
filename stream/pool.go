package stream

import (
	"errors"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/errs"
)

// Pool is a fixed set of streams, for callers that want concurrency without
// creating a stream for each job. The streams are shared: do not close them.
type Pool struct {
	streams []*Stream
	next    atomic.Uint64
}

// NewPool creates n streams, from 1 to 4096.
func NewPool(d *device.Device, n int, o ...Option) (*Pool, error) {
	if n < 1 || n > 4096 {
		return nil, errs.Invalid("a stream pool has 1 to 4096 streams, not %d", n)
	}
	p := &Pool{}
	for range n {
		s, err := New(d, o...)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.streams = append(p.streams, s)
	}
	return p, nil
}

// Len returns the number of streams.
func (p *Pool) Len() int {
	if p == nil {
		return 0
	}
	return len(p.streams)
}

// Next returns the streams in turn.
func (p *Pool) Next() *Stream {
	if p == nil {
		return nil
	}
	return p.At(p.next.Add(1) - 1)
}

// At returns the same stream for the same key, which is taken modulo Len.
func (p *Pool) At(key uint64) *Stream {
	if p.Len() == 0 {
		return nil
	}
	return p.streams[key%uint64(len(p.streams))]
}

// Close closes the streams.
func (p *Pool) Close() (err error) {
	if p == nil {
		return nil
	}
	for _, s := range p.streams {
		err = errors.Join(err, s.Close())
	}
	return err
}
