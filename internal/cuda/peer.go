package cuda

// Peer access.
//
// cuCtxEnablePeerAccess opens only memory from cuMemAlloc. Mapped pages and the
// driver's pools each have a list of devices of their own. So a back end
// remembers its pages and pools, adds a new peer to each of them, and gives
// later ones all its peers from the start.

import (
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// maxPeers is the most devices that may use one device's memory.
const maxPeers = 63

// sharing is who may use a device's pages and pools.
type sharing struct {
	// granting is held to add a peer, and for reading while pages or pools come or go.
	granting sync.RWMutex
	peers    []uintptr

	mu    sync.Mutex // guards the rest while granting is shared
	pages map[uint64]page
	pools map[driver.Pool]struct{}
}

// A page is mapped, with others of one run, by a call of Map.
type page struct{ size, run uint64 }

func (s *sharing) addPages(addr uint64, size, pageSize int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at := 0; at < size; at += pageSize {
		s.pages[addr+uint64(at)] = page{uint64(pageSize), addr}
	}
}

func (s *sharing) dropPages(addr uint64, size, pageSize int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at := 0; at < size; at += pageSize {
		delete(s.pages, addr+uint64(at))
	}
}

func (s *sharing) notePool(p driver.Pool, live bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if live {
		s.pools[p] = struct{}{}
	} else {
		delete(s.pools, p)
	}
}

// runs lists the mapped ranges. None crosses from one reservation into another.
func (s *sharing) runs() (all []extent) {
	var run uint64
	for _, addr := range slices.Sorted(maps.Keys(s.pages)) {
		p := s.pages[addr]
		if last := len(all) - 1; last >= 0 && all[last].end == addr && p.run == run {
			all[last].end += p.size
		} else {
			all, run = append(all, extent{addr, addr + p.size}), p.run
		}
	}
	return all
}

// readWrite lists full access for this device, and then for each of peers.
func (b *Backend) readWrite(f *frame, peers []uintptr) uintptr {
	f.access[0] = AccessDesc{b.location(), AccessReadWrite}
	for i, peer := range peers {
		f.access[1+i] = AccessDesc{Location{LocationDevice, int32(peer)}, AccessReadWrite}
	}
	return hostmem.Addr(&f.access)
}

// sharePool opens a pool to peers, and remembers it for later ones. It needs granting.
func (b *Backend) sharePool(f *frame, p driver.Pool, peers []uintptr) error {
	if len(peers) > 0 {
		b.readWrite(f, peers)
		if err := b.call(f, MemPoolSetAccess, uintptr(p), hostmem.Addr(&f.access[1]), uintptr(len(peers))); err != nil {
			return err
		}
	}
	b.shared.notePool(p, true)
	return nil
}

// shareWith opens this device's pages and pools to another.
func (b *Backend) shareWith(device uintptr) error {
	s := &b.shared
	s.granting.Lock()
	defer s.granting.Unlock()
	if slices.Contains(s.peers, device) {
		return nil
	}
	if len(s.peers) == maxPeers {
		return errs.Invalid("%s has %d peers already", b.info.Name, maxPeers)
	}
	peers := append(slices.Clone(s.peers), device)
	return b.do(relaxed, func(f *frame) error {
		for _, r := range s.runs() {
			if err := b.call(f, MemSetAccess, uintptr(r.start), uintptr(r.end-r.start), b.readWrite(f, peers), uintptr(1+len(peers))); err != nil {
				return err
			}
		}
		for _, p := range slices.Sorted(maps.Keys(s.pools)) {
			if err := b.sharePool(f, p, peers); err != nil {
				return err
			}
		}
		s.peers = peers
		return nil
	})
}

// CanAccessPeer implements driver.GPU.
func (b *Backend) CanAccessPeer(peer driver.GPU) (bool, error) {
	other := peer.(*Backend)
	if other.context == b.context { // one card, opened twice
		return true, nil
	}
	can, err := produce[uint64](b, plain, DeviceCanAccessPeer, b.device, other.device)
	return can != 0, err
}

// EnablePeerAccess implements driver.GPU. Access is never turned off again:
// other libraries share the context, and may rely on it.
func (b *Backend) EnablePeerAccess(peer driver.GPU) error {
	other := peer.(*Backend)
	if other.context == b.context {
		return nil
	}
	err := b.do(relaxed, func(f *frame) error {
		if r := b.raw(f, CtxEnablePeerAccess, other.context, 0); r != PeerAccessAlreadyEnabled {
			return b.check(f, CtxEnablePeerAccess, r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return other.shareWith(b.device)
}

// CopyPeer implements driver.GPU. A plain copy cannot see another device's pages
// and pools until access is enabled.
func (b *Backend) CopyPeer(dst uint64, to driver.GPU, src uint64, from driver.GPU, size int, s driver.Stream) error {
	return b.run(plain, MemcpyPeerAsync, uintptr(dst), to.(*Backend).context, uintptr(src), from.(*Backend).context, uintptr(size), uintptr(s))
}
