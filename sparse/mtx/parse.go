package mtx

import (
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/internal/text/cite"
)

// A file is a Matrix Market file's contents, as they were listed.
type file struct {
	header
	lo, hi     int       // the rows that are wanted; entries for others may be left out
	entries    []entry   // of a coordinate file
	pieces     [][]entry // more of them
	listed     int       // how many have been read
	values     []float64 // of an array file
	diagonal   []float64 // AmgX's separate diagonal blocks, each by rows
	rhs, guess []float64
	lengths    bool // each of those two starts with its length

	// Those have the real parts of a complex file. other is the file of its imaginary parts, and that one's other is this.
	other *file
	sign  float64 // by which a mirror image differs, beyond what the banner says for real parts
}

type entry struct {
	row, col int32 // from 0
	value    float64
}

func parse(r io.Reader, d *dealer) (*file, error) {
	plain, err := text.Uncompress(r)
	if err != nil {
		return nil, err
	}
	start, err := plain.Peek(len(binaryBanner))
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) { // a file that is too short gets its message below
		return nil, err
	}
	if string(start) != binaryBanner {
		return parseText(plain, d)
	}
	_, _ = plain.Discard(len(start)) // they are in its buffer
	return parseBinary(plain, d)
}

func parseText(r io.Reader, d *dealer) (*file, error) {
	lines, err := text.NewLines(r)
	if err != nil {
		return nil, err
	}
	s, f := &scanner{lines: lines}, &file{sign: 1}
	if err := f.readHeader(s); err != nil {
		return nil, err
	}
	d.deal(f)
	switch {
	case f.array:
		// Values side by side could be meant as rows, unless there is only one way to read them.
		f.values, err = s.values(f.count, min(f.rows, f.cols) == 1, "values")
	case f.byBlocks:
		err = f.readBlocks(s)
	default:
		err = f.readEntries(s)
	}
	if err == nil && f.array && f.complex && f.hermitian {
		err = f.checkHermitianArray(s)
	}
	if err == nil && f.unsure {
		err = f.decideSymmetry()
	}
	if err == nil && f.hasDiagonal {
		f.diagonal, err = s.values(f.rows*f.blockRows, true, "values of the diagonal")
	}
	if err == nil {
		err = f.readVectors(s)
	}
	if err != nil {
		return nil, err
	}
	if s.more() || s.nextLine() {
		return nil, s.fail("%s comes after all that the header announces (%d entries, on line %d)", cite.Quote(s.rest), f.count, f.sizeLine)
	}
	if f.complex {
		f.other = f.imaginaryParts(s.imaginary)
	}
	return f, s.readError()
}

// imaginaryParts returns the file that has these values in place of f's.
func (f *file) imaginaryParts(values []float64) *file {
	im := *f
	im.other, im.entries = f, slices.Clone(f.entries)
	if f.hermitian {
		im.sign = -1
	}
	for k := range im.entries {
		im.entries[k].value = values[k]
	}
	values = values[len(im.entries):]
	for _, part := range [...]*[]float64{&im.values, &im.diagonal, &im.rhs, &im.guess} {
		if n := len(*part); n > 0 {
			*part, values = values[:n:n], values[n:]
		}
	}
	return &im
}

func (f *file) readEntries(s *scanner) error {
	var sides triangles
	for ; f.listed < f.count; f.listed++ {
		if !s.nextLine() {
			return s.truncated(f.listed, f.count, "entries")
		}
		e, err := f.readEntry(s)
		if err != nil && s.lines.Unfinished() && f.listed+1 < f.count {
			err = s.truncated(f.listed, f.count, "entries")
		}
		if err == nil && f.mirror != 0 {
			err = f.checkSymmetry(s, e, &sides)
		}
		if err != nil {
			return err
		}
		if f.wants(e) {
			f.entries = append(grow(f.entries, f.count), e)
		} else if f.complex {
			s.imaginary = s.imaginary[:len(f.entries)]
		}
	}
	return nil
}

func (f *file) readEntry(s *scanner) (e entry, err error) {
	if e.row, err = f.readIndex(s, "row", f.rows); err != nil {
		return e, err
	}
	if !f.vector {
		if e.col, err = f.readIndex(s, "column", f.cols); err != nil {
			return e, err
		}
	}
	if f.pattern {
		e.value = 1
		return e, s.endLine("the entry's place, but the banner says pattern")
	}
	if e.value, err = s.value(); err != nil {
		return e, err
	}
	return e, s.endLine("the entry's place and value")
}

func (f *file) readIndex(s *scanner, what string, n int) (int32, error) {
	i, err := s.whole(what)
	switch {
	case err != nil:
		return 0, err
	case i < f.base:
		return 0, s.fail("the %s is 0, but indices start at 1 unless a line %q follows the banner", what, "%%AMGX base0")
	case i-f.base >= n && f.byBlocks:
		return 0, s.fail("%s %d is outside the %d %ss of blocks", what, i, n, what)
	case i-f.base >= n:
		return 0, s.fail("%s %d is outside the %d×%d matrix", what, i, f.rows, f.cols)
	}
	return int32(i - f.base), nil
}

// readVectors reads the right-hand side and the first guess, if the file has them.
func (f *file) readVectors(s *scanner) (err error) {
	if f.byBlocks {
		if f.rhs, err = readOptionalVector(s, f.rows, "right-hand side"); err == nil {
			f.guess, err = readOptionalVector(s, f.cols, "first guess")
		}
		return err
	}
	if f.hasRHS {
		f.rhs, err = f.readVector(s, f.rows, "right-hand side")
	}
	if err == nil && f.hasGuess {
		f.guess, err = f.readVector(s, f.cols, "first guess")
	}
	return err
}

// readVector reads one of AmgX's vectors. AmgX writes a length before the values,
// but some of its versions read them without one, so files have both forms. The
// first vector decides: n is its length, and so is n-1, which with its values
// would pass for a whole vector that has none.
func (f *file) readVector(s *scanner, n int, what string) ([]float64, error) {
	if !s.more() && !s.nextLine() {
		return nil, s.fail("the file is truncated: it ends before the %s that its %%%%AMGX line announces", what)
	}
	if f.rhs == nil {
		ahead := *s
		first, err := strconv.Atoi(string(ahead.word()))
		f.lengths = err == nil && (first == n || first == n-1)
	}
	if f.lengths {
		length, err := s.whole("length of the " + what)
		if err != nil {
			return nil, err
		}
		if length != n {
			return nil, s.fail("the %s starts with its length, which must be %d, not %d", what, n, length)
		}
		what += " that follow its length"
	}
	return s.values(n, true, "values of the "+what)
}
