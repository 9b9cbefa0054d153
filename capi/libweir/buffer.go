//go:build linux && cgo

package main

import "C"

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/dlpack"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// noStream is WEIR_NO_STREAM.
const noStream rawStream = math.MaxUint

// array is a weir_buffer. It lasts until its handle and its exported tensors have all let go of it.
type array struct {
	*memory
	bytes  *buffer.Buffer[byte]
	layout dlpack.Layout
	users  atomic.Int64
}

// bufferInfo is weir_buffer_info.
type bufferInfo struct {
	data                 address
	bytes                int
	deviceType, deviceID int32
	dtype                dlpack.DataType
	readOnly, ndim       int32
	shape, strides       [64]int64
}

// newArray stores at out the handle of what build makes on a stream.
func newArray(out address, h handle, raw rawStream, build func(*array, *stream.Stream) error) status {
	return with(h, func(m *memory) error {
		place, a := result(out), &array{memory: m}
		m.countBuffers(1)
		defer func() {
			if *place == 0 {
				m.countBuffers(-1)
			}
		}()
		if err := foreign.OnStream(m.device, raw, func(s *stream.Stream) error { return build(a, s) }); err != nil {
			return errors.Join(err, a.bytes.Close())
		}
		a.users.Store(1)
		*place = foreign.NewHandle(a)
		return nil
	})
}

// release ends one user, whose work is on that stream.
func (a *array) release(raw rawStream) (err error) {
	if raw != noStream {
		err = foreign.OnStream(a.device, raw, a.bytes.UseOn)
	}
	if a.users.Add(-1) == 0 {
		err = errors.Join(err, a.bytes.Close())
		a.countBuffers(-1)
	}
	return err
}

// handOver orders the consumer's stream after the producer's. Memory that DLPack takes for the CPU's is waited for.
func (a *array) handOver(producer, consumer rawStream) error {
	if consumer == noStream {
		return nil
	}
	return foreign.OnStream(a.device, producer, func(from *stream.Stream) error {
		if a.layout.Kind == mr.Host || a.layout.Kind != mr.Device && consumer == 0 {
			return from.Sync(context.Background())
		}
		return foreign.OnStream(a.device, consumer, func(to *stream.Stream) error { return to.Wait(from) })
	})
}

func export(h handle, out address, form dlpack.Form, producer, consumer rawStream) status {
	return with(h, func(a *array) error {
		place := result(out)
		if err := a.handOver(producer, consumer); err != nil {
			return err
		}
		a.users.Add(1)
		t, err := dlpack.Lend(a.device, a.bytes.Ptr(), a.layout, form, func() { call(func() error { return a.release(consumer) }) })
		if err != nil {
			return errors.Join(err, a.release(noStream))
		}
		*place = t.Address
		return nil
	})
}

func importTensor(out address, h handle, t dlpack.Tensor, raw rawStream) status {
	return newArray(out, h, raw, func(a *array, s *stream.Stream) (err error) {
		a.bytes, a.layout, err = dlpack.Import[byte](t, s)
		return err
	})
}

//export weir_buffer_create
func weir_buffer_create(out address, h handle, code, bits, ndim int32, shape address, raw rawStream) status {
	return newArray(out, h, raw, func(a *array, s *stream.Stream) error {
		if min(code, bits, ndim) < 0 || max(code, bits, ndim) > math.MaxUint8 {
			return invalidf("there is no array of type code %d, %d bits and %d dimensions", code, bits, ndim)
		}
		a.layout = dlpack.Layout{
			Type:  dlpack.DataType{Code: uint8(code), Bits: uint8(bits), Lanes: 1},
			Shape: foreign.Copy[int64]("shape", shape, int(ndim)), Kind: a.stack.Space().Kind,
		}
		size, err := a.layout.Bytes()
		if err == nil {
			a.bytes, err = buffer.New[byte](size, s, a.stack)
		}
		return err
	})
}

//export weir_buffer_destroy
func weir_buffer_destroy(h handle, s rawStream) status {
	return call(func() error {
		a, found := foreign.Take[*array](h)
		if !found {
			return unknown(h)
		}
		return a.release(s)
	})
}

//export weir_buffer_describe
func weir_buffer_describe(h handle, out address) status {
	return with(h, func(a *array) error {
		l := a.layout
		deviceType, id := l.Device(a.device)
		info := bufferInfo{
			data: address(a.bytes.Ptr()), bytes: a.bytes.Len(), deviceType: int32(deviceType), deviceID: int32(id),
			dtype: l.Type, ndim: int32(len(l.Shape)),
		}
		if l.ReadOnly {
			info.readOnly = 1
		}
		copy(info.shape[:], l.Shape)
		copy(info.strides[:], l.Steps())
		*foreign.Result[bufferInfo]("info", out) = info
		return nil
	})
}

//export weir_buffer_export
func weir_buffer_export(h handle, out address, producer, consumer rawStream) status {
	return export(h, out, dlpack.Versioned, producer, consumer)
}

//export weir_buffer_export_legacy
func weir_buffer_export_legacy(h handle, out address, producer, consumer rawStream) status {
	return export(h, out, dlpack.Legacy, producer, consumer)
}

//export weir_buffer_import
func weir_buffer_import(out address, h handle, tensor address, s rawStream) status {
	return importTensor(out, h, dlpack.Tensor{Address: tensor, Form: dlpack.Versioned}, s)
}

//export weir_buffer_import_legacy
func weir_buffer_import_legacy(out address, h handle, tensor address, s rawStream) status {
	return importTensor(out, h, dlpack.Tensor{Address: tensor, Form: dlpack.Legacy}, s)
}
