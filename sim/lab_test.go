package sim_test

import (
	"context"
	_ "embed"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

//go:embed testdata/mistakes.ptx
var mistakes string

// A lab is a simulator with two streams and a pool.
type lab struct {
	*sim.GPU
	t    testing.TB
	d    *device.Device
	a, b *stream.Stream
	pool *pool.Pool
}

func newLab(t testing.TB, o sim.Options) *lab {
	t.Helper()
	l := &lab{GPU: sim.Test(t, o), t: t}
	l.d = l.Device(0)
	l.a, l.b = testenv.Stream(t, l.d), testenv.Stream(t, l.d)
	p, err := pool.New(mr.NewDevice(l.d), pool.Options{Initial: 1 << 20})
	l.pool = testenv.Keep(t, p, err)
	t.Cleanup(l.settle)
	return l
}

func (l *lab) ok(err error) {
	if err != nil {
		l.t.Helper()
		l.t.Fatal(err)
	}
}

func (l *lab) sync(s *stream.Stream) { l.ok(s.Sync(l.t.Context())) }

// settle waits for both streams, so that tidying up after a mistake is not another.
func (l *lab) settle() {
	_, _ = l.a.Sync(context.Background()), l.b.Sync(context.Background()) // the device may be lost
}

func (l *lab) allocate(r mr.Resource, size int) mr.Block {
	block, err := r.Allocate(size, l.a)
	l.ok(err)
	return block
}

// keep allocates on a, for the rest of the test.
func (l *lab) keep(r mr.Resource, size int) mr.Block {
	block := l.allocate(r, size)
	l.t.Cleanup(func() {
		l.settle()
		l.ok(r.Free(block, l.a))
	})
	return block
}

func (l *lab) fill(block mr.Block, s *stream.Stream) { l.ok(s.Fill(block.Ptr, block.Size, []byte{0})) }

func (l *lab) kernel(name string) *device.Kernel {
	m, err := l.d.LoadPTX(mistakes)
	l.ok(err)
	k, err := m.Kernel(name)
	l.ok(err)
	return k
}

// finds requires one finding of a kind, or none if the kind is empty, and returns its text.
func (l *lab) finds(kind sim.Kind) string {
	l.t.Helper()
	found := l.Findings()
	if kind == "" {
		require.Empty(l.t, found)
		return ""
	}
	require.Len(l.t, found, 1)
	require.Equal(l.t, kind, found[0].Kind, found[0].Text)
	return found[0].Text
}
