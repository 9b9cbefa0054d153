package inspect_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/inspect"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

func build(t *testing.T, d *device.Device, spec string) (*stack.Stack, *stream.Stream) {
	s := testenv.Stream(t, d)
	st, err := stack.Build(d, spec)
	return testenv.Keep(t, st, err), s
}

func handler(t *testing.T, r mr.Resource) http.Handler {
	h, err := inspect.NewHandler(r, inspect.Options{})
	require.NoError(t, err)
	return h
}

func ask(h http.Handler, method, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
	return answer
}

func newTenant(t *testing.T, b *adapt.Budget, name string, limit int) *adapt.Tenant {
	tenant, err := b.NewTenant(name, limit)
	require.NoError(t, err)
	return tenant
}

func newBudget(t *testing.T, r mr.Resource) *adapt.Budget {
	b, err := adapt.NewBudget(r, adapt.BudgetOptions{Max: 64 * mib})
	return testenv.Keep(t, b, err)
}

func leak(t *testing.T, bytes int, r mr.Resource, s *stream.Stream) {
	b, err := buffer.New[byte](bytes, s, r)
	testenv.Keep(t, b, err)
}

func TestTheServedProfileNamesTheLeak(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, s := build(t, d, "track > pool")
		leak(t, 12345, r, s)
		p, err := profile.Parse(ask(handler(t, r), "GET", "/debug/weir/profile").Body)
		require.NoError(t, err)
		inUse, err := p.SampleIndexByName("inuse_space")
		require.NoError(t, err)
		require.Len(t, p.Sample, 1)
		assert.EqualValues(t, 12345, p.Sample[0].Value[inUse])
		assert.Contains(t, p.Sample[0].Location[0].Line[0].Function.Name, "inspect_test.leak")
	})
}

// Users' scripts read these keys, so they may be added to but not changed.
func TestStatsHasEachLayerTenantAndHolder(t *testing.T) {
	r, s := build(t, testenv.GPU(t), "track(stacks=false) > pool(initial=4MiB)")
	tenant := newTenant(t, newBudget(t, r), "training", 2*mib)
	leak(t, mib, tenant, s)
	var got map[string]json.RawMessage
	require.NoError(t, json.NewDecoder(ask(handler(t, tenant), "GET", "/stats").Body).Decode(&got))
	for key, want := range map[string]string{
		"live_bytes": "1048576", "live_blocks": "1", "reserved_bytes": "4194304", "tracked": "true", "call_stacks": "1",
		"layers": `[
			{"name": "pool", "live_blocks": 1, "live_bytes": 1048576, "reserved_bytes": 4194304, "peak_reserved_bytes": 4194304, "largest_free_bytes": 3145728},
			{"name": "device memory", "live_blocks": 1, "live_bytes": 4194304, "reserved_bytes": 4194304, "peak_reserved_bytes": 4194304, "largest_free_bytes": 0}]`,
		"tenants": `[{"name": "training", "live_bytes": 1048576, "charged_bytes": 1048576, "limit_bytes": 2097152}]`,
		"holders": `[{"function": "", "stack": "", "call_stacks": 1, "live_blocks": 1, "live_bytes": 1048576, "peak_bytes": 1048576, "allocated_bytes": 1048576}]`,
	} {
		assert.JSONEq(t, want, string(got[key]), key)
	}
}

func TestWhatCannotBeServedSaysWhy(t *testing.T) {
	r, _ := build(t, testenv.Host(t), "pool")
	h := handler(t, r)
	for request, want := range map[string]struct {
		code int
		text string
	}{
		"GET /x/profile": {404, "needs a track layer"}, "GET /x": {404, "ends in a slash"}, "POST /x/": {405, "only GET"},
		"GET /x/": {200, "<title>Weir: "}, "GET /x/stats": {200, `"tracked":false`},
	} {
		method, path, _ := strings.Cut(request, " ")
		got := ask(h, method, path)
		assert.Equal(t, want.code, got.Code, request)
		assert.Contains(t, got.Body.String(), want.text, request)
	}
	assert.Equal(t, 200, ask(http.StripPrefix("/x/", h), "GET", "/x/").Code)
	require.NoError(t, r.Close())
	assert.Contains(t, ask(h, "GET", "/stats").Body.String(), `"reserved_bytes":0`)

	for _, bad := range []mr.Resource{nil, (*stack.Stack)(nil), new(stack.Stack)} {
		_, err := inspect.NewHandler(bad, inspect.Options{})
		assert.Error(t, err)
	}
}

func TestItAnswersWhileOthersAllocate(t *testing.T) {
	r, s := build(t, testenv.Host(t), "track > binning > arena")
	h := handler(t, r)
	var group sync.WaitGroup
	for _, path := range []string{"/", "/stats", "/profile"} {
		group.Go(func() {
			for range 10 {
				assert.Equal(t, 200, ask(h, "GET", path).Code)
			}
		})
	}
	for i := range 300 {
		leak(t, 100*i, r, s)
	}
	group.Wait()
	assert.Contains(t, ask(h, "GET", "/stats").Body.String(), `{"live_bytes":4485000,`)
}

func TestPagesThatALayerMapsItselfAreReserved(t *testing.T) {
	for _, spec := range []string{"pool > virtual", "arena > virtual", "binning > pool > virtual", "pool > stats > virtual"} {
		d := testenv.Host(t)
		r, s := build(t, d, spec)
		leak(t, 5*mib, r, s)
		var got struct {
			Reserved int `json:"reserved_bytes"`
		}
		require.NoError(t, json.NewDecoder(ask(handler(t, r), "GET", "/stats").Body).Decode(&got))
		assert.Equal(t, d.Stats().Bytes, got.Reserved, spec)
	}
}
