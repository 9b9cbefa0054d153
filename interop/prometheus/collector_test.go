package prometheus_test

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	weirprom "github.com/weir/weir/interop/prometheus"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

func build(t *testing.T, d *device.Device, spec string) *stack.Stack {
	t.Helper()
	st, err := stack.Build(d, spec)
	return testenv.Keep(t, st, err)
}

func newBudget(t *testing.T, r mr.Resource) *adapt.Budget {
	t.Helper()
	b, err := adapt.NewBudget(r, adapt.BudgetOptions{Max: 64 * mib})
	return testenv.Keep(t, b, err)
}

func newTenant(t *testing.T, b *adapt.Budget, name string, limit int) *adapt.Tenant {
	t.Helper()
	tenant, err := b.NewTenant(name, limit)
	require.NoError(t, err)
	return tenant
}

func watch(t *testing.T, r mr.Resource, o weirprom.Options) *prometheus.Registry {
	t.Helper()
	c, err := weirprom.NewCollector(r, o)
	require.NoError(t, err)
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(c))
	return registry
}

// scrape writes the text format and parses it again, as a server would. It
// returns one metric's values, by those of the given labels joined with spaces.
func scrape(t *testing.T, registry *prometheus.Registry, metric string, by ...string) map[string]int {
	t.Helper()
	families, err := registry.Gather()
	require.NoError(t, err)
	var text bytes.Buffer
	for _, f := range families {
		_, err := expfmt.MetricFamilyToText(&text, f)
		require.NoError(t, err)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(&text)
	require.NoError(t, err)
	require.Len(t, parsed, len(families))
	values := map[string]int{}
	for _, m := range parsed["weir_"+metric].GetMetric() {
		var key []string
		for _, name := range by {
			for _, l := range m.GetLabel() {
				if l.GetName() == name {
					key = append(key, l.GetValue())
				}
			}
		}
		values[strings.Join(key, " ")] += int(m.GetGauge().GetValue() + m.GetCounter().GetValue())
	}
	return values
}

func TestEveryStackReportsItsLayers(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	for spec, layers := range map[string][]string{
		"device":                        {"base"},
		"async":                         {"base"},
		"limit(1GiB) > track > managed": {"base"},
		"pool > pinned":                 {"pool", "base"},
		"arena > managed":               {"arena", "base"},
		"fixed":                         {"fixed", "base"},
		"guard > binning > pool > pool": {"guard", "binning", "pool", "pool", "base"},
	} {
		st := build(t, d, spec)
		registry := watch(t, st, weirprom.Options{})
		b := testenv.Allocate(t, st, 1000, s)
		live := scrape(t, registry, "layer_live_bytes", "depth", "layer")
		require.Len(t, live, len(layers), spec)
		require.Equal(t, 1000, live["0 "+layers[0]], spec)
		for i, name := range layers {
			require.GreaterOrEqual(t, live[fmt.Sprint(i, " ", name)], 1000, "%s: %s", spec, name)
		}
		require.Equal(t, map[string]int{fmt.Sprint("default ", d, " ", st.Space().Kind): 1},
			scrape(t, registry, "device_up", "stack", "device", "memory"))
		testenv.Free(t, st, s, b)
		require.Zero(t, scrape(t, registry, "layer_live_bytes", "depth")["0"], spec)
	}
}

func TestPagesThatAPoolMapsItselfAreCountedByTheDevice(t *testing.T) {
	d := testenv.GPU(t)
	st, s := build(t, d, "pool > virtual"), testenv.Stream(t, d)
	registry := watch(t, st, weirprom.Options{})
	defer testenv.Free(t, st, s, testenv.Allocate(t, st, 4*mib, s))
	held := scrape(t, registry, "device_held_bytes")[""]
	require.GreaterOrEqual(t, held, 4*mib)
	require.Equal(t, map[string]int{"pool": held, "base": 0}, scrape(t, registry, "layer_reserved_bytes", "layer"))
}

func TestRefusalsAndWaitsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := build(t, testenv.Host(t), "pool")
		budget := newBudget(t, st)
		registry, a := watch(t, st, weirprom.Options{Budget: budget}), newTenant(t, budget, "a", mib)
		contention := func() (figures []int) {
			for _, name := range []string{"refusals_total", "waiting_reservations", "waits_total", "wait_seconds_total"} {
				figures = append(figures, scrape(t, registry, "tenant_"+name, "tenant")["a"])
			}
			return figures
		}
		job, err := a.Reserve(t.Context(), mib)
		testenv.Keep(t, job, err)
		_, err = a.Reserve(t.Context(), 2*mib)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		ended := make(chan error)
		go func() { _, err := a.Reserve(ctx, 1); ended <- err }()
		synctest.Wait()
		require.Equal(t, []int{1, 1, 0, 0}, contention())
		require.ErrorIs(t, <-ended, context.DeadlineExceeded)
		require.Equal(t, []int{1, 0, 1, 3}, contention())
	})
}

