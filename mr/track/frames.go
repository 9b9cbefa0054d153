package track

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
)

type frame struct {
	function, file string
	line           int
}

// module is the import path of Weir, with a final slash.
var module = strings.TrimSuffix(reflect.TypeFor[Tracker]().PkgPath(), "mr/track")

// plumbing lists the packages whose frames can come between two of Weir's own.
var plumbing = []string{"runtime.", "sync.", "slices.", "maps.", "iter.", "golang.org/x/sync/"}

// relays reports whether f only passes on its caller's request.
func (f frame) relays() bool {
	if name, ours := strings.CutPrefix(f.function, module); ours {
		return !strings.HasSuffix(f.file, "_test.go") && !strings.HasPrefix(name, "examples/") && !strings.HasPrefix(name, "cmd/")
	}
	return slices.ContainsFunc(plumbing, func(p string) bool { return strings.HasPrefix(f.function, p) })
}

// resolve returns a stack's frames, innermost first, from the first that wanted the memory.
func resolve(stack []uintptr) (frames []frame) {
	calls := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var call runtime.Frame
		call, more = calls.Next()
		if call.Function != "runtime.goexit" {
			frames = append(frames, frame{call.Function, call.File, call.Line})
		}
	}
	return frames[max(slices.IndexFunc(frames, func(f frame) bool { return !f.relays() }), 0):]
}

// A stack of up to usualDepth frames is captured without Go's heap. Only runaway recursion is cut, at maxDepth.
const (
	usualDepth = 64
	maxDepth   = 4096
)

// capture returns the stack above the function that calls it, in room if that is enough.
func capture(room []uintptr) []uintptr {
	for {
		if n := runtime.Callers(3, room); n < len(room) || n >= maxDepth {
			return room[:n]
		}
		room = make([]uintptr, 4*len(room))
	}
}
