package mtx

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
)

// WriteSystem writes a system as AmgX does: a coordinate file with its blocks whole, and then the
// diagonal, RHS and Guess, if it has them. Entries that a block lacks are written as zeros. im is nil, or has the
// imaginary parts as ReadComplex returns them. It writes nothing unless the system is valid.
func WriteSystem(w io.Writer, re, im *System) error {
	s, err := inBlocks(w, re, im)
	if err != nil {
		return err
	}
	banner, b := exampleBanner, s.size
	if im != nil {
		banner = strings.Replace(banner, "real", "complex", 1)
	}
	line := fmt.Appendf(nil, "%s\n%%%%NVAMG %d %[2]d", banner, b)
	for k, has := range [...]bool{re.SeparateDiagonal, len(re.RHS) > 0, len(re.Guess) > 0} {
		if has {
			line = append(line, [...]string{" diagonal", " rhs", " solution"}[k]...)
		}
	}
	rows, cols := re.Matrix.Dims()
	out := bufio.NewWriterSize(w, writeBuffer)
	_, _ = fmt.Fprintf(out, "%s\n%d %d %d\n", line, rows, cols, len(s.values.re)) // Flush returns the first error
	for node := range len(s.offsets) - 1 {
		for k := int(s.offsets[node]) * b * b; k < int(s.offsets[node+1])*b*b; k++ {
			line = appendPlace(line[:0], int64(node*b+k/b%b), int64(int(s.columns[k/(b*b)])*b+k%b))
			line = appendValues(line, s.values.re, s.values.im, k)
			_, _ = out.Write(line)
		}
	}
	for part, v := range []complexValues{s.diagonal, s.rhs, s.guess} {
		if part > 0 && len(v.re) > 0 {
			_, _ = fmt.Fprintln(out, len(v.re))
		}
		for k := range v.re {
			line = appendValues(line[:0], v.re, v.im, k)
			_, _ = out.Write(line)
		}
	}
	return out.Flush()
}

// complexValues has no imaginary parts if it is real.
type complexValues struct{ re, im []float64 }

// A blockSystem is a System in block compressed sparse rows, as AmgX's files have it.
type blockSystem struct {
	size                         int
	offsets, columns             []int32
	values, diagonal, rhs, guess complexValues
}

// inBlocks checks what a writer was given, and puts it in blocks.
func inBlocks(w io.Writer, re, im *System) (*blockSystem, error) {
	if errs.Missing(w) || re == nil {
		return nil, errs.Invalid("the writer or the system is nil")
	}
	if err := checkSystem(re, cmp.Or(im, re)); err != nil {
		return nil, err
	}
	s := &blockSystem{size: cmp.Or(re.BlockSize, 1), offsets: []int32{0}}
	rows, _ := re.Matrix.Dims()
	offsets, columns := re.Matrix.Offsets(), re.Matrix.Columns()
	var row []int32
	for node := range rows / s.size {
		row = row[:0]
		for _, j := range columns[offsets[node*s.size]:offsets[(node+1)*s.size]] {
			j /= int32(s.size)
			if int(j) != node || !re.SeparateDiagonal {
				row = append(row, j)
			}
		}
		slices.Sort(row)
		s.columns = append(s.columns, slices.Compact(row)...)
		s.offsets = append(s.offsets, int32(len(s.columns)))
	}
	blocks := len(s.columns)
	if re.SeparateDiagonal {
		blocks += rows / s.size
	}
	if blocks > sparse.MaxSize/s.size/s.size {
		return nil, errs.Invalid("%d blocks of %d×%[2]d are over the limit of %d entries", blocks, s.size, sparse.MaxSize)
	}
	s.values.re, s.diagonal.re = s.scatter(re.Matrix, blocks)
	s.rhs.re, s.guess.re = re.RHS, re.Guess
	if im != nil {
		s.values.im, s.diagonal.im = s.scatter(im.Matrix, blocks)
		s.rhs.im, s.guess.im = im.RHS, im.Guess
	}
	return s, nil
}

// scatter returns the values of a in so many blocks: those of the pattern, and then those of a separate diagonal.
func (s *blockSystem) scatter(a *sparse.CSR, blocks int) (values, diagonal []float64) {
	b := s.size
	all := make([]float64, blocks*b*b)
	offsets, columns, given := a.Offsets(), a.Columns(), a.Values()
	for i := range len(offsets) - 1 {
		first, end := s.offsets[i/b], s.offsets[i/b+1]
		for k := offsets[i]; k < offsets[i+1]; k++ {
			block, listed := slices.BinarySearch(s.columns[first:end], columns[k]/int32(b))
			block += int(first)
			if !listed {
				block = len(s.columns) + i/b
			}
			all[(block*b+i%b)*b+int(columns[k])%b] = given[k]
		}
	}
	return all[:len(s.columns)*b*b], all[len(s.columns)*b*b:]
}

// checkSystem takes re twice if the system is real.
func checkSystem(re, im *System) error {
	rows, cols := re.Matrix.Dims()
	switch b := cmp.Or(re.BlockSize, 1); {
	case b < 1 || b > sparse.MaxSize/b || rows%b != 0 || cols%b != 0:
		return errs.Invalid("a %d×%d matrix does not divide into %d×%[3]d blocks", rows, cols, b)
	case re.SeparateDiagonal && rows != cols:
		return errs.Invalid("a %d×%d matrix is not square, so it cannot have a separate diagonal", rows, cols)
	case len(re.RHS) != 0 && len(re.RHS) != rows || len(re.Guess) != 0 && len(re.Guess) != cols:
		return errs.Invalid("a %d×%d matrix cannot have a right-hand side of %d values and a guess of %d", rows, cols, len(re.RHS), len(re.Guess))
	case !slices.Equal(re.Matrix.Offsets(), im.Matrix.Offsets()) || !slices.Equal(re.Matrix.Columns(), im.Matrix.Columns()) ||
		len(re.RHS) != len(im.RHS) || len(re.Guess) != len(im.Guess):
		return errs.Invalid("the imaginary parts do not have the pattern and the lengths of the real ones")
	}
	for k, v := range [...][]float64{re.RHS, im.RHS, re.Guess, im.Guess} {
		if err := (&Array{len(v), 1, v}).check(); err != nil {
			return fmt.Errorf("the %s: %w", [...]string{"right-hand side", "guess"}[k/2], err)
		}
	}
	return nil
}
