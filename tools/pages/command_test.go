package pages_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
)

const (
	blockMap = `canvas[aria-label^="Blocks"]`
	curve    = `canvas[aria-label^="The residual"]`
	// markup is a user's text that would change a page if it were taken for HTML.
	markup = `<!--<script><i>R&amp;D`
)

// weir is the command, and the folder that it runs in.
type weir struct{ program, dir string }

func buildWeir(t *testing.T) weir {
	w := weir{filepath.Join(t.TempDir(), "weir.exe"), t.TempDir()}
	out, err := exec.Command("go", "-C", data.Root(t), "build", "-o", w.program, "-buildvcs=false", "-ldflags=-s -w", "./cmd/weir").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return w
}

func (w weir) write(t *testing.T, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o600))
}

// logOf writes a log from lines of "action,pointer,size,stream".
func logOf(lines ...string) string {
	return "Thread,Time,Action,Pointer,Size,Stream\n1,00:00:00.000000," + strings.Join(lines, "\n1,00:00:00.000000,") + "\n"
}

// open runs a command with --html, requires its exit code, and opens its page.
func (w weir) open(t *testing.T, tab *Tab, code int, args ...string) (report map[string]any) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	cmd := exec.Command(w.program, append(args, "--json", "--html", path)...)
	cmd.Dir = w.dir
	out, err := cmd.Output()
	require.Equal(t, code, cmd.ProcessState.ExitCode(), "%v: %s", err, out)
	require.NoError(t, json.Unmarshal(out, &report))
	address := (&url.URL{Scheme: "file", Path: path}).String()
	tab.Open(address)
	require.Empty(t, tab.Errors())
	assert.Equal(t, []string{address}, tab.Requests(), "the page needs nothing but itself")
	assert.NotRegexp(t, `\b(NaN|undefined|null|Infinity)\b`, tab.Text("main"))
	assert.Empty(t, tab.Text("i"))
	return report
}

// The pages share one browser, as starting it is most of the cost.
func TestThePagesInABrowser(t *testing.T) {
	tab, w := startBrowser(t), buildWeir(t)
	replayThatFails(t, tab, w)
	replayOfManyEvents(t, tab, w, 20_000)
	solves(t, tab, w)
	changesOfMethodAreMarked(t, tab)
	replayNamesTheCause(t, tab, w)
	liveView(t, tab)
	mappedPagesAreReserved(t, tab)
	leakedSolversAreBlamedOnTheUsersFunction(t, tab)
	theLiveViewSaysWhatBecameOfTheProgram(t, tab)
	onAPhone(t, tab, w)

	// The checks above count on hearing a page's errors.
	tab.Open(`data:text/html,<main aria-busy="false"><img src="file:///absent"><script>throw new Error("planted")</script>`)
	assert.Contains(t, strings.Join(tab.Errors(), "\n"), "planted")
	assert.Contains(t, strings.Join(tab.Errors(), "\n"), "absent")
}

func TestLongAMillionEventsInABrowser(t *testing.T) {
	events := testenv.Rounds(0, 1_000_000)
	if events == 0 {
		t.Skip("set WEIR_LONG=1 to run this")
	}
	replayOfManyEvents(t, startBrowser(t), buildWeir(t), events)
}

