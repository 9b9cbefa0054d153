package solver_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
)

// The stored configs stand for those that users keep. They gain new keys, and never lose one.
func TestAStoredConfigStillMeansTheSame(t *testing.T) {
	for _, name := range storedConfigs {
		stored := must(os.ReadFile(name))
		var c solver.Config
		require.NoError(t, json.Unmarshal(stored, &c))
		in := setUp(t, testenv.Host(t), poisson2D(30), c)
		assert.JSONEq(t, string(stored), string(must(json.Marshal(in.Config()))))
		if !c.NoIterations {
			in.converge(t, ones(in.a))
		}
	}
}

var storedConfigs = []string{"testdata/config.json", "testdata/config-fields.json", "testdata/config-judge.json"}

func TestEveryKeyIsStoredAndDocumented(t *testing.T) {
	stored := ""
	for _, name := range storedConfigs {
		stored += string(must(os.ReadFile(name)))
	}
	manual := string(must(os.ReadFile(filepath.Join(data.Root(t), "docs", "solver.md"))))
	for _, settings := range []any{solver.Config{}, solver.ChebyshevConfig{}, solver.AMGConfig{}, solver.FieldSplitConfig{}, solver.CPRConfig{}} {
		for field := range reflect.TypeOf(settings).Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			assert.True(t, strings.Contains(stored, `"`+key+`":`), "no stored config has %s", key)
			assert.True(t, strings.Contains(manual, "`"+key+"`"), "docs/solver.md lacks %s", key)
		}
	}
}

func TestABadConfigIsRefusedByItsKeyPath(t *testing.T) {
	loop := &solver.Config{Method: solver.CG}
	loop.Preconditioner = loop
	requireInvalid(t, loop.Validate(), "nested more than 8 deep")
	requireInvalid(t, solver.Config{Tolerance: math.NaN()}.Validate(), "tolerance: NaN")

	r := open(t, testenv.Host(t), solver.Options{})
	for source, says := range map[string]string{
		`{"method": "sor"}`:                                                   `method: "sor" is not one of auto`,
		`{"method": "none"}`:                                                  "method: none cannot be",
		`{"preconditioner": {"method": "auto"}}`:                              "preconditioner.method: auto can only be",
		`{"method": "jacobi", "preconditioner": {}}`:                          "jacobi takes no preconditioner",
		`{"max_iterations": -1}`:                                              "max_iterations: -1",
		`{"restart": 1001}`:                                                   "restart: 1001 is above the limit of 1000",
		`{"method": "idr", "shadow_vectors": 65}`:                             "shadow_vectors: 65",
		`{"method": "jacobi", "relaxation": 2.5}`:                             "relaxation: 2.5",
		`{"norm": "l3"}`:                                                      `norm: "l3"`,
		`{"convergence": "soon"}`:                                             `convergence: "soon"`,
		`{"scaling": "big"}`:                                                  `scaling: "big"`,
		`{"method": "chebyshev", "chebyshev": {"ratio": 1}}`:                  "chebyshev.ratio",
		`{"method": "chebyshev", "chebyshev": {"spectrum": "given_bounds"}}`:  "chebyshev.max",
		`{"preconditioner": {"amg": {"strength_threshold": 1.5}}}`:            "preconditioner.amg.strength_threshold",
		`{"preconditioner": {"amg": {"smoother": {"method": "kaczmarz"}}}}`:   `preconditioner.amg.smoother.method: "kaczmarz"`,
		`{"method": "amg", "amg": {"coarsening": "pmis", "max_weights": -4}}`: "amg.max_weights",
		`{"method": "amg", "amg": {"coarse_solver": {"max_iterations": -1}}}`: "amg.coarse_solver.max_iterations",
	} {
		var c solver.Config
		require.NoError(t, json.Unmarshal([]byte(source), &c))
		requireInvalid(t, c.Validate(), says)
		requireInvalid(t, second(r.NewSolver(c)), says)
	}
}

func TestTheConfigInEffectRoundTripsAndGivesTheSameBits(t *testing.T) {
	r, a, b := open(t, testenv.Host(t), solver.Options{}), poisson2D(24), noise(576, 1)
	for _, c := range append(variety(), solver.Config{}) {
		in := setUpIn(t, r, a, c)
		var parsed solver.Config
		require.NoError(t, json.Unmarshal(must(json.Marshal(in.Config())), &parsed))
		again := setUpIn(t, r, a, parsed)
		assert.Equal(t, in.Config(), again.Config())
		assert.Equal(t, in.after(t, 1, b), again.after(t, 1, b))
	}
}

func TestASolverSharesNoConfigWithItsCaller(t *testing.T) {
	c := solver.Config{Method: solver.CG, Preconditioner: &solver.Config{AMG: solver.AMGConfig{PreSweeps: new(2)}}}
	s := must(open(t, testenv.Host(t), solver.Options{}).NewSolver(c))
	*c.Preconditioner.AMG.PreSweeps = 3
	*s.Config().Preconditioner.AMG.PreSweeps = 4
	assert.Equal(t, 2, *s.Config().Preconditioner.AMG.PreSweeps)
}
