package ops

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/work"
)

// A Mark is the strength of a connection, which is an entry off the diagonal.
type Mark uint8

// The marks. AnyEntry is not stored: as an argument, it selects every entry.
const (
	AnyEntry Mark = 0
	Strong   Mark = 1 // i depends strongly on j
	Mutual   Mark = 2 // and the connection matters to row j too; aggregates grow along these
)

// Graph is a matrix with the strength of each connection. Row i and column i are
// one point, and the columns beyond the rows are ghosts: other ranks' points.
// A vector that a stage reads through connections has an element for each
// column; one that it writes, for each row at least.
type Graph struct {
	Matrix
	// Diagonal is aᵢᵢ, but zero for a Dirichlet point: one whose diagonal so dominates
	// its row that the smoother solves it alone. It takes no part in the coarse level.
	Diagonal Vec
	// Marks holds a Mark for each entry.
	Marks device.Ptr
	// DenseRow is the length above which a row counts as dense. Set-up would
	// take quadratic time if it treated dense rows like the rest.
	DenseRow int
}

// A point's label is the number of its aggregate or coarse point, or one of these.
const (
	Undecided = -1.0
	Selected  = -2.0 // the root of an aggregate, or a coarse point, that has no number yet
	Excluded  = -3.0 // a fine point, or one in no aggregate
)

// The thresholds of the stages.
const (
	// DirichletThreshold makes i a Dirichlet point if Σⱼ≠ᵢ|aᵢⱼ| ≤ DirichletThreshold·|aᵢᵢ|.
	DirichletThreshold = 0.02
	// OneSidedFactor and MutualFactor are constants of SymmetricStrength.
	OneSidedFactor = 2
	MutualFactor   = 0.3
	// SymmetryTolerance forgives the rounding in a finite-element assembly. It is
	// relative to each row's own largest entry, so that one huge row, such as a
	// penalised boundary condition, cannot hide what the others do.
	SymmetryTolerance = 1e-11
	// MatchThreshold is the share of a point's largest edge weight below which it
	// is not matched: such a pair would lie across an anisotropy or a jump.
	MatchThreshold = 0.25
)

// The kinds of row that CountRows counts, with mᵢ = maxⱼ|aᵢⱼ|.
const (
	Asymmetric = iota // some |aᵢⱼ − aⱼᵢ| > SymmetryTolerance·mᵢ
	// Skewed is the mark of strong convection: some |aᵢⱼ| > mᵢ/20 has aⱼᵢ/aᵢⱼ < ½,
	// where row j has a nonzero off its diagonal.
	Skewed
	Positive // aᵢᵢ > 0
	Negative // aᵢᵢ < 0
	RowKinds
)

// Colouring sorts points into classes in which no two are connected, either way round.
// For Kernels that are a Sweeper, the zero Colouring stands for the order of the rows.
type Colouring struct {
	Of      Ints   // each point's colour
	Classes []Ints // each colour's points, rising
}

// Stages are the steps of a set-up. Package coarsen strings them together, and
// exchanges halos between them.
//
// A result goes in the scope that is given, and scratch comes from under it and
// is free on return. After a failure, results are zero values. The same operands
// give the same bits, however the work is scheduled. Where a choice is tied, the
// first entry of the row wins. No entry is dropped for being zero, and unless it
// is stated, a result's rows are in no particular order. A result of more than
// math.MaxInt32 values fails the job. Matrices are scalar unless a stage says otherwise.
type Stages interface {
	Algebra
	Blocks
	Borders
	Strength
	Aggregation
	Splitting
	Matching
}