func replayThatFails(t *testing.T, tab *Tab, w weir) {
	name := markup + ".csv"
	w.write(t, name, strings.Replace(logOf(
		"allocate,0xa,4194304,0x10", "allocate,0xb,4194304,0x10", "allocate,0xc,4194304,0x10", "free,0xb,4194304,0x10",
		"free,0xdead,1,0x10", "allocate,0xd,6291456,0x2"), "1,00:00:00.000000,allocate,0xd", "</script><i>me,0,allocate,0xd", 1))
	w.open(t, tab, 1, "replay", name, "--repeat", "1", "--memory", "pool", "--memory", "pool(initial=16MiB, max=16MiB)", "--memory", "limit(max=13MiB)")
	assert.Equal(t, "Replay of "+name, tab.Text("h1"))
	assert.Contains(t, tab.Text(".verdict.bad"), `through fragmentation Line 7 asks for 6 MiB on stream 0x2 of thread "</script><i>me". 8 MiB is free in all`)
	assert.Equal(t, "allocations in the log 4 peak live in the log 14 MiB peak reserved 16 MiB capacity 16 MiB device sim:0", tab.Text(".figures"))
	assert.Contains(t, tab.Text(".verdict.note"), "line 6: skipped a free")
	assert.Contains(t, tab.Text("table"), "out of memory at line 7 (total)")

	blue, red := tab.Pixels(blockMap, 66, 128, 222), tab.Pixels(blockMap, 209, 36, 47)
	assert.Greater(t, blue, 100_000, "the first stream's blocks")
	assert.Greater(t, red, 3000, "the request that failed")
	tab.Hover(blockMap, Point{X: 0.55, Y: 0.48})
	assert.Regexp(t, `^size 4 MiB \(4,194,304 bytes\) address 0x[0-9a-f]+ allocated line 3, on 0x10 freed line 5, on 0x10$`, tab.Text(".tip"))
	tab.Hover(blockMap, Point{X: 0.85, Y: 0.48})
	assert.Empty(t, tab.Text(".tip"), "the hole that it left")
	tab.Hover(blockMap, Point{X: 0.975, Y: 0.8})
	assert.Contains(t, tab.Text(".tip"), "cause fragmentation")

	tab.Drag(blockMap, Point{X: 0.5, Y: 0.45}, Point{X: 0.6, Y: 0.5})
	assert.Zero(t, tab.Pixels(blockMap, 209, 36, 47), "zoomed in on a time before the failure")
	tab.Click(`section:has(` + blockMap + `) button:last-child`)
	assert.Equal(t, blue, tab.Pixels(blockMap, 66, 128, 222), "reset")

	tab.Click("input[type=radio]")
	assert.Equal(t, "pool > device serves every request", tab.Text(".verdict.good"))
	assert.Zero(t, tab.Pixels(blockMap, 209, 36, 47))
	assert.Empty(t, tab.Errors())

	w.open(t, tab, 1, "replay", name, "--capacity", "16MiB", "--memory", "pool(initial=1GiB)")
	assert.Contains(t, tab.Text(".verdict.bad"), "out of memory", "a stack that cannot be built")
}

// manyEvents returns a log that keeps up to 2,000 blocks live on four streams,
// and has one of 1 GiB on its middle line.
func manyEvents(events int) string {
	random, sizes, lines := rand.New(rand.NewPCG(1, 2)), make([]int, 2000), make([]string, events)
	for k := range lines {
		i, verb := 1+random.IntN(len(sizes)-1), "free"
		if k+2 == events/2 {
			i = 0
		}
		size := sizes[i]
		sizes[i] = 0
		if size == 0 {
			size, verb = 1+random.IntN(256<<random.IntN(16)), "allocate"
			if i == 0 {
				size = 1 << 30
			}
			sizes[i] = size
		}
		lines[k] = fmt.Sprintf("%s,%#x,%d,%#x", verb, 1+i, size, 16+i%4*16)
	}
	return logOf(lines...)
}

func replayOfManyEvents(t *testing.T, tab *Tab, w weir, events int) {
	w.write(t, "many.csv", manyEvents(events))
	w.open(t, tab, 0, "replay", "many.csv", "--repeat", "1")
	loaded := eval[float64](tab, "performance.now()")
	tab.Screenshot("replay")

	start := time.Now()
	tab.Click("td button") // shows the largest block
	tab.Hover(blockMap, Point{X: 0.7, Y: 0.2})
	assert.Contains(t, tab.Text(".tip"), "size 1 GiB (1,073,741,824 bytes)")
	assert.Contains(t, tab.Text(".tip"), "allocated line "+humanize.Comma(int64(events/2))+", on 0x10 freed never")
	assert.Empty(t, tab.Errors())
	t.Logf("%d events were drawn after %.0f ms, and a zoom and a hover took %v", events, loaded, time.Since(start))
}

