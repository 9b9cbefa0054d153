// Package inspect serves the state of a stack of resources over HTTP: a live
// view for a browser, its figures as JSON, and a profile for "go tool pprof".
//
// It never listens or registers itself. What it serves names the program's
// functions, files and tenants, so mount it where net/http/pprof would go.
package inspect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/track"
)

// Options configures a handler.
type Options struct {
	// Title heads the live view. The default names the device and the kind of memory.
	Title string
	// Budget, if set, has each of its tenants listed. Otherwise only a tenant
	// that is a layer of the stack is.
	Budget *adapt.Budget
}

// NewHandler returns a handler for r and all that it stands on. It borrows r, and
// still answers once r is closed. Mount it at any path that ends in a slash:
//
//	PATH/         the live view
//	PATH/stats    its figures, as JSON
//	PATH/profile  the profile of the outermost track.Tracker, if there is one
func NewHandler(r mr.Resource, o Options) (http.Handler, error) {
	if errs.Missing(r) {
		return nil, errs.Invalid("inspect: no resource was given")
	}
	space := r.Space()
	if err := space.Device.Err(); err != nil {
		return nil, err
	}
	h := &handler{resource: r, budget: o.Budget, title: cmp.Or(o.Title, fmt.Sprintf("Weir: %v memory of %v", space.Kind, space.Device))}
	h.started = time.Now()
	h.tracker, _ = mr.As[*track.Tracker](r)
	return h, nil
}

type handler struct {
	resource mr.Resource
	title    string
	started  time.Time
	budget   *adapt.Budget  // may be nil
	tracker  *track.Tracker // may be nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD are served", http.StatusMethodNotAllowed)
		return
	}
	var body bytes.Buffer // so that a failure can still change the status
	var kind string
	var err error
	switch _, name := path.Split(r.URL.Path); {
	case name == "":
		kind, err = "text/html; charset=utf-8", report.Live.Write(&body, h.title, h.snapshot())
	case name == "stats":
		kind, err = "application/json", json.NewEncoder(&body).Encode(h.snapshot())
	case name == "profile" && h.tracker != nil:
		w.Header().Set("Content-Disposition", `attachment; filename="weir.pprof"`)
		kind, err = "application/octet-stream", h.tracker.WriteProfile(&body)
	case name == "profile":
		w.Header().Set("X-Go-Pprof", "1") // pprof then shows the message
		http.Error(w, `a profile needs a track layer in the stack, as in "track > pool"`, http.StatusNotFound)
		return
	default:
		http.Error(w, "not found: the live view is at a path that ends in a slash, with stats and profile below it", http.StatusNotFound)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // the client has gone
}
