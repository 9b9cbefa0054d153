package machine

// Peer access. As on real cards, enabling it for a context opens only the memory
// from cuMemAlloc. Mapped pages and pools have lists of their own.

import (
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// peerGroup is how many devices in a row are linked to each other, and to no others.
const peerGroup = 8

func linked(a, b *context) bool { return a.ordinal/peerGroup == b.ordinal/peerGroup }

func (c *call) canAccessPeer() cuda.Result {
	return c.onDevice(1, func(x *context) cuda.Result {
		return c.onDevice(2, func(peer *context) cuda.Result {
			if x != peer && linked(x, peer) {
				return put[int32](c, 0, 1)
			}
			return put[int32](c, 0, 0)
		})
	})
}

// liveContext returns the context that argument i names, or reports that there is none.
func (c *call) liveContext(i int) *context {
	if n := c.args[i] - contextBase; n < uintptr(len(c.contexts)) && c.contexts[n].retained > 0 && c.contexts[n].process == c.process {
		return c.contexts[n]
	}
	c.refuse(race.WrongContext, cuda.InvalidContext, "was given %#x, which is not a live context", c.args[i])
	return nil
}

func (c *call) enablePeerAccess() cuda.Result {
	x, peer := c.context, c.liveContext(0)
	switch {
	case peer == nil || peer == x:
		return cuda.InvalidContext
	case uint32(c.args[1]) != 0:
		return cuda.InvalidValue
	case !linked(x, peer):
		return cuda.PeerAccessUnsupported
	case peer.peers&x.bit() != 0:
		return cuda.PeerAccessAlreadyEnabled
	}
	peer.peers |= x.bit()
	for _, r := range c.regions.Each(span.All) {
		if r != nil && r.kind == plain && r.context == peer {
			r.devices |= x.bit()
		}
	}
	return cuda.Success
}

// accessList reads the CUmemAccessDescs in arguments i and i+1, which are about owner's memory.
func (c *call) accessList(i int, owner *context) (grant, revoke uint64, r cuda.Result) {
	if c.args[i] == 0 || c.args[i+1] == 0 || c.args[i+1] > MaxDevices {
		return 0, 0, cuda.InvalidValue
	}
	for _, desc := range hostmem.Slice[cuda.AccessDesc](c.word(i), int(c.args[i+1])) {
		switch x := c.located(desc.Location); {
		case x == nil || !linked(x, owner):
			return 0, 0, cuda.InvalidDevice
		case desc.Flags == cuda.AccessReadWrite:
			grant |= x.bit()
		case desc.Flags == 0:
			revoke |= x.bit()
		default:
			return 0, 0, cuda.NotSupported
		}
	}
	return grant, revoke, cuda.Success
}

func (c *call) poolSetAccess() cuda.Result {
	p := c.pools.find(c, 0)
	if p == nil {
		return cuda.InvalidHandle
	}
	grant, revoke, result := c.accessList(1, p.context)
	if result != cuda.Success {
		return result
	}
	p.peers = p.peers&^revoke | grant
	for _, r := range c.regions.Each(span.All) {
		if r != nil && r.pool == p && r.devices != 0 {
			r.devices = p.context.bit() | p.peers
		}
	}
	return cuda.Success
}

// openTo reports whether x's kernels may use r, once it exists.
func (r *region) openTo(x *context) bool {
	if r.kind == pooled {
		return r.context == x || r.pool.peers&x.bit() != 0
	}
	return r.devices&x.bit() != 0
}

// visible reports whether a plain copy in x can find r. The driver stages one for
// any memory from cuMemAlloc, but knows pages and pools only where they are open.
func (r *region) visible(x *context) bool {
	return r.openTo(x) || r.kind == plain && r.knows(x.process)
}

func (c *call) memcpyPeer() cuda.Result {
	s, r := c.streamForWork(5)
	if s == nil {
		return r
	}
	to, from, size := c.liveContext(1), c.liveContext(3), c.word(4)
	switch {
	case to == nil || from == nil:
		return cuda.InvalidContext
	case s.capture != nil:
		return c.spoil(s.capture, cuda.StreamCaptureUnsupported, "cannot be captured")
	}
	return c.submitCopy(s, to, from, oneRow(c.word(0), size), oneRow(c.word(2), size))
}
