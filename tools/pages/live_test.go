package pages_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/inspect"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

func handler(t *testing.T, r mr.Resource, o inspect.Options) http.Handler {
	h, err := inspect.NewHandler(r, o)
	require.NoError(t, err)
	return h
}

func newTenant(t *testing.T, b *adapt.Budget, name string, limit int) *adapt.Tenant {
	tenant, err := b.NewTenant(name, limit)
	require.NoError(t, err)
	return tenant
}

func leak(t *testing.T, bytes int, r mr.Resource, s *stream.Stream) {
	b, err := buffer.New[byte](bytes, s, r)
	testenv.Keep(t, b, err)
}

func loadWeights(t *testing.T, r mr.Resource, s *stream.Stream) {
	b, err := buffer.New[float32](6*mib, s, r)
	testenv.Keep(t, b, err)
}

// liveView checks that the page of package inspect follows the pool, and keeps names as text.
func liveView(t *testing.T, tab *Tab) {
	const markup = `</script><i>R&amp;D</i>`
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	r, err := stack.Build(d, "track > pool(initial=32MiB)")
	testenv.Keep(t, r, err)
	budget, err := adapt.NewBudget(r, adapt.BudgetOptions{Max: 64 * mib})
	testenv.Keep(t, budget, err)
	loadWeights(t, newTenant(t, budget, "inference", 32*mib), s)
	batches := newTenant(t, budget, "batches", 24*mib)
	mux := http.NewServeMux()
	mux.Handle("/debug/weir/", handler(t, r, inspect.Options{Budget: budget}))
	mux.Handle("/named/", handler(t, r, inspect.Options{Budget: budget, Title: markup}))
	server := httptest.NewServer(mux)
	defer server.Close()

	tab.Open(server.URL + "/debug/weir")
	assert.Equal(t, "live 24 MiB reserved 32 MiB blocks 1", tab.Text(".figures"))
	assert.Contains(t, tab.Text("main"), "pages_test.loadWeights 1 24 MiB")
	for _, live := range []string{"31 MiB", "38 MiB"} {
		leak(t, 7*mib, batches, s)
		tab.WaitFor(live)
	}
	assert.Contains(t, tab.Text("main"), "batches 14 MiB 14 MiB 24 MiB")
	tab.Screenshot("live")

	tab.Click("summary", func() { // the figures change in mid-click
		leak(t, mib, batches, s)
		tab.WaitFor("39 MiB")
	})
	newTenant(t, budget, markup, 0)
	tab.WaitFor(markup)
	assert.Contains(t, tab.Text("pre"), "live_test.go:", "a call stack stays unfolded when the figures change")
	assert.Empty(t, tab.Errors())

	tab.Open(server.URL + "/named/")
	assert.Equal(t, markup, tab.Text("h1"))
	assert.Contains(t, tab.Text("main"), markup+" 0 B")
	assert.Empty(t, tab.Errors())

	server.Close()
	tab.WaitFor("The program does not answer")
	assert.Contains(t, tab.Text(".figures"), "live 39 MiB")
}
