package mtx

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/internal/csr"
)

// AmgX's binary format is little-endian, has no padding, and counts in blocks, from 0:
//
//	binaryBanner, binaryHeader
//	int32     where each row starts, and then the number of blocks
//	int32     the column of each block
//	float64   the blocks by rows, the separate diagonal, b, and the first guess; a complex value is two
const binaryBanner = "%%NVAMGBinary\n"

type binaryHeader struct {
	HasMatrix, HasRHS, HasGuess, Format, HasDiagonal uint32
	BlockRows, BlockCols, Rows, Blocks               uint32
}

// The values of Format.
const (
	realCSR    = 0
	complexCSR = 16
)

func (h binaryHeader) check() error {
	b := int(h.BlockRows)
	switch {
	case h.HasMatrix == 1<<24:
		return badBinary("it is big-endian")
	case h.HasMatrix != 1 || max(h.HasRHS, h.HasGuess, h.HasDiagonal) > 1:
		return badBinary("its flags for the matrix, b, x and the diagonal are %d, %d, %d and %d, but must be 1 and then each 0 or 1", h.HasMatrix, h.HasRHS, h.HasGuess, h.HasDiagonal)
	case h.Format != realCSR && h.Format != complexCSR:
		return badBinary("its format is %d, not %d or %d for real or complex compressed rows", h.Format, realCSR, complexCSR)
	case b < 1 || h.BlockRows != h.BlockCols:
		return badBinary("the blocks are %d×%d, but must be square and not empty", b, h.BlockCols)
	case max(b, int(h.Rows)) > sparse.MaxSize/b || int(h.Blocks)+int(h.HasDiagonal)*int(h.Rows) > sparse.MaxSize/b/b:
		return badBinary("%d rows and %d blocks of %d×%[3]d are over the limit of %d rows or entries", h.Rows, h.Blocks, b, sparse.MaxSize)
	}
	return nil
}

func badBinary(format string, args ...any) error {
	return &ParseError{Reason: "AmgX's binary file: " + fmt.Sprintf(format, args...)}
}

// A binaryReader keeps its first error, after which it reads nothing.
type binaryReader struct {
	r         *bufio.Reader
	err       error
	complex   bool
	imaginary []float64 // in the order of the file
}

// readNumbers takes memory only for the numbers that are there.
func readNumbers[T int32 | float64 | binaryHeader](in *binaryReader, n int, what string) (all []T) {
	const chunk = 8192
	for len(all) < n && in.err == nil {
		all = grow(all, n)
		next := all[len(all):min(len(all)+chunk, cap(all))]
		in.err, all = binary.Read(in.r, binary.LittleEndian, next), all[:len(all)+len(next)]
		if errors.Is(in.err, io.EOF) || errors.Is(in.err, io.ErrUnexpectedEOF) {
			in.err = badBinary("it is truncated: it ends in the %s", what)
		}
	}
	return all
}

// skip passes over n numbers of the given size.
func (in *binaryReader) skip(n, size int, what string) {
	if in.err == nil {
		if _, in.err = in.r.Discard(n * size); errors.Is(in.err, io.EOF) || errors.Is(in.err, io.ErrUnexpectedEOF) {
			in.err = badBinary("it is truncated: it ends in the %s", what)
		}
	}
}

// values returns the real parts of n values.
func (in *binaryReader) values(n int, what string) []float64 {
	parts := 1
	if in.complex {
		parts = 2
	}
	all := readNumbers[float64](in, n*parts, what)
	if k := slices.IndexFunc(all, func(v float64) bool { return !csr.Finite(v) }); k >= 0 && in.err == nil {
		in.err = badBinary("value %d of the %s, counted from 0, is %v", k/parts, what, all[k])
	}
	if in.err != nil || !in.complex {
		return all
	}
	for k := range n {
		all[k], in.imaginary = all[2*k], append(in.imaginary, all[2*k+1])
	}
	return all[:n:n]
}

