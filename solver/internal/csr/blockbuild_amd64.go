package csr

import "golang.org/x/sys/cpu"

// multiplyArgs is the operands of multiplyAVX2, which adds up to three rows of the right-hand blocks at a time.
type multiplyArgs struct {
	sums, left            *float64
	right                 [3]*float64 // rows past the last repeat it
	targets               []int32
	rows, inner, width    int // of the product's blocks; inner is how many of right are in use
	sumStride, leftStride int
}

// multiplyAVX2 checks no bounds. It reads up to three values past each block of right, and adds what they give to the padding of sums.
//
//go:noescape
func multiplyAVX2(m *multiplyArgs)

// multiply is multiplyPlain, given how many of the matrix's values follow right.
func (r *BlockAccumulator) multiply(targets []int32, left, right Strip, rows, following int) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA || following < 3 {
		r.multiplyPlain(targets, left, right, rows)
		return
	}
	m := multiplyArgs{sums: &r.sums[0], targets: targets, rows: r.block.Rows(), width: r.block.Cols(), sumStride: r.stride, leftStride: left.Stride}
	for p := 0; p < rows; p += len(m.right) {
		m.left, m.inner = &left.Values[p], min(len(m.right), rows-p)
		for q := range m.right {
			m.right[q] = &right.Values[min(p+q, rows-1)*right.Stride]
		}
		multiplyAVX2(&m)
	}
}