func TestTenantsFallAtOnceAndReservedBytesOnTrim(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		st, s := build(t, d, "stats > pool"), testenv.Stream(t, d)
		budget := newBudget(t, st)
		registry := watch(t, st, weirprom.Options{Budget: budget})
		a, b := newTenant(t, budget, "a", 0), newTenant(t, budget, "b", 8*mib)
		job, err := b.Reserve(t.Context(), 6*mib)
		require.NoError(t, err)
		x, y := testenv.Allocate(t, a, 10*mib, s), testenv.Allocate(t, job, 5*mib, s)

		require.Equal(t, map[string]int{"a": 10 * mib, "b": 5 * mib}, scrape(t, registry, "tenant_live_bytes", "tenant"))
		require.Equal(t, map[string]int{"a": 10 * mib, "b": 6 * mib}, scrape(t, registry, "tenant_charged_bytes", "tenant"))
		require.Equal(t, map[string]int{"a": 64 * mib, "b": 8 * mib}, scrape(t, registry, "tenant_limit_bytes", "tenant"))
		require.Equal(t, map[string]int{"b": 5 * mib}, scrape(t, watch(t, b, weirprom.Options{}), "tenant_live_bytes", "tenant"))
		require.Equal(t, 2, scrape(t, registry, "layer_live_blocks", "layer")["pool"])
		held := d.Stats().Bytes

		testenv.Free(t, a, s, x)
		require.Equal(t, map[string]int{"a": 0, "b": 5 * mib}, scrape(t, registry, "tenant_live_bytes", "tenant"))
		require.Equal(t, held, scrape(t, registry, "layer_reserved_bytes", "layer")["pool"])
		require.GreaterOrEqual(t, scrape(t, registry, "layer_largest_free_bytes", "layer")["pool"], 10*mib)
		require.NoError(t, a.Close())
		require.Equal(t, map[string]int{"b": 5 * mib}, scrape(t, registry, "tenant_live_bytes", "tenant"))

		testenv.Free(t, job, s, y, testenv.Allocate(t, job, mib, s))
		require.NoError(t, job.Close())
		testenv.Sync(t, s)
		_, err = st.Trim(0)
		require.NoError(t, err)
		require.Equal(t, map[string]int{"pool": 0, "base": 0}, scrape(t, registry, "layer_reserved_bytes", "layer"))
		for metric, want := range map[string]int{"allocations_total": 3, "allocated_bytes_total": 16 * mib, "peak_live_bytes": 15 * mib} {
			require.Equal(t, map[string]int{"": want}, scrape(t, registry, metric), metric)
		}
		require.Equal(t, d.Stats().PeakBytes, scrape(t, registry, "layer_peak_reserved_bytes", "layer")["pool"])

		families, err := registry.Gather()
		require.NoError(t, err)
		problems, err := promlint.NewWithMetricFamilies(families).Lint()
		require.NoError(t, err)
		require.Empty(t, problems)
	})
}

