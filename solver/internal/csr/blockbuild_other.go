//go:build !amd64

package csr

func (r *BlockAccumulator) multiply(targets []int32, left, right Strip, rows, _ int) {
	r.multiplyPlain(targets, left, right, rows)
}
