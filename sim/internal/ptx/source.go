package ptx

import (
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// A position is a place in a source file, as .loc gives it.
type position struct{ file, line, column int }

// A location is a position, with the call that was inlined to bring it there.
type location struct {
	position
	caller *location
	depth  int
}

// A mark says where the PTX from one line on came from. The location is nil if that is not known.
type mark struct {
	line int32
	*location
}

func (p *parser) fileDirective() {
	number := p.count(maxLines)
	name, err := strconv.Unquote(p.tok)
	if err != nil {
		name = strings.Trim(p.tok, `"`)
	}
	p.prog.files[number] = name
	p.skipLine()
}

func (p *parser) position() position {
	const most = 1 << 30
	return position{p.count(most), p.count(most), p.count(most)}
}

// locDirective parses .loc, which names the call that was inlined by the position of an earlier .loc.
func (p *parser) locDirective() {
	line := p.last
	l := &location{position: p.position()}
	for p.tok != "" && p.line == line {
		if p.next() != "inlined_at" {
			continue
		}
		at := p.position()
		if l.caller = p.positions[at]; l.caller == nil || l.caller.depth == maxNesting {
			l.caller = &location{position: at}
		}
		l.depth = l.caller.depth + 1
	}
	p.positions[l.position] = l
	if l.line != 0 { // 0 marks code that the compiler added, which stays with the line before
		p.prog.marks = append(p.prog.marks, mark{int32(line), l})
	}
}

// A SourceLine is a line of a CUDA file.
type SourceLine struct {
	File string
	Line int
}

func (s SourceLine) inLibrary() bool { return strings.Contains(s.File, "/include/") }

// sourceOf returns the line that a line of PTX came from, and then the calls that were inlined, innermost first.
// It returns nothing without -lineinfo.
func (prog *program) sourceOf(line int32) (stack []SourceLine) {
	i := sort.Search(len(prog.marks), func(i int) bool { return prog.marks[i].line > line })
	if i == 0 {
		return nil
	}
	for l := prog.marks[i-1].location; l != nil; l = l.caller {
		stack = append(stack, SourceLine{prog.files[l.file], l.line})
	}
	return stack
}

// inCUB reports whether a line of PTX is known to come from one of CUB's headers.
func (prog *program) inCUB(line int32) bool {
	return slices.ContainsFunc(prog.sourceOf(line), func(s SourceLine) bool {
		return strings.Contains(s.File, "/cub/block/") || strings.Contains(s.File, "/cub/warp/")
	})
}

// where names a line of PTX and its source. Of the calls inside a library's headers it leaves out all but the last.
func (prog *program) where(line int32) string {
	var shown []string
	stack := prog.sourceOf(line)
	for i, s := range stack {
		if i == 0 || s.File == stack[len(stack)-1].File || !s.inLibrary() {
			shown = append(shown, fmt.Sprintf("%s:%d", filepath.ToSlash(filepath.Clean(s.File)), s.Line))
		}
	}
	if len(shown) == 0 {
		return fmt.Sprintf("PTX line %d", line)
	}
	return fmt.Sprintf("PTX line %d (%s)", line, strings.Join(shown, ", inlined at "))
}