// Algebra is the stages that any method may use.
type Algebra interface {
	// CountRows sets the RowKinds counts in dst for the first rows of a, which is
	// square and has rising columns.
	CountRows(dst Vec, a Matrix, rows int)
	// Transpose returns Aᵀ, with rising columns. It takes block matrices, as do the next four stages.
	Transpose(s *work.Scope, a Matrix) Matrix
	// SpAdd returns A + B.
	SpAdd(s *work.Scope, a, b Matrix) Matrix
	// SpGEMM returns AB.
	SpGEMM(s *work.Scope, a, b Matrix) Matrix
	// Galerkin returns RAP.
	Galerkin(s *work.Scope, r, a, p Matrix) Matrix
	// Scale sets values to those of LAR, for diagonal L and R. Either may be absent.
	Scale(values Vec, a Matrix, left, right Vec)
	// Enumerate gives the labels that equal which the numbers from first on, in
	// order, and waits to return how many there were.
	Enumerate(s *work.Scope, label Vec, which, first float64) int
	// Tentative returns the tentative prolongator of the labels. Row i has weightsᵢ,
	// or 1 if those are absent, in column labelᵢ, and is empty if that is negative.
	// Each weight is a block of the given shape, by rows.
	Tentative(s *work.Scope, cols int, label, weights Vec, block Block) Matrix
	// Colour colours the points of a's rows, and ignores the ghosts. It uses
	// few colours, and leaves no class empty.
	Colour(s *work.Scope, a Matrix) Colouring
	// Triangular returns the strictly lower or upper part of a in the order of
	// the colours, without the ghosts. Each colour is that of a node of so many rows.
	Triangular(s *work.Scope, a Matrix, colour Ints, nodeRows int, upper bool) Matrix
}

// Elimination says which entries an incomplete factorisation updates.
type Elimination int

// The eliminations. gpu/factor.cuh has the same numbers.
const (
	NoEntries       Elimination = iota // as in Gauss-Seidel
	DiagonalEntries                    // DILU
	AllEntries                         // ILU, on the matrix's pattern
)

// The thresholds of the block stages.
const (
	// TinyPivot is the share of its row's largest entry below which a pivot is taken for zero.
	// The columns of a block are first scaled to one size.
	TinyPivot = 1e-13
	// Dependent is the share of a vector's length below which what Gram-Schmidt leaves of it is taken for zero.
	Dependent = 1e-10
)

// Blocks is the stages on block matrices. A scalar matrix is one with 1×1 blocks.
type Blocks interface {
	// Expand returns the scalar matrix with a's entries. It shares a's values.
	Expand(s *work.Scope, a Matrix) Matrix
	// BlockNorms sets a value for each block, which makes a.Pattern an M-matrix for the scalar
	// stages to coarsen: −‖Aᵢⱼ‖ off the diagonal, and on it max(‖Aᵢᵢ‖, Σⱼ≠ᵢ‖Aᵢⱼ‖), in Frobenius's norm.
	BlockNorms(values Vec, a Matrix)
	// Kronecker sets values to those of A ⊗ I, which has a's pattern and n×n blocks.
	Kronecker(values Vec, a Matrix, n int)
	// Orthonormalize applies Gram-Schmidt to the scalar rows of each node, in place, and zeroes a
	// row that depends on those before it. r gets a square block for each node, by rows:
	// the part along new row i of old row j.
	Orthonormalize(r Vec, a Matrix)
	// InvertDiagonal sets inverse to the inverses of the diagonal blocks, by rows. If l1, each row's magnitudes
	// outside that block are first added to its diagonal entry, with that entry's sign. The unknown of
	// a zero pivot gets a row of zeros. dst is the first node that has more such pivots than empty rows, as a BadDiagonal.
	InvertDiagonal(s *work.Scope, dst Scalar, inverse Vec, a Matrix, l1 bool)
	// Factor finds A ≈ (D + L)D⁻¹(D + U) in the order of the colours, without the ghosts. It sets inverse as
	// InvertDiagonal does, and scaled to the values of D⁻¹(L + D + U) on a's pattern. A tiny pivot is
	// replaced by its row's largest entry: a preconditioner that is wrong in one row still serves.
	Factor(s *work.Scope, scaled, inverse Vec, a Matrix, c Colouring, update Elimination)
}

