package solver

// Config describes a method, and through Preconditioner, AMG.Smoother and
// AMG.CoarseSolver the methods inside it. Any method can fill any of those roles.
//
// A zero field takes its default, so the zero Config is the robust default
// solver. Fields that do not concern the method are ignored. Config round-trips
// through encoding/json.
type Config struct {
	// Method defaults by role: Auto outermost, AMG as a preconditioner, Chebyshev
	// on Jacobi as a smoother, and DenseLU as a coarse solver.
	Method Method `json:"method,omitzero"`

	// MaxIterations defaults to 1,000 outermost and to 1 inside another method.
	// A smoother runs the AMG's sweeps instead.
	MaxIterations int `json:"max_iterations,omitzero"`
	// NoIterations makes Solve only judge the guess, as AmgX's max_iters=0 does.
	// It is read in the outermost method alone.
	NoIterations bool `json:"no_iterations,omitzero"`
	// Monitor says whether each iteration's residual is tested. If not, exactly
	// MaxIterations run. It defaults to true outermost and to false inside.
	// Either way, Solve judges its answer by a freshly computed residual.
	Monitor *bool `json:"monitor,omitzero"`
	// Tolerance is the threshold of the Convergence rule. The default is 1e-8,
	// but 1e-4 for a solve with single-precision vectors.
	Tolerance float64 `json:"tolerance,omitzero"`
	// Convergence defaults to RelativeToRHS.
	Convergence Convergence `json:"convergence,omitzero"`
	// RelativeTolerance is the second threshold of AbsoluteOrRelative. The default is 1e-12.
	RelativeTolerance float64 `json:"relative_tolerance,omitzero"`
	// Norm defaults to L2.
	Norm Norm `json:"norm,omitzero"`
	// ComponentNorms holds each component of a block system to the stopping rule by itself.
	// It takes the norms L2, L1, L1Scaled and LMax.
	ComponentNorms bool `json:"component_norms,omitzero"`

	// BlockSize has this method, and those inside it, see the matrix as blocks of so many
	// unknowns, or at 1 as scalars. The default is the matrix's own.
	BlockSize int `json:"block_size,omitzero"`
	// Scaling defaults to NoScaling.
	Scaling Scaling `json:"scaling,omitzero"`

	// Preconditioner serves the Krylov methods and Chebyshev, where nil means
	// none, and Auto, where nil leaves the choice to Weir.
	Preconditioner *Config `json:"preconditioner,omitzero"`
	// Restart is the length of a GMRES or FGMRES cycle. The default is 30.
	Restart int `json:"restart,omitzero"`
	// ShadowVectors is the s of IDR(s). The default is 4.
	ShadowVectors int `json:"shadow_vectors,omitzero"`
	// Relaxation damps Jacobi, JacobiL1, GaussSeidel and the incomplete factorisations. The default
	// is 1, but 2/3 for Jacobi as a smoother.
	Relaxation float64 `json:"relaxation,omitzero"`
	// Symmetric makes each GaussSeidel iteration sweep forwards and then backwards.
	Symmetric bool `json:"symmetric,omitzero"`
	// Order serves GaussSeidel, DILU, ILU0 and ILU. The default is Multicolour, but Natural for ILU.
	Order Order `json:"order,omitzero"`
	// FillLevel is the k of ILU(k).
	FillLevel int `json:"fill_level,omitzero"`
	// DropTolerance is the share of its row's mean magnitude below which ILUT drops an entry. The default is 1e-3.
	DropTolerance float64 `json:"drop_tolerance,omitzero"`
	// FillEntries is how many more entries than the matrix has ILUT may keep, in each row of each factor. The default is 10.
	FillEntries int `json:"fill_entries,omitzero"`

	Chebyshev  ChebyshevConfig   `json:"chebyshev,omitzero"`
	AMG        AMGConfig         `json:"amg,omitzero"`
	FieldSplit *FieldSplitConfig `json:"field_split,omitzero"`
	CPR        CPRConfig         `json:"cpr,omitzero"`
}

// Method names an algorithm.
type Method string