func solves(t *testing.T, tab *Tab, w weir) {
	report := w.open(t, tab, 0, "solve", "--problem", "poisson3d:20", "--device", "host")
	tab.Screenshot("solve")
	assert.Contains(t, tab.Text(".verdict.good"), fmt.Sprintf("Converged after %v iterations", report["iterations"]))
	assert.Regexp(t, `0 8,000 6\.7 53,600 1 \d.* read .* upload .* set-up .* solve `, tab.Text("tbody"))
	assert.Greater(t, tab.Pixels(curve, 47, 111, 214), 200)
	assert.Positive(t, tab.Pixels(`canvas[aria-label^="Live"]`, 47, 111, 214))
	tab.Hover(curve, Point{X: 0.18, Y: 0.5})
	assert.Equal(t, "iteration 0 residual 8.94e+1", tab.Text(".tip"), "the norm of 8,000 ones")
	tab.Hover(curve, Point{X: 0.97, Y: 0.5})
	assert.Contains(t, tab.Text(".tip"), fmt.Sprintf("iteration %v ", report["iterations"]))
	assert.Empty(t, tab.Errors())

	// Below what rounding allows, the method's estimate goes on falling and the true residual does not.
	report = w.open(t, tab, 1, "solve", "--problem", "poisson2d:100", "--device", "host", "--tol", "1e-16")
	tab.Screenshot("stalled")
	tab.Hover(curve, Point{X: 0.97, Y: 0.5})
	var iteration, residual, estimate float64
	_, err := fmt.Sscanf(tab.Text(".tip"), "iteration %g residual %g estimate %g", &iteration, &residual, &estimate)
	require.NoError(t, err, tab.Text(".tip"))
	assert.InEpsilon(t, report["residual"], residual, 0.01)
	assert.Less(t, estimate, residual/10)
	assert.Contains(t, tab.Text(".tip"), " method ", "the command gives the page its checks")
	assert.Greater(t, tab.Pixels(curve, 168, 100, 0), 40, "the rings of the recomputed residuals")

	w.open(t, tab, 1, "solve", "--problem", "poisson2d:200", "--device", "host", "--memory", "pool(max=1MiB)")
	assert.Contains(t, tab.Text(".verdict.bad"), "out of memory in pool")

	w.write(t, markup+".mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n")
	w.write(t, "two.mtx", "%%MatrixMarket matrix array real general\n1 2\n1\n0\n")
	w.open(t, tab, 0, "solve", markup+".mtx", "--rhs", "two.mtx", "--device", "host")
	assert.Equal(t, "Solve of "+markup+".mtx", tab.Text("h1"))
	assert.Contains(t, tab.Text(".verdict.good"), "2 of 2 right-hand sides converged")
}

// changesOfMethodAreMarked gives the page a record of its own, so that it does not depend on when Auto changes.
func changesOfMethodAreMarked(t *testing.T, tab *Tab) {
	var page bytes.Buffer
	require.NoError(t, report.Solve.Write(&page, "Solve", json.RawMessage(`{
		"status": "stalled", "iterations": 8, "initial_residual": 10, "residual": 47000, "relative_residual": 4700, "target": 1e-7,
		"residuals": [5, 3, 2, 1, 4, 1, 0.1, 0.027],
		"checks": [{"iteration": 0, "residual": 10, "method": "CG"}, {"iteration": 4, "residual": 300},
			{"iteration": 4, "residual": 10, "method": "FGMRES"}, {"iteration": 8, "residual": 47000}],
		"rows": 1, "nonzeros": 1, "setup_seconds": 1, "solve_seconds": 1, "peak_bytes": 1, "device": "host",
		"phases": [{"name": "solve", "from": 0, "to": 1, "live": 1, "peak": 1}], "samples": {"at": [0], "live": [1], "reserved": [1]}}`)))
	tab.Open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page.Bytes()) })))
	tab.Screenshot("changes")
	assert.Contains(t, tab.Text("section:has("+curve+")"), "1: changed to FGMRES after 4 iterations")
	assert.Greater(t, tab.Pixels(curve, 93, 103, 121), 300, "its mark")
	tab.Hover(curve, Point{X: 0.575, Y: 0.5})
	assert.Equal(t, "iteration 4 residual 3.00e+2 estimate 1.00e+0 of the one before 0.5 method CG", tab.Text(".tip"))
	tab.Hover(curve, Point{X: 0.97, Y: 0.5})
	assert.Regexp(t, `^iteration 8 residual 4.70e\+4 estimate 2.70e-2 .* method FGMRES$`, tab.Text(".tip"))
	assert.Empty(t, tab.Errors())
}

