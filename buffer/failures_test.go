package buffer_test

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// A retrier makes each call of a program again if it fails, as a failed call has changed nothing.
type retrier struct {
	t    *testing.T
	open []io.Closer
}

func (r *retrier) do(call func() error) {
	r.t.Helper()
	if err := call(); err != nil {
		require.ErrorContains(r.t, err, "CUDA_ERROR_UNKNOWN")
		require.NoError(r.t, call(), "after %v", err)
	}
}

func get[T any](r *retrier, call func() (T, error)) (v T) {
	r.t.Helper()
	r.do(func() (err error) {
		v, err = call()
		return err
	})
	if c, ok := any(v).(io.Closer); ok {
		r.open = append(r.open, c)
	}
	return v
}

func (r *retrier) expect(want []int32, b *buffer.Buffer[int32], s *stream.Stream) {
	r.t.Helper()
	got := make([]int32, b.Len())
	r.do(func() error { return b.CopyTo(context.Background(), got, s) })
	require.Equal(r.t, want, got)
}

func (r *retrier) stream(d *device.Device) *stream.Stream {
	return get(r, func() (*stream.Stream, error) { return stream.New(d) })
}

func (r *retrier) stack(d *device.Device, spec string) *stack.Stack {
	return get(r, func() (*stack.Stack, error) { return stack.Build(d, spec) })
}

func (r *retrier) from(src []int32, s *stream.Stream, memory mr.Resource) *buffer.Buffer[int32] {
	return get(r, func() (*buffer.Buffer[int32], error) { return buffer.From(src, s, memory) })
}

var failingPrograms = map[string]func(*retrier, *sim.GPU){
	"spill": func(r *retrier, g *sim.GPU) {
		d := g.Device(0)
		s, memory, pinned := r.stream(d), r.stack(d, "pool(max=256)"), r.stack(d, "pool(max=256) > pinned")
		m := get(r, func() (*buffer.Spiller, error) { return buffer.NewSpiller(memory, buffer.SpillOptions{Pinned: pinned}) })
		var all []*buffer.Buffer[int32]
		for i := range 3 {
			all = append(all, r.from(count(i+1), s, m))
			r.do(func() error { return m.Register(all[i]) })
		}
		for _, i := range []int{1, 0, 2} {
			r.expect(count(i+1), all[i], s)
		}
	},
	"grow and move": func(r *retrier, g *sim.GPU) {
		d := g.Device(0)
		s, other, memory := r.stream(d), r.stream(d), r.stack(d, "pool > virtual")
		grown := get(r, func() (*buffer.Buffer[int32], error) { return buffer.NewGrowable[int32](1<<24, s, memory) })
		for _, b := range []*buffer.Buffer[int32]{grown, r.from(nil, s, memory)} {
			r.do(func() error { return b.Resize(2, s) })
			r.do(func() error { return b.CopyFrom(context.Background(), count(2), s) })
			r.do(func() error { return other.Wait(s) })
			r.do(func() error { return b.Reserve(1<<20, other) })
			r.expect(count(2), b, other)
		}
	},
	"wrap and detach": func(r *retrier, g *sim.GPU) {
		d := g.Device(0)
		s, other, memory := r.stream(d), r.stream(d), r.stack(d, "pool")
		own := r.from(count(3), s, memory)
		block := get(r, func() (mr.Block, error) { return own.Detach(other) })
		released := make(chan struct{})
		b := get(r, func() (*buffer.Buffer[int32], error) {
			return buffer.Wrap[int32](block.Ptr, 3, other, func() { close(released) })
		})
		r.expect(count(3), b, s)
		r.do(func() error { return b.Fill(1, s) })
		r.do(b.Close)
		<-released
		r.do(func() error { return memory.Free(block, other) })
	},
	"download from a peer": func(r *retrier, g *sim.GPU) {
		near, far := r.stream(g.Device(0)), r.stream(g.Device(1))
		b := r.from(count(4), near, nil)
		r.do(func() error { return buffer.Copy2D(slice(r.t, b, 1, 4), 2, b, 2, 2, 1, near) })
		r.do(func() error {
			return near.UseWith(stream.Access{Reads: []stream.Memory{b}}, func(uintptr) error { return nil })
		})
		r.do(func() error { return far.Wait(near) })
		pinned := r.stack(g.Device(1), "pool > pinned")
		copied := get(r, func() (*buffer.Buffer[int32], error) { return b.Download(far, pinned) })
		require.Equal(r.t, []int32{0, 0, 2, 2}, get(r, func() ([]int32, error) { return copied.Host(context.Background()) }))
	},
}

func TestFailingEachDriverCallLosesNothingAndTheCallThenWorks(t *testing.T) {
	for name, program := range failingPrograms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := 0
			defer func() { t.Logf("up to call %d", k) }()
			for made := true; made; {
				k++
				g, err := sim.New(sim.Options{Devices: 2})
				require.NoError(t, err)
				r, fired := &retrier{t: t}, g.FailCall(k)
				program(r, g)
				for _, c := range slices.Backward(r.open) {
					r.do(c.Close)
				}
				made = fired()
				g.FailCall(0)
				require.NoError(t, g.Close())
			}
			require.Greater(t, k, 50)
		})
	}
}