// The methods.
const (
	// Auto looks at the matrix and chooses. If its choice stalls, it changes
	// method and says so in Result.Notes. It can only be outermost.
	Auto Method = "auto"
	// None is no preconditioner, or no smoother. As a coarse solver it leaves
	// the last level to the smoother. It cannot be outermost.
	None Method = "none"

	CG         Method = "cg"           // conjugate gradients
	FlexibleCG Method = "flexible_cg"  // CG for a preconditioner that varies
	BiCGStab   Method = "bicgstab"     // stabilised biconjugate gradients
	GMRES      Method = "gmres"        // restarted, preconditioned on the right
	FGMRES     Method = "fgmres"       // GMRES for a preconditioner that varies
	IDR        Method = "idr"          // IDR(s) with biorthogonalisation
	IDRMinSync Method = "idr_min_sync" // IDR(s) with one reduction for each product

	AMG Method = "amg" // algebraic multigrid; an iteration is one cycle

	// Chebyshev applies, each iteration, the polynomial of the preconditioned
	// matrix that is smallest on an interval of its spectrum.
	Chebyshev Method = "chebyshev"
	// ChebyshevPolynomial is Richardson's iteration on the matrix itself, with
	// steps from Chebyshev roots under its largest row sum. It needs no interval.
	ChebyshevPolynomial Method = "chebyshev_polynomial"

	Jacobi      Method = "jacobi"       // divides by the diagonal, or by its blocks
	JacobiL1    Method = "jacobi_l1"    // divides by the rows' absolute sums
	GaussSeidel Method = "gauss_seidel" // see Order
	DILU        Method = "dilu"         // incomplete LU that changes only the diagonal
	ILU0        Method = "ilu0"         // incomplete LU on the matrix's pattern
	ILU         Method = "ilu"          // incomplete LU with the fill of up to FillLevel
	ILUT        Method = "ilut"         // incomplete LU that keeps the largest entries; the host computes it
	DenseLU     Method = "dense_lu"     // pivoted LU, for at most 4,096 rows
	// SparseLU is pivoted LU or LDLᵀ, in an order that keeps the fill low. It runs on the host, and on one rank.
	SparseLU Method = "sparse_lu"

	// FieldSplit solves for each field of a system, such as velocity and pressure, with a method of its own.
	FieldSplit Method = "field_split"
	// CPR, or constrained pressure residual, is for the block systems of flow in porous media.
	// It decouples the pressure from the other components, solves for it, and smooths the whole.
	CPR Method = "cpr"
)

// Convergence names a stopping rule on the norm of r = b − Ax.
type Convergence string

// The stopping rules.
const (
	RelativeToRHS     Convergence = "relative_to_rhs"     // ‖r‖ ≤ Tolerance·‖b‖
	RelativeToInitial Convergence = "relative_to_initial" // ‖r‖ ≤ Tolerance·‖r₀‖
	RelativeToMax     Convergence = "relative_to_max"     // ‖r‖ ≤ Tolerance·(largest ‖r‖ so far)
	Absolute          Convergence = "absolute"            // ‖r‖ ≤ Tolerance
	// AbsoluteOrRelative stops at ‖r‖ ≤ Tolerance or ‖r‖ ≤ RelativeTolerance·‖r₀‖.
	AbsoluteOrRelative Convergence = "absolute_or_relative"
)

// Norm names a vector norm.
type Norm string

// The norms.
const (
	L2       Norm = "l2"
	L1       Norm = "l1"
	L1Scaled Norm = "l1_scaled" // L1 over the number of rows
	LMax     Norm = "max"
	// L1Normalized is the norm of OpenFOAM, and AmgX's L1_SCALED: ‖r‖₁/(‖Ax₀ − Ax̄‖₁ + ‖b − Ax̄‖₁),
	// where every element of x̄ is the mean of the guess x₀.
	L1Normalized Norm = "l1_normalized"
	// RowScaled is L2 with each row divided by the sum of its magnitudes, so that a few huge
	// rows, such as penalised boundary conditions, cannot outweigh the rest.
	RowScaled Norm = "row_scaled"
	// Preconditioned is ‖M⁻¹r‖₂, which under a good preconditioner is near the error in x. It applies
	// the preconditioner once more each iteration. For a method that has none, M⁻¹ is one iteration.
	Preconditioned Norm = "preconditioned"
)

// Scaling names a way to equilibrate the matrix before a method sees it. The
// stopping rule still applies to the system as given.
type Scaling string

