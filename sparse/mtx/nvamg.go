package mtx

import "github.com/weir/weir/sparse"

// AmgX's older format has the banner %%MatrixNVAMG, and counts in blocks:
//
//	rows columns blocks height width diagonal   the last is 1 if the diagonal comes apart
//	i j a₁₁ a₁₂ …                               for each block, by rows
//	d₁₁ d₁₂ …                                   the diagonal blocks, if they come apart
//	n b₁ … bₙ                                   the right-hand side, if any
//	n x₁ … xₙ                                   the first guess, if any; n may be 0

// readBlockSize takes the last three numbers of such a size line, and turns the first three into scalars.
func (h *header) readBlockSize(s *scanner) error {
	var numbers [3]int
	for k, what := range [...]string{"block height", "block width", "flag for a separate diagonal"} {
		var err error
		if numbers[k], err = s.whole("size line's " + what); err != nil {
			return err
		}
	}
	b, width, diagonal := numbers[0], numbers[1], numbers[2]
	switch {
	case b < 1 || b != width:
		return s.fail("the blocks are %d×%d, but must be square and not empty", b, width)
	case diagonal > 1:
		return s.fail("the flag for a separate diagonal is %d, not 0 or 1", diagonal)
	case max(h.rows, h.cols, b) > sparse.MaxSize/b || h.count > sparse.MaxSize/b/b:
		return s.fail("with %d×%d blocks the matrix is over the limit of %d rows, columns or entries", b, b, sparse.MaxSize)
	}
	*h = header{
		bannerLine: h.bannerLine, complex: h.complex, byBlocks: true, blockRows: b, blockCols: b, base: 1, hasDiagonal: diagonal == 1,
		rows: h.rows * b, cols: h.cols * b, count: h.count * b * b, sizeLine: h.sizeLine,
	}
	return nil
}

func (f *file) readBlocks(s *scanner) error {
	b := f.blockRows
	for len(f.entries) < f.count {
		if !s.nextLine() {
			return s.truncated(len(f.entries)/(b*b), f.count/(b*b), "blocks")
		}
		i, err := f.readIndex(s, "row", f.rows/b)
		if err != nil {
			return err
		}
		j, err := f.readIndex(s, "column", f.cols/b)
		if err != nil {
			return err
		}
		for k := range b * b {
			if !s.more() && !s.nextLine() {
				return s.truncated(k, b*b, "values of a block")
			}
			v, err := s.value()
			if err != nil {
				return err
			}
			f.entries = append(grow(f.entries, f.count), entry{i*int32(b) + int32(k/b), j*int32(b) + int32(k%b), v})
		}
		if err := s.endLine("the block's place and values"); err != nil {
			return err
		}
	}
	return nil
}

// readOptionalVector returns nil if the file has ended, or gives a length of 0.
func readOptionalVector(s *scanner, n int, what string) ([]float64, error) {
	if !s.more() && !s.nextLine() {
		return nil, nil
	}
	length, err := s.whole("length of the " + what)
	switch {
	case err != nil || length == 0:
		return nil, err
	case length != n:
		return nil, s.fail("the %s starts with its length, which must be %d, not %d", what, n, length)
	}
	return s.values(n, true, "values of the "+what)
}
