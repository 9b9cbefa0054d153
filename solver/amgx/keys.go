package amgx

import "strings"

// A key describes one of the keys that AmgX 2.5 registers. Defaults stand where
// a key is read.
type key struct {
	name  string
	kind  kind
	names []string // the values of a choice or a method
	// idle says why Weir never reads the key. It is empty for one that some method reads.
	idle string
}

type kind int

const (
	whole kind = iota
	number
	choice
	method // a choice that can open a scope
	free   // any text
	eigen  // belongs to the eigensolvers
)

// The reasons why a key has no effect.
const (
	reporting   = "Weir prints, times and keeps the history through its own API and command"
	colouring   = "Weir has one colouring scheme"
	galerkin    = "Weir has one kernel for the Galerkin product"
	pooling     = "Weir's pool serves requests of every size as they come; the key memory chooses another stack"
	ranks       = "Weir arranges its streams and ranks by itself"
	blocks      = "Weir lays blocks out by itself, and weighs a link by its whole block"
	native      = "Weir solves a complex system as it is"
	always      = "Weir is always deterministic, and always returns its errors"
	reuse       = "the calling program chooses between a new set-up and a refresh"
	tuning      = "Weir's methods have no such setting"
	lacking     = "only methods that Weir lacks would read it"
	unread      = "the method in that scope does not read it (scopes inherit nothing, and a method given by name alone reads the top level)"
	unopened    = "no method opens that scope"
	overwritten = "the same key comes again later"
	dropped     = "AmgX ignores true, false, null and arrays; a flag is 1 or 0"
	overruled   = "the key memory takes its place"
)

const methodNames = `AMG CG PCG PCGF BICGSTAB PBICGSTAB GMRES FGMRES IDR IDRMSYNC CHEBYSHEV BLOCK_JACOBI JACOBI_L1
	CF_JACOBI GS FIXCOLOR_GS MULTICOLOR_GS MULTICOLOR_ILU MULTICOLOR_DILU POLYNOMIAL KPZ_POLYNOMIAL CHEBYSHEV_POLY
	KACZMARZ DENSE_LU_SOLVER NOSOLVER`

