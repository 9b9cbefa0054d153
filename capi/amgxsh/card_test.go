//go:build linux && cgo

package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/stream"
)

// inC returns a copy of v in C's memory.
func inC[T any](t *testing.T, v ...T) address {
	p, err := cCopy(v)
	require.NoError(t, err)
	t.Cleanup(func() { cFree(p) })
	return p
}

// made returns the handle that a function creates.
func made(t *testing.T, create func(out address) code) handle {
	out := inC(t, handle(0))
	require.Equal(t, rcOK, create(out))
	return *foreign.At[handle]("out", out)
}

// The simulator's race detector fails the test unless each copy is ordered after the default stream's work.
func TestArraysMayBeOnTheCardInEitherMode(t *testing.T) {
	for name, mode := range map[string]int32{"dDDI": 0x2001, "hDDI": 0x2000} {
		t.Run(name, func(t *testing.T) {
			card := sim.Test(t, sim.Options{}).Device(0)
			openCard = func(int) (*device.Device, error) { return card, nil }
			defer func() { openCard = foreign.OpenCard }()
			var arrays []*buffer.Buffer[byte]
			onCard := func(data []byte) address {
				b, err := buffer.From(data, stream.Default(card), nil)
				require.NoError(t, err)
				arrays = append(arrays, b)
				return address(b.Ptr())
			}
			a, err := gallery.Poisson2D(5)
			require.NoError(t, err)
			want, rhs, nnz := slices.Repeat([]float64{1, 2, 3, 4, 5}, 5), make([]float64, 25), int32(a.Nonzeros())
			require.NoError(t, a.MulVec(rhs, want))

			text := inC(t, []byte("solver=CG, monitor_residual=1, tolerance=1e-10\x00")...)
			config := made(t, func(out address) code { return AMGX_config_create(out, text) })
			r := made(t, func(out address) code { return AMGX_resources_create_simple(out, config) })
			A := made(t, func(out address) code { return AMGX_matrix_create(out, r, mode) })
			b := made(t, func(out address) code { return AMGX_vector_create(out, r, mode) })
			x := made(t, func(out address) code { return AMGX_vector_create(out, r, mode) })
			s := made(t, func(out address) code { return AMGX_solver_create(out, r, mode, config) })
			answer, values, onHost := onCard(make([]byte, 200)), onCard(make([]byte, 8*nnz)), inC(t, make([]float64, 25)...)
			for i, c := range []code{
				AMGX_matrix_upload_all(A, 25, nnz, 1, 1, onCard(foreign.Reinterpret[byte](a.Offsets())), inC(t, a.Columns()...), onCard(foreign.Reinterpret[byte](a.Values())), 0),
				AMGX_vector_upload(b, 25, 1, onCard(foreign.Reinterpret[byte](rhs))),
				AMGX_vector_upload(x, 25, 1, onHost),
				AMGX_solver_setup(s, A),
				AMGX_solver_solve(s, b, x),
				AMGX_vector_download(x, answer),
				AMGX_matrix_vector_multiply(A, x, b),
				AMGX_vector_download(b, onHost),
				AMGX_matrix_download_all(A, inC(t, a.Offsets()...), inC(t, a.Columns()...), values, 0),
			} {
				require.Equal(t, rcOK, c, "call %d", i)
			}
			assert.InDeltaSlice(t, rhs, foreign.View[float64]("b", onHost, 25), 1e-9)
			for k, want := range [][]float64{want, a.Values()} {
				got := make([]float64, len(want))
				require.NoError(t, arrays[k].CopyTo(t.Context(), foreign.Reinterpret[byte](got), stream.Default(card)))
				assert.InDeltaSlice(t, want, got, 1e-9)
			}
			assert.Equal(t, rcBadParameters, AMGX_vector_upload(b, 1<<20, 1, answer), "the array is too short")
			for _, array := range arrays {
				require.NoError(t, array.Close())
			}
			assert.Equal(t, rcOK, AMGX_resources_destroy(r))
		})
	}
}
