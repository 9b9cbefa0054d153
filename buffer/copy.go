package buffer

import (
	"context"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// CopyTo copies the whole buffer to dst, which must be as long. It waits for s,
// and dst is filled on return.
func (b *Buffer[T]) CopyTo(ctx context.Context, dst []T, s *stream.Stream) error {
	if err := b.checkLen(len(dst)); err != nil {
		return err
	}
	return b.CopyToAt(ctx, dst, 0, s)
}

// CopyFrom queues a copy of src, which must be as long as the buffer. It has
// finished with src on return.
func (b *Buffer[T]) CopyFrom(ctx context.Context, src []T, s *stream.Stream) error {
	if err := b.checkLen(len(src)); err != nil {
		return err
	}
	return b.CopyFromAt(ctx, src, 0, s)
}

func (b *Buffer[T]) checkLen(n int) error {
	return b.read(func() error {
		if n != b.n {
			return errs.Invalid("the slice has %d elements and the buffer %d; CopyToAt and CopyFromAt copy a part", n, b.n)
		}
		return nil
	})
}

// CopyToAt is CopyTo for the len(dst) elements from index i.
func (b *Buffer[T]) CopyToAt(ctx context.Context, dst []T, i int, s *stream.Stream) error {
	return b.read(func() error {
		p, err := b.at(i, len(dst), s)
		if err != nil {
			return err
		}
		return s.Download(ctx, hostmem.Bytes(dst), p)
	})
}

// CopyFromAt is CopyFrom for the len(src) elements from index i.
func (b *Buffer[T]) CopyFromAt(ctx context.Context, src []T, i int, s *stream.Stream) error {
	return b.read(func() error {
		p, err := b.at(i, len(src), s)
		if err != nil {
			return err
		}
		return s.Upload(ctx, p, hostmem.Bytes(src))
	})
}

// Get waits for s, and returns element i.
func (b *Buffer[T]) Get(ctx context.Context, i int, s *stream.Stream) (T, error) {
	var v [1]T
	err := b.CopyToAt(ctx, v[:], i, s)
	return v[0], err
}

// Set queues a store of v in element i. It takes v now, never waits, and can be captured.
func (b *Buffer[T]) Set(i int, v T, s *stream.Stream) error {
	return b.read(func() error { return b.fill(i, 1, v, s) })
}

// Fill is Set for every element.
func (b *Buffer[T]) Fill(v T, s *stream.Stream) error {
	return b.read(func() error { return b.fill(0, b.n, v, s) })
}

func (b *Buffer[T]) fill(i, n int, v T, s *stream.Stream) error {
	p, err := b.at(i, n, s)
	if err != nil {
		return err
	}
	return s.Fill(p, n, hostmem.Bytes([]T{v}))
}

// Copy queues a copy of n elements, from src at index from to dst at index to.
// The buffers are of s's device, and may be one if the ranges do not overlap.
func Copy[T any](dst *Buffer[T], to int, src *Buffer[T], from, n int, s *stream.Stream) error {
	queue := func() error {
		p, err := dst.at(to, n, s)
		if err != nil {
			return err
		}
		q, err := src.at(from, n, s)
		if err != nil {
			return err
		}
		return s.Copy(p, q, n*hostmem.SizeOf[T]())
	}
	if dst == src {
		return dst.read(queue)
	}
	first, second := dst, src
	if dst != nil && src != nil && src.id < dst.id {
		first, second = src, dst
	}
	return first.read(func() error { return second.read(queue) })
}

// Clone makes a copy on s, with no spare capacity. With a nil r it comes from b's resource.
func (b *Buffer[T]) Clone(s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	var n int
	err := b.read(func() error {
		if n = b.n; r == nil {
			r = b.resource
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c, err := New[T](n, s, r)
	if err != nil {
		return nil, err
	}
	return c.filledBy(Copy(c, 0, b, 0, n, s))
}