// parseBinary reads what follows the banner.
func parseBinary(r *bufio.Reader, d *dealer) (*file, error) {
	in := &binaryReader{r: r}
	h := readNumbers[binaryHeader](in, 1, "header")[0]
	if in.err == nil {
		in.err = h.check()
	}
	if in.err != nil {
		return nil, in.err
	}
	b, nodes := int(h.BlockRows), int(h.Rows)
	in.complex = h.Format == complexCSR
	f := &file{sign: 1, header: header{
		complex: in.complex, blockRows: b, blockCols: b, hasDiagonal: h.HasDiagonal == 1, rows: nodes * b, cols: nodes * b, count: int(h.Blocks) * b * b,
	}}
	d.deal(f)
	offsets := readNumbers[int32](in, nodes+1, "row offsets")
	if in.err != nil {
		return nil, in.err
	}
	if offsets[0] != 0 || int(offsets[nodes]) != int(h.Blocks) || !slices.IsSorted(offsets) {
		in.skip(int(h.Blocks), 4, "columns")
		return nil, cmp.Or(in.err, badBinary("the row offsets do not rise from 0 to the %d blocks", h.Blocks))
	}
	lo, hi, blockBytes := f.lo/b, (f.hi+b-1)/b, 8*b*b*int(1+h.Format/complexCSR)
	before, own, after := int(offsets[lo]), int(offsets[hi]-offsets[lo]), int(offsets[nodes]-offsets[hi])
	in.skip(before, 4, "columns")
	columns := readNumbers[int32](in, own, "columns")
	in.skip(after, 4, "columns")
	in.skip(before, blockBytes, "matrix")
	values := in.values(own*b*b, "matrix")
	in.skip(after, blockBytes, "matrix")
	f.diagonal = in.values(int(h.HasDiagonal)*f.rows*b, "diagonal")
	f.rhs = in.values(int(h.HasRHS)*f.rows, "right-hand side")
	f.guess = in.values(int(h.HasGuess)*f.rows, "first guess")
	if in.err != nil {
		return nil, in.err
	}
	switch _, err := r.ReadByte(); {
	case err == nil:
		return nil, badBinary("it goes on after all that its header announces")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, badBinary("the compressed file is truncated")
	case !errors.Is(err, io.EOF):
		return nil, err
	}

	f.entries = make([]entry, 0, len(values))
	for i := lo; i < hi; i++ {
		for _, j := range columns[int(offsets[i])-before : int(offsets[i+1])-before] {
			if j < 0 || int(j) >= nodes {
				return nil, badBinary("row %d has column %d, outside the %d counted from 0", i, j, nodes)
			}
			for k := range b * b {
				f.entries = append(f.entries, entry{int32(i*b + k/b), j*int32(b) + int32(k%b), values[len(f.entries)]})
			}
		}
	}
	if f.complex {
		f.other = f.imaginaryParts(in.imaginary)
	}
	return f, nil
}

// WriteBinary is WriteSystem in AmgX's binary format, which holds only square matrices.
func WriteBinary(w io.Writer, re, im *System) error {
	s, err := inBlocks(w, re, im)
	if err != nil {
		return err
	}
	if rows, cols := re.Matrix.Dims(); rows != cols {
		return errs.Invalid("AmgX's binary format holds only square matrices, not %d×%d", rows, cols)
	}
	flag := func(on bool) uint32 { return map[bool]uint32{true: 1}[on] }
	h := binaryHeader{
		HasMatrix: 1, HasRHS: flag(len(re.RHS) > 0), HasGuess: flag(len(re.Guess) > 0), Format: complexCSR * flag(im != nil), HasDiagonal: flag(re.SeparateDiagonal),
		BlockRows: uint32(s.size), BlockCols: uint32(s.size), Rows: uint32(len(s.offsets) - 1), Blocks: uint32(len(s.columns)),
	}
	out := bufio.NewWriterSize(w, writeBuffer)
	_, _ = out.WriteString(binaryBanner) // Flush returns the first error
	for _, data := range []any{h, s.offsets, s.columns} {
		_ = binary.Write(out, binary.LittleEndian, data)
	}
	for _, v := range []complexValues{s.values, s.diagonal, s.rhs, s.guess} {
		for k, x := range v.re {
			value := binary.LittleEndian.AppendUint64(out.AvailableBuffer(), math.Float64bits(x))
			if im != nil {
				value = binary.LittleEndian.AppendUint64(value, math.Float64bits(v.im[k]))
			}
			_, _ = out.Write(value)
		}
	}
	return out.Flush()
}
