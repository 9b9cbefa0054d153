package ops

import "github.com/weir/weir/solver/internal/work"

// Range is the integers from Lo up to Hi.
type Range struct{ Lo, Hi int }

// Renumbering maps indices. One in Own has Shift added, and any other becomes To[k], where From[k] is
// that index. From rises. If it is absent it counts up from Own.Hi, and if To is, from zero.
type Renumbering struct {
	Own      Range
	Shift    int
	From, To Ints
}

// OffDiagonal is the entries of a rank's rows that lie in other ranks' columns.
type OffDiagonal struct {
	// Matrix has only the rows that are not empty, and room for their values.
	Matrix
	// Targets is the row that each of those was, and Sources the place of each entry.
	Targets, Sources Ints
}

// Borders is the stages by which ranks renumber their matrices and trade rows. With them
// the host need see no more of a matrix than the list of its ghosts.
type Borders interface {
	// Distinct waits for the values in v that are outside skip, and returns each once, in rising order
	// and in host memory. All are below limit.
	Distinct(s *work.Scope, v Ints, limit int, skip Range) []int32
	// Renumber maps v in place.
	Renumber(v Ints, by Renumbering)
	// SelectRows returns the listed rows of a, which may have blocks.
	SelectRows(s *work.Scope, a Matrix, rows Ints) Matrix
	// Splice returns a matrix of so many rows, and of b's columns and blocks. Its row at[k] is b's row k. Any other is
	// a's, with its columns renumbered, or is empty if a has no such row. at rises, and if absent is the last rows.
	Splice(s *work.Scope, rows int, a Matrix, by Renumbering, at Ints, b Matrix) Matrix
	// OffDiagonal returns the entries of a in the columns from own on, in their order.
	OffDiagonal(s *work.Scope, a Matrix, own int) OffDiagonal
	// ForeignLabels returns the labels that are not negative, nor from lo up to hi.
	ForeignLabels(s *work.Scope, label Vec, lo, hi float64) Vec
	// Relabel takes lo from each label from lo up to hi, and changes each one that is from[k] to to[k].
	// from rises, and has all the foreign labels.
	Relabel(label Vec, lo, hi float64, from, to Vec)
}

// Splicer is an optional ability of Stages, which saves a copy of a matrix.
type Splicer interface {
	// SpliceInPlace is Splice for an a that is not needed again, and all of whose columns by maps.
	// If owner has a's entries, s may take them over.
	SpliceInPlace(s, owner *work.Scope, rows int, a Matrix, by Renumbering, at Ints, b Matrix) Matrix
}

// Balancer is an optional ability of Stages, by which ranks find that a matrix is exactly symmetric without trading rows.
type Balancer interface {
	// Imbalance returns a hash whose sum over the ranks is zero if the matrix is exactly symmetric, and sets
	// dst as CountRows then would. first is the global index of row 0, and ghost gives that of any other rank's column.
	Imbalance(dst Vec, a Matrix, first int64, ghost func(int32) int64) uint64
}
