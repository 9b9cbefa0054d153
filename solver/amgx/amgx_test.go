package amgx_test

import (
	_ "embed"
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
)

func parse(t *testing.T, source string) amgx.File {
	t.Helper()
	f, err := amgx.Parse(strings.NewReader(source))
	require.NoError(t, err, source)
	return f
}

// The files in testdata stand for those that users keep. They are never to be edited to suit the code.
var (
	//go:embed testdata/nested.json
	asJSON string
	//go:embed testdata/nested.cfg
	asPairs string
)

func TestStoredConfigsOfBothSyntaxesInAnySpellingGiveTheSameConfig(t *testing.T) {
	want := amgx.File{Config: solver.Config{
		Method: solver.FGMRES, Restart: 7, MaxIterations: 40, Monitor: new(true),
		Convergence: solver.RelativeToInitial, Tolerance: 1e-5, Norm: solver.L1, ComponentNorms: true,
		Preconditioner: &solver.Config{Method: solver.AMG, MaxIterations: 1, Monitor: new(false), AMG: solver.AMGConfig{
			Coarsening: solver.Size4, Singletons: solver.JoinStrongest, MaxLevels: 100, CoarseRows: 9, Cycle: solver.FCycle,
			PreSweeps: new(0), PostSweeps: new(1), CoarseSweeps: new(2), ErrorScaling: solver.LeastEnergy,
			Smoother:     &solver.Config{Method: solver.GaussSeidel, Symmetric: true, Relaxation: 0.7},
			CoarseSolver: &solver.Config{Method: solver.None},
		}},
	}}
	for _, source := range []string{asJSON, asPairs} {
		for _, spelling := range []string{
			source, strings.ToUpper(source), strings.ToLower(source), "\uFEFF\n" + strings.ReplaceAll(source, "\n", "\r\n\r\n"),
			"// a title\n" + strings.ReplaceAll(source, "\n", " // a note, with {braces}\n"),
			regexp.MustCompile(`: ([\d.e-]+)`).ReplaceAllString(source, `: "$1"`),
		} {
			assert.Equal(t, want, parse(t, spelling))
		}
	}
	assert.Equal(t, want, parse(t, strings.ReplaceAll(asPairs, " ", "\u00a0")))
}

func TestDefaultsAreAmgXs(t *testing.T) {
	assert.Equal(t, solver.Config{
		Method: solver.AMG, MaxIterations: 100, Monitor: new(false), Tolerance: 1e-12, Convergence: solver.Absolute, Norm: solver.L2, ComponentNorms: true,
		AMG: solver.AMGConfig{
			Coarsening: solver.PMIS, Interpolation: solver.Distance1, StrengthThreshold: new(0.25), MaxRowSum: 1.1,
			MaxLevels: 100, CoarseRows: 128, Cycle: solver.VCycle, PreSweeps: new(1), PostSweeps: new(1),
			Smoother:     &solver.Config{Method: solver.Jacobi, Relaxation: 0.9},
			CoarseSolver: &solver.Config{Method: solver.DenseLU},
		},
	}, parse(t, "{}").Config)
	for _, empty := range []string{"", " \n# nothing\n", "/* nothing */ {}", `{"max_iters": 100,}`} {
		assert.Equal(t, parse(t, "{}"), parse(t, empty), empty)
	}
}

func TestScopesInheritNothingAndBareNamesReadTheTopLevel(t *testing.T) {
	f := parse(t, `{"max_iters": 5, "solver": {"solver": "AMG", "smoother": "JACOBI_L1", "relaxation_factor": 0.75}}`)
	assert.Equal(t, 100, f.Config.MaxIterations)
	assert.Equal(t, 0.9, f.Config.AMG.Smoother.Relaxation)
	require.Len(t, f.Warnings, 1)
	assert.Contains(t, f.Warnings[0], "max_iters, solver.relaxation_factor: no effect")

	f = parse(t, `{"relaxation_factor": 0.6, "solver": {"solver": "AMG", "smoother": "JACOBI_L1"}}`)
	assert.Equal(t, 0.6, f.Config.AMG.Smoother.Relaxation)
	assert.Empty(t, f.Warnings)
}

