package pages_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/inspect"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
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

// serve serves a handler until the test ends, and returns its address.
func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

func build(t *testing.T, spec string) (*stack.Stack, *stream.Stream) {
	d := testenv.Host(t)
	s := testenv.Stream(t, d)
	r, err := stack.Build(d, spec)
	return testenv.Keep(t, r, err), s
}

func mappedPagesAreReserved(t *testing.T, tab *Tab) {
	for _, layer := range []string{"pool", "arena"} {
		r, s := build(t, layer+" > virtual")
		leak(t, 5*mib, r, s)
		tab.Open(serve(t, handler(t, r, inspect.Options{})))
		assert.Equal(t, "live 5 MiB reserved 6 MiB blocks 1", tab.Text(".figures"), layer)
	}
}

// forgetASolver sets one up from a deep call stack, and leaves it open.
func forgetASolver(t *testing.T, resources *solver.Resources, depth int) {
	if depth > 0 {
		forgetASolver(t, resources, depth-1)
		return
	}
	csr, err := gallery.Poisson2D(60)
	require.NoError(t, err)
	a, err := resources.NewMatrix(t.Context(), csr)
	require.NoError(t, err)
	s, err := resources.NewSolver(solver.Config{})
	require.NoError(t, err)
	require.NoError(t, s.Setup(t.Context(), a))
}

// solverView returns the address of a live view in which one function has leaked two solvers.
func solverView(t *testing.T) string {
	r, _ := build(t, "track > pool")
	resources, err := solver.NewResources(t.Context(), r.Space().Device, solver.Options{Memory: r})
	testenv.Keep(t, resources, err)
	forgetASolver(t, resources, 40)
	forgetASolver(t, resources, 50)
	return serve(t, handler(t, r, inspect.Options{}))
}

func leakedSolversAreBlamedOnTheUsersFunction(t *testing.T, tab *Tab) {
	tab.Open(solverView(t))
	assert.Regexp(t, `^\S+pages_test.forgetASolver \S+pages_test.solverView$`, tab.Text("summary"), "a row for the solvers, and one for their resources")
	tab.Click("summary")
	assert.Regexp(t, `of \d+ call stacks.*pages_test.solverView .*testing.tRunner`, tab.Text("details"))
}

// A program is a live view whose answers a test can replace.
type program struct{ handler atomic.Pointer[http.Handler] }

func (p *program) become(h http.Handler) { p.handler.Store(&h) }

func (p *program) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*p.handler.Load()).ServeHTTP(w, r)
}

func theLiveViewSaysWhatBecameOfTheProgram(t *testing.T, tab *Tab) {
	r, s := build(t, "track > pool")
	leak(t, mib, r, s)
	var p program
	first := handler(t, r, inspect.Options{})
	p.become(first)
	server := httptest.NewServer(&p)
	defer server.Close()
	tab.Open(server.URL + "/")

	eval[chromedp.Void](tab, `getSelection().selectAllChildren(document.querySelector('td'))`)
	leak(t, mib, r, s)
	tab.until(`document.querySelector('dd').innerText === '2 MiB'`)
	assert.Contains(t, tab.Text(".toast"), "paused while text in them is selected")
	assert.Equal(t, "pool", eval[string](tab, `getSelection().toString()`))
	eval[chromedp.Void](tab, `getSelection().removeAllRanges()`)
	tab.until(`document.querySelector('.toast').hidden`)

	p.become(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	tab.WaitFor("may be hung")
	p.become(first)
	tab.until(`!document.querySelector('.verdict')`)

	const memoryCurve = `canvas[aria-label^="Live"]`
	assert.Zero(t, tab.Pixels(memoryCurve, 168, 100, 0), "a hang is no restart")
	p.become(handler(t, r, inspect.Options{}))
	tab.WaitFor("The program restarted")
	assert.Greater(t, tab.Pixels(memoryCurve, 168, 100, 0), 300, "the mark between the runs")
	tab.Screenshot("restart")

	// The link may be followed before the page has noticed the end.
	tab.Click("section a", server.Close)
	tab.WaitFor("It has ended")
	assert.NotContains(t, tab.Text("main"), "TypeError")
	assert.Empty(t, tab.Text("a"))
	assert.Contains(t, tab.Text(".figures"), "live 2 MiB")
}
