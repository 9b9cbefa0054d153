//go:build linux && cgo

package main

// The caller's arrays, which may be on the host or on the card, whatever the mode.
// As with cudaMemcpy, a copy comes after the work on the default stream, and is complete on return.

import (
	"cmp"
	"errors"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/stream"
)

// onCard returns the n elements at p as a buffer, or nil if the card does not know them.
func onCard[T any](r *resources, p address, n int) (*buffer.Buffer[T], error) {
	if r.card.isHost() || n <= 0 {
		return nil, nil
	}
	b, err := buffer.Wrap[T](device.Ptr(p), n, stream.Default(r.card.device), nil)
	if errors.Is(err, device.ErrInvalid) && !errors.Is(err, device.ErrWrongDevice) {
		return nil, nil
	}
	return b, err
}

// fetch copies the caller's array to Go's memory.
func fetch[T any](r *resources, name string, p address, n int) ([]T, error) {
	return fetchOrView[T](r, name, p, n, false)
}

// fetchOrView is fetch, but if inPlace it returns an array on the host where it lies, for the length of the call.
func fetchOrView[T any](r *resources, name string, p address, n int, inPlace bool) ([]T, error) {
	b, err := onCard[T](r, p, n)
	switch {
	case err != nil:
		return nil, err
	case b == nil && inPlace:
		return foreign.View[T](name, p, n), nil
	case b == nil:
		return foreign.Copy[T](name, p, n), nil
	}
	v := make([]T, n)
	return v, errors.Join(b.CopyTo(ctx, v, b.Stream()), b.Close())
}

// deliver copies v to the caller's array.
func deliver[T any](r *resources, name string, p address, v []T) error {
	b, err := onCard[T](r, p, len(v))
	if err != nil {
		return err
	} else if b == nil {
		copy(foreign.Output[T](name, p, len(v)), v)
		return nil
	}
	return errors.Join(cmp.Or(b.CopyFrom(ctx, v, b.Stream()), b.Stream().Sync(ctx)), b.Close())
}

// copyOnCard copies between a vector and the caller's array, and closes that.
func copyOnCard(dst, src buffer.Array[byte], callers *buffer.Buffer[byte], s *stream.Stream) error {
	return errors.Join(cmp.Or(buffer.CopyAll(dst, src, s), s.Sync(ctx)), callers.Close())
}
