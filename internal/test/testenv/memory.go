package testenv

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Allocate returns a block, which the test must free.
func Allocate(t testing.TB, r mr.Resource, size int, s *stream.Stream) mr.Block {
	t.Helper()
	b, err := r.Allocate(size, s)
	require.NoError(t, err)
	return b
}

// Scratch returns a block of plain device memory, which is freed on s when the test ends.
func Scratch(t testing.TB, size int, s *stream.Stream) mr.Block {
	t.Helper()
	r := mr.NewDevice(s.Device())
	b := Allocate(t, r, size, s)
	t.Cleanup(func() { Free(t, r, s, b) })
	return b
}

// Free frees blocks.
func Free(t testing.TB, r mr.Resource, s *stream.Stream, blocks ...mr.Block) {
	t.Helper()
	for _, b := range blocks {
		require.NoError(t, r.Free(b, s))
	}
}

// painted is how much of a block Paint and Expect touch.
const painted = 4096

// Paint queues a write of one value to the start of a block.
func Paint(t testing.TB, b mr.Block, value byte, s *stream.Stream) {
	t.Helper()
	require.NoError(t, s.Fill(b.Ptr, min(b.Size, painted), []byte{value}))
}

// Expect waits for s, and checks what Paint wrote.
func Expect(t testing.TB, b mr.Block, value byte, s *stream.Stream) {
	t.Helper()
	got := make([]byte, min(b.Size, painted))
	require.NoError(t, s.Download(Context(t), got, b.Ptr))
	require.Equal(t, bytes.Repeat([]byte{value}, len(got)), got)
}

// Sync waits for streams.
func Sync(t testing.TB, streams ...*stream.Stream) {
	t.Helper()
	for _, s := range streams {
		require.NoError(t, s.Sync(Context(t)))
	}
}

// Context ends long after any test should have, so that a wait that can never
// finish fails its own test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Held checks that s cannot finish, as it waits for a stalled stream.
func Held(t testing.TB, s *stream.Stream) {
	t.Helper()
	m, err := s.Mark()
	require.NoError(t, err)
	for range 3 { // the simulator runs what it can after the first query
		passed, err := m.Passed()
		require.NoError(t, err)
		require.False(t, passed, "%v should be held back", s)
	}
}

// Blocks checks that fn is still running after a moment, calls release, and returns fn's error.
func Blocks(t testing.TB, fn func() error, release func()) error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- fn() }()
	select {
	case err := <-done:
		release()
		t.Fatalf("the call should have waited, but returned %v", err)
	case <-time.After(10 * time.Millisecond):
	}
	release()
	return <-done
}
