package gpu

import "github.com/weir/weir/solver/internal/ops"

// overVec starts the launch of a kernel that strides over the real numbers of x, from the module for its precision.
func (k *kernels) overVec(name string, x ops.Vec) *launch { return k.overItems(name, x.Len).of(x) }

// elementKernel names the kernels of an operation that differs for complex vectors.
type elementKernel struct{ real, c128, c64 string }

var (
	axpby = elementKernel{"axpby", "axpby_c128", "axpby_c64"}
	dot   = elementKernel{"dot", "dot_c128", "dot_c64"}
	asum  = elementKernel{"asum", "asum_c128", "asum_c64"}
	amax  = elementKernel{"amax", "amax_c128", "amax_c64"}
)

// overElements is overVec for such an operation.
func (k *kernels) overElements(names elementKernel, x ops.Vec) *launch {
	name := names.c128
	switch {
	case !x.Type.Complex():
		return k.overVec(names.real, x)
	case x.Type.Single():
		name = names.c64
	}
	l := k.overItems(name, x.Len/2)
	l.module = complexModule
	return l
}

func (k *kernels) Convert(z, x ops.Vec) {
	if z.Type.Single() {
		k.overItems("to_single", x.Len).of(z).vecs(z, x).run()
		return
	}
	k.overVec("to_double", x).vecs(z, x).run()
}

func (k *kernels) Fill(x ops.Vec, v float64) { k.overVec("fill", x).vecs(x).num(v).run() }

func (k *kernels) FillRandom(x ops.Vec, first int64, d ops.Vec) {
	k.overVec("fill_random", x).vecs(x, d).word(uint64(first)).run()
}

func (k *kernels) Gather(z, x ops.Vec, index ops.Ints) {
	k.overItems("gather", index.Len).of(x).vecs(z, x).ints(index).run()
}

func (k *kernels) Axpby(z ops.Vec, a ops.Coef, x ops.Vec, b ops.Coef, y ops.Vec) {
	k.overElements(axpby, z).vecs(z, x, y).coef(a).coef(b).run()
}

func (k *kernels) PointwiseMul(z ops.Vec, scale float64, d, x ops.Vec) {
	k.overVec("pointwise_mul", z).vecs(z, d, x).num(scale).run()
}

func (k *kernels) Dot(dst ops.Scalar, x, y ops.Vec) { k.overElements(dot, x).vecs(x, y).reduce(dst) }

func (k *kernels) AxpyDot(dst ops.Scalar, z ops.Vec, a ops.Coef, x, y ops.Vec) {
	if z.Type.Complex() {
		k.Axpby(z, ops.Const(1), z, a, x)
		k.Dot(dst, y, z)
		return
	}
	k.overVec("axpy_dot", z).vecs(z, x, y).coef(a).reduce(dst)
}

func (k *kernels) Asum(dst ops.Scalar, x ops.Vec) { k.overElements(asum, x).vecs(x).reduce(dst) }

func (k *kernels) Amax(dst ops.Scalar, x ops.Vec) { k.overElements(amax, x).vecs(x).reduce(dst) }

func (k *kernels) Clamp(s ops.Scalar, least, most float64) {
	k.overItems("clamp", 1).vecs(s.Vec()).num(least).num(most).run()
}

func (k *kernels) ToWeights(d ops.Vec, root bool) {
	k.overItems("to_weights", d.Len).vecs(d).flag(root).run()
}

func (k *kernels) Reciprocal(dst ops.Scalar, d ops.Vec) {
	k.overItems("reciprocal", d.Len).vecs(d).reduce(dst)
}