func TestAnInnerMethodThatReadsTheTopLevelDoesNotMonitor(t *testing.T) {
	c := parse(t, "solver=PCG, preconditioner=BLOCK_JACOBI, monitor_residual=1, max_iters=3").Config
	assert.True(t, *c.Monitor)
	assert.Equal(t, &solver.Config{Method: solver.Jacobi, MaxIterations: 3, Monitor: new(false), Relaxation: 0.9}, c.Preconditioner)

	c = parse(t, "config_version=2, solver=PCG, preconditioner(p)=BLOCK_JACOBI, p:monitor_residual=1").Config
	assert.True(t, *c.Preconditioner.Monitor, "one with a scope of its own")
}

func TestABadNameThatNoMethodReadsIsAWarning(t *testing.T) {
	const source = `{"solver": {"solver": "BICGSTAB", "preconditioner": {"solver": "AMG", "smoother": {"solver": "DILU"}}}}`
	f := parse(t, source)
	assert.Equal(t, solver.BiCGStab, f.Config.Method)
	assert.Nil(t, f.Config.Preconditioner)
	assert.Regexp(t, `^solver.preconditioner.smoother.solver: "DILU" is not a name .*no method reads it`, f.Warnings[0])

	_, err := amgx.Parse(strings.NewReader(strings.Replace(source, "BICGSTAB", "PBICGSTAB", 1)))
	assert.ErrorContains(t, err, `solver.preconditioner.smoother.solver: "DILU" is not a name`)
}

func TestSettingsReachTheirFields(t *testing.T) {
	const (
		chebyshev   = "solver=CHEBYSHEV, preconditioner=NOSOLVER, chebyshev_lambda_estimate_mode="
		onJacobi    = "solver=CHEBYSHEV, preconditioner=JACOBI_L1, max_iters=1, chebyshev_lambda_estimate_mode="
		aggregation = "algorithm=AGGREGATION, selector=MULTI_PAIRWISE, "
	)
	for source, want := range map[string]string{
		"solver=CG, preconditioner=KACZMARZ":                        `"method":"cg"`,
		"solver=PCGF, preconditioner=MULTICOLOR_ILU":                `"preconditioner":{"method":"ilu0","max_iterations":100`,
		"solver=IDRMSYNC, preconditioner=NOSOLVER":                  `"shadow_vectors":8`,
		"solver=GMRES, preconditioner=NOSOLVER":                     `"restart":20`,
		"smoother=JACOBI, smoother_weight=0.5":                      `"smoother":{"method":"jacobi","relaxation":0.5}`,
		"coarse_solver=CG, min_block_rows=7":                        `"coarse_rows":7`,
		"dense_lu_num_rows=40, min_coarse_rows=7":                   `"coarse_rows":40`,
		"convergence=COMBINED_REL_INI_ABS, alt_rel_tolerance=0.1":   `"convergence":"absolute_or_relative","relative_tolerance":0.1`,
		"scaling=DIAGONAL_SYMMETRIC, norm=LMAX":                     `"norm":"max","component_norms":true,"scaling":"diagonal_symmetric"`,
		"cycle=CGF, cycle_iters=3":                                  `"cycle":"flexible_cg","cycle_iterations":3`,
		"selector=HMIS, aggressive_levels=2, interpolator=D2":       `"interpolation":"distance_2","aggressive_levels":2`,
		"interp_max_elements=4, interp_truncation_factor=0.2":       `"max_weights":4,"truncation_factor":0.2`,
		"dense_lu_num_rows=0, min_coarse_rows=7":                    `"coarse_rows":7`,
		"smoother=MULTICOLOR_ILU, ilu_sparsity_level=2":             `"fill_level":2`,
		"use_scalar_norm=1":                                         `"norm":"l2","amg"`,
		"norm=L1_SCALED":                                            `"norm":"l1_normalized","amg"`,
		"scaling=NBINORMALIZATION":                                  `"scaling":"binormal"`,
		"selector=AGGRESSIVE_HMIS, max_levels=9":                    `"interpolation":"multipass","aggressive_levels":9`,
		"smoother=GS, symmetric_GS=1":                               `{"method":"gauss_seidel","relaxation":0.9,"order":"natural"}`,
		"smoother=CF_JACOBI, cf_smoothing_mode=1":                   `{"method":"jacobi","relaxation":0.9,"order":"fine_first"}`,
		"smoother=KPZ_POLYNOMIAL, kpz_mu=9, kpz_order=5":            `{"degree":6,"spectrum":"row_sum_bound","ratio":9,"kpz":true}`,
		"smoother=POLYNOMIAL":                                       `{"method":"jacobi"},"chebyshev":{"degree":5,"spectrum":"estimate_max","ratio":4,"kpz":true}`,
		"dense_lu_num_rows=0":                                       `"coarse_rows":2`,
		"relaxation_factor=0":                                       `"smoother":{"method":"jacobi","relaxation":1}`,
		"solver=MULTICOLOR_DILU, relaxation_factor=0":               `"relaxation":1}`,
		"smoother=CHEBYSHEV_POLY, chebyshev_polynomial_order=400":   `{"degree":10}`,
		"smoother=CHEBYSHEV_POLY, chebyshev_polynomial_order=0":     `{"degree":1}`,
		chebyshev + "0, chebyshev_polynomial_order=12":              `"degree":12`,
		"config_version=2, coarse_solver(c)=CG, c:max_iters=0":      `"coarse_sweeps":0,"smoother":{"method":"jacobi","relaxation":0.9},"coarse_solver":{"method":"none"}`,
		aggregation + "weight_formula=1, merge_singletons=2":        `"passes":3,"signed_weights":true,"singletons":"join_balanced"`,
		aggregation + "selector=SIZE_2, merge_singletons=2":         `"singletons":"keep"`,
		aggregation + "selector=SIZE_8, merge_singletons=0":         `"singletons":"join_strongest"`,
		aggregation + "error_scaling=2":                             `"error_scaling":"least_residual"`,
		"smoother=CHEBYSHEV_POLY":                                   `{"method":"chebyshev_polynomial","chebyshev":{"degree":5}}`,
		chebyshev + "0":                                             `"spectrum":"estimate_both"`,
		chebyshev + "1":                                             `"spectrum":"estimate_max","ratio":8`,
		chebyshev + "3":                                             `"spectrum":"row_sum_bound","ratio":8`,
		onJacobi + "2":                                              `"spectrum":"given_bounds","min":0.1125,"max":0.9`,
		onJacobi + "3, cheby_min_lambda=0.07, cheby_max_lambda=0.9": `"spectrum":"given_bounds","min":0.07,"max":0.9`,
	} {
		got, err := json.Marshal(parse(t, source).Config)
		require.NoError(t, err)
		assert.Contains(t, string(got), want, source)
	}
	assert.Nil(t, parse(t, "solver=BICGSTAB, preconditioner=BLOCK_JACOBI").Config.Preconditioner)
	assert.Equal(t, math.SmallestNonzeroFloat64, parse(t, "tolerance=0").Config.Tolerance, "zero is not Weir's default")
	assert.True(t, parse(t, "rhs_from_a=1").RHSFromA)
	assert.Equal(t, 3, parse(t, "block_convert=3").BlockSize)
}