func TestNamesStayTextAndStayApart(t *testing.T) {
	r := mr.NewDevice(testenv.Host(t))
	budget := newBudget(t, r)
	labels := map[string]string{"\xff": `"\xff"`, "\xfe": `"\xfe"`, `"\xff"`: strconv.Quote(`"\xff"`)}
	for _, name := range []string{"", `"quoted"`, `back\slash`, "two\nlines", "cr\r", `a"} 1` + "\nother 2", "Zoë 東京", "\ufffd", "<b>", "\x00"} {
		labels[name] = name
	}
	want := map[string]int{}
	for name, label := range labels {
		want[label] = len(want) + 1
		newTenant(t, budget, name, want[label])
	}
	require.Equal(t, want, scrape(t, watch(t, r, weirprom.Options{Budget: budget}), "tenant_limit_bytes", "tenant"))
	for name, label := range labels {
		if name != "" {
			require.Equal(t, map[string]int{label: 1}, scrape(t, watch(t, r, weirprom.Options{Name: name}), "device_up", "stack"))
		}
	}
}

func TestStacksShareARegistryUnlessTheirLabelsAreTheSame(t *testing.T) {
	d := testenv.Host(t)
	registry := watch(t, build(t, d, "pool"), weirprom.Options{})
	register := func(name string) error {
		c, err := weirprom.NewCollector(build(t, d, "stats > arena"), weirprom.Options{Name: name})
		require.NoError(t, err)
		return registry.Register(c)
	}
	require.ErrorAs(t, register(""), new(prometheus.AlreadyRegisteredError))
	require.NoError(t, register("scratch"))
	require.Equal(t, map[string]int{"default": 1, "scratch": 1}, scrape(t, registry, "device_up", "stack"))
}

func TestScrapeOutlivesTheDevice(t *testing.T) {
	gpu := sim.Test(t, sim.Options{})
	d := gpu.Device(0)
	st := build(t, d, "guard > binning > arena > pool > async")
	registry := watch(t, st, weirprom.Options{})
	b := testenv.Allocate(t, st, 100, stream.Default(d))
	gpu.Fault(0)
	_, err := st.Allocate(64*mib, stream.Default(d))
	require.ErrorIs(t, err, device.ErrLost)
	require.Equal(t, map[string]int{"": 0}, scrape(t, registry, "device_up"))
	require.Equal(t, 100, scrape(t, registry, "layer_live_bytes", "depth")["0"])

	testenv.Free(t, st, stream.Default(d), b)
	require.NoError(t, st.Close())
	require.NoError(t, d.Close())
	require.Equal(t, map[string]int{"": 0}, scrape(t, registry, "layer_live_bytes"))
}

func TestScrapeWhileTenantsComeAndGo(t *testing.T) {
	d := testenv.Host(t)
	st := build(t, d, "stats > pool")
	budget := newBudget(t, st)
	registry := watch(t, st, weirprom.Options{Budget: budget})
	var group sync.WaitGroup
	for i := range 4 {
		s := testenv.Stream(t, d)
		group.Go(func() {
			for range 25 {
				tenant, err := budget.NewTenant(strconv.Itoa(i), 0)
				if !assert.NoError(t, err) {
					return
				}
				b, err := tenant.Allocate(256, s)
				assert.NoError(t, err)
				_, err = registry.Gather()
				assert.NoError(t, err)
				assert.NoError(t, tenant.Free(b, s))
				assert.NoError(t, tenant.Close())
			}
		})
	}
	group.Wait()
	require.Equal(t, map[string]int{"": 100}, scrape(t, registry, "allocations_total"))
	require.Empty(t, scrape(t, registry, "tenant_live_bytes"))
}

func TestMissingResourceIsRefused(t *testing.T) {
	for _, r := range []mr.Resource{nil, (*pool.Pool)(nil), new(stack.Stack), mr.NewDevice(nil)} {
		_, err := weirprom.NewCollector(r, weirprom.Options{})
		require.ErrorIs(t, err, device.ErrInvalid, "%T", r)
	}
}
