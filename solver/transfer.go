package solver

import (
	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// vector is the caller's b or x.
type vector interface {
	// load copies it to v, and returns its largest magnitude.
	load(e *local.Env, name string, v ops.Vec) float64
	store(e *local.Env, v ops.Vec)
}

func checkLen(e *local.Env, name string, got, rows int) {
	if got != rows {
		e.Fail(invalidf("%s has %d elements, and the matrix %d rows", name, got, rows))
	}
}

type hostVector []float64

func (h hostVector) load(e *local.Env, name string, v ops.Vec) float64 {
	checkLen(e, name, len(h), v.Len)
	e.Kernels.Upload(v.Ptr, hostmem.Bytes(h))
	largest := e.Amax(v)
	if !finite(largest) && !e.Failed() {
		e.Fail(invalidf("%s is not finite at element %d", name, firstNonFinite(h)))
	}
	return dist.Max(e, largest)
}

func (h hostVector) store(e *local.Env, v ops.Vec) { e.Kernels.Download(hostmem.Bytes(h), v.Ptr) }

type deviceVector struct{ *buffer.Buffer[float64] }

func (d deviceVector) load(e *local.Env, name string, v ops.Vec) float64 {
	from := use(e, name, d.Buffer)
	if !e.Failed() {
		checkLen(e, name, d.Len(), v.Len)
	}
	e.Kernels.Memcpy(v.Ptr, from, 8*v.Len)
	largest := e.Amax(v)
	if !finite(largest) {
		e.Fail(invalidf("%s has an element that is not finite", name))
	}
	return dist.Max(e, largest)
}

func (d deviceVector) store(e *local.Env, v ops.Vec) {
	e.Kernels.Memcpy(use(e, "x", d.Buffer), v.Ptr, 8*v.Len)
	wait(e)
}
