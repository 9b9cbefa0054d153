package stress

// The actions of "buffers" that share memory: among graphs, GPUs and processes.

import (
	"errors"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/stream"
)

// replayGraphs captures two graphs of one pool, each of which fills a view by way of
// a temporary, and launches them on any streams.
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
		g, err := m.graphs.Capture(b.home, func() error { return m.relay(v, x, b.home) })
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

func (m *bufferMix) relay(v buffer.View[uint32], x uint32, s *stream.Stream) error {
	temporary, err := buffer.New[uint32](v.Len(), s, m.resource)
	if errors.Is(err, stream.ErrCapturing) || !m.served("making a temporary", err) {
		return v.Fill(x, s)
	}
	return errors.Join(temporary.Fill(x, s), buffer.CopyAll(v, temporary, s), temporary.Close())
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
