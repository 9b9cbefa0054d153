package core

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

// The driver makes no promise about when it has finished with pageable memory,
// so Go slices travel through a ring of pinned slots, made at first use. Small
// copies on one stream share a slot. A stream may fill only part of the ring,
// so that one that is stuck does not stop the others.
const (
	slotBytes      = 512 << 10
	slotCount      = 32
	slotsPerStream = 8
)

// copiesHold keeps the ring mapped under the host, even if the copy's stream closes.
const copiesHold = "copies in progress"

type staging struct {
	mu    sync.Mutex // guards all of it
	base  uint64
	slots [slotCount]slot
}

type slot struct {
	last Mark // after the latest copy to or from it
	used int
	busy bool // the host is at work on it
}

// piece is part of a busy slot.
type piece struct {
	slot *slot
	addr uint64
	size int
	mark Mark
}

// tryTake returns a piece for up to want bytes, or one with no slot.
func (r *staging) tryTake(s *Stream, want int) (piece, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.base == 0 {
		base, err := s.dev.backend.Alloc(driver.Pinned, slotBytes*slotCount)
		if err != nil {
			return piece{}, err
		}
		r.base = base
	}
	size, own, pick := min(want, slotBytes), 0, -1
	for i := range r.slots {
		sl := &r.slots[i]
		if !sl.busy && sl.last.Known() {
			*sl = slot{}
		}
		mine := sl.last.stream == s
		if mine {
			own++
		}
		if !sl.busy && (mine && sl.used+size <= slotBytes || pick < 0 && sl.used == 0) {
			pick = i
		}
	}
	if pick < 0 || r.slots[pick].used == 0 && own >= slotsPerStream {
		return piece{}, nil
	}
	sl := &r.slots[pick]
	p := piece{sl, r.base + uint64(pick*slotBytes+sl.used), size, sl.last}
	sl.busy, sl.used = true, sl.used+(size+255)&^255
	return p, nil
}

func (r *staging) take(ctx context.Context, s *Stream, want int) (p piece, err error) {
	err = Until(ctx, func() (_ bool, err error) {
		if p, err = r.tryTake(s, want); p.slot != nil || err != nil {
			return true, err
		}
		r.mu.Lock()
		slots := r.slots
		r.mu.Unlock()
		for _, sl := range slots {
			if _, err := sl.last.Passed(); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	return p, err
}

func (r *staging) release(p piece) {
	r.mu.Lock()
	p.slot.last, p.slot.busy = p.mark, false
	r.mu.Unlock()
}

// close needs every stream to have finished.
func (r *staging) close(d *Device) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.base == 0 {
		return nil
	}
	err := d.backend.Free(driver.Pinned, r.base, slotBytes*slotCount)
	if err == nil {
		r.base = 0
	}
	return err
}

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
// return, and waits only if the stream already has its share of the ring in flight.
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
		p, err := d.staging.take(ctx, s, len(src))
		if err != nil {
			return err
		}
		d.observeHost(p.addr, p.size, true)
		copy(hostmem.Slice[byte](p.addr, p.size), src)
		err = s.copyPiece(&p, dst, p.addr)
		d.staging.release(p)
		if err != nil {
			return err
		}
		src, dst = src[p.size:], dst+uint64(p.size)
	}
	return nil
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
			dst = dst[copy(dst, hostmem.Slice[byte](p.addr, p.size)):]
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
