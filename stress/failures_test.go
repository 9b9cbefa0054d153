package stress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// A job is a program that stops at its first error, and can be run again on the same stack.
type job struct {
	device *device.Device
	spec   string
	stack  *stack.Stack
	open   []io.Closer
	err    error
}

// do makes a call, unless an earlier one has failed.
func (j *job) do(call func() error) {
	if j.err == nil {
		j.err = call()
	}
}

// own is do for a constructor.
func own[T io.Closer](j *job, construct func() (T, error)) (v T) {
	j.do(func() (err error) {
		if v, err = construct(); err == nil {
			j.open = append(j.open, v)
		}
		return err
	})
	return v
}

// close tries a second time, which has to work, if the first fails.
func (j *job) close(t *testing.T, c io.Closer) {
	if err := c.Close(); err != nil {
		j.err = errors.Join(j.err, err)
		require.NoError(t, c.Close())
	}
}

// run grows the stack, reuses a block across streams, shares one, launches a
// graph, frees on a closed stream and trims.
func (j *job) run(t *testing.T) error {
	ctx, want := context.Background(), []int32{1, 2, 3}
	j.err, j.open = nil, nil
	if j.stack == nil {
		if j.stack, j.err = stack.Build(j.device, j.spec); j.err != nil {
			j.stack = nil
		}
	}
	a := own(j, func() (*stream.Stream, error) { return stream.New(j.device) })
	b := own(j, func() (*stream.Stream, error) { return stream.New(j.device, stream.Blocking()) })
	small := own(j, func() (*buffer.Buffer[int32], error) { return buffer.From(want, a, j.stack) })
	large := own(j, func() (*buffer.Buffer[byte], error) { return buffer.New[byte](j.large(), a, j.stack) })
	j.do(func() error { return large.Set(0, 1, a) })
	j.do(large.Close)
	large = own(j, func() (*buffer.Buffer[byte], error) { return buffer.New[byte](j.large(), b, j.stack) })
	j.do(func() error { return large.Set(0, 2, b) })
	graph := own(j, func() (*stream.Graph, error) { return a.Capture(func() error { return small.Set(1, 7, a) }) })
	j.do(func() error { return graph.Launch(b) })
	clone := own(j, func() (*buffer.Buffer[int32], error) { return small.Clone(b, nil) })
	j.do(a.Close)
	j.do(graph.Close)
	j.do(small.Close)
	j.do(func() error {
		if r, ok := mr.As[mr.Trimmer](j.stack); ok {
			_, err := r.Trim(0)
			return err
		}
		return nil
	})
	got := make([]int32, len(want))
	j.do(func() error { return clone.CopyTo(ctx, got, b) })
	if j.err == nil {
		require.Equal(t, []int32{1, 7, 3}, got)
	}
	for _, c := range slices.Backward(j.open) {
		j.close(t, c)
	}
	return j.err
}

// large is past a page, unless the stack would touch every byte.
func (j *job) large() int {
	if strings.HasPrefix(j.spec, "guard") {
		return 4 << 10
	}
	return 3 << 20
}

func TestLongFailingEachDriverCallGivesAnErrorAndNoLeakAndTheNextTryWorks(t *testing.T) {
	specs := []string{
		"pool(initial=1MiB)", "arena > async", "binning > pool > virtual",
		"arena", "pool > async", "device", "async", "pool > pool", "guard > pool", "track > limit(max=1GiB) > arena > virtual",
	}
	for _, spec := range specs[:testenv.Rounds(3, len(specs))] {
		t.Run(spec, func(t *testing.T) {
			calls := 0
			for failCall(t, spec, calls+1) {
				calls++
			}
			require.Greater(t, calls, 100)
			t.Logf("%d calls", calls)
		})
	}
}

// failCall reports whether the job makes k calls.
func failCall(t *testing.T, spec string, k int) bool {
	g, err := sim.New(sim.Options{})
	require.NoError(t, err)
	j, where := &job{device: g.Device(0), spec: spec}, fmt.Sprintf("call %d", k)
	fired := g.FailCall(k)
	err = j.run(t)
	if !fired() {
		require.NoError(t, err)
		j.close(t, j.stack)
		j.stack, err = nil, j.err
	}
	made := fired()
	g.FailCall(0)
	_, _, late := j.device.Memory() // a failure in tidying up after one call is reported by the next
	if err = errors.Join(err, late); err != nil {
		require.True(t, made, "%s: %v", where, err)
		require.ErrorContains(t, err, "CUDA_ERROR_UNKNOWN", where)
		require.NotErrorIs(t, err, device.ErrLost, where)
	} else if made {
		t.Logf("%s was made good by a second try", where)
	}
	require.NoError(t, j.run(t), where)
	require.NoError(t, j.stack.Close(), where)
	require.Zero(t, j.device.Stats().Bytes, where)
	require.NoError(t, g.Close(), where)
	return made
}
