package arrow_test

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	weirarrow "github.com/weir/weir/interop/arrow"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
)

const poolSize = 1 << 20

func fixedPool(t *testing.T, upstream mr.Resource) *pool.Pool {
	t.Helper()
	p, err := pool.New(upstream, pool.Options{Initial: poolSize, Max: poolSize})
	return testenv.Keep(t, p, err)
}

// allocator fails the test on any error, and on a buffer that is not released.
func allocator(t *testing.T, r mr.Resource) *weirarrow.Allocator {
	t.Helper()
	a, err := weirarrow.NewAllocator(r, weirarrow.AllocatorOptions{OnError: func(err error) { t.Error(err) }})
	return testenv.Keep(t, a, err)
}

// fromJSON returns an array that the caller releases.
func fromJSON(t *testing.T, mem memory.Allocator, typ arrow.DataType, text string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(mem, typ, strings.NewReader(text))
	require.NoError(t, err)
	return a
}

func TestArrowBuildsTheSameArraysAsOnGosHeap(t *testing.T) {
	typ := arrow.StructOf(
		arrow.Field{Name: "name", Type: arrow.BinaryTypes.String, Nullable: true},
		arrow.Field{Name: "sizes", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true},
		arrow.Field{Name: "open", Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
	text := "[" + strings.Repeat(`{"name": "weir", "sizes": [1, null, 3], "open": true}, null, {"open": false},`, 300) + "null]"
	want := fromJSON(t, memory.NewGoAllocator(), typ, text)
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		for _, base := range []mr.Resource{mr.NewPinned(d), mr.NewManaged(d), mr.NewHost(d)} {
			p := fixedPool(t, base)
			checked := memory.NewCheckedAllocator(allocator(t, p))
			for range 2 { // the second time, in used memory
				got := fromJSON(t, checked, typ, text)
				require.True(t, array.Equal(want, got))
				require.GreaterOrEqual(t, p.Stats().LiveBytes, checked.CurrentAlloc())
				require.Positive(t, checked.CurrentAlloc())
				got.Release()
			}
			checked.AssertSize(t, 0)
			require.Zero(t, p.Stats().LiveBytes)
		}
	})
}

func TestNewBytesAreZeroAndOldOnesKept(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		p := fixedPool(t, mr.NewPinned(d))
		a := allocator(t, p)
		var b []byte
		for _, size := range []int{1000, 600, 1000, 5000, 64, 0, 1, 4000} {
			kept := min(size, len(b))
			b = a.Reallocate(size, b)
			require.Equal(t, strings.Repeat("x", kept)+strings.Repeat("\x00", size-kept), string(b))
			require.Zero(t, uintptr(unsafe.Pointer(unsafe.SliceData(b)))%64)
			require.LessOrEqual(t, p.Stats().LiveBytes, 2*size)
			copy(b, bytes.Repeat([]byte("x"), size))
		}
		a.Free(b[:0])
		require.Zero(t, p.Stats().LiveBytes)
	})
}

func TestRefusedRequestIsReportedAndServedByGo(t *testing.T) {
	p := fixedPool(t, mr.NewHost(testenv.Host(t)))
	var heard []error
	a, err := weirarrow.NewAllocator(p, weirarrow.AllocatorOptions{OnError: func(err error) { heard = append(heard, err) }})
	require.NoError(t, err)
	b := a.Allocate(100)
	copy(b, "kept")
	require.NoError(t, a.Err())

	b = a.Reallocate(2*poolSize, b)
	require.Len(t, b, 2*poolSize)
	require.Equal(t, "kept", string(b[:4]))
	require.ErrorIs(t, a.Err(), mr.ErrOutOfMemory)
	a.Free(b)
	require.Equal(t, []error{a.Err()}, heard)

	require.NoError(t, a.Close())
	require.Len(t, a.Allocate(8), 8)
	require.ErrorIs(t, heard[1], device.ErrClosed)
}

func TestPanicInOnErrorMakesALimitHard(t *testing.T) {
	p := fixedPool(t, mr.NewHost(testenv.Host(t)))
	a, err := weirarrow.NewAllocator(p, weirarrow.AllocatorOptions{OnError: func(err error) { panic(err) }})
	b := testenv.Keep(t, a, err).Allocate(100)
	require.Panics(t, func() { a.Reallocate(2*poolSize, b) })
	require.Equal(t, 100, p.Stats().LiveBytes)
	a.Free(b)
}

func TestMisuseIsReportedAndChangesNothing(t *testing.T) {
	d := testenv.GPU(t)
	p := fixedPool(t, mr.NewPinned(d))
	var last error
	a, err := weirarrow.NewAllocator(p, weirarrow.AllocatorOptions{OnError: func(err error) { last = err }})
	b, gone := testenv.Keep(t, a, err).Allocate(100), a.Allocate(100)
	a.Free(gone)
	for _, bad := range [][]byte{gone, b[1:], make([]byte, 8)} {
		for _, misuse := range []func([]byte){a.Free, func(b []byte) { a.Reallocate(0, b) }} {
			last = nil
			misuse(bad)
			require.ErrorIs(t, last, mr.ErrInvalidFree)
		}
	}
	require.Nil(t, a.Allocate(-1))
	require.ErrorIs(t, last, device.ErrInvalid)
	require.Len(t, a.Reallocate(-1, b), 100)
	require.ErrorIs(t, a.Close(), device.ErrInUse)
	require.Equal(t, 100, p.Stats().LiveBytes)
	a.Free(b)

	for r, want := range map[mr.Resource]error{
		nil: device.ErrInvalid, (*pool.Pool)(nil): device.ErrInvalid, mr.NewPinned(nil): device.ErrInvalid,
		mr.NewDevice(d): device.ErrUnsupported,
	} {
		_, err = weirarrow.NewAllocator(r, weirarrow.AllocatorOptions{})
		require.ErrorIs(t, err, want)
	}
	for _, unmade := range []*weirarrow.Allocator{nil, {}} {
		b := unmade.Allocate(8)
		require.Len(t, b, 8)
		unmade.Free(b)
		require.NoError(t, unmade.Close())
	}
}

func TestGoroutinesShareAnAllocator(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := allocator(t, fixedPool(t, mr.NewPinned(d)))
		var group sync.WaitGroup
		for id := range byte(4) {
			group.Go(func() {
				want := bytes.Repeat([]byte{id + 1}, 300)
				for range 100 {
					b := a.Allocate(len(want))
					copy(b, want)
					b = a.Reallocate(1000, b)
					assert.Equal(t, want, b[:len(want)])
					a.Free(b)
				}
			})
		}
		group.Wait()
	})
}
