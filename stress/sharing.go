package stress

// The actions of "buffers" that share memory: among graphs, GPUs and processes.

import (
	"errors"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/ipc"
	"github.com/weir/weir/stream"
)

// replayGraphs captures two graphs of one pool, each of which fills a view by way of
// temporaries on two branches, and launches them on any streams.
func (m *bufferMix) replayGraphs(b *mirror) {
	if m.dev.Info().Host {
		return
	}
	var launches []func()
	for _, b := range []*mirror{b, m.anyMirror()} {
		if b.kind == spillable { // which would take room from the other goroutine's
			continue
		}
		v, want := m.anyView(b)
		x := m.Uint32()
		g, err := m.graphs.Capture(b.home, func() error { return m.relayHalves(v, x, b.home) })
		if !m.ok("capturing", err) {
			continue
		}
		defer m.close("a graph", g)
		launches = append(launches, func() {
			m.handOver(b)
			m.ok("launching a graph", g.Launch(b.home))
			setAll(want, x)
		})
	}
	for i := range 2 * len(launches) {
		launches[i%len(launches)]()
	}
}

func (m *bufferMix) relayHalves(v buffer.View[uint32], x uint32, s *stream.Stream) error {
	side := m.anyStream()
	front, frontErr := v.Slice(0, v.Len()/2)
	back, backErr := v.Slice(v.Len()/2, v.Len())
	err := errors.Join(frontErr, backErr, s.Fork(side), m.relay(front, x, side))
	if m.oneIn(2) { // and then the second half may have the first's temporary
		err = errors.Join(err, s.Wait(side))
	}
	return errors.Join(err, m.relay(back, x, s))
}

func (m *bufferMix) relay(v buffer.View[uint32], x uint32, s *stream.Stream) error {
	temporary, err := buffer.New[uint32](v.Len(), s, m.resource)
	if errors.Is(err, stream.ErrCapturing) || !m.served("making a temporary", err) {
		return v.Fill(x, s)
	}
	return errors.Join(temporary.Fill(x, s), buffer.CopyAll(v, temporary, s), temporary.Close())
}

// export has the simulator's second process fill a view, between this one's uses of it.
func (m *bufferMix) export(b *mirror) {
	other := m.Simulator.DeviceIn(1, 0)
	if other == nil {
		return
	}
	v, want := m.anyView(b)
	x, err := ipc.Export(v, b.home)
	if !m.supported("exporting", err) {
		return
	}
	defer m.close("an export", x)
	away, err := stream.New(other)
	if !m.ok("making a stream", err) {
		return
	}
	defer m.close("a stream", away)
	theirs, event, err := ipc.Import[uint32](x.Handle(), away)
	if !m.ok("importing", err) {
		return
	}
	defer m.close("an import", theirs)
	setAll(want, m.Uint32())
	m.ok("filling an import", errors.Join(theirs.Fill(want[0], away), event.Record(away), x.Event().Wait(b.home)))
	m.download(b)
}

// visitPeer clones a buffer to the second GPU, and replaces it at once with a clone
// of that. Each source is closed before its copy has run.
func (m *bufferMix) visitPeer(b *mirror) {
	if m.Peer == nil {
		return
	}
	far, err := stream.New(m.Peer)
	if !m.ok("making a stream", err) {
		return
	}
	defer m.close("a stream", far)
	m.ok("waiting for another GPU", far.Wait(b.home))
	abroad, err := b.Clone(far, m.onPeer)
	if !m.served("cloning to another GPU", err) {
		return
	}
	defer m.close("a buffer", abroad)
	m.replace(b)
	back := &mirror{want: b.want, home: m.anyStream()}
	m.ok("waiting for another GPU", back.home.Wait(far))
	if back.Buffer, err = abroad.Clone(back.home, m.resource); m.served("cloning from another GPU", err) {
		m.download(back)
		m.close("a buffer", back)
	}
}