func TestMemoryKeysGiveAStackSpec(t *testing.T) {
	for source, want := range map[string]string{
		"max_iters=1":                     "",
		"device_mem_pool_size=0":          "pool > device",
		"device_mem_pool_size=1000":       "pool(initial=1000B) > device",
		"device_mem_pool_size_limit=4096": "pool(max=4KiB) > device",
		`{"device_mem_pool_size": 268435456, "device_mem_pool_size_limit": 8589934592}`: "pool(initial=256MiB, max=8GiB) > device",
		"device_mem_pool_size=4096, device_mem_pool_size_limit=2048":                    "pool(initial=2KiB, max=2KiB) > device",
		"memory = pool(initial=1MiB, max=2MiB) > device, device_mem_pool_size=1":        "pool(initial=1MiB, max=2MiB) > device",
		`{"solver": {"solver": "CG", "memory": "device"}}`:                              "device",
	} {
		got := parse(t, source).MemorySpec
		assert.Equal(t, want, got, source)
		assert.NoError(t, stack.Check(got))
	}
}

func TestKeysWithNoEffectAreWarnings(t *testing.T) {
	for source, want := range map[string]string{
		"print_solve_stats=1, obtain_timings=1":                              "print_solve_stats, obtain_timings: no effect, as Weir prints",
		"matrix_coloring_scheme=MULTI_HASH":                                  "one colouring scheme",
		"error_scaling=3":                                                    "error_scaling: no effect, as the method in that scope does not read it",
		"max_iters=1, max_iters=2":                                           "max_iters: no effect, as the same key comes again later",
		"complex_conversion=221":                                             "complex_conversion: no effect, as Weir solves a complex system as it is",
		"aggressive_levels=1, aggressive_selector=HMIS":                      "aggressive_selector: taken as PMIS",
		"selector=AGGRESSIVE_PMIS, interpolator=D2":                          "interpolator: taken as MULTIPASS",
		"max_iters=2.5":                                                      "max_iters: 2.5 is cut to 2",
		"memory=pool, device_mem_pool_size=1":                                "device_mem_pool_size: no effect, as the key memory takes its place",
		"config_version=2, amgg:max_iters=1":                                 "amgg:max_iters: no effect, as no method opens that scope",
		"config_version=2, solver=PCG, preconditioner(p)=JACOBI_L1":          "preconditioner: each application runs up to 100 iterations",
		"smoother=CHEBYSHEV_POLY, chebyshev_polynomial_order=11":             "chebyshev_polynomial_order: 11 is taken as 10",
		"config_version=2, solver=PCG, preconditioner(p)=AMG, p:max_iters=0": "preconditioner: left out, as its max_iters is 0",
		"solver=CG, cycle=Q":                                                 `cycle: "Q" is not a name that AmgX knows here`,
		strings.Repeat("max_iters=1\n", 1000):                                "max_iters and 979 more: no effect",
		`{"monitor_residual": true}`:                                         "monitor_residual: no effect, as AmgX ignores true",
		`{"scope": "main"}`:                                                  "scope: no effect",
		`{"solver": {"solver": "CG", "device_mem_pool_size": 65536}}`:        "solver.device_mem_pool_size: no effect",
	} {
		warnings := parse(t, source).Warnings
		require.Len(t, warnings, 1, source)
		assert.Contains(t, warnings[0], want)
	}
}

