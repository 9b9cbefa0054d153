package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/race"
)

func TestAGraphRunsItsWorkAtEachLaunchAndNotBefore(t *testing.T) {
	r := newRig(t, 0)
	s, side, host := r.stream(), r.stream(), r.pinned(3)
	g := r.capture(s, func() {
		r.copy(host+2, host+1, 1, s)
		r.order(side, s)
		r.copy(host+1, host, 1, side)
		r.order(s, side)
		r.fill(host, 1, 5, s)
	})
	for _, want := range [][]byte{{0, 0, 0}, {5, 0, 0}, {5, 5, 0}, {5, 5, 5}} {
		r.sync(side)
		require.Equal(t, want, bytesAt(host, 3))
		r.do(cuda.GraphLaunch, g, side)
	}
	r.do(cuda.GraphExecDestroy, g)
	r.found()
}

func TestCallsThatSpoilACaptureAreFindings(t *testing.T) {
	type setup struct {
		*rig
		s, other, before, graph, pool, managed uintptr
	}
	for name, spoil := range map[string]func(setup){
		"allocating":  func(c setup) { c.expect(cuda.StreamCaptureUnsupported, cuda.MemAlloc, c.out(), 256) },
		"querying":    func(c setup) { c.expect(cuda.StreamCaptureUnsupported, cuda.EventQuery, c.before) },
		"prefetching": func(c setup) { c.expect(cuda.StreamCaptureUnsupported, cuda.MemPrefetchAsync, c.managed, 8, 0, c.s) },
		"setting a pool's attribute": func(c setup) {
			c.expect(cuda.StreamCaptureUnsupported, cuda.MemPoolSetAttribute, c.pool, cuda.PoolReleaseThreshold, c.out())
		},
		"a graph": func(c setup) { c.expect(cuda.StreamCaptureUnsupported, cuda.GraphLaunch, c.graph, c.s) },
		"graph memory": func(c setup) {
			c.expect(cuda.StreamCaptureUnsupported, cuda.MemAllocFromPoolAsync, c.out(), 8, c.pool, c.s)
		},
		"allocating on another thread": func(c setup) {
			require.Equal(t, cuda.StreamCaptureUnsupported, c.elsewhere(c.contexts[0], cuda.MemAlloc, c.out(), 256))
		},
		"ending on another thread": func(c setup) {
			require.Equal(t, cuda.StreamCaptureWrongThread, c.elsewhere(0, cuda.StreamEndCapture, c.s, c.out()))
		},
		"the legacy stream": func(c setup) {
			c.expect(cuda.StreamCaptureImplicit, cuda.StreamIsCapturing, legacy, c.out())
			c.found()
			c.expect(cuda.StreamCaptureImplicit, cuda.MemsetD8Async, c.managed, 0, 1, legacy)
		},
		"waiting for outside work": func(c setup) { c.expect(cuda.StreamCaptureIsolation, cuda.StreamWaitEvent, c.s, c.before, 0) },
		"querying its event, however relaxed": func(c setup) {
			c.do(cuda.ThreadExchangeStreamCaptureMode, ref(c.rig, uint32(cuda.CaptureModeRelaxed)))
			c.expect(cuda.CapturedEvent, cuda.EventQuery, c.record(c.s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			c := setup{rig: r, s: r.blocking(), other: r.stream(), pool: r.pool(), managed: r.get(cuda.MemAllocManaged, 8, cuda.AttachGlobal)}
			c.before, c.graph = r.record(c.other), r.capture(c.other, func() {})
			r.do(cuda.StreamBeginCapture, c.s, cuda.CaptureModeGlobal)
			spoil(c)
			r.found(race.SpoiledCapture)
			r.do(cuda.StreamIsCapturing, c.s, r.out())
			require.EqualValues(t, cuda.CaptureStatusInvalidated, r.result())
			r.expect(cuda.StreamCaptureInvalidated, cuda.MemsetD8Async, c.managed, 0, 1, c.s)
			r.expect(cuda.StreamCaptureInvalidated, cuda.StreamEndCapture, c.s, r.out())
			r.sync(c.s)
			r.do(cuda.MemFree, c.managed)
		})
	}
}

func TestAThreadLocalCaptureLeavesOtherAndRelaxedThreadsAlone(t *testing.T) {
	r := newRig(t, 0)
	s := r.stream()
	r.capture(s, func() {
		require.Equal(t, cuda.Success, r.elsewhere(r.contexts[0], cuda.MemAlloc, r.out(), 256))
		mode := ref(r, uint32(cuda.CaptureModeRelaxed))
		r.do(cuda.ThreadExchangeStreamCaptureMode, mode)
		r.fill(r.alloc(256), 1, 0, legacy) // s does not block it
		r.do(cuda.ThreadExchangeStreamCaptureMode, mode)
	})
	r.found()
}

func TestACaptureCannotEndWithAStreamStillForked(t *testing.T) {
	r := newRig(t, 0)
	s, side, x := r.stream(), r.stream(), r.alloc(1)
	r.do(cuda.StreamBeginCapture, s, cuda.CaptureModeThreadLocal)
	r.order(side, s)
	r.fill(x, 1, 0, side)
	const unjoined = 904
	r.expect(unjoined, cuda.StreamEndCapture, s, r.out())
	r.found(race.SpoiledCapture)
	r.sync(side)
}
