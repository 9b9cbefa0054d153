package stress

// A random program on buffers of every kind, beside a copy of each on the host.

import (
	"errors"
	"slices"
	"sync"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

const (
	maxLen     = 2048 // elements in a buffer
	maxBuffers = 24   // of each goroutine
	// spillRoom is what the spilled buffers get of the device, and of pinned memory.
	spillRoom = 4 * 4 * maxLen
)

type bufferKind int

const (
	plain bufferKind = iota
	growable
	wrapped
	spillable
	bufferKinds
)

// A mirror is a buffer that holds want once the work on home has finished.
type mirror struct {
	*buffer.Buffer[uint32]
	kind bufferKind
	want []uint32
	home *stream.Stream
}

// A bufferMix is one goroutine's program.
type bufferMix struct {
	*worker
	onPeer   mr.Resource
	spiller  *buffer.Spiller // nil if the resource's memory is not the device's
	streams  [4]*stream.Stream
	mirrors  []*mirror
	copies   []*mirror // in pinned memory, and not yet looked at
	releases sync.WaitGroup
	graphs   stream.GraphPool
}

// Each action is given a buffer. One that is refused must leave it as it was.
var bufferActions = []func(*bufferMix, *mirror){
	(*bufferMix).replace, (*bufferMix).replace, (*bufferMix).fillView, (*bufferMix).copyView, (*bufferMix).copyRows,
	(*bufferMix).resize, (*bufferMix).handOver, (*bufferMix).download, (*bufferMix).download,
	(*bufferMix).replayGraphs, (*bufferMix).visitPeer, (*bufferMix).export,
}

// buffers runs two goroutines, which share a spiller with little room.
func buffers(t *trial) {
	spiller, closeSpiller := t.newSpiller()
	defer closeSpiller()
	var onPeer *pool.Pool
	if t.Peer != nil {
		var err error
		onPeer, err = pool.New(mr.NewDevice(t.Peer), pool.Options{})
		t.ok("making a pool on the second GPU", err)
		defer t.close("a pool", onPeer)
	}
	t.spawn(2, func(w *worker) {
		m := &bufferMix{worker: w, onPeer: onPeer, spiller: spiller}
		for i := range m.streams {
			m.streams[i] = m.newStream()
			defer m.close("a stream", m.streams[i])
		}
		for m.next() {
			if len(m.mirrors) < maxBuffers/4 || len(m.mirrors) < maxBuffers && m.oneIn(4) {
				m.add()
			} else {
				bufferActions[m.IntN(len(bufferActions))](m, m.anyMirror())
			}
		}
		for _, b := range m.mirrors {
			m.download(b)
			m.close("a buffer", b)
		}
		m.review()
		for _, s := range m.streams {
			m.ok("waiting for a stream", s.Sync(m.ctx))
		}
		m.releases.Wait()
	})
}

func (t *trial) newSpiller() (spiller *buffer.Spiller, closeIt func()) {
	if t.resource.Space().Kind != mr.Device && !t.dev.Info().Host {
		return nil, func() {}
	}
	room, err := adapt.NewLimit(t.resource, adapt.LimitOptions{Max: spillRoom})
	t.ok("making a limit", err)
	pinned, err := adapt.NewLimit(mr.NewPinned(t.dev), adapt.LimitOptions{Max: spillRoom})
	t.ok("making a limit", err)
	spiller, err = buffer.NewSpiller(room, buffer.SpillOptions{Pinned: pinned})
	if !t.ok("making a spiller", err) {
		return nil, func() {}
	}
	return spiller, func() { t.ok("closing a spiller", errors.Join(spiller.Close(), room.Close(), pinned.Close())) }
}

func (m *bufferMix) anyStream() *stream.Stream { return m.streams[m.IntN(len(m.streams))] }

func (m *bufferMix) anyMirror() *mirror { return m.mirrors[m.IntN(len(m.mirrors))] }

func (m *bufferMix) anyLen() int { return 1 + m.IntN(1<<m.IntN(12)) }

// supported is served for a call that some resources cannot do.
func (m *bufferMix) supported(what string, err error) bool {
	return !errors.Is(err, device.ErrUnsupported) && m.served(what, err)
}

func (m *bufferMix) add() {
	b := &mirror{kind: bufferKind(m.IntN(int(bufferKinds))), want: make([]uint32, m.anyLen()), home: m.anyStream()}
	for i := range b.want {
		b.want[i] = m.Uint32()
	}
	var err error
	switch {
	case b.kind == growable:
		b.Buffer, err = buffer.NewGrowable[uint32](maxLen, b.home, m.resource)
	case b.kind == wrapped:
		b.Buffer, err = m.wrap(len(b.want), b.home)
	case b.kind == spillable && m.spiller != nil:
		b.Buffer, err = buffer.New[uint32](len(b.want), b.home, m.spiller)
	default:
		b.kind = plain
		b.Buffer, err = buffer.New[uint32](len(b.want), b.home, m.resource)
	}
	if !m.supported("making a buffer", err) {
		return
	}
	if !m.served("growing a buffer", b.Resize(len(b.want), b.home)) || !m.ok("uploading", b.CopyFrom(m.ctx, b.want, b.home)) {
		m.close("a buffer", b)
		return
	}
	if b.kind == spillable {
		m.ok("registering a buffer", m.spiller.Register(b.Buffer))
	}
	m.mirrors = append(m.mirrors, b)
}

// wrap plays another library, whose memory is aligned only to its elements.
func (m *bufferMix) wrap(n int, s *stream.Stream) (*buffer.Buffer[uint32], error) {
	theirs, err := m.resource.Allocate(4+4*n, s)
	if err != nil {
		return nil, err
	}
	m.releases.Add(1)
	release := func() {
		defer m.releases.Done()
		m.ok("freeing wrapped memory", m.resource.Free(theirs, s))
	}
	b, err := buffer.Wrap[uint32](theirs.Ptr+4, n, s, release)
	if err != nil {
		release()
	}
	return b, err
}

// replace closes a buffer under whatever work is still using it.
func (m *bufferMix) replace(b *mirror) {
	m.mirrors = slices.DeleteFunc(m.mirrors, func(other *mirror) bool { return other == b })
	m.close("a buffer", b)
	m.add()
}

func (m *bufferMix) moveTo(b *mirror, s *stream.Stream) {
	if m.ok("waiting for another stream", s.Wait(b.home)) {
		b.home = s
	}
}

func (m *bufferMix) handOver(b *mirror) { m.moveTo(b, m.anyStream()) }

// view returns n elements of b from a random place, and its part of want.
func (m *bufferMix) view(b *mirror, n int) (buffer.View[uint32], []uint32) {
	at := m.IntN(len(b.want) - n + 1)
	v, err := b.Slice(at, at+n)
	m.ok("slicing", err)
	return v, b.want[at : at+n]
}

func (m *bufferMix) anyView(b *mirror) (buffer.View[uint32], []uint32) {
	return m.view(b, 1+m.IntN(len(b.want)))
}

func setAll(want []uint32, x uint32) {
	for i := range want {
		want[i] = x
	}
}

// fillView fills a range as bytes.
func (m *bufferMix) fillView(b *mirror) {
	v, want := m.anyView(b)
	bytes, err := buffer.Reinterpret[byte](v)
	if x := byte(m.Uint32()); m.ok("reinterpreting", err) && m.served("filling a view", bytes.Fill(x, b.home)) {
		setAll(want, uint32(x)*0x01010101)
	}
}

// other returns a second buffer, moved to b's stream, or nil.
func (m *bufferMix) other(b *mirror) *mirror {
	other := m.anyMirror()
	if other == b {
		return nil
	}
	m.moveTo(other, b.home)
	return other
}

func (m *bufferMix) copyView(b *mirror) {
	if from := m.other(b); from != nil {
		n := 1 + m.IntN(min(len(b.want), len(from.want)))
		dst, want := m.view(b, n)
		src, values := m.view(from, n)
		if m.served("copying a view", buffer.CopyAll(dst, src, b.home)) {
			copy(want, values)
		}
	}
}

func (m *bufferMix) copyRows(b *mirror) {
	from := m.other(b)
	if from == nil {
		return
	}
	rows := 1 + m.IntN(min(len(b.want), len(from.want), 16))
	dstStride, srcStride := len(b.want)/rows, len(from.want)/rows
	cols := 1 + m.IntN(min(dstStride, srcStride))
	if m.served("copying rows", buffer.Copy2D(b.Buffer, dstStride, from.Buffer, srcStride, rows, cols, b.home)) {
		for r := range rows {
			copy(b.want[r*dstStride:], from.want[r*srcStride:][:cols])
		}
	}
}

func (m *bufferMix) resize(b *mirror) {
	old, n := len(b.want), m.anyLen()
	if b.kind == wrapped {
		n = min(n, b.Cap())
	}
	var at device.Ptr
	if b.kind == growable {
		at = b.Ptr()
	}
	if !m.served("resizing", b.Resize(n, b.home)) {
		return
	}
	if b.kind == growable && b.Ptr() != at {
		m.corrupted("a growable buffer moved from %#x to %#x", at, b.Ptr())
	}
	b.want = append(b.want, make([]uint32, max(n-old, 0))...)[:n]
	if n > old && !m.served("uploading", b.CopyFromAt(m.ctx, b.want[old:], old, b.home)) {
		b.want = b.want[:old]
		m.ok("shrinking", b.Resize(old, b.home))
	}
}

// download queues a comparison, and does not wait.
func (m *bufferMix) download(b *mirror) {
	if copied, err := b.Download(b.home, m.pinned); m.served("downloading", err) {
		m.copies = append(m.copies, &mirror{Buffer: copied, want: slices.Clone(b.want)})
	}
	if len(m.copies) == 16 {
		m.review()
	}
}

func (m *bufferMix) review() {
	for _, c := range slices.Backward(m.copies) {
		if got, err := c.Host(m.ctx); m.ok("reading a pinned buffer", err) {
			m.compareElements(got, c.want)
		}
		m.close("a pinned buffer", c)
	}
	m.copies = nil
}

func (t *trial) compareElements(got, want []uint32) {
	for i := range want {
		if got[i] != want[i] {
			t.corrupted("element %d of a buffer of %d read as %#x, but was written as %#x", i, len(want), got[i], want[i])
			return
		}
	}
}