// Strength is the stages that find the strength of connection. None depends on
// the scale or the sign of the matrix.
type Strength interface {
	// FilterDiagonal writes g.Diagonal. Unless scale is absent, it sets
	// scaleᵢ = 1/√|aᵢᵢ|, or zero for a Dirichlet point or a dense row.
	FilterDiagonal(g Graph, scale Vec)
	// Thresholds finds each row's thresholds for SymmetricStrength. A connection weighs wᵢⱼ = |aᵢⱼ|,
	// times sameSign if it has the sign of aᵢᵢ. Over j ≠ i with scaleⱼ ≠ 0,
	//
	//	scaledᵢ = θ·max wᵢⱼ/√|aᵢᵢaⱼⱼ|,   plainᵢ = θ·max wᵢⱼ.
	Thresholds(scaled, plain Vec, g Graph, scale Vec, theta, sameSign float64)
	// SymmetricStrength writes g.Marks. Between two points of nonzero scale, consider
	//
	//	(1) wᵢⱼ/√|aᵢᵢaⱼⱼ| ≥ min(scaledᵢ, scaledⱼ)
	//	(2) wᵢⱼ ≥ OneSidedFactor·plainᵢ
	//	(3) wᵢⱼ ≥ MutualFactor·max(plainᵢ, plainⱼ).
	//
	// aᵢⱼ is Strong if (1) or (2) holds, and Mutual too if (1) and (3) hold.
	SymmetricStrength(g Graph, scale, scaled, plain Vec, sameSign float64)
	// ClassicalStrength writes g.Marks. With the signs of a positive diagonal, and
	// without the Dirichlet points, aᵢⱼ < 0 is Strong if −aᵢⱼ ≥ θ·max(−aᵢₖ).
	// Dirichlet points and dense rows have no strong connections. Nor, if maxRowSum
	// is between 0 and 1, has a row with |Σⱼaᵢⱼ| > maxRowSum·|aᵢᵢ|.
	ClassicalStrength(g Graph, theta, maxRowSum float64)
	// StrengthMatrix returns S, the Strong entries of g, in their order.
	StrengthMatrix(s *work.Scope, g Graph) Matrix
}

// Aggregation is the stages of smoothed aggregation. The roots of the aggregates
// are a distance-2 maximal independent set, or MIS-2, which is found in rounds of
// three steps. A point's neighbours are its connections that have the mark m.
type Aggregation interface {
	// MIS2Candidates sets keyᵢ = Random(first+i) for each point that may be a root, the
	// other keys to zero, and dst to the number of the former. Such a point is Undecided,
	// and either has neighbours, of which at least the given share are Undecided, or has
	// a dense row and is not a Dirichlet point.
	MIS2Candidates(dst Scalar, key Vec, g Graph, m Mark, label Vec, share float64, first int64)
	// MIS2Propagate sets bestᵢ to the largest key of i and its neighbours.
	MIS2Propagate(best Vec, g Graph, m Mark, key Vec)
	// MIS2Select labels as Selected each candidate whose key is the largest within
	// distance 2: no less than its own best or any neighbour's.
	MIS2Select(label Vec, g Graph, m Mark, key, best Vec)
	// JoinAggregates sets next = label, except that an Undecided point takes the number
	// of the neighbour with the largest |aᵢⱼ| among those that have one and, unless key
	// is absent, a positive key. With AnyEntry, only g.Matrix is read, and an entry
	// counts if it is positive.
	JoinAggregates(next Vec, g Graph, m Mark, label, key Vec)
	// SmoothProlongator returns P = (I − ωD⁻¹Â)T, where the filtered matrix Â has the
	// diagonal and the Strong entries. A weak entry between two rows that each have one
	// entry in T is lumped into its own row's column. A row that is empty in T stays so,
	// and a dense row is not smoothed.
	SmoothProlongator(s *work.Scope, g Graph, t Matrix, omega float64) Matrix
}

// The constants of aggregation.
const (
	// Majority is the share of its neighbours that must be unaggregated for a point that
	// MIS-2 has left over to become a root. Random roots leave wide gaps, and the
	// aggregates around a gap would grow too large if they had to fill it.
	Majority = 0.5
	// MaxWindow is the most rows in a window of an Aggregator.
	MaxWindow = 1 << 16
	// MaxCut is the largest share of the links that those may cut. Thinner windows make flat aggregates, which are worse than random ones.
	MaxCut = 0.125
)

// Aggregator is an optional ability of Stages, for a device on which one greedy sweep over all the rows would be slow.
// Its methods group points that involve no ghost, number the groups from first on in the order of their roots, and wait to return how many.
type Aggregator interface {
	// Pair sweeps each window of so many rows in order, unless that cuts more than MaxCut of w's links. An Undecided point
	// takes its heaviest Undecided neighbour in the window, if that weight is positive, at least MatchThreshold
	// times its largest, and no less than any that leaves the window. w is as in Matching.
	Pair(s *work.Scope, label Vec, w Matrix, window int, first float64) int
	// Aggregate makes aggregates along the Mutual links. All labels must be Undecided.
	//
	// Unless that cuts more than MaxCut of the links, it first sweeps each window of so many rows, in order. A point
	// becomes a root if at least half of its neighbours are in the window and those are all free, and takes them.
	// Rounds of MIS-2 then make a root of each point whose neighbours are all free and, if there was any, of
	// each that has a Majority free. A dense row, which has no links, is a root unless it is a Dirichlet point.
	Aggregate(s *work.Scope, label Vec, g Graph, window int, first float64) int
}

