package mtx

import (
	"math"
	"slices"
)

// realEnough forgives the rounding in the imaginary part of a Hermitian matrix's diagonal.
const realEnough = 1e-12

// triangles follows which sides of the diagonal a symmetric file uses. Either
// will do, or a mixture, but a file that lists both (i, j) and (j, i) could mean
// their sum or just one of them.
type triangles struct {
	lower, upper bool
	listed       map[[2]int32]struct{} // kept only once both sides are in use
}

func (f *file) checkSymmetry(s *scanner, e entry, sides *triangles) error {
	row, col := int(e.row)+f.base, int(e.col)+f.base
	if b, k := f.blockRows, f.listed; b > 1 && (int(e.row)%b != k/b%b || int(e.col)%b != k%b) {
		return s.fail("entry (%d, %d) is out of place: a symmetric file lists each %d×%d block whole, by rows", row, col, b, b)
	}
	if f.mirror < 0 && row == col && e.value != 0 {
		return s.fail("entry (%d, %d) is %v, but the diagonal of a skew-symmetric matrix is zero", row, col, e.value)
	}
	if row == col && s.complex && (f.hermitian || f.mirror < 0) {
		if err := checkReal(s, row, e.value, s.imaginary[len(f.entries)]); err != nil {
			return err
		}
	}
	if !f.mirrored(e.row, e.col) {
		return nil
	}
	sides.lower, sides.upper = sides.lower || row > col, sides.upper || row < col
	if !sides.lower || !sides.upper || !f.wants(e) {
		return nil
	}
	if sides.listed == nil {
		sides.listed = make(map[[2]int32]struct{}, len(f.entries))
		for _, e := range f.entries {
			sides.listed[[2]int32{e.row, e.col}] = struct{}{}
		}
	}
	if _, both := sides.listed[[2]int32{e.col, e.row}]; both {
		return s.fail("both (%d, %d) and (%d, %d) are listed: keep one triangle, or say general in the banner", col, row, row, col)
	}
	sides.listed[[2]int32{e.row, e.col}] = struct{}{}
	return nil
}

func checkReal(s *scanner, row int, re, im float64) error {
	if math.Abs(im) > realEnough*math.Abs(re) {
		return s.fail("entry (%d, %[1]d) has the imaginary part %v, which the diagonal of a Hermitian or skew-symmetric matrix cannot have", row, im)
	}
	return nil
}

// checkHermitianArray checks the diagonal, with which each column starts.
func (f *file) checkHermitianArray(s *scanner) (err error) {
	for col, k := 0, 0; col < f.cols && err == nil; col, k = col+1, k+f.rows-col {
		err = checkReal(s, col+1, f.values[k], s.imaginary[k])
	}
	return err
}

// decideSymmetry settles a banner that says both general and symmetric. Such a
// file usually lists both triangles. If no entry has its mirror image, it lists one.
func (f *file) decideSymmetry() error {
	a, err := f.sparse()
	if err != nil {
		return err
	}
	offsets, columns, b := a.Offsets(), a.Columns(), int32(f.blockRows)
	var paired, alone *entry
	for k := range f.entries {
		e := &f.entries[k]
		if e.row/b == e.col/b {
			continue
		}
		if _, found := slices.BinarySearch(columns[offsets[e.col]:offsets[e.col+1]], e.row); found {
			paired = e
		} else if e.value != 0 {
			alone = e
		}
	}
	switch {
	case paired == nil:
		f.mirror = 1
	case alone != nil:
		return f.fail("the banner says both general and symmetric, and entry (%d, %d) has its mirror image but (%d, %d) has none: keep one of the two words",
			int(paired.row)+f.base, int(paired.col)+f.base, int(alone.row)+f.base, int(alone.col)+f.base)
	}
	return nil
}
