// Package browser lets a test use a page in headless Chromium, as a person would.
//
// It speaks the DevTools protocol over a pipe, so it opens no port, and the
// browser can resolve no name. Screenshots go to the test's artifact folder,
// which "go test -artifacts" keeps.
package browser

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is how long one call may take on a loaded machine.
const patience = 4 * time.Minute

// Tab is a browser's only tab.
type Tab struct {
	// Requests lists the addresses that the page has asked for since Open, itself first.
	Requests []string
	// Errors lists its exceptions, and what it was refused or could not load.
	Errors []string

	t        *testing.T
	to, from *os.File
	replies  *bufio.Reader
	session  string
	calls    int
	loaded   bool
}

type object = map[string]any

// Start starts Chromium until the test ends, or skips the test if there is none.
func Start(t *testing.T) *Tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("this test needs chromium on PATH, on a Unix system")
	}
	cmd := exec.CommandContext(t.Context(), program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-extensions", "--disable-dev-shm-usage", "--hide-scrollbars", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	commands, to, err := os.Pipe()
	require.NoError(t, err)
	from, replies, err := os.Pipe()
	require.NoError(t, err)
	var said bytes.Buffer
	cmd.ExtraFiles, cmd.Stderr = []*os.File{commands, replies}, &said
	cmd.Cancel, cmd.WaitDelay = to.Close, time.Minute // it exits when its pipe closes
	require.NoError(t, cmd.Start())
	_, _ = commands.Close(), replies.Close()
	t.Cleanup(func() {
		_, _ = cmd.Wait(), from.Close()
		if t.Failed() {
			t.Log("chromium said:\n", said.String())
		}
	})

	b := &Tab{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	var ids struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &ids)
	b.call("Target.attachToTarget", object{"targetId": ids.TargetID, "flatten": true}, &ids)
	b.session = ids.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", object{}, nil)
	}
	b.call("Emulation.setDeviceMetricsOverride", object{"width": 1200, "height": 1400, "deviceScaleFactor": 1, "mobile": false}, nil)
	return b
}

// call sends a command and decodes its result into result, unless that is nil.
func (b *Tab) call(method string, params object, result any) {
	b.t.Helper()
	b.calls++
	command := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	line, err := json.Marshal(command)
	require.NoError(b.t, err)
	_, err = b.to.Write(append(line, 0))
	require.NoError(b.t, err, method)
	m := b.receive()
	for m.ID != b.calls {
		m = b.receive()
	}
	require.Empty(b.t, string(m.Error), method)
	if result != nil {
		require.NoError(b.t, json.Unmarshal(m.Result, result))
	}
}

type message struct {
	ID            int
	Result, Error json.RawMessage
	Method        string
	Params        struct {
		ExceptionDetails json.RawMessage
		Entry            struct{ Level, Text string }
		Request          struct{ URL string }
	}
}

// receive returns the next message, and takes note of it if it is an event.
func (b *Tab) receive() (m message) {
	b.t.Helper()
	require.NoError(b.t, b.from.SetReadDeadline(time.Now().Add(patience)))
	line, err := b.replies.ReadBytes(0)
	require.NoError(b.t, err, "waiting for chromium")
	require.NoError(b.t, json.Unmarshal(line[:len(line)-1], &m))
	switch {
	case m.Method == "Page.loadEventFired":
		b.loaded = true
	case m.Method == "Runtime.exceptionThrown":
		b.Errors = append(b.Errors, string(m.Params.ExceptionDetails))
	case m.Method == "Log.entryAdded" && m.Params.Entry.Level == "error":
		b.Errors = append(b.Errors, m.Params.Entry.Text)
	case m.Method == "Network.requestWillBeSent" && m.Params.Request.URL != "data:,":
		b.Requests = append(b.Requests, m.Params.Request.URL)
	}
	return m
}

// Open goes to one of Weir's pages, and waits until it is drawn.
func (b *Tab) Open(url string) {
	b.t.Helper()
	b.Eval("0", nil) // hear the last of the page before
	b.Requests, b.Errors, b.loaded = nil, nil, false
	b.call("Page.navigate", object{"url": url}, nil)
	for !b.loaded {
		b.receive()
	}
	b.settle()
}

// Eval awaits an expression, and decodes its value into value, unless that is nil.
func (b *Tab) Eval(expression string, value any) {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	require.Empty(b.t, string(reply.ExceptionDetails), expression)
	if value != nil {
		require.NoError(b.t, json.Unmarshal(reply.Result.Value, value), expression)
	}
}

func (b *Tab) until(condition string) {
	b.t.Helper()
	b.Eval(`(async () => {
		while (!(`+condition+`)) await new Promise((done) => setTimeout(done, 20));
		for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
	})()`, nil)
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
func (b *Tab) Text(selector string) (text string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(' ').replace(/\s+/g, ' ')`, selector), &text)
	return text
}

// A Point is a place in an element, as shares of its width and height from the top left.
type Point struct{ X, Y float64 }

func (b *Tab) mouse(event, selector string, at Point, params object) {
	b.t.Helper()
	var box struct{ X, Y, Width, Height float64 }
	b.Eval(fmt.Sprintf(`((e) => (e.scrollIntoView({block: 'nearest'}), e.getBoundingClientRect().toJSON()))(document.querySelector(%q))`, selector), &box)
	params["type"], params["x"], params["y"] = event, box.X+at.X*box.Width, box.Y+at.Y*box.Height
	b.call("Input.dispatchMouseEvent", params, nil)
}

// Hover moves the pointer to a point of the first element that matches.
func (b *Tab) Hover(selector string, at Point) {
	b.t.Helper()
	b.mouse("mouseMoved", selector, at, object{})
	b.settle()
}

// Drag presses the button at one point, and lets go at another.
func (b *Tab) Drag(selector string, from, to Point) {
	b.t.Helper()
	b.mouse("mousePressed", selector, from, object{"button": "left", "clickCount": 1})
	b.mouse("mouseMoved", selector, to, object{"button": "left"})
	b.mouse("mouseReleased", selector, to, object{"button": "left", "clickCount": 1})
	b.settle()
}

// Click clicks the first element that matches, and calls meanwhile with the button down.
func (b *Tab) Click(selector string, meanwhile ...func()) {
	b.t.Helper()
	b.mouse("mousePressed", selector, Point{0.5, 0.5}, object{"button": "left", "clickCount": 1})
	for _, fn := range meanwhile {
		fn()
	}
	b.mouse("mouseReleased", selector, Point{0.5, 0.5}, object{"button": "left", "clickCount": 1})
	b.settle()
}

// Pixels counts the opaque pixels of a canvas that are near a colour.
func (b *Tab) Pixels(selector string, red, green, blue int) (n int) {
	b.t.Helper()
	b.Eval(fmt.Sprintf(`((canvas, rgb) => {
		const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
		let n = 0;
		for (let i = 0; i < data.length; i += 4) n += data[i + 3] === 255 && rgb.every((v, k) => Math.abs(v - data[i + k]) < 24);
		return n;
	})(document.querySelector(%q), [%d, %d, %d])`, selector, red, green, blue), &n)
	return n
}

// Screenshot saves a picture of the page.
func (b *Tab) Screenshot(name string) {
	b.t.Helper()
	var clip object
	b.Eval("({x: 0, y: 0, width: innerWidth, height: Math.min(innerHeight, document.body.offsetHeight), scale: 1})", &clip)
	var shot struct{ Data []byte }
	b.call("Page.captureScreenshot", object{"clip": clip}, &shot)
	require.NoError(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), shot.Data, 0o600))
}
