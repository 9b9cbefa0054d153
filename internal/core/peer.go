package core

import (
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// SameDriver reports whether d and other are GPUs of one driver.
func (d *Device) SameDriver(other *Device) bool {
	return d.gpu != nil && other.gpu != nil && d.gpu.Driver() == other.gpu.Driver()
}

// CanAccessPeer reports whether EnablePeerAccess can work.
func (d *Device) CanAccessPeer(peer *Device) (bool, error) {
	for _, x := range [...]*Device{d, peer} {
		if err := x.Check(); err != nil {
			return false, err
		}
	}
	if d == peer || !d.SameDriver(peer) {
		return d == peer, nil
	}
	return d.gpu.CanAccessPeer(peer.gpu)
}

// EnablePeerAccess lets d's kernels use all of peer's memory.
func (d *Device) EnablePeerAccess(peer *Device) error {
	switch can, err := d.CanAccessPeer(peer); {
	case err != nil || d.Reaches(peer):
		return err
	case !can:
		return fmt.Errorf("%w: %s has no direct access to the memory of %s", errs.ErrUnsupported, d, peer)
	}
	const what = "calls of EnablePeerAccess"
	if err := peer.Retain(what); err != nil {
		return err
	}
	defer peer.Release(what)
	if err := d.gpu.EnablePeerAccess(peer.gpu); err != nil {
		return fmt.Errorf("giving %s access to %s: %w", d, peer, err)
	}
	d.peers.Store(peer, nil)
	return nil
}

// Reaches reports whether d's kernels may use owner's memory.
func (d *Device) Reaches(owner *Device) bool {
	if d == owner {
		return true
	}
	_, enabled := d.peers.Load(owner)
	return enabled
}

// CopyPeer is Copy between the device memory of any GPUs of the stream's driver.
// It needs no peer access, but can be captured only with it.
func (s *Stream) CopyPeer(dst uint64, to *Device, src uint64, from *Device, size int) error {
	d := s.dev
	if d.Reaches(to) && d.Reaches(from) {
		return s.Copy(dst, src, size)
	}
	for _, owner := range [...]*Device{to, from} {
		if err := owner.Check(); err != nil {
			return err
		}
		if !d.SameDriver(owner) {
			return fmt.Errorf("%w: %s is on %s, which cannot copy the memory of %s", errs.ErrWrongDevice, s, d, owner)
		}
	}
	if size <= 0 {
		return s.Copy(dst, src, size)
	}
	return s.Queue("a copy", NoCapture, func(h driver.Stream) error { return d.gpu.CopyPeer(dst, to.gpu, src, from.gpu, size, h) })
}
