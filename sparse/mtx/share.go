package mtx

import (
	"bufio"
	"context"
	"io"
	"slices"
	"sort"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/alltoall"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/internal/csr"
)

// Share is one rank's rows of a System.
type Share struct {
	// Rows is the number that the whole has, and First the place there of this rank's first.
	Rows, First int
	Matrix      *sparse.Rows
	// RHS and Guess have an element for each of this rank's rows, or are nil.
	RHS, Guess []float64
	BlockSize  int
}

// ReadShare is ReadComplex for the ranks of c, which each give their own reader of one square matrix. The rows are dealt
// evenly and in order, in whole blocks of the size that unit returns for the file's size and block size, or if
// that is nil, in the file's own blocks. It fails on all ranks or on none.
//
// If the readers are at the start of an uncompressed coordinate file with no AmgX extensions, and have ReadAt and
// Seek as a file does, each rank parses only a part of it. Otherwise each reads it through, and keeps only its
// own entries, except in an array or a %%MatrixNVAMG file, which it holds whole for a moment.
func ReadShare(ctx context.Context, c comm.Comm, r io.Reader, unit func(rows, blockSize int) int) (re, im *Share, err error) {
	if errs.Missing(c) {
		return nil, nil, errs.Invalid("nil communicator")
	}
	err = c.Together(ctx, func() error {
		d := &dealer{c, unit}
		f, err := d.parsePart(ctx, r)
		if f == nil && err == nil { // this also finds the line of any fault
			f, err = parse(r, d)
		}
		if err != nil {
			return err
		}
		if f.rows != f.cols {
			return f.fail("the size line gives %d rows and %d columns, but only a square matrix can be shared", f.rows, f.cols)
		}
		re, err = f.share()
		if err == nil && f.complex {
			im, err = f.other.share()
		}
		return err
	}, errs.ErrInvalid)
	if err != nil {
		return nil, nil, err
	}
	return re, im, nil
}

func (f *file) share() (*Share, error) {
	a, err := f.assemble(f.lo, f.hi)
	if err != nil {
		return nil, err
	}
	f.entries, f.pieces = nil, nil
	var names []int64
	names, a.Columns = csr.Compact(a.Columns)
	a.Cols = len(names)
	s := &Share{Rows: f.rows, First: f.lo, Matrix: (*sparse.Rows)(csr.AdoptRows(f.cols, csr.Adopt(a, nil), names)), BlockSize: f.blockRows}
	if f.rhs != nil {
		s.RHS = slices.Clone(f.rhs[f.lo:f.hi])
	}
	if f.guess != nil {
		s.Guess = slices.Clone(f.guess[f.lo:f.hi])
	}
	return s, nil
}

// A dealer gives rows to ranks. The nil one gives them all to one.
type dealer struct {
	comm comm.Comm
	unit func(rows, blockSize int) int
}

// deal sets f's own rows, and returns each rank's first and then the number of all.
func (d *dealer) deal(f *file) (starts []int) {
	if d == nil {
		f.lo, f.hi = 0, f.rows
		return nil
	}
	unit, ranks := f.blockRows, d.comm.Size()
	if d.unit != nil {
		unit = max(d.unit(f.rows, f.blockRows), 1)
	}
	for rank := range ranks {
		starts = append(starts, rank*(f.rows/unit)/ranks*unit)
	}
	starts = append(starts, f.rows)
	f.lo, f.hi = starts[d.comm.Rank()], starts[d.comm.Rank()+1]
	return starts
}

// wants reports whether e is in f's own rows, or may have its mirror image there.
func (f *file) wants(e entry) bool {
	own := func(i int32) bool { return int(i) >= f.lo && int(i) < f.hi }
	return own(e.row) || f.unsure || f.mirror != 0 && own(e.col)
}

// batch is how many entries each rank parses before they all pass them on.
const batch = 1 << 16