// Splitting is the stages of classical coarsening. strong is the strength matrix S,
// whose row i lists the points that i depends on, and strongT is Sᵀ, whose row i lists
// those that it influences. An undecided point's state is its measure, which is
// positive; a coarse point's is Selected, and a fine one's Excluded.
type Splitting interface {
	// PMISMeasure sets each Undecided stateᵢ to isolated if row i of S is empty, and
	// otherwise to the length of row i of Sᵀ plus Random(first+i).
	PMISMeasure(state Vec, strong, strongT Matrix, isolated float64, first int64)
	// PMISSelectCoarse sets next = state, except that an undecided point becomes
	// coarse if no neighbour in S or Sᵀ has a larger measure.
	PMISSelectCoarse(next Vec, strong, strongT Matrix, state Vec)
	// PMISMarkFine sets next = state, except that an undecided point becomes fine if it
	// depends on a coarse one; and dst to the number still undecided.
	PMISMarkFine(dst Scalar, next Vec, strong Matrix, state Vec)
	// Interpolate returns the first rows of Ruge and Stüben's prolongator or, if
	// extended, of the extended+i one of De Sterck, Falgout, Nolting and Yang (2008).
	// g has the rows of their neighbours too, and label is a coarse point's column.
	//
	// The interpolatory set of a fine point i is its strong coarse neighbours and, if
	// extended, those of its strong fine neighbours. For a strong fine neighbour k, aᵢₖ is
	// distributed over that set, and if extended i itself, in proportion to the entries of
	// row k whose sign is not that of aₖₖ. The other entries are lumped into the diagonal,
	// unless that would leave a thousandth of it or less. A connection to a dense row is
	// never distributed, and one to a Dirichlet point is ignored.
	Interpolate(s *work.Scope, g Graph, rows, cols int, label Vec, extended bool) Matrix
	// Truncate keeps, in each row of p, the weights of at least factor times the
	// largest magnitude, and of those the limit largest unless limit is zero. It scales
	// them to keep the row's sum, unless theirs is zero. It may spoil p.
	Truncate(s *work.Scope, p Matrix, limit int, factor float64) Matrix
}

// Matching is the stages of pairwise aggregation, which matches points by handshakes.
// w is a symmetric matrix of edge weights with no diagonal, and id numbers the points of all ranks.
type Matching interface {
	// EdgeWeights returns wᵢⱼ = |aᵢⱼ|/max(|aᵢᵢ|, |aⱼⱼ|) or, if signed, −aᵢⱼ/aᵢᵢ, without the
	// Dirichlet points. Unless label is absent, it labels those Excluded and the
	// others Undecided. g.Marks is not read.
	EdgeWeights(s *work.Scope, label Vec, g Graph, signed bool) Matrix
	// CoarseEdgeWeights is Galerkin with the largest wᵢⱼ, or zero, in place of the sum, and no
	// diagonal. A row of t has at most one entry, and the values of r and t are not read.
	CoarseEdgeWeights(s *work.Scope, r, w, t Matrix) Matrix
	// MatchPropose sets choiceᵢ to the id of the partner that i proposes, or to Undecided.
	// Among its Undecided neighbours with wᵢⱼ > 0 and wᵢⱼ ≥ MatchThreshold·max wᵢₖ, an
	// Undecided point proposes the one with the largest wᵢⱼ·Jitter(idᵢ, idⱼ).
	MatchPropose(choice Vec, w Matrix, label, id Vec)
	// MatchHandshake sets next = label, except where two points have proposed each other. An
	// Undecided one takes its partner's number if there is one, or else is Selected if its id is the lower.
	MatchHandshake(next Vec, w Matrix, label, choice, id Vec)
}

// Jitter is a factor between 1 and 1⅛ for the edge between two points. It breaks
// ties, and chains of slowly rising weights in which one pair a round would form.
func Jitter(i, j float64) float64 {
	return 1 + Random(int64(min(i, j))<<24^int64(max(i, j)))/8
}