// The scalings.
const (
	NoScaling         Scaling = "none"
	DiagonalSymmetric Scaling = "diagonal_symmetric" // |D|^-½ A |D|^-½
	DiagonalRows      Scaling = "diagonal_rows"      // D⁻¹A, which is not symmetric
	// Binormal gives every row and column about the same norm, and keeps a symmetric matrix so.
	Binormal Scaling = "binormal"
)

// Order names the order in which a smoother takes the rows.
type Order string

// The orders.
const (
	Multicolour Order = "multicolour" // by colours, each of which is done in parallel
	// Natural is the rows' own order. It converges faster. On the host it is serial, and on
	// a GPU it takes a launch for each row of the longest chain in which one row waits for another.
	Natural Order = "natural"
	// CoarseFirst is for Jacobi and JacobiL1 as smoothers. Before the coarse correction they relax the coarse points
	// and then the fine ones, and after it the reverse. An aggregate has one coarse point; SmoothedAggregation has none.
	CoarseFirst Order = "coarse_first"
	FineFirst   Order = "fine_first" // the opposite of CoarseFirst
)

// ChebyshevConfig holds the settings of Chebyshev. ChebyshevPolynomial reads only Degree.
type ChebyshevConfig struct {
	// Degree is the number of matrix products in an iteration. The default is 2,
	// but 1 in the default smoother of smoothed aggregation.
	Degree int `json:"degree,omitzero"`
	// Spectrum defaults to EstimateMax.
	Spectrum Spectrum `json:"spectrum,omitzero"`
	// Ratio is the interval's upper end over its lower, for EstimateMax and
	// RowSumBound. The default is 8, but 4 at degree 1.
	Ratio float64 `json:"ratio,omitzero"`
	// Min and Max are the interval for GivenBounds.
	Min float64 `json:"min,omitzero"`
	Max float64 `json:"max,omitzero"`
	// KPZ takes the polynomial that is nearest to 1/λ on the interval for the inverse (Kraus, Pillwein and
	// Zikatanov). It needs a degree of about √(Max/Min) or more.
	KPZ bool `json:"kpz,omitzero"`
}

// Spectrum names a way to find Chebyshev's interval.
type Spectrum string

// The ways to find the interval.
const (
	EstimateMax  Spectrum = "estimate_max"  // up to 1.1 times an estimate of the largest eigenvalue
	EstimateBoth Spectrum = "estimate_both" // the same, from an estimate of the smallest
	RowSumBound  Spectrum = "row_sum_bound" // up to the largest absolute row sum; takes no preconditioner
	GivenBounds  Spectrum = "given_bounds"  // from Min to Max
)

