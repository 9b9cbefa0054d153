package stream

import (
	"context"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
)

// Upload queues a copy of src to dst. It has finished with src on return. It
// waits, until ctx ends, only for earlier uploads on s, when the stream's share of
// staging is in flight: 4 MiB, or 256 KiB while stalled streams hold the rest.
func (s *Stream) Upload(ctx context.Context, dst device.Ptr, src []byte) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Upload(ctx, uint64(dst), src)
}

// Download fills dst from src, after the work so far. Nothing writes to dst
// once it has returned, even when ctx ended first.
func (s *Stream) Download(ctx context.Context, dst []byte, src device.Ptr) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Download(ctx, dst, uint64(src))
}

// Copy queues a copy between two ranges of device, managed or pinned memory,
// which must not overlap.
func (s *Stream) Copy(dst, src device.Ptr, size int) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Copy(uint64(dst), uint64(src), size)
}

// Fill queues stores of count copies of pattern, from dst on. It takes the
// pattern now, never waits, and can be captured. It is meant for short
// patterns: each word that differs from the one before costs a driver call.
func (s *Stream) Fill(dst device.Ptr, count int, pattern []byte) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Fill(uint64(dst), count, pattern)
}
