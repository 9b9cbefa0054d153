package track

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/core/callers"
)

type frame struct {
	function, file string
	line           int
}

// module is the import path of Weir, with a final slash.
var module = strings.TrimSuffix(reflect.TypeFor[Tracker]().PkgPath(), "mr/track")

// relays reports whether f only passes on its caller's request.
func (f frame) relays() bool {
	name, ours := strings.CutPrefix(f.function, module)
	return ours && !strings.HasSuffix(f.file, "_test.go") &&
		slices.ContainsFunc([]string{"mr.", "mr/", "buffer.", "scalar."}, func(p string) bool { return strings.HasPrefix(name, p) })
}

// resolve returns a stack's frames, innermost first, from the first that wanted the memory.
func resolve(stack *callers.Stack) (frames []frame) {
	calls := runtime.CallersFrames(stack.PCs())
	for more := stack[0] != 0; more; {
		var call runtime.Frame
		if call, more = calls.Next(); call.Function != "runtime.goexit" {
			frames = append(frames, frame{call.Function, call.File, call.Line})
		}
	}
	return frames[max(slices.IndexFunc(frames, func(f frame) bool { return !f.relays() }), 0):]
}

// capture returns the stack above the function that calls it. Each layer over
// the tracker adds frames, so when those would fill half of it they are left out.
func capture() (stack callers.Stack) {
	const half = len(stack) / 2
	for skip := 3; ; skip += half {
		stack = callers.Stack{}
		if n := runtime.Callers(skip, stack[:]); n < len(stack) || slices.ContainsFunc(stack[:half], wantsMemory) {
			return stack
		}
	}
}

var relaysAt sync.Map // of return addresses, to whether their frames relay

func wantsMemory(pc uintptr) bool {
	relays, ok := relaysAt.Load(pc)
	if !ok {
		call, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		relays = frame{call.Function, call.File, call.Line}.relays()
		relaysAt.Store(pc, relays)
	}
	return !relays.(bool)
}