var badConfigs = []struct{ source, want string }{
	{"# a title\n{}", "line 2: JSON starts here, but only // and /* */ comments may come before it"},
	{"// a title\n{\"a\" 1}", "line 2: bad JSON at column 6"},
	{"config_version=2, solver(s)=PCG, s:preconditioner(p)=AMG, p:smoother=JACOBY", `line 1: p:smoother: "JACOBY" is not a name`},
	{"{\n  \"a\": 1,\n  \"b\" 2\n}", "line 3: bad JSON at column 7"},
	{`{"solver": {`, "line 1: bad JSON"},
	{`{} {}`, "line 1: bad JSON at column 4"},
	{`[]`, "a JSON config is an object"},
	{"{\"solver\": {\n\"solver\": \"PCG\",\n\"tollerans\": 1}}", "line 3: solver.tollerans: no such key; the nearest is tolerance"},
	{`{"solver": {"slover": "PCG"}}`, "solver.slover: no such key; the nearest is solver"},
	{`{"method": "cg"}`, "in Weir's own form is read with encoding/json"},
	{`{"symetric_gs": true}`, "the nearest is symmetric_GS"},
	{`{"smoother_weight": 1}`, "the nearest is relaxation_factor"},
	{`{"a\nb": 1}`, `"a\nb": no such key`},
	{"{\"solver\": {\n\"solver\": \"FGMRS\"}}", `line 2: solver.solver: "FGMRS" is not a name that AmgX knows here; the nearest is FGMRES`},
	{`{"smoother": "JACOBI"}`, "the nearest is BLOCK_JACOBI"},
	{`{"solver": {"max_iters": 1}}`, `solver: the object needs a key "solver"`},
	{`{"solver": {"solver": {}}}`, "solver.solver: this must be a name"},
	{`{"cycle": {"solver": "AMG"}}`, "cycle: only a method can have a scope"},
	{`{"solver": {"solver": "AMG", "scope": "a", "smoother": {"solver": "CG", "scope": "a"}}}`, "solver.smoother: its scope has the same name as that of solver"},
	{`{"solver": {"solver": "AMG", "smoother": {"solver": "KACZMARZ"}}}`, "line 1: solver.smoother: KACZMARZ is not supported here; Weir has AMG,"},
	{`{"solver": {"solver": "AMG", "determinism_flag": 1}}`, "solver.determinism_flag: this key can only be at the top level"},
	{`{"solver": {"solver": "PCG"}}`, "solver.preconditioner: this is missing, and its default, AMG, needs a scope"},
	{strings.Repeat(`{"solver": "PCG", "preconditioner": `, 50) + "1" + strings.Repeat("}", 50), "nested more than"},
	{"solver=PCG\npreconditioner=AMG", "line 2: preconditioner: AMG needs a scope of its own"},
	{"solver=GMRES, preconditioner=GMRES", "preconditioner: methods are nested more than"},
	{"solver=NOSOLVER", "solver: NOSOLVER cannot be the outermost"},
	{"max_iters=1\nsolver PCG", `line 2: "solver PCG" is not of the form key=value`},
	{"tolerance=0,001", `"001" is not of the form`},
	{"solver(s)=PCG", "scopes need config_version=2"},
	{"max_iters=1, config_version=2", "config_version: this must be the first entry"},
	{"config_version=3", `the version is 1 or 2, not "3"`},
	{"config_version=2, solver(s)=CG, smoother(s)=CG", "smoother: its scope has the same name"},
	{"config_version=2, max_iters(s)=1", "only a method can have a scope"},
	{"max_iters=many", `max_iters: "many" is not a number`},
	{"tolerance=nan", `tolerance: "nan" is not a number`},
	{"max_iters=-1", "max_iters: -1 is below the least value, 0"},
	{"relaxation_factor=3", "relaxation_factor: 3 is above the limit of 2"},
	{"algorithm=ENERGYMIN", "algorithm: ENERGYMIN is not supported here; Weir has AGGREGATION, CLASSICAL"},
	{"algorithm=AGGREGATION", "selector: PMIS, the default, is not supported here; Weir has MULTI_PAIRWISE, SIZE_2"},
	{"algorithm=AGGREGATION, selector=SIZE_2, error_scaling=1", "error_scaling: 1 is not supported"},
	{"strength=AFFINITY", "strength: AFFINITY is not supported"},
	{"solver=CF_JACOBI", "solver: CF_JACOBI needs the coarse points of a level"},
	{"smoother=CF_JACOBI, cf_smoothing_mode=2", "cf_smoothing_mode: 2 is above the limit of 1"},
	{"smoother=KPZ_POLYNOMIAL, kpz_mu=1", "kpz_mu: 1 is below the least value, 2"},
	{"block_convert=65", "block_convert: 65 is above the limit of 64"},
	{"smoother=MULTICOLOR_ILU, ilu_sparsity_level=-1", "ilu_sparsity_level: -1 is below the least value, 0"},
	{"smoother=MULTICOLOR_GS, GS_L1_variant=1", "GS_L1_variant: Weir has no l1 Gauss-Seidel"},
	{"solver=FGMRES, preconditioner=NOSOLVER, gmres_krylov_dim=5", "gmres_krylov_dim: Weir has no truncated GMRES"},
	{"solver=CHEBYSHEV, preconditioner=JACOBI_L1, chebyshev_lambda_estimate_mode=3, cheby_max_lambda=.1", "cheby_max_lambda: 0.1 is not above"},
	{"eig_solver=LANCZOS", "eig_solver: Weir does not read the configs of AmgX's eigensolvers"},
	{"memory=pol > device", "line 1: memory: "},
	{"device_mem_pool_size=-1", "device_mem_pool_size: -1 is below"},
}

