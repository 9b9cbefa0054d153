package race

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Kind is a kind of finding. Package sim documents them.
type Kind string

// The kinds.
const (
	Race           Kind = "race"
	EarlyFree      Kind = "early free"
	SharedRace     Kind = "shared-memory race"
	UseAfterFree   Kind = "use after free"
	OutOfBounds    Kind = "out of bounds"
	Unwritten      Kind = "unwritten read"
	DeadHandle     Kind = "dead handle"
	WrongContext   Kind = "wrong context"
	SpoiledCapture Kind = "spoiled capture"
	Fault          Kind = "fault"
	Leak           Kind = "leak"
)

// maxFindings is the most that a Log reports: later ones mostly follow from the first.
const maxFindings = 32

// Finding is one mistake.
type Finding struct {
	Kind Kind
	Text string
}

// Log collects findings, one for each kind and pair of places in the program.
type Log struct {
	entries []entry
	stacks  map[Stack]*Stack // so that equal stacks are one pointer
}

type entry struct {
	key
	report string
	// A read that ran before the write it races with looks unwritten too. The
	// race is the mistake, so the entry is dropped if this Op turns out to have one.
	unlessRaced *Op
}

type key struct {
	kind Kind
	a, b *Stack
	text string
}

func (l *Log) add(k key, unlessRaced *Op, report func() string) {
	// Entries that may yet be dropped are counted apart, or they would crowd out the races that drop them.
	alike := 0
	for _, e := range l.entries {
		if e.key == k {
			return
		}
		if (e.unlessRaced == nil) == (unlessRaced == nil) {
			alike++
		}
	}
	if alike < maxFindings {
		l.entries = append(l.entries, entry{k, report(), unlessRaced})
	}
}

// Add reports a mistake. at is where it was made, or nil.
func (l *Log) Add(kind Kind, text string, at *Stack) {
	if at == nil {
		l.add(key{kind: kind, text: text}, nil, func() string { return text })
		return
	}
	l.add(key{kind: kind, a: at}, nil, func() string { return text + " at:" + at.String() })
}

// Take returns the findings and forgets them.
func (l *Log) Take() (found []Finding) {
	for _, e := range l.entries {
		if len(found) < maxFindings && (e.unlessRaced == nil || !e.unlessRaced.raced) {
			found = append(found, Finding{e.kind, e.report})
		}
	}
	l.entries = nil
	return found
}

// Stack is a goroutine's innermost calls.
type Stack [96]uintptr

// Here returns the caller's stack.
func (l *Log) Here() *Stack {
	var s Stack
	runtime.Callers(3, s[:])
	known := l.stacks[s]
	if known == nil {
		if l.stacks == nil {
			l.stacks = map[Stack]*Stack{}
		}
		known = new(s)
		l.stacks[s] = known
	}
	return known
}

// root is where Weir's source was when it was built. Frames are told apart by
// file, because an inlined closure is named after its caller.
var root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return strings.TrimSuffix(file, "sim/internal/race/log.go")
}()

// in reports whether f is in one of Weir's directories, tests aside.
func in(f runtime.Frame, dirs ...string) bool {
	file, ours := strings.CutPrefix(f.File, root)
	return ours && !strings.HasSuffix(file, "_test.go") &&
		slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file, dir) })
}

func library(f runtime.Frame) bool { return in(f, "device/", "stream/", "mr/", "buffer/", "scalar/") }

// frames returns the calls that a reader wants: a program's own, and those
// that it made into the library, without what they called in turn.
func (s *Stack) frames() (shown []runtime.Frame) {
	if s == nil {
		return nil
	}
	for all, more := runtime.CallersFrames(s[:]), true; more; {
		var f runtime.Frame
		f, more = all.Next()
		pkg, _, _ := strings.Cut(f.Function, ".")
		switch last := len(shown) - 1; {
		case pkg == "" || pkg == "runtime" || pkg == "testing" || in(f, "internal/", "sim/internal/"):
		case last >= 0 && library(shown[last]) && library(f):
			shown[last] = f
		default:
			shown = append(shown, f)
		}
	}
	return shown
}

// String lists the calls, each on a new line.
func (s *Stack) String() string {
	var b strings.Builder
	for _, f := range s.frames() {
		fmt.Fprintf(&b, "\n      %s  %s:%d", path.Base(f.Function), f.File, f.Line)
	}
	return b.String()
}

// Site is the file and line of the innermost call from outside the library, or "".
func (s *Stack) Site() string {
	for _, f := range s.frames() {
		if !library(f) {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
	return ""
}
