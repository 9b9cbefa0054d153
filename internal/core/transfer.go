package core

// Copies between Go slices and the device, a piece at a time through staging.go's slots.

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/driver"
)

// copiesHold keeps the slots mapped under the host, even if the copy's stream closes.
const copiesHold = "copies in progress"

// copyPiece queues a copy to or from p, and marks p with it.
func (s *Stream) copyPiece(p *piece, dst, src uint64) error {
	return s.Queue("a copy", NoCapture, func(h driver.Stream) (err error) {
		if err = s.dev.backend.Copy(dst, src, p.size, h); err == nil {
			p.mark, err = s.markLocked()
		}
		return err
	})
}

// Upload copies src to the device in stream order. It has finished with src on
// return, and waits only for earlier copies of its own stream.
func (s *Stream) Upload(ctx context.Context, dst uint64, src []byte) error {
	d := s.dev
	if err := s.readyFor(ctx); err != nil {
		return err
	}
	if d.gpu == nil {
		return d.host.Access(dst, len(src), func(mem []byte) { copy(mem, src) })
	}
	if err := d.Retain(copiesHold); err != nil {
		return err
	}
	defer d.Release(copiesHold)
	for len(src) > 0 {
		size, err := s.uploadSome(ctx, dst, src)
		if err != nil {
			return err
		}
		src, dst = src[size:], dst+uint64(size)
	}
	return nil
}

// uploadThreads is how many pieces the host fills at once, since one thread copies more slowly than the bus.
// It is half a stream's quota of large slots, so that the other half can be on its way meanwhile.
const uploadThreads = 4

// uploadSome queues the start of src, and returns how many bytes that was. Waiting for
// a second slot while holding one could deadlock, so it waits only for the first.
func (s *Stream) uploadSome(ctx context.Context, dst uint64, src []byte) (size int, err error) {
	ring, pieces := &s.dev.staging, make([]piece, 0, uploadThreads)
	p, err := ring.take(ctx, s, len(src))
	for p.slot != nil {
		s.dev.observeHost(p.addr, p.size, true)
		pieces, size = append(pieces, p), size+p.size
		if size == len(src) || len(pieces) == uploadThreads {
			break
		}
		p, err = ring.takeIfReady(s, len(src)-size)
	}
	if len(pieces) == 1 {
		copy(pieces[0].bytes(), src)
	} else {
		fillTogether(pieces, src)
	}
	for _, p := range pieces {
		if err == nil {
			err = s.copyPiece(&p, dst, p.addr)
		}
		ring.release(p)
		dst += uint64(p.size)
	}
	return size, err
}

func fillTogether(pieces []piece, src []byte) {
	var copies sync.WaitGroup
	for _, p := range pieces {
		to, from := p.bytes(), src[:p.size]
		copies.Go(func() { copy(to, from) })
		src = src[p.size:]
	}
	copies.Wait()
}

// Download fills dst from the device in stream order. Nothing touches dst after
// it returns, even when it was cancelled.
func (s *Stream) Download(ctx context.Context, dst []byte, src uint64) error {
	d := s.dev
	if err := s.readyFor(ctx); err != nil {
		return err
	}
	if d.gpu == nil {
		return d.host.Access(src, len(dst), func(mem []byte) { copy(dst, mem) })
	}
	if err := d.Retain(copiesHold); err != nil {
		return err
	}
	defer d.Release(copiesHold)
	// The next piece is on its way while the host copies one out. Waiting for a
	// second slot while holding one could deadlock, so that is only tried.
	var p, next piece
	defer func() {
		for _, p := range [...]piece{p, next} {
			if p.slot != nil {
				d.staging.release(p)
			}
		}
	}()
	for len(dst) > 0 {
		var err error
		if p.slot == nil {
			next, err = d.staging.take(ctx, s, len(dst))
		} else if len(dst) > p.size {
			next, err = d.staging.tryTake(s, len(dst)-p.size)
		}
		if next.slot != nil {
			err = s.copyPiece(&next, next.addr, src)
			src += uint64(next.size)
		}
		if err != nil {
			return err
		}
		if p.slot != nil {
			if err := p.mark.Wait(ctx); err != nil {
				return err
			}
			d.observeHost(p.addr, p.size, false)
			dst = dst[copy(dst, p.bytes()):]
			d.staging.release(p)
		}
		p, next = next, piece{}
	}
	return nil
}

func (s *Stream) readyFor(ctx context.Context) error {
	if err := Cancelled(ctx); err != nil {
		return err
	}
	return s.Ready(s.dev)
}