// keys holds every key under its name in lower case.
var keys = register([]group{
	{"", method, "solver preconditioner smoother coarse_solver", methodNames},
	{"", whole, `max_iters monitor_residual gmres_n_restart gmres_krylov_dim subspace_dim_s symmetric_GS GS_L1_variant
		ilu_sparsity_level chebyshev_polynomial_order chebyshev_lambda_estimate_mode max_levels min_coarse_rows
		dense_lu_num_rows presweeps postsweeps coarsest_sweeps cycle_iters error_scaling aggressive_levels
		interp_max_elements weight_formula aggregation_passes merge_singletons rhs_from_a block_convert
		use_scalar_norm kpz_mu kpz_order cf_smoothing_mode
		device_mem_pool_size device_mem_pool_size_limit`, ""},
	{"", number, `tolerance alt_rel_tolerance relaxation_factor cheby_max_lambda cheby_min_lambda strength_threshold
		max_row_sum interp_truncation_factor`, ""},
	{"", choice, "convergence", "ABSOLUTE RELATIVE_INI RELATIVE_INI_CORE RELATIVE_MAX RELATIVE_MAX_CORE COMBINED_REL_INI_ABS"},
	{"", choice, "norm", "L1 L1_SCALED L2 LMAX"},
	{"", choice, "scaling", "NONE DIAGONAL_SYMMETRIC BINORMALIZATION NBINORMALIZATION"},
	{"", choice, "algorithm", "CLASSICAL AGGREGATION ENERGYMIN"},
	{"", choice, "cycle", "V W F CG CGF"},
	{"", choice, "selector", "PMIS HMIS AGGRESSIVE_PMIS AGGRESSIVE_HMIS CR DUMMY SIZE_2 SIZE_4 SIZE_8 MULTI_PAIRWISE GEO PARALLEL_GREEDY_SELECTOR"},
	{"", choice, "aggressive_selector", "DEFAULT PMIS HMIS"},
	{"", choice, "interpolator aggressive_interpolator", "D1 D2 MULTIPASS"},
	{"", choice, "strength", "AHAT ALL AFFINITY"},
	{"", free, "memory", ""},

	{reporting, whole, `verbosity_level solver_verbose print_config print_solve_stats print_grid_stats print_vis_data
		print_aggregation_info print_coloring_info obtain_timings store_res_history convergence_analysis`, ""},
	{reporting, choice, "matrix_writer", "matrixmarket binary"},

	{colouring, choice, "matrix_coloring_scheme", `MIN_MAX MIN_MAX_2RING PARALLEL_GREEDY ROUND_ROBIN MULTI_HASH UNIFORM
		GREEDY_MIN_MAX_2RING SERIAL_GREEDY_BFS GREEDY_RECOLOR LOCALLY_DOWNWIND`},
	{colouring, choice, "boundary_coloring halo_coloring", "FIRST SYNC_COLORS LAST"},
	{colouring, whole, `coloring_level reorder_cols_by_color insert_diag_while_reordering max_num_hash num_colors initial_color
		coloring_try_remove_last_colors weakness_bound late_rejection geometric_dim`, ""},
	{colouring, number, "max_uncolored_percentage", ""},
	{colouring, free, "coloring_custom_arg", ""},

	{galerkin, choice, "coarseAgenerator coarseAgenerator_coarse", "LOW_DEG THRUST HYBRID"},
	{galerkin, whole, `spmm_gmem_size spmm_no_sort spmm_verbose spmm_max_attempts use_opt_kernels use_cusparse_kernels
		use_cusparse_spgemm`, ""},
	{galerkin, number, "cusparse_spgemm_fraction", ""},
	{galerkin, free, "cusparse_spgemm_alg", ""},

	{pooling, whole, `device_consolidation_pool_size device_mem_pool_max_alloc_size device_alloc_scaling_factor
		device_alloc_scaling_threshold`, ""},

	{ranks, whole, `fine_level_consolidation use_cuda_ipc_consolidation amg_consolidation_flag matrix_consolidation_lower_threshold
		matrix_consolidation_upper_threshold num_streams serialize_threads high_priority_stream min_rows_latency_hiding
		exact_coarse_solve matrix_halo_exchange use_sum_stopping_criteria amg_host_levels_rows`, ""},
	{ranks, choice, "communicator", "MPI MPI_DIRECT"},
	{ranks, choice, "separation_interior separation_exterior", "INTERIOR OWNED FULL ALL"},

	{blocks, whole, "use_bsrxmv aggregation_edge_weight_component", ""},
	{blocks, choice, "block_format", "ROW_MAJOR COL_MAJOR"},
	{native, whole, "complex_conversion", ""},
	{always, whole, "determinism_flag exception_handling", ""},
	{reuse, whole, "structure_reuse_levels", ""},

	{tuning, method, "fine_smoother coarse_smoother", methodNames},
	{tuning, whole, `fine_levels min_fine_rows max_coarse_iters dense_lu_max_rows finest_sweeps intensive_smoothing reuse_scale
		scaling_smoother_steps handshaking_phases max_matching_iterations filter_weights full_ghost_level notay_weights
		ghost_offdiag_limit serial_matching modified_handshake`, ""},
	{tuning, number, "coarsen_threshold max_unassigned_percentage filter_weights_alpha rel_div_tolerance", ""},

	{lacking, whole, "jacobi_iters kaczmarz_coloring_needed aggregate_size affinity_iterations affinity_vectors", ""},
	{lacking, free, "energymin_interpolator energymin_selector", ""},
	{lacking, eigen, `eig_solver eig_tolerance eig_shift eig_damping_factor eig_max_iters eig_which eig_wanted_count
		eig_subspace_size eig_convergence_check_freq eig_eigenvector eig_eigenvector_solver`, ""},
})

// topOnly lists the keys that AmgX refuses inside a scope.
var topOnly = []string{"determinism_flag", "block_format", "separation_interior", "separation_exterior", "min_rows_latency_hiding"}

// renamed maps the keys and names of config version 1 to today's.
var renamed = map[string]string{
	"smoother_weight": "relaxation_factor",
	"min_block_rows":  "min_coarse_rows",
	"jacobi":          "BLOCK_JACOBI",
	"jacobi_no_cusp":  "BLOCK_JACOBI",
}

// A group is keys of one kind, with their values if they are choices.
type group struct {
	idle         string
	kind         kind
	keys, values string
}

func register(groups []group) map[string]*key {
	all := map[string]*key{}
	for _, g := range groups {
		for name := range strings.FieldsSeq(g.keys) {
			all[strings.ToLower(name)] = &key{name, g.kind, strings.Fields(g.values), g.idle}
		}
	}
	return all
}
