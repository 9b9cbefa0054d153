// Package callers captures a call stack cheaply, and prints it later.
package callers

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// Stack is the innermost frames of a call stack. It can be a map key.
type Stack [32]uintptr

// Capture returns the stack above the function that calls it.
func Capture() (s Stack) {
	runtime.Callers(3, s[:])
	return s
}

// PCs returns the return addresses, innermost first.
func (s *Stack) PCs() []uintptr {
	if n := slices.Index(s[:], 0); n >= 0 {
		return s[:n]
	}
	return s[:]
}

// String prints the stack as a panic would.
func (s *Stack) String() string { return Format(s.PCs()) }

// Format prints return addresses as a panic would.
func Format(pcs []uintptr) string {
	var b strings.Builder
	frames := runtime.CallersFrames(pcs)
	for more := len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.HasPrefix(f.Function, "runtime.") {
			fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
		}
	}
	return b.String()
}

// Outside returns the file and line of the innermost call that is not in package buffer or scalar.
func (s *Stack) Outside() string {
	frames := runtime.CallersFrames(s.PCs())
	for more := s[0] != 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.Contains(f.Function, "/weir/buffer.") && !strings.Contains(f.Function, "/weir/scalar.") {
			return fmt.Sprintf("%s:%d", f.File, f.Line)
		}
	}
	return "an unknown place"
}
