// Package report writes Weir's HTML pages, each as one file with its style, script
// and data inside.
//
// Users' text reaches a page only as JSON, and the scripts put it on the screen
// only as text nodes. Behind that, a content security policy lets no other script
// run and nothing load.
package report

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"sync"
)

//go:embed assets
var assets embed.FS

// A Page is a script that shows one kind of data. The last of its files has a
// typedef for the JSON that it takes.
type Page struct {
	scripts []string
	connect string // where the script may fetch from
}

// The pages.
var (
	Replay = Page{[]string{"blocks.js", "map.js", "replay.js"}, "'none'"}
	Solve  = Page{[]string{"solve.js"}, "'none'"}
	Live   = Page{[]string{"live.js"}, "'self'"}
)

var frame = sync.OnceValues(func() (*template.Template, error) { return template.ParseFS(assets, "assets/page.html") })

// Write writes the page, with data as its JSON.
func (p Page) Write(w io.Writer, title string, data any) error {
	encoded, err := json.Marshal(data) // it escapes <, so nothing in it can end its element
	if err != nil {
		return err
	}
	t, err := frame()
	if err != nil {
		return err
	}
	style, err := assets.ReadFile("assets/page.css")
	if err != nil {
		return err
	}
	script := []byte("'use strict';\n")
	for _, name := range append([]string{"dom.js", "axis.js", "plot.js", "steps.js"}, p.scripts...) {
		source, err := assets.ReadFile("assets/" + name)
		if err != nil {
			return err
		}
		script = append(script, source...)
	}
	// A browser hashes the script with LF line ends, whatever a checkout gave the files.
	script = bytes.ReplaceAll(script, []byte("\r"), nil)
	hash := sha256.Sum256(script)
	return t.Execute(w, map[string]any{
		"Title": title, "Data": template.JS(encoded), "Style": template.CSS(style), "Script": template.JS(script),
		"Policy": fmt.Sprintf("default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src %s; script-src 'sha256-%s'",
			p.connect, base64.StdEncoding.EncodeToString(hash[:])),
	})
}
