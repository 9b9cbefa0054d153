package work

import (
	"container/list"
	"io"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Scope owns blocks that share a lifetime. Scopes form a tree, and a block
// whose Free fails stays in it, so that closing any ancestor tries again.
type Scope struct {
	*Job
	parent   *Scope
	children list.List     // of *Scope, oldest first
	place    *list.Element // among the parent's
	blocks   []block
	closers  []io.Closer
	direct   bool // Make draws on Job.Device
	lazy     bool // see Lazy
}

type block struct {
	mr.Block
	owner mr.Resource
	host  bool // it came from Make
}

// Root returns a scope with no parent.
func (j *Job) Root() *Scope { return &Scope{Job: j} }

// Sub returns a scope that closes with s, or sooner.
func (s *Scope) Sub() *Scope {
	c := &Scope{Job: s.Job, parent: s, direct: s.direct}
	c.place = s.children.PushBack(c)
	return c
}

// Direct is Sub for the kernels of the host device, whose slices are device memory.
func (s *Scope) Direct() *Scope {
	c := s.Sub()
	c.direct = true
	return c
}

// Lazy is Sub for blocks of which much may never be touched. Other blocks of host memory are faulted in at once.
func (s *Scope) Lazy() *Scope {
	c := s.Sub()
	c.lazy = true
	return c
}

// Keep has s close c, as it would free a block.
func (s *Scope) Keep(c io.Closer) { s.closers = append(s.closers, c) }

// Clear frees all that s and its descendants hold, even after the job has
// failed, and reports whether it could. s can be used again.
func (s *Scope) Clear() bool {
	s.closers = slices.DeleteFunc(s.closers, func(c io.Closer) bool {
		err := c.Close()
		s.Fail(err)
		return err == nil
	})
	for at := s.children.Back(); at != nil; {
		child := at.Value.(*Scope)
		at = at.Prev()
		child.Close()
	}
	s.blocks = slices.DeleteFunc(s.blocks, func(b block) bool {
		if err := b.owner.Free(b.Block, s.streamFor(b.host)); err != nil {
			s.Fail(err)
			return false
		}
		s.live.Add(-int64(b.Size))
		return true
	})
	return len(s.closers)+s.children.Len()+len(s.blocks) == 0
}

// Close is Clear for a scope that will not be used again.
func (s *Scope) Close() {
	if s.Clear() && s.parent != nil {
		s.parent.children.Remove(s.place)
		s.parent = nil
	}
}

func (s *Scope) streamFor(host bool) *stream.Stream {
	if host {
		return s.HostStream
	}
	return s.Stream
}

// allocate is also where set-up notices that it has been cancelled.
func (s *Scope) allocate(r mr.Resource, size int, host bool) mr.Block {
	s.Fail(s.ctx.Err())
	if s.Failed() || size == 0 {
		return mr.Block{}
	}
	b, err := r.Allocate(size, s.streamFor(host))
	if err != nil {
		s.Fail(err)
		return mr.Block{}
	}
	s.blocks = append(s.blocks, block{b, r, host})
	s.peak.Store(max(s.peak.Load(), s.live.Add(int64(size))))
	if !s.lazy && size >= prefaultBytes && (host || s.Stream == s.HostStream) {
		s.Split((size+prefaultBytes-1)/prefaultBytes, prefaultBytes, func(_, lo, hi int) {
			hostmem.Prefault(uint64(b.Ptr)+uint64(lo*prefaultBytes), min(hi*prefaultBytes, size)-lo*prefaultBytes)
		})
	}
	return b
}

// prefaultBytes is the least that is worth a system call.
const prefaultBytes = 256 << 10

// DeviceBytes returns memory for kernels, with no contents yet.
func (s *Scope) DeviceBytes(size int) device.Ptr { return s.allocate(s.Device, size, false).Ptr }

// PinnedBytes returns a block of Job.Pinned.
func (s *Scope) PinnedBytes(size int) mr.Block { return s.allocate(s.Pinned, size, false) }

// Element is what the solver keeps in slices outside Go's heap.
type Element interface {
	~uint8 | ~bool | ~int16 | ~int32 | ~int64 | ~int | ~float32 | ~float64
}

// Make returns host memory for n values, with no contents yet.
func Make[T Element](s *Scope, n int) []T {
	r := s.Host
	if s.direct {
		r = s.Device
	}
	b := s.allocate(r, n*hostmem.SizeOf[T](), true)
	if b.Size == 0 {
		return nil
	}
	if _, err := mr.HostBytes(s.ctx, r, b, s.HostStream); err != nil {
		s.Fail(err)
		return nil
	}
	return hostmem.Slice[T](uint64(b.Ptr), n)
}

// Filled returns host memory for n copies of v.
func Filled[T Element](s *Scope, n int, v T) []T {
	out := Make[T](s, n)
	s.Split(n, 1, func(_, lo, hi int) {
		part := out[lo:hi]
		for i := range part {
			part[i] = v
		}
	})
	return out
}

// Adopt moves the host block at p from another scope, or a descendant of that,
// into s, and reports whether there was one.
func (s *Scope) Adopt(from *Scope, p device.Ptr) bool {
	holder, i := from.find(p)
	if holder == nil {
		return false
	}
	b := holder.blocks[i]
	holder.blocks = slices.Delete(holder.blocks, i, i+1)
	s.blocks = append(s.blocks, b)
	return true
}

// Room returns the bytes of the host block at p, or zero if neither s nor a descendant has one.
func (s *Scope) Room(p device.Ptr) int {
	holder, i := s.find(p)
	if holder == nil {
		return 0
	}
	return holder.blocks[i].Size
}

// find returns the scope, s or a descendant, that has the host block at p, and the block's place there.
func (s *Scope) find(p device.Ptr) (holder *Scope, i int) {
	if i := slices.IndexFunc(s.blocks, func(b block) bool { return b.host && b.Ptr == p }); i >= 0 {
		return s, i
	}
	for at := s.children.Front(); at != nil && holder == nil; at = at.Next() {
		holder, i = at.Value.(*Scope).find(p)
	}
	return holder, i
}
