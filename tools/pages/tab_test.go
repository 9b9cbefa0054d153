// Package pages_test uses Weir's HTML pages in headless Chromium, as a person would.
//
// The browser opens no port, and can resolve no name. Screenshots go to the test's
// artifact folder, which "go test -artifacts" keeps.
package pages_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// patience is how long one action may take on a loaded machine.
const patience = 4 * time.Minute

// Tab is a browser's only tab.
type Tab struct {
	t   *testing.T
	ctx context.Context

	mu               sync.Mutex // guards the rest
	requests, errors []string
}

// startBrowser starts Chromium until the test ends, or skips the test if there is none.
func startBrowser(t *testing.T) *Tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("this test needs chromium on PATH")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	b := &Tab{t: t}
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(b.hear))
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(1200, 1400)))
	return b
}

func (b *Tab) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.errors = append(b.errors, fmt.Sprintf("%+v: %+v", e.ExceptionDetails, e.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			b.errors = append(b.errors, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		if e.Request.URL != "data:," {
			b.requests = append(b.requests, e.Request.URL)
		}
	}
}

// Requests lists the addresses that the page has asked for since Open, itself first.
func (b *Tab) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Errors lists the page's exceptions, and what it was refused or could not load.
func (b *Tab) Errors() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.errors)
}

func run[T any](b *Tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	v, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return v
}

// eval awaits a JavaScript expression.
func eval[T any](b *Tab, expression string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Open goes to one of Weir's pages, and waits until it is drawn.
func (b *Tab) Open(url string) {
	b.t.Helper()
	run(b, chromedp.Navigate("about:blank")) // so that the page before is heard no more
	b.mu.Lock()
	b.requests, b.errors = nil, nil
	b.mu.Unlock()
	run(b, chromedp.Navigate(url))
	b.settle()
}

func (b *Tab) until(condition string) {
	b.t.Helper()
	eval[chromedp.Void](b, `(async () => {
		while (!(`+condition+`)) await new Promise((done) => setTimeout(done, 20));
		for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
	})()`)
}

func (b *Tab) settle() {
	b.t.Helper()
	b.until(`document.querySelector('main[aria-busy="false"]')`)
}

// WaitFor waits until the page shows a text.
func (b *Tab) WaitFor(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// Text returns what the visible elements that match a CSS selector say, with
// one space for each run of white space.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	return eval[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(' ').replace(/\s+/g, ' ')`, selector))
}

// A Point is a place in an element, as shares of its width and height from the top left.
type Point struct{ X, Y float64 }

// locate brings an element into view, and returns where a point of it is on the screen.
func (b *Tab) locate(selector string, at Point) (x, y float64) {
	b.t.Helper()
	box := eval[[4]float64](b, fmt.Sprintf(`((element) => {
		element.scrollIntoView({block: 'nearest'});
		const {x, y, width, height} = element.getBoundingClientRect();
		return [x, y, width, height];
	})(document.querySelector(%q))`, selector))
	return box[0] + at.X*box[2], box[1] + at.Y*box[3]
}

func (b *Tab) mouse(event input.DispatchMouseEventType, selector string, at Point, options ...chromedp.MouseOption) {
	b.t.Helper()
	x, y := b.locate(selector, at)
	run(b, chromedp.MouseEvent(event, x, y, options...))
}

// Hover moves the pointer to a point of the first element that matches.
func (b *Tab) Hover(selector string, at Point) {
	b.t.Helper()
	b.mouse(chromedp.MouseMoved, selector, at)
	b.settle()
}

// Drag presses the button at one point, and lets go at another.
func (b *Tab) Drag(selector string, from, to Point) {
	b.t.Helper()
	b.mouse(chromedp.MousePressed, selector, from, chromedp.ButtonLeft, chromedp.ClickCount(1))
	b.mouse(chromedp.MouseMoved, selector, to, chromedp.ButtonLeft)
	b.mouse(chromedp.MouseReleased, selector, to, chromedp.ButtonLeft, chromedp.ClickCount(1))
	b.settle()
}

// Click clicks the first element that matches, and calls meanwhile with the button down.
func (b *Tab) Click(selector string, meanwhile ...func()) {
	b.t.Helper()
	b.mouse(chromedp.MousePressed, selector, Point{0.5, 0.5}, chromedp.ButtonLeft, chromedp.ClickCount(1))
	for _, fn := range meanwhile {
		fn()
	}
	b.mouse(chromedp.MouseReleased, selector, Point{0.5, 0.5}, chromedp.ButtonLeft, chromedp.ClickCount(1))
	b.settle()
}

// Pixels counts the opaque pixels of a canvas that are near a colour.
func (b *Tab) Pixels(selector string, red, green, blue int) int {
	b.t.Helper()
	return eval[int](b, fmt.Sprintf(`((canvas, rgb) => {
		const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
		let n = 0;
		for (let i = 0; i < data.length; i += 4) n += data[i + 3] === 255 && rgb.every((v, k) => Math.abs(v - data[i + k]) < 24);
		return n;
	})(document.querySelector(%q), [%d, %d, %d])`, selector, red, green, blue))
}

// Screenshot saves a picture of the page.
func (b *Tab) Screenshot(name string) {
	b.t.Helper()
	picture := run(b, chromedp.Screenshot(chromedp.CSS("body")))
	require.NoError(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), picture, 0o600))
}

// Phone gives the tab a small touch screen, until undo is called.
func (b *Tab) Phone() (undo func()) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch, chromedp.EmulateScale(2)))
	return func() { run(b, chromedp.EmulateViewport(1200, 1400)) }
}

// Tap touches a point of the first element that matches, with a finger that slips a little.
func (b *Tab) Tap(selector string, at Point) {
	b.t.Helper()
	x, y := b.locate(selector, at)
	b.settle()
	for _, touch := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}},
		{Type: "touchMove", TouchPoints: []*input.TouchPoint{{X: x + 7, Y: y}}},
		{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		_, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, touch)
		require.NoError(b.t, err)
	}
	b.settle()
}
