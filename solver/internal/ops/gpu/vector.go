package gpu

import "github.com/weir/weir/solver/internal/ops"

func (k *kernels) Fill(x ops.Vec, v float64) { k.overItems("fill", x.Len).vecs(x).num(v).run() }

func (k *kernels) FillRandom(x ops.Vec, first int64, d ops.Vec) {
	k.overItems("fill_random", x.Len).vecs(x, d).word(uint64(first)).run()
}

func (k *kernels) Gather(z, x ops.Vec, index ops.Ints) {
	k.overItems("gather", index.Len).vecs(z, x).ints(index).run()
}

func (k *kernels) Axpby(z ops.Vec, a ops.Coef, x ops.Vec, b ops.Coef, y ops.Vec) {
	k.overItems("axpby", z.Len).vecs(z, x, y).coef(a).coef(b).run()
}

func (k *kernels) PointwiseMul(z ops.Vec, scale float64, d, x ops.Vec) {
	k.overItems("pointwise_mul", z.Len).vecs(z, d, x).num(scale).run()
}

func (k *kernels) Dot(dst ops.Scalar, x, y ops.Vec) { k.overItems("dot", x.Len).vecs(x, y).reduce(dst) }

func (k *kernels) AxpyDot(dst ops.Scalar, z ops.Vec, a ops.Coef, x, y ops.Vec) {
	k.overItems("axpy_dot", z.Len).vecs(z, x, y).coef(a).reduce(dst)
}

func (k *kernels) Asum(dst ops.Scalar, x ops.Vec) {
	k.overItems("asum", x.Len).vecs(x).reduce(dst)
}
func (k *kernels) Amax(dst ops.Scalar, x ops.Vec) {
	k.overItems("amax", x.Len).vecs(x).reduce(dst)
}
func (k *kernels) Reciprocal(dst ops.Scalar, d ops.Vec) {
	k.overItems("reciprocal", d.Len).vecs(d).reduce(dst)
}
