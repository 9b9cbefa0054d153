package stream_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func counters(t *testing.T, n int, s *stream.Stream, r mr.Resource) *buffer.Buffer[int32] {
	t.Helper()
	b, err := buffer.From(make([]int32, n), s, r)
	return testenv.Keep(t, b, err)
}

func counted(t *testing.T, b *buffer.Buffer[int32], s *stream.Stream) []int32 {
	t.Helper()
	got := make([]int32, b.Len())
	require.NoError(t, b.CopyTo(testenv.Context(t), got, s))
	return got
}

// second is a program's own Memory, which embeds a buffer and stands for its second element.
type second struct{ *buffer.Buffer[int32] }

func (x second) Ptr() device.Ptr { return x.Buffer.Ptr() + 4 }

// third is another, which hides its buffer.
type third struct{ b *buffer.Buffer[int32] }

func (x third) Ptr() device.Ptr              { return x.b.Ptr() + 8 }
func (x third) UseOn(s *stream.Stream) error { return x.b.UseOn(s) }

func TestAViewOrAProgramsOwnMemoryIsAKernelsArgument(t *testing.T) {
	r := newRig(t)
	_, k := load(t, r.d, "increment")
	for i := range 3 {
		b := counters(t, 4, r.a, nil)
		last, err := b.Slice(3, 4)
		require.NoError(t, errors.Join(err, r.b.Wait(r.a), r.b.Launch(k, one, []any{second{b}, third{b}, last}[i])))
		want := make([]int32, 4)
		want[i+1] = 1
		require.Equal(t, want, counted(t, b, r.b))

		b = counters(t, 4, r.a, nil)
		last, err = b.Slice(3, 4)
		resume := r.Stall(r.b)
		require.NoError(t, errors.Join(err, r.b.Wait(r.a), r.b.Launch(k, one, []any{second{b}, third{b}, last}[i])))
		require.NoError(t, testenv.Blocks(t, b.Close, resume), "plain device memory is freed once the kernel has run")
	}
}

func TestAKernelUsesAnotherGPUsBufferOnceItHasPeerAccess(t *testing.T) {
	r := newRig(t)
	far := testenv.Stream(t, r.Device(1))
	_, k := load(t, r.Device(1), "increment")
	b := counters(t, 1, r.a, nil)
	err := far.Launch(k, one, b)
	require.ErrorIs(t, err, device.ErrWrongDevice)
	require.ErrorContains(t, err, "launching increment: argument 1")
	require.NoError(t, errors.Join(r.Device(1).EnablePeerAccess(r.d), far.Wait(r.a), far.Launch(k, one, b), r.a.Wait(far)))
	require.Equal(t, []int32{1}, counted(t, b, r.a))
}

func TestALibrarysWorkIsDeclaredForLifetimes(t *testing.T) {
	r := newRig(t)
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	src, dst := counters(t, 2, r.a, testenv.Keep(t, p, err)), counters(t, 2, r.b, nil)
	require.NoError(t, errors.Join(src.Fill(7, r.a), r.b.Wait(r.a)))
	resume := r.Stall(r.b)
	require.NoError(t, r.b.UseWith(stream.Access{Reads: []stream.Memory{src}, Writes: []stream.Memory{dst}}, func(h uintptr) error {
		from := src.Ptr()
		require.ErrorIs(t, dst.Resize(100, r.b), device.ErrInUse)
		require.NoError(t, src.Close())
		require.Equal(t, 8, p.Stats().LiveBytes, "until the work is queued")
		return raw(r.d).Copy(uint64(dst.Ptr()), uint64(from), 8, driver.Stream(h))
	}))
	counters(t, 2, r.a, p)
	testenv.Held(t, r.a)
	resume()
	require.Equal(t, []int32{7, 7}, counted(t, dst, r.b))
}

func TestTheDetectorFollowsWhatALibraryDeclares(t *testing.T) {
	r := newRig(t)
	b, err := buffer.New[int32](4, r.a, nil)
	testenv.Keep(t, b, err)
	low, _ := b.Slice(0, 2)
	high, _ := b.Slice(2, 4)
	library := func(s *stream.Stream, a stream.Access) {
		require.NoError(t, s.UseWith(a, func(uintptr) error { return nil }))
	}
	library(r.a, stream.Access{Writes: []stream.Memory{low}})
	library(r.b, stream.Access{Writes: []stream.Memory{high}})
	require.NoError(t, errors.Join(r.a.Wait(r.b), refusal(b.Get(t.Context(), 3, r.a))))
	require.Empty(t, r.Findings(), "the halves are apart, and both count as written")

	require.NoError(t, low.Fill(1, r.a))
	library(r.b, stream.Access{Reads: []stream.Memory{low}})
	testenv.Sync(t, r.a, r.b)
	found := r.Findings()
	require.Len(t, found, 1)
	require.ErrorIs(t, found[0], sim.ErrRace)
}

func refusal[T any](_ T, err error) error { return err }

func TestMisuseOfUseWithAndHandleIsRefused(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, gone := testenv.Stream(t, d), testenv.Stream(t, d)
		open, closed := counters(t, 1, s, nil), counters(t, 1, s, nil)
		require.NoError(t, errors.Join(closed.Close(), gone.Close()))
		use := func(s *stream.Stream, m stream.Memory) error {
			return s.UseWith(stream.Access{Reads: []stream.Memory{open}, Writes: []stream.Memory{m}}, func(uintptr) error { panic("called") })
		}
		for want, errs := range map[error][]error{
			device.ErrInvalid: {
				use(s, nil), use(s, (*buffer.Buffer[int32])(nil)), use(s, buffer.View[int32]{}), use(nil, open),
				s.UseWith(stream.Access{}, nil), refusal((*stream.Stream)(nil).Handle()),
			},
			device.ErrClosed:      {use(s, closed), use(gone, open), refusal(gone.Handle())},
			device.ErrWrongDevice: {use(stream.Default(testenv.Host(t)), open)},
			device.ErrUnsupported: {stream.PerThread(d, func(s *stream.Stream) error { return refusal(s.Handle()) })},
		} {
			for i, err := range errs {
				require.ErrorIs(t, err, want, i)
			}
		}
		require.Panics(t, func() { _ = use(s, open) })
		require.NoError(t, open.Resize(2, s), "nothing is still held")
	})
}

func TestFreesAreFencedAtOnceOnAStreamWhoseHandleIsKept(t *testing.T) {
	r := newRig(t)
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	testenv.Keep(t, p, err)
	handle, err := r.a.Handle()
	require.NoError(t, err)
	require.NoError(t, r.a.Use(func(h uintptr) error { require.Equal(t, handle, h); return nil }))

	b := testenv.Allocate(t, p, 256, r.a)
	testenv.Sync(t, r.a) // so that, to Weir, the stream has no work left
	resume := r.Stall(r.a)
	require.NoError(t, errors.Join(raw(r.d).Set(uint64(b.Ptr), 0xEE, 1, b.Size, driver.Stream(handle)), p.Free(b, r.a)))
	b = testenv.Allocate(t, p, 256, r.b)
	testenv.Paint(t, b, 1, r.b)
	testenv.Held(t, r.b)
	resume()
	testenv.Expect(t, b, 1, r.b)
	testenv.Free(t, p, r.b, b)
}