func TestBadConfigsNameThePlaceAndTheCause(t *testing.T) {
	for _, c := range badConfigs {
		_, err := amgx.Parse(strings.NewReader(c.source))
		assert.ErrorContains(t, err, c.want)
		assert.ErrorAs(t, err, new(*amgx.ParseError), c.source)
		assert.ErrorIs(t, err, device.ErrInvalid, c.source)
	}
	_, err := amgx.Parse(strings.NewReader(strings.Repeat("max_iters=1\n", 100_000)))
	assert.ErrorContains(t, err, "longer than the limit")
	_, err = amgx.Parse(nil)
	assert.Error(t, err)
}

func FuzzParse(f *testing.F) {
	f.Add(asJSON)
	f.Add(asPairs)
	f.Add("memory=pool(initial=1MiB) > device; device_mem_pool_size_limit=4096")
	for _, c := range badConfigs {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		file, err := amgx.Parse(strings.NewReader(source))
		if err != nil {
			require.True(t, !errors.Is(err, device.ErrInvalid) || errors.As(err, new(*amgx.ParseError)), "every fault is caught under its AmgX key")
			require.NotContains(t, err.Error(), "\n")
			return
		}
		require.NoError(t, stack.Check(file.MemorySpec))
		require.NotContains(t, strings.Join(file.Warnings, ""), "\n")
		printed, err := json.Marshal(file.Config)
		require.NoError(t, err)
		var back solver.Config
		require.NoError(t, json.Unmarshal(printed, &back))
		require.Equal(t, file.Config, back)
	})
}