func replayNamesTheCause(t *testing.T, tab *Tab, w weir) {
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf("allocate,%#x,%d,0", i+1, mib/2+1))
	}
	w.write(t, "halves.csv", logOf(lines...))
	replay := func(code int, flags string) {
		w.open(t, tab, code, strings.Fields("replay halves.csv --repeat 1 "+flags)...)
	}
	replay(1, "--capacity 64MiB --memory fixed(size=512KiB) --memory binning>pool")
	assert.Contains(t, tab.Text(".verdict"), "the request is too large for it")
	tab.Click("tr:last-child input")
	assert.Contains(t, tab.Text(".verdict"), "through rounding")
	assert.NotContains(t, tab.Text(".verdict"), "own peak")
	assert.Contains(t, tab.Text(".figures"), "capacity 64 MiB")
	tab.Screenshot("rounding")

	replay(1, "--memory limit(max=32MiB)>pool")
	assert.Regexp(t, "the total is too much.* The log's own peak of 50 MiB exceeds the capacity of 32 MiB", tab.Text(".verdict"))

	replay(0, "--capacity 64MiB --recommend")
	assert.Contains(t, tab.Text(".verdict"), "serves every request, and is recommended")
	assert.Contains(t, tab.Text("tr:has(input:checked)"), "recommended")

	snapshot := filepath.Join(data.Root(t), "internal/trace/testdata/snapshot.pickle")
	w.open(t, tab, 1, "replay", snapshot, "--memory", "limit(max=1MiB)")
	assert.Contains(t, tab.Text(".verdict.bad"), "Line 0 asks for 4 MiB", "a block from before the history")
	assert.Empty(t, tab.Errors())
}

func onAPhone(t *testing.T, tab *Tab, w weir) {
	defer tab.Phone()()
	fits := func(name string) {
		t.Helper()
		tab.Screenshot("phone-" + name)
		assert.Empty(t, eval[[]string](tab, `[...document.querySelectorAll('html, section, .table, tr')]
			.filter((e) => e.scrollWidth > e.clientWidth || e.getBoundingClientRect().right > screen.width).map((e) => e.innerText)`), name)
	}
	w.write(t, "phone.csv", logOf("allocate,0xa,4194304,0x7f12345678", "allocate,0xb,4194304,0x10", "free,0xa,4194304,0x10", "allocate,0xd,6291456,0x10"))
	w.open(t, tab, 1, "replay", "phone.csv", "--repeat", "1", "--memory", "pool(initial=12MiB, max=12MiB)", "--memory", "binning > pool > virtual")
	tab.Tap(blockMap, Point{X: 0.7, Y: 0.75})
	assert.Contains(t, tab.Text(".tip"), "size 4 MiB (4,194,304 bytes)")
	fits("replay")
	tab.Tap("h1", Point{X: 0.5, Y: 0.5})
	assert.Empty(t, tab.Text(".tip"))

	w.open(t, tab, 0, "solve", "--problem", "poisson3d:20", "--device", "host")
	fits("solve")

	tab.Open(solverView(t))
	tab.Tap("summary", Point{X: 0.5, Y: 0.5})
	assert.Contains(t, tab.Text("pre"), "forgetASolver")
	fits("live")
}
