//go:build linux && cgo

package main

import "C"

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/sparse"
)

// vector lies in the resources' memory. It has its rank's rows in the caller's order, so it needs no distribution.
type vector struct {
	resident
	n, block int
	buffer   io.Closer // a *buffer.Buffer of the mode's type
	bytes    buffer.View[byte]
}

func (*vector) kind() (string, code) { return "vector", rcBadMode }

func newVector(o resident) (v *vector, err error) {
	v = &vector{resident: o, block: 1}
	if v.buffer, v.bytes, err = o.mode.vector.newBuffer(0, o.site); err == nil {
		o.r.vectors[v] = true
	}
	return v, err
}

func (v *vector) close() error {
	delete(v.r.vectors, v)
	return v.buffer.Close()
}

// len is the number of scalars.
func (v *vector) len() int { return v.n * v.block }

func checkVectorSize(n, block int) error {
	if n < 0 || block < 1 || n*block > sparse.MaxSize {
		return invalidf("a vector cannot have %d blocks of %d", n, block)
	}
	return nil
}

// resize does not keep the elements, unless it fails.
func (v *vector) resize(n, block int) error {
	if err := checkVectorSize(n, block); err != nil {
		return err
	}
	if n*block == v.len() {
		v.n, v.block = n, block
		return nil
	}
	next, bytes, err := v.mode.vector.newBuffer(n*block, v.site)
	if err != nil {
		return err
	}
	old := v.buffer
	v.n, v.block, v.buffer, v.bytes = n, block, next, bytes
	return old.Close()
}

func (v *vector) setBytes(n, block int, data []byte) error {
	if err := v.resize(n, block); err != nil {
		return err
	}
	return v.bytes.CopyFrom(ctx, data, v.stream)
}

// set takes the elements as widen has them.
func (v *vector) set(block int, parts []float64) error {
	return v.setBytes(len(parts)/v.mode.vector.parts()/block, block, narrow(v.mode.vector, parts))
}

func (v *vector) getBytes() ([]byte, error) {
	data := make([]byte, v.bytes.Len())
	return data, v.bytes.CopyTo(ctx, data, v.stream)
}

// get undoes set.
func (v *vector) get() ([]float64, error) {
	data, err := v.getBytes()
	return widen(v.mode.vector, data), err
}

// widened is get, into a new buffer. A vector in double precision stays on its device.
func (v *vector) widened() (*buffer.Buffer[float64], error) {
	if isSingle(v.mode.vector) {
		parts, err := v.get()
		if err != nil {
			return nil, err
		}
		return buffer.From(parts, v.stream, v.memory)
	}
	parts, err := buffer.Reinterpret[float64](buffer.Array[byte](v.bytes))
	if err != nil {
		return nil, err
	}
	return parts.Clone(v.stream, v.memory)
}

// setWidened undoes widened.
func (v *vector) setWidened(n, block int, from *buffer.Buffer[float64]) error {
	if isSingle(v.mode.vector) {
		parts := make([]float64, from.Len())
		if err := from.CopyTo(ctx, parts, v.stream); err != nil {
			return err
		}
		return v.set(block, parts)
	}
	bytes, err := buffer.Reinterpret[byte](buffer.Array[float64](from))
	if err = cmp.Or(err, v.resize(n, block)); err != nil {
		return err
	}
	return buffer.CopyAll(v.bytes, bytes, v.stream)
}

//export AMGX_vector_create
func AMGX_vector_create(out address, h handle, mode int32) code {
	return createResident(out, h, mode, newVector)
}

//export AMGX_vector_destroy
func AMGX_vector_destroy(h handle) code { return destroy(h, (*vector).close) }

//export AMGX_vector_upload
func AMGX_vector_upload(h handle, n, block int32, values address) code {
	return with(h, func(v *vector) error {
		n, block := int(n), int(block)
		if err := checkVectorSize(n, block); err != nil {
			return err
		}
		size := n * block * v.mode.vector.size()
		source, err := onCard[byte](v.r, values, size)
		switch {
		case err != nil:
			return err
		case source == nil:
			return v.setBytes(n, block, foreign.View[byte]("values", values, size))
		case v.isHost():
			data := make([]byte, size)
			if err := errors.Join(source.CopyTo(ctx, data, source.Stream()), source.Close()); err != nil {
				return err
			}
			return v.setBytes(n, block, data)
		}
		if err := v.resize(n, block); err != nil {
			return errors.Join(err, source.Close())
		}
		return copyOnCard(v.bytes, source, source, v.stream)
	})
}

//export AMGX_vector_download
func AMGX_vector_download(h handle, values address) code {
	return with(h, func(v *vector) error {
		if v.isHost() {
			data, err := v.bytes.Host(ctx)
			if err != nil {
				return err
			}
			return deliver(v.r, "values", values, data)
		}
		target, err := onCard[byte](v.r, values, v.bytes.Len())
		if err != nil {
			return err
		} else if target == nil {
			return v.bytes.CopyTo(ctx, foreign.Output[byte]("values", values, v.bytes.Len()), v.stream)
		}
		return copyOnCard(target, v.bytes, target, v.stream)
	})
}

//export AMGX_vector_set_zero
func AMGX_vector_set_zero(h handle, n, block int32) code {
	return with(h, func(v *vector) error {
		if err := v.resize(int(n), int(block)); err != nil {
			return err
		}
		return v.bytes.Fill(0, v.stream)
	})
}

//export AMGX_vector_set_random
func AMGX_vector_set_random(h handle, n int32) code {
	return with(h, func(v *vector) error {
		if err := v.resize(int(n), 1); err != nil {
			return err
		}
		parts := make([]float64, v.n*v.mode.vector.parts())
		for i := range parts {
			parts[i] = float64(rand.Float32()) // below 1 in either precision
		}
		return v.set(1, parts)
	})
}

//export AMGX_vector_get_size
func AMGX_vector_get_size(h handle, n, block address) code {
	return with(h, func(v *vector) error {
		setInt("n", n, v.n)
		setInt("block", block, v.block)
		return nil
	})
}

//export AMGX_vector_bind
func AMGX_vector_bind(h, a handle) code {
	return with(h, func(v *vector) error {
		_, err := beside[*matrix](v.resident, a)
		return err
	})
}

// vectorPair looks up two vectors beside o.
func vectorPair(o resident, first, second handle) (u, v *vector, err error) {
	u, err = beside[*vector](o, first)
	v, other := beside[*vector](o, second)
	return u, v, cmp.Or(err, other)
}
