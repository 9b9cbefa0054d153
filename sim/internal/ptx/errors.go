package ptx

import (
	"fmt"
	"strings"
)

// A SyntaxError is the reason that a text was refused.
type SyntaxError struct {
	Line   int    // counted from 1
	Text   string // that line, shortened if it is long
	Reason string

	unsupported bool // it may well be valid PTX
}

func notSupported(line int, what string) *SyntaxError {
	return &SyntaxError{Line: line, Reason: what + " is not supported", unsupported: true}
}

// quoting returns a copy of e that has its line of src.
func (e *SyntaxError) quoting(src string) *SyntaxError {
	const longest = 160
	quoted, n := &SyntaxError{Line: e.Line, Reason: e.Reason[:min(len(e.Reason), 2*longest)]}, 0
	for s := range strings.Lines(src) {
		if n++; n == e.Line {
			quoted.Text = strings.Join(strings.Fields(s[:min(len(s), longest)]), " ")
			break
		}
	}
	return quoted
}

func (e *SyntaxError) Error() string {
	if e.Text == "" {
		return fmt.Sprintf("PTX line %d: %s", e.Line, e.Reason)
	}
	return fmt.Sprintf("PTX line %d: %s: %q", e.Line, e.Reason, e.Text)
}

// A FaultKind says what stopped a kernel.
type FaultKind int

// The kinds of fault.
const (
	IllegalAddress FaultKind = iota // an access out of bounds, a bad jump or call, or calls nested too deep
	Misaligned                      // an address that is not a multiple of the access's size
	Trap                            // a trap, a failed assert, or operands for which an instruction has no meaning
	Deadlock                        // a barrier or warp-wide instruction that can never complete
	Timeout                         // a block that used up its budget
)

func (k FaultKind) String() string {
	switch k {
	case IllegalAddress:
		return "illegal address"
	case Misaligned:
		return "misaligned address"
	case Trap:
		return "trap"
	case Deadlock:
		return "deadlock"
	case Timeout:
		return "timeout"
	}
	return fmt.Sprintf("FaultKind(%d)", int(k))
}

// A Fault is what stopped a kernel, and where.
type Fault struct {
	Site
	Kind   FaultKind
	Addr   uint64 // generic; 1<<48 or more if it is not in Memory
	Size   int    // of the access, or 0 if the fault was not one
	Write  bool
	Reason string // what the fields above leave out, if anything
}

func (f *Fault) Error() string {
	text := f.Kind.String()
	if f.Size != 0 {
		text += fmt.Sprintf(": %s of %d bytes at %#x", verb(f.Write), f.Size, f.Addr)
	}
	if f.Reason != "" {
		text += ": " + f.Reason
	}
	return fmt.Sprintf("%s, by %v", text, f.Site)
}

func verb(write bool) string {
	if write {
		return "write"
	}
	return "read"
}

func triple(v [3]uint32) string { return fmt.Sprintf("(%d,%d,%d)", v[0], v[1], v[2]) }
