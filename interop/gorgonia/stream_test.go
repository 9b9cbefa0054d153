//go:build linux && cgo

package gorgonia_test

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"gorgonia.org/cu"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/interop/gorgonia"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestKernelFromCuRunsInOrderOnEveryKindOfStream(t *testing.T) {
	d := card(t)
	r := tightPool(t, d)
	c := newContext(t, r)
	var module cu.Module
	require.NoError(t, c.Do(func() (err error) { module, err = cu.LoadData(doublePTX); return err }))
	defer func() { require.NoError(t, c.Do(module.Unload)) }()
	twice, err := c.ModuleFunction(module, "twice")
	require.NoError(t, err)

	run := func(s *stream.Stream) error {
		b, err := buffer.New[uint32](n, s, r)
		require.NoError(t, err)
		require.NoError(t, b.Fill(21, s))
		require.NoError(t, gorgonia.Use(s, func(s cu.Stream, p []cu.DevicePtr) error {
			runtime.GC() // the default streams' handles, 1 and 2, must not pass for pointers
			return twice.Launch(1, 1, 1, n, 1, 1, 0, s, []unsafe.Pointer{unsafe.Pointer(&p[0])})
		}, b))
		expect(t, cu.DevicePtr(b.Ptr()), 42, s)
		return b.Close()
	}
	require.NoError(t, run(testenv.Stream(t, d)))
	require.NoError(t, run(stream.Default(d)))
	require.NoError(t, stream.PerThread(d, run))
}

func TestLentMemoryIsNotReusedUnderTheWorkOfCu(t *testing.T) {
	d := card(t)
	r, home, other := tightPool(t, d), testenv.Stream(t, d), testenv.Stream(t, d)
	lenders := map[string]func() (stream.Memory, func() error){
		"buffer": func() (stream.Memory, func() error) {
			b, err := buffer.New[byte](whole, home, r)
			require.NoError(t, err)
			return b, b.Close
		},
		"block": func() (stream.Memory, func() error) {
			b := testenv.Allocate(t, r, whole, home)
			require.NoError(t, other.Wait(home))
			return gorgonia.Block(r, b), func() error { return r.Free(b, home) }
		},
	}
	for name, lend := range lenders {
		m, free := lend()
		require.NoError(t, gorgonia.Use(other, fillWith(1), m), name)
		require.NoError(t, free(), name)
		require.Error(t, gorgonia.Use(other, fillWith(1), m), "%s after its free", name)

		next := testenv.Allocate(t, r, whole, home)
		testenv.Paint(t, next, 2, home)
		testenv.Sync(t, home, other)
		testenv.Expect(t, next, 2, home)
		testenv.Free(t, r, home, next)
	}
}

// This shows that the other tests would notice a missing wait.
func TestStandInReportsMemoryThatWasNotDeclared(t *testing.T) {
	needStandIn(t)
	d := card(t)
	r, home, other := tightPool(t, d), testenv.Stream(t, d), testenv.Stream(t, d)
	b := testenv.Allocate(t, r, whole, home)
	require.NoError(t, gorgonia.Use(other, func(s cu.Stream, _ []cu.DevicePtr) error {
		return cu.MemsetD32Async(cu.DevicePtr(b.Ptr), 1, n, s)
	}))
	testenv.Free(t, r, home, b)
	b = testenv.Allocate(t, r, whole, home)
	testenv.Paint(t, b, 2, home)
	testenv.Sync(t, home, other)
	testenv.Free(t, r, home, b)
	found := behind.Findings()
	require.Len(t, found, 1)
	require.ErrorIs(t, found[0], sim.ErrRace)
}

func TestWeirWorksOnTheStreamAndMemoryOfCu(t *testing.T) {
	d := card(t)
	c := newContext(t, mr.NewDevice(d))
	var theirs cu.Stream
	var p cu.DevicePtr
	require.NoError(t, c.Do(func() error {
		var err1, err2 error
		theirs, err1 = cu.MakeStream(cu.NonBlocking)
		p, err2 = cu.MemAlloc(size)
		return errors.Join(err1, err2)
	}))
	s, err := gorgonia.Borrow(d, theirs)
	require.NoError(t, err)
	c.MemsetD32Async(p, 7, n, theirs)
	require.NoError(t, c.Error())
	expect(t, p, 7, s)
	require.NoError(t, gorgonia.Use(s, func(lent cu.Stream, _ []cu.DevicePtr) error {
		require.Equal(t, theirs, lent)
		return nil
	}))
	require.NoError(t, s.Close())
	require.NoError(t, c.Do(func() error { return errors.Join(theirs.Destroy(), cu.MemFree(p)) }))

	s, err = gorgonia.Borrow(d, cu.NoStream)
	require.NoError(t, err)
	require.Same(t, stream.Default(d), s)
}

func TestStreamOfAnotherContextIsRefused(t *testing.T) {
	d := card(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := cu.Device(0).MakeContext(cu.SchedAuto)
	require.NoError(t, err)
	theirs, err := cu.MakeStream(cu.DefaultStream)
	require.NoError(t, err)

	_, err = gorgonia.Borrow(d, theirs)
	require.ErrorIs(t, err, device.ErrWrongDevice)
	require.NoError(t, gorgonia.Use(stream.Default(d), func(cu.Stream, []cu.DevicePtr) error {
		current, err := cu.CurrentContext()
		require.NotEqual(t, own.String(), current.String())
		return err
	}))
	current, err := cu.CurrentContext()
	require.NoError(t, err)
	require.Equal(t, own.String(), current.String(), "the thread's context is as it was")
	require.NoError(t, errors.Join(theirs.Destroy(), own.Destroy()))
}

func TestDevicesThatAreNoCardAreRefused(t *testing.T) {
	for _, d := range []*device.Device{testenv.Host(t), sim.Test(t, sim.Options{}).Device(0)} {
		require.ErrorIs(t, gorgonia.Use(stream.Default(d), fillWith(0)), device.ErrUnsupported)
		_, err := gorgonia.Borrow(d, cu.NoStream)
		require.ErrorIs(t, err, device.ErrUnsupported)
		_, err = gorgonia.NewContext(mr.NewDevice(d))
		require.ErrorIs(t, err, device.ErrUnsupported)
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	d := card(t)
	s := testenv.Stream(t, d)
	_, noDevice := gorgonia.Borrow(nil, cu.NoStream)
	_, noResource := gorgonia.NewContext(nil)
	_, nilPool := gorgonia.NewContext((*pool.Pool)(nil))
	for i, err := range []error{
		noDevice, noResource, nilPool,
		gorgonia.Use(nil, fillWith(0)),
		gorgonia.Use(new(stream.Stream), fillWith(0)),
		gorgonia.Use(s, nil),
		gorgonia.Use(s, fillWith(0), nil),
		gorgonia.Use(s, fillWith(0), (*buffer.Buffer[int])(nil)),
		gorgonia.Use(s, fillWith(0), gorgonia.Block(nil, mr.Block{})),
	} {
		require.ErrorIs(t, err, device.ErrInvalid, i)
	}
	_, err := gorgonia.NewContext(mr.NewHost(d))
	require.ErrorIs(t, err, device.ErrUnsupported)

	elsewhere, err := buffer.New[uint32](n, stream.Default(testenv.Host(t)), nil)
	require.ErrorIs(t, gorgonia.Use(s, fillWith(0), testenv.Keep(t, elsewhere, err)), device.ErrWrongDevice)
	require.NoError(t, s.Close())
	require.ErrorIs(t, gorgonia.Use(s, fillWith(0)), device.ErrClosed)
}
