package solver

import (
	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// vector is the caller's b or x.
type vector interface {
	// load copies it to v, and returns its largest magnitude.
	load(e method.Env, name string, v ops.Vec) float64
	store(e method.Env, v ops.Vec)
}

func checkLen(e method.Env, name string, got int, v ops.Vec) {
	if got != v.Len {
		e.Fail(invalidf("%s has %d elements, and the matrix %d rows", name, got, v.Len))
	}
}

type hostVector []float64

func (h hostVector) load(e method.Env, name string, v ops.Vec) float64 {
	checkLen(e, name, len(h), v)
	e.Upload(v.Ptr, hostmem.Bytes(h))
	largest := e.LocalMax(v)
	if !finite(largest) && !e.Failed() {
		e.Fail(invalidf("%s is not finite at element %d", name, firstNonFinite(h)))
	}
	return e.AllMax(largest)
}

func (h hostVector) store(e method.Env, v ops.Vec) { e.Download(hostmem.Bytes(h), v.Ptr) }

type deviceVector struct{ *buffer.Buffer[float64] }

func (d deviceVector) load(e method.Env, name string, v ops.Vec) float64 {
	from := use(e, name, d.Buffer)
	if !e.Failed() {
		checkLen(e, name, d.Len(), v)
	}
	e.Memcpy(v.Ptr, from, 8*v.Len)
	largest := e.LocalMax(v)
	if !finite(largest) {
		e.Fail(invalidf("%s has an element that is not finite", name))
	}
	return e.AllMax(largest)
}

func (d deviceVector) store(e method.Env, v ops.Vec) {
	e.Memcpy(use(e, "x", d.Buffer), v.Ptr, 8*v.Len)
	wait(e)
}