// AMGConfig holds the settings of AMG.
type AMGConfig struct {
	// Coarsening defaults to SmoothedAggregation.
	Coarsening Coarsening `json:"coarsening,omitzero"`
	// MaxLevels counts the finest level too. The default is 50.
	MaxLevels int `json:"max_levels,omitzero"`
	// CoarseRows ends the coarsening at a level of so many rows or fewer. The default is 500.
	CoarseRows int `json:"coarse_rows,omitzero"`
	// StrengthThreshold is the share of a row's strongest link at which a link
	// counts as strong, in PMIS, HMIS and SmoothedAggregation. The default is 0.25.
	StrengthThreshold *float64 `json:"strength_threshold,omitzero"`

	// Interpolation serves PMIS and HMIS, as do MaxRowSum, MaxWeights and TruncationFactor. The default is Distance2.
	Interpolation Interpolation `json:"interpolation,omitzero"`
	// AggressiveLevels is how many of the first levels are coarsened harder. PMIS and HMIS coarsen them twice
	// over, and interpolate by Multipass. On the host, SmoothedAggregation's aggregates reach two links from their roots.
	AggressiveLevels int `json:"aggressive_levels,omitzero"`
	// MaxRowSum leaves no strong links to a row whose sum exceeds this share of
	// its diagonal. Zero, or 1 and above, turns the rule off.
	MaxRowSum float64 `json:"max_row_sum,omitzero"`
	// MaxWeights keeps only so many of the largest weights in each row of the
	// interpolation. Zero keeps all.
	MaxWeights int `json:"max_weights,omitzero"`
	// TruncationFactor drops the weights below this share of their row's largest.
	TruncationFactor float64 `json:"truncation_factor,omitzero"`

	// Passes is the number of pairing rounds in MultiPairwise. The default is 3.
	Passes int `json:"passes,omitzero"`
	// SignedWeights pairs rows by −aᵢⱼ/aᵢᵢ instead of by magnitude, in Size2,
	// Size4, Size8 and MultiPairwise. In SmoothedAggregation it makes a link of the
	// diagonal's own sign count for an eighth on the finest level, which helps with anisotropy off the grid.
	SignedWeights bool `json:"signed_weights,omitzero"`
	// Singletons serves the four that pair rows. The default is JoinStrongest.
	Singletons Singletons `json:"singletons,omitzero"`

	// Cycle defaults to VCycle.
	Cycle Cycle `json:"cycle,omitzero"`
	// CycleIterations is the number of Krylov steps on each coarse level of
	// CGCycle and FlexibleCGCycle. The default is 2.
	CycleIterations int `json:"cycle_iterations,omitzero"`
	// PreSweeps and PostSweeps are the smoother's iterations before and after
	// the coarse correction. Each defaults to 1; new(0) turns one off.
	PreSweeps  *int `json:"pre_sweeps,omitzero"`
	PostSweeps *int `json:"post_sweeps,omitzero"`
	// CoarseSweeps is the smoother's iterations on a last level that has no
	// coarse solver. The default is 2.
	CoarseSweeps *int `json:"coarse_sweeps,omitzero"`
	// ErrorScaling defaults to NoErrorScaling.
	ErrorScaling ErrorScaling `json:"error_scaling,omitzero"`
	// SinglePrecision rounds the matrices that a cycle multiplies by to float32,
	// which makes it about a third faster. Vectors and sums stay float64. It is for
	// the preconditioner of CG, as Auto uses it: under FGMRES it can leave an
	// ill-conditioned system short of its tolerance, and outermost it is an error.
	SinglePrecision bool `json:"single_precision,omitzero"`

	Smoother     *Config `json:"smoother,omitzero"`
	CoarseSolver *Config `json:"coarse_solver,omitzero"`
}

// Coarsening names a way to choose the next level.
type Coarsening string

// The coarsenings. PMIS and HMIS are classical; the last four are unsmoothed aggregation.
const (
	SmoothedAggregation Coarsening = "smoothed_aggregation"
	PMIS                Coarsening = "pmis"           // a parallel maximal independent set
	HMIS                Coarsening = "hmis"           // Ruge and Stüben's first pass, then PMIS
	Size2               Coarsening = "size_2"         // pairs
	Size4               Coarsening = "size_4"         // pairs of pairs, by their heaviest link
	Size8               Coarsening = "size_8"         // and pairs of those
	MultiPairwise       Coarsening = "multi_pairwise" // pairs, again and again, of the Galerkin matrix
)

// Interpolation names a classical interpolation.
type Interpolation string

// The interpolations.
const (
	Distance1 Interpolation = "distance_1" // Ruge and Stüben's, from strong coarse neighbours
	Distance2 Interpolation = "distance_2" // extended+i, from their neighbours' too
	Multipass Interpolation = "multipass"  // outwards from the coarse points, at any distance
)

// Singletons says what becomes of a row that pairing leaves alone.
type Singletons string

// The fates of a lone row.
const (
	JoinStrongest  Singletons = "join_strongest" // it joins the neighbour with the heaviest link
	JoinBalanced   Singletons = "join_balanced"  // the same, with each link divided by the aggregate's size
	KeepSingletons Singletons = "keep"           // it is an aggregate by itself
)

// Cycle names the shape of a multigrid cycle.
type Cycle string

// The cycles.
const (
	VCycle          Cycle = "v"
	WCycle          Cycle = "w"
	FCycle          Cycle = "f"
	CGCycle         Cycle = "cg"          // CG on each coarse level, preconditioned by its cycle
	FlexibleCGCycle Cycle = "flexible_cg" // the same with FlexibleCG
)

// ErrorScaling names a way to choose the length of the coarse correction, which
// is first smoothed twice.
type ErrorScaling string

// The error scalings.
const (
	NoErrorScaling ErrorScaling = "none"
	LeastResidual  ErrorScaling = "least_residual"
	LeastEnergy    ErrorScaling = "least_energy"
)