// parsePart has each rank parse a stretch of the file, and send the entries to the owners of their
// rows. It returns nil on all ranks if the file is not of that kind, or has a fault. r is then as it was.
func (d *dealer) parsePart(ctx context.Context, r io.Reader) (*file, error) {
	c := d.comm
	f, s, size := openPart(r, c.Rank(), c.Size())
	same, err := alike(ctx, c, float64(size), float64(f.count), float64(f.rows))
	if err != nil || !same || size == 0 {
		return nil, err
	}
	starts, parts := d.deal(f), []*file{f}
	if f.complex {
		f.other = f.imaginaryParts(nil)
		parts = append(parts, f.other)
	}
	var sides triangles
	bySource := make([][][]entry, len(parts)*c.Size())
	for total, last := 0, -1; total > last; {
		var fault error
		f.entries, s.imaginary = f.entries[:0], s.imaginary[:0]
		for fault == nil && len(f.entries) < batch && s.nextLine() {
			var e entry
			e, fault = f.readEntry(s)
			if fault == nil && f.mirror != 0 {
				fault = f.checkSymmetry(s, e, &sides)
			}
			f.entries = append(f.entries, e)
		}
		flag := func(on bool) float64 { return map[bool]float64{true: 1}[on] }
		sums := []float64{float64(len(f.entries)), flag(fault != nil || s.readError() != nil), flag(sides.lower), flag(sides.upper)}
		if err := c.Sum(ctx, sums); err != nil {
			return nil, err
		}
		total, last = total+int(sums[0]), total
		faulty, bothTriangles, truncated := sums[1] > 0, sums[2] > 0 && sums[3] > 0, total == last && total < f.count
		if faulty || bothTriangles || truncated || total > f.count {
			return nil, nil
		}
		for p := range parts {
			in, err := alltoall.Send(ctx, c, f.byOwner(starts))
			if err != nil {
				return nil, err
			}
			for rank, piece := range in {
				bySource[p*c.Size()+rank] = append(bySource[p*c.Size()+rank], slices.Clone(piece))
			}
			for k, v := range s.imaginary {
				f.entries[k].value = v
			}
		}
	}
	for p, part := range parts { // in the order of the file, in which repeats are summed
		part.pieces = slices.Concat(bySource[p*c.Size():][:c.Size()]...)
	}
	return f, nil
}

// alike reports whether all ranks give the same values.
func alike(ctx context.Context, c comm.Comm, values ...float64) (bool, error) {
	bounds := slices.Clone(values) // the largest of each, and then minus the least
	for _, v := range values {
		bounds = append(bounds, -v)
	}
	err := c.Max(ctx, bounds)
	for k := range values {
		if bounds[k] != -bounds[len(values)+k] {
			return false, err
		}
	}
	return true, err
}

// byOwner lists f's entries for each rank that wants them.
func (f *file) byOwner(starts []int) [][]entry {
	lists, owner := make([][]entry, len(starts)-1), func(i int32) int { return sort.SearchInts(starts, int(i)+1) - 1 }
	for _, e := range f.entries {
		rank, other := owner(e.row), owner(e.col)
		lists[rank] = append(lists[rank], e)
		if f.mirror != 0 && other != rank {
			lists[other] = append(lists[other], e)
		}
	}
	return lists
}

// openPart returns a file's header, a scanner of one rank's stretch of its entries, and its size, which is zero if it cannot be split.
func openPart(r io.Reader, rank, ranks int) (f *file, s *scanner, size int64) {
	f = &file{sign: 1}
	whole, ok := r.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok || ranks == 1 {
		return f, nil, 0
	}
	if at, err := whole.Seek(0, io.SeekCurrent); err != nil || at != 0 {
		return f, nil, 0
	}
	size, _ = whole.Seek(0, io.SeekEnd) // without it, the file is read through
	var first [1]byte
	if _, err := whole.Seek(0, io.SeekStart); err != nil {
		return f, nil, 0
	}
	if _, err := whole.ReadAt(first[:], 0); err != nil || first[0] == 0x1f || first[0] >= 0xfe { // gzip, or UTF-16
		return f, nil, 0
	}
	stretch := func(rank int) *scanner {
		lo, hi := lineAfter(whole, size*int64(rank)/int64(ranks)), lineAfter(whole, size*int64(rank+1)/int64(ranks))
		lines, err := text.NewLines(io.NewSectionReader(whole, lo, hi-lo))
		if err != nil {
			return nil
		}
		return &scanner{lines: lines, complex: f.complex}
	}
	s = stretch(0)
	if s == nil || f.readHeader(s) != nil || f.array || f.unsure || f.byBlocks || f.hasDiagonal || f.hasRHS || f.hasGuess || f.blockRows > 1 || f.rows != f.cols {
		return f, nil, 0
	}
	if rank > 0 {
		s = stretch(rank)
	}
	if s == nil {
		return f, nil, 0
	}
	return f, s, size
}

// lineAfter returns the place after the first line end from at on, or 0 for 0.
func lineAfter(r io.ReaderAt, at int64) int64 {
	rest := bufio.NewReader(io.NewSectionReader(r, at, text.MaxLine+1))
	for at > 0 {
		c, err := rest.ReadByte()
		if err != nil {
			break
		}
		at++
		if c == '\n' || c == '\r' {
			break
		}
	}
	return at
}
